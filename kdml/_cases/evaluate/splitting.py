"""How `evaluate` splits rows that are not independent: by group, or by time."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from kdml._core.folds import Fold, make_folds
from kdml._table import Column, Schema, list_values, silence_table_warnings


def group_codes(groups: Any, X: pd.DataFrame, schema: Schema) -> np.ndarray:
    """Return each row's group (n_rows,), from a column's name or from values of their own."""
    codes, _ = pd.factorize(_values_of("groups", groups, X, schema))
    _refuse_gaps("groups", codes < 0)
    return codes


def times(time: Any, X: pd.DataFrame, schema: Schema) -> np.ndarray:
    """Return each row's time (n_rows,) as a number, from a column's name or from values."""
    values = _values_of("time", time, X, schema)
    with silence_table_warnings():
        column = Column.infer("time", values, categorical=False)
        encoded = column.encode(values)
    _refuse_gaps("time", np.isnan(encoded))
    if column.kind == "category":
        raise ValueError(
            f"time should hold dates or numbers, but has {list_values(column.levels)}. Convert "
            "them with pandas.to_datetime."
        )
    return encoded


def folds_by_group(
    groups: np.ndarray, strata: np.ndarray, n_folds: int, random: np.random.RandomState
) -> list[Fold]:
    """Return folds that keep each group whole. A group has the stratum of its first row."""
    n_groups = len(np.unique(groups))
    if n_groups < n_folds:
        raise ValueError(f"{n_folds} folds need as many groups, and there are {n_groups}.")
    return make_folds(strata, n_folds, random, groups)


def folds_by_time(times: np.ndarray, n_folds: int) -> list[Fold]:
    """Cut time into periods of about equal rows, and test each but the first on all before it.

    Rows of one time stay together, so few distinct times give fewer folds.
    """
    later = np.unique(times)[1:]
    if not len(later):
        raise ValueError("Every row has the same time, so none is later than another.")
    even_cuts = np.quantile(times, np.arange(1, n_folds + 1) / (n_folds + 1), method="higher")
    starts = np.unique(np.maximum(even_cuts, later[0]))
    period = np.searchsorted(starts, times, "right")
    numbers = range(1, len(starts) + 1)
    return [Fold(np.flatnonzero(period == k), np.flatnonzero(period < k)) for k in numbers]


def _values_of(argument: str, given: Any, X: pd.DataFrame, schema: Schema) -> pd.Series:
    if not types.is_list_like(given):
        return X.iloc[:, schema.position(given)]
    values = pd.Series(given)
    if len(values) != len(X):
        raise ValueError(
            f"{argument} should be a column's name, or a value for each of the {len(X):,} rows; "
            f"got {len(values):,} value(s)."
        )
    return values


def _refuse_gaps(argument: str, is_gap: np.ndarray) -> None:
    if is_gap.any():
        raise ValueError(
            f"{argument} has {is_gap.sum():,} gap(s), the first at row position {is_gap.argmax()}. "
            "Fill them in, or drop those rows."
        )
