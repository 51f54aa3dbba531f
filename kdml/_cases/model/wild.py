"""Wild amounts: those that lie far from all the others, though no column says why."""

import numpy as np
import pandas as pd
from scipy.stats import hypergeom
from sklearn.tree import DecisionTreeClassifier

from kdml._table import list_values, warn
from kdml.exceptions import TableWarning

_WILD_RATIO = 5.0  # a wild amount is this many times as far from the median as any tame one
_WILD_SHARE = 0.01  # of the rows, at most; one row may always be wild
_MIN_TAME_VALUES = 10  # fewer distinct amounts cannot show what is usual
_MAX_CONDITIONS = 3  # that describe a segment, as in "in the north, and over 500 units"
_MAX_CHANCE = 0.01  # that slips would fall into one segment
_MAX_ORDINARY_ROWS = 50_000
_MIN_CORRELATION = 0.3
_HEADROOM = 1.5  # an explained amount may grow by this much before it meets a slip


def tame_range(
    amounts: np.ndarray, table: np.ndarray, categorical: np.ndarray
) -> tuple[float, float]:
    """Return the range outside which an amount is wild, whether it is one of these or a later one.

    The range takes in the far amounts that the encoded `table` explains, such as a luxury
    segment's. It is endless if there are too few distinct amounts to tell.
    """
    median = np.median(amounts)
    deviations = np.abs(amounts - median)
    last_tame = _last_before_a_leap(amounts, deviations)
    if last_tame == np.inf:
        return -np.inf, np.inf
    is_far = deviations > last_tame
    is_explained = np.zeros(len(amounts), bool)
    if is_far.any():
        is_explained = _in_a_segment(table, categorical, is_far)
        is_explained |= _as_far_in_a_column(table[:, ~categorical], amounts, is_far)

    limits = []
    for side in (-1, 1):
        outward = side * (amounts - median)
        farthest = outward[is_explained].max(initial=last_tame)
        slips = outward[is_far & (outward > _HEADROOM**2 * farthest)]
        reach = min(_WILD_RATIO * farthest, slips.min(initial=np.inf) / _HEADROOM)
        # Rounded outward to two digits, so that the limit gives no case's amount away.
        step = 10 ** np.floor(np.log10(reach) - 1)
        limits.append(float(side * step * np.ceil((side * median + reach) / step)))
    return limits[0], limits[1]


def _last_before_a_leap(amounts: np.ndarray, deviations: np.ndarray) -> float:
    """Return the largest deviation from the median that is not among a few far larger ones."""
    n_suspects = max(1, int(_WILD_SHARE * len(amounts)))
    farthest = np.sort(deviations)[-n_suspects - 1 :]
    before_a_leap = farthest[:-1][farthest[1:] > _WILD_RATIO * farthest[:-1]]
    for last_tame in [*before_a_leap, farthest[-1]]:
        if len(np.unique(amounts[deviations <= last_tame])) >= _MIN_TAME_VALUES:
            return float(last_tame)
    return np.inf


def _in_a_segment(table: np.ndarray, categorical: np.ndarray, is_far: np.ndarray) -> np.ndarray:
    """Tell which far rows share a few conditions that most other rows fail, beyond any chance."""
    stride = 1 + len(table) // _MAX_ORDINARY_ROWS
    rows = np.flatnonzero(is_far | (np.arange(len(table)) % stride == 0))
    far = is_far[rows]
    blocks = []
    for x, is_categorical in zip(table[rows].T, categorical, strict=True):
        levels, sizes = np.unique(x[far], return_counts=True)
        block = x[:, None] == levels[sizes > 1] if is_categorical else pd.Series(x).rank().fillna(0)
        blocks.append(np.c_[block, np.isnan(x)])
    X = np.hstack(blocks, dtype=np.float32)
    tree = DecisionTreeClassifier(criterion="entropy", max_depth=_MAX_CONDITIONS, random_state=0)
    leaf = tree.fit(X, far).apply(X)

    n_rows = np.bincount(leaf)[leaf[far]]
    n_far = np.bincount(leaf, far)[leaf[far]]
    n_conditions = tree.decision_path(X[far]).sum(axis=1).A1 - 1
    # Each condition chooses a column and a side, and each after the first a place to cut as well.
    n_segments = (2.0 * X.shape[1] * len(rows)) ** n_conditions / len(rows)
    chance = n_segments * hypergeom.sf(n_far - 1, len(rows), far.sum(), n_rows)
    is_explained = is_far.copy()
    is_explained[is_far] = (n_far > 1) & (2 * n_far >= n_rows) & (chance < _MAX_CHANCE)
    return is_explained


def _as_far_in_a_column(numbers: np.ndarray, amounts: np.ndarray, is_far: np.ndarray) -> np.ndarray:
    """Tell which far rows are as far out in a column that moves other amounts that way."""
    is_explained = np.zeros(len(amounts), bool)
    direction = np.sign(amounts - np.median(amounts))
    for x in numbers.T:
        usual = pd.Series(x[~is_far])
        outward = x - usual.median()
        is_out = is_far & (np.abs(outward) > _WILD_RATIO * (usual - usual.median()).abs().max())
        if is_out.any() and usual.nunique() > 1:
            correlation = usual.corr(pd.Series(amounts[~is_far]), method="spearman")
            is_explained |= is_out & (correlation * np.sign(outward) * direction > _MIN_CORRELATION)
    return is_explained


def within(amounts: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """Return a mask of the amounts that lie in a `tame_range`."""
    low, high = limits
    return (low <= amounts) & (amounts <= high)


def check_tame(
    amounts: np.ndarray, labels: pd.Index, limits: tuple[float, float], consequence: str
) -> np.ndarray:
    """Do as `within` does, and warn of the wild amounts by their row labels."""
    is_tame = within(amounts, limits)
    if not is_tame.all():
        finding = (
            f"The amount is {list_values(amounts[~is_tame])} in row(s) "
            f"{list_values(labels[~is_tame])}, far from all the others, and no column says why, "
            f"so {consequence}."
        )
        warn(TableWarning(finding, "Correct the amount if it is a slip."))
    return is_tame
