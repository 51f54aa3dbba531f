"""Check or draw the pairs and triplets of rows from which a metric is learned (chapter 14)."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kdml._table import list_values

# ITML's authors draw 40 C (C - 1) pairs for C classes. For two classes that is 80, fewer than the
# entries of most metrics, so there are also at least five pairs for each row.
_PAIRS_PER_TWO_CLASSES = 40
_PAIRS_PER_ROW = 5
_MOST_PAIRS = 100_000  # drawn by default; it keeps a fit on a long table to seconds
_FEW_SIMILAR = 0.02  # with a smaller share of similar pairs, random pairs teach only to push
# A balanced draw takes so many pairs that the seed hardly matters, and then fewer, to save time.
_BALANCED_PER_ROW = 20
_ENOUGH_BALANCED = 20_000


def draw_pairs(
    y: np.ndarray, n_pairs: int | None, balanced: bool, rng: np.random.RandomState
) -> np.ndarray:
    """Return random pairs (n_pairs, 2) of rows with the class codes y, as `ITML` describes.

    Half of them are drawn within classes if ``balanced``, or if few would otherwise be similar.
    """
    n_rows = len(y)
    first_rows = np.unique(y, return_index=True)[1]
    y = first_rows.argsort().argsort()[y]  # so that the names of the labels do not matter
    sizes = np.bincount(y)
    similar_share = np.sum(sizes * (sizes - 1)) / n_rows**2
    if not similar_share:
        raise ValueError(
            "No two rows share a class, so there are no similar pairs to learn from. If y holds "
            "amounts, cut it into bands, or use KDMLRegressor."
        )
    balanced = balanced or similar_share < _FEW_SIMILAR
    if n_pairs is None:
        by_classes = _PAIRS_PER_TWO_CLASSES * len(sizes) * (len(sizes) - 1)
        least = min(_BALANCED_PER_ROW * n_rows, _ENOUGH_BALANCED) if balanced else by_classes
        n_pairs = min(max(least, _PAIRS_PER_ROW * n_rows), _MOST_PAIRS)
    pairs = rng.randint(n_rows, size=(n_pairs, 2))
    if balanced:
        # Each anchor's partner is a later row of its class, counting round to the first again.
        by_class = np.argsort(y, kind="stable")
        places = rng.choice(np.flatnonzero(sizes[y[by_class]] > 1), n_pairs // 2)
        label = y[by_class[places]]
        first = (sizes.cumsum() - sizes)[label]
        partners = first + (places - first + rng.randint(1, sizes[label])) % sizes[label]
        pairs[: len(places)] = by_class[np.c_[places, partners]]
    return pairs


def check_triplets(triplets: ArrayLike, n_rows: int) -> np.ndarray:
    """Return triplets (anchor, nearer, farther) as integers of shape (n_triplets, 3)."""
    return _check_positions(triplets, "triplets", 3, n_rows)


def check_pairs(pairs: ArrayLike, same: ArrayLike, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs as integers, and whether each belongs together as a boolean.

    Parameters
    ----------
    pairs : array-like of shape (n_pairs, 2)
        Row positions.
    same : array-like of shape (n_pairs,)
        Booleans, 1 and 0, or 1 and -1.
    n_rows : int
        The number of rows in the table.
    """
    pairs = _check_positions(pairs, "pairs", 2, n_rows)
    same = np.asarray(same)
    if same.shape != (len(pairs),):
        raise ValueError(
            f"same should hold one value for each of the {len(pairs):,} pairs, but its shape is "
            f"{same.shape}."
        )
    values = pd.unique(same).tolist()
    if pd.isna(values).any() or not (set(values) <= {0, 1} or set(values) <= {-1, 1}):
        raise ValueError(
            f"same should be True or False (or 1 and -1) for each pair; got {list_values(values)}."
        )
    return pairs, same == 1


def _check_positions(constraints: ArrayLike, name: str, size: int, n_rows: int) -> np.ndarray:
    """Return constraints as integers (m, size), each naming different rows of the table."""
    expected = f"{name} should be row positions of shape (n_{name}, {size})"
    try:
        positions = np.asarray(constraints)
    except ValueError:
        raise ValueError(f"{expected}, but they differ in length.") from None
    if positions.size == 0:
        raise ValueError(f"{name} is empty, so there are no constraints to learn from.")
    if positions.shape[1:] != (size,):
        advice = " Pass the rows once as X, and positions here." if positions.ndim == 3 else ""
        raise ValueError(f"{expected}; got shape {positions.shape}.{advice}")
    if positions.dtype == object:  # as pandas gives its nullable integers
        positions = np.array(positions.tolist())

    if positions.dtype.kind in "iuf":
        is_whole = positions == positions.round()
    else:
        is_whole = np.zeros(positions.shape, dtype=bool)
    if not is_whole.all():
        strays = list_values(pd.unique(positions[~is_whole]).tolist())
        raise ValueError(f"{expected}, which are whole numbers; got {strays}.")

    outside = ((positions < 0) | (positions >= n_rows)).any(axis=1)
    if outside.any():
        first = outside.argmax()
        raise ValueError(
            f"{name}[{first}] is {positions[first].tolist()}, which is out of range: X has "
            f"{n_rows:,} rows, at positions 0 to {n_rows - 1:,}."
        )
    positions = positions.astype(np.intp, copy=False)
    repeats_a_row = (positions == np.roll(positions, 1, axis=1)).any(axis=1)
    if repeats_a_row.any():
        first = repeats_a_row.argmax()
        raise ValueError(
            f"{name}[{first}] is {positions[first].tolist()}, which pairs a row with itself. Drop "
            f"the {repeats_a_row.sum():,} constraint(s) that name the same row twice."
        )
    return positions
