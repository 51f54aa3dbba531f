"""Cut the pairs of rows of different classes into blocks and tiles."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kdml._core.threads import pieces
from kdml.paper.problem import Problem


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
