"""`Space`: the frozen map from rows to vectors, between which the distance is Euclidean."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from kdml._cases.model.curves import Curves
from kdml._cases.model.trend import Trend
from kdml._core.threads import one_blas_thread, pieces
from kdml._table import Schema

_BLOCK_CELLS = 2**22  # features held at once


class Expansion(Protocol):
    """Features of encoded rows. `fit` makes `Curves`, and a stored model may have another kind."""

    @property
    def feature_columns(self) -> np.ndarray:
        """The position of the column that each feature comes from, with shape (n_features,)."""

    def features(self, table: np.ndarray) -> np.ndarray:
        """Return the features (n_rows, n_features) of encoded rows."""

    def without_values(self, gone: Sequence[np.ndarray], table: np.ndarray) -> "Expansion":
        """Return the same features of `table`, made without each column's `gone` values."""


@dataclass(frozen=True)
class Space:
    """Everything that decides where a row lies. Only `fit` changes it.

    Attributes
    ----------
    schema : Schema
        Turns a user's table into an encoded one.
    expansion : Expansion
        Turns encoded rows into features, each of which depends on one column.
    components : ndarray of shape (n_dimensions, n_features)
        Turns features into vectors.
    bandwidths : ndarray of shape (n_columns,)
        Of the densities, in ranks from 0 to 1; NaN for a categorical column.
    trend : Trend, or None for classes
    """

    schema: Schema
    expansion: Expansion
    components: np.ndarray
    bandwidths: np.ndarray
    trend: Trend | None = None

    @property
    def feature_columns(self) -> np.ndarray:
        """The position of the column that each feature comes from, with shape (n_features,)."""
        return self.expansion.feature_columns

    def features(self, table: np.ndarray) -> np.ndarray:
        """Return the features (n_rows, n_features) of encoded rows."""
        return self.expansion.features(table)

    def embed(self, table: np.ndarray) -> np.ndarray:
        """Return the vectors (n_rows, n_dimensions) of encoded rows."""
        if isinstance(self.expansion, Curves):
            return self.expansion.knots.look_up(table, self._node_vectors)
        n_dimensions, n_features = self.components.shape
        vectors = np.empty((len(table), n_dimensions))
        for rows in pieces(0, len(table), _BLOCK_CELLS // n_features):
            vectors[rows] = self.features(table[rows]) @ self.components.T
        return vectors

    def place(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what `embed` does and the trend g (n_rows,), from one look-up. Classes have 0."""
        if self.trend is None:
            return self.embed(table), np.zeros(len(table))
        both = self.trend.knots.look_up(table, self._node_vectors_and_trend)
        return both[:, :-1], both[:, -1] + self.trend.continued(table).sum(axis=1)

    @cached_property
    def _node_vectors_and_trend(self) -> np.ndarray:
        assert self.trend is not None
        return np.c_[self._node_vectors, self.trend.curve]

    @cached_property
    def _node_vectors(self) -> np.ndarray:
        assert isinstance(self.expansion, Curves)
        with one_blas_thread:  # so that `fit` and `load` give the same bits
            return self.expansion.mapped(np.ascontiguousarray(self.components.T))
