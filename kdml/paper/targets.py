"""Choose each row's target neighbours: the k nearest of its own class (chapter 3)."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from kdml._core.compiling import compiled
from kdml._core.threads import pieces, threads
from kdml.paper.ties import MAX_TIED, neighbor_shares

_PRODUCTS_HELD = 2**21  # 16 MB of inner products for each thread
_MIN_ROWS = 32  # a matrix product of fewer rows wastes BLAS's speed
# Inner products lose digits, so the screen lets through rows this much beyond the k-th distance,
# and this share of a squared norm besides.
_SCREEN_FACTOR = 1.001
_SCREEN_NOISE = 1e-12


def target_weights(
    X: np.ndarray, y: np.ndarray, k: int, count: np.ndarray | None = None
) -> csr_array:
    """Return eta of equation 4: the share of row i's k target places that row j holds.

    Parameters
    ----------
    X : ndarray of shape (n, d)
    y : ndarray of shape (n,)
        Class codes.
    k : int
    count : ndarray of shape (n,), optional
        How many identical rows each row stands for. A row's other copies are candidates too, and
        they appear on the diagonal.

    Returns
    -------
    sparse array of shape (n, n)
        Without ties or copies, every entry is 0 or 1.
    """
    copies = np.ones(len(X)) if count is None else count

    def jobs() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, slice]]:
        for label in np.unique(y):
            members = np.flatnonzero(y == label)
            centre = X[members[len(members) // 2]]  # an offset would cost digits
            centred = np.ascontiguousarray(X[members] - centre, dtype=float)
            norms = np.einsum("ij,ij->i", centred, centred)
            for rows in pieces(0, len(members), max(_MIN_ROWS, _PRODUCTS_HELD // len(members))):
                yield members, centred, norms, rows

    def search(job: tuple[np.ndarray, np.ndarray, np.ndarray, slice]) -> tuple[np.ndarray, ...]:
        members, centred, norms, rows = job
        products = centred[rows] @ centred.T
        length = min(len(members), k + 1 + MAX_TIED)
        nearest, D2 = _shortlist(products, norms, centred, rows.start, k, length)
        longest = np.isfinite(D2).sum(axis=1).max()
        i = members[rows]
        j = members[nearest[:, :longest]]
        other_copies = copies[j] - (i[:, None] == j)
        rounding = 2 * np.finfo(float).eps * np.linalg.norm(X[i], axis=1, keepdims=True)
        eta = neighbor_shares(D2[:, :longest], k, other_copies, rounding)
        row, place = np.nonzero(eta)
        return eta[row, place], i[row], j[row, place]

    with threads(len(X) * X.size) as thread_map:
        found = list(thread_map(search, jobs()))
    eta, i, j = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return csr_array((eta, (i, j)), shape=(len(X), len(X)))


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
