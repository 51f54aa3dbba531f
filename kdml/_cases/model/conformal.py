"""Sets of classes, and intervals of amounts, that hold the truth as often as asked.

`fit` answers some training rows with models that never saw their outcomes, and scores how far off
each answer was. A new row that is drawn as they were has a score like theirs. So the outcomes that
would score no worse than, say, 90% of them include the true one about 90% of the time. Each
class is held to the scores of its own rows, or the sets would reach 90% by leaving a rare one out.
"""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

# This share of the median spread is added to every row's. Cases that agree by luck would otherwise
# give an interval of no width.
_SPREAD_FLOOR = 0.25
MIN_SCORES = 5  # a class of fewer rows was hardly learned, so its own would put it in every set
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
    classes : ndarray of shape (n_scores,), or None
        The code of each score's class; amounts count as the one class 0. None for a model of
        release 1.1, which keeps its answers: one threshold for every class and row.
    """

    scores: np.ndarray
    weights: np.ndarray
    spread_floor: float
    classes: np.ndarray | None = None

    def threshold(self, coverage: Any) -> float:
        """Return the score that a new row stays within with probability `coverage`."""
        if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
            raise ValueError(
                f"coverage should be a share between 0 and 1, such as 0.9; got {coverage!r}."
            )
        return _threshold(self.scores, self.weights.cumsum(), float(coverage))

    def thresholds(self, coverage: float, n_classes: int) -> np.ndarray:
        """Return each class's `threshold`, from its own scores.

        A class with too few for this coverage gets its worst, or the common threshold if that is
        more.
        """
        thresholds = np.full(n_classes, self.threshold(coverage))
        for code, (scores, counts) in self._by_class.items():
            own = _threshold(scores, counts, coverage)
            thresholds[code] = own if own < np.inf else max(scores[-1], thresholds[code])
        return thresholds

    def score(self, truth: np.ndarray, answers: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """Score more answers as these were scored. The arguments are as in `calibrate`."""
        return scores_of(truth, answers, spread + self.spread_floor)

    @cached_property
    def _by_class(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """The scores of each class that has enough, and how many each counts with those before."""
        if self.classes is None:
            return {}
        found = {}
        for code in np.flatnonzero(np.bincount(self.classes) >= MIN_SCORES).tolist():
            weights = self.weights[self.classes == code]
            found[code] = self.scores[self.classes == code], weights.cumsum() / weights.mean()
        return found


def within_threshold(shares: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return which classes (n_rows, n_classes) have shares that would pass as the true class's."""
    return 1 - shares <= thresholds + _ROUNDING


def least_bound(scores: np.ndarray, coverage: float) -> float:
    """Return the threshold of equally weighted, sorted scores, or the worst if they are too few."""
    return min(_threshold(scores, np.arange(len(scores)) + 1, coverage), scores[-1])


def _threshold(scores: np.ndarray, counts: np.ndarray, coverage: float) -> float:
    # The new row counts as one more score, which may be the worst of all.
    needed = coverage * (len(scores) + 1) - _ROUNDING
    position = np.searchsorted(counts, needed)
    return float(scores[position]) if position < len(scores) else np.inf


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
    floor = 0.0 if spread is None else spread_floor(spread)
    scores = scores_of(truth, answers, 1.0 if spread is None else spread + floor)
    weights = np.ones(len(truth)) if weights is None else weights / weights.mean()
    order = np.argsort(scores, kind="stable")
    classes = truth[order] if spread is None else np.zeros(len(truth), int)
    return Calibration(scores[order].astype(float), weights[order].astype(float), floor, classes)


def scores_of(truth: np.ndarray, answers: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    """Return the vote against each true class, or the size of each amount's error over `scale`."""
    if answers.ndim == 2:
        return 1 - answers[np.arange(len(truth)), truth]
    return np.abs(truth - answers) / scale


def spread_floor(spread: np.ndarray) -> float:
    """Return a positive amount to add to these spreads before errors are divided by them."""
    positive = spread[spread > 0]
    return _SPREAD_FLOOR * float(np.median(positive)) if len(positive) else 1.0
