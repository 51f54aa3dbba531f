"""The features that a column gives without a look at the outcomes (notebook guide/classifier).

- Value: a number, standardised after its extremes are clipped.
- Ramps: each rises over one stretch of a number's ranks, and is flat elsewhere. Weighted sums of
  them make thresholds and bends.
- Tail: for amounts, a step and two rises over a number's few very large values, if those rows
  have very large amounts too, as wholesale orders do. The other features hardly tell them apart.
- Levels: an indicator for each common level of a category.
- Gap: an indicator, if the column has gaps.

Each is a curve (`curves.py`) with a mean of 0. `features.py` adds the densities.
"""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from kdml._cases.model.outcomes import count_varying
from kdml.paper.counts import kernel_sums, mid_ranks
from kdml.paper.densities import silverman_bandwidth

_MAX_KNOTS = 64
_ROUNDING = 1e-12  # knots that are closer than this, for their size, have no digit to spare
_MAX_COUNTS = 2**23  # levels times classes in one column; rarer levels count as unseen
_MAX_INDICATORS = 32  # only this many of a column's commonest levels get an indicator
_MAX_RAMPS = 12
_ALL_RAMPS = 720  # a table of over 60 columns shares these out, so that a fit stays quick
_RAMP_SCALE = 2.6  # gives a column's ramps a total variance of about 1, as its value has
_INDICATOR_SCALE = 1.4  # gives two equally common levels a total variance of about 1
_TAIL_ROWS = 50  # one row in 50 at each end of a column counts as extreme
_FENCE_WIDTHS = 2.0  # a value is very large if it is so many widths of the middle 80% above it
_MAX_TAIL_KNOTS = 16


class Kind(IntEnum):
    """The kinds of feature."""

    DENSITY = 0
    VALUE = 1
    RAMP = 2
    LEVEL = 3
    GAP = 4


@dataclass(frozen=True)
class ColumnBasis:
    """All that one column gives without a look at the outcomes.

    Attributes
    ----------
    knots : ndarray of shape (n_knots,)
    block : ndarray of shape (n_knots + 1, n_column_features)
        The features other than densities, at each knot and then at a gap.
    kinds : ndarray of shape (n_column_features,)
    ranks : ndarray of shape (n_knots,), or None for a category
        The knots' ranks among the training values, from 0 to 1.
    bandwidth : float
        Silverman's (equation 26), in ranks; NaN for a category.
    """

    knots: np.ndarray
    block: np.ndarray
    kinds: np.ndarray
    ranks: np.ndarray | None
    bandwidth: float

    @property
    def has_many_levels(self) -> bool:
        """Whether this is a category with levels that have no indicator."""
        return self.ranks is None and len(self.knots) > _MAX_INDICATORS

    def smooth(self, counts: np.ndarray) -> np.ndarray:
        """Return the kernel sums (equations 20, 21) of counts (n_knots + 1, n_classes)."""
        if self.ranks is None:
            return counts
        at_knots = kernel_sums(self.ranks, self.ranks, counts[:-1], self.bandwidth)
        return np.r_[at_knots, counts[-1:]]


def column_bases(
    table: np.ndarray, categorical: np.ndarray, n_classes: int, amounts: np.ndarray | None = None
) -> list[ColumnBasis]:
    """Lay out each column of an encoded table. A constant column gets no features."""
    n_varying = count_varying(table)
    n_ramps = int(np.clip(_ALL_RAMPS // max(n_varying, 1), 1, _MAX_RAMPS))
    is_large = None if amounts is None else _are_very_large(amounts) | _are_very_large(-amounts)
    bases = []
    for x, is_categorical in zip(table.T, categorical, strict=True):
        values = np.sort(x[~np.isnan(x)])
        if not len(values):
            basis = ColumnBasis(np.zeros(1), np.zeros((2, 0)), np.zeros(0, int), None, np.nan)
        elif is_categorical:
            basis = _category_basis(values, len(x), _MAX_COUNTS // n_classes)
        else:
            basis = _number_basis(values, len(x), n_ramps, _tail_knots(x, is_large))
        bases.append(basis)
    return bases


def clipping_range(values: np.ndarray) -> tuple[float, float]:
    """Return the range of the middle 96% of sorted values, widened by half on each side."""
    n_extreme = min(math.ceil(len(values) / _TAIL_ROWS), (len(values) - 1) // 4)
    low = values[n_extreme]
    high = values[-1 - n_extreme]
    if low == high:  # nearly constant: the rare values are all the signal there is
        return values[0], values[-1]
    margin = (high - low) / 2
    return max(low - margin, values[0]), min(high + margin, values[-1])


def _are_very_large(x: np.ndarray) -> np.ndarray:
    low, high = np.nanquantile(x, [0.1, 0.9])
    return (x > high + _FENCE_WIDTHS * (high - low)) & (low < high)


def _tail_knots(x: np.ndarray, is_large: np.ndarray | None) -> np.ndarray:
    """Return the last ordinary value and some very large ones, if their amounts are so too."""
    if is_large is None or not is_large.any():
        return np.zeros(0)
    in_tail = _are_very_large(x)
    if 2 * np.sum(in_tail & is_large) <= in_tail.sum():
        return np.zeros(0)
    tail = np.quantile(x[in_tail], np.linspace(0, 1, _MAX_TAIL_KNOTS), method="nearest")
    return np.unique(np.r_[np.nanmax(x[~in_tail]), tail])


def _tail_features(knots: np.ndarray, tail: np.ndarray) -> np.ndarray:
    """Return curves (n_knots, 3) that are 0 up to the `tail`: a step, a line and a logarithm."""
    past = np.maximum(knots - tail[0], 0)
    return np.c_[past > 0, past / past[-1], np.log1p(past / (tail[0] - knots[0]))]


def _category_basis(values: np.ndarray, n_rows: int, max_levels: int) -> ColumnBasis:
    levels, counts = np.unique(values, return_counts=True)
    place = np.argsort(np.argsort(-counts, kind="stable"))
    has_indicator = place < _MAX_INDICATORS
    has_knot = has_indicator | ((counts > 1) & (place < max_levels))
    block = _INDICATOR_SCALE * (levels[has_knot, None] == levels[has_indicator])
    block -= _INDICATOR_SCALE * counts[has_indicator] / len(values)
    if len(levels) == 1:
        block = block[:, :0]
    kinds = np.full(block.shape[1], Kind.LEVEL)
    return ColumnBasis(
        levels[has_knot], *_with_gap(block, kinds, len(values), n_rows), None, np.nan
    )


def _number_basis(values: np.ndarray, n_rows: int, n_ramps: int, tail: np.ndarray) -> ColumnBasis:
    low, high = clipping_range(values)
    knots = np.unique(values)
    if len(knots) > _MAX_KNOTS:
        quantiles = values[np.linspace(0, len(values) - 1, _MAX_KNOTS).astype(int)]
        exact = np.unique(np.r_[quantiles, low, high, tail])
        knots = np.where(np.isin(exact, tail), exact, _impersonal(exact, values))
        low, high = knots[np.searchsorted(exact, [low, high])]
    ranks = mid_ranks(values, knots)
    bandwidth = float(silverman_bandwidth(np.interp(values, knots, ranks).std(), len(values)))

    if len(knots) == 1:
        block = np.zeros((1, 0))
        kinds = np.zeros(0, int)
        bandwidth = 1.0
    else:
        scaled = (np.clip(knots, low, high) - low) / (high - low)  # squares could overflow
        ramps = _ramps(ranks, n_ramps)
        lines = np.c_[scaled, _tail_features(knots, tail)] if len(tail) else scaled[:, None]
        block = np.c_[lines / [np.interp(values, knots, line).std() for line in lines.T], ramps]
        block -= [np.interp(values, knots, curve).mean() for curve in block.T]
        kinds = np.repeat([Kind.VALUE, Kind.RAMP], [lines.shape[1], ramps.shape[1]])
    return ColumnBasis(knots, *_with_gap(block, kinds, len(values), n_rows), ranks, bandwidth)


def _impersonal(knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Round each knot that is one row's own value, so that the model holds no such cell.

    `remove` can then leave the curves as they are. The knots keep their order, and the two ends go
    outward, so they still span the sorted `values`.
    """
    is_own = np.searchsorted(values, knots, "right") - np.searchsorted(values, knots) == 1
    half_gaps = np.diff(knots / 2)
    room = np.minimum(np.r_[half_gaps[0], half_gaps], np.r_[half_gaps, half_gaps[-1]])
    rounded = knots.copy()
    for k in np.flatnonzero(is_own & (room > _ROUNDING * np.abs(knots))):
        digits = -math.floor(math.log10(room[k]))
        outward = int(k == len(knots) - 1) - int(k == 0)
        rounded[k] = round(float(knots[k]), digits)
        if outward * (rounded[k] - knots[k]) < 0:
            rounded[k] = round(float(rounded[k]) + outward * 10.0**-digits, digits)
    return rounded


def _ramps(ranks: np.ndarray, n_ramps: int) -> np.ndarray:
    """Return ramps (n_knots, at most n_ramps) that rise one after another over equal shares."""
    edges = ranks
    if len(ranks) > n_ramps + 1:
        inner = np.searchsorted(ranks[:-1], np.arange(1, n_ramps) / n_ramps)
        edges = np.unique(ranks[np.r_[0, inner, -1]])
    widths = np.diff(edges)
    return _RAMP_SCALE * np.sqrt(widths) * np.clip((ranks[:, None] - edges[:-1]) / widths, 0, 1)


def _with_gap(
    block: np.ndarray, kinds: np.ndarray, n_known: int, n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Add the gap's node, at the mean of each feature, and its indicator if there are gaps."""
    block = np.r_[block, np.zeros((1, block.shape[1]))]
    if n_known == n_rows:
        return block, kinds
    is_gap = np.arange(len(block)) == len(block) - 1
    indicator = _INDICATOR_SCALE * (is_gap - (1 - n_known / n_rows))
    return np.c_[block, indicator], np.r_[kinds, Kind.GAP]
