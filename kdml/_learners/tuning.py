"""What "auto" chooses for every learner: units, a penalty and a shrinkage (chapter 13).

The exact optimum of a learner's loss fits the noise in its training rows. A penalty keeps only the
directions that many triples agree on. Shrinkage then blends that metric with a cautious one, which
keeps every direction and only plays down those in which rows that belong together differ.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from kdml._core.linalg import fix_signs, principal_axes
from kdml._core.parameters import check_number
from kdml._learners.units import evenly, fence, rows_by_class, scale_for_classes, scale_for_pairs
from kdml.paper.metric import blend_with_euclidean, principal_rows, psd_root

# For rows with a total variance of 1. The loss grows with the rows and the penalty does not, so it
# fades as the evidence grows. With very few rows it is lower, or M = 0 would be the optimum.
_PENALTY = 30.0
_PENALTY_PER_ROW = 0.5
SHRINKAGE = 0.65  # less than this costs classes that the fit has not seen
# With classes, many impostors oppose each pull. Triplets are repeated until as many oppose theirs.
_TRIPLETS_PER_PAIR = 20
_PAIRS_PER_ENTRY = 2  # with this many pairs for each entry of M, triplets earn half of the blend

# On a wide table the exact solver's time grows steeply with the rows, so it gets a sample.
_WIDE = 256
_SAMPLE_CELLS = 5_000_000
_LEAST_SAMPLE = 4000
_RUN = 8  # rows are taken in runs of one class, so that small classes keep their targets

# The cautious metric's ridge, in mean eigenvalues of the pairs' scatter. Rows of one class differ
# in ways that may matter to other classes. Rows that a user has matched differ by noise alone.
CLASS_RIDGE = 3.0
MATCH_RIDGE = 1.5
_MAX_VECTORS = 10_000  # a scatter matrix is summed over no more than these
_FILLER = 0.03  # in a narrow map, a learned direction shorter than this gives way to the rows' own


class Tuning(NamedTuple):
    """The settings of one fit."""

    scale: np.ndarray  # (d,) the learner sees X * scale
    penalty: float
    shrinkage: float
    repeats: int = 1  # how many times each triplet counts
    sample: np.ndarray | None = None  # the positions of the rows that are solved for, if not all


def tune_for_classes(X: np.ndarray, y: np.ndarray) -> Tuning:
    """Choose the settings for rows X (n, d) and their class codes y (n,)."""
    return Tuning(scale_for_classes(X, y), _penalty(len(X)), SHRINKAGE, sample=_sample(X, y))


def _sample(X: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Return the positions of a stratified sample of a long and wide table, or else None."""
    n_rows, width = X.shape
    size = max(_LEAST_SAMPLE, _SAMPLE_CELLS // width)
    if width <= _WIDE or n_rows <= size:
        return None
    starts = _RUN * evenly(n_rows // _RUN, size // _RUN)
    return np.sort(rows_by_class(X, y)[starts[:, None] + np.arange(_RUN)], axis=None)


def tune_in_given_units(X: np.ndarray) -> Tuning:
    """Choose the settings for rows X (n, d) whose columns are known to share a unit."""
    return Tuning(np.ones(X.shape[1]), _penalty(len(X)) * float(X.var(axis=0).sum()), SHRINKAGE)


def tune_for_triplets(X: np.ndarray, triplets: np.ndarray) -> Tuning:
    """Choose the settings for rows X (n, d) and triplets (m, 3) of their positions.

    Few triplets on many columns can all be met by a metric that is useless on other rows. So the
    cautious metric's share follows the number of M's entries for each pair.
    """
    pair_keys = np.unique(triplets[:, 0] * len(X) + triplets[:, 1])
    scale = scale_for_pairs(X, np.column_stack(np.divmod(pair_keys, len(X))))
    n_pairs = len(pair_keys)
    pairs_needed = _PAIRS_PER_ENTRY * int(np.count_nonzero(scale)) ** 2
    shrinkage = pairs_needed / (pairs_needed + n_pairs)
    repeats = math.ceil(_TRIPLETS_PER_PAIR * n_pairs / len(triplets))
    return Tuning(scale, _penalty(n_pairs), shrinkage, repeats)


def _penalty(n: int) -> float:
    return min(_PENALTY, _PENALTY_PER_ROW * n)


def check_auto_or_number(name: str, value: Any, high: float = math.inf) -> None:
    """Raise a ValueError unless a parameter is "auto", or a number from 0 to ``high``."""
    if not is_auto(value):
        check_number(f"Unless it is 'auto', {name}", value, 0, high)


def is_auto(value: Any) -> bool:
    """Tell whether a parameter leaves the choice to the fit."""
    return isinstance(value, str) and value == "auto"


def in_scaled_units(L: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return the map that does to ``X * scale`` what L (r, d) does to the varying columns of X."""
    return np.divide(L, scale, out=np.zeros(L.shape), where=scale > 0)


def shrink(
    L: np.ndarray,
    X: np.ndarray,
    pairs: np.ndarray,
    ridge: float,
    shrinkage: float,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return the `principal_rows` of (1 - shrinkage) L'L + shrinkage c P, as many as L has.

    P is the cautious metric: the inverse of the scatter of the pairs' differences, plus a ridge.
    The factor c gives the rows the same total variance under both metrics.

    Parameters
    ----------
    L : ndarray of shape (r, d)
        If it is narrow, P is the Euclidean distance within the span of its rows.
    X : ndarray of shape (n, d)
        The training rows, in the chosen units.
    pairs : ndarray of shape (m, 2)
        Rows that belong together.
    ridge : float
        In mean eigenvalues of the scatter.
    shrinkage : float
    weights : ndarray of shape (m,), optional
        How much each pair counts.
    """
    height, width = L.shape
    if not shrinkage:
        return L
    rows = X[evenly(len(X), _MAX_VECTORS)]
    rows = _without_outliers(rows - np.median(rows, axis=0))
    rows -= rows.mean(axis=0)
    if height < width:
        return _shrink_narrow(L, rows, shrinkage)

    used = evenly(len(pairs), _MAX_VECTORS)
    differences = _without_outliers(X[pairs[used, 0]] - X[pairs[used, 1]])
    if weights is not None:
        differences *= np.sqrt(weights[used, None])
    W = differences.T @ differences
    mean_eigenvalue = np.trace(W) / max(np.count_nonzero(np.ptp(X, axis=0)), 1)
    P = np.linalg.inv(W / (mean_eigenvalue or 1) + ridge * np.eye(width))

    M = L.T @ L
    scatter = rows.T @ rows
    learned_variance = np.vdot(M, scatter)
    c = learned_variance / np.vdot(P, scatter) if learned_variance > 0 else 1.0
    return fix_signs(psd_root((1 - shrinkage) * M + shrinkage * c * P)[::-1])


def _shrink_narrow(L: np.ndarray, rows: np.ndarray, shrinkage: float) -> np.ndarray:
    """Even out the lengths of a narrow L (r, d), given centred rows (n, d).

    A penalty may leave fewer than r directions. Those in which the rows vary most fill the rest.
    """
    variances, axes = principal_axes(rows, len(L))
    filler = _FILLER * np.sqrt(variances / variances.max(initial=0))[:, None] * axes.T
    length = np.linalg.norm(L, 2) or 1
    return blend_with_euclidean(principal_rows(np.r_[L, length * filler], len(L)), rows, shrinkage)


def _without_outliers(vectors: np.ndarray) -> np.ndarray:
    """Shorten the few vectors (m, d) that are far longer than the rest."""
    lengths = np.linalg.norm(vectors, axis=1)
    if not lengths.any():
        return vectors
    limit = fence(lengths)
    return vectors * (limit / np.maximum(lengths, limit))[:, None]
