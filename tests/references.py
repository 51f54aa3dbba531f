"""Equation 4 and its optimum by slow and obvious means, and small tables to try them on."""

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist


def blobs(n, d, classes=3, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n) % classes
    return rng.normal(size=(classes, d))[y] + rng.normal(size=(n, d)), y


def exact_optimum(X, y, k=3, mu=0.5, penalty=0.0):
    """Every triple in one programme, in the table's own coordinates. X has no ties."""
    D2 = np.where((y[:, None] == y) & ~np.eye(len(y), dtype=bool), cdist(X, X), np.inf)
    targets = [(i, j) for i in range(len(y)) for j in D2[i].argsort()[:k] if D2[i, j] < np.inf]
    outer = np.einsum("ija,ijb->ijab", X[:, None] - X, X[:, None] - X).reshape(len(y), len(y), -1)
    H = np.array([outer[i, l] - outer[i, j] for i, j in targets for l in np.flatnonzero(y != y[i])])
    M = cp.Variable((X.shape[1],) * 2, PSD=True)
    m = cp.vec(M, order="C")
    pull = (1 - mu) * sum(outer[i, j] for i, j in targets) @ m + penalty * cp.trace(M)
    return cp.Problem(cp.Minimize(pull + mu * cp.sum(cp.pos(1 - H @ m)))).solve(cp.CLARABEL)


def by_loops(X, y, L, k, mu):
    """Equation 4, with tied targets sharing their places."""
    near, D2, total = cdist(X, X, "sqeuclidean"), cdist(X @ L.T, X @ L.T, "sqeuclidean"), 0.0
    for i in range(len(X)):
        mates = [j for j in range(len(X)) if y[j] == y[i] and j != i]
        for j in mates:
            nearer = sum(near[i, m] < near[i, j] for m in mates)
            tied = sum(near[i, m] == near[i, j] for m in mates)
            push = np.maximum(1 + D2[i, j] - D2[i, y != y[i]], 0).sum()
            total += np.clip((k - nearer) / tied, 0, 1) * ((1 - mu) * D2[i, j] + mu * push)
    return total
