"""Algorithm 1 with another solver, or with the slips that the paper prints (chapters 6 and 9)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist

from kdml._solver.push import push_near
from kdml.paper.bandwidth import bandwidth_gradient
from kdml.paper.feature_maps import FeatureMap
from kdml.paper.loss import objective
from kdml.paper.problem import Problem
from kdml.study import protocol as paper

_ARMIJO = 0.1  # as in `kdml.paper.learn_bandwidths`
# Given the features and the class codes, set up LMNN's problem and return it with an L.
Solver = Callable[[np.ndarray, np.ndarray], tuple[Problem, np.ndarray]]


def optimal_lmnn(X: np.ndarray, y: np.ndarray) -> tuple[Problem, np.ndarray]:
    """Return the problem and the L of Table 2's LMNN."""
    solution = paper.lmnn().solve(X, y)
    return solution.problem, solution.L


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
        return objective(self.problem, self.L, push_near)

    def gradient(self, h: np.ndarray) -> np.ndarray:
        """Return equation 34 in log h."""
        slopes = self.phi.slopes(self.X, h)
        if not self.printed_gradient:
            return bandwidth_gradient(self.problem, self.L, slopes, len(h), push_near)
        by_feature = printed_row_gradient(self.problem, self.L) * slopes[self.problem.first]
        return by_feature.sum(axis=0).reshape(len(h), -1).sum(axis=1)

    def loss(self, h: np.ndarray) -> float:
        """Return the loss at a trial h, with M and the targets fixed."""
        Phi = self.phi.features(self.X[self.problem.first], h)
        return objective(replace(self.problem, X=np.ascontiguousarray(Phi)), self.L, push_near)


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


def as_printed(
    listing: Listing, start: np.ndarray, max_rounds: int
) -> Iterator[tuple[np.ndarray, float]]:
    """Follow the listing to the letter, and yield each h with its loss.

    The steps are in h itself, and ``listing.L`` is left as it was fitted before the last of them.
    The paper gives no first step for Armijo's rule. Ours changes no bandwidth by more than half,
    so that all stay positive.
    """
    h = start
    for n_steps in range(max_rounds):
        now = listing.fit_metric(h)
        if n_steps == 0:
            yield h, now
        slope = np.nan_to_num(listing.gradient(h) / h)  # a categorical column has no h
        if not slope.any():
            return
        gamma = 0.5 / np.nanmax(np.abs(slope) / h)
        shortest = listing.shortest_step * gamma
        while listing.loss(h - gamma * slope) > now - _ARMIJO * gamma * slope @ slope:
            gamma /= 2
            if gamma < shortest:
                return
        h = h - gamma * slope
        yield h, listing.loss(h)
