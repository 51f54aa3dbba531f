"""How many rows of each class stand at a value (equations 19 to 21 and 36; chapter 2).

A categorical column counts the rows that have the same level. A numerical one weighs every row
by a Gaussian of its distance. `densities` turns either count into probabilities.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from kdml._core.threads import pieces

# A column with more distinct values is binned onto this many nodes, which makes the cost linear
# in the rows. Each kernel weight is then off by at most (node spacing / h)^2 / 4.
MAX_NODES = 1024
_FARTHEST = 37  # bandwidths; a Gaussian weight from farther away is a denormal, and those are slow
ROWS_AT_ONCE = 2**15  # so that a block's temporaries stay in the cache
_KERNEL_ROWS_AT_ONCE = 64  # the same, where a row has a weight for every node


def kernel_sums(
    at: np.ndarray, nodes: np.ndarray, counts: np.ndarray, h: float, slope: bool = False
) -> np.ndarray:
    """Sum each class's Gaussian weights (equation 21) at the positions ``at``, (n_points,).

    ``counts`` (n_nodes, n_classes) holds the rows of each class at each of the ``nodes``. The
    result has shape (n_points, n_classes). With ``slope``, as many columns again hold the sums'
    derivatives in log h, which are the numerators of equation 36.
    """
    n_classes = counts.shape[1]
    sums = np.empty((len(at), 2 * n_classes if slope else n_classes))
    for rows in pieces(0, len(at), _KERNEL_ROWS_AT_ONCE):
        u = np.clip((at[rows, None] - nodes) / h, -_FARTHEST, _FARTHEST)
        u_squared = np.square(u)
        K = np.exp(-0.5 * u_squared)
        sums[rows, :n_classes] = K @ counts
        if slope:
            sums[rows, n_classes:] = (K * u_squared) @ counts
    return sums


def mid_ranks(ordered: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the share of the sorted values ``ordered`` below each x. Equal ones count as half."""
    n_below = np.searchsorted(ordered, x, "left")
    n_up_to = np.searchsorted(ordered, x, "right")
    return (n_below + n_up_to) / (2 * max(len(ordered), 1))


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
        for rows in pieces(0, len(x), ROWS_AT_ONCE):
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
        if ranks and not categorical:
            nodes = mid_ranks(ordered, values)
        return cls(values, nodes, counts.reshape(-1, n_classes), categorical, ranks, binned)

    def position(self, x: np.ndarray) -> np.ndarray:
        """Return where the kernel sees ``x``: its rank in (0, 1), or the value itself."""
        if not self.ranks or not len(self.values):
            return x
        return np.where(np.isnan(x), np.nan, np.interp(x, self.values, self.nodes))

    def class_sums(
        self, x: np.ndarray, h: float, slope: bool = False
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield ``(rows, sums)``: how many training rows of each class stand at ``x[rows]``.

        These are the numerators of equations 19 and 20, shaped as `kernel_sums` shapes them. A gap
        or an unseen level gets zeros.
        """
        at_nodes = self._sums_at_nodes(h, slope) if self.binned else self.counts
        for rows in pieces(0, len(x), ROWS_AT_ONCE):
            query = x[rows]
            if self.categorical:
                level = np.minimum(np.searchsorted(self.values, query), len(at_nodes) - 1)
                seen = self.values[level] == query
                sums = at_nodes[level] * seen[:, None]
            elif self.binned:
                left, share = _bracket(query, self.values)
                sums = at_nodes[left] + share[:, None] * (at_nodes[left + 1] - at_nodes[left])
                outside = (query < self.values[0]) | (query > self.values[-1])
                sums[outside] = self._sums_at(self.position(query[outside]), h, slope)
            else:
                distinct, inverse = np.unique(query, return_inverse=True)
                sums = self._sums_at(self.position(distinct), h, slope)[inverse]
            sums[np.isnan(query)] = 0
            yield rows, sums

    def _sums_at(self, at: np.ndarray, h: float, slope: bool = False) -> np.ndarray:
        return kernel_sums(at, self.nodes, self.counts, h, slope)

    def _sums_at_nodes(self, h: float, slope: bool) -> np.ndarray:
        """Return the sums at the nodes, and keep them: they are a small query's main cost."""
        if slope:
            return self._sums_at(self.nodes, h, slope)
        kept = self._kept  # read once, as another thread may replace it
        if kept is None or kept[0] != h:
            kept = h, self._sums_at(self.nodes, h)
            self._kept = kept
        return kept[1]

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_kept": None}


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
