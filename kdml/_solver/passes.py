"""A whole LMNN fit: one problem or several in turn, each solved and then narrowed if need be.

A row's Euclidean neighbours may be poor targets. Multi-pass LMNN (Weinberger and Saul, 2009,
section 5.1; chapter 5) solves equation 4, chooses the targets again under the metric that it
found, and solves it anew. Each pass has its own loss, and is proven against that alone.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from time import perf_counter

import numpy as np
from tqdm import tqdm

from kdml._solver.low_rank import reduce_rank
from kdml._solver.run import Run
from kdml._solver.solve import solve
from kdml.paper.metric import principal_rows
from kdml.paper.problem import Problem

Callback = Callable[[np.ndarray, int], object]


def solve_in_passes(
    problem_under: Callable[[np.ndarray | None], Problem],
    n_passes: int,
    start: np.ndarray | None,
    *,
    height: int,
    solver: str,
    tol: float,
    max_iter: int,
    callback: Callback | None,
    verbose: bool,
) -> Run:
    """Return the last pass's run, with L as `principal_rows` and the steps of all passes.

    Parameters
    ----------
    problem_under : callable
        Makes the problem whose targets are nearest under an L, or for None by Euclidean distance.
    n_passes : int
    start : ndarray of shape (height, d) or None
        The first pass's first L.
    height : int
        The number of rows in L.
    solver, tol, max_iter, callback, verbose
        As `LMNN` describes them.
    """
    started = perf_counter()
    step_numbers = count(1)
    n_iter = 0
    L = None
    for _ in range(n_passes):
        problem = problem_under(L)
        width = problem.X.shape[1]
        run = Run(problem, np.eye(width), started=started)
        if callback is not None:
            run.on_step = lambda L: callback(principal_rows(L, height).ravel(), next(step_numbers))
        with _progress_bar(run, verbose):
            if start is not None and start.any() and height < width:
                run.L = start  # the narrow problem is not convex, so its start matters
            else:
                solve(problem, solver, tol, max_iter, run, start)
            if height < width:
                reduce_rank(problem, run, height, tol, max_iter)
        run.L = principal_rows(run.L, height)
        L = run.L
        n_iter += run.n_iter
        start = None
    run.n_iter = n_iter
    return run


@contextmanager
def _progress_bar(run: Run, verbose: bool) -> Iterator[None]:
    """If ``verbose``, show a run's steps, objective and gap on standard error."""
    if not verbose:
        yield
        return
    with tqdm(desc="LMNN", unit=" steps", leave=None) as bar:

        def show(run: Run) -> None:
            bar.n = run.n_iter
            bar.set_postfix(objective=f"{run.objective:.6g}", gap=f"{run.gap:.2%}")

        run.on_record = show
        yield
