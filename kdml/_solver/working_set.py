"""Keep the list of near impostors up to date while the metric moves (chapter 12)."""

import numpy as np

from kdml._core.threads import Map
from kdml._solver.impostors import Block, find_impostors
from kdml._solver.schedule import FEW_PAIRS
from kdml._solver.sums import distances

LONG_SEARCH = 1e6  # a search of more pairs repays leaving M's shortest axes out of it
_SHORT_AXES = 0.005  # the share of the pull term that those axes may hold


def long_axes_first(L: np.ndarray, C: np.ndarray) -> tuple[np.ndarray, int]:
    """Rotate L (r, d) so that its rows pull less and less, and count those worth searching.

    M's rank is often low. Leaving its shortest axes out of a search only shortens distances, so
    no pair is missed.
    """
    pulls, axes = np.linalg.eigh(L @ C @ L.T)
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


def renew_pairs(
    blocks: list[Block],
    Z: np.ndarray,
    n_axes: int,
    reach: np.ndarray,
    old: np.ndarray | None,
    slack: float,
    stride: int,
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
    new = find_impostors(blocks, Z[:, :n_axes], reach, stride, limit, thread_map)
    if new is None or old is None:
        return new
    # The search has just listed the pairs within reach, so the old ones add only those beyond
    # it. A pair that is dropped may swing back in, so a short list drops none.
    both = np.r_[new, old]
    i, l = both.T.copy()
    pair_reach = np.maximum(reach[i], reach[l]).clip(1e-9)  # -inf for rows without targets
    ratio = distances(Z, i, l, thread_map) / pair_reach
    too_far = np.inf if len(old) < FEW_PAIRS else slack**2
    is_new = np.arange(len(both)) < len(new)
    return both[np.where(is_new, ratio < 1, (ratio >= 1) & (ratio < too_far))]
