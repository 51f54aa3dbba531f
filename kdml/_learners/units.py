"""Choose the columns' units from the training rows (chapter 13).

Columns are standardised, and then weighted by how much each says about which rows belong together.
Columns that share a unit, such as pixels or principal components, stay in proportion as they are.
Either way the rows end with a total variance of 1, so that one penalty suits every table.
"""

import math

import numpy as np

from kdml.paper.metric import distance_blocks
from kdml.paper.problem import distinct_rows
from kdml.paper.ties import neighbor_shares

# The choice looks at so few rows that it costs less than the fit which follows.
_MAX_ROWS = 2000
_MAX_ANCHORS = 256  # the rows whose neighbours are found
_ROUNDING = 1e-14  # a column that varies by a smaller share of its values is constant
_FENCE = 5  # a deviation counts as no more than this many times the 90th percentile
_TWO_VALUED_UNIT = 0.8  # of the range; a rare 0/1 column would be inflated by its small spread

# Whether the columns share a unit.
_EVEN = 1.5  # units within this ratio of each other are as good as standardised
_PURITY_NEIGHBOURS = 5
_MANY_COLUMNS = 8  # arbitrary units leave most of the variance to fewer columns than this
_CHANCE = 1.25  # independent columns have a mean squared correlation of about 1 / n_rows
# The given units are kept if their neighbourhoods are purer by this many standard errors.
_EVIDENCE = 3
_EVIDENCE_IF_SHARED = -1  # for columns that look like pixels or principal components

# How much each column says.
_RELIEF_NEIGHBOURS = 10
_FLOOR = 0.4  # each column gains this share of the mean relevance, as it may matter with others


def scale_for_classes(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return a multiplier for each column of X (n_rows, n_columns), given class codes y."""
    varies = varying_columns(X)
    rows = rows_by_class(X, y)[evenly(len(X), _MAX_ROWS)]
    sample = _winsorise(X[rows][:, varies])
    y = np.unique(y[rows], return_inverse=True)[1]
    anchors = evenly(len(sample), _MAX_ANCHORS)
    together = y[anchors, None] == y

    units = _standard_units(sample, np.ptp(X, axis=0)[varies])
    D2 = _distances(sample / units, anchors)
    if _share_a_unit(sample, units, anchors, together, D2):
        return _normalise(np.ones(len(units)), sample, varies)
    explained = _between_class_variance(sample, y) + _relief(sample, anchors, together, D2)
    chance = y.max() / (len(y) - 1)  # the share that class means explain in a column of noise
    return _normalise(_weights(explained, sample, chance) / units, sample, varies)


def scale_for_pairs(X: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return a multiplier for each column of X, given pairs (m, 2) of rows that belong together.

    Neighbours are sought among all the sampled rows. A user's own negatives are often those that
    the given units get wrong, and would flatter any change.
    """
    varies = varying_columns(X)
    pairs = np.unique(pairs, axis=0)
    pairs = pairs[evenly(len(pairs), _MAX_ROWS // 4)]
    rows = np.union1d(pairs, evenly(len(X), _MAX_ROWS // 2))
    sample = _winsorise(X[rows][:, varies])
    units = _standard_units(sample, np.ptp(X, axis=0)[varies])
    if not len(pairs):
        return _normalise(1 / units, sample, varies)
    i, j = np.searchsorted(rows, pairs).T
    anchors, place = np.unique(i, return_inverse=True)
    together = np.zeros((len(anchors), len(rows)), dtype=bool)
    together[place, j] = True

    if _share_a_unit(sample, units, anchors, together, _distances(sample / units, anchors)):
        return _normalise(np.ones(len(units)), sample, varies)
    within_pairs = np.square(sample[i] - sample[j]).mean(axis=0) / 2
    explained = (sample.var(axis=0) - within_pairs).clip(0)
    chance = 1 / math.sqrt(len(pairs))  # the standard error of a correlation
    return _normalise(_weights(explained, sample, chance) / units, sample, varies)


def varying_columns(X: np.ndarray) -> np.ndarray:
    """Tell which columns of X vary by more than rounding, and refuse a table in which none does."""
    varies = np.ptp(X, axis=0) > _ROUNDING * np.abs(X[0])
    if not varies.any():
        raise ValueError("Every column is constant, so no distance can tell the rows apart.")
    return varies


def rows_by_class(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the rows' positions class by class, in an order that ignores the table's own."""
    first, copies = distinct_rows(X, y)
    return np.repeat(first, copies.astype(int))


def evenly(n: int, most: int) -> np.ndarray:
    """Return up to ``most`` evenly spaced positions among n."""
    size = min(n, most)
    return np.arange(size) * n // max(size, 1)


def fence(sizes: np.ndarray) -> np.ndarray:
    """Return the size beyond which a value is an outlier, for each column of sizes (n, ...) >= 0.

    Zeros are left out, or a column that is mostly zeros would have nothing else.
    """
    n_zeros = np.sum(sizes == 0, axis=0)
    place = n_zeros + 9 * (len(sizes) - 1 - n_zeros) // 10
    return _FENCE * np.take_along_axis(np.sort(sizes, axis=0), place[None], axis=0)[0]


def _winsorise(X: np.ndarray) -> np.ndarray:
    """Centre the columns, and pull outliers in, so that one wild value cannot set a unit."""
    deviations = X - np.sort(X, axis=0)[len(X) // 2]
    limit = fence(np.abs(deviations))
    clipped = deviations.clip(-limit, limit)
    return clipped - clipped.mean(axis=0)


def _standard_units(sample: np.ndarray, table_range: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation, or most of its range if it has only two values."""
    low = sample.min(axis=0)
    high = sample.max(axis=0)
    two_valued = ((sample == low) | (sample == high)).all(axis=0)
    extent = np.where(high > low, high - low, table_range)
    return np.where(two_valued, _TWO_VALUED_UNIT * extent, sample.std(axis=0))


def _distances(sample: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Return the squared distances from the anchors to the rows, with none to an anchor itself."""
    D2 = np.vstack([block for _, block in distance_blocks(sample[anchors], sample)])
    D2[np.arange(len(anchors)), anchors] = np.inf
    return D2


def _share_a_unit(
    sample: np.ndarray, units: np.ndarray, anchors: np.ndarray, together: np.ndarray, D2: np.ndarray
) -> bool:
    """Tell whether the columns as given make better neighbourhoods than standardised ones.

    Parameters
    ----------
    sample : ndarray of shape (n, d)
    units : ndarray of shape (d,)
        What standardises the columns.
    anchors : ndarray of shape (m,)
        Positions in the sample.
    together, D2 : ndarray of shape (m, n)
        Whether each anchor belongs with each row, and their squared distance once standardised.
    """
    if units.max() <= _EVEN * units.min() or not sample.any():
        return False
    k = min(_PURITY_NEIGHBOURS, len(sample) - 1)
    as_given = neighbor_shares(_distances(sample, anchors), k)
    gain = np.sum((as_given - neighbor_shares(D2, k)) * together, axis=1)
    standard_error = gain.std() / math.sqrt(len(gain))
    if gain.mean() > _EVIDENCE * standard_error:
        return True
    return bool(gain.mean() >= _EVIDENCE_IF_SHARED * standard_error and _look_alike(sample))


def _look_alike(sample: np.ndarray) -> bool:
    """Tell whether many columns share the variance, like pixels, or none is correlated."""
    variances = sample.var(axis=0)
    shares = variances / variances.sum()
    if 1 / np.square(shares).sum() >= _MANY_COLUMNS:
        return True
    if len(shares) < 3 or not variances.all():
        return False
    correlations = np.corrcoef(sample.T)[np.triu_indices(len(shares), 1)]
    has_indicators = (np.count_nonzero(np.diff(np.sort(sample, axis=0), axis=0), axis=0) < 2).any()
    return not has_indicators and np.square(correlations).mean() < _CHANCE / len(sample)


def _between_class_variance(sample: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the variance of each centred column that the class means account for."""
    members = (y == np.arange(y.max() + 1)[:, None]).astype(float)
    return (1 / members.sum(axis=1)) @ np.square(members @ sample) / len(y)


def _relief(
    sample: np.ndarray, anchors: np.ndarray, together: np.ndarray, D2: np.ndarray
) -> np.ndarray:
    """Return how much more each column varies towards near impostors than near classmates.

    This is the idea of Relief (Kira and Rendell, 1992). Unlike class means, it sees columns that
    matter only together, as in XOR. The arguments are those of `_share_a_unit`.
    """
    k = min(_RELIEF_NEIGHBOURS, len(sample) - 1)
    hits = neighbor_shares(np.where(together, D2, np.inf), k)
    misses = neighbor_shares(np.where(together, np.inf, D2), k)
    n_hits = hits.sum(axis=1, keepdims=True)
    n_misses = misses.sum(axis=1, keepdims=True)
    has_both = (n_hits > 0) & (n_misses > 0)
    W = has_both * (misses / n_misses.clip(1) - hits / n_hits.clip(1))
    # The sum of W_ij (x_i - x_j)^2. Each row of W adds up to zero, so x_i^2 drops out.
    excess = W.sum(axis=0) @ np.square(sample) - 2 * np.sum(sample[anchors] * (W @ sample), axis=0)
    return excess.clip(0) / (2 * len(anchors))


def _weights(explained: np.ndarray, sample: np.ndarray, chance: float) -> np.ndarray:
    """Return each standardised column's weight, from the part of its variance that is explained."""
    variances = sample.var(axis=0)
    relevance = np.divide(explained, variances, out=np.zeros(len(variances)), where=variances > 0)
    return np.sqrt(relevance + _FLOOR * relevance.mean() + max(chance, 1 / len(sample)))


def _normalise(weights: np.ndarray, sample: np.ndarray, varies: np.ndarray) -> np.ndarray:
    """Scale the varying columns' weights to a total variance of 1, and give the others none."""
    scale = np.zeros(len(varies))
    scale[varies] = weights / (np.linalg.norm(weights * sample.std(axis=0)) or 1)
    return scale
