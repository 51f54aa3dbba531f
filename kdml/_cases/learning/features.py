"""A fold's features: each column's densities, beside its `ColumnBasis` (notebook guide/classifier).

phi_S (equation 8) has one number for each class, but a column moves them along only a few
directions. Each such direction is called a *contrast*, and gives one feature. A gap is a value
with densities of its own. For amounts, the classes are bands of the amount.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from kdml._cases.learning.basis import ColumnBasis, Kind
from kdml._cases.model.curves import Curves, Knots
from kdml._core.linalg import principal_axes
from kdml.paper.densities import class_shares, feature_map

_MAX_CONTRASTS = 12
_ALL_CONTRASTS = 4096  # a wide table of many classes shares these out, to bound its memory
_FAINT_SHARE = 0.02  # a contrast with under this share of the first one's variance is dropped
_NO_VARIANCE = 1e-12  # less than this is rounding
_NO_SKILL = 1e-6  # likewise


class Features(NamedTuple):
    """A fold's features."""

    curves: Curves
    kinds: np.ndarray  # (n_features,)
    is_linear: np.ndarray  # (n_features,) False for densities that other features can make
    train: np.ndarray  # (n_rows, n_features) of the fold's training rows, in single precision


def fold_features(
    bases: list[ColumnBasis],
    knots: Knots,
    table: np.ndarray,
    strata: np.ndarray,
    max_cells: int,
    kinds: Collection[Kind],
) -> Features:
    """Estimate the densities from a fold's training rows, and put them before the other features.

    Parameters
    ----------
    bases : list of n_columns ColumnBasis
    knots : Knots
    table : ndarray of shape (n_rows, n_columns)
        The fold's encoded training rows, in a random order.
    strata : ndarray of shape (n_rows,)
        Their class codes.
    max_cells : int
        Most numbers in `Features.train`, which holds the first rows only if it must.
    kinds : collection of Kind
        The kinds to keep.
    """
    located = knots.locate_by_column(table)
    indicators = sparse.csr_array((np.ones(len(strata)), (np.arange(len(strata)), strata)))
    prior = np.bincount(strata) / len(strata)
    n_contrasts = int(np.clip(_ALL_CONTRASTS // len(bases), 1, _MAX_CONTRASTS))
    densities = [
        _densities(basis, (at.T @ indicators).toarray(), prior, n_contrasts)
        for basis, at in zip(bases, located, strict=True)
    ]
    # All densities share one scale, so a column that says little about the class stays small.
    variance = sum(each.variance for each in densities)
    n_varying = sum(len(basis.kinds) > 0 for basis in bases)
    scale = math.sqrt(n_varying / variance) if variance else 1.0

    blocks = []
    block_kinds = []
    for basis, density in zip(bases, densities, strict=True):
        own_kinds = np.r_[np.full(density.block.shape[1], Kind.DENSITY), basis.kinds]
        is_kept = np.isin(own_kinds, list(kinds))
        blocks.append(np.c_[scale * density.block, basis.block][:, is_kept])
        block_kinds.append(own_kinds[is_kept])
    curves = Curves(knots, tuple(blocks))
    all_kinds = np.concatenate(block_kinds)
    owners = curves.feature_columns

    n_rows = min(len(table), max_cells // max(len(owners), 1))
    train = np.empty((n_rows, len(owners)), np.float32)
    is_linear = all_kinds != Kind.DENSITY
    for d, start in enumerate(np.searchsorted(owners, np.arange(len(bases)))):
        train[:, start : start + blocks[d].shape[1]] = located[d][:n_rows] @ blocks[d]
        if bases[d].has_many_levels and Kind.DENSITY in kinds:
            own = slice(start, start + densities[d].block.shape[1])
            earlier = _from_earlier_rows(table[:n_rows, d], strata[:n_rows], prior, densities[d])
            train[:, own] = scale * earlier
            is_linear[own] = True
    return Features(curves, all_kinds, is_linear, train)


def reliability(counts: np.ndarray, sums: np.ndarray, prior: np.ndarray) -> float:
    """Return the share of a column's skill that survives leave-one-out, from 0 to 1.

    Skill is the probability that the densities give to the rows' own classes, above what the
    class frequencies give. A row counts in its own estimate, so even noise and IDs show skill on
    the training rows. Once each row is left out of its own estimate they show none.

    Parameters
    ----------
    counts, sums : ndarrays of shape (n_nodes, n_classes)
        The rows of each class at each node, and their kernel sums.
    prior : ndarray of shape (n_classes,)
    """
    total = sums.sum(axis=1, keepdims=True).clip(1)
    chance = (counts @ prior).sum()
    in_sample = (counts * class_shares(sums, prior)).sum() - chance
    leave_one_out = (counts * (sums - 1 + prior) / total).sum() - chance
    if min(leave_one_out, in_sample) <= _NO_SKILL:
        return 0.0
    return float(min(leave_one_out / in_sample, 1))


class _Densities(NamedTuple):
    block: np.ndarray  # (n_nodes, n_contrasts) the features at each node
    mean: np.ndarray  # (n_classes,) of phi_S
    contrasts: np.ndarray  # (n_classes, n_contrasts) times the column's reliability
    variance: float


def _densities(
    basis: ColumnBasis, counts: np.ndarray, prior: np.ndarray, n_contrasts: int
) -> _Densities:
    """Return a column's phi_S along its contrasts, from class counts (n_nodes, n_classes)."""
    sums = basis.smooth(counts)
    S = feature_map(class_shares(sums, prior), "S")
    shares = counts.sum(axis=1) / max(counts.sum(), 1)
    mean = shares @ S
    centred = (S - mean) * sums.any(axis=1, keepdims=True)
    variances, axes = principal_axes(centred * np.sqrt(shares)[:, None], n_contrasts)
    keep = variances > max(_FAINT_SHARE * variances.max(initial=0), _NO_VARIANCE)
    trust = reliability(counts, sums, prior)
    variance = variances[keep].sum()
    if basis.has_many_levels:  # or an ID, whose features are erased, would set the common scale
        variance *= trust**2
    contrasts = trust * axes[:, keep]
    return _Densities(centred @ contrasts, mean, contrasts, variance)


def _from_earlier_rows(
    levels: np.ndarray, strata: np.ndarray, prior: np.ndarray, densities: _Densities
) -> np.ndarray:
    """Return each row's density features, estimated from the rows of its level that precede it.

    A level with few rows would otherwise give each row's class away. So would leaving out only
    the row itself, since the estimate then falls when the row is of that class. These are the
    ordered statistics of Prokhorenkova and others (2018).
    """
    features = np.zeros((len(levels), densities.contrasts.shape[1]))
    groups = pd.factorize(levels, use_na_sentinel=False)[0]
    n_earlier = pd.Series(groups).groupby(groups).cumcount().to_numpy()
    for code, contrast in enumerate(densities.contrasts):
        is_class = strata == code
        earlier = pd.Series(is_class).groupby(groups).cumsum().to_numpy() - is_class
        S = np.sqrt((earlier + prior[code]) / (n_earlier + 1))
        features += np.outer(S - densities.mean[code], contrast)
    return features
