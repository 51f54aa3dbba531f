"""How L-BFGS saves work when there are hundreds of directions and not many more rows.

A step on a square L then costs the cube of the directions, though the best M has a far lower rank.
So the descent starts with a short L (Burer and Monteiro, 2003). The certificate holds for any L,
and it cannot be met with too few rows. If it is still not met after a while, the rows are doubled.
"""

import numpy as np
from scipy.linalg import eigh

from kdml._core.linalg import principal_axes

GROWTH_STEPS = 80  # most such fits end within these steps, if their L has rows enough
BOUND_STEPS = 4  # the bound now costs as much as a step, so it is taken once in so many steps
_MIN_DIRECTIONS = 256  # with fewer, the cube is a small part of a step
_MAX_ROWS_PER_DIRECTION = 20  # with more, a step's cost lies in the pairs of rows
_FIRST_HEIGHT = 128
_NEW_ROW = 0.01  # a new row's length over an old one's, so short that the loss hardly changes


def is_wide(X: np.ndarray) -> bool:
    """Tell whether a whitened table (n_rows, n_directions) is solved faster with a short L."""
    n_rows, n_directions = X.shape
    return n_directions > _MIN_DIRECTIONS and n_rows <= _MAX_ROWS_PER_DIRECTION * n_directions


def shorten(L: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Keep the directions in which a square L spreads the rows of X most, and L's overall size."""
    Z = X @ L.T
    _, axes = principal_axes(Z - Z.mean(axis=0), _FIRST_HEIGHT, keep_null=True)
    short = axes.T @ L
    return short * (np.linalg.norm(L) / np.linalg.norm(short))


def lengthen(L: np.ndarray, G: np.ndarray) -> np.ndarray:
    """Double the rows of L (height, d), up to d, given the loss's gradient G (d, d) in M.

    Of the directions that L lacks, the new rows take those in which the loss falls fastest.
    """
    height, n_directions = L.shape
    lacking = np.linalg.svd(L).Vh[height:]
    n_new = min(height, n_directions - height)
    _, steepest = eigh(lacking @ G @ lacking.T, subset_by_index=(0, n_new - 1))
    length = _NEW_ROW * np.linalg.norm(L) / np.sqrt(height)
    return np.vstack([L, length * steepest.T @ lacking])
