"""A metric M, its map L, and the distances between rows (equations 1 to 3, 11, 13; chapter 1).

The squared distance under M = L'L is the squared Euclidean distance between the mapped rows
Z = X L'. So the rest of the package maps its rows, and needs Euclidean distances alone.
"""

from collections.abc import Iterator

import numpy as np

from kdml._core.linalg import fix_signs
from kdml._core.threads import pieces

_BLOCK_SIZE = 2**21  # distances held at once: 16 MB
_MIN_BLOCK_ROWS = 32  # a matrix product with fewer rows than this wastes most of its time
_CENTRE_ROWS = 256  # enough rows to find the middle of a table
_ROUNDING = 256 * np.finfo(float).eps  # what |a|^2 + |b|^2 - 2 a.b can lose, over |a|^2


def psd_root(M: np.ndarray) -> np.ndarray:
    """Return an L with L'L = M (equation 3), once M's negative eigenvalues are set to zero."""
    values, vectors = np.linalg.eigh(M)
    return np.sqrt(values.clip(0))[:, None] * vectors.T


def principal_rows(L: np.ndarray, height: int) -> np.ndarray:
    """Return M's leading eigenvectors, each times the root of its eigenvalue (section 6.1).

    There are ``height`` rows. Those past the rank are zero, and each one's largest entry is
    positive.
    """
    rows = np.zeros((max(height, len(L)), L.shape[1]))
    if L.size:  # rotating L itself keeps the small columns' digits, which the SVD's V would lose
        U = np.linalg.svd(L, full_matrices=False).U
        rows[: U.shape[1]] = U.T @ L
    return fix_signs(rows[:height])


def blend_with_euclidean(L: np.ndarray, X: np.ndarray, shrinkage: float) -> np.ndarray:
    """Return the `principal_rows` of (1 - shrinkage) L'L + shrinkage c I, as many as L has.

    Parameters
    ----------
    L : ndarray of shape (r, d)
        If it is narrow, the Euclidean distance is taken within the span of its rows.
    X : ndarray of shape (n, d)
        The training rows. c gives them the same total variance under both metrics.
    shrinkage : float
    """
    height, width = L.shape
    euclidean = np.eye(width) if height == width else np.linalg.qr(L.T).Q.T
    centred = X - X.mean(axis=0)
    learned_variance = np.square(centred @ L.T).sum()
    c = learned_variance / np.square(centred @ euclidean.T).sum() if learned_variance else 1.0
    both = np.r_[np.sqrt(1 - shrinkage) * L, np.sqrt(shrinkage * c) * euclidean]
    return principal_rows(both, height)


def pair_distances(Z: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Return the squared distances (m,) between rows i (m,) and rows j (m,) of Z (n, r)."""
    D2 = np.empty(len(i))
    for pairs in row_blocks(len(i), Z.shape[1]):
        D2[pairs] = np.square(Z[i[pairs]] - Z[j[pairs]]).sum(axis=1)
    return D2


def distance_factors(A: np.ndarray, B: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return ``left`` and ``right``, for which ``left @ right.T`` holds the squared distances.

    In |a - b|^2 = -2 a.b + |a|^2 + |b|^2, the norms ride along as two more coordinates. The sum
    loses digits when rows lie far from the origin, so centre A (m, r) and B (n, r) first.
    """
    left = np.c_[-2 * A, np.einsum("ij,ij->i", A, A), np.ones(len(A), A.dtype)]
    right = np.c_[B, np.ones(len(B), B.dtype), np.einsum("ij,ij->i", B, B)]
    return left, right


def distance_blocks(A: np.ndarray, B: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the squared distances between two sets of rows (equations 11 and 13).

    Parameters
    ----------
    A : ndarray of shape (m, n_features)
    B : ndarray of shape (n, n_features)

    Yields
    ------
    rows : slice
        The next block of rows of `A`.
    D2 : ndarray of shape (n_block_rows, n)
        Their squared distances to every row of `B`. Equal rows are at exactly 0.
    """
    stride = max(1, len(B) // _CENTRE_ROWS)
    centre = np.median(B[::stride], axis=0)
    left, right = distance_factors(A - centre, B - centre)
    norms = left[:, [-2]]
    for rows in row_blocks(len(A), len(B)):
        D2 = left[rows] @ right.T
        D2[D2 < _ROUNDING * norms[rows]] = 0
        yield rows, D2


def row_blocks(n_rows: int, n_others: int) -> list[slice]:
    """Cut ``range(n_rows)`` into blocks whose distances to `n_others` rows fit in memory."""
    return pieces(0, n_rows, max(_MIN_BLOCK_ROWS, _BLOCK_SIZE // max(n_others, 1)))
