"""The features of release 1.0, which its model files and pickles still answer by.

A column gave its densities along a few contrasts, its clipped value or an indicator for each
common level, and waves cos(k pi u) / k of its rank u. A gap or an unseen level got the class
frequencies, and the mean of each other feature. No new model is fitted this way.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from kdml.paper.densities import ColumnCounts, Densities

_WAVE_SCALE = 1.2
_INDICATOR_SCALE = 1.4


class Kind(IntEnum):
    """The kinds of feature. The numbers are those of the model file."""

    DENSITY = 0
    VALUE = 1
    WAVE = 2


@dataclass(frozen=True)
class ReleasedFeatures:
    """The features of a model that release 1.0 fitted.

    Attributes
    ----------
    densities : Densities
        The class counts of the training rows.
    bandwidths : ndarray of shape (n_columns,)
        In ranks from 0 to 1; NaN for a categorical column.
    limits : ndarray of shape (n_columns, 4)
        The two bounds at which a number is clipped, then its mean and standard deviation.
    layout : ndarray of shape (n_features, 3)
        Each feature's column, its `Kind`, and a number that tells it from the column's others of
        that kind: a row of `contrasts`, a level's code, or a wave's frequency.
    contrasts : ndarray of shape (n_density_features, n_classes)
    """

    densities: Densities
    bandwidths: np.ndarray
    limits: np.ndarray
    layout: np.ndarray
    contrasts: np.ndarray

    @property
    def feature_columns(self) -> np.ndarray:
        """The position of the column that each feature comes from, with shape (n_features,)."""
        return self.layout[:, 0]

    def features(self, table: np.ndarray) -> np.ndarray:
        """Return the features (n_rows, n_features) of encoded rows."""
        out = np.empty((len(self.layout), len(table)))
        groups, starts = np.unique(self.layout[:, :2], axis=0, return_index=True)
        stops = [*starts[1:], len(out)]
        for (d, kind), start, stop in zip(groups, starts, stops, strict=True):
            column = self.densities.columns[d]
            x = np.ascontiguousarray(table[:, d])
            numbers = self.layout[start:stop, 2]
            if kind == Kind.DENSITY:
                P = self.densities.estimate(d, x, self.bandwidths[d])
                out[start:stop] = self.contrasts[numbers] @ np.sqrt(P).T
            elif kind == Kind.WAVE:
                out[start:stop] = _waves(column, x, frequencies=numbers[:, None])
            elif column.categorical:
                out[start:stop] = _indicators(column, x, levels=numbers[:, None])
            else:
                low, high, mean, sd = self.limits[d]
                out[start:stop] = np.nan_to_num(np.clip(x, low, high) - mean) / sd
        return out.T


def _value_shares(column: ColumnCounts) -> np.ndarray:
    """Return the share of the training rows at each of the column's values, as (n_values, 1)."""
    rows_at_value = column.counts.sum(axis=1)
    return (rows_at_value / max(rows_at_value.sum(), 1))[:, None]


def _waves(column: ColumnCounts, x: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    mean = np.cos(np.pi * frequencies * column.nodes) @ _value_shares(column)
    waves = np.cos(np.pi * frequencies * column.position(x))
    return np.where(np.isnan(x), mean, waves) * _WAVE_SCALE / frequencies


def _indicators(column: ColumnCounts, x: np.ndarray, levels: np.ndarray) -> np.ndarray:
    mean = (levels == column.values) @ _value_shares(column)
    return _INDICATOR_SCALE * np.where(np.isin(x, column.values), levels == x, mean)
