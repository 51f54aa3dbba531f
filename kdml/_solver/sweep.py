"""ITML's sweep over the pairs, compiled. `kdml.paper.bregman` has its plain form."""

import math

import numpy as np

from kdml._core.compiling import compiled


@compiled(fastmath=True)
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
    """Project on each of the pairs in `order`, changing L, xi and the duals in place."""
    n_features = len(L)
    v = np.empty(n_features)
    Lv = np.empty(n_features)
    Mv = np.empty(n_features)
    for t in order:
        for b in range(n_features):
            v[b] = X[first[t], b] - X[second[t], b]
            Mv[b] = 0.0
        d2 = 0.0
        for a in range(n_features):
            total = 0.0
            for b in range(n_features):
                total += L[a, b] * v[b]
            for b in range(n_features):
                Mv[b] += total * L[a, b]
            Lv[a] = total
            d2 += total * total
        if d2 == 0:
            continue
        sign = signs[t]
        alpha = min(duals[t], sign * gamma / (gamma + 1) * (1 / d2 - 1 / xi[t]))
        duals[t] -= alpha
        xi[t] = 1 / (1 / xi[t] + sign * alpha / gamma)
        stretch = 1 / math.sqrt(1 - sign * alpha * d2)  # of the pair's distance
        step = (stretch - 1) / d2
        for a in range(n_features):
            factor = step * Lv[a]
            for b in range(n_features):
                L[a, b] += factor * Mv[b]
