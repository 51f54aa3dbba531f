"""The two losses that Algorithm 1 can descend (section 4.2; chapter 4).

The paper's pseudo-code and equations use the loss on the training rows, which is `TrainingLoss`.
One sentence beside them speaks of a validation set, and `HeldOutLoss` is our reading of it.
"""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import minimize_scalar

from kdml._learners.features import FeatureMap
from kdml._learners.lmnn import LMNN, learn_metric
from kdml.paper.bandwidth import bandwidth_gradient
from kdml.paper.loss import objective
from kdml.paper.problem import Problem, make_problem

_ROUNDING = 1e-9  # two sums of the same hinges differ by less than this share
_LOG_MULTIPLES = (-4, 2)  # the range searched for the logarithm of L's best multiple
# A fit of LMNN costs the cube of its features, and a round's metric is only a guide. So with more
# features than this, a held-out round fits it to their leading principal components.
_WIDE = 256
_WIDE_COMPONENTS = 64


@dataclass
class TrainingLoss:
    """Algorithm 1 as printed: equation 25 on the training rows, with M and the targets fixed.

    As in section 4.2, the impostors that LMNN listed serve again for the gradient. They also serve
    the line search: a list can only miss hinges, so a trial that fails on it has truly failed, and
    only one that passes needs a new search.
    """

    phi: FeatureMap  # counted on these rows, or on a table that they are a sample of
    lmnn: LMNN
    X: np.ndarray  # (n_rows, n_columns) an encoded table
    y: np.ndarray  # (n_rows,) class codes

    shortest_step: ClassVar[float] = 0.001
    patience: ClassVar[float] = np.inf

    _problem: Problem = field(init=False)
    _L: np.ndarray = field(init=False)
    _impostors: np.ndarray | None = field(init=False)
    _now: float = field(init=False)

    def fit_metric(self, h: np.ndarray) -> float:
        """Fit M at h, and return its loss."""
        solution = learn_metric(self.lmnn, self.phi.features(self.X, h), self.y)
        self._problem = solution.problem
        self._L = solution.L
        self._impostors = solution.impostors
        self._now = objective(self._problem, self._L, self._impostors)
        if self._now < (1 - _ROUNDING) * solution.objective:  # the list was made for another M
            self._impostors = None
            self._now = solution.objective
        return self._now

    def gradient(self, h: np.ndarray) -> np.ndarray:
        """Return the loss's gradient in log h (equation 34)."""
        slopes = self.phi.slopes(self.X, h)
        return bandwidth_gradient(self._problem, self._L, slopes, len(h), self._impostors)

    def loss(self, h: np.ndarray) -> float:
        """Return the loss at a trial h, or a lower bound on it that already shows a rise."""
        Phi = self.phi.features(self.X[self._problem.first], h)
        moved = replace(self._problem, X=np.ascontiguousarray(Phi))
        if self._impostors is not None:
            at_least = objective(moved, self._L, self._impostors)
            if at_least > self._now:
                return at_least
        return objective(moved, self._L)


@dataclass
class HeldOutLoss:
    """Equation 25 among rows that neither the densities nor the metric have seen.

    The training loss falls to zero with h, because each row then sees only its own label. This
    loss does not. But a narrower h spreads the features out and changes who is near whom, and with
    M's size and the targets fixed both would read as a worse loss. So each trial chooses its own
    targets, and its own multiple of M, which a vote of neighbours ignores anyway.
    """

    phi: FeatureMap  # counted on X and y
    lmnn: LMNN
    X: np.ndarray  # (n_rows, n_columns) an encoded table
    y: np.ndarray  # (n_rows,) class codes
    X_held_out: np.ndarray  # (n_held_out, n_columns)
    y_held_out: np.ndarray  # (n_held_out,)

    shortest_step: ClassVar[float] = 0.05  # the held-out rows cannot tell nearer bandwidths apart
    patience: ClassVar[float] = 2

    _problem: Problem = field(init=False)
    _L: np.ndarray = field(init=False)

    def fit_metric(self, h: np.ndarray) -> float:
        """Fit M at h, and return the held-out loss of its best multiple."""
        Phi = self.phi.features(self.X, h)
        if Phi.shape[1] > _WIDE:
            axes = _principal_axes(Phi, _WIDE_COMPONENTS)
            L = learn_metric(self.lmnn, Phi @ axes, self.y).L @ axes.T
        else:
            L = learn_metric(self.lmnn, Phi, self.y).L
        self._problem = self._held_out_problem(h)
        self._L, loss = rescale(self._problem, L)
        return loss

    def gradient(self, h: np.ndarray) -> np.ndarray:
        """Return equation 34 in log h, summed over the held-out rows."""
        slopes = self.phi.slopes(self.X_held_out, h)
        return bandwidth_gradient(self._problem, self._L, slopes, len(h))

    def loss(self, h: np.ndarray) -> float:
        """Return the held-out loss at a trial h, with fresh targets and the best multiple of M."""
        _, loss = rescale(self._held_out_problem(h), self._L)
        return loss

    def _held_out_problem(self, h: np.ndarray) -> Problem:
        Phi = self.phi.features(self.X_held_out, h)
        return make_problem(Phi, self.y_held_out, self.lmnn.n_neighbors, self.lmnn.mu)


def rescale(problem: Problem, L: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the multiple of L with the lowest loss, and that loss."""
    unit = L
    if len(L) < L.shape[1]:  # map the rows once, so that each trial works in fewer dimensions
        penalty = L @ problem.penalty @ L.T
        unit = np.eye(len(L))
        problem = replace(problem, X=problem.X @ L.T, penalty=penalty)

    def loss(log_multiple: float) -> float:
        return objective(problem, np.exp(log_multiple) * unit)

    best = minimize_scalar(loss, bounds=_LOG_MULTIPLES, options={"xatol": 0.1})
    return np.exp(best.x) * L, best.fun


def _principal_axes(X: np.ndarray, n_axes: int) -> np.ndarray:
    """Return the directions (n_features, n_axes) in which the rows of X vary most."""
    width = X.shape[1]
    _, axes = eigh(np.cov(X, rowvar=False), subset_by_index=(width - n_axes, width - 1))
    return axes
