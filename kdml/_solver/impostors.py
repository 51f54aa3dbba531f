"""Find the pairs of rows of different classes that lie within reach of each other (chapter 12)."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kdml._core.threads import Map, pieces
from kdml._solver.kernels import near_pairs
from kdml.paper.problem import Problem

# A tile of inner products of this size stays in the cache.
SEARCH_ROWS = 256
_TILE_COLUMNS = 768
# A float32 inner product of r terms is off by at most r + 8 roundings of this relative size.
_ROUNDING = 1.2e-7
_REACH_ROUNDING = 1e-6  # more than a reach loses by its conversion to float32
_MAX_NORM = 1e30  # float32 overflows at 3e38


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


def strided_tiles(span: slice, size: int, stride: int, phase: int) -> list[slice]:
    """Cut the rows of a span that equal ``phase``, modulo ``stride``, into tiles of ``size``."""
    first = span.start + (phase - span.start) % stride
    rows = range(first, span.stop, stride)
    return [
        slice(rows[part.start], rows[part.stop - 1] + 1, stride)
        for part in pieces(0, len(rows), size)
    ]


def find_impostors(
    blocks: list[Block], Z: np.ndarray, reach: np.ndarray, stride: int, limit: int, thread_map: Map
) -> np.ndarray | None:
    """List the pairs of rows of different classes that are nearer than either row's reach.

    The products are float32, and the test is widened by their worst rounding error. So a few
    pairs too many may be listed, but none is missed.

    Parameters
    ----------
    blocks : list of Block
        Of `SEARCH_ROWS` anchors each.
    Z : ndarray of shape (n, r)
        The mapped rows.
    reach : ndarray of shape (n,)
        A squared distance for each row.
    stride : int
        Look at one pair in this many.
    limit : int
        The most pairs to list.

    Returns
    -------
    ndarray of shape (n_found, 2), or None if there are more pairs than the limit.
    """
    half_norms = 0.5 * np.einsum("ij,ij->i", Z, Z) * (1 - (Z.shape[1] + 8) * _ROUNDING)
    if half_norms.max() > _MAX_NORM:
        return None
    half_reach = 0.5 * reach * (1 + _REACH_ROUNDING)
    thresholds = np.array([half_norms, half_norms - half_reach], dtype=np.float32)
    Z = Z.astype(np.float32)
    counts: list[int] = []  # shared by the threads, so that all stop once there are too many

    def search(job: tuple[int, Block]) -> list[np.ndarray]:
        phase, (anchors, _, after) = job
        if sum(counts) > limit:
            return []
        n_anchors = anchors.stop - anchors.start
        buffer = np.empty(n_anchors * _TILE_COLUMNS, np.float32)
        hits = np.empty(len(buffer), np.int32)
        own_thresholds = thresholds[:, anchors].copy()
        pairs = []
        for tile in strided_tiles(after, _TILE_COLUMNS, stride, phase):
            others = Z[tile]
            products = buffer[: n_anchors * len(others)].reshape(n_anchors, len(others))
            np.matmul(Z[anchors], others.T, out=products)
            n_hits = near_pairs(products, own_thresholds, thresholds[:, tile].copy(), hits)
            i, l = np.divmod(hits[:n_hits], len(others))
            pairs.append(np.stack([anchors.start + i, tile.start + stride * l], axis=1))
        counts.append(sum(map(len, pairs)))
        return pairs

    found = [np.empty((0, 2), np.int32)]
    for pairs in thread_map(search, enumerate(blocks)):
        found += pairs
    return np.concatenate(found) if sum(counts) <= limit else None
