"""A control for LMNN: each row's targets are random rows of its class, not the nearest."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, TransformerMixin

from kdml._solver.passes import solve_in_passes
from kdml.paper.problem import Problem, make_problem
from kdml.study import protocol as paper


def with_random_targets(problem: Problem, k: int, rng: np.random.RandomState) -> Problem:
    """Return the problem in which each distinct row has k others of its class as targets."""
    targets = np.zeros(problem.targets.shape)
    for i, label in enumerate(problem.y):
        classmates = np.setdiff1d(np.flatnonzero(problem.y == label), [i])
        targets[i, rng.permutation(classmates)[:k]] = problem.count[i]
    return replace(problem, targets=csr_array(targets))


class RandomTargetLMNN(TransformerMixin, BaseEstimator):
    """Equation 4 with Table 2's settings, but for the choice of targets."""

    def __init__(self, random_state: int = paper.SEED) -> None:
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows = np.asarray(X, dtype=float)
        _, codes = np.unique(y, return_inverse=True)
        nearest = make_problem(rows, codes, paper.K, paper.MU)
        problem = with_random_targets(nearest, paper.K, np.random.RandomState(self.random_state))
        lmnn = paper.lmnn()
        solution = solve_in_passes(
            lambda _: problem,
            n_passes=1,
            start=None,
            height=rows.shape[1],
            solver=lmnn.solver,
            tol=lmnn.tol,
            max_iter=lmnn.max_iter,
            callback=None,
            verbose=False,
        )
        self.components_ = solution.L
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        return np.asarray(X, dtype=float) @ self.components_.T
