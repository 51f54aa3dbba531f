"""Estimates of P(class | value), one column at a time (equations 6 to 10, 19 to 23, 26, 35 to 37).

Chapter 2 derives the estimates and chapter 4 their slopes. Two rules fill the paper's gaps:

- Every estimate gets ``smoothing`` extra rows, spread over the classes like the training set.
  That settles ln 0, unseen levels and values far from the data.
- A gap says nothing: it gets the class frequencies, as an unseen level does.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from kdml._core.threads import pieces

KINDS = ("P", "S", "E")
# A column with more distinct values is binned onto this many nodes, which makes the cost linear
# in the rows. Each kernel weight is then off by at most (node spacing / h)^2 / 4.
MAX_NODES = 1024
_TINY = 1e-300  # stands in for a zero under a logarithm or a division
_FARTHEST = 37  # bandwidths; a Gaussian weight from farther away is a denormal, and those are slow
_ROWS_AT_ONCE = 2**15  # so that a block's temporaries stay in the cache
_KERNEL_ROWS_AT_ONCE = 64  # the same, where a row has a weight for every node


def feature_map(P: np.ndarray, kind: str) -> np.ndarray:
    """Return P itself ("P"), its root ("S") or its logarithm ("E"): equations 7, 8 and 9."""
    if kind == "P":
        return P
    if kind == "S":
        return np.sqrt(P)
    return np.log(np.maximum(P, _TINY))


def _bracket(x: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the node to the left of each value, and its share of the way to the next node."""
    left = np.clip(np.searchsorted(nodes, x) - 1, 0, len(nodes) - 2)
    share = (x - nodes[left]) / (nodes[left + 1] - nodes[left])
    return left, np.clip(share, 0, 1)


def _bin_centres(ordered: np.ndarray, n_nodes: int) -> np.ndarray:
    """Place half the nodes at quantiles, and half evenly, to cover the sparse stretches."""
    quantiles = ordered[np.linspace(0, len(ordered) - 1, n_nodes // 2).astype(int)]
    even = np.linspace(ordered[0], ordered[-1], n_nodes // 2)
    return np.unique(np.concatenate([quantiles, even]))


@dataclass
class ColumnCounts:
    """All that the estimates need of one training column: the classes counted at its nodes."""

    values: np.ndarray  # (n_nodes,) sorted: distinct values, bin centres or category codes
    nodes: np.ndarray  # (n_nodes,) where the kernel sees them: the values, or their ranks in (0, 1)
    counts: np.ndarray  # (n_nodes, n_classes) rows of each class at each node
    categorical: bool
    ranks: bool
    binned: bool
    # The last bandwidth asked for, and its sums at the nodes.
    _kept: tuple[float, np.ndarray] | None = field(default=None, init=False, repr=False)

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        y: np.ndarray,
        n_classes: int,
        categorical: bool,
        ranks: bool,
        max_nodes: int = MAX_NODES,
    ) -> Self:
        """Count the class codes y at each value of the column x, both (n_rows,), but for gaps."""
        ordered = np.sort(x[~np.isnan(x)])
        values = np.unique(ordered)
        binned = not categorical and len(values) > max_nodes
        if binned:
            values = _bin_centres(ordered, max_nodes)

        counts = np.zeros(len(values) * n_classes)
        for rows in pieces(0, len(x), _ROWS_AT_ONCE):
            known = ~np.isnan(x[rows])
            seen = x[rows][known]
            labels = y[rows][known]
            if binned:  # a row is shared between the nodes on either side of it
                left, share = _bracket(seen, values)
                counts += np.bincount(left * n_classes + labels, 1 - share, len(counts))
                counts += np.bincount((left + 1) * n_classes + labels, share, len(counts))
            else:
                node = np.searchsorted(values, seen)
                counts += np.bincount(node * n_classes + labels, minlength=len(counts))

        nodes = values
        if ranks and not categorical:  # equal values get the middle of their ranks
            n_below = np.searchsorted(ordered, values, "left")
            n_up_to = np.searchsorted(ordered, values, "right")
            nodes = (n_below + n_up_to) / (2 * max(len(ordered), 1))
        return cls(values, nodes, counts.reshape(-1, n_classes), categorical, ranks, binned)

    def position(self, x: np.ndarray) -> np.ndarray:
        """Return where the kernel sees ``x``: its rank in (0, 1), or the value itself."""
        if not self.ranks or not len(self.values):
            return x
        return np.where(np.isnan(x), np.nan, np.interp(x, self.values, self.nodes))

    def kernel_sums(self, at: np.ndarray, h: float, slope: bool = False) -> np.ndarray:
        """Sum each class's Gaussian weights (equation 21) at the positions ``at``, (n_points,).

        The result has shape (n_points, n_classes). With ``slope``, as many columns again hold the
        sums' derivatives in log h, which are the numerators of equation 36.
        """
        n_classes = self.counts.shape[1]
        sums = np.empty((len(at), 2 * n_classes if slope else n_classes))
        for rows in pieces(0, len(at), _KERNEL_ROWS_AT_ONCE):
            u = np.clip((at[rows, None] - self.nodes) / h, -_FARTHEST, _FARTHEST)
            u_squared = np.square(u)
            K = np.exp(-0.5 * u_squared)
            sums[rows, :n_classes] = K @ self.counts
            if slope:
                sums[rows, n_classes:] = (K * u_squared) @ self.counts
        return sums

    def class_sums(
        self, x: np.ndarray, h: float, slope: bool = False
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield ``(rows, sums)``: how many training rows of each class stand at ``x[rows]``.

        These are the numerators of equations 19 and 20, shaped as `kernel_sums` shapes them. A gap
        or an unseen level gets zeros.
        """
        at_nodes = self._sums_at_nodes(h, slope) if self.binned else self.counts
        for rows in pieces(0, len(x), _ROWS_AT_ONCE):
            query = x[rows]
            if self.categorical:
                level = np.minimum(np.searchsorted(self.values, query), len(at_nodes) - 1)
                seen = self.values[level] == query
                sums = at_nodes[level] * seen[:, None]
            elif self.binned:
                left, share = _bracket(query, self.values)
                sums = at_nodes[left] + share[:, None] * (at_nodes[left + 1] - at_nodes[left])
                outside = (query < self.values[0]) | (query > self.values[-1])
                sums[outside] = self.kernel_sums(self.position(query[outside]), h, slope)
            else:
                distinct, inverse = np.unique(query, return_inverse=True)
                sums = self.kernel_sums(self.position(distinct), h, slope)[inverse]
            sums[np.isnan(query)] = 0
            yield rows, sums

    def _sums_at_nodes(self, h: float, slope: bool) -> np.ndarray:
        """Return the sums at the nodes, and keep them: they are a small query's main cost."""
        if slope:
            return self.kernel_sums(self.nodes, h, slope)
        kept = self._kept  # read once, as another thread may replace it
        if kept is None or kept[0] != h:
            kept = h, self.kernel_sums(self.nodes, h)
            self._kept = kept
        return kept[1]

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_kept": None}


class Densities:
    """P(class | value) for every column of an encoded table.

    ``smoothing=0, ranks=False`` gives the paper's equations to the letter.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_columns)
        An encoded table: categories are codes, an unseen level is -1 and a gap is NaN.
    y : ndarray of shape (n_rows,)
        Class codes, from 0 to ``n_classes - 1``.
    n_classes : int
    categorical : ndarray of bool, of shape (n_columns,)
    smoothing : float
        Extra rows in every estimate, spread over the classes like y.
    ranks : bool
        Whether the kernel sees a number's rank in place of its value.
    max_nodes : int
        A numerical column with more distinct values is binned onto this many.
    """

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        n_classes: int,
        categorical: np.ndarray,
        smoothing: float = 1.0,
        ranks: bool = True,
        max_nodes: int = MAX_NODES,
    ) -> None:
        self.smoothing = smoothing
        self.prior = np.bincount(y, minlength=n_classes) / len(y)
        self.columns = [
            ColumnCounts.fit(
                np.ascontiguousarray(x), y, n_classes, bool(categorical[d]), ranks, max_nodes
            )
            for d, x in enumerate(X.T)
        ]

    @classmethod
    def from_counts(
        cls, prior: np.ndarray, columns: list[ColumnCounts], smoothing: float = 1.0
    ) -> Self:
        """Rebuild densities from stored counts and the class frequencies (n_classes,)."""
        densities = cls.__new__(cls)
        densities.smoothing = smoothing
        densities.prior = prior
        densities.columns = columns
        return densities

    def varying(self) -> np.ndarray:
        """Return a mask of the columns with two values or more. The others' features are fixed."""
        return np.array([len(column.values) > 1 for column in self.columns])

    def spread(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and standard deviation of each column's positions (0 if constant)."""
        mean = np.zeros(len(self.columns))
        sd = np.zeros(len(self.columns))
        for d, column in enumerate(self.columns):
            n_rows = column.counts.sum(axis=1)
            if len(column.nodes) > 0:
                mean[d] = np.average(column.nodes, weights=n_rows)
            if len(column.nodes) > 1:
                sd[d] = np.sqrt(n_rows @ (column.nodes - mean[d]) ** 2 / (n_rows.sum() - 1))
        return mean, sd

    def silverman(self) -> np.ndarray:
        """Return each column's bandwidth by equation 26, or NaN if the column is categorical."""
        n_rows = np.array([max(column.counts.sum(), 1) for column in self.columns])
        _, sd = self.spread()
        h = 1.06 * sd * n_rows**-0.2
        h[h == 0] = 1  # a constant column has the same estimate under any bandwidth
        h[[column.categorical for column in self.columns]] = np.nan
        return h

    def estimate(self, d: int, x: np.ndarray, h: float) -> np.ndarray:
        """Return P(class | x) for the values x of column d, with shape (len(x), n_classes).

        Each row is one distribution over the classes (equations 6, 12 and 19 to 21).
        """
        P = np.empty((len(x), len(self.prior)))
        if len(self.columns[d].values) < 2:
            P[:] = self.prior
            return P
        for rows, sums in self.columns[d].class_sums(x, h):
            smoothed = self._smooth(sums)
            P[rows] = smoothed / _row_totals(smoothed)
        return P

    def log_slope(self, d: int, x: np.ndarray, h: float) -> np.ndarray:
        """Return the derivative of the logarithm of `estimate` in log h (equations 36 and 37)."""
        slope = np.zeros((len(x), len(self.prior)))
        if len(self.columns[d].values) < 2 or self.columns[d].categorical:
            return slope
        for rows, both in self.columns[d].class_sums(x, h, slope=True):
            sums, rises = np.hsplit(both, 2)
            smoothed = self._smooth(sums)
            own_class = rises / np.maximum(smoothed, _TINY)
            slope[rows] = own_class - _row_totals(rises) / _row_totals(smoothed)
        return slope

    def _smooth(self, sums: np.ndarray) -> np.ndarray:
        return sums + max(self.smoothing, _TINY) * self.prior

    def features(self, X: np.ndarray, h: np.ndarray, kind: str) -> np.ndarray:
        """Return phi(x) for each row (equations 7 to 10, 22, 23 and 35).

        Parameters
        ----------
        X : ndarray of shape (n_rows, n_columns)
            An encoded table.
        h : ndarray of shape (n_columns,)
            The bandwidths. A categorical column ignores its own.
        kind : {"P", "S", "E"}

        Returns
        -------
        ndarray of shape (n_rows, n_columns * n_classes)
            Column by column, and within a column class by class.
        """
        Phi = np.empty((len(self.columns), len(self.prior), len(X)))
        for d, x in enumerate(X.T):
            P = self.estimate(d, np.ascontiguousarray(x), h[d])
            for rows in pieces(0, len(X), _ROWS_AT_ONCE):
                Phi[d, :, rows] = feature_map(P[rows], kind).T
        return Phi.reshape(-1, len(X)).T

    def slopes(self, X: np.ndarray, h: np.ndarray, kind: str) -> np.ndarray:
        """Return each feature's derivative in its column's log h: h times equations 36 and 37.

        The arguments and the shape are those of `features`.
        """
        slopes = np.empty((len(self.columns), len(self.prior), len(X)))
        for d, x in enumerate(X.T):
            x = np.ascontiguousarray(x)
            slope = self.log_slope(d, x, h[d])  # E = ln P, so this is E's slope
            if kind == "P":
                slope *= self.estimate(d, x, h[d])
            elif kind == "S":
                slope *= np.sqrt(self.estimate(d, x, h[d])) / 2
            slopes[d] = slope.T
        return slopes.reshape(-1, len(X)).T


def _row_totals(A: np.ndarray) -> np.ndarray:
    """Return ``A.sum(axis=1, keepdims=True)``. On a narrow array a product is much faster."""
    return A @ np.ones((A.shape[1], 1))
