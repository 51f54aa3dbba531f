"""What the three LMNN solvers share: whiten, descend, and carry the answer back."""

from collections.abc import Callable
from functools import partial

import numpy as np

from kdml._core.threads import threads
from kdml._solver import drivers, lbfgs
from kdml._solver.push import FastLoss, make_push, push_near
from kdml._solver.run import Run
from kdml.paper.loss import objective
from kdml.paper.metric import psd_root
from kdml.paper.problem import Problem
from kdml.paper.solving import MAX_ITER
from kdml.paper.whitening import whiten

# Given the whitened loss, a first L, a tolerance and a limit on steps, each improves a Run.
SOLVERS: dict[str, Callable[[FastLoss, np.ndarray, Run, float, int], None]] = {
    "lbfgs": lbfgs.descend,
    "subgradient": drivers.by_subgradient,
    "sdp": drivers.by_sdp,
}
# A step on L cannot revive a direction that L lacks, so a given start gains this share of its mean
# eigenvalue in every direction.
_REVIVAL = 1e-4
_TOO_LONG = 10  # a start this much longer than the default is in other units, and is cut to it
_FAINT_BLUR = 1e-9  # with more rounding than this, the answer is scored again on the table itself


def solve(
    problem: Problem,
    solver: str = "lbfgs",
    tol: float = 0.01,
    max_iter: int = MAX_ITER,
    run: Run | None = None,
    start: np.ndarray | None = None,
) -> Run:
    """Minimise equation 4 over all positive semidefinite M.

    Parameters
    ----------
    problem : Problem
    solver : str
        One of `SOLVERS`.
    tol : float
        Stop once the proven gap is this small.
    max_iter : int
        Stop after this many steps.
    run : Run, optional
        An empty one to fill, which lets the caller follow the progress.
    start : ndarray of shape (r, d), optional
        The first L. It changes the number of steps, and not the optimum.
    """
    n, d = problem.X.shape
    run = run or Run(problem, np.eye(d))
    with threads(n * n * d) as thread_map:
        whitened = whiten(problem)
        run.to_table = whitened.restore
        loss = FastLoss(whitened.problem, make_push(whitened.problem, thread_map))
        L = whitened.start()
        if not whitened.is_trivial:
            if start is not None:
                L = _begin_at(start @ whitened.dual_basis, loss, run, default=L)
            SOLVERS[solver](loss, L, run, max(tol - whitened.blur, tol / 2), max_iter)
        else:  # nothing to pull or nothing to push: M = 0 is optimal but for the free directions
            run.L = np.zeros_like(L)
            run.bound = loss(run.L).dual
            run.objective = run.bound
    run.L = whitened.restore(run.L)
    run.discount(whitened.blur)
    # With free directions, the solver's rows were in another order.
    if loss.push.pairs is not None and not whitened.has_free_directions:
        run.listed_push = partial(push_near, pairs=loss.push.pairs)
    if whitened.has_free_directions or whitened.blur > _FAINT_BLUR or not run.history:
        run.objective = np.inf  # so that the restored map's own objective replaces it
        run.record(run.L, objective(problem, run.L, push_near))
    run.converged = run.gap <= tol
    if not run.converged:  # never hand back less than the Euclidean distance
        run.record(np.eye(d), objective(problem, np.eye(d), push_near))
    return run


def _begin_at(start: np.ndarray, loss: FastLoss, run: Run, default: np.ndarray) -> np.ndarray:
    """Score a given start, so that the answer is no worse, and return a full-rank L near it."""
    loss.push.refresh(start)
    run.record(start, loss(start).objective)
    length = np.linalg.norm(start) / np.linalg.norm(default)
    if length == 0:
        return default
    if length > _TOO_LONG:
        start = start / length
    M = start.T @ start
    return psd_root(M + _REVIVAL * np.trace(M) / len(M) * np.eye(len(M)))
