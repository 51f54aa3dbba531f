"""Pictures of a comparison: a panel for each table, or the mean ranks over many."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kdml.study.ranking import ranks
from kdml.study.scoring import ERROR
from kdml.study.stats import ALL_TABLES, score_column, summarise

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANELS_IN_A_ROW = 4
_MAX_TABLES = 19  # with their mean, these fill five rows of panels


def plot(folds: pd.DataFrame) -> "Figure":
    """Draw each method's mean score on each table, or the methods' mean ranks.

    Parameters
    ----------
    folds : DataFrame
        As `compare` returns it, or as `ranks` does.

    Returns
    -------
    matplotlib.figure.Figure
        Folds get a panel for each table, in which a bar reaches one standard deviation between
        folds to each side. A last panel has the mean of each method that was run on every table.
        Ranks, and the folds of 20 tables or more, get a critical-difference diagram. There, a bar
        joins each group of methods that cannot be told apart.
    """
    if "critical_difference" in folds:
        return _draw_ranks(folds)
    if folds["dataset"].nunique() > _MAX_TABLES and folds["method"].nunique() > 1:
        return _draw_ranks(ranks(folds))
    return _draw_panels(folds)


def _draw_ranks(ranked: pd.DataFrame) -> "Figure":
    import matplotlib.pyplot as plt

    ranked = ranked.sort_values("rank", kind="stable")
    rank = ranked["rank"].to_numpy()
    critical = ranked["critical_difference"].iloc[0]
    figure, ax = plt.subplots(figsize=(7.5, 1.4 + 0.24 * len(rank)), layout="constrained")
    positions = range(len(rank))
    ax.plot(rank, positions, "o", markersize=5)
    ax.set_yticks(positions, map(str, ranked["method"]), parse_math=False)
    for position, value in enumerate(rank):
        ax.annotate(f"{value:.1f}", (value, position), (5, -3), textcoords="offset points", size=8)
    ax.plot([1, 1 + critical], [-1, -1], "k|-")
    label = f"critical difference, {critical:.1f}"
    ax.annotate(label, (1, -1), (0, 5), textcoords="offset points", size=8)

    # Each method and all that follow within the critical difference form a group. A group that
    # ends where the one before it does lies within that one.
    ends = np.searchsorted(rank, rank + critical, side="right") - 1
    starts = np.flatnonzero((np.diff(ends, prepend=-1) > 0) & (ends > positions))
    bars = ax.inset_axes((1.01, 0, 0.02 * (len(starts) + 1), 1), sharey=ax)
    bars.vlines(range(len(starts)), starts - 0.2, ends[starts] + 0.2, color="k", linewidth=2.5)
    bars.set_xlim(-1, len(starts))
    bars.set_axis_off()
    ax.set_ylim(len(rank) - 0.5, -2.2)
    ax.margins(x=0.08)
    ax.set_xlabel("mean rank (1 is best); a bar joins methods that cannot be told apart")
    ax.grid(axis="y", alpha=0.2)
    return figure


def _draw_panels(folds: pd.DataFrame) -> "Figure":
    import matplotlib.pyplot as plt  # slow to import, and the workers of a comparison never draw

    score = score_column(folds)
    summary = summarise(folds)
    methods = summary["method"].unique()
    tables = summary["dataset"].unique()
    if summary.duplicated(["dataset", "method"]).any():
        raise ValueError("The folds mix several protocols. Select one.")
    means = summary.pivot(index="method", columns="dataset", values="mean").reindex(methods)
    sds = summary.pivot(index="method", columns="dataset", values="sd").reindex(methods)
    panels = [(str(name), means[name], sds[name]) for name in tables]
    if len(tables) > 1:
        panels.append((ALL_TABLES, means.mean(axis=1, skipna=False), None))

    n_columns = min(len(panels), _PANELS_IN_A_ROW)
    n_rows = math.ceil(len(panels) / n_columns)
    inches = (2.5 + 2.2 * n_columns, 0.4 + n_rows * (0.7 + 0.24 * len(methods)))
    figure, axes = plt.subplots(
        n_rows, n_columns, figsize=inches, sharey=True, squeeze=False, layout="constrained"
    )
    positions = range(len(methods))
    for ax, (title, mean, sd) in zip(axes.flat, panels, strict=False):
        ax.errorbar(mean, positions, xerr=sd, fmt="o", markersize=4.5, elinewidth=0.8)
        ax.set_title(title, parse_math=False)
        ax.set_yticks(positions, map(str, methods), parse_math=False)
        ax.set_ylim(len(methods) - 0.5, -0.5)
        ax.grid(axis="y", alpha=0.2)
    for ax in axes.flat[len(panels) - n_columns : len(panels)]:  # the lowest of each column
        ax.set_xlabel("error (%)" if score == ERROR else score)
    for ax in axes.flat[len(panels) :]:
        ax.remove()
    return figure
