"""The features of release 1.0, which its model files and pickles still answer by.

A column gave its densities along a few contrasts, its clipped value or an indicator for each
common level, and waves cos(k pi u) / k of its rank u. A gap or an unseen level got the class
frequencies, and the mean of each other feature. No new model is fitted this way.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np

from kdml._storage import Record
from kdml.paper.counts import ColumnCounts
from kdml.paper.densities import Densities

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

    @classmethod
    def from_members(cls, record: Record, categorical: np.ndarray) -> Self:
        """Reverse `members`, given the mask of the categorical columns."""
        ends = np.cumsum(record["density_sizes"])[:-1]
        values = np.split(record["density_values"], ends)
        ranks = np.split(record["density_ranks"], ends)
        counts = np.split(record["density_counts"], ends)
        columns = [
            ColumnCounts(
                values=values[d],
                nodes=ranks[d],
                counts=counts[d],
                categorical=bool(is_categorical),
                ranks=True,
                binned=bool(record["density_binned"][d]),
            )
            for d, is_categorical in enumerate(categorical)
        ]
        densities = Densities.from_counts(record["density_prior"], columns)
        return cls(
            densities, record["bandwidths"], record["limits"], record["layout"], record["contrasts"]
        )

    def members(self) -> Record:
        """Return the members that hold these features, besides the space's ``bandwidths``."""
        members = {"limits": self.limits, "layout": self.layout, "contrasts": self.contrasts}
        return members | density_members(self.densities)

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

    def without_values(self, gone: Sequence[np.ndarray], table: np.ndarray) -> Self:
        """Return the features with each column's `gone` values replaced by evenly spaced ones.

        Their ranks and counts stay, so no row that was counted with them moves.
        """
        columns = list(self.densities.columns)
        limits = self.limits.copy()
        for d, column in enumerate(columns):
            values = _evenly_replaced(column.values, np.isin(column.values, gone[d]))
            columns[d] = replace(column, values=values)
            for end in np.flatnonzero(np.isin(limits[d, :2], gone[d])):
                limits[d, end] = np.interp(limits[d, end], column.values, values)
        densities = Densities.from_counts(self.densities.prior, columns)
        return replace(self, densities=densities, limits=limits)


def density_members(densities: Densities) -> Record:
    """Return the members that hold the class counts, with all the columns' arrays end to end."""
    columns = densities.columns
    return {
        "density_prior": densities.prior,
        "density_sizes": np.array([len(column.values) for column in columns]),
        "density_binned": np.array([column.binned for column in columns]),
        "density_values": np.concatenate([column.values for column in columns]),
        "density_ranks": np.concatenate([column.nodes for column in columns]),
        "density_counts": np.concatenate([column.counts for column in columns]),
    }


def _evenly_replaced(values: np.ndarray, is_gone: np.ndarray) -> np.ndarray:
    """Return sorted values in which those that are gone follow from the others alone."""
    places = np.arange(len(values))
    kept = places[~is_gone]
    if not len(kept):
        return places.astype(float)
    step = np.ptp(values[kept]) / len(values) or 1.0
    beyond_the_ends = places - np.clip(places, kept[0], kept[-1])
    return np.interp(places, kept, values[kept]) + step * beyond_the_ends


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
