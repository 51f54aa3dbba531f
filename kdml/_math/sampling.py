"""A stratified sample that keeps rare classes."""

import numpy as np

_FEW = 4  # a row and its three targets


def stratified_sample(y: np.ndarray, size: int, random: np.random.RandomState) -> np.ndarray:
    """Return ``size`` sorted row positions, or all: a few of each class, the rest in proportion.

    scikit-learn's splitters refuse a class of one row, and may leave a rare class out.
    """
    if size >= len(y):
        return np.arange(len(y))
    shuffled = random.permutation(len(y))
    order = shuffled[np.argsort(y[shuffled], kind="stable")]
    counts = np.bincount(y)
    place = np.empty(len(y))  # each row's place in a random order of its class
    place[order] = np.arange(len(y)) - (counts.cumsum() - counts)[y[order]]
    turn = np.where(place < _FEW, place - _FEW, (place + 0.5) / counts[y])
    return np.sort(shuffled[np.argsort(turn[shuffled], kind="stable")[:size]])
