"""LMNN with fewer rows in L than the data has columns. This is not convex, so nothing is proven."""

from dataclasses import replace

import numpy as np

from kdml._core.threads import threads
from kdml._solver.lbfgs import Descent
from kdml._solver.solution import Solution
from kdml._solver.solving import principal_rows
from kdml.paper.loss import make_loss, objective
from kdml.paper.problem import Problem
from kdml.paper.whitening import whiten

# A few rows of L cannot stretch every free direction, so none may count as free. For the
# whitening alone, this share of the rows' scatter is therefore added to the pull.
_SCATTER_SHARE = 1e-3
_ROUND_STEPS = 5  # between two searches for impostors
_STALL_ROUNDS = 4  # the descent has stalled if this many rounds gain less than
_STALL_GAIN = 0.1  # this share of the tolerance
_FINAL_WIDTH = 0.2  # a stall ends the descent once the hinge's ramp is narrower than this


def reduce_rank(
    problem: Problem, solution: Solution, height: int, tol: float, max_iter: int
) -> None:
    """Replace a solution by a local minimum of equation 4 over L of shape (height, d).

    The descent starts from the better of two cuts: M's leading eigenvectors, and the directions
    in which the mapped rows vary most. It ends when twenty steps gain under a tenth of ``tol``.
    """
    X = problem.X - problem.X.mean(axis=0)
    scatter = X.T @ X
    full = solution.L
    axes = np.linalg.eigh(full @ scatter @ full.T).eigenvectors[:, ::-1]
    solution.objective = np.inf
    solution.history = []
    solution.problem = problem
    for cut in (principal_rows(full, height), axes[:, :height].T @ full):
        solution.record(cut, objective(problem, cut))

    with threads(len(X) * X.size) as thread_map:
        padded = replace(problem, penalty=problem.penalty + _SCATTER_SHARE * scatter)
        whitened = whiten(padded, thread_map)
        solution.to_table = whitened.restore
        penalty = whitened.basis.T @ problem.penalty @ whitened.basis
        loss = make_loss(replace(whitened.problem, penalty=penalty), thread_map)
        descent = Descent(loss, solution.L @ whitened.dual_basis)
        solution.converged = not descent.L.any()
        losses: list[float] = []  # of each round at the present width
        while not solution.converged:
            descent.refresh()
            solution.record(whitened.restore(descent.L), descent.value.objective)
            losses.append(descent.value.smooth)
            earlier = min(losses[:-_STALL_ROUNDS], default=np.inf)
            if min(losses[-_STALL_ROUNDS:]) >= (1 - _STALL_GAIN * tol) * earlier:
                solution.converged = descent.width < _FINAL_WIDTH
                descent.sharpen()
                losses = []
            if solution.n_iter >= max_iter:
                return
            for _ in range(min(_ROUND_STEPS, max_iter - solution.n_iter)):
                descent.step()
                solution.count_step(descent.L)
