"""From a problem to its metric: whiten, descend until the gap is proven, and return (chapter 3).

This is all of LMNN in its plain form. `kdml.LMNN` solves the same problem much faster.
"""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from kdml.paper.loss import Loss, PushSum, objective
from kdml.paper.problem import Problem, make_problem
from kdml.paper.sdp import sdp_rounds
from kdml.paper.subgradient import subgradient_steps
from kdml.paper.whitening import whiten

MAX_ITER = 5000  # a guard: ordinary fits take tens or hundreds of steps
_PERFECT = 1e-6  # the margin is 1, so an objective below this is a perfect fit and rounding
_GUESS_TOL = 0.1  # the exact solver's first guess only has to point at the right triples


@dataclass
class Solution:
    """The best map that a solver has scored so far, and the best bound that it has proven."""

    problem: Problem
    L: np.ndarray  # M = L'L
    objective: float = np.inf  # equation 4 at L, over all triples
    bound: float = 0.0  # no M has a lower objective
    listed_push: PushSum | None = None  # sums a fast solver's list of impostors, if it has one

    @property
    def gap(self) -> float:
        """The share of the objective that may still lie above the optimum."""
        if self.objective > _PERFECT:
            return max(0.0, 1 - self.bound / self.objective)
        return 0.0

    def record(self, L: np.ndarray, objective: float, bound: float = 0.0) -> None:
        """Keep L if its objective is the lowest so far, and the bound if it is the highest."""
        if objective < self.objective:
            self.L = L
            self.objective = objective
        self.bound = max(self.bound, bound)


def solve(
    problem: Problem, solver: str = "subgradient", tol: float = 0.01, max_iter: int = MAX_ITER
) -> Solution:
    """Minimise equation 4 over all positive semidefinite M.

    Parameters
    ----------
    problem : Problem
    solver : {"subgradient", "sdp"}
        The papers' descent, or the exact programme, which needs cvxpy and a small table.
    tol : float
        The descent stops once the proven gap is this small. The programme runs to the end.
    max_iter : int
        The most steps.

    Examples
    --------
    The first column tells the classes apart, and the second only separates the targets.

    >>> X = np.array([[0, 0], [0.1, 3], [1, 0.2], [1.1, 3.1]])
    >>> solution = solve(make_problem(X, np.array([0, 0, 1, 1]), k=1))
    >>> (solution.L.T @ solution.L).round(1) + 0
    array([[1., 0.],
           [0., 0.]])
    """
    is_exact = {"subgradient": False, "sdp": True}[solver]
    whitened = whiten(problem)
    loss = Loss(whitened.problem)
    best = Solution(whitened.problem, whitened.start())
    if whitened.is_trivial:
        at_zero = loss(0 * best.L).objective
        best.record(0 * best.L, at_zero, bound=at_zero)
    else:
        for step in islice(subgradient_steps(loss, best.L), max_iter):
            best.record(*step)
            if best.gap <= (_GUESS_TOL if is_exact else tol):
                break
        if is_exact:
            for step in islice(sdp_rounds(loss, best.L), max_iter):
                best.record(*step)
    L = whitened.restore(best.L)
    return Solution(problem, L, objective(problem, L), (1 - whitened.blur) * best.bound)


@dataclass
class PlainLMNN:
    """LMNN as Algorithm 1 needs it: from rows and classes to a `Solution`. See `solve`."""

    n_neighbors: int = 3
    mu: float = 0.5
    solver: str = "subgradient"
    tol: float = 0.01

    def solve(self, X: np.ndarray, y: np.ndarray) -> Solution:
        """Choose the targets among rows X (n, d) with class codes y, and minimise equation 4."""
        return solve(make_problem(X, y, self.n_neighbors, self.mu), self.solver, self.tol)
