"""Curves: functions of one column that are straight between its knots.

A column has a *node* for each of its knots, and one more for a gap. A curve is a value at each
node. A number gets the blend of the two nodes around it, or the end node if it lies beyond them.
A level gets its own node, and a level without one gets 0, which is the mean of every curve here.
So looking up all of a row's curves is one product with a sparse matrix.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from kdml._core.threads import pieces

_BLOCK_CELLS = 2**17  # of the table at a time, which bounds the memory of a long one


@dataclass(frozen=True)
class Knots:
    """Where each column's curves may bend.

    Attributes
    ----------
    values : tuple of n_columns ndarrays
        Each column's sorted knots, of which there is at least one. Levels are given by code.
    categorical : ndarray of shape (n_columns,)
    """

    values: tuple[np.ndarray, ...]
    categorical: np.ndarray

    @cached_property
    def starts(self) -> np.ndarray:
        """The first node of each column, and then the number of all nodes."""
        return np.cumsum([0, *(len(knots) + 1 for knots in self.values)])

    @cached_property
    def _node_values(self) -> np.ndarray:
        return np.concatenate([np.r_[knots, np.nan] for knots in self.values])

    def nodes(self, d: int) -> slice:
        """Return the nodes of column d. The last is its gap."""
        return slice(self.starts[d], self.starts[d + 1])

    def look_up(self, table: np.ndarray, curves: np.ndarray) -> np.ndarray:
        """Return the sum over the columns (n_rows, ...) of `curves` (n_nodes, ...) at each row."""
        sums = np.empty((len(table), *curves.shape[1:]))
        for rows in pieces(0, len(table), 1 + _BLOCK_CELLS // table.shape[1]):
            sums[rows] = _matrix(*self._between(table[rows]), len(curves)) @ curves
        return sums

    def locate_by_column(self, table: np.ndarray) -> list[sparse.csr_array]:
        """Return, for each column, the encoded rows' weights (n_rows, n_column_nodes)."""
        nodes, weights = self._between(table)
        return [
            _matrix(nodes[:, d] - start, weights[:, d], len(knots) + 1)
            for d, (knots, start) in enumerate(zip(self.values, self.starts, strict=False))
        ]

    def by_column(self, table: np.ndarray, curve: np.ndarray) -> np.ndarray:
        """Return the value (n_rows, n_columns) at each cell of a `curve` (n_nodes,)."""
        nodes, weights = self._between(table)
        return (curve[nodes] * weights).sum(axis=2)

    def resample(self, blocks: Sequence[np.ndarray], other: "Knots") -> list[np.ndarray]:
        """Return each column's values at its nodes, (n_column_nodes, ...), at `other`'s nodes."""
        resampled = list(blocks)
        for d, (old, new) in enumerate(zip(self.values, other.values, strict=True)):
            if new is not old:
                column = Knots((old,), self.categorical[[d]])
                resampled[d] = column.look_up(np.r_[new, np.nan][:, None], blocks[d])
        return resampled

    def _between(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's two nodes and their weights, both (n_rows, n_columns, 2)."""
        position = np.empty(table.shape)
        for d, knots in enumerate(self.values):
            position[:, d] = np.interp(table[:, d], knots, np.arange(len(knots)))
        is_gap = np.isnan(table)
        position = np.where(is_gap, np.diff(self.starts) - 1, position)
        left = position.astype(np.int64)
        share = position - left
        left += self.starts[:-1]
        has_node = ~self.categorical | is_gap | (self._node_values[left] == table)
        nodes = np.stack([left, left + (share > 0)], axis=2)
        weights = np.stack([(1 - share) * has_node, share * has_node], axis=2)
        return nodes, weights


@dataclass(frozen=True)
class Curves:
    """Features, each of which is a curve of one column.

    Attributes
    ----------
    knots : Knots
    blocks : tuple of n_columns ndarrays of shape (n_column_nodes, n_column_features)
    """

    knots: Knots
    blocks: tuple[np.ndarray, ...]

    @cached_property
    def feature_columns(self) -> np.ndarray:
        """The position of the column that each feature comes from, with shape (n_features,)."""
        return np.repeat(np.arange(len(self.blocks)), [block.shape[1] for block in self.blocks])

    def features(self, table: np.ndarray) -> np.ndarray:
        """Return the features (n_rows, n_features) of encoded rows."""
        located = self.knots.locate_by_column(table)
        return np.hstack([at @ block for at, block in zip(located, self.blocks, strict=True)])

    def without_values(self, gone: Sequence[np.ndarray], table: np.ndarray) -> "Curves":
        """Return curves with no knot at each column's `gone` values, which `table` does not have.

        Such a knot gives way to the table's nearest value on each side, so no row of it moves.
        """
        values = tuple(map(_without_knots, self.knots.values, gone, table.T))
        if all(new is old for new, old in zip(values, self.knots.values, strict=True)):
            return self
        knots = replace(self.knots, values=values)
        return Curves(knots, tuple(self.knots.resample(self.blocks, knots)))

    def mapped(self, L: np.ndarray) -> np.ndarray:
        """Return the features at every node times L (n_features, k), with shape (n_nodes, k)."""
        ends = np.cumsum([block.shape[1] for block in self.blocks])
        parts = np.split(L, ends[:-1])
        return np.concatenate([b @ part for b, part in zip(self.blocks, parts, strict=True)])


def _without_knots(knots: np.ndarray, gone: np.ndarray, x: np.ndarray) -> np.ndarray:
    is_gone = np.isin(knots, gone)
    if not is_gone.any():
        return knots
    known = np.unique(x[~np.isnan(x)])
    if not len(known):
        return np.zeros(1)
    above = np.searchsorted(known, knots[is_gone])
    return np.union1d(knots[~is_gone], known.take(np.r_[above - 1, above], mode="clip"))


def _matrix(nodes: np.ndarray, weights: np.ndarray, n_nodes: int) -> sparse.csr_array:
    """Return the matrix whose row i has ``weights[i]`` at ``nodes[i]``."""
    row_starts = math.prod(nodes.shape[1:]) * np.arange(len(nodes) + 1)
    return sparse.csr_array((weights.ravel(), nodes.ravel(), row_starts), (len(nodes), n_nodes))
