"""Quick tests of whether columns have to do with a target, for decisions that precede a fit."""

import numpy as np
import pandas as pd
from scipy import special

_BY_CHANCE = 1e-3  # how often a test may find something in a whole table of noise
_NEARLY_ONE = 1 - 1e-9  # keeps a perfect correlation's statistic finite


def ranks_of(table: np.ndarray) -> pd.DataFrame:
    """Return each cell's rank in its column, from 0 to 1, and one half for a gap."""
    return pd.DataFrame(table).rank(pct=True).fillna(0.5)


def explained_shares(ranks: pd.DataFrame, groups: np.ndarray) -> np.ndarray:
    """Return the share of each column's variance that lies between the groups of rows.

    It is 0 where the groups' means differ no more than they could by chance (an F test).
    """
    n_between = len(np.unique(groups)) - 1
    n_within = len(groups) - n_between - 1
    means = ranks.groupby(groups).transform("mean")
    shares = (means.var() / ranks.var()).fillna(0).to_numpy().clip(max=_NEARLY_ONE)
    F = shares / (1 - shares) * n_within / max(n_between, 1)
    is_real = special.fdtrc(n_between, n_within, F) * ranks.shape[1] < _BY_CHANCE
    return np.where(is_real, shares, 0)


def follows_order(values: pd.DataFrame) -> bool:
    """Tell whether any column rises or falls down the rows, or is alike in neighbouring rows."""
    values = values.loc[:, values.var() > 0].reset_index(drop=True)
    trend = values.corrwith(values.index.to_series()).abs()
    likeness = 1 - values.diff().pow(2).mean() / (2 * values.var())  # von Neumann's ratio
    correlation = np.clip(np.r_[0, trend, likeness].max(), 0, _NEARLY_ONE)
    z = np.arctanh(correlation) * np.sqrt(len(values) - 3)
    return bool(special.ndtr(-z) * values.shape[1] < _BY_CHANCE and values.shape[1])
