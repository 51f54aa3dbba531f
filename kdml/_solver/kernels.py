"""The compiled inner loops of the LMNN loss. `kdml.paper.loss` says what they add up to.

Indices are made unsigned where that spares numba a test for negative ones, which would keep the
loop from using vector instructions.
"""

from typing import NamedTuple

import numpy as np
from numba import njit, uint64

from kdml._core.compiling import compiled
from kdml.paper import loss

# Sums may be reordered, which lets them use vector instructions. Infinities keep their meaning.
_compiled = compiled(fastmath={"reassoc", "contract", "nsz", "arcp"})
_inlined = njit(inline="always")
# numba's cache does not notice an edit in another file, so clear it after changing the hinge.
_hinge = _inlined(loss.hinge)

_LEAST_REACH = 1e-9  # stands in for the reach of a row without targets, which is -inf


class Targets(NamedTuple):
    """The target pairs under the current metric. Row i's are ``starts[i]`` to ``starts[i + 1]``."""

    starts: np.ndarray  # (n + 1,)
    eta: np.ndarray  # (n_targets,)
    distance: np.ndarray  # (n_targets,) D_ij


@_inlined
def _distance(Z: np.ndarray, i: int, j: int) -> float:
    total = Z.dtype.type(0)
    for f in range(Z.shape[1]):
        difference = Z[uint64(i), f] - Z[uint64(j), f]
        total += difference * difference
    return total


@_compiled
def pair_distances(Z: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Return the squared distances (m,) between rows i (m,) and rows j (m,) of Z (n, r)."""
    distances = np.empty(len(i))
    for p in range(len(i)):
        distances[p] = _distance(Z, i[p], j[p])
    return distances


@_compiled
def pairs_between(
    Z: np.ndarray, pairs: np.ndarray, reach: np.ndarray, low: float, high: float
) -> np.ndarray:
    """Keep the pairs (m, 2) whose distance is from ``low`` to below ``high`` times their reach."""
    kept = np.empty_like(pairs)
    n_kept = 0
    for p in range(len(pairs)):
        i = pairs[p, 0]
        l = pairs[p, 1]
        ratio = _distance(Z, i, l) / max(reach[i], reach[l], _LEAST_REACH)
        kept[n_kept, 0] = i
        kept[n_kept, 1] = l
        n_kept += low <= ratio < high
    return kept[:n_kept]


@_compiled
def push_pairs(
    Z: np.ndarray,
    pairs: np.ndarray,
    count: np.ndarray,
    targets: Targets,
    reach: np.ndarray,
    width: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Sum equation 28 over listed pairs, with each row of a pair as the other's impostor.

    Parameters
    ----------
    Z : ndarray of shape (n, r)
        The mapped rows.
    pairs : ndarray of shape (m, 2)
    count, reach : ndarray of shape (n,)
        How many impostors each row stands for, and the distance past which its hinges are flat.

    Returns
    -------
    sums : ndarray of shape (4,)
        Of the hinges, the smoothed hinges, their slopes, and the number that are positive.
    pull : ndarray of shape (n_targets,)
        The sum of the slopes of each target pair's hinges.
    active, push : ndarray of shape (n_active, 2) and (n_active,)
        The pairs within reach, and dE/dD for each: minus the sum of its hinges' slopes.
    """
    # First keep the pairs within reach, in a loop that has no branch to mispredict.
    active = np.empty((len(pairs), 2), np.int32)
    distances = np.empty(len(pairs))
    n_active = 0
    for p in range(len(pairs)):
        i = pairs[p, 0]
        l = pairs[p, 1]
        D_il = _distance(Z, i, l)
        active[n_active, 0] = i
        active[n_active, 1] = l
        distances[n_active] = D_il
        n_active += D_il < max(reach[i], reach[l])

    starts, eta, D_target = targets
    pull = np.zeros(len(eta))
    push = distances[:n_active]  # each distance is read before its slope replaces it
    exact = smooth = slopes = positive = 0.0
    for p in range(n_active):
        D_il = push[p]
        pair_slope = 0.0
        for side in range(2):
            i = active[p, side]
            l = active[p, 1 - side]
            if D_il < reach[i]:
                for t in range(uint64(starts[i]), uint64(starts[i + 1])):
                    z = 1 + D_target[t] - D_il
                    weight = eta[t] * count[l]
                    rounded, a = _hinge(z, width)
                    exact += weight * max(z, 0.0)
                    smooth += weight * rounded
                    positive += weight * (z > 0)
                    pull[t] += weight * a
                    pair_slope += weight * a
        push[p] = -pair_slope
        slopes += pair_slope
    return np.array([exact, smooth, slopes, positive]), pull, active[:n_active], push


@_compiled
def push_tile(
    D2: np.ndarray,
    first: int,
    count: np.ndarray,
    targets: Targets,
    width: float,
    pull: np.ndarray,
) -> np.ndarray:
    """Sum equation 28 over a whole tile, and return the same four sums as `push_pairs`.

    Parameters
    ----------
    D2 : ndarray of shape (m, n_columns)
        Squared distances from m rows, starting at ``first``, to some impostors. Each is replaced
        by the sum of the slopes of its hinges.
    count : ndarray of shape (n_columns,)
        How many impostors each column stands for.
    pull : ndarray of shape (n_targets,)
        Gains the slopes of each target pair's hinges.
    """
    starts, eta, D_target = targets
    exact = smooth = slopes = positive = 0.0
    D_i = np.empty(D2.shape[1])
    for row in range(len(D2)):
        push = D2[row]
        for l in range(len(D_i)):
            D_i[l] = push[l]
            push[l] = 0.0
        for t in range(starts[first + row], starts[first + row + 1]):
            margin = 1 + D_target[t]
            eta_t = eta[t]
            exact_t = smooth_t = slopes_t = positive_t = 0.0
            for l in range(len(D_i)):
                z = margin - D_i[l]
                weight = eta_t * count[l]
                rounded, a = _hinge(z, width)
                exact_t += weight * max(z, 0.0)
                smooth_t += weight * rounded
                positive_t += weight if z > 0 else 0.0
                slopes_t += weight * a
                push[l] += weight * a
            pull[t] += slopes_t
            exact += exact_t
            smooth += smooth_t
            slopes += slopes_t
            positive += positive_t
    return np.array([exact, smooth, slopes, positive])


@_compiled
def push_triplets(
    D_near: np.ndarray, D_far: np.ndarray, pair: np.ndarray, weight: np.ndarray, width: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum equation 28 over given triplets; return the sums, the pull and each one's slope.

    Parameters
    ----------
    D_near : ndarray of shape (n_targets,)
    D_far, pair, weight : ndarray of shape (n_triplets,)
        Each triplet's D_il, the place of its D_ij in ``D_near``, and its number of copies.
    """
    pull = np.zeros(len(D_near))
    push = np.empty(len(D_far))
    exact = smooth = positive = 0.0
    for t in range(len(D_far)):
        z = 1 + D_near[pair[t]] - D_far[t]
        rounded, a = _hinge(z, width)
        exact += weight[t] * max(z, 0.0)
        smooth += weight[t] * rounded
        positive += weight[t] * (z > 0)
        push[t] = weight[t] * a
        pull[pair[t]] += push[t]
    return np.array([exact, smooth, push.sum(), positive]), pull, push


@_compiled
def add_forces(
    X: np.ndarray,
    pairs: np.ndarray,
    slopes: np.ndarray,
    R: np.ndarray,
    low: int,
    high: int,
) -> None:
    """For each pair, add slope * (x_i - x_j) to R[i] and its opposite to R[j].

    Parameters
    ----------
    X, R : ndarray of shape (n, d)
    pairs, slopes : ndarray of shape (m, 2) and (m,)
    low, high : int
        Only these rows of R are written, so that threads can share it.
    """
    for p in range(len(pairs)):
        weight = X.dtype.type(slopes[p])
        for side in range(2):
            i = uint64(pairs[p, side])
            j = uint64(pairs[p, 1 - side])
            if low <= pairs[p, side] < high:
                for f in range(X.shape[1]):
                    R[i, f] += weight * (X[i, f] - X[j, f])


@_compiled
def sum_intrusions(
    D2: np.ndarray, query: np.ndarray, radius: np.ndarray, count: np.ndarray
) -> np.ndarray:
    """Do as `kdml.paper.energy.sum_intrusions` does, without its temporary arrays."""
    totals = np.empty(len(query))
    for ball in range(len(query)):
        row = D2[query[ball]]
        total = 0.0
        for l in range(len(row)):
            total += count[l] * max(radius[ball] - row[l], 0.0)
        totals[ball] = total
    return totals
