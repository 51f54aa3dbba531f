"""Squared Euclidean distances, a block of rows at a time, so that memory stays bounded."""

from collections.abc import Iterator

import numpy as np

from kdml._core.threads import pieces

_BLOCK_SIZE = 2**21  # distances held at once: 16 MB
_MIN_BLOCK_ROWS = 32  # a matrix product with fewer rows than this wastes most of its time
_CENTRE_ROWS = 256  # enough rows to find the middle of a table
_ROUNDING = 256 * np.finfo(float).eps  # what |a|^2 + |b|^2 - 2 a.b can lose, over |a|^2


def row_blocks(n_rows: int, n_others: int) -> list[slice]:
    """Cut ``range(n_rows)`` into blocks whose distances to `n_others` rows fit in memory."""
    return pieces(0, n_rows, max(_MIN_BLOCK_ROWS, _BLOCK_SIZE // n_others))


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
    # The expansion below loses digits when the rows lie far from the origin, so centre them.
    stride = max(1, len(B) // _CENTRE_ROWS)
    centre = np.median(B[::stride], axis=0)
    B = B - centre
    B_norms = np.einsum("ij,ij->i", B, B)
    for rows in row_blocks(len(A), len(B)):
        block = A[rows] - centre
        block_norms = np.einsum("ij,ij->i", block, block)[:, None]
        D2 = (-2 * block) @ B.T
        D2 += B_norms
        D2 += block_norms
        D2[D2 < _ROUNDING * block_norms] = 0
        yield rows, D2


def psd_root(M: np.ndarray) -> np.ndarray:
    """Return an L with L'L = M (equation 3), once M's negative eigenvalues are set to zero."""
    values, vectors = np.linalg.eigh(M)
    return np.sqrt(values.clip(0))[:, None] * vectors.T
