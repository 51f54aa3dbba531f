"""Estimates of P(class | value), one column at a time (equations 6 to 10, 19 to 23, 26, 35 to 37).

Chapter 2 derives the estimates and chapter 4 their slopes. The paper leaves two things unsaid:

- Every estimate gets ``smoothing`` extra rows, spread over the classes like the training set.
  That settles ln 0, unseen levels and values far from the data.
- A gap in the table (NaN) says nothing: it gets the class frequencies, as an unseen level does.
"""

from typing import Self

import numpy as np

from kdml._core.threads import pieces
from kdml.paper.counts import MAX_NODES, ROWS_AT_ONCE, ColumnCounts

KINDS = ("P", "S", "E")
_TINY = 1e-300  # stands in for a zero under a logarithm or a division


def feature_map(P: np.ndarray, kind: str) -> np.ndarray:
    """Return P itself ("P"), its root ("S") or its logarithm ("E"): equations 7, 8 and 9."""
    if kind == "P":
        return P
    if kind == "S":
        return np.sqrt(P)
    if kind == "E":
        return np.log(np.maximum(P, _TINY))
    raise ValueError(f"kind must be one of {KINDS}, not {kind!r}.")


def class_shares(sums: np.ndarray, prior: np.ndarray, smoothing: float = 1.0) -> np.ndarray:
    """Return P(class | value) (equation 6) from the classes' kernel sums (n_points, n_classes)."""
    smoothed = sums + max(smoothing, _TINY) * prior
    return smoothed / _row_totals(smoothed)


def silverman_bandwidth(sd: np.ndarray | float, n_rows: np.ndarray | int) -> np.ndarray:
    """Return Silverman's rule of thumb (equation 26), given a column's standard deviation."""
    return 1.06 * sd * np.power(n_rows, -0.2)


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
        """Return each column's bandwidth by equation 26, or NaN if the column is categorical.

        With ``ranks=True`` it is measured in ranks from 0 to 1, and not in the column's units.
        """
        n_rows = np.array([max(column.counts.sum(), 1) for column in self.columns])
        _, sd = self.spread()
        h = silverman_bandwidth(sd, n_rows)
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
            P[rows] = class_shares(sums, self.prior, self.smoothing)
        return P

    def log_slope(self, d: int, x: np.ndarray, h: float) -> np.ndarray:
        """Return the derivative of the logarithm of `estimate` in log h (equations 36 and 37)."""
        slope = np.zeros((len(x), len(self.prior)))
        if len(self.columns[d].values) < 2 or self.columns[d].categorical:
            return slope
        for rows, both in self.columns[d].class_sums(x, h, slope=True):
            sums, rises = np.hsplit(both, 2)
            smoothed = sums + max(self.smoothing, _TINY) * self.prior
            own_class = rises / np.maximum(smoothed, _TINY)
            slope[rows] = own_class - _row_totals(rises) / _row_totals(smoothed)
        return slope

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
            for rows in pieces(0, len(X), ROWS_AT_ONCE):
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
