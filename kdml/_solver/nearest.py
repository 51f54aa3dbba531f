"""The search for targets, through matrix products. `kdml.paper.targets` has its plain form."""

from collections.abc import Iterator

import numpy as np

from kdml._core.compiling import compiled
from kdml._core.threads import pieces, threads
from kdml.paper.targets import Shortlist
from kdml.paper.ties import MAX_TIED

_PRODUCTS_HELD = 2**21  # 16 MB of inner products for each thread
_MIN_ROWS = 32  # a matrix product of fewer rows wastes BLAS's speed
# Inner products lose digits, so the screen lets through rows this much beyond the k-th distance,
# and this share of a squared norm besides.
_SCREEN_FACTOR = 1.001
_SCREEN_NOISE = 1e-12


def nearest_classmates(X: np.ndarray, y: np.ndarray, k: int) -> list[Shortlist]:
    """List the rows that may hold one of each row's k places, with the row itself among them."""

    def jobs() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, slice]]:
        for label in np.unique(y):
            members = np.flatnonzero(y == label)
            centre = X[members[len(members) // 2]]  # an offset would cost digits
            centred = np.ascontiguousarray(X[members] - centre, dtype=float)
            norms = np.einsum("ij,ij->i", centred, centred)
            for rows in pieces(0, len(members), max(_MIN_ROWS, _PRODUCTS_HELD // len(members))):
                yield members, centred, norms, rows

    def search(job: tuple[np.ndarray, np.ndarray, np.ndarray, slice]) -> Shortlist:
        members, centred, norms, rows = job
        products = centred[rows] @ centred.T
        length = min(len(members), k + 1 + MAX_TIED)
        nearest, D2 = _shortlist(products, norms, centred, rows.start, k, length)
        longest = np.isfinite(D2).sum(axis=1).max()
        return members[rows], members[nearest[:, :longest]], D2[:, :longest]

    with threads(len(X) * X.size) as thread_map:
        return list(thread_map(search, jobs()))


@compiled
def _shortlist(
    products: np.ndarray, norms: np.ndarray, X: np.ndarray, first: int, k: int, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """List the rows that may hold a place, for m rows of X from row ``first`` on.

    The inner products only screen: each listed distance is summed from differences.

    Parameters
    ----------
    products : ndarray of shape (m, n)
        The inner products of those rows with all of X.
    norms : ndarray of shape (n,)
        The squared norms of the rows of X.
    X : ndarray of shape (n, d)

    Returns
    -------
    nearest, D2 : ndarray of shape (m, length)
        Positions and squared distances, nearest first, the row itself among them. A shorter list
        is filled with infinite distances.
    """
    nearest = np.zeros((len(products), length), np.int64)
    D2 = np.full((len(products), length), np.inf)
    for row in range(len(products)):
        i = first + row
        screen = np.inf
        size = 0
        for j in range(len(X)):
            if norms[j] - 2 * products[row, j] <= screen:
                distance = 0.0
                for f in range(X.shape[1]):
                    distance += (X[i, f] - X[j, f]) ** 2
                if size == length and distance >= D2[row, length - 1]:
                    continue
                # Insert j into the sorted list.
                size = min(size + 1, length)
                at = size - 1
                while at > 0 and D2[row, at - 1] > distance:
                    D2[row, at] = D2[row, at - 1]
                    nearest[row, at] = nearest[row, at - 1]
                    at -= 1
                D2[row, at] = distance
                nearest[row, at] = j
                kth = D2[row, min(k, length - 1)]
                screen = _SCREEN_FACTOR * kth - (1 - _SCREEN_NOISE) * norms[i]
    return nearest, D2
