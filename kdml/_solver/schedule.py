"""When a solver searches for impostors, and how many it keeps (chapter 12).

These rules change only the time that a fit takes: the certificate decides when it is done.
"""

from typing import Protocol

import numpy as np

from kdml._solver.run import Run
from kdml.paper.loss import Value

WORTH_LISTING = 0.1  # with a smaller share of the pairs active, a list beats the tiles
FEW_PAIRS = 10_000  # so few cost next to nothing
_MAX_SHARE = 0.25  # with a larger share of all pairs in the working set, tiles are faster
_MAX_PAIRS = 8_000_000  # this bounds the working set's memory

_BAND = 1.2  # the band's relative width in one dimension,
_WIDEST_BAND = 0.3  # were it not cut to this, which already saves most searches
_NARROWEST_BAND = 0.25  # the share of it that is left to a settling descent
_LONG_LIST = 1e5  # pairs; a shorter list is a small part of a step
_COSTLY_SHARE = 0.01  # of all pairs; ten steps over so long a list cost as much as a search
_STALE = 0.7  # once distances have moved by this share of the band, pairs may have crossed it

_PATIENCE = 15  # steps
_LONG_PATIENCE = 50  # steps, where a search costs as much as many of them
_LONG_SEARCH = 2e8  # pairs times columns

_STRIDES = (1024, 256, 64, 16, 4)  # each sample is four times the last
_MIN_SAMPLE = 3e5  # fewer pairs are no faster than the rest of a step
# With fewer active triples in a sample than these, for each entry of L or in all, L would overfit.
_ACTIVE_PER_ENTRY = 0.2
_MIN_ACTIVE = 2000
_MAX_SAMPLE_STEPS = 20  # a sample is only a rough guide


def pair_limit(n_pairs: float) -> int:
    """Return how many of these pairs a working set may hold before tiles replace it."""
    return int(np.clip(_MAX_SHARE * n_pairs, FEW_PAIRS, _MAX_PAIRS))


def search_slack(n_columns: int) -> float:
    """Return the multiple of a margin within which the working set lists pairs.

    In many dimensions distances are alike, so a narrow band beyond the margin holds many pairs.
    """
    return 1 + min(_WIDEST_BAND, _BAND / np.sqrt(n_columns))


def narrowed_slack(slack: float, pairs: np.ndarray | None, n_pairs: int, n_columns: int) -> float:
    """Return the slack for a descent that is settling, given its working set of all ``n_pairs``.

    Distances now move less. So if the steps over the list cost more than a search, the band halves.
    """
    if pairs is None or len(pairs) < max(_LONG_LIST, _COSTLY_SHARE * n_pairs):
        return slack
    return max(1 + (slack - 1) / 2, _narrowest_slack(n_columns))


def affordable_slack(slack: float, n_listed: float, n_columns: int) -> float:
    """Return the narrowest slack if a search at this one would list too many pairs to keep."""
    return slack if n_listed < _MAX_PAIRS else _narrowest_slack(n_columns)


def _narrowest_slack(n_columns: int) -> float:
    return 1 + _NARROWEST_BAND * (search_slack(n_columns) - 1)


def is_stale(drift: float, slack: float) -> bool:
    """Tell whether distances have moved so far that the working set may lack active pairs."""
    return drift > _STALE * (slack - 1)


def search_patience(n_pairs: int, n_columns: int) -> int:
    """Return the most steps to take between two searches."""
    return _PATIENCE if n_pairs * n_columns < _LONG_SEARCH else _LONG_PATIENCE


class Searching(Protocol):
    """A descent over a working set."""

    L: np.ndarray
    value: Value

    @property
    def stale(self) -> bool:
        """Whether distances have moved so far that the working set may lack active pairs."""

    def refresh(self, stride: int = 1) -> None:
        """Search for impostors, among one pair in ``stride``, and evaluate the loss."""

    def step(self) -> object:
        """Move L."""


def warm_up(descent: Searching, run: Run, n_pairs: int, max_iter: int, least_gain: float) -> None:
    """On large data, first descend on an even sample of the pairs, then on denser ones.

    A sample is left once it has too few active triples, or a step gains less than the share
    ``least_gain`` of the loss.
    """
    enough = max(_MIN_ACTIVE, _ACTIVE_PER_ENTRY * descent.L.size)
    n_active = np.inf
    for stride in _STRIDES:
        for number in range(_MAX_SAMPLE_STEPS if n_pairs / stride > _MIN_SAMPLE else 0):
            if n_active / stride < enough or run.n_iter >= max_iter:
                break
            if number == 0 or descent.stale:
                descent.refresh(stride)
            before = descent.value.smooth
            descent.step()
            run.count_step(descent.L)
            n_active = descent.value.push.slopes
            if abs(descent.value.smooth - before) < least_gain * before:
                break
