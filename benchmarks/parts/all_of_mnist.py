"""LMNN's two large-scale solvers on all of MNIST."""

import itertools
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import kdml
from benchmarks.timing import Rows, timed
from experiments.images import mnist

TITLE = "All of MNIST"
METHOD = """\
`LMNN(penalty=0)` with each solver, on the 60,000 training digits (164 principal components).
The clock covers all of `fit`, from the search for targets to the proof that the loss is within
1% of its optimum. As a yardstick, the first line computes the inner product of every pair of
rows once, in float32, and does nothing with it. The last line repeats the first fit with BLAS
held to one thread, and gives the largest difference between the two fits' `components_`."""

_TILE = 2048  # rows and columns of the yardstick's blocks of products


def all_inner_products(X: np.ndarray) -> None:
    """Form the inner product of each pair of rows, a tile at a time."""
    X = X.astype(np.float32)
    other = X.copy()  # NumPy would spot X @ X.T and take another routine for those tiles
    out = np.empty((_TILE, _TILE), dtype=np.float32)
    for i, j in itertools.combinations_with_replacement(range(0, len(X), _TILE), 2):
        left = X[i : i + _TILE]
        right = other[j : j + _TILE]
        np.matmul(left, right.T, out=out[: len(left), : len(right)])


def _describe(step: str, seconds: float, model: kdml.LMNN) -> dict[str, object]:
    return {
        "step": step,
        "seconds": seconds,
        "steps": model.n_iter_,
        "objective": model.objective_,
        "gap": model.gap_,
    }


def solvers(scale: float) -> Rows:
    """Time the yardstick and the three fits."""
    X, y, _, _ = mnist(n_train=max(500, int(60_000 * scale)), n_test=1)
    seconds, _ = timed(partial(all_inner_products, X))
    yield {"step": "inner products of all pairs", "seconds": seconds}

    default_seconds, default = timed(partial(kdml.LMNN(penalty=0).fit, X, y))
    yield _describe("L-BFGS", default_seconds, default)

    seconds, model = timed(partial(kdml.LMNN(solver="subgradient", penalty=0).fit, X, y))
    yield _describe("subgradient", seconds, model) | {"times_L-BFGS": seconds / default_seconds}

    with threadpool_limits(1):
        seconds, model = timed(partial(kdml.LMNN(penalty=0).fit, X, y))
    difference = np.abs(model.components_ - default.components_).max()
    yield _describe("L-BFGS on one thread", seconds, model) | {"difference": difference}


CASES = {"solvers": solvers}
