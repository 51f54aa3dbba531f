"""The compiled scans of the two searches, which screen pairs by their products in float32.

A pair's squared distance is |a|^2 + |b|^2 - 2 a.b, so it is within a reach if its product is at
least half of the two norms less the reach. The norms are lowered by the worst rounding error. So a
few pairs too many may pass, but none is missed.
"""

import numpy as np
from numba import njit, uint64

from kdml._core.compiling import compiled

ANCHOR_ROWS = 256  # a tile of this many rows by this many columns stays in the cache
_TILE_COLUMNS = 256
_RUN = 32  # most runs of this many products hold no near pair, and one vector test shows it
# A float32 inner product of r terms is off by at most r + 8 roundings of this relative size.
_ROUNDING = 1.2e-7
_UNDERFLOW = 1e-30  # float32 loses smaller products
_BEYOND_KTH = 1.001  # rows this much beyond the k-th distance pass too, as they may be tied with it


def half_norms(Z: np.ndarray) -> np.ndarray:
    """Return half of each row's squared norm, less what rounding may take from its products."""
    return 0.5 * np.einsum("ij,ij->i", Z, Z) * (1 - (Z.shape[1] + 8) * _ROUNDING) - _UNDERFLOW


@njit(inline="always")
def _products(A: np.ndarray, B: np.ndarray, buffer: np.ndarray) -> np.ndarray:
    return np.dot(A, B.T, buffer[: len(A) * len(B)].reshape(len(A), len(B)))


@compiled
def near_pairs(
    A: np.ndarray, B: np.ndarray, own: np.ndarray, other: np.ndarray, limit: int
) -> np.ndarray:
    """List the pairs of a row of A (m, r) and a row of B (n, r) within either one's reach.

    Parameters
    ----------
    own, other : ndarray of shape (2, m) and (2, n)
        The `half_norms` of A and of B, and below them the same less half of each row's reach.
    limit : int
        The scan stops once it has found more pairs than this.

    Returns
    -------
    ndarray of shape (n_found, 2)
    """
    buffer = np.empty(len(A) * _TILE_COLUMNS, np.float32)
    found = np.empty((2 * len(buffer), 2), np.int32)
    n_found = 0
    for first in range(0, len(B), _TILE_COLUMNS):
        if n_found + len(buffer) >= len(found):
            found = _doubled(found)
        products = _products(A, B[first : first + _TILE_COLUMNS], buffer)
        norms = other[0, first:]
        reduced = other[1, first:]
        for i in range(len(A)):
            for start in range(0, products.shape[1], _RUN):
                stop = min(start + _RUN, products.shape[1])
                any_hit = np.int32(0)
                for l in range(uint64(start), uint64(stop)):
                    threshold = min(own[1, i] + norms[l], own[0, i] + reduced[l])
                    any_hit |= np.int32(products[i, l] >= threshold)
                if any_hit:
                    for l in range(uint64(start), uint64(stop)):
                        threshold = min(own[1, i] + norms[l], own[0, i] + reduced[l])
                        found[uint64(n_found), 0] = i  # overwritten unless it is a hit
                        found[uint64(n_found), 1] = first + l
                        n_found += products[i, l] >= threshold
        if n_found > limit:
            break
    return found[:n_found]


@njit(inline="always")
def _doubled(found: np.ndarray) -> np.ndarray:
    longer = np.empty((2 * len(found), 2), np.int32)
    for p in range(len(found)):  # numba takes seconds to compile a slice's assignment
        longer[p, 0] = found[p, 0]
        longer[p, 1] = found[p, 1]
    return longer


@compiled(fastmath={"reassoc", "contract"})
def nearest_rows(
    X: np.ndarray, X32: np.ndarray, norms: np.ndarray, low: int, high: int, k: int, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """List the rows that may hold one of k places, for each of the rows from ``low`` to ``high``.

    The products only screen: each listed distance is summed from differences, in float64.

    Parameters
    ----------
    X, X32 : ndarray of shape (n, d)
        The rows, and the same in float32.
    norms : ndarray of shape (n,)
        Their `half_norms`, in float32.

    Returns
    -------
    nearest, D2 : ndarray of shape (high - low, length)
        Positions and squared distances, nearest first, the row itself among them. A shorter list
        is filled with infinite distances.
    """
    nearest = np.zeros((high - low, length), np.int64)
    D2 = np.full((high - low, length), np.inf)
    buffer = np.empty(len(D2) * _TILE_COLUMNS, np.float32)
    kth = min(k, length - 1)
    for first in range(0, len(X), _TILE_COLUMNS):
        products = _products(X32[low:high], X32[first : first + _TILE_COLUMNS], buffer)
        others = norms[first:]
        for row in range(len(D2)):
            i = low + row
            for start in range(0, products.shape[1], _RUN):
                stop = min(start + _RUN, products.shape[1])
                reduced = np.float32(norms[i] - _BEYOND_KTH * D2[row, kth] / 2)
                any_hit = np.int32(0)
                for l in range(uint64(start), uint64(stop)):
                    any_hit |= np.int32(products[row, l] >= reduced + others[l])
                for l in range(start, stop if any_hit else start):
                    if products[row, l] >= reduced + others[l]:
                        _insert(X, i, first + l, nearest[row], D2[row])
                        reduced = np.float32(norms[i] - _BEYOND_KTH * D2[row, kth] / 2)
    return nearest, D2


@njit(inline="always")
def _insert(X: np.ndarray, i: int, j: int, nearest: np.ndarray, D2: np.ndarray) -> None:
    """Put row j in its place in the sorted list of the rows nearest to row i, if it has one."""
    distance = 0.0
    for f in range(X.shape[1]):
        distance += (X[i, f] - X[j, f]) ** 2
    if distance < D2[-1]:
        at = len(D2) - 1
        while at > 0 and D2[at - 1] > distance:
            D2[at] = D2[at - 1]
            nearest[at] = nearest[at - 1]
            at -= 1
        D2[at] = distance
        nearest[at] = j
