"""Algorithm 1: learn the bandwidths by turns with the metric (equations 27 to 37; chapter 4).

Each round fits M at the present bandwidths h, and then takes one step in h against the gradient
of the loss, as far as Armijo's rule allows. Steps are taken in log h, which keeps h positive and
makes the columns' units irrelevant. `criteria` holds the paper's two accounts of which loss it is.
"""

from collections.abc import Callable, Iterator
from typing import ClassVar, Protocol

import numpy as np

from kdml.paper.loss import PushSum, push_all, row_gradient
from kdml.paper.problem import Problem

RANGE = 100.0  # h stays within this factor of where it started
_ARMIJO = 0.1  # a step must deliver this share of the fall that the slope promises


class Criterion(Protocol):
    """A loss for Algorithm 1 to descend. Bandwidths h have shape (n_columns,)."""

    shortest_step: ClassVar[float]  # in log h; if no longer step lowers the loss, h has converged
    patience: ClassVar[float]  # the search ends after this many rounds without a new lowest loss

    def fit_metric(self, h: np.ndarray) -> float:
        """Fit M at h, keep it for the two methods below, and return the loss there."""

    def gradient(self, h: np.ndarray) -> np.ndarray:
        """Return the loss's gradient in log h, at the h that M was fitted for."""

    def loss(self, h: np.ndarray) -> float:
        """Return the loss at a trial h. If it has risen, any value that shows a rise will do."""


def learn_bandwidths(
    criterion: Criterion, start: np.ndarray, max_rounds: int
) -> Iterator[tuple[np.ndarray, float]]:
    """Run Algorithm 1, and yield the bandwidths and their loss after each fit of the metric.

    The first bandwidths are ``start`` (n_columns,), in which NaN marks a categorical column. At
    most ``max_rounds`` more follow.
    """
    limit = np.log(RANGE)

    def loss(log_h: np.ndarray) -> float:
        return criterion.loss(start * np.exp(log_h.clip(-limit, limit)))

    log_h = np.zeros(len(start))  # relative to the start
    losses = []
    for n_steps in range(max_rounds + 1):
        h = start * np.exp(log_h)
        losses.append(criterion.fit_metric(h))
        yield h, losses[-1]
        if n_steps == max_rounds or n_steps - np.argmin(losses) >= criterion.patience:
            return

        slope = criterion.gradient(h)
        leaving_range = (np.abs(log_h) >= limit) & (slope * log_h < 0)
        slope[leaving_range] = 0
        step = armijo_step(loss, losses[-1], log_h, slope, criterion.shortest_step)
        if step is None:
            return
        log_h = (log_h + step).clip(-limit, limit)


def bandwidth_gradient(
    problem: Problem,
    L: np.ndarray,
    slopes: np.ndarray,
    n_columns: int,
    push: PushSum = push_all,
) -> np.ndarray:
    """Return dE/d log h_d for each column d, at fixed M and targets (equation 34).

    Parameters
    ----------
    problem : Problem
        Built on the features of a table.
    L : ndarray of shape (n_components, n_features)
    slopes : ndarray of shape (n_rows, n_columns * n_classes)
        `Densities.slopes` of the same table. Any further features, such as raw columns, do not
        depend on h.
    n_columns : int
    push : callable
        As in `Loss`.
    """
    dE_dZ = row_gradient(problem, L, push)
    by_feature = dE_dZ[:, : slopes.shape[1]] * slopes[problem.first]
    return by_feature.sum(axis=0).reshape(n_columns, -1).sum(axis=1)


def armijo_step(
    loss: Callable[[np.ndarray], float],
    now: float,
    log_h: np.ndarray,
    slope: np.ndarray,
    shortest: float,
) -> np.ndarray | None:
    """Return the longest step against ``slope`` that Armijo's rule accepts, if there is one.

    Parameters
    ----------
    loss : callable
        The loss as a function of log h.
    now : float
        Its value at ``log_h``.
    log_h, slope : ndarray of shape (n_columns,)
        The present point, and the gradient there.
    shortest : float
        The first trial moves some log h by 1. It is halved until it falls below this length.
    """
    if not slope.any():
        return None
    step = -slope / np.abs(slope).max()
    while np.abs(step).max() >= shortest:
        if loss(log_h + step) <= now + _ARMIJO * slope @ step:
            return step
        step = step / 2
    return None
