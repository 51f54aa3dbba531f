"""When a solver searches for impostors, and how many it keeps (chapter 12).

These rules change only the time that a fit takes: the certificate decides when it is done.
"""

from typing import Protocol

import numpy as np

from kdml._solver.run import Run

WORTH_LISTING = 0.1  # with a smaller share of the pairs active, a list beats the tiles
FEW_PAIRS = 10_000  # so few cost next to nothing
_MAX_SHARE = 0.25  # with a larger share of all pairs in the working set, tiles are faster
_MAX_PAIRS = 8_000_000  # this bounds the working set's memory

_BAND = 1.2  # the band's relative width in one dimension,
_WIDEST_BAND = 0.3  # were it not cut to this, which already saves most searches
_STALE = 0.7  # once distances have moved by this share of the band, pairs may have crossed it

_PATIENCE = 15  # steps
_LONG_PATIENCE = 50  # steps, where a search costs as much as many of them
_LONG_SEARCH = 1e7  # pairs

_STRIDES = (1024, 256, 64, 16, 4)  # each sample is four times the last
_MIN_SAMPLE = 3e5  # fewer pairs are no faster than the rest of a step
_PAIRS_PER_ENTRY = 200  # with fewer pairs for each entry of L, it would overfit the sample


def pair_limit(n_pairs: float) -> int:
    """Return how many of these pairs a working set may hold before tiles replace it."""
    return int(np.clip(_MAX_SHARE * n_pairs, FEW_PAIRS, _MAX_PAIRS))


def search_slack(n_columns: int) -> float:
    """Return the multiple of a margin within which the working set lists pairs.

    In many dimensions distances are alike, so a narrow band beyond the margin holds many pairs.
    """
    return 1 + min(_WIDEST_BAND, _BAND / np.sqrt(n_columns))


def is_stale(drift: float, slack: float) -> bool:
    """Tell whether distances have moved so far that the working set may lack active pairs."""
    return drift > _STALE * (slack - 1)


def search_patience(n_pairs: int) -> int:
    """Return the most steps to take between two searches."""
    return _PATIENCE if n_pairs < _LONG_SEARCH else _LONG_PATIENCE


def _warm_up_strides(n_pairs: int, n_entries: int) -> list[int]:
    """Return the strides of the samples of pairs on which to start, for an L of ``n_entries``."""
    smallest = max(_MIN_SAMPLE, _PAIRS_PER_ENTRY * n_entries)
    return [stride for stride in _STRIDES if n_pairs / stride > smallest]


class Searching(Protocol):
    """A descent over a working set."""

    L: np.ndarray

    @property
    def stale(self) -> bool:
        """Whether distances have moved so far that the working set may lack active pairs."""

    def refresh(self, stride: int = 1) -> None:
        """Search for impostors, among one pair in ``stride``, and evaluate the loss."""

    def step(self) -> object:
        """Move L."""


def warm_up(descent: Searching, run: Run, n_pairs: int, n_steps: int, max_iter: int) -> None:
    """On large data, first take ``n_steps`` on an even sample of the pairs, then on denser ones."""
    for stride in _warm_up_strides(n_pairs, descent.L.size):
        for number in range(min(n_steps, max_iter - run.n_iter)):
            if number == 0 or descent.stale:
                descent.refresh(stride)
            descent.step()
            run.count_step(descent.L)
