"""The front door: a weighted vote of training rows under one learned distance (notebook 16)."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from .._math.neighbors import distance_blocks
from .features import DensityFeatures
from .table import as_frame, fit_table, query_table

try:
    from .explain import ExplainMixin
except ModuleNotFoundError:

    class ExplainMixin:
        pass


class KDMLClassifier(ExplainMixin, ClassifierMixin, BaseEstimator):
    """A nearest-neighbour classifier for tables as they come."""

    _STORED = ("bandwidths_", "components_", "n_samples_metric_", "_kernel", "_class_weight")
    _ROW_STORED = ("_table", "_codes")

    def __init__(
        self,
        categorical: Any = "auto",
        random_state: Any = None,
        *,
        class_weight: Any = None,
        max_samples: int = 4000,
        verbose: bool = False,
    ) -> None:
        self.categorical = categorical
        self.random_state = random_state
        self.class_weight = class_weight
        self.max_samples = max_samples
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the distance and the vote from a table X and its classes y."""
        X = as_frame(X)
        _, self._table, self.classes_, self._codes = fit_table(self, X, y, self.categorical)
        self._index, self.n_samples_metric_ = X.index, len(X)
        self._class_weight = self._check_parameters(self.classes_, self._codes)
        self._count()
        self.bandwidths_ = self._maker.bandwidths_
        self.components_, self._kernel = np.eye(len(self._owners)), np.array([10.0])
        self._assemble()
        return self

    def _check_parameters(self, classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
        counts = np.bincount(codes, minlength=len(classes))
        if self.class_weight == "balanced":
            return len(codes) / len(classes) / np.maximum(counts, 1)
        return np.array([(self.class_weight or {}).get(label, 1.0) for label in classes.tolist()])

    def _count(self) -> None:
        C, categorical = len(self.classes_), self.schema_.categorical
        self._maker = DensityFeatures(raw_weight=0.2)._fit(self._table, self._codes, C, categorical)
        self._densities = self._maker._densities
        D = np.arange(len(categorical))
        raw = [len(self._maker._common_levels(d)) if categorical[d] else 1 for d in D]
        self._owners = np.r_[D.repeat(C), D.repeat(raw)]

    def _assemble(self) -> None:
        self._count()
        self._embedding = self._embed(self._table)

    def _features(self, table: np.ndarray) -> np.ndarray:
        return self._maker._features(table, self.bandwidths_)

    def _embed(self, table: np.ndarray) -> np.ndarray:
        return self._features(table) @ self.components_.T

    def _vote_weights(self, D2: np.ndarray) -> np.ndarray:
        W = np.exp(-self._kernel[0] * (D2 - D2.min(axis=1, keepdims=True)))
        W *= self._class_weight[self._codes]
        return W / W.sum(axis=1, keepdims=True)

    def _proba(self, table: np.ndarray) -> np.ndarray:
        members = np.eye(len(self.classes_))[self._codes]
        blocks = distance_blocks(self._embed(table), self._embedding)
        return np.concatenate([self._vote_weights(D2) @ members for _, D2 in blocks])

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's share of the vote."""
        return self._proba(query_table(self, X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the class that wins the vote."""
        winner = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winner]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
