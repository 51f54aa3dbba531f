"""The two losses that Algorithm 1 can descend (section 4.2; chapter 4).

The paper's pseudo-code and equations use the loss on the training rows, which is `TrainingLoss`.
One sentence beside them speaks of a validation set, and `HeldOutLoss` is our reading of it.
"""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Protocol

import numpy as np
from scipy.optimize import minimize_scalar

from kdml._core.linalg import principal_axes
from kdml.paper.bandwidth import bandwidth_gradient
from kdml.paper.feature_maps import FeatureMap
from kdml.paper.loss import Loss, PushSum, objective, push_all
from kdml.paper.problem import Problem, make_problem
from kdml.paper.solving import Solution
from kdml.paper.targets import Search, nearest_classmates

_ROUNDING = 1e-9  # two sums of the same hinges differ by less than this share
_LOG_MULTIPLES = (-4, 2)  # the range searched for the logarithm of L's best multiple
# A fit of LMNN costs the cube of its features, and a round's metric is only a guide. So with more
# features than this, a held-out round fits it to their leading principal components.
_WIDE = 256
_WIDE_COMPONENTS = 64


class Learner(Protocol):
    """What fits the metric in each round: a `PlainLMNN`, or `kdml.LMNN`."""

    n_neighbors: int
    mu: float

    def solve(self, X: np.ndarray, y: np.ndarray) -> Solution:
        """Minimise equation 4 for rows X (n, d) with class codes y."""


@dataclass
class TrainingLoss:
    """Algorithm 1's pseudo-code: equation 25 on the training rows, with M and the targets fixed.

    `PlainLMNN` sums every triple. `kdml.LMNN` keeps a list of impostors instead, which serves again
    for the gradient, as in section 4.2. It also serves the line search: a list can only miss
    hinges, so a trial that fails on it has truly failed, and only one that passes needs a search.
    """

    phi: FeatureMap  # counted on these rows, or on a table that they are a sample of
    lmnn: Learner
    X: np.ndarray  # (n_rows, n_columns) an encoded table
    y: np.ndarray  # (n_rows,) class codes
    push: PushSum = push_all  # as in `Loss`

    shortest_step: ClassVar[float] = 0.001
    patience: ClassVar[float] = np.inf

    _problem: Problem = field(init=False)
    _L: np.ndarray = field(init=False)
    _listed_push: PushSum | None = field(init=False)
    _now: float = field(init=False)

    def fit_metric(self, h: np.ndarray) -> float:
        """Fit M at h, and return its loss."""
        solution = self.lmnn.solve(self.phi.features(self.X, h), self.y)
        self._problem = solution.problem
        self._L = solution.L
        self._now = objective(self._problem, self._L, solution.listed_push or self.push)
        self._listed_push = solution.listed_push
        if self._now < (1 - _ROUNDING) * solution.objective:  # the list was made for another M
            self._listed_push = None
            self._now = solution.objective
        return self._now

    def gradient(self, h: np.ndarray) -> np.ndarray:
        """Return the loss's gradient in log h (equation 34)."""
        slopes = self.phi.slopes(self.X, h)
        push = self._listed_push or self.push
        return bandwidth_gradient(self._problem, self._L, slopes, len(h), push)

    def loss(self, h: np.ndarray) -> float:
        """Return the loss at a trial h, or a lower bound on it that already shows a rise."""
        Phi = self.phi.features(self.X[self._problem.first], h)
        moved = replace(self._problem, X=np.ascontiguousarray(Phi))
        if self._listed_push:
            at_least = objective(moved, self._L, self._listed_push)
            if at_least > self._now:
                return at_least
        return objective(moved, self._L, self.push)


@dataclass
class HeldOutLoss:
    """Equation 25 among rows that neither the densities nor the metric have seen.

    The training loss falls to zero with h, because each row then sees only its own label. This
    loss does not. But a narrower h spreads the features out and changes who is near whom, and with
    M's size and the targets fixed both would read as a worse loss. So each trial chooses its own
    targets, and its own multiple of M, which a vote of neighbours ignores anyway.
    """

    phi: FeatureMap  # counted on X and y
    lmnn: Learner
    X: np.ndarray  # (n_rows, n_columns) an encoded table
    y: np.ndarray  # (n_rows,) class codes
    X_held_out: np.ndarray  # (n_held_out, n_columns)
    y_held_out: np.ndarray  # (n_held_out,)
    push: PushSum = push_all  # as in `Loss`
    search: Search = nearest_classmates  # as in `target_weights`

    shortest_step: ClassVar[float] = 0.05  # the held-out rows cannot tell nearer bandwidths apart
    patience: ClassVar[float] = 2

    _problem: Problem = field(init=False)
    _L: np.ndarray = field(init=False)

    def fit_metric(self, h: np.ndarray) -> float:
        """Fit M at h, and return the held-out loss of its best multiple."""
        Phi = self.phi.features(self.X, h)
        if Phi.shape[1] > _WIDE:
            _, axes = principal_axes(Phi - Phi.mean(axis=0), _WIDE_COMPONENTS, keep_null=True)
            L = self.lmnn.solve(Phi @ axes, self.y).L @ axes.T
        else:
            L = self.lmnn.solve(Phi, self.y).L
        self._problem = self._held_out_problem(h)
        self._L, loss = rescale(self._problem, L, self.push)
        return loss

    def gradient(self, h: np.ndarray) -> np.ndarray:
        """Return equation 34 in log h, summed over the held-out rows."""
        slopes = self.phi.slopes(self.X_held_out, h)
        return bandwidth_gradient(self._problem, self._L, slopes, len(h), self.push)

    def loss(self, h: np.ndarray) -> float:
        """Return the held-out loss at a trial h, with fresh targets and the best multiple of M."""
        _, loss = rescale(self._held_out_problem(h), self._L, self.push)
        return loss

    def _held_out_problem(self, h: np.ndarray) -> Problem:
        Phi = self.phi.features(self.X_held_out, h)
        lmnn = self.lmnn
        return make_problem(Phi, self.y_held_out, lmnn.n_neighbors, lmnn.mu, search=self.search)


def rescale(problem: Problem, L: np.ndarray, push: PushSum = push_all) -> tuple[np.ndarray, float]:
    """Return the multiple of L with the lowest loss, and that loss."""
    loss = Loss(problem.mapped(L), push)  # the rows are mapped once, for all the trials
    identity = np.eye(len(L))

    def loss_of(log_multiple: float) -> float:
        return loss(np.exp(log_multiple) * identity).objective

    best = minimize_scalar(loss_of, bounds=_LOG_MULTIPLES, options={"xatol": 0.1})
    return np.exp(best.x) * L, best.fun
