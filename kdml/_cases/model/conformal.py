"""Sets of classes, and intervals of amounts, that hold the truth as often as asked.

`fit` answers some training rows with models that never saw their outcomes, and scores how far off
each answer was. A new row that is drawn as they were has a score like theirs. So the outcomes that
would score no worse than, say, 90% of them include the true one about 90% of the time.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

# This share of the median spread is added to every row's. Cases that agree by luck would otherwise
# give an interval of no width.
_SPREAD_FLOOR = 0.25
_ROUNDING = 1e-9  # so that a tie counts as one, whatever the last digits are


@dataclass(frozen=True)
class Calibration:
    """The scores of held-out rows. Nothing here says which rows they were.

    Attributes
    ----------
    scores : ndarray of shape (n_scores,)
        Sorted. For a class, 1 less its share of the vote. For an amount, the size of the error
        over the sum of the cases' spread and `spread_floor`.
    weights : ndarray of shape (n_scores,)
        How much each score counts; 1 on average.
    spread_floor : float
        0 for classes.
    """

    scores: np.ndarray
    weights: np.ndarray
    spread_floor: float

    def threshold(self, coverage: Any) -> float:
        """Return the score that a new row stays within with probability `coverage`."""
        if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
            raise ValueError(
                f"coverage should be a share between 0 and 1, such as 0.9; got {coverage!r}."
            )
        # The new row counts as one more score, which may be the worst of all.
        needed = float(coverage) * (len(self.scores) + 1) - _ROUNDING
        position = np.searchsorted(self.weights.cumsum(), needed)
        return float(self.scores[position]) if position < len(self.scores) else np.inf

    def sets(self, shares: np.ndarray, coverage: float) -> np.ndarray:
        """Return which classes (n_rows, n_classes) are in each row's set, given their shares."""
        return 1 - shares <= self.threshold(coverage) + _ROUNDING

    def intervals(self, amounts: np.ndarray, spread: np.ndarray, coverage: float) -> np.ndarray:
        """Return intervals (n_rows, 2) around `amounts`, given the `spread` of their cases."""
        reach = self.threshold(coverage) * (spread + self.spread_floor)
        return np.c_[amounts - reach, amounts + reach]


def calibrate(
    truth: np.ndarray,
    answers: np.ndarray,
    spread: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> Calibration:
    """Score the answers that held-out rows got.

    Parameters
    ----------
    truth : ndarray of shape (n_rows,)
        Class codes, or amounts.
    answers : ndarray of shape (n_rows, n_classes) or (n_rows,)
        Class shares, or amounts.
    spread : ndarray of shape (n_rows,), for amounts only
        The weighted standard deviation of the adjusted amounts behind each answer.
    weights : ndarray of shape (n_rows,), optional
        They undo any oversampling of rare classes.
    """
    if spread is None:
        floor = 0.0
        scores = 1 - answers[np.arange(len(truth)), truth]
    else:
        floor = spread_floor(spread)
        scores = np.abs(truth - answers) / (spread + floor)
    weights = np.ones(len(truth)) if weights is None else weights / weights.mean()
    order = np.argsort(scores, kind="stable")
    return Calibration(scores[order].astype(float), weights[order].astype(float), floor)


def spread_floor(spread: np.ndarray) -> float:
    """Return a positive amount to add to these spreads before errors are divided by them."""
    positive = spread[spread > 0]
    return _SPREAD_FLOOR * float(np.median(positive)) if len(positive) else 1.0
