"""What the learners of chapter 5 share: a loss on a matrix of distances, and its descent.

``D[a, j]`` is the distance from row ``anchors[a]`` to row j. A loss returns its value and
``W = d loss / d D``, and each learner carries W back to its own parameters. With every row as an
anchor the loss is exact; with fewer, it is the anchors' share, and every row is still a neighbour.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from kdml._core.compiling import compiled

_MU = 0.5  # the weight of LMNN's push term, as in Table 2


def choose_anchors(n_rows: int, most: int | None, rng: np.random.Generator) -> np.ndarray:
    """Return the positions of all the rows, or of `most` of them at random."""
    if most is None or n_rows <= most:
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, most, replace=False))


@compiled(fastmath=True)
def _margin_loss(
    D: np.ndarray, other_class: np.ndarray, sparse_targets: tuple, mu: float, margin: float
) -> tuple[float, np.ndarray]:
    starts, targets, eta = sparse_targets
    loss = 0.0
    W = np.zeros_like(D)
    for a in range(len(D)):
        for t in range(starts[a], starts[a + 1]):
            j = targets[t]
            radius = margin + D[a, j]
            weight = mu * eta[t]
            push = 0.0
            n_active = 0.0
            for l in range(D.shape[1]):
                inside = 1.0 if other_class[a, l] & (D[a, l] < radius) else 0.0
                push += inside * (radius - D[a, l])
                n_active += inside
                W[a, l] -= inside * weight
            loss += (1 - mu) * eta[t] * D[a, j] + weight * push
            W[a, j] += (1 - mu) * eta[t] + weight * n_active
    return loss, W


def margin_loss(
    D: np.ndarray, anchors: np.ndarray, y: np.ndarray, eta: csr_array, margin: float = 1.0
) -> tuple[float, np.ndarray]:
    """Return LMNN's loss (equation 4) under any distance, and its slope W in each entry of D.

    Parameters
    ----------
    D : ndarray of shape (n_anchors, n_rows)
    anchors : ndarray of shape (n_anchors,)
        The row that each line of D stands for.
    y : ndarray of shape (n_rows,)
    eta : sparse array of shape (n_rows, n_rows)
        The weight of each row's targets.
    margin : float
    """
    own = eta[anchors]
    other_class = y[anchors, None] != y
    return _margin_loss(D, other_class, (own.indptr, own.indices, own.data), _MU, margin)


def squared_distances(Z: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Return D for the squared Euclidean distance between the rows of Z, which are centred."""
    norms = np.sum(Z**2, axis=1)
    D = (-2 * Z[anchors]) @ Z.T
    D += norms
    D += norms[anchors, None]
    return np.maximum(D, 0, out=D)


def pull_back(W: np.ndarray, Z: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Return the gradient in Z of ``sum(W * squared_distances(Z, anchors))``.

    W has shape (n_anchors, n_rows). Z and the result have shape (n_rows, n_features).
    """
    G = W.sum(axis=0)[:, None] * Z - W.T @ Z[anchors]
    G[anchors] += W.sum(axis=1)[:, None] * Z[anchors] - W @ Z
    return 2 * G


def descend(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, max_iter: int
) -> np.ndarray:
    """Take at most `max_iter` L-BFGS steps on a matrix. `loss` returns its value and gradient."""

    def flat(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(x.reshape(start.shape))
        return value, gradient.ravel()

    options = {"maxiter": max_iter, "maxfun": 2 * max_iter, "ftol": 1e-7}
    found = minimize(flat, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(start.shape)
