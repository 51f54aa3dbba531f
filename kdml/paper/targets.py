"""Choose each row's target neighbours: the k nearest of its own class (chapter 3)."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from kdml.paper.metric import row_blocks
from kdml.paper.ties import MAX_TIED, neighbor_shares

# Some rows i (m,), the nearest rows j (m, length) of their class, and the squared distances.
Shortlist = tuple[np.ndarray, np.ndarray, np.ndarray]
Search = Callable[[np.ndarray, np.ndarray, int], Iterable[Shortlist]]


def nearest_classmates(X: np.ndarray, y: np.ndarray, k: int) -> Iterator[Shortlist]:
    """Yield the rows that may hold one of a row's k places, with the row itself among them."""
    for label in np.unique(y):
        members = np.flatnonzero(y == label)
        for rows in row_blocks(len(members), len(members)):
            D2 = cdist(X[members[rows]], X[members], "sqeuclidean")
            nearest = np.argsort(D2, axis=1, kind="stable")[:, : 1 + k + MAX_TIED]
            yield members[rows], members[nearest], np.take_along_axis(D2, nearest, axis=1)


def target_weights(
    X: np.ndarray,
    y: np.ndarray,
    k: int,
    count: np.ndarray | None = None,
    search: Search = nearest_classmates,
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
    search : callable
        `nearest_classmates`, or a faster search with the same answer.

    Returns
    -------
    sparse array of shape (n, n)
        Without ties or copies, every entry is 0 or 1.
    """
    copies = np.ones(len(X)) if count is None else count
    found = []
    for i, j, D2 in search(X, y, k):
        other_copies = copies[j] - (i[:, None] == j)
        rounding = 2 * np.finfo(float).eps * np.linalg.norm(X[i], axis=1, keepdims=True)
        eta = neighbor_shares(D2, k, other_copies, rounding)
        row, place = np.nonzero(eta)
        found.append((eta[row, place], i[row], j[row, place]))
    eta, i, j = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return csr_array((eta, (i, j)), shape=(len(X), len(X)))
