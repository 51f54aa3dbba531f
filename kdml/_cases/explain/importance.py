"""Column importance: how much worse held-out rows are predicted when a column is shuffled.

On the rows that made its densities and its metric, a column of many levels looks informative
whatever it holds. So no row is judged by a model that was fitted to it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from kdml._cases.model.casebook import Casebook
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.outcomes import can_learn_from, encode_outcomes, strata_of
from kdml._cases.model.repeats import find_repeats
from kdml._core.folds import N_FOLDS, make_folds
from kdml._core.sampling import stratified_sample
from kdml._table import silence_table_warnings

_MAX_PREDICTIONS = 2000  # about this many shuffled rows are predicted for each column
_MAX_SHUFFLES = 8
_MAX_REFIT_ROWS = 10_000
_ROUNDING = 1e-15

# Fits a model with the same settings to some of its cases.
Refit = Callable[[Casebook], Fitted]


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
    casebook = fitted.casebook
    schema = fitted.space.schema
    table = casebook.table
    outcomes = casebook.outcomes
    strata = strata_of(outcomes)
    random = np.random.RandomState(0)
    rows, donors = _draw_rows(strata, random)
    groups = find_repeats(table, schema.categorical, casebook.labels, outcomes).groups
    if groups is None:
        groups = np.arange(len(table))

    # A refit may lack a fifth of the cases, so one is enough when `rows` is a small sample.
    judged_groups = np.unique(groups[rows])
    n_folds = min(math.ceil(N_FOLDS * np.isin(groups, judged_groups).mean()), len(judged_groups))
    rises = np.zeros((len(rows), table.shape[1], 2))
    for held_out, _ in make_folds(strata[rows], n_folds, random, groups[rows]):
        judged = rows[held_out]
        train = np.flatnonzero(~np.isin(groups, groups[judged]))
        train = train[stratified_sample(strata[train], _MAX_REFIT_ROWS, random)]
        if not can_learn_from(table[train], outcomes[train]):
            continue  # no column matters to these rows
        with silence_table_warnings():  # a fold's own
            judge = refit(casebook.take(train))
        truth = outcomes[judged, None]
        if casebook.classes is not None:
            truth = truth == np.arange(len(casebook.classes))
        rises[held_out] = _loss_rises(judge, table[judged], table[donors[:, held_out]], truth)
    return _summarise(rises, strata, rows, schema.names)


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
        Indicators of the true classes, or the amounts.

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
            answers = np.maximum(answers, fitted.vote.least_amount(fitted.casebook.outcomes))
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
