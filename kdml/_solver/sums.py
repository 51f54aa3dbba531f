"""Sums over many pairs of rows, cut into pieces for the threads. `push.py` puts them together."""

import math
from functools import reduce

import numpy as np

from kdml._core.threads import Map, pieces
from kdml._solver.blocks import Block, strided_tiles
from kdml._solver.kernels import Targets, add_forces, pair_distances, push_pairs, push_tile
from kdml.paper.metric import distance_factors

# A tile of distances of this size stays in the cache.
TILE_ROWS = 64
_TILE_COLUMNS = 1024
_SAMPLED_ROWS = 8  # one row of a tile in this many is enough to estimate the active pairs
# A thread's piece of work: large enough to repay handing it over, and one of a few at most,
# because each returns an array of its own.
_PIECE_PAIRS = 2**14
_MAX_PAIR_PIECES = 8
_PIECE_ROWS = 1024
_MAX_ROW_PIECES = 4
_PIECE_BLOCKS = 16

Forces = list[tuple[np.ndarray, np.ndarray]]  # pairs (m, 2), and dE/dD (m,) for each


def _shares(length: int, size: int, most: int) -> list[slice]:
    """Cut ``range(length)`` into 1, 2, 4... pieces of about ``size``, to share evenly."""
    n_pieces = 1
    while n_pieces * size < length and n_pieces < most:
        n_pieces *= 2
    return pieces(0, length, math.ceil(length / n_pieces))


def project(X: np.ndarray, B: np.ndarray, thread_map: Map) -> np.ndarray:
    """Return X @ B, for X (n, d) and B (d, r), a piece of X at a time."""
    if len(X) <= _PIECE_ROWS:
        return X @ B
    Z = np.empty((len(X), B.shape[1]), X.dtype)
    parts = _shares(len(X), _PIECE_ROWS, _MAX_ROW_PIECES)
    list(thread_map(lambda rows: np.matmul(X[rows], B, out=Z[rows]), parts))
    return Z


def distances(Z: np.ndarray, i: np.ndarray, j: np.ndarray, thread_map: Map) -> np.ndarray:
    """Return the squared distances (m,) between rows i (m,) and rows j (m,) of Z (n, r)."""
    if len(i) <= _PIECE_PAIRS:
        return pair_distances(Z, i, j)
    parts = _shares(len(i), _PIECE_PAIRS, _MAX_PAIR_PIECES)
    return np.concatenate(list(thread_map(lambda p: pair_distances(Z, i[p], j[p]), parts)))


def gather(
    X: np.ndarray, Y: np.ndarray, forces: Forces, R: np.ndarray, thread_map: Map
) -> np.ndarray:
    """Add the forces between the rows of Y to R, and return R'X. If Y is X, that is dE/dM."""

    def run(rows: slice) -> np.ndarray:
        for pairs, slopes in forces:
            add_forces(Y, pairs, slopes, R, rows.start, rows.stop)
        return (R[rows].T @ X[rows]).astype(float, copy=False)

    G = reduce(np.add, thread_map(run, _shares(len(X), _PIECE_ROWS, _MAX_ROW_PIECES)))
    return (G + G.T) / 2 if Y is X else G


def push_listed(
    Z: np.ndarray,
    pairs: np.ndarray,
    count: np.ndarray,
    targets: Targets,
    reach: np.ndarray,
    width: float,
    thread_map: Map,
) -> tuple[np.ndarray, np.ndarray, Forces]:
    """Run `push_pairs`, which describes the arrays, on pieces of a working set.

    Returns its sums and its pull, added up, and each piece's active pairs with dE/dD.
    """

    def run(part: slice) -> tuple[np.ndarray, ...]:
        return push_pairs(Z, pairs[part], count, targets, reach, width)

    parts = _shares(len(pairs), _PIECE_PAIRS, _MAX_PAIR_PIECES) or [slice(0)]
    sums, pulls, actives, pushes = zip(*thread_map(run, parts), strict=True)
    return reduce(np.add, sums), reduce(np.add, pulls), list(zip(actives, pushes, strict=True))


def push_tiles(
    X: np.ndarray,
    Z: np.ndarray,
    count: np.ndarray,
    targets: Targets,
    blocks: list[Block],
    stride: int,
    width: float,
    thread_map: Map,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Sum equation 28 over every ``stride``-th pair of the blocks, a tile at a time.

    Parameters
    ----------
    X, Z : ndarray of shape (n, d) and (n, r)
        The rows, and the mapped rows.
    count : ndarray of shape (n,)
        How many impostors each row stands for.

    Returns
    -------
    sums, pull : ndarray
        As `push_pairs` returns them.
    R : ndarray of shape (n, d)
        For each row i, the sum of dE/dD_il * (x_i - x_l) over the pairs that it is in.
    n_active : float
        About how many pairs have a slope, counted from both ends.
    """
    left, right = distance_factors(Z, Z)
    X1 = np.c_[X, np.ones(len(X), X.dtype)]  # slopes @ X1 sums slope * x_l and, last, the slopes
    pull = np.zeros(len(targets.eta))

    def run(part: slice) -> tuple[np.ndarray, np.ndarray, float]:
        sums = np.zeros(4)
        totals = np.zeros_like(X1)
        n_active = 0.0
        for phase in range(part.start, part.stop):
            rows, before, after = blocks[phase]
            for span in (before, after):
                for tile in strided_tiles(span, _TILE_COLUMNS, stride, phase):
                    W = left[rows] @ right[tile].T  # distances, which become slopes
                    tile_count = np.ascontiguousarray(count[tile])
                    sums += push_tile(W, rows.start, tile_count, targets, width, pull)
                    totals[rows] += W @ X1[tile]
                    totals[tile] += W.T @ X1[rows]
                    sample = W[::_SAMPLED_ROWS]
                    n_active += np.count_nonzero(sample) * len(W) / len(sample)
        return sums, totals, n_active

    sums = np.zeros(4)
    totals = np.zeros_like(X1)
    n_active = 0.0
    parts = pieces(0, len(blocks), _PIECE_BLOCKS)
    for part_sums, part_totals, part_active in thread_map(run, parts):
        sums += part_sums
        totals += part_totals
        n_active += part_active
    return sums, pull, totals[:, :-1] - totals[:, -1:] * X, n_active


def push_differences(
    X: np.ndarray,
    Z: np.ndarray,
    count: np.ndarray,
    targets: Targets,
    blocks: list[Block],
    stride: int,
    width: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Do as `push_tiles` does, but from the rows' differences and not their products.

    That is far slower, and keeps the digits of rows that lie very far from the centre.
    """
    reach = np.full(len(Z), np.inf)
    sums = np.zeros(4)
    pull = np.zeros(len(targets.eta))
    R = np.zeros_like(X)
    n_active = 0.0
    for phase, (rows, _, after) in enumerate(blocks):
        for tile in strided_tiles(after, _TILE_COLUMNS, stride, phase):
            pairs = np.mgrid[rows, tile].reshape(2, -1).T.astype(np.int32, order="C")
            part, part_pull, active, slopes = push_pairs(Z, pairs, count, targets, reach, width)
            add_forces(X, active, slopes, R, 0, len(R))
            sums += part
            pull += part_pull
            n_active += 2 * np.count_nonzero(slopes)
    return sums, pull, R, n_active
