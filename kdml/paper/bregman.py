"""ITML's solver: Bregman projections, with a proof of how near the optimum they are (chapter 5).

With LD(A, B) = tr(A B^-1) - log det(A B^-1) - n, it minimises

    LD(M, I) + gamma LD(diag(xi), diag(bounds))

while each similar pair has d_M^2 <= xi and each dissimilar pair has d_M^2 >= xi.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kdml.paper.metric import pair_distances


class Projections(NamedTuple):
    """Where the projections ended.

    Attributes
    ----------
    L : ndarray of shape (n_features, n_features)
        The metric is M = L'L.
    xi : ndarray of shape (n_pairs,)
        The bounds as they were moved.
    duals : ndarray of shape (n_pairs,)
        Each pair's multiplier, which is zero if the pair does not constrain M.
    objective : float
    gap : float
        The objective is proven to exceed its minimum by no more than this share of itself.
    n_iter : int
        The number of sweeps over the pairs.
    """

    L: np.ndarray
    xi: np.ndarray
    duals: np.ndarray
    objective: float
    gap: float
    n_iter: int


def project_in_turn(
    X: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    signs: np.ndarray,
    order: np.ndarray,
    gamma: float,
    L: np.ndarray,
    xi: np.ndarray,
    duals: np.ndarray,
) -> None:
    """Project on each of the pairs in ``order``, changing L, xi and the duals in place.

    A projection adds beta (Mv)(Mv)' to M, where v is the pair's difference. Made on M itself,
    rounding can leave a negative eigenvalue, so the same change is made to L.
    """
    for t in order:
        Lv = L @ (X[first[t]] - X[second[t]])
        d2 = Lv @ Lv
        if d2 == 0:
            continue
        alpha = min(duals[t], signs[t] * gamma / (gamma + 1) * (1 / d2 - 1 / xi[t]))
        duals[t] -= alpha
        xi[t] = 1 / (1 / xi[t] + signs[t] * alpha / gamma)
        stretch = 1 / np.sqrt(1 - signs[t] * alpha * d2)  # of the pair's distance
        L += (stretch - 1) / d2 * np.outer(Lv, Lv @ L)


def bregman_projections(
    X: np.ndarray,
    pairs: np.ndarray,
    same: np.ndarray,
    bounds: np.ndarray,
    gamma: float = 1.0,
    tol: float = 1e-4,
    max_iter: int = 1000,
    sweep: Callable[..., None] = project_in_turn,
) -> Projections:
    """Minimise ITML's objective, U1, by projecting on one constraint after another.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_features)
    pairs : ndarray of shape (n_pairs, 2)
        Positions in X. The two rows of a pair must differ.
    same : ndarray of shape (n_pairs,)
        True for a similar pair, and False for a dissimilar one.
    bounds : ndarray of shape (n_pairs,)
        The squared distance that a similar pair should stay within, or a dissimilar one beyond.
    gamma : float
        The price of moving a bound.
    tol : float
        Stop once the gap is no larger.
    max_iter : int
        The most sweeps over the pairs.
    sweep : callable
        `project_in_turn`, or a compiled form of it.

    Returns
    -------
    Projections
        L is that of the sweep with the lowest objective, so it is never worse than M = I.
    """
    X = np.ascontiguousarray(X - np.median(X, axis=0), dtype=float)
    first, second = np.ascontiguousarray(np.transpose(pairs), dtype=np.intp)
    signs = np.where(same, 1.0, -1.0)
    L = np.eye(X.shape[1])
    xi = np.array(bounds, dtype=float)
    duals = np.zeros(len(xi))
    # In a fresh order each sweep gains far more than in a fixed one. The optimum is unique, so
    # the seed is no setting.
    rng = np.random.default_rng(0)
    best_L = L.copy()
    lowest = np.inf
    gap = 1.0
    for n_iter in range(max_iter + 1):
        d2 = pair_distances(X @ L.T, first, second)
        violated = signs * (d2 - bounds) > 0
        log_det = 2 * np.linalg.slogdet(L).logabsdet
        # Under a given M, the cheapest xi moves only the violated bounds, each to its d2.
        moves = d2[violated] / bounds[violated]
        objective = np.sum(L**2) - log_det - len(L) + gamma * np.sum(moves - np.log(moves) - 1)
        if not np.isfinite(objective):  # rounding has flattened a direction
            break
        if objective < lowest:
            best_L = L.copy()
            lowest = objective
        # The projections climb the dual problem, whose value no metric can go below.
        lower_bound = -log_det - gamma * np.sum(np.log(xi / bounds))
        gap = max(1 - lower_bound / lowest, 0) if lowest > 0 else 0
        if gap <= tol or n_iter == max_iter:
            break
        order = rng.permutation(np.flatnonzero(violated | (duals > 0)))
        sweep(X, first, second, signs, order, float(gamma), L, xi, duals)
    return Projections(best_L, xi, duals, float(lowest), float(gap), n_iter)
