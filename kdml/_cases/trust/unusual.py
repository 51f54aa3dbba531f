"""Which new rows are unlike the cases, and in which columns (``docs/explanations.md``).

A row takes two tests. The *cell test* scores the surprise of its most surprising cell
(`surprise.py`), and the *combination test* its distance to the nearest cases (`neighbourhood.py`).
Neither uses the outcomes or the learned distance, so a column that the model ignores counts like
any other.

Each fifth of the cases is scored against the other four, as if it were new. A row's p-value in a
test is the share of those held-out cases that score at least as high: a cross-conformal p-value.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from kdml._cases.model.casebook import Casebook
from kdml._cases.model.cells import NewRows
from kdml._cases.model.repeats import find_repeats
from kdml._cases.trust.neighbourhood import Neighbourhood
from kdml._cases.trust.surprise import WILD, surprise
from kdml._table import Schema

_CELL_TEST = 0  # the tests' positions in an array of scores
_COMBINATION_TEST = 1
_N_FOLDS = 5
_MAX_CASES = 5000  # enough for p-values of 0.0002
_NAMED_BELOW = 0.05  # the p-value under which columns are named
_MAX_NAMED = 3  # for a rare combination,
_NAMED_SHARE = 1 / 3  # in which a named column adds at least this share of what the worst one does
_RARE = 0.01  # a cell, or an empty row, is a fault only if it is rarer than this
_RECENT = 0.9  # the quantile of the cases' dates that stands for the recent past


def unusual(schema: Schema, casebook: Casebook, new: NewRows) -> pd.DataFrame:
    """Return the lines that `CaseModel.unusual` describes."""
    past = casebook.table[casebook.sample(_MAX_CASES)]
    table = _with_later_dates_as_recent(schema, past, new.table)
    p_by_test, held_out_p_by_test = _cross_conformal(schema, past, _folds(schema, casebook), table)
    p_values = _combine_tests(p_by_test, held_out_p_by_test)

    # Counting cases cannot give less than 1 / n, which says little in a short table. For a value
    # beyond all the cases, its surprise gives the chance that either end of any column has one.
    surprises = _surprises(schema, past, table)
    highest = surprises.max(axis=1)
    is_beyond = highest > _surprise_beyond_counting(len(past))
    p_of_tail = 2 * table.shape[1] * np.exp(-highest)
    p_values = np.where(is_beyond, np.minimum(p_values, p_of_tail), p_values)

    is_empty = _are_empty(schema, table) & (_are_empty(schema, past).mean() < _RARE)
    p_values[is_empty] = np.minimum(p_values[is_empty], np.exp(-WILD))

    named: list[list[Any]] = [[] for _ in table]
    flagged = np.flatnonzero(p_values < _NAMED_BELOW)
    if len(flagged):
        distances = Neighbourhood(schema, past).distance_by_column(table[flagged])
        for row, distance_by_column in zip(flagged, distances, strict=True):
            if is_empty[row]:
                at_fault = np.flatnonzero([not column.left_out for column in schema.columns])
            elif is_beyond[row] or p_by_test[row].argmin() == _CELL_TEST:
                at_fault = _rare_cells(surprises[row], len(past))
            else:
                at_fault = _rare_combination(distance_by_column)
            named[row] = [schema.columns[d].name for d in at_fault]
    columns = pd.Series(named, dtype=object).to_numpy()
    return pd.DataFrame({"p_value": p_values, "columns": columns}, index=new.frame.index)


def _with_later_dates_as_recent(schema: Schema, past: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Move dates back to the recent past, if they are later by less than the cases' own span.

    New rows are nearly always later than the cases, and marking them all would say nothing.
    """
    table = table.copy()
    for d, column in enumerate(schema.columns):
        known = past[~np.isnan(past[:, d]), d]
        if column.kind == "date" and len(known):
            is_later = (table[:, d] > known.max()) & (table[:, d] <= known.max() + np.ptp(known))
            table[is_later, d] = np.quantile(known, _RECENT)
    return table


def _folds(schema: Schema, casebook: Casebook) -> np.ndarray:
    """Return each sampled case's fold. Beside repeats of itself, no case would look new."""
    if "unusual" not in casebook.memo:
        past = casebook.take(casebook.sample(_MAX_CASES))
        groups, dominate = find_repeats(past.table, schema.categorical, past.labels, past.outcomes)
        codes = groups if groups is not None and dominate else np.arange(len(past))
        casebook.memo["unusual"] = codes % _N_FOLDS
    return casebook.memo["unusual"]


def _cross_conformal(
    schema: Schema, past: np.ndarray, fold_of: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the two tests' p-values for new rows (n_rows, 2), and for the `past` (n_past, 2)."""
    n_as_high = np.zeros((len(table), 2))
    held_out_scores = []
    for fold in np.unique(fold_of):
        held_out_rows = past[fold_of == fold]
        scores = _scores(schema, past[fold_of != fold], np.concatenate([held_out_rows, table]))
        of_held_out, of_new = np.split(scores, [len(held_out_rows)])
        held_out_scores.append(of_held_out)
        for test in (_CELL_TEST, _COMBINATION_TEST):
            n_lower = np.searchsorted(np.sort(of_held_out[:, test]), of_new[:, test])
            n_as_high[:, test] += len(held_out_rows) - n_lower
    ranks = rankdata(-np.concatenate(held_out_scores), "max", axis=0)
    return (n_as_high + 1) / len(past), ranks / len(past)


def _scores(schema: Schema, past: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return the two tests' scores (n_rows, 2) of encoded rows. Higher is stranger."""
    by_cell = _surprises(schema, past, table).max(axis=1)
    by_combination = Neighbourhood(schema, past).distances(table)
    # In single precision, so that rounding errors do not order equal scores.
    return np.c_[by_cell, by_combination].clip(max=np.finfo(np.float32).max).astype(np.float32)


def _combine_tests(p_by_test: np.ndarray, held_out_p_by_test: np.ndarray) -> np.ndarray:
    """Return one p-value (n_rows,) from what `_cross_conformal` gave.

    The smaller of two p-values is under 0.05 for more than 5% of ordinary rows. So it is treated as
    a score in its turn, and ranked among the held-out cases' own.
    """
    held_out = np.sort(held_out_p_by_test.min(axis=1))
    n_as_small = np.searchsorted(held_out, p_by_test.min(axis=1), "right")
    return (n_as_small + 1) / (len(held_out) + 1)


def _are_empty(schema: Schema, table: np.ndarray) -> np.ndarray:
    """Tell which encoded rows are blank throughout. In a tick box, a blank has a code."""
    return schema.decode(table).isna().all(axis=1).to_numpy()


def _surprises(schema: Schema, past: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return the surprise (n_rows, n_columns) of each cell of encoded rows."""
    return np.column_stack(list(map(surprise, schema.columns, past.T, table.T)))


def _surprise_beyond_counting(n_past: int) -> float:
    """Return a surprise that only a value clearly outside the range of the past ones reaches."""
    return np.log(n_past + 1) + 1


def _rare_cells(surprises: np.ndarray, n_past: int) -> np.ndarray:
    """Return the positions of the rare among a row's cells (n_columns,), the rarest first."""
    rare_in_any_column = np.log(len(surprises) / _RARE)
    threshold = min(rare_in_any_column, _surprise_beyond_counting(n_past), surprises.max())
    n_rare = np.count_nonzero(surprises >= threshold)  # at least the rarest
    return np.argsort(-surprises, kind="stable")[:n_rare]


def _rare_combination(distance_by_column: np.ndarray) -> np.ndarray:
    """Return the positions of the columns that add most to a row's distance, the worst first."""
    n_large = np.count_nonzero(distance_by_column >= _NAMED_SHARE * distance_by_column.max())
    return np.argsort(-distance_by_column, kind="stable")[: min(n_large, _MAX_NAMED)]
