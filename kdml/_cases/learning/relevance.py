"""Which features, and which directions among them, the outcome changes along (the guide).

Smooth the outcomes with a kernel, and take the slope g_i of the smoothed outcome at each row.
The mean of g g' is large along what matters and small along noise: the gradient outer product
of Trivedi, Wang, Kpotufe and Shakhnarovich (2014). Measuring again under the metric that it
gives sharpens it, as in Radhakrishnan, Beaglehole, Pandit and Belkin (2024).
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from kdml._core.linalg import principal_axes
from kdml.paper.metric import distance_factors

_KERNEL_WIDTH = 2.0  # of the smoother's Laplace kernel, for rows of total variance 1
_PEAK_ROUNDING = 0.01  # added to squared distances, since the kernel's sharp peak has no slope
_RIDGE = 0.05
_WEIGHT_ROUNDS = 3
_BRANCH_ROUND = 1  # the directions start from this round's weights, before any falls to 0
_N_DIRECTIONS = 64
_N_DRAFT_DIRECTIONS = 4 * _N_DIRECTIONS  # kept until the last round
_NO_VARIANCE = 1e-20


def relevance_maps(X: np.ndarray, Y: np.ndarray) -> list[np.ndarray]:
    """Return two maps for `apply_map`: a weight for each feature, and a few directions.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_features)
    Y : ndarray of shape (n_rows, n_outcomes)
        What to smooth: for classes, an indicator of each.
    """
    # A full step would scale each direction by the root of its squared slope. The power 0.25 is
    # half of that step, so that one noisy round cannot settle the metric.
    weights = normalise(X, np.ones(X.shape[1], X.dtype))
    for round_number in range(_WEIGHT_ROUNDS):
        G = slopes(X * weights, Y)
        if round_number == _BRANCH_ROUND:
            strengths, axes = principal_axes(G, _N_DRAFT_DIRECTIONS)
            directions = normalise(X, weights[:, None] * axes * strengths**0.25)
        weights = normalise(X, weights * np.square(G).sum(axis=0) ** 0.25)

    for n_kept, power in ((_N_DRAFT_DIRECTIONS, 0.25), (_N_DIRECTIONS, 0.5)):
        strengths, axes = principal_axes(slopes(X @ directions, Y), n_kept)
        directions = normalise(X, directions @ axes * strengths**power)
    return [weights, directions]


def normalise(X: np.ndarray, L: np.ndarray) -> np.ndarray:
    """Scale a map so that it gives the rows X a total variance of 1, or return 0 if it can't."""
    variance = apply_map(X, L).var(axis=0).sum()
    return L / np.sqrt(variance) if variance > _NO_VARIANCE else 0 * L


def slopes(Z: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return the slope of the smoothed outcome at each row, up to one common factor.

    The smoother is kernel ridge regression of the centred outcomes. Its fit has a gradient for
    each column of Y, and a row's slope is their sum, weighted by that row's centred outcomes.
    A single column, as of amounts, needs no such weights.

    Parameters
    ----------
    Z : ndarray of shape (n_rows, n_dimensions)
    Y : ndarray of shape (n_rows, n_outcomes)

    Returns
    -------
    G : ndarray of shape (n_rows, n_dimensions)
    """
    Z = Z - Z.mean(axis=0)
    Y = Y.astype(Z.dtype)
    Y -= Y.mean(axis=0)
    distances = squared_distances(Z, Z)
    distances += _PEAK_ROUNDING
    np.sqrt(distances, out=distances)
    K = np.exp(distances * (-1 / _KERNEL_WIDTH))
    # Row i's slope is the sum over j of pull[i, j] * (z_j - z_i).
    pull = np.divide(K, distances, out=distances)

    K.flat[:: len(K) + 1] += _RIDGE
    factor = cho_factor(K.T, overwrite_a=True, check_finite=False)
    alpha = cho_solve(factor, Y, check_finite=False)

    pull *= Y @ alpha.T if Y.shape[1] > 1 else alpha.T
    np.fill_diagonal(pull, 0)
    return pull @ Z - pull.sum(axis=1)[:, None] * Z


def apply_map(X: np.ndarray, L: np.ndarray) -> np.ndarray:
    """Map rows by weights (n_features,) or by directions (n_features, n_directions)."""
    return X * L if L.ndim == 1 else X @ L


def squared_distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Return the squared distances (len(A), len(B)) between centred rows, in their precision."""
    left, right = distance_factors(A, B)
    D2 = left @ right.T
    return np.maximum(D2, 0, out=D2)
