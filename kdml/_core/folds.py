"""Stratified folds. scikit-learn's splitters refuse rare classes, which we keep."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kdml._core.sampling import rank_within_class

N_FOLDS = 5
_RARE_SHARE = 0.25  # a class under this share of an even split comes early in a queue


class Fold(NamedTuple):
    """Row positions."""

    held_out: np.ndarray
    train: np.ndarray


def make_folds(
    strata: np.ndarray,
    n_folds: int,
    random: np.random.RandomState,
    groups: np.ndarray | None = None,
) -> list[Fold]:
    """Split the rows into folds that each get their share of every stratum.

    The rule is that of scikit-learn's shuffled ``StratifiedKFold``. It is written out because
    Table 2's stored folds must pair with those drawn under any later scikit-learn.

    Parameters
    ----------
    strata : ndarray of shape (n_rows,)
        Classes, or any other labels to spread evenly. One with fewer rows than there are folds is
        missing from some of them.
    n_folds : int
    random : RandomState
    groups : ndarray of shape (n_rows,), optional
        The rows of a group stay in one fold. A group has the stratum of its first row.
    """
    if groups is None:
        groups = np.arange(len(strata))
    _, first_rows, group_of = np.unique(groups, return_index=True, return_inverse=True)
    codes, labels = pd.factorize(strata[first_rows])
    sorted_codes = np.sort(codes)
    in_turn = np.arange(len(codes)) % n_folds
    fold_of = np.empty(len(codes), int)
    for code in range(len(labels)):
        fold_of[codes == code] = random.permutation(np.sort(in_turn[sorted_codes == code]))
    is_held_out = fold_of[group_of] == np.arange(n_folds)[:, None]
    return [Fold(np.flatnonzero(mask), np.flatnonzero(~mask)) for mask in is_held_out]


def queued_folds(
    strata: np.ndarray, random: np.random.RandomState, groups: np.ndarray | None = None
) -> list[Fold]:
    """Split the rows into `N_FOLDS` stratified folds, whose rows stand in a random queue.

    The head of a queue is a stratified sample, in which rare classes get more than their share.
    The folds' training queues begin with different rows.

    Parameters
    ----------
    strata : ndarray of shape (n_rows,)
        Class codes. The folds do not depend on which class has which code.
    random : RandomState
    groups : ndarray of shape (n_rows,), optional
        Codes from 0, as in `make_folds`. A queue has one row of each group before a second of any.
    """
    if groups is not None:
        _, first_rows = np.unique(groups, return_index=True)
        turn = rank_within_class(groups, random.permutation(len(groups)))
        return [
            Fold(*(_rows_of(queue, groups, turn) for queue in fold))
            for fold in queued_folds(strata[first_rows], random)
        ]
    n_rows = len(strata)
    sizes = np.bincount(strata)
    shuffled = random.permutation(n_rows)
    # Spread each class evenly over (0, 1), so that any stretch of `order` is stratified.
    position = (rank_within_class(strata, shuffled) + 0.5) / sizes[strata]
    order = np.lexsort((shuffled.argsort(), position))
    blocks = np.array_split(np.arange(n_rows), min(N_FOLDS, n_rows))
    # The rows of rare classes wait less, so more of them are near the head.
    pace = np.minimum(1, np.count_nonzero(sizes) * sizes / _RARE_SHARE / n_rows)[strata]

    def queue(places: np.ndarray) -> np.ndarray:
        rows = order[places]
        wait = (position[rows] - position[rows[0]]) % 1 * pace[rows]
        return rows[np.argsort(wait, kind="stable")]

    return [
        Fold(queue(block), queue(np.concatenate(blocks[k + 1 :] + blocks[:k])))
        for k, block in enumerate(blocks)
    ]


def _rows_of(queue: np.ndarray, groups: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """Return the rows of a `queue` of groups, by their `turn` within a group and then as queued."""
    place = pd.Index(queue).get_indexer(groups)
    rows = np.flatnonzero(place >= 0)
    return rows[np.lexsort((place[rows], turn[rows]))]
