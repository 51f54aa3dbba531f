"""The search for targets, through matrix products. `kdml.paper.targets` has its plain form."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from kdml._core.threads import pieces, threads
from kdml._solver.screen import ANCHOR_ROWS, half_norms, nearest_rows
from kdml.paper.targets import Shortlist
from kdml.paper.ties import MAX_TIED


def nearest_classmates(X: np.ndarray, y: np.ndarray, k: int) -> list[Shortlist]:
    """List the rows that may hold one of each row's k places, with the row itself among them."""
    with threads(len(X) * X.size) as thread_map:
        return list(thread_map(lambda search: search(), _searches(X, y, k)))


def _searches(X: np.ndarray, y: np.ndarray, k: int) -> Iterator[Callable[[], Shortlist]]:
    """Yield one search for each block of each class's rows."""
    for label in np.unique(y):
        members = np.flatnonzero(y == label)
        rows = np.ascontiguousarray(X[members], dtype=float)
        rows -= rows[len(rows) // 2].copy()  # an offset would cost digits
        # A power of 2 brings the rows within float32's range, and changes no digit.
        unit = 2.0 ** np.frexp(np.abs(rows).max())[1]
        rows /= unit
        screened = rows, rows.astype(np.float32), half_norms(rows).astype(np.float32)
        for block in pieces(0, len(rows), ANCHOR_ROWS):
            yield partial(_search, members, screened, unit, block, k)


def _search(
    members: np.ndarray, screened: tuple[np.ndarray, ...], unit: float, block: slice, k: int
) -> Shortlist:
    length = min(len(members), k + 1 + MAX_TIED)
    nearest, D2 = nearest_rows(*screened, block.start, block.stop, k, length)
    longest = np.isfinite(D2).sum(axis=1).max()
    return members[block], members[nearest[:, :longest]], unit**2 * D2[:, :longest]
