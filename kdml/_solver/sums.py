"""Sums over many pairs of rows, cut into pieces for the threads. `loss.py` puts them together."""

from functools import reduce

import numpy as np

from kdml._core.threads import Map, pieces
from kdml._solver.impostors import Block, strided_tiles
from kdml._solver.kernels import Targets, add_forces, pair_distances, push_pairs, push_tile

# A tile of distances of this size stays in the cache.
TILE_ROWS = 64
_TILE_COLUMNS = 1024
_SAMPLED_ROWS = 8  # one row of a tile in this many is enough to estimate the active pairs
# A thread's piece of work: large enough to repay handing it over, and one of a few at most,
# because each returns an array of its own.
_PIECE_PAIRS = 2**15
_MAX_PAIR_PIECES = 8
_PIECE_ROWS = 4096
_MAX_ROW_PIECES = 4
_PIECE_BLOCKS = 16

Forces = list[tuple[np.ndarray, np.ndarray, float]]  # pairs (m, 2), slopes (m,), a common factor


def distances(Z: np.ndarray, i: np.ndarray, j: np.ndarray, thread_map: Map) -> np.ndarray:
    """Return the squared distances (m,) between rows i (m,) and rows j (m,) of Z (n, r)."""
    if len(i) <= _PIECE_PAIRS:
        return pair_distances(Z, i, j)
    parts = pieces(0, len(i), _PIECE_PAIRS)
    return np.concatenate(list(thread_map(lambda p: pair_distances(Z, i[p], j[p]), parts)))


def gather(X: np.ndarray, forces: Forces, R: np.ndarray, thread_map: Map) -> np.ndarray:
    """Add the forces between the rows of X (n, d) to R (n, d), and return dE/dM = X'R."""

    def run(rows: slice) -> np.ndarray:
        for pairs, slopes, scale in forces:
            add_forces(X, pairs, slopes, scale, R, rows.start, rows.stop)
        return (X[rows].T @ R[rows]).astype(float, copy=False)

    size = max(_PIECE_ROWS, len(X) // _MAX_ROW_PIECES + 1)
    G = reduce(np.add, thread_map(run, pieces(0, len(X), size)))
    return (G + G.T) / 2


def push_listed(
    Z: np.ndarray,
    pairs: np.ndarray,
    count: np.ndarray,
    targets: Targets,
    reach: np.ndarray,
    width: float,
    thread_map: Map,
) -> tuple[np.ndarray, np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """Run `push_pairs`, which describes the arrays, on pieces of a working set.

    Returns its sums and its pull, added up, and each piece's active pairs with their slopes.
    """

    def run(part: slice) -> tuple[np.ndarray, ...]:
        return push_pairs(Z, pairs[part], count, targets, reach, 1 / width)

    size = max(_PIECE_PAIRS, len(pairs) // _MAX_PAIR_PIECES + 1)
    parts = pieces(0, len(pairs), size) or [slice(0)]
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
        For each row i, the sum of slope * (x_i - x_l) over the pairs that it is in.
    n_active : float
        About how many pairs have a slope, counted from both ends.
    """
    ones = np.ones((len(Z), 1))
    norms = np.einsum("ij,ij->i", Z, Z)[:, None]
    left = np.c_[-2 * Z, norms, ones]
    right = np.c_[Z, ones, norms]  # left @ right.T holds the squared distances
    X1 = np.c_[X, ones]  # slopes @ X1 sums slope * x_l and, last, the slopes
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
                    sums += push_tile(W, rows.start, tile_count, targets, 1 / width, pull)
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
    return sums, pull, totals[:, -1:] * X - totals[:, :-1], n_active
