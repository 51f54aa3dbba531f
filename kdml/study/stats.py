"""Means, and paired comparisons on one table and across tables.

A claim about tables in general takes the table as its unit. Within a table, folds share training
rows, so their errors are correlated and a plain t test is far too sure of itself. Nadeau and Bengio
(2003) replace the variance of a mean of J differences, s^2 / J, with
s^2 (1 / J + n_test / n_train).
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from kdml.study.scoring import ERROR
from kdml.study.splits import parse_protocol

ALL_TABLES = "all tables"
DIGITS = 5  # scores that agree to this many decimals are equal, as stored ones are rounded


class Difference(NamedTuple):
    """A mean difference, its 95% interval, and the two-sided p-value against no difference."""

    difference: float
    low: float
    high: float
    p: float

    def __str__(self) -> str:
        # An end that rounds to zero keeps its sign, which says whether the interval covers zero.
        return f"{self.difference:+z.1f} [{self.low:+.1f}, {self.high:+.1f}]"


class _Mean(NamedTuple):
    """A mean difference, with the variance and degrees of freedom of that estimate."""

    value: float
    variance: float
    dof: float


def score_column(folds: pd.DataFrame) -> str:
    """Return the name of the score in some folds: "error", or else the first after ``fold``."""
    return ERROR if ERROR in folds else folds.columns[folds.columns.get_loc("fold") + 1]


def summarise(folds: pd.DataFrame, value: str | None = None) -> pd.DataFrame:
    """Return each method's mean score on each table, with its standard deviation.

    Parameters
    ----------
    folds : DataFrame
        As `compare` returns it. If it has a column ``protocol``, so has the result.
    value : str or None
        The column to summarise, if it is not the score.

    Returns
    -------
    DataFrame
        The columns ``dataset, method, mean, sd``. `sd` is the sample standard deviation between
        the folds of one cross-validation, as papers print it, pooled over the repeats. With one
        fold to a repeat, it is taken between the repeats.
    """
    value = value or score_column(folds)
    names = [name for name in ("protocol", "dataset", "method") if name in folds]
    rows = []
    for keys, group in folds.groupby(names, sort=False):
        within = group.groupby("repeat")[value].var().mean()
        variance = group[value].var() if np.isnan(within) else within
        rows.append((*keys, group[value].mean(), np.sqrt(variance)))
    return pd.DataFrame(rows, columns=[*names, "mean", "sd"])


def versus(folds: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Return each method's score minus a baseline's, paired fold by fold.

    Parameters
    ----------
    folds : DataFrame
        As `compare` returns it.
    baseline : str
        One of its methods.

    Returns
    -------
    DataFrame
        The columns ``method, dataset, difference, low, high, p, wins, losses``. A negative
        difference in error favours the method, as does a positive one in any other score. ``low``
        and ``high`` bound its 95% interval, and ``p`` is not adjusted for the number of lines.

        Each method has a line for each table that it shares with the baseline. Its interval allows
        for overlapping folds (Nadeau and Bengio, 2003), and it counts the folds won and lost. Then
        comes the line "all tables", whose unit is the table: a t test of the tables' means, and
        the tables won and lost. With only one table, it repeats that table's line.
    """
    names = folds["method"].unique().tolist()
    if baseline not in names:
        raise ValueError(
            f"There are no folds of {baseline!r}, only of {names}. To include Table 2's methods, "
            "call compare(methods() | mine)."
        )
    tables = {name: set(group["dataset"]) for name, group in folds.groupby("method", sort=False)}
    score = score_column(folds)
    rows = []
    for name in names:
        shared = folds[folds["dataset"].isin(tables[name] & tables[baseline])]
        if name == baseline or shared.empty:
            continue
        paired = _paired(shared, name, baseline, score)
        for table, (differences, test_share) in paired.items():
            line = (*corrected_t(differences, test_share), *wins_and_losses(differences, score))
            rows.append((name, table, *line))
        if len(paired) > 1:
            means = [differences.mean() for differences, _ in paired.values()]
            line = (*t_test(means), *wins_and_losses(means, score))
        rows.append((name, ALL_TABLES, *line))
    return pd.DataFrame(rows, columns=["method", "dataset", *Difference._fields, "wins", "losses"])


def table_means(folds: pd.DataFrame, value: str = ERROR) -> pd.DataFrame:
    """Return the mean scores of one protocol, with a row for each table and a column per method."""
    if "protocol" in folds and (folds.groupby("dataset")["protocol"].nunique() > 1).any():
        raise ValueError("The folds mix several protocols. Select one.")
    means = folds.groupby(["dataset", "method"], observed=True)[value].mean().unstack()
    return means.loc[folds["dataset"].unique(), folds["method"].unique()]


def wins_and_losses(differences: ArrayLike, score: str = ERROR) -> tuple[int, int]:
    """Count the differences in a score that favour the first method, and the second."""
    gains = np.round(np.asarray(differences), DIGITS) * (-1 if score == ERROR else 1)
    return int(np.sum(gains > 0)), int(np.sum(gains < 0))


def t_test(differences: ArrayLike) -> Difference:
    """Judge independent paired differences, such as one from each table."""
    return corrected_t(differences, test_share=0)


def across_tables(folds: pd.DataFrame, a: str, b: str, value: str = ERROR) -> Difference:
    """Return method `a` minus method `b` on tables in general, of which these are a sample."""
    return t_test([differences.mean() for differences, _ in _paired(folds, a, b, value).values()])


def corrected_t(differences: ArrayLike, test_share: float) -> Difference:
    """Judge the paired differences of splits that each test on `test_share` of the rows."""
    return _t_test(_corrected_mean(differences, test_share))


def difference_by_table(folds: pd.DataFrame, a: str, b: str, value: str = ERROR) -> pd.DataFrame:
    """Return method `a` minus method `b` on each table, for the folds of one protocol.

    The index is the table, and the columns are those of `Difference`.
    """
    means = _paired_means(folds, a, b, value)
    index = pd.Index(list(means), name="dataset")
    return pd.DataFrame([_t_test(mean) for mean in means.values()], index=index)


def mean_difference(folds: pd.DataFrame, a: str, b: str, value: str = ERROR) -> Difference:
    """Return method `a` minus method `b`, averaged over the tables.

    The interval speaks of these tables, taken as independent, and not of tables in general:
    `across_tables` does that.
    """
    means, variances, dofs = np.array(list(_paired_means(folds, a, b, value).values())).T
    total = variances.sum()
    # Welch and Satterthwaite's degrees of freedom for a sum of variances.
    dof = total**2 / np.sum(variances**2 / dofs) if total > 0 else dofs.sum()
    return _t_test(_Mean(means.mean(), total / len(means) ** 2, dof))


def holm(p: ArrayLike) -> np.ndarray:
    """Adjust p-values for having been looked at together (Holm, 1979).

    >>> holm([0.04, 0.01, 0.03]).round(2).tolist()
    [0.06, 0.03, 0.06]
    """
    p = np.asarray(p, dtype=float)
    order = np.argsort(p)
    tests_left = np.arange(len(p), 0, -1)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * tests_left)
    return np.minimum(adjusted, 1)


def _paired_means(folds: pd.DataFrame, a: str, b: str, value: str) -> dict[str, _Mean]:
    """Return, for each table, the mean of `a` minus `b` over the folds that they share."""
    paired = _paired(folds, a, b, value)
    return {table: _corrected_mean(*pair) for table, pair in paired.items()}


def _paired(folds: pd.DataFrame, a: str, b: str, value: str) -> dict[str, tuple[np.ndarray, float]]:
    """Return, for each table, `a` minus `b` on each fold, and the share of rows in a fold."""
    folds = folds[folds["method"].isin([a, b])]
    missing = {a, b} - set(folds["method"])
    if missing:
        raise ValueError(f"There are no folds of {sorted(missing)}.")
    paired = {}
    for name, group in folds.groupby("dataset", sort=False):
        test_share = _test_share(str(name), group)
        by_method = group.pivot(index=["repeat", "fold"], columns="method", values=value)
        by_method = by_method.reindex(columns=list({a, b}))
        if by_method.isna().any(axis=None):
            raise ValueError(f"{a} and {b} were not run on the same folds of {name}.")
        differences = (by_method[a] - by_method[b]).to_numpy()
        paired[str(name)] = np.where(differences.round(DIGITS), differences, 0.0), test_share
    return paired


def _test_share(table: str, folds: pd.DataFrame) -> float:
    """Return the share of a table's rows that each of its folds tests on."""
    if "protocol" not in folds:
        return 1 / (folds["fold"].max() + 1)
    protocols = list(folds["protocol"].unique())
    if len(protocols) > 1:
        raise ValueError(f"The folds of {table} mix the protocols {protocols}. Select one.")
    _, share = parse_protocol(protocols[0])
    return share


def _corrected_mean(differences: ArrayLike, test_share: float) -> _Mean:
    differences = np.asarray(differences, dtype=float)
    n_splits = len(differences)
    if n_splits < 2:
        raise ValueError(f"An interval needs at least 2 splits, not {n_splits}.")
    test_per_train = test_share / (1 - test_share)
    variance = differences.var(ddof=1) * (1 / n_splits + test_per_train)
    return _Mean(differences.mean(), variance, n_splits - 1)


def _t_test(mean: _Mean) -> Difference:
    standard_error = np.sqrt(mean.variance)
    half_width = stats.t.ppf(0.975, mean.dof) * standard_error
    if standard_error > 0:
        p = 2 * stats.t.sf(abs(mean.value) / standard_error, mean.dof)
    else:  # every fold gave the same difference
        p = 1.0 if mean.value == 0 else 0.0
    low = mean.value - half_width
    high = mean.value + half_width
    return Difference(float(mean.value), float(low), float(high), float(p))
