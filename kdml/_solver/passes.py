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

from kdml._solver import lbfgs, sdp, subgradient
from kdml._solver.low_rank import reduce_rank
from kdml._solver.solution import Solution
from kdml._solver.solving import principal_rows
from kdml.paper.problem import Problem

SOLVERS = {"lbfgs": lbfgs.solve, "subgradient": subgradient.solve, "sdp": sdp.solve}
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
) -> Solution:
    """Return the last pass's solution, with L as `principal_rows` and the steps of all passes.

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
        solution = Solution(np.eye(width), started=started)
        if callback is not None:
            solution.on_step = lambda L: callback(
                principal_rows(L, height).ravel(), next(step_numbers)
            )
        with _progress_bar(solution, verbose):
            if start is not None and start.any() and height < width:
                solution.L = start  # the narrow problem is not convex, so its start matters
            else:
                SOLVERS[solver](problem, tol, max_iter, solution, start)
            if height < width:
                reduce_rank(problem, solution, height, tol, max_iter)
        solution.L = principal_rows(solution.L, height)
        L = solution.L
        n_iter += solution.n_iter
        start = None
    solution.n_iter = n_iter
    return solution


@contextmanager
def _progress_bar(solution: Solution, verbose: bool) -> Iterator[None]:
    """If ``verbose``, show a solution's steps, objective and gap on standard error."""
    if not verbose:
        yield
        return
    with tqdm(desc="LMNN", unit=" steps", leave=None) as bar:

        def show(solution: Solution) -> None:
            bar.n = solution.n_iter
            bar.set_postfix(objective=f"{solution.objective:.6g}", gap=f"{solution.gap:.2%}")

        solution.on_record = show
        yield
