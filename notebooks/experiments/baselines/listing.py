"""Algorithm 1 with another solver, or with the slips that the paper prints (chapters 6 and 9)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist

from kdml._learners.features import FeatureMap
from kdml.paper.bandwidth import armijo_step, bandwidth_gradient
from kdml.paper.loss import objective
from kdml.paper.problem import Problem

# Given the features and the class codes, set up LMNN's problem and return it with an L.
Solver = Callable[[np.ndarray, np.ndarray], tuple[Problem, np.ndarray]]


@dataclass
class Listing:
    """The training loss under any solver, as a criterion for `kdml.paper.learn_bandwidths`."""

    phi: FeatureMap
    X: np.ndarray  # (n_rows, n_columns) an encoded table
    y: np.ndarray  # (n_rows,) class codes
    solver: Solver
    printed_gradient: bool = False

    shortest_step: ClassVar[float] = 0.001
    patience: ClassVar[float] = np.inf

    problem: Problem = field(init=False)
    L: np.ndarray = field(init=False)

    def fit_metric(self, h: np.ndarray) -> float:
        """Fit M at h, and return its loss."""
        self.problem, self.L = self.solver(self.phi.features(self.X, h), self.y)
        return objective(self.problem, self.L)

    def gradient(self, h: np.ndarray) -> np.ndarray:
        """Return equation 34 in log h."""
        slopes = self.phi.slopes(self.X, h)
        if not self.printed_gradient:
            return bandwidth_gradient(self.problem, self.L, slopes, len(h))
        by_feature = printed_row_gradient(self.problem, self.L) * slopes[self.problem.first]
        return by_feature.sum(axis=0).reshape(len(h), -1).sum(axis=1)

    def loss(self, h: np.ndarray) -> float:
        """Return the loss at a trial h, with M and the targets fixed."""
        Phi = self.phi.features(self.X[self.problem.first], h)
        return objective(replace(self.problem, X=np.ascontiguousarray(Phi)), self.L)


def printed_row_gradient(problem: Problem, L: np.ndarray) -> np.ndarray:
    """Return equations 31 and 33 as printed: with no factor 2, and no push on the impostor."""
    X = problem.X
    i, j = problem.target_pairs()
    eta = problem.targets.data
    D2 = cdist(X @ L.T, X @ L.T, "sqeuclidean")
    is_active = (1 + D2[i, j][:, None] > D2[i]) & (problem.y[i, None] != problem.y)
    active = is_active * np.outer(eta, problem.count)  # (n_pairs, n) the weight of each triple
    n_active = active.sum(axis=1, keepdims=True)

    pull = (1 - problem.mu) * eta[:, None] * (X[i] - X[j])
    on_row = pull + problem.mu * (active @ X - n_active * X[j])
    on_target = -pull + problem.mu * n_active * (X[j] - X[i])
    forces = np.zeros_like(X)
    np.add.at(forces, i, on_row)
    np.add.at(forces, j, on_target)
    return forces @ L.T @ L


def as_printed(listing: Listing, start: np.ndarray, max_rounds: int) -> np.ndarray:
    """Follow the listing to the letter, and return the last h.

    The steps are in h itself, and ``listing.L`` is left as it was fitted before the last of them.
    The paper gives no first step for Armijo's rule. Ours changes no bandwidth by more than half,
    so that all stay positive.
    """
    h = start
    for _ in range(max_rounds):
        now = listing.fit_metric(h)
        slope = np.nan_to_num(listing.gradient(h) / h)  # a categorical column has no h
        if not slope.any():
            break
        gamma = 0.5 / np.nanmax(np.abs(slope) / h)
        unit = gamma * np.abs(slope).max()  # `armijo_step` begins with a step of one unit

        def loss(in_units: np.ndarray, unit: float = unit) -> float:
            return listing.loss(unit * in_units)

        step = armijo_step(loss, now, h / unit, unit * slope, listing.shortest_step)
        if step is None:
            break
        h = h + unit * step
    return h
