"""What the three LMNN solvers share: whiten, descend, and carry the answer back."""

from collections.abc import Callable

import numpy as np

from kdml._core.threads import threads
from kdml._solver.solution import Solution
from kdml._solver.value import HingeLoss
from kdml.paper.loss import make_loss, objective
from kdml.paper.metric import psd_root
from kdml.paper.problem import Problem
from kdml.paper.whitening import whiten

# Given the whitened loss, a first L, a tolerance and a limit on steps, improve a Solution.
Solver = Callable[[HingeLoss, np.ndarray, Solution, float, int], None]
MAX_ITER = 5000  # a guard: ordinary fits take tens or hundreds of steps
# A step on L cannot revive a direction that L lacks, so a given start gains this share of its mean
# eigenvalue in every direction.
_REVIVAL = 1e-4
_TOO_LONG = (
    10  # a given start this much longer than the default is in other units, and is cut to it
)


def solve_with(
    descend: Solver,
    problem: Problem,
    tol: float = 0.01,
    max_iter: int = MAX_ITER,
    solution: Solution | None = None,
    start: np.ndarray | None = None,
) -> Solution:
    """Minimise equation 4 over all positive semidefinite M.

    Parameters
    ----------
    descend : callable
        The solver, which works on the whitened problem.
    problem : Problem
    tol : float
        Stop once the proven gap is this small.
    max_iter : int
        Stop after this many steps.
    solution : Solution, optional
        An empty one to fill, which lets the caller follow the progress.
    start : ndarray of shape (r, d), optional
        The first L. It changes the number of steps, and not the optimum.
    """
    n, d = problem.X.shape
    solution = solution or Solution(np.eye(d))
    with threads(n * n * d) as thread_map:
        whitened = whiten(problem, thread_map)
        solution.to_table = whitened.restore
        loss = make_loss(whitened.problem, thread_map)
        L = whitened.start()
        if L.size and loss.n_pairs and problem.targets.nnz:
            if start is not None:
                L = _begin_at(start @ whitened.dual_basis, loss, solution, default=L)
            descend(loss, L, solution, tol, max_iter)
        else:  # nothing to pull or nothing to push: M = 0 is optimal but for the free directions
            solution.L = np.zeros_like(L)
            solution.bound = loss(solution.L).dual
            solution.objective = solution.bound
    solution.L = whitened.restore(solution.L)
    solution.problem = problem
    if not whitened.has_free_directions:  # or the solver's rows were in another order
        solution.impostors = loss.pairs
    if whitened.has_free_directions or not solution.history:
        solution.objective = np.inf  # so that the restored map's own objective replaces it
        solution.record(solution.L, objective(problem, solution.L))
    solution.converged = solution.gap <= tol
    if not solution.converged:  # never hand back less than the Euclidean distance
        solution.record(np.eye(d), objective(problem, np.eye(d)))
    return solution


def _begin_at(
    start: np.ndarray, loss: HingeLoss, solution: Solution, default: np.ndarray
) -> np.ndarray:
    """Score a given start, so that the answer is no worse, and return a full-rank L near it."""
    loss.refresh(start)
    solution.record(start, loss(start).objective)
    length = np.linalg.norm(start) / np.linalg.norm(default)
    if length == 0:
        return default
    if length > _TOO_LONG:
        start = start / length
    M = start.T @ start
    return psd_root(M + _REVIVAL * np.trace(M) / len(M) * np.eye(len(M)))


def principal_rows(L: np.ndarray, height: int) -> np.ndarray:
    """Return M's leading eigenvectors, each times the root of its eigenvalue (section 6.1).

    There are ``height`` rows. Those past the rank are zero, and each one's largest entry is
    positive.
    """
    rows = np.zeros((max(height, len(L)), L.shape[1]))
    if L.size:  # rotating L itself keeps the small columns' digits, which the SVD's V would lose
        U = np.linalg.svd(L, full_matrices=False).U
        rows[: U.shape[1]] = U.T @ L
    rows = rows[:height]
    largest = rows[np.arange(height), np.abs(rows).argmax(axis=1)]
    return np.where(largest[:, None] < 0, -rows, rows)
