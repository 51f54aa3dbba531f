"""LMNN for histograms, under a chi-square or a symmetric KL distance (chapter 5).

Chi-square LMNN is from Kedem, Tyree, Weinberger, Sha and Lanckriet (2012). L is a column-wise
softmax, so it maps histograms to histograms. The same map under the symmetric KL divergence is
the other distance that the KDML paper names as future work.
"""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from experiments.baselines.pairwise import choose_anchors, descend, margin_loss
from kdml._core.compiling import compiled
from kdml._core.parameters import check_choice
from kdml._table import encode_labels
from kdml.paper.targets import target_weights
from kdml.paper.ties import majority_vote

_K = 3  # voters, and targets, as in Table 2
_START_ODDS = 9  # each bin starts by keeping nine tenths of its mass; nearer all, slopes vanish
_FLOOR = 1e-12  # added to every bin, so that no ratio or logarithm meets a zero


@compiled(fastmath=True, error_model="numpy")
def chi_square(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Return ``sum((a - b)**2 / (a + b)) / 2`` between each row of A and each row of B."""
    D = np.zeros((len(A), len(B)))
    bins = B.T.copy()  # so that the inner loop runs along memory
    for i in range(len(A)):
        for f in range(len(bins)):
            a = A[i, f]
            for j in range(len(B)):
                D[i, j] += 0.5 * (a - bins[f, j]) ** 2 / (a + bins[f, j])
    return D


@compiled(fastmath=True, error_model="numpy")
def _chi_square_slopes(W: np.ndarray, A: np.ndarray, B: np.ndarray) -> tuple:
    dA = np.zeros(A.shape)
    dB = np.zeros(B.T.shape)
    bins = B.T.copy()
    for i in range(len(A)):
        for f in range(len(bins)):
            a = A[i, f]
            total = 0.0
            for j in range(len(B)):
                ratio = (a - bins[f, j]) / (a + bins[f, j])
                total += W[i, j] * ratio * (1 - ratio / 2)
                dB[f, j] -= W[i, j] * ratio * (1 + ratio / 2)
            dA[i, f] = total
    return dA, dB.T


def symmetric_kl(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Return ``sum((a - b) * log(a / b))`` between each row of A and each row of B."""
    log_A = np.log(A)
    log_B = np.log(B)
    D = np.hstack([-A, -log_A]) @ np.hstack([log_B, B]).T
    D += np.sum(A * log_A, axis=1)[:, None]
    D += np.sum(B * log_B, axis=1)
    D[D < 1e-13] = 0  # rounding: equal rows must tie
    return D


def _symmetric_kl_slopes(W: np.ndarray, A: np.ndarray, B: np.ndarray) -> tuple:
    def slope(W: np.ndarray, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        return W.sum(axis=1)[:, None] * (np.log(A) + 1) - W @ np.log(B) - W @ B / A

    return slope(W, A, B), slope(W.T, B, A)


# Each distance, and the gradients of sum(W * distance(A, B)) in A and in B.
_DISTANCES: dict[str, tuple[Callable, Callable]] = {
    "chi2": (chi_square, _chi_square_slopes),
    "kl": (symmetric_kl, _symmetric_kl_slopes),
}


def _mix(P: np.ndarray, L: np.ndarray) -> np.ndarray:
    """Move the mass of each histogram in P between its bins, as the columns of L say."""
    return P @ L.T + _FLOOR


def loss(
    logits: np.ndarray,
    P: np.ndarray,
    y: np.ndarray,
    eta: csr_array,
    anchors: np.ndarray,
    distance: str,
    margin: float,
) -> tuple[float, np.ndarray]:
    """Return LMNN's loss on the histograms P under ``L = softmax(logits)``, and its gradient.

    Parameters
    ----------
    logits : ndarray of shape (n_bins, n_bins)
    P : ndarray of shape (n_rows, n_bins)
    y, eta, anchors, margin
        As for `margin_loss`.
    distance : {"chi2", "kl"}
    """
    between, slopes = _DISTANCES[distance]
    L = softmax(logits, axis=0)
    Z = _mix(P, L)
    value, W = margin_loss(between(Z[anchors], Z), anchors, y, eta, margin)
    from_anchors, G = slopes(W, Z[anchors], Z)
    G[anchors] += from_anchors
    dL = G.T @ P
    return value, L * (dL - np.sum(L * dL, axis=0))


class HistogramLMNN(ClassifierMixin, BaseEstimator):
    """3-NN under a learned distance between histograms. Each row is divided by its sum.

    `distance` is "chi2" or "kl". `margin` is a share of the mean distance at the start: L can
    only shrink distances, which widens the margin in effect, so a narrow one loses little.
    With ``max_iter=0`` nothing is learned, and the distance is the plain one.
    """

    def __init__(
        self,
        distance: str = "chi2",
        margin: float = 0.01,
        max_iter: int = 50,
        max_anchors: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.distance = distance
        self.margin = margin
        self.max_iter = max_iter
        self.max_anchors = max_anchors
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_choice("distance", self.distance, _DISTANCES)
        P = self._histograms(X, reset=True)
        classes, codes = encode_labels(y)
        n_rows, n_bins = P.shape
        eta = target_weights(P, codes, _K)
        anchors = choose_anchors(n_rows, self.max_anchors, np.random.default_rng(self.random_state))
        between, _ = _DISTANCES[self.distance]
        start = np.log(_START_ODDS * max(n_bins - 1, 1)) * np.eye(n_bins)
        Z = _mix(P, softmax(start, axis=0))
        margin = self.margin * between(Z[anchors], Z).mean()

        def loss_of(logits: np.ndarray) -> tuple[float, np.ndarray]:
            return loss(logits, P, codes, eta, anchors, self.distance, margin)

        if self.max_iter:
            logits = descend(loss_of, start, self.max_iter)
        else:
            logits = np.where(np.eye(n_bins), 0, -np.inf)  # their softmax is the identity

        self.classes_ = classes
        self.codes_ = codes
        self.margin_ = margin
        self.components_ = softmax(logits, axis=0)
        self.objective_, _ = loss_of(logits)
        self.rows_ = _mix(P, self.components_)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        Z = _mix(self._histograms(X, reset=False), self.components_)
        between, _ = _DISTANCES[self.distance]
        return self.classes_[majority_vote(between(Z, self.rows_), self.codes_, _K)]

    def _histograms(self, X: ArrayLike, reset: bool) -> np.ndarray:
        counts = validate_data(self, X, dtype=np.float64, reset=reset)
        check_non_negative(counts, "HistogramLMNN, whose rows must be histograms")
        return normalize(counts, "l1")
