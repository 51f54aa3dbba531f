"""How surprising one cell is beside a column's past values: -ln of the chance of one so extreme."""

import math

import numpy as np

from kdml._table import Column

WILD = 12.0  # added to the surprise of a value that cannot be right: a further chance of 6e-6
_TAIL_SHARE = 0.1  # this share of the distinct values shows how fast a tail falls off


def surprise(column: Column, past: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the surprise of encoded values `x` (n_rows,), given the `past` values (n_past,).

    Counting alone gives at most ln (n_past + 1). Only a number beyond the past ones gets more.
    """
    if column.kind == "category":
        n_as_extreme = _count_as_rare(np.nan_to_num(past, nan=-2), np.nan_to_num(x, nan=-2))
        return np.log((len(past) + 1) / (n_as_extreme + 1))

    known = np.sort(past[~np.isnan(past)])
    n_as_extreme = np.full(len(x), len(past) - len(known))  # right for the gaps
    beyond = np.zeros(len(x))
    rest = ~np.isnan(x)
    is_size = column.kind in ("number", "duration") and len(known) and 0 <= known[0] < known[-1]
    if is_size:  # such as an income: 0 is a case apart, and a negative one is a mistake
        n_zeros = np.count_nonzero(known == 0)
        known = known[n_zeros:]
        n_as_extreme[x <= 0] = 0
        n_as_extreme[x == 0] = n_zeros
        beyond[x < 0 if n_zeros else x <= 0] = WILD
        rest = x > 0
    n_as_extreme[rest] = 0
    if len(known):
        values = x[rest]
        n_below = np.searchsorted(known, values, "right")
        n_above = len(known) - np.searchsorted(known, values, "left")
        n_as_extreme[rest] = np.minimum(2 * np.minimum(n_below, n_above), len(past))
        beyond[rest] = _beyond_range(column, np.unique(known), values, bool(is_size))
    return np.log((len(past) + 1) / (n_as_extreme + 1)) + beyond


def _count_as_rare(past: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Count the past rows whose level is as rare as each of `x` would be if it joined them.

    So an unseen level is no surprise in a column where many levels occur once.
    """
    levels, sizes = np.unique(past, return_counts=True)
    place = np.searchsorted(levels, x).clip(max=len(levels) - 1)
    size = np.where(levels[place] == x, sizes[place], 0) + 1
    ordered = np.sort(sizes)
    return np.r_[0, ordered.cumsum()][np.searchsorted(ordered, size, "right")]


def _beyond_range(column: Column, distinct: np.ndarray, x: np.ndarray, is_size: bool) -> np.ndarray:
    """Return the further surprise of values `x` outside the sorted `distinct` past ones."""
    if column.kind == "ordered":
        return np.zeros(len(x))
    low = distinct[0]
    high = distinct[-1]
    width = (high - low) or abs(high) or 1
    is_wild = (x < low - width) | (x > high + width)
    if len(distinct) < 2:
        return WILD * is_wild
    if is_size:  # sizes vary by factors
        distinct = np.log(distinct)
        x = np.log(x)
    beyond = _tail_lengths(distinct, x) + _tail_lengths(-distinct[::-1], -x)
    return np.maximum(beyond, WILD * is_wild)


def _tail_lengths(distinct: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return how far `x` lies above all past values, in mean lengths of an exponential tail."""
    n_tail = min(max(5, math.ceil(_TAIL_SHARE * len(distinct))), len(distinct) - 1)
    mean_length = (distinct[-n_tail:] - distinct[-n_tail - 1]).mean()
    with np.errstate(over="ignore"):
        return np.maximum(x - distinct[-1], 0) / max(mean_length, np.finfo(float).tiny)
