"""How a column's adjustment goes on past the cases, as a date's must (the guide's amounts).

We cut the column into periods, and take each period's mean amount once the other columns' terms
are out of it. From each period we then forecast the next few, knowing only the earlier ones: flat,
and along the straight line through them. The better rule is kept. Its errors, which grow with the
distance, say how much wider an interval must be out there.
"""

import numpy as np

from kdml._cases.model.trend import Ends, Trend, drift_growth

_MAX_ROWS = 20_000
_N_PERIODS = 16
_MIN_PERIOD_ROWS = 5
_FIRST_ORIGIN = 0.4  # forecasts start once this share of the periods is known
_HORIZON = 0.25  # and reach this share of the periods ahead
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
    """Return the better rule's slope, and its drift, for periods at x from 0 to 1."""
    n_periods = len(x)
    if n_periods < 3:
        return 0.0, 0.0
    # slopes[k] is the least-squares slope through the periods up to k.
    n_known = np.arange(1, n_periods + 1)
    covariances = (x * means).cumsum() - x.cumsum() * means.cumsum() / n_known
    variances = (x * x).cumsum() - x.cumsum() ** 2 / n_known
    slopes = np.divide(covariances, variances, out=np.zeros(n_periods), where=variances > 0)

    origin, later = np.triu_indices(n_periods, 1)
    is_tried = origin >= max(1, int(_FIRST_ORIGIN * n_periods))
    is_tried &= later - origin <= max(1, _HORIZON * n_periods)
    origin = origin[is_tried]
    later = later[is_tried]
    ahead = x[later] - x[origin]
    change = means[later] - means[origin]
    of_flat = np.square(change).sum()
    of_line = np.square(change - slopes[origin] * ahead).sum() if may_slope else np.inf
    drift = np.sqrt(min(of_flat, of_line) / np.square(drift_growth(ahead)).sum())
    return (slopes[-1] if of_line < of_flat else 0.0), drift
