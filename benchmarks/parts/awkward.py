"""LMNN on inputs that make other metric learners slow or large."""

import itertools
import os
import signal
import threading
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

import kdml
from benchmarks.timing import Rows, blobs, timed
from kdml._learners.fitting import MAX_ROWS

TITLE = "Awkward inputs"
METHOD = """\
The learner is `LMNN(penalty=0)`.
`duplicates` has the 32 rows of five binary columns, the first of which is the class, alone and
with 500 copies of each; its `informative share` is that column's share of the trace of M.
`random_labels` has Gaussian rows with three random classes, so nearly every pair is an impostor.
`wide` has three Gaussian classes in 120 columns. `stopping` gives the time from Ctrl-C to its
`KeyboardInterrupt` at three moments of a long fit, and the time to refuse too many rows."""

_INTERRUPT_AFTER = (0.3, 1.5, 4.0)  # seconds into the fit
_LONG_FIT_ROWS = 60_000


def copied_rows(n_copies: int) -> tuple[np.ndarray, np.ndarray]:
    """Return every row of five binary columns, `n_copies` times. The first column is the class."""
    distinct = np.array(list(itertools.product([0.0, 1.0], repeat=5)))
    X = np.random.default_rng(0).permutation(np.tile(distinct, (n_copies, 1)))
    return X, X[:, 0].astype(int)


def noise_rows(scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Return Gaussian rows whose classes are drawn at random."""
    rng = np.random.default_rng(0)
    n_rows = max(200, int(20_000 * scale))
    return rng.standard_normal((n_rows, 27)), rng.integers(3, size=n_rows)


def wide_rows(scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Return few rows in many columns."""
    return blobs(max(200, int(1000 * scale)), 120, 3)


def _line(step: str, X: np.ndarray, seconds: float) -> dict[str, Any]:
    return {"step": step, "rows": len(X), "columns": X.shape[1], "seconds": seconds}


def _fit_lmnn(X: np.ndarray, y: np.ndarray) -> tuple[dict[str, Any], kdml.LMNN]:
    seconds, model = timed(partial(kdml.LMNN(penalty=0).fit, X, y))
    return _line("LMNN", X, seconds) | {"gap": model.gap_}, model


def duplicates(scale: float) -> Rows:
    for n_copies in (1, max(2, int(500 * scale))):
        line, model = _fit_lmnn(*copied_rows(n_copies))
        weights = (model.components_**2).sum(axis=0)
        yield line | {"informative_share": weights[0] / weights.sum()}


def random_labels(scale: float) -> Rows:
    line, _ = _fit_lmnn(*noise_rows(scale))
    yield line


def wide(scale: float) -> Rows:
    line, _ = _fit_lmnn(*wide_rows(scale))
    yield line


def _seconds_until(error: type[BaseException], X: np.ndarray, y: np.ndarray) -> float:
    """Start a fit, and return the time at which it raises `error`."""
    began = perf_counter()
    try:
        kdml.LMNN(penalty=0).fit(X, y)
    except error:
        return perf_counter() - began
    raise RuntimeError(f"The fit ended without a {error.__name__}.")


def stopping(scale: float) -> Rows:
    X, y = blobs(MAX_ROWS + 1, 50, 3)
    rows = slice(_LONG_FIT_ROWS)
    for moment in _INTERRUPT_AFTER:
        delay = moment * scale
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        seconds = _seconds_until(KeyboardInterrupt, X[rows], y[rows])
        yield _line("Ctrl-C", X[rows], seconds - delay)
    yield _line("refusal", X, _seconds_until(ValueError, X, y))


CASES = {
    "duplicates": duplicates,
    "random_labels": random_labels,
    "wide": wide,
    "stopping": stopping,
}
