"""How a column's adjustment goes on past the cases, as a date's must (the guide's amounts).

We cut the column into periods, and take each period's mean amount once the other columns' terms
are out of it. From each period we then forecast the next few, knowing only the earlier ones: flat,
along the straight line through them all, and along that through the latest. The best rule is kept.
Its errors, which grow with the distance, say how much wider an interval must be out there.
"""

import numpy as np

from kdml._cases.model.trend import Ends, Trend, drift_growth

_MAX_ROWS = 20_000
_N_PERIODS = 16
_MIN_PERIOD_ROWS = 5
_FIRST_ORIGIN = 0.4  # forecasts start once this share of the periods is known
_HORIZON = 0.25  # and reach this share of the periods ahead
_RECENT = 0.25  # the share of the periods that shows the latest slope
_CAUTION = 1.1  # a few overlapping forecasts, of the rule that won on them, flatter its error
_END_STRETCH = 0.1  # of a number's range. Its line goes on only if this last stretch
_END_SHARE = 0.04  # holds this share of the rows, as a year's or a counter's does


def fit_ends(trend: Trend, table: np.ndarray, linear: np.ndarray, is_date: np.ndarray) -> Ends:
    """Return how each column's term goes on, given the amounts `linear` on the trend's scale."""
    stride = 1 + len(table) // _MAX_ROWS
    table = table[::stride]
    terms = trend.by_column(table)
    residuals = linear[::stride] - terms.sum(axis=1)
    unit = np.abs(linear).max() or 1.0  # squares of the amounts could overflow
    ends = Ends(np.zeros((2, table.shape[1])), np.zeros((2, table.shape[1])))
    for d in np.flatnonzero(~trend.knots.categorical):
        is_known = ~np.isnan(table[:, d])
        knots = trend.knots.values[d]
        if len(knots) < 3 or not is_known.any():  # two values test no forecast
            continue
        span = knots[-1] - knots[0]
        x = (table[is_known, d] - knots[0]) / span
        own = (terms[is_known, d] + residuals[is_known]) / unit
        for end, outward in enumerate((1 - x, x)):
            may_slope = is_date[d] or np.mean(outward > 1 - _END_STRETCH) >= _END_SHARE
            slope, drift = _backtest(*_period_means(outward, own), may_slope)
            ends.slopes[end, d] = slope * unit / span
            ends.drifts[end, d] = drift * unit
    return ends


def _period_means(x: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the means of x and of the values in periods of about equal rows, in the order of x."""
    n_periods = np.clip(len(x) // _MIN_PERIOD_ROWS, 1, _N_PERIODS)
    starts = np.sort(x)[np.arange(n_periods) * len(x) // n_periods]
    period = np.searchsorted(np.unique(starts), x, "right") - 1
    sizes = np.bincount(period)
    return np.bincount(period, x) / sizes, np.bincount(period, values) / sizes


def _backtest(x: np.ndarray, means: np.ndarray, may_slope: bool) -> tuple[float, float]:
    """Return the best rule's slope, and its drift, for periods at x from 0 to 1."""
    n_periods = len(x)
    if n_periods < 3:
        return 0.0, 0.0
    rules = [np.zeros(n_periods)]
    if may_slope:
        n_recent = max(2, int(_RECENT * n_periods))
        rules += [_slopes(x, means, n_periods), _slopes(x, means, n_recent)]

    origin, later = np.triu_indices(n_periods, 1)
    is_tried = origin >= max(1, int(_FIRST_ORIGIN * n_periods))
    is_tried &= later - origin <= max(1, _HORIZON * n_periods)
    origin = origin[is_tried]
    later = later[is_tried]
    ahead = x[later] - x[origin]
    squares = np.square(means[later] - means[origin] - np.array(rules)[:, origin] * ahead)
    best = squares.sum(axis=1).argmin()
    # A trend that speeds up errs most at the end, and that is where forecasts start from.
    growth = np.square(drift_growth(ahead))
    is_last = later == n_periods - 1
    overall = squares[best].sum() / growth.sum()
    at_the_end = squares[best, is_last].sum() / growth[is_last].sum()
    return rules[best][-1], _CAUTION * np.sqrt(max(overall, at_the_end))


def _slopes(x: np.ndarray, means: np.ndarray, n_used: int) -> np.ndarray:
    """Return, for each period, the least-squares slope through the `n_used` that end with it."""
    age = np.arange(len(x))[:, None] - np.arange(len(x))
    is_used = (age >= 0) & (age < n_used)
    centred = is_used * (x - (is_used @ x / is_used.sum(axis=1))[:, None])
    variances = np.square(centred).sum(axis=1)
    return np.divide(centred @ means, variances, out=np.zeros(len(x)), where=variances > 0)
