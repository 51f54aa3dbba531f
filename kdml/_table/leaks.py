"""Training columns that give the target away and say nothing of new rows.

There are two kinds: a counter of the rows, and a copy of the target. Each has fair look-alikes, a
year and a tick box that decides the class, so a column is named only on further evidence.
"""

import re
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from kdml._table.checks import ENOUGH
from kdml._table.column import Column
from kdml._table.dependence import explained_shares, follows_order, ranks_of
from kdml._table.schema import Schema
from kdml._table.spelling import fold

_NEARLY_UNIQUE = 0.98  # leaves room for a few rows that were exported twice
_DENSE = 0.5  # of its range that a counter fills; a training split has lost some numbers
_OUT_OF_ORDER = 0.1  # a sorted target turns back at most this often, beside a shuffled one
_YEARS = (1700, 2100)
_ROWS_A_CLASS = 10  # with fewer, a column can match the classes by chance
_N_BANDS = 5  # of amounts, or of the commonest classes, in the tests of dependence
_FIRST_ROWS = 200  # these rule out most columns cheaply
_MAX_ROWS = 20_000  # enough for the tests of dependence
_ID_NAME = re.compile(r"(.* )?(id|key|no|nr|row|serial)|(row|unnamed) .*|index|idx|")
_CLOCK_NAME = re.compile(
    r"\b(t|time|timestamp|date|period|year|yr|quarter|month|week|day|hour|minute|second|age)s?\b"
)


class Leak(Enum):
    """What a column was found to be, in the words of a message."""

    COUNTER = "looks like a row number or an ID"
    COPY = "is the target itself, or a copy of it"
    CAUSE = "gives the target exactly"  # and may be fair, so it is used


def find_leaks(
    schema: Schema, table: np.ndarray, outcomes: np.ndarray, classes: np.ndarray | None, name: Any
) -> dict[int, Leak]:
    """Return the finding for each column that has one, by its position.

    Parameters
    ----------
    schema : Schema
    table : ndarray of shape (n_rows, n_columns)
        The encoded training rows.
    outcomes : ndarray of shape (n_rows,)
        Positions in `classes`, or amounts.
    classes : ndarray of shape (n_classes,), or None for amounts
    name : str or None
        The target's name.
    """
    if len(table) < ENOUGH:
        return {}
    found = {}
    doubtful = {}  # leaks, unless the target depends on nothing else and so they must be its cause
    for d, (column, x) in enumerate(zip(schema.columns, table.T, strict=True)):
        if _is_unique(column, x):
            if _ID_NAME.fullmatch(_words(column.name)):
                found[d] = Leak.COUNTER
                continue
            if _is_dense(x) and not _is_clock(column) and _only_counts(table, d, outcomes):
                doubtful[d] = Leak.COUNTER
        if _recodes(column, x, outcomes, classes):
            is_same = _has_same_values(column, x, outcomes, classes)
            is_named = _is_named_after(column, name) and not column.is_tick_box
            is_flag = classes is not None and len(classes) == 2  # perhaps a tick box of 0 and 1
            is_converted = classes is None and not _is_clock(column)
            if is_same and (is_named or not is_flag):
                found[d] = Leak.COPY
                continue
            found[d] = Leak.CAUSE
            if is_same or is_named or is_converted:
                doubtful.setdefault(d, Leak.COPY)
    if doubtful and _others_matter(table, [*found, *doubtful], outcomes):
        found |= doubtful
    return found


def _recodes(
    column: Column, x: np.ndarray, outcomes: np.ndarray, classes: np.ndarray | None
) -> bool:
    """Tell whether a column has one value for each class, or rises or falls with every amount."""
    if classes is None and column.kind == "category":  # they may be amounts that are held as text
        return len(column.levels) > 2 and _has_same_values(column, x, outcomes, classes)
    matches = _is_monotone if classes is None else _is_one_to_one
    for n_rows in (_FIRST_ROWS, len(x)):
        filled = np.flatnonzero(~np.isnan(x[:n_rows]))
        if not matches(x[filled], outcomes[filled]):
            return False
    n_values = min(len(np.unique(x[filled])), len(np.unique(outcomes[filled])))
    if classes is not None:
        return n_values == len(classes) and len(filled) >= _ROWS_A_CLASS * n_values
    return n_values >= ENOUGH or (n_values > 1 and _has_same_values(column, x, outcomes, classes))


def _is_one_to_one(x: np.ndarray, codes: np.ndarray) -> bool:
    return np.array_equal(pd.factorize(x)[0], pd.factorize(codes)[0])


def _is_monotone(x: np.ndarray, amounts: np.ndarray) -> bool:
    """Tell whether x never falls, or never rises, as the amounts rise. Rounding makes only ties."""
    return any((np.diff(v[np.lexsort((v, amounts))]) >= 0).all() for v in (x, -x))


def _has_same_values(
    column: Column, x: np.ndarray, outcomes: np.ndarray, classes: np.ndarray | None
) -> bool:
    """Tell whether a column's first filled cells read as the target does."""
    if column.is_tick_box or column.kind in ("date", "duration"):
        return False
    rows = np.flatnonzero(~np.isnan(x))[:_FIRST_ROWS]
    cells = column.decode(x[rows])
    if classes is None:
        return np.allclose(pd.to_numeric(cells, errors="coerce"), outcomes[rows], 1e-6, 0)
    labels = classes[outcomes[rows]].tolist()
    return list(map(fold, cells)) == list(map(fold, labels))


def _is_named_after(column: Column, target: Any) -> bool:
    """Tell whether a column's name holds the target's, as "log price" and "churn_flag" do."""
    if not isinstance(target, str) or not _words(target):
        return False
    return f" {_words(target)} " in f" {_words(column.name)} "


def _words(name: Any) -> str:
    """Return "customer id" for CustomerID, customer_id and the like."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _is_unique(column: Column, x: np.ndarray) -> bool:
    """Tell whether a column holds whole numbers, and nearly every row has its own."""
    if column.kind != "number" or column.high - column.low + 1 < _NEARLY_UNIQUE * len(x):
        return False
    if any((x[rows] % 1 > 0).any() for rows in (slice(ENOUGH), slice(None))):
        return False
    return pd.Series(x).nunique() >= _NEARLY_UNIQUE * len(x)


def _is_dense(x: np.ndarray) -> bool:
    """Tell whether most steps of a range are taken, as by 1, 2, 3 or by 10, 20, 40."""
    values = np.unique(x[~np.isnan(x)])
    return len(values) >= _DENSE * np.ptp(values) / np.diff(values).min()


def _is_clock(column: Column) -> bool:
    """Tell whether a column's kind, name or range says that it measures time."""
    if column.kind == "date":
        return True
    are_years = _YEARS[0] <= column.low and column.high <= _YEARS[1]
    return are_years or bool(_CLOCK_NAME.search(_words(column.name)))


def _only_counts(table: np.ndarray, d: int, outcomes: np.ndarray) -> bool:
    """Tell whether column d just numbers the rows, as they were sorted or as they came.

    If the outcome drifts along it and no sorting explains that, it is a clock or a measure.
    """
    order = np.argsort(table[:, d])
    order = order[:: 1 + len(order) // _MAX_ROWS]
    in_order = outcomes[order]
    is_sorted = _is_sorted(in_order) if in_order.dtype.kind == "f" else _is_in_blocks(in_order)
    if is_sorted or not follows_order(_as_columns(in_order)):
        return True
    others = np.delete(table[order], d, axis=1).T
    # Sorted by another column, the rows drift with that one. Another counter proves nothing.
    return any(_is_sorted(x) and not _is_dense_and_unique(x) for x in others)


def _is_dense_and_unique(x: np.ndarray) -> bool:
    return len(np.unique(x)) == len(x) and not np.isnan(x).any() and _is_dense(x)


def _is_sorted(values: np.ndarray) -> bool:
    steps = np.diff(values)
    n_up = np.count_nonzero(steps > 0)
    n_down = np.count_nonzero(steps < 0)
    return bool(min(n_up, n_down) < _OUT_OF_ORDER * (n_up + n_down) / 2)


def _is_in_blocks(codes: np.ndarray) -> bool:
    shares = np.bincount(codes) / len(codes)
    n_by_chance = len(codes) * (1 - shares @ shares)
    n_changes = np.count_nonzero(np.diff(codes))
    return bool(n_changes < len(shares) or n_changes <= _OUT_OF_ORDER * n_by_chance)


def _as_columns(outcomes: np.ndarray) -> pd.DataFrame:
    """Return the amounts' ranks, or an indicator for each of the commonest classes."""
    if outcomes.dtype.kind == "f":
        return ranks_of(outcomes)
    commonest = np.argsort(-np.bincount(outcomes), kind="stable")[:_N_BANDS]
    return pd.DataFrame(outcomes[:, None] == commonest, dtype=float)


def _others_matter(table: np.ndarray, suspects: list[int], outcomes: np.ndarray) -> bool:
    """Tell whether any column but the suspects has to do with the outcomes."""
    rows = slice(None, None, 1 + len(table) // _MAX_ROWS)
    others = np.delete(table[rows], suspects, axis=1)
    groups = outcomes[rows]
    if groups.dtype.kind == "f":
        groups = np.ceil(_N_BANDS * ranks_of(groups)[0].to_numpy())
    return bool(others.size and explained_shares(ranks_of(others), groups).any())
