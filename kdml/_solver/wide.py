"""How L-BFGS saves work when there are many directions.

A step on a square L costs the square of the directions for each row, though the best M has a far
lower rank. So the descent starts with a short L (Burer and Monteiro, 2003). The certificate holds
for any L, and it cannot be met with too few rows. A step on L also grows a short row only
slowly, and a missing one never. So when the descent slows down, it takes one step on M instead,
along the directions in which the loss still falls, and L takes the rank of the new M.
"""

import numpy as np
from scipy.linalg import eigh

from kdml._core.linalg import principal_axes
from kdml.paper.problem import Problem
from kdml.paper.whitening import class_means

_NOISY = 50  # of more directions than this, most are noise
_MIN_DIRECTIONS = 128  # with fewer, a short L saves too little
_FIRST_HEIGHT = 128
_FIRST_SHARE = 0.6  # of the directions, if that is less
_SAMPLED_ROWS = 2000  # enough to choose the first directions by
_BOUND_STEPS = 3  # between two bounds, for each time that L's rows go into the directions
_MOST_STEPS = 14  # or L would lack its rows for too long
_NULL_ROW = 1e-4  # a row is dropped if its squared length is below this share of the mean
_TINY = 1e-300  # keeps a divisor from zero


def first_map(problem: Problem, L: np.ndarray) -> np.ndarray:
    """Improve on the start L, a multiple of I, for a whitened problem with many directions.

    Half of the first M goes to the directions in which the class means differ, which saves a third
    of the steps. Then only the directions in which the mapped rows vary most are kept.
    """
    n_directions = len(L)
    if n_directions > _NOISY and problem.y.any():
        variances, axes = principal_axes(class_means(problem, problem.X))
        spreads = np.sqrt(variances)
        extra = np.sqrt(1 + n_directions * spreads / max(spreads.sum(), _TINY)) - 1
        L = L[0, 0] / 2 * (np.eye(n_directions) + axes * extra @ axes.T)
    if n_directions <= _MIN_DIRECTIONS:
        return L
    Z = problem.X[:: max(1, len(problem.X) // _SAMPLED_ROWS)] @ L.T
    height = min(_FIRST_HEIGHT, round(_FIRST_SHARE * n_directions))
    _, axes = principal_axes(Z - Z.mean(axis=0), height, keep_null=True)
    short = axes.T @ L
    return short * (np.linalg.norm(L) / np.linalg.norm(short))


def is_short(L: np.ndarray) -> bool:
    """Tell whether L, or each of a stack, has fewer rows than there are directions."""
    return L.shape[-2] < L.shape[-1]


def steps_between_bounds(L: np.ndarray) -> int:
    """Return how often to take the whole gradient and its bound, which a short L's steps skip."""
    if not is_short(L):
        return 1
    return min(round(_BOUND_STEPS * L.shape[1] / len(L)), _MOST_STEPS)


def downhill_rows(G: np.ndarray, most: int) -> np.ndarray:
    """Return up to ``most`` rows V, for which V'V is the negative part of the gradient G (d, d)."""
    slopes, axes = eigh(G, subset_by_value=(-np.inf, 0), check_finite=False)
    return (axes * np.sqrt(-slopes)).T[:most]


def compression(L: np.ndarray) -> np.ndarray:
    """Return the rotation U, of shape (rank, len(L)), for which U L has no null rows."""
    lengths, axes = principal_axes(L.T, L.shape[1])
    return axes[:, lengths > _NULL_ROW * lengths.mean()].T
