"""The map phi from a table and its bandwidths to features (section 3.1; chapter 2)."""

from dataclasses import dataclass

import numpy as np

from kdml.paper.counts import ColumnCounts
from kdml.paper.densities import Densities

MAX_CELLS = 10**9  # 8 GB of features
_RAW_LEVELS = 32  # a categorical column has a raw feature for this many of its commonest levels


@dataclass(frozen=True)
class FeatureMap:
    """The map phi of section 3.1, from an encoded table and bandwidths to features."""

    densities: Densities
    kind: str  # "P" for the probabilities, "S" for their roots or "E" for their logarithms
    raw_weight: float  # of the standardised columns, which are appended unless it is 0

    def features(self, X: np.ndarray, h: np.ndarray) -> np.ndarray:
        """Return phi of X (n_rows, n_columns) at h (n_columns,), with any raw columns last."""
        _refuse_size(len(X), X.shape[1], len(self.densities.prior))
        Phi = self.densities.features(X, h, self.kind)
        if not self.raw_weight:
            return Phi
        return np.c_[Phi, self.raw_weight * self._raw_columns(X)]

    def slopes(self, X: np.ndarray, h: np.ndarray) -> np.ndarray:
        """Return the derivatives of `features` in log h, less the raw columns, which have none."""
        return self.densities.slopes(X, h, self.kind)

    def width(self, columns: np.ndarray | slice = slice(None)) -> int:
        """Return how many features come from some of the columns, or from all of them."""
        widths = np.full(len(self.densities.columns), len(self.densities.prior))
        if self.raw_weight:
            for d, column in enumerate(self.densities.columns):
                widths[d] += len(common_levels(column)) if column.categorical else 1
        return int(widths[columns].sum())

    def _raw_columns(self, X: np.ndarray) -> np.ndarray:
        """Return the original columns on one scale. A gap gets the training mean."""
        means, sds = self.densities.spread()
        parts = []
        for d, column in enumerate(self.densities.columns):
            x = X[:, [d]]
            if column.categorical:
                common = common_levels(column)
                n_rows = column.counts.sum(axis=1)
                shares = n_rows[common] / max(n_rows.sum(), 1)
                seen = np.isin(x, column.values)
                parts.append(np.where(seen, x == column.values[common], shares))
            elif sds[d] == 0:
                parts.append(np.zeros_like(x))
            else:
                parts.append(np.nan_to_num(column.position(x) - means[d]) / sds[d])
        return np.hstack(parts)


def common_levels(column: ColumnCounts) -> np.ndarray:
    """Return the sorted positions, among a column's values, of the levels with a raw feature."""
    commonest_first = np.argsort(-column.counts.sum(axis=1), kind="stable")
    return np.sort(commonest_first[:_RAW_LEVELS])


def _refuse_size(n_rows: int, n_columns: int, n_classes: int) -> None:
    if n_rows * n_columns * n_classes > MAX_CELLS:
        raise ValueError(
            f"{n_rows:,} rows x {n_columns:,} columns x {n_classes:,} classes are more than the "
            f"{MAX_CELLS:,} density features that can be made at once. Use fewer of one of them."
        )
