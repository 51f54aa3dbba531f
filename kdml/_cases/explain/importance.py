"""Column importance: how much worse held-out rows are predicted when a column is shuffled.

On the rows that made its densities and its metric, a column of many levels looks informative
whatever it holds. So no row is judged by a model that was fitted to it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from kdml._cases.folds import N_FOLDS, make_folds
from kdml._cases.learning.basis import count_varying
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.outcomes import encode_outcomes, strata_of
from kdml._core.sampling import stratified_sample
from kdml._table import silence_table_warnings

_MAX_PREDICTIONS = 2000  # about this many shuffled rows are predicted for each column
_MAX_SHUFFLES = 8
_MAX_REFIT_ROWS = 10_000
_ROUNDING = 1e-15

# Fits a model with the same settings to an encoded table and its outcomes.
Refit = Callable[[np.ndarray, np.ndarray], Fitted]


def held_out_importance(fitted: Fitted, table: np.ndarray, y: Any) -> pd.DataFrame:
    """Return the importances on encoded rows that the model has not seen, with labels `y`."""
    classes = fitted.casebook.classes
    outcomes = encode_outcomes(classes, y, len(table))
    if len(table) < 2:
        raise ValueError("X has one row, and shuffling needs two or more.")
    strata = strata_of(outcomes)
    rows, donors = _draw_rows(strata, np.random.RandomState(0))
    truth = outcomes[rows, None]
    if classes is not None:
        truth = truth == np.arange(len(classes))
    rises = _loss_rises(fitted, table[rows], table[donors], truth)
    return _summarise(rises, strata, rows, fitted.space.schema.names)


def cross_validated_importance(fitted: Fitted, refit: Refit) -> pd.DataFrame:
    """Return the importances on the model's own cases, each judged by a model refitted without."""
    table = fitted.casebook.table
    outcomes = fitted.casebook.outcomes
    strata = strata_of(outcomes)
    random = np.random.RandomState(0)
    rows, donors = _draw_rows(strata, random)

    # A refit may lack a fifth of the cases, so one is enough when `rows` is a small sample.
    n_folds = min(math.ceil(N_FOLDS * len(rows) / len(table)), len(rows))
    shuffled = random.permutation(len(rows)).argsort()
    rises = np.zeros((len(rows), table.shape[1], 2))
    for held_out, _ in make_folds(strata[rows], shuffled, n_folds):
        train = np.delete(np.arange(len(table)), rows[held_out])
        train = train[stratified_sample(strata[train], _MAX_REFIT_ROWS, random)]
        if not can_learn_from(table[train], outcomes[train]):
            continue  # no column matters to these rows
        with silence_table_warnings():  # a fold's own
            judge = refit(table[train], outcomes[train])
            encode = judge.space.schema.encode
            judged = encode(table[rows[held_out]])
            lent = np.array([encode(table[donor]) for donor in donors[:, held_out]])
        truth = outcomes[rows[held_out], None]
        if judge.casebook.classes is not None:
            truth = truth == judge.casebook.classes
        rises[held_out] = _loss_rises(judge, judged, lent, truth)
    return _summarise(rises, strata, rows, fitted.space.schema.names)


def can_learn_from(table: np.ndarray, outcomes: np.ndarray) -> bool:
    """Tell whether the outcomes vary, and some column of the encoded table does too."""
    return bool(np.ptp(outcomes) and count_varying(table))


def _draw_rows(strata: np.ndarray, random: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to judge (m,), and shuffles of them (n_shuffles, m) that lend their cells."""
    rows = stratified_sample(strata, _MAX_PREDICTIONS, random)
    n_shuffles = min(_MAX_SHUFFLES, _MAX_PREDICTIONS // len(rows))
    return rows, np.array([random.permutation(rows) for _ in range(n_shuffles)])


def _loss_rises(
    fitted: Fitted, table: np.ndarray, donors: np.ndarray, truth: np.ndarray
) -> np.ndarray:
    """Return how much each row's losses rise when each column takes a donor's value.

    Parameters
    ----------
    fitted : Fitted
    table : ndarray of shape (n_rows, n_columns)
    donors : ndarray of shape (n_shuffles, n_rows, n_columns)
    truth : ndarray of shape (n_rows, n_classes) or (n_rows, 1)
        Indicators of the true classes, or the amounts. A class that the model lacks has none.

    Returns
    -------
    ndarray of shape (n_rows, n_columns, 2)
        The mean rises in Brier score and in error; for amounts, in squared and absolute error.
    """
    space = fitted.space
    n_rows = len(table)

    def mean_losses(Z: np.ndarray, trend_at_rows: np.ndarray) -> np.ndarray:
        votes = fitted.vote.answers(np.concatenate(Z), fitted.casebook)
        answers = votes.reshape(len(Z), n_rows, -1)
        if space.trend is not None:
            answers = space.trend.restore(answers, trend_at_rows[..., None])
        squared = np.square(answers - truth).sum(axis=2)
        if fitted.casebook.classes is None:
            error = np.sqrt(squared)
        else:
            error = ~truth[np.arange(n_rows), answers.argmax(axis=2)]
        return np.c_[squared.mean(axis=0), error.mean(axis=0)]

    trend_terms = np.zeros_like if space.trend is None else space.trend.by_column
    features = space.features(table)
    Z = features @ space.components.T
    changes = np.array([space.features(donor) - features for donor in donors])
    terms = trend_terms(table)
    trend = terms.sum(axis=1)
    term_changes = np.array([trend_terms(donor) - terms for donor in donors])
    before = mean_losses(Z[None], trend[None])
    rises = []
    for d in range(table.shape[1]):
        own = space.feature_columns == d
        moved = Z + changes[..., own] @ space.components[:, own].T
        rises.append(mean_losses(moved, trend + term_changes[..., d]) - before)
    return np.stack(rises, axis=1)


def _summarise(
    rises: np.ndarray, strata: np.ndarray, rows: np.ndarray, names: list[Any]
) -> pd.DataFrame:
    """Average the `rises` of the sampled `rows` (see `_loss_rises`) into a line for each column."""
    # The sample favours rare classes a little. These weights give each its true share again.
    sampled = strata[rows]
    weights = np.bincount(strata)[sampled] / np.bincount(sampled)[sampled] / len(strata)
    importance, error_rise = np.einsum("i,ids->sd", weights, rises)
    error_rise[np.abs(error_rise) < _ROUNDING] = 0  # or pandas prints the column in exponents
    sd = np.sqrt(np.square(weights) @ np.square(rises[..., 0] - importance))
    lines = pd.DataFrame(
        {"importance": importance, "sd": sd, "error_rise": error_rise},
        index=pd.Index(names, name="column"),
    )
    return lines.sort_values("importance", ascending=False, kind="stable")
