"""What a case model and the baselines answer for rows that they have not seen, and its scores."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kdml._cases.evaluate import baselines
from kdml._cases.evaluate.scores import Assessment, amount_scores, class_scores
from kdml._cases.learning.fitting import fit_amounts, fit_classes
from kdml._cases.learning.learning import Settings
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.outcomes import can_learn_from, strata_of
from kdml._cases.model.vote import winners
from kdml._core.sampling import stratified_sample
from kdml._table import Schema


class HeldOut(NamedTuple):
    """What the models answered for some rows that they had not seen."""

    truth: np.ndarray  # (n_rows,) class codes, or amounts
    answers: dict[str, np.ndarray]  # by model: (n_rows, n_classes) shares, or (n_rows, 1) amounts
    predicted: np.ndarray  # (n_rows,) the case model's class codes, or its amounts
    doubt: np.ndarray  # (n_rows,) as in `Assessment`


def answer_fold(
    schema: Schema,
    train: np.ndarray,
    labels: pd.Index,
    outcomes: np.ndarray,
    test: np.ndarray,
    truth: np.ndarray,
    class_weight: np.ndarray | None,
    seed: int,
) -> HeldOut:
    """Fit every model to one fold, and let it answer the fold's test rows.

    Parameters
    ----------
    schema : Schema
    train : ndarray of shape (n_train, n_columns)
        An encoded table.
    labels : Index of length n_train
    outcomes : ndarray of shape (n_train,)
        Class codes, or amounts.
    test : ndarray of shape (n_test, n_columns)
    truth : ndarray of shape (n_test,)
    class_weight : ndarray of shape (n_classes,), or None for amounts
    seed : int
    """
    constant = _constant_answer(outcomes, class_weight, len(test))
    if not can_learn_from(train, outcomes):  # then every model gives the constant answer
        answers = dict.fromkeys(("KDML", *baselines.NAMES, "constant"), constant)
        if class_weight is None:
            return HeldOut(truth, answers, constant[:, 0], np.full(len(test), outcomes.std()))
        return HeldOut(truth, answers, constant.argmax(axis=1), 1 - constant.max(axis=1))

    settings = Settings(random_state=seed)
    if class_weight is None:
        fitted = fit_amounts(schema, train, labels, outcomes, settings)
    else:
        codes = np.arange(len(class_weight))
        fitted = fit_classes(schema, train, labels, outcomes, codes, class_weight, settings)
    ours, predicted, doubt = _answer(fitted, test)
    categorical = schema.categorical
    theirs = baselines.baseline_answers(train, outcomes, test, categorical, class_weight, seed)
    return HeldOut(truth, {"KDML": ours, **theirs, "constant": constant}, predicted, doubt)


def answer_test_rows(
    fitted: Fitted, table: np.ndarray, truth: np.ndarray, max_rows: int, seed: int
) -> HeldOut:
    """Let a fitted model answer encoded rows, beside baselines fitted to `max_rows` cases."""
    ours, predicted, doubt = _answer(fitted, table)

    casebook = fitted.without_wild_cases().casebook
    weights = None if casebook.classes is None else fitted.vote.class_weight
    cases = stratified_sample(strata_of(casebook.outcomes), max_rows, np.random.RandomState(seed))
    categorical = fitted.space.schema.categorical
    theirs = baselines.baseline_answers(
        casebook.table[cases], casebook.outcomes[cases], table, categorical, weights, seed
    )
    constant = _constant_answer(casebook.outcomes, weights, len(table))
    return HeldOut(truth, {"KDML": ours, **theirs, "constant": constant}, predicted, doubt)


def summarise(
    tests: list[HeldOut], classes: np.ndarray | None, split: str, groups: np.ndarray | None
) -> Assessment:
    """Pool the rows of all the `tests`, and score each model.

    `split` says how the tests were made, and `groups` has a code for each of their rows in turn.
    """
    truth = np.concatenate([test.truth for test in tests])
    if groups is None:
        groups = np.arange(len(truth))
    predicted = np.concatenate([test.predicted for test in tests])
    doubt = np.concatenate([test.doubt for test in tests])
    answers = {name: np.concatenate([t.answers[name] for t in tests]) for name in tests[0].answers}

    lines = {}
    for name, found in answers.items():
        if classes is None:
            lines[name] = amount_scores(found[:, 0], truth, groups)
        else:
            guesses = predicted if name == "KDML" else found.argmax(axis=1)
            lines[name] = class_scores(found, guesses, truth, classes, groups)
    if classes is None:
        lines["mean"] = lines.pop("constant")
        errors = np.abs(predicted - truth)
    else:
        # A constant answer ranks no rows, though it differs a little from fold to fold.
        lines["majority class"] = lines.pop("constant") | {"auc": 0.5}
        errors = (predicted != truth).astype(float)

    scores = pd.DataFrame.from_dict(lines, orient="index").rename_axis("model")
    scores.attrs = {"rows": len(truth), "folds": len(tests), "split": split}
    return Assessment(scores, classes, truth, answers["KDML"], errors, doubt)


def _answer(fitted: Fitted, table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a case model's answers, predictions and doubt for encoded rows, as in `HeldOut`."""
    if fitted.casebook.classes is None:
        amounts, spread = fitted.amounts(table)
        return amounts[:, None], amounts, spread
    vectors = fitted.space.embed(table)
    votes = fitted.vote.answers(vectors, fitted.casebook)
    return votes, winners(votes, vectors, fitted.casebook), 1 - votes.max(axis=1)


def _constant_answer(
    outcomes: np.ndarray, class_weight: np.ndarray | None, n_rows: int
) -> np.ndarray:
    """Return the classes' frequencies, or the mean amount, for each of `n_rows` rows."""
    if class_weight is None:
        return np.full((n_rows, 1), outcomes.mean())
    frequencies = np.bincount(outcomes, minlength=len(class_weight)) / len(outcomes)
    return np.tile(frequencies, (n_rows, 1))
