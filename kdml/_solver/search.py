"""Find the pairs of rows of different classes that lie within reach of each other (chapter 12)."""

from collections.abc import Iterable, Iterator

import numpy as np

from kdml._core.threads import Map
from kdml._solver.blocks import Block, Rows, facing_rows, strided
from kdml._solver.kernels import pairs_between
from kdml._solver.schedule import FEW_PAIRS
from kdml._solver.screen import ANCHOR_ROWS, half_norms, near_pairs

_REACH_ROUNDING = 1e-6  # more than a reach loses by its conversion to float32
_MAX_NORM = 1e30  # float32 overflows at 3e38
LONG_SEARCH = 1e6  # a search of more pairs repays leaving M's shortest axes out of it
_SHORT_AXES = 0.005  # the share of the pull term that those axes may hold


def block_scans(blocks: list[Block], stride: int) -> Iterator[tuple[Rows, Rows]]:
    """Yield each block's anchors, with one in ``stride`` of the later rows."""
    for phase, (anchors, _, after) in enumerate(blocks):
        yield anchors, strided(after, stride, phase)


def facing_scans(
    class_pairs: list[tuple[slice, slice]], Z: np.ndarray, reach: np.ndarray, stride: int
) -> Iterator[tuple[Rows, Rows]]:
    """Do as `block_scans` does for large classes, less the rows that cannot be within reach."""
    radius = np.sqrt(reach.clip(0)) * (1 + _REACH_ROUNDING)
    positions = np.arange(len(Z))
    for pair in class_pairs:
        for phase in range(stride):
            A, B = (positions[strided(rows, stride, phase)] for rows in pair)
            if len(A) and len(B):
                yield from facing_rows(A, B, Z, radius, ANCHOR_ROWS)


def find_impostors(
    scans: Iterable[tuple[Rows, Rows]],
    Z: np.ndarray,
    reach: np.ndarray,
    limit: int,
    thread_map: Map,
) -> np.ndarray | None:
    """List the pairs of rows of different classes that are nearer than either row's reach.

    Rounding may add a few pairs, but it loses none.

    Parameters
    ----------
    scans : iterable of (anchors, others)
        Up to `ANCHOR_ROWS` rows, and the rows to compare them with.
    Z : ndarray of shape (n, r)
        The mapped rows.
    reach : ndarray of shape (n,)
        A squared distance for each row.
    limit : int
        The most pairs to list.

    Returns
    -------
    ndarray of shape (n_found, 2), or None if there are more pairs than the limit.
    """
    norms = half_norms(Z)
    if norms.max() > _MAX_NORM:
        return None
    half_reach = 0.5 * reach * (1 + _REACH_ROUNDING)
    thresholds = np.array([norms, norms - half_reach], dtype=np.float32)
    Z = np.ascontiguousarray(Z, np.float32)
    counts: list[int] = []  # shared by the threads, so that all stop once there are too many

    positions = np.arange(len(Z), dtype=np.int32)

    def search(scan: tuple[Rows, Rows]) -> np.ndarray:
        room = limit - sum(counts)
        anchors, others = scan if room >= 0 else (slice(0), slice(0))
        A, B = (np.ascontiguousarray(Z[rows]) for rows in (anchors, others))
        own, other = (thresholds[:, rows].copy(order="C") for rows in (anchors, others))
        i, l = near_pairs(A, B, own, other, room).T
        counts.append(len(i))
        return np.stack([positions[anchors][i], positions[others][l]], axis=1)

    found = list(thread_map(search, scans))
    if sum(counts) > limit:
        return None
    return np.concatenate([np.empty((0, 2), np.int32), *found])


def renew_pairs(
    scans: Iterable[tuple[Rows, Rows]],
    Z: np.ndarray,
    n_axes: int,
    reach: np.ndarray,
    old: np.ndarray | None,
    slack: float,
    limit: int,
    thread_map: Map,
) -> np.ndarray | None:
    """Return the pairs that `find_impostors` lists, and those of an old list that stay near.

    Parameters
    ----------
    Z : ndarray of shape (n, r)
        The mapped rows, of which the search looks at the first ``n_axes`` columns.
    reach : ndarray of shape (n,)
        ``slack`` times each row's widest margin.
    old : ndarray of shape (m, 2) or None
    """
    new = find_impostors(scans, Z[:, :n_axes], reach, limit, thread_map)
    if new is None or old is None:
        return new
    # The search has just listed the pairs within reach, so the old ones add only those beyond
    # it. A pair that is dropped may swing back in, so a short list drops none.
    too_far = np.inf if len(old) < FEW_PAIRS else slack**2
    new = pairs_between(Z, new, reach, 0.0, 1.0)
    return np.concatenate([new, pairs_between(Z, old, reach, 1.0, float(too_far))])


def long_axes_first(L: np.ndarray) -> tuple[np.ndarray, int]:
    """Rotate a whitened L (r, d) so that its rows grow shorter, and count those worth searching.

    M's rank is often low. Leaving its shortest axes out of a search only shortens distances, so
    no pair is missed.
    """
    pulls, axes = np.linalg.eigh(L @ L.T)
    n_short = np.count_nonzero(pulls.cumsum() < _SHORT_AXES * pulls.sum())
    return axes.T[::-1] @ L, len(L) - int(n_short)


def widest_margins(i: np.ndarray, D_target: np.ndarray, n_rows: int) -> np.ndarray:
    """Return each row's largest 1 + D_ij, or -inf, given each target pair's i and D_ij."""
    margins = np.full(n_rows, -np.inf)
    np.maximum.at(margins, i, 1 + D_target)
    return margins


def margin_drift(D_target: np.ndarray, margins: np.ndarray) -> float:
    """Return the root mean square of the relative change in 1 + D_ij since it was ``margins``."""
    moved = (1 + D_target) / margins - 1
    return np.sqrt(moved @ moved / max(len(moved), 1))
