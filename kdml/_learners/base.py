"""What the learners of one linear map share: the distances that follow from it (chapter 1)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from kdml._learners.records import Saveable
from kdml._storage.recorded import Recorded
from kdml._table import Schema, query_table
from kdml._table.transformer import TableTransformerMixin

_MAX_SCALE = 1e100  # sums of the squares of larger values, or of their inverses, may overflow


class LinearMetric(ClassNamePrefixFeaturesOutMixin, TableTransformerMixin, Saveable):
    """The base of an estimator whose `fit` leaves a map L in ``components_``, with M = L'L."""

    components_: np.ndarray
    schema_: Schema

    def transform(self, X: Any) -> np.ndarray:
        """Return X @ L', in which Euclidean distance is the learned distance (equation 1)."""
        table = query_table(self, X)
        require_numbers(self.schema_, table, type(self).__name__)
        return table @ self.components_.T

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """Return M = L'L, of shape (n_features, n_features) (equation 3)."""
        check_is_fitted(self)
        return self.components_.T @ self.components_

    def get_metric(self) -> Callable[..., float]:
        """Return the learned distance as a function ``metric(u, v, squared=False)`` of two rows.

        A row's numbers are taken by position, in the order of the training columns.
        The function can be pickled, and a later fit does not change it. Pass it as ``metric=`` to
        scikit-learn's neighbours or clusterings; `transform` before them is much faster.
        """
        check_is_fitted(self)
        return LearnedDistance(self.components_.copy())

    def pair_distance(self, pairs: ArrayLike) -> np.ndarray:
        """Return the learned distance, not squared, between the two rows of each pair.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The rows themselves. For an array X and positions of shape (n_pairs, 2), pass
            ``X[positions]``.

        Returns
        -------
        ndarray of shape (n_pairs,)
        """
        check_is_fitted(self)
        pairs = np.asarray(pairs, dtype=float)
        width = self.components_.shape[1]
        if pairs.shape[1:] != (2, width):
            raise ValueError(
                f"pairs should hold the rows themselves, with shape (n_pairs, 2, {width}); got "
                f"shape {pairs.shape}. For row positions, pass np.asarray(X)[pairs]."
            )
        if not np.isfinite(pairs).all():
            raise ValueError("pairs contains NaN or infinity.")
        return np.linalg.norm((pairs[:, 0] - pairs[:, 1]) @ self.components_.T, axis=1)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class LearnedDistance(Recorded):
    """`mapped_distance` under one map, as a function whose pickle every later release opens."""

    _stored = ("components_",)

    def __init__(self, L: np.ndarray) -> None:
        self.components_ = L

    def __call__(self, u: ArrayLike, v: ArrayLike, squared: bool = False) -> float:
        return mapped_distance(self.components_, u, v, squared)


def mapped_distance(L: np.ndarray, u: ArrayLike, v: ArrayLike, squared: bool = False) -> float:
    """Return the length of L (u - v), or its square, for L (r, d) and two rows of d numbers."""
    u = np.asarray(u, dtype=float)
    v = np.asarray(v, dtype=float)
    if not u.size == v.size == L.shape[1]:
        raise ValueError(
            f"The metric takes two rows of {L.shape[1]} numbers; got shapes {u.shape} and "
            f"{v.shape}."
        )
    difference = L @ (u.ravel() - v.ravel())
    square = float(difference @ difference)
    return square if squared else square**0.5


def require_numbers(schema: Schema, table: np.ndarray, owner: str = "LMNN") -> None:
    """Refuse gaps, extreme scales, and categories other than True and False."""
    for column, has_gaps in zip(schema.columns, np.isnan(table).any(axis=0), strict=True):
        if column.kind == "category" and not all(isinstance(v, bool) for v in column.levels):
            fault = "holds text or categories"
        elif has_gaps:
            fault = "has gaps (NaN)"
        elif max(-column.low, column.high) > _MAX_SCALE:
            fault = "holds a value too large to square"
        elif 0 < column.high - column.low < 1 / _MAX_SCALE:
            fault = "holds a value too small to square"
        else:
            continue
        raise ValueError(
            f"Column {column.name!r} {fault}, and {owner} needs ordinary numbers throughout. "
            "Use KDML or KDMLClassifier, which take such tables."
        )
