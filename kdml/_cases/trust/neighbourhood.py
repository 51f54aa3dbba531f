"""A distance that finds rare combinations of ordinary values, such as a tall child.

It knows nothing of the outcomes, so every column counts. A number becomes its rank, and a category
an indicator for each level. The directions along which the past rows vary most are then shrunk, as
in a Mahalanobis distance, so that a row which breaks a correlation lies far from all of them.
"""

import numpy as np

from kdml._core.linalg import principal_axes
from kdml._table import Schema
from kdml.paper.counts import mid_ranks
from kdml.paper.metric import distance_blocks

_MAX_PAST_ROWS = 2000  # a row's time grows with their number
_N_NEIGHBOURS = 3  # so that one odd past row cannot make a new one look ordinary
_MAX_LEVELS = 16  # a column's rarer levels count as one
_INDICATOR = 0.5  # a gap then lies as far from the median as the extremes do
_MAX_AXES = 64
_RIDGE = 0.005  # a direction with less variance than this is hardly shrunk; ranks have 1/12


class Neighbourhood:
    """Measures how far rows lie from their nearest past rows.

    Parameters
    ----------
    schema : Schema
    past : ndarray of shape (n_past, n_columns)
        Encoded rows, in a random order. Only the first `_MAX_PAST_ROWS` are used.
    """

    def __init__(self, schema: Schema, past: np.ndarray) -> None:
        self.categorical = schema.categorical
        self.past = past[:_MAX_PAST_ROWS]
        X, self.feature_columns = self._features(self.past)
        variances, self.axes = principal_axes((X - X.mean(axis=0)) / np.sqrt(len(X)), _MAX_AXES)
        # The share of each axis that `_whiten` takes away: nearly all, where the variance is large.
        self.shrinkage = 1 - np.sqrt(_RIDGE / (variances + _RIDGE))
        self.vectors = self._whiten(X)

    def distances(self, table: np.ndarray) -> np.ndarray:
        """Return each encoded row's mean squared distance to its nearest past rows."""
        return self.distance_by_column(table).sum(axis=1)

    def distance_by_column(self, table: np.ndarray) -> np.ndarray:
        """Return each column's part (n_rows, n_columns) of `distances`."""
        Z = self._whiten(self._features(table)[0])
        k = min(_N_NEIGHBOURS, len(self.past))
        parts = np.zeros(table.shape)
        for rows, D2 in distance_blocks(Z, self.vectors):
            nearest = np.argpartition(D2, k - 1, axis=1)[:, :k]
            by_feature = np.square(Z[rows, None] - self.vectors[nearest]).mean(axis=1)
            np.add.at(parts[rows].T, self.feature_columns, by_feature.T)
        return parts

    def _whiten(self, X: np.ndarray) -> np.ndarray:
        """Shrink X along the principal axes, without turning it, so features keep their columns."""
        return X - (X @ self.axes * self.shrinkage) @ self.axes.T

    def _features(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the features (n_rows, n_features) of encoded rows, and the column of each."""
        blocks = []
        for is_categorical, past, x in zip(self.categorical, self.past.T, table.T, strict=True):
            known = np.sort(past[~np.isnan(past)])
            if is_categorical:
                levels, sizes = np.unique(known, return_counts=True)
                common = levels[np.argsort(-sizes, kind="stable")[:_MAX_LEVELS]]
                block = _INDICATOR * (x[:, None] == common)
            else:
                block = np.where(np.isnan(x), 0.5, mid_ranks(known, x))
            blocks.append(np.c_[block, _INDICATOR * np.isnan(x)])
        widths = [block.shape[1] for block in blocks]
        return np.hstack(blocks), np.arange(len(blocks)).repeat(widths)
