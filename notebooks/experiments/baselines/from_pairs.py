"""Four learners that need only pairs of rows, written to be read (chapter 14).

Each takes the rows X (n, D), the positions of some pairs (m, 2) and whether each pair belongs
together (m,). The three linear ones return a map L, with M = L'L.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, log_expit

from kdml.paper import psd_root

_MAX_STEPS = 100  # of L-BFGS, for SERAPH and the network
_ONLINE_PASSES = 3
_UNLABELLED_PAIRS = 2000  # a sample stands in for all n (n - 1) / 2
_HIDDEN_UNITS = 32
_OUTPUTS = 8
_DECAY_RATE = 2.77  # the authors' constant: a dissimilar pair at energy Q costs a sixteenth


def rca(X: np.ndarray, pairs: np.ndarray, same: np.ndarray, ridge: float = 0.0) -> np.ndarray:
    """Relevant component analysis: whiten the scatter within groups that belong together.

    ``ridge`` times the mean variance is added in every direction, as few groups leave some empty.
    """
    i, j = pairs[same].T
    links = coo_array((np.ones(len(i)), (i, j)), shape=(len(X), len(X)))
    _, group = connected_components(links, directed=False)
    sizes = np.bincount(group)
    sums = np.zeros((len(sizes), X.shape[1]))
    np.add.at(sums, group, X)
    deviations = (X - sums[group] / sizes[group, None])[sizes[group] > 1]
    variances, axes = np.linalg.eigh(deviations.T @ deviations / len(deviations))
    return axes.T / np.sqrt(variances + ridge * variances.mean())[:, None]


def pola_step(
    M: np.ndarray, threshold: float, v: np.ndarray, same: bool, damping: float = 0.0
) -> tuple[np.ndarray, float]:
    """Move M (D, D) and the threshold just enough to give the difference v (D,) its margin."""
    sign = 1 if same else -1
    loss = 1 + sign * (v @ M @ v - threshold)
    if loss <= 0:
        return M, threshold
    alpha = loss / ((v @ v) ** 2 + 1 + damping)
    M = M - sign * alpha * np.outer(v, v)
    if same:  # only taking a matrix away can make an eigenvalue negative
        L = psd_root(M)
        M = L.T @ L
    return M, max(threshold + sign * alpha, 1.0)


def pola(
    X: np.ndarray, pairs: np.ndarray, same: np.ndarray, length: float = 3.0, damping: float = 0.0
) -> np.ndarray:
    """Shalev-Shwartz's online learner. It returns the mean of the metrics on its way.

    Its steps depend on the units, so the pairs are first scaled to a typical ``length``. With
    longer pairs, more of each step goes to M and less to the threshold.
    """
    V = X[pairs[:, 0]] - X[pairs[:, 1]]
    unit = np.sqrt(np.mean(np.sum(V**2, axis=1))) / length
    M = np.zeros((X.shape[1], X.shape[1]))
    threshold = 1.0
    total = np.zeros_like(M)
    for _ in range(_ONLINE_PASSES):
        for v, is_same in zip(V / unit, same, strict=True):
            M, threshold = pola_step(M, threshold, v, is_same, damping)
            total += M
    return psd_root(total / (_ONLINE_PASSES * len(V))) / unit


def seraph_loss(
    L: np.ndarray, V: np.ndarray, same: np.ndarray, U: np.ndarray, threshold: float, penalty: float
) -> tuple[float, np.ndarray]:
    """Return SERAPH's loss and its gradient in L (D, D).

    Parameters
    ----------
    V, same : ndarray of shape (m, D) and (m,)
        The labelled pairs' differences, and their labels.
    U : ndarray of shape (u, D)
        The unlabelled pairs' differences. Together they weigh as much as the labelled ones.
    """
    sign = np.where(same, 1, -1)
    log_odds = sign * (threshold - np.sum((V @ L.T) ** 2, axis=1))  # of the given label
    misfit = -log_expit(log_odds).sum()
    misfit_slopes = sign * expit(-log_odds)  # in the squared distances

    log_odds = threshold - np.sum((U @ L.T) ** 2, axis=1)  # of belonging together
    p = expit(log_odds)
    weight = len(V) / len(U)
    entropy = weight * np.sum((1 - p) * log_odds - log_expit(log_odds))
    entropy_slopes = weight * log_odds * p * (1 - p)

    G = (V.T * misfit_slopes) @ V + (U.T * entropy_slopes) @ U + penalty * np.eye(len(L))
    return misfit + entropy + penalty * np.sum(L**2), 2 * L @ G


def seraph(
    X: np.ndarray, pairs: np.ndarray, same: np.ndarray, threshold: float = 1.0, penalty: float = 1.0
) -> np.ndarray:
    """Logistic regression on squared distances, which also wants to be sure of unlabelled pairs."""
    D = X.shape[1]
    V = X[pairs[:, 0]] - X[pairs[:, 1]]
    i, j = np.random.default_rng(0).integers(len(X), size=(2, _UNLABELLED_PAIRS))
    U = X[i] - X[j]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = seraph_loss(flat.reshape(D, D), V, same, U, threshold, penalty)
        return value, gradient.ravel()

    start = np.eye(D) * np.sqrt(threshold / np.mean(np.sum(V**2, axis=1)))
    found = minimize(
        loss, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": _MAX_STEPS}
    )
    return found.x.reshape(D, D)


class Network(NamedTuple):
    """Two layers of tanh units. The last row of each matrix holds the biases."""

    first: np.ndarray  # (D + 1, hidden units)
    second: np.ndarray  # (hidden units + 1, outputs)

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return the outputs for each row of X."""
        return _layer(_layer(X, self.first), self.second)


def _layer(inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.tanh(inputs @ weights[:-1] + weights[-1])


def siamese_loss(
    network: Network, X: np.ndarray, pairs: np.ndarray, same: np.ndarray, penalty: float
) -> tuple[float, Network]:
    """Return Chopra's loss, with a penalty on the squared weights, and its gradient."""
    hidden = _layer(X, network.first)
    Z = _layer(hidden, network.second)
    V = Z[pairs[:, 0]] - Z[pairs[:, 1]]
    energy = np.abs(V).sum(axis=1)
    Q = 2 * Z.shape[1]  # the largest energy, as each output lies between -1 and 1
    decay = np.exp(-_DECAY_RATE / Q * energy)
    loss = np.where(same, 2 / Q * energy**2, 2 * Q * decay).sum()
    slopes = np.where(same, 4 / Q * energy, -2 * _DECAY_RATE * decay)

    # The chain rule, back through both layers.
    forces = slopes[:, None] * np.sign(V)
    by_output = np.zeros_like(Z)
    np.add.at(by_output, pairs[:, 0], forces)
    np.add.at(by_output, pairs[:, 1], -forces)
    by_output *= 1 - Z**2
    by_hidden = by_output @ network.second[:-1].T * (1 - hidden**2)
    gradient = Network(
        np.vstack([X.T @ by_hidden, by_hidden.sum(axis=0)]) + 2 * penalty * network.first,
        np.vstack([hidden.T @ by_output, by_output.sum(axis=0)]) + 2 * penalty * network.second,
    )
    return loss + penalty * sum(np.sum(weights**2) for weights in network), gradient


def siamese(X: np.ndarray, pairs: np.ndarray, same: np.ndarray, penalty: float = 1.0) -> Network:
    """Chopra's Siamese network: one map for both rows of a pair, under the city-block distance."""
    used, positions = np.unique(pairs, return_inverse=True)
    D = X.shape[1]
    rng = np.random.default_rng(0)
    start = Network(
        rng.normal(scale=D**-0.5, size=(D + 1, _HIDDEN_UNITS)),
        rng.normal(scale=_HIDDEN_UNITS**-0.5, size=(_HIDDEN_UNITS + 1, _OUTPUTS)),
    )

    def unflatten(flat: np.ndarray) -> Network:
        first, second = np.split(flat, [start.first.size])
        return Network(first.reshape(start.first.shape), second.reshape(start.second.shape))

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = siamese_loss(unflatten(flat), X[used], positions, same, penalty)
        return value, np.concatenate(gradient, axis=None)

    flat = np.concatenate(start, axis=None)
    found = minimize(loss, flat, jac=True, method="L-BFGS-B", options={"maxiter": _MAX_STEPS})
    return unflatten(found.x)
