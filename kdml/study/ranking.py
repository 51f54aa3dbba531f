"""Mean ranks over many tables, and which methods cannot be told apart (Demšar, 2006)."""

import numpy as np
import pandas as pd
from scipy import stats

from kdml.study.scoring import ERROR
from kdml.study.stats import DIGITS, score_column, table_means


def ranks(folds: pd.DataFrame) -> pd.DataFrame:
    """Rank the methods on each table, and return their mean ranks, best first.

    Parameters
    ----------
    folds : DataFrame
        As `compare` returns it. Every method must have been run on every table.

    Returns
    -------
    DataFrame
        The columns ``method, rank, mean, critical_difference, level_with``, which `plot` can draw.
        The best method on a table has rank 1, and equal methods share their ranks. ``mean`` is
        the mean score. Two methods differ at the 5% level, allowing for all the pairs, if their
        mean ranks are more than the ``critical_difference`` apart (Nemenyi's test).
        ``level_with`` lists the methods that are nearer than that. Ranks depend on which other
        methods take part, so judge a single pair with `versus`.
    """
    score = score_column(folds)
    means = table_means(folds, score)
    n_tables, n_methods = means.shape
    if n_methods < 2:
        raise ValueError(f"Ranks need two methods or more, and there are only {list(means)}.")
    for method, column in means.items():
        if column.isna().any():
            raise ValueError(
                f"{method!r} has no score on the table {column.isna().idxmax()!r}. Ranks need "
                "every method on every table, so leave out the one or the other."
            )
    places = means.round(DIGITS).rank(axis=1, ascending=score == ERROR)
    rank = places.mean().sort_values(kind="stable")
    q = stats.studentized_range.ppf(0.95, n_methods, np.inf)
    critical = q * np.sqrt(n_methods * (n_methods + 1) / (12 * n_tables))
    level_with = [
        [other for other in rank.index[(rank - own).abs() <= critical] if other != method]
        for method, own in rank.items()
    ]
    columns = {"rank": rank, "mean": means.mean()[rank.index], "critical_difference": critical}
    return pd.DataFrame(columns).assign(level_with=level_with).reset_index()
