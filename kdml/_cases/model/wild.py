"""Wild amounts: those so far from all the others that they are probably slips."""

import numpy as np
import pandas as pd

from kdml._table import list_values, warn
from kdml.exceptions import TableWarning

_WILD_RATIO = 5.0  # a wild amount is this many times as far from the median as any tame one
_WILD_SHARE = 0.01  # of the rows, at most; one row may always be wild
_MIN_TAME_VALUES = 10  # fewer distinct amounts cannot show what is usual


def tame_range(amounts: np.ndarray) -> tuple[float, float]:
    """Return the range outside which an amount is wild, whether it is one of these or a later one.

    It is endless if there are too few distinct amounts to tell.
    """
    median = np.median(amounts)
    deviations = np.abs(amounts - median)
    n_suspects = max(1, int(_WILD_SHARE * len(amounts)))
    farthest = np.sort(deviations)[-n_suspects - 1 :]
    before_a_leap = farthest[:-1][farthest[1:] > _WILD_RATIO * farthest[:-1]]
    for last_tame in [*before_a_leap, farthest[-1]]:
        if len(np.unique(amounts[deviations <= last_tame])) >= _MIN_TAME_VALUES:
            reach = _WILD_RATIO * last_tame
            return float(median - reach), float(median + reach)
    return -np.inf, np.inf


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
            f"{list_values(labels[~is_tame])}, far from all the others, so {consequence}."
        )
        warn(TableWarning(finding, "Correct the amount if it is a slip."))
    return is_tame
