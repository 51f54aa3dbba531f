"""Cut the pairs of rows of different classes into blocks and tiles."""

from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from kdml._core.threads import pieces
from kdml.paper.problem import Problem

# Sorting two classes' rows repays its cost if they have this many each, on average.
_LARGE_CLASS = 4000

Rows = slice | np.ndarray


class Block(NamedTuple):
    """Some rows of one class, and the other classes' rows on either side, within their group."""

    anchors: slice
    before: slice
    after: slice

    @property
    def n_pairs(self) -> int:
        """The pairs of an anchor and a later row. Over all blocks, that is each pair once."""
        return (self.anchors.stop - self.anchors.start) * (self.after.stop - self.after.start)


def class_blocks(problem: Problem, size: int) -> list[Block]:
    """Cut each class into blocks of at most ``size`` anchors."""
    changes = (np.diff(problem.y) != 0) | (np.diff(problem.group) != 0)
    edges = np.flatnonzero(np.r_[True, changes, True])
    group = problem.group[edges[:-1]]
    lows = np.searchsorted(problem.group, group, "left").tolist()
    highs = np.searchsorted(problem.group, group, "right").tolist()
    return [
        Block(anchors, slice(low, start), slice(stop, high))
        for low, (start, stop), high in zip(lows, pairwise(edges.tolist()), highs, strict=True)
        for anchors in pieces(start, stop, size)
    ]


def class_pairs(problem: Problem) -> list[tuple[slice, slice]]:
    """Return the rows of each two classes that meet, or nothing unless the classes are large."""
    classes = [block.anchors for block in class_blocks(problem, len(problem.X))]
    if len(problem.X) < _LARGE_CLASS * len(classes):
        return []
    group = problem.group
    return [(A, B) for A, B in combinations(classes, 2) if group[A.start] == group[B.start]]


def facing_rows(
    A: np.ndarray, B: np.ndarray, Z: np.ndarray, radius: np.ndarray, size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield blocks of ``size`` of the rows A, each with those of the rows B that may be near it.

    Two rows are at least as far apart as their shadows on a line. On the line between two classes'
    means, the shadows of most pairs are already beyond either row's ``radius``, (n,).
    """
    line = Z[B].mean(axis=0, dtype=float) - Z[A].mean(axis=0, dtype=float)
    line /= np.linalg.norm(line) or 1
    a = Z[A] @ line
    b = Z[B] @ line
    a_reaches = a + radius[A]
    b_reaches = b - radius[B]
    order = np.argsort(a_reaches)
    for part in pieces(0, len(A), size):
        block = order[part]
        yield A[block], B[(b <= a_reaches[block].max()) | (b_reaches <= a[block].max())]


def strided(span: slice, stride: int, phase: int) -> slice:
    """Return the rows of a span that equal ``phase``, modulo ``stride``."""
    return slice(span.start + (phase - span.start) % stride, span.stop, stride)


def strided_tiles(span: slice, size: int, stride: int, phase: int) -> list[slice]:
    """Cut the `strided` rows of a span into tiles of ``size``."""
    rows = range(span.stop)[strided(span, stride, phase)]
    return [
        slice(rows[part.start], rows[part.stop - 1] + 1, stride)
        for part in pieces(0, len(rows), size)
    ]
