"""Xing's method and MCML: linear metrics that draw each whole class together (chapter 5).

Both losses are convex in M = L'L. They are minimised over a square L, which needs no projection.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.utils.validation import check_is_fitted, validate_data

from experiments.baselines.pairwise import choose_anchors, descend, pull_back, squared_distances
from kdml._table import encode_labels

_FLAT = 1e-8  # a direction with less than this share of the largest spread is rounding


class _Collapsing(TransformerMixin, BaseEstimator):
    """Minimise a subclass's `loss` over L, from at most `max_anchors` rows to all the rows."""

    def __init__(
        self, max_iter: int = 50, max_anchors: int | None = None, random_state: int = 0
    ) -> None:
        self.max_iter = max_iter
        self.max_anchors = max_anchors
        self.random_state = random_state

    @staticmethod
    def loss(D: np.ndarray, anchors: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss of the distances D (n_anchors, n_rows), and its slope in each."""
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows = validate_data(self, X, dtype=np.float64)
        _, codes = encode_labels(y)
        rng = np.random.default_rng(self.random_state)
        anchors = choose_anchors(len(rows), self.max_anchors, rng)
        # Whitening leaves the optimum where it is, and brings it within a few steps.
        pca = PCA(svd_solver="full").fit(rows)
        kept = pca.singular_values_ > _FLAT * pca.singular_values_[0]
        whiten = pca.components_[kept] / np.sqrt(pca.explained_variance_[kept, None] * kept.sum())
        V = (rows - pca.mean_) @ whiten.T

        def loss(L: np.ndarray) -> tuple[float, np.ndarray]:
            Z = V @ L.T
            value, W = self.loss(squared_distances(Z, anchors), anchors, codes)
            return value, pull_back(W, Z, anchors).T @ V

        L = descend(loss, np.eye(len(whiten)), self.max_iter)
        self.components_ = L @ whiten
        self.objective_, _ = loss(L)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False) @ self.components_.T


class Xing(_Collapsing):
    """Xing, Ng, Jordan and Russell (2002), with the pairs of one class as the similar pairs."""

    @staticmethod
    def loss(D: np.ndarray, anchors: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
        """The mean of D within classes, less the log of the mean of sqrt(D) between them.

        Its minimiser is a multiple of the constrained problem's, and k-NN ignores the factor.
        """
        same = y[anchors, None] == y
        root = np.sqrt(D + 1e-12)  # equal rows may differ in class
        push = ~same / root
        total_apart = np.vdot(push, D)  # the sum of sqrt(D) between classes
        pull = same / same.sum()
        value = np.vdot(pull, D) - np.log(total_apart / (~same).sum())
        return value, pull - push / (2 * total_apart)


class MCML(_Collapsing):
    """Maximally collapsing metric learning (Globerson and Roweis, 2005)."""

    @staticmethod
    def loss(D: np.ndarray, anchors: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
        """The mean cross-entropy from "any other row of my class" to the softmax of -D."""
        itself = np.arange(len(anchors)), anchors
        same = y[anchors, None] == y
        same[itself] = False
        n_mates = same.sum(axis=1, keepdims=True)
        ideal = same / np.maximum(n_mates, 1)
        counted = n_mates > 0  # a row alone in its class has no ideal

        logits = -D
        logits[itself] = -np.inf
        top = logits.max(axis=1, keepdims=True)
        odds = np.exp(logits - top)
        total = odds.sum(axis=1, keepdims=True)
        value = np.vdot(ideal, D) + np.sum(counted * (top + np.log(total)))
        W = ideal - odds * (counted / total)
        return value / len(D), W / len(D)
