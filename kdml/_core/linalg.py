"""Principal axes, and the one rule for an axis's sign."""

import numpy as np

_ROUNDINGS = 10  # an eigenvalue within this many roundings of the largest is no evidence of spread


def principal_axes(
    A: np.ndarray, max_axes: int | None = None, keep_null: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest eigenvalues (k,) of A'A, and their eigenvectors as columns.

    Centre the rows of A first, to get their principal components. Eigenvalues that are only
    rounding are dropped unless `keep_null`, so k can be less than `max_axes`.
    """
    is_wide = A.shape[1] > len(A) and not keep_null  # AA' is smaller, with the same eigenvalues
    values, vectors = np.linalg.eigh(A @ A.T if is_wide else A.T @ A)
    rounding = _ROUNDINGS * np.finfo(A.dtype).eps * values.max(initial=0)
    keep = np.flatnonzero(keep_null | (values > rounding))[::-1][:max_axes]
    values = values[keep].clip(0)
    vectors = vectors[:, keep]
    if is_wide:
        vectors = A.T @ vectors / np.sqrt(values)
    return values, vectors


def fix_signs(rows: np.ndarray) -> np.ndarray:
    """Turn each row so that its largest entry is positive, and so the same on every machine."""
    largest = rows[np.arange(len(rows)), np.abs(rows).argmax(axis=1)]
    return np.where(largest[:, None] < 0, -rows, rows)
