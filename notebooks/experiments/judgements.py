"""Make pairs and triplets out of known classes, and score a distance on them (chapter 14)."""

import numpy as np


def draw_triplets(y: np.ndarray, n_triplets: int, rng: np.random.Generator) -> np.ndarray:
    """Return random triplets (n_triplets, 3): a row, another of its class, one of another class."""
    _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    by_class = np.argsort(codes, kind="stable")
    starts = sizes.cumsum() - sizes

    # Work with places in `by_class`, where each class is one stretch.
    sorted_codes = codes[by_class]
    anchor = rng.choice(np.flatnonzero(sizes[sorted_codes] > 1), n_triplets)
    start = starts[sorted_codes[anchor]]
    size = sizes[sorted_codes[anchor]]
    nearer = start + (anchor - start + rng.integers(1, size)) % size
    farther = (start + rng.integers(size, len(y))) % len(y)
    return by_class[np.c_[anchor, nearer, farther]]


def as_pairs(triplets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the similar and the dissimilar pair of each triplet, in turn, and which is which."""
    pairs = triplets[:, [0, 1, 0, 2]].reshape(-1, 2)
    return pairs, np.tile([True, False], len(triplets))


def agreement(Z: np.ndarray, triplets: np.ndarray, norm: int = 2) -> float:
    """Return the % of triplets (m, 3) that the mapped rows Z (n, r) order rightly.

    A tie counts as half. ``norm`` is 2 for the Euclidean distance, and 1 for the city-block one.
    """
    anchor, nearer, farther = triplets.T
    near = np.linalg.norm(Z[anchor] - Z[nearer], norm, axis=1)
    far = np.linalg.norm(Z[anchor] - Z[farther], norm, axis=1)
    tied = np.isclose(near, far, rtol=1e-9, atol=0)
    return 100 * float(np.mean(np.where(tied, 0.5, near < far)))
