"""The plot of one column: what its value, taken alone, says about the outcome."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import PercentFormatter

from kdml._cases.model.casebook import Casebook
from kdml._cases.model.space import Space
from kdml._cases.plots.drawing import (
    COLOURS,
    VERBATIM,
    add_legend,
    axes_or_new,
    class_style,
    shorten,
)
from kdml._table import Column
from kdml.paper.densities import Densities

_HATCHES = ("", "///", "...", "xxx")  # tell apart classes that share a colour
_MAX_LEVELS = 20
_N_POINTS = 300  # on a curve, and at most in the rug of training values
_MAX_UPRIGHT_CHARACTERS = 40  # level names that are longer in all are slanted
_TICK_CHARACTERS = 4  # Matplotlib leaves room for about this many a tick
_MAX_DAYS_IN_HOURS = 2

_ToAxis = Callable[[np.ndarray], np.ndarray]  # from encoded values to those that are drawn


def plot_column(space: Space, casebook: Casebook, d: int, ax: Axes | None) -> Axes:
    """Draw the outcome against column `d`: bars for a category, curves for anything else."""
    column = space.schema.columns[d]
    x = casebook.table[:, d]
    known = x[~np.isnan(x)]
    if not len(known):
        raise ValueError(f"Column {column.name!r} is empty in training: there is nothing to draw.")
    n_classes = 0 if casebook.classes is None else len(casebook.classes)
    if column.kind == "category":
        height = 1.8 + 0.25 * min(len(column.levels), _MAX_LEVELS)
        ax = axes_or_new(ax, height, n_classes)
        title = _draw_bars(ax, space, casebook, d, known)
    else:
        ax = axes_or_new(ax, 3.6, n_classes)
        title = _draw_curves(ax, space, casebook, d, known)
    if len(known) < len(x):
        title += f"; gaps in {len(x) - len(known):,} of {len(x):,} rows"
    ax.set_title(title, fontsize="medium")
    return ax


def _draw_bars(ax: Axes, space: Space, casebook: Casebook, d: int, known: np.ndarray) -> str:
    """Draw a bar for each of the commonest levels among the `known` codes; return the title."""
    column = space.schema.columns[d]
    counts = np.bincount(known.astype(int))
    shown = np.sort(np.argsort(-counts, kind="stable")[:_MAX_LEVELS])
    shown = shown[counts[shown] > 0]  # `remove` may have emptied a level
    positions = np.arange(len(shown))

    if casebook.classes is None:
        means = pd.Series(casebook.outcomes).groupby(casebook.table[:, d]).mean()
        ax.barh(positions, means.loc[shown.astype(float)], color=COLOURS[0])
        ax.set_xlabel("mean amount")
    else:
        _stack_shares(
            ax,
            _densities(space, casebook, d).estimate(0, shown.astype(float), np.nan),
            casebook.classes,
        )

    levels = ["blank" if level is None else level for level in column.levels]
    names = [f"{shorten(levels[code])} ({counts[code]:,})" for code in shown]
    ax.set_yticks(positions, names, **VERBATIM)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.set_ylabel(f"{shorten(column.name)} (rows)", **VERBATIM)
    if len(shown) < np.count_nonzero(counts):
        return f"the {len(shown)} commonest of {np.count_nonzero(counts):,} levels"
    return "counted, with no bandwidth"


def _draw_curves(ax: Axes, space: Space, casebook: Casebook, d: int, known: np.ndarray) -> str:
    """Draw the outcome over the range of the `known` values; return the title."""
    column = space.schema.columns[d]
    known = _without_wild_values(known)
    if column.kind == "ordered":
        grid = np.arange(len(column.levels), dtype=float)
    else:
        grid = np.linspace(known.min(), known.max(), _N_POINTS)
    in_hours = column.kind == "duration" and np.abs(grid).max() <= _MAX_DAYS_IN_HOURS

    def on_axis(x: np.ndarray) -> np.ndarray:
        if column.kind == "date":
            return column.decode(x).to_numpy()
        return 24 * x if in_hours else x

    if casebook.classes is None:
        handles, names = _draw_amounts(ax, casebook, d, grid, on_axis)
        title = "the cases' amounts, by this column alone"
    else:
        handles = _draw_shares(ax, space, casebook, d, known, grid, on_axis)
        names = [*casebook.classes, "median ± bandwidth"]
        title = f"bandwidth: {space.bandwidths[d]:.1%} of the rows, by rank"

    _set_value_ticks(ax, column, grid)
    unit = " (hours)" if in_hours else " (days)"
    ax.set_xlabel(shorten(column.name) + (unit if column.kind == "duration" else ""), **VERBATIM)
    add_legend(ax, handles, names)
    return title


def _densities(space: Space, casebook: Casebook, d: int) -> Densities:
    """Count the classes of today's cases along column d alone."""
    assert casebook.classes is not None
    categorical = space.schema.categorical[[d]]
    return Densities(casebook.table[:, [d]], casebook.outcomes, len(casebook.classes), categorical)


def _stack_shares(ax: Axes, P: np.ndarray, classes: np.ndarray) -> None:
    """Draw a bar for each row of class shares P (n_levels, n_classes)."""
    starts = P.cumsum(axis=1) - P
    handles = []
    for code in range(len(classes)):
        hatch = _HATCHES[code // len(COLOURS) % len(_HATCHES)]
        style = {"color": class_style(code)["color"], "hatch": hatch, "edgecolor": "white"}
        handles.append(ax.barh(np.arange(len(P)), P[:, code], left=starts[:, code], **style))
    ax.set(xlim=(0, 1), xlabel="P(class | value)")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, handles, list(classes))


def _draw_shares(
    ax: Axes,
    space: Space,
    casebook: Casebook,
    d: int,
    known: np.ndarray,
    grid: np.ndarray,
    on_axis: _ToAxis,
) -> list[Artist]:
    """Draw each class's probability along `grid`, the `known` values, and the bandwidth."""
    bandwidth = space.bandwidths[d]
    densities = _densities(space, casebook, d)
    P = densities.estimate(0, grid, bandwidth)
    handles: list[Artist] = []
    marks: dict[str, Any] = {"markevery": max(1, len(grid) // 8), "markersize": 4}
    for code, curve in enumerate(P.T):
        handles += ax.plot(on_axis(grid), curve, **marks, **class_style(code))
    top = min(1, 1.5 * P.max())  # among many classes, every curve lies low
    ax.set(ylim=(-0.08 * top, 1.03 * top), ylabel="P(class | value)")
    ax.yaxis.set_major_formatter(PercentFormatter(1))

    rug = np.quantile(known, np.linspace(0, 1, min(len(known), _N_POINTS)), method="nearest")
    ax.plot(on_axis(rug), np.full(len(rug), -0.04 * top), "|", color="grey", alpha=0.4)

    # The kernel works on ranks, so in the column's own unit its width varies from place to place.
    counts = densities.columns[0]
    middle = counts.position(np.median(known, keepdims=True))
    ends = np.interp(middle + [-bandwidth, bandwidth], counts.nodes, counts.values)
    band = ax.axvspan(*on_axis(ends.clip(grid[0], grid[-1])), color="grey", alpha=0.15, linewidth=0)

    return [*handles, band]


def _draw_amounts(
    ax: Axes, casebook: Casebook, d: int, grid: np.ndarray, on_axis: _ToAxis
) -> tuple[list[Artist], list[str]]:
    """Draw a sample of the cases within `grid`, and the mean amount in bands of the column."""
    x = casebook.table[:, d]
    is_inside = (x >= grid[0]) & (x <= grid[-1])
    shown = casebook.sample()
    shown = shown[is_inside[shown]]
    dots = ax.scatter(on_axis(x[shown]), casebook.outcomes[shown], 6, color="grey", alpha=0.35)

    cases = pd.DataFrame({"x": x, "amount": casebook.outcomes})[is_inside]
    n_bands = math.ceil(math.sqrt(len(cases)) / 2)
    bands = np.searchsorted(np.quantile(cases["x"], np.arange(1, n_bands) / n_bands), cases["x"])
    means = cases.groupby(bands).mean()
    (curve,) = ax.plot(on_axis(means["x"].to_numpy()), means["amount"], ms=4, **class_style(0))
    usual = _without_wild_values(casebook.outcomes)
    if len(usual) < len(casebook):
        ax.set_ylim(usual.min() - 0.05 * np.ptp(usual), usual.max() + 0.05 * np.ptp(usual))
    ax.set_ylabel("amount")
    return [curve, dots], ["mean", "a case"]


def _without_wild_values(values: np.ndarray) -> np.ndarray:
    """Drop values so far out that they would squeeze the rest into a corner."""
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    if low == high:
        return values
    return values[(values >= 2 * low - high) & (values <= 2 * high - low)]


def _set_value_ticks(ax: Axes, column: Column, grid: np.ndarray) -> None:
    """Label the horizontal axis with the column's own values, without collisions."""
    if column.kind == "ordered":
        step = math.ceil(len(grid) / _MAX_LEVELS)
        names = [shorten(level) for level in column.levels[::step]]
        is_crowded = sum(map(len, names)) > _MAX_UPRIGHT_CHARACTERS
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_crowded else {}
        ax.set_xticks(grid[::step], names, **slant, **VERBATIM)
    elif column.kind == "date":
        ax.margins(x=0)  # 9999-12-31 stands for "never", and Matplotlib knows no later day
        ax.xaxis.set_major_locator(AutoDateLocator(minticks=3, maxticks=8))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    elif column.kind == "number" and _tick_length(grid) > _TICK_CHARACTERS:
        n_ticks = ax.xaxis.get_tick_space() * _TICK_CHARACTERS / _tick_length(grid)
        ax.locator_params(axis="x", nbins=int(np.clip(n_ticks, 2, 9)))


def _tick_length(grid: np.ndarray) -> int:
    """Return about how many characters a tick on this range of numbers needs."""
    tick_step = np.ptp(grid) / 5 or 1
    decimals = max(0, math.ceil(-math.log10(tick_step)))
    return min(8, max(len(f"{end:.{decimals}f}") for end in grid[[0, -1]]))
