"""LMNN with fewer rows in L than the data has columns. This is not convex, so nothing is proven."""

import numpy as np

from kdml._core.linalg import principal_axes
from kdml._core.threads import threads
from kdml._solver.lbfgs import Descent
from kdml._solver.push import FastLoss, make_push, push_near
from kdml._solver.run import Run
from kdml.paper.loss import objective
from kdml.paper.metric import principal_rows
from kdml.paper.problem import Problem
from kdml.paper.whitening import whiten

# A few rows of L cannot stretch every free direction, so none may count as free. For the
# whitening alone, this share of the rows' scatter is therefore added to the pull.
_SCATTER_SHARE = 1e-3
_ROUND_STEPS = 5  # between two searches for impostors
_STALL_ROUNDS = 4  # the descent has stalled if this many rounds gain less than
_STALL_GAIN = 0.1  # this share of the tolerance
_FINAL_WIDTH = 0.2  # a stall ends the descent once the hinge's ramp is narrower than this


def reduce_rank(problem: Problem, run: Run, height: int, tol: float, max_iter: int) -> None:
    """Replace a run's answer by a local minimum of equation 4 over L of shape (height, d).

    The descent starts from the better of two cuts: M's leading eigenvectors, and the directions
    in which the mapped rows vary most. It ends when twenty steps gain under a tenth of ``tol``.
    """
    X = problem.X - problem.X.mean(axis=0)
    full = run.L
    _, axes = principal_axes(X @ full.T, height, keep_null=True)
    run.objective = np.inf
    run.history = []
    for cut in (principal_rows(full, height), axes.T @ full):
        run.record(cut, objective(problem, cut, push_near))

    with threads(len(X) * X.size) as thread_map:
        whitened = whiten(problem, _SCATTER_SHARE)
        run.to_table = whitened.restore
        loss = FastLoss(whitened.problem, make_push(whitened.problem, thread_map))
        descent = Descent(loss, run.L @ whitened.dual_basis)
        run.converged = not descent.L.any()
        losses: list[float] = []  # of each round at the present width
        while not run.converged:
            descent.refresh()
            run.record(whitened.restore(descent.L), descent.value.objective)
            losses.append(descent.value.smooth)
            earlier = min(losses[:-_STALL_ROUNDS], default=np.inf)
            if min(losses[-_STALL_ROUNDS:]) >= (1 - _STALL_GAIN * tol) * earlier:
                run.converged = descent.width < _FINAL_WIDTH
                descent.sharpen()
                losses = []
            if run.n_iter >= max_iter:
                return
            for _ in range(min(_ROUND_STEPS, max_iter - run.n_iter)):
                descent.step()
                run.count_step(descent.L)
