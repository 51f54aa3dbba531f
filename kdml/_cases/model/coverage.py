"""The sets and intervals of new rows (``docs/explanations.md``)."""

import numpy as np
from scipy.special import ndtri

from kdml._cases.model.blanks import thresholds_by_row
from kdml._cases.model.conformal import within_threshold
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.vote import winners


def sets(fitted: Fitted, table: np.ndarray, coverage: float) -> np.ndarray:
    """Return which classes (n_rows, n_classes) are in the set of each encoded row."""
    assert fitted.calibration is not None
    thresholds = thresholds_by_row(fitted, table, coverage)
    vectors = fitted.space.embed(table)
    shares = fitted.vote.answers(vectors, fitted.casebook)
    is_in = within_threshold(shares, thresholds)
    if fitted.calibration.classes is not None:  # release 1.1's keep their empty sets
        # A common class has a strict threshold, which it can miss even where it wins the vote.
        is_in[np.arange(len(table)), winners(shares, vectors, fitted.casebook)] = True
    return is_in


def intervals(fitted: Fitted, table: np.ndarray, coverage: float) -> np.ndarray:
    """Return the lower and upper end (n_rows, 2) of the interval of each encoded row."""
    trend = fitted.space.trend
    assert trend is not None and fitted.calibration is not None
    thresholds = thresholds_by_row(fitted, table, coverage)[:, 0]
    amounts, spread = fitted.amounts(table)
    reach = thresholds * (spread + fitted.calibration.spread_floor)
    # Past the cases the trend itself may be off. That error is apart from the row's own noise.
    drift = ndtri((1 + coverage) / 2) * trend.drift(table)
    low = amounts - np.hypot(reach, amounts - trend.restore(amounts, -drift))
    high = amounts + np.hypot(reach, trend.restore(amounts, drift) - amounts)
    return np.c_[np.maximum(low, fitted.vote.least_amount(fitted.casebook.outcomes)), high]
