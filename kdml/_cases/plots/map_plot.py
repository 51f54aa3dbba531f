"""The map: the cases along the two directions in which the learned space spreads them most."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from kdml._cases.model.casebook import Casebook
from kdml._cases.model.cells import amount_in_words
from kdml._cases.plots.drawing import VERBATIM, add_legend, axes_or_new, class_style, shorten
from kdml._core.linalg import fix_signs, principal_axes
from kdml._core.sampling import stratified_sample

_MAX_POINTS = 4000
_MAX_NAMED = 10  # more new rows than this are drawn without their labels
_N_BANDS = 5  # of amounts
_INK = 8000  # square points, shared among the cases' marks


class Stars(NamedTuple):
    """New rows to mark on the map."""

    labels: pd.Index
    vectors: np.ndarray  # (n_rows, n_dimensions)
    cases: np.ndarray  # (n_rows, k) the positions of their nearest cases


def plot_map(casebook: Casebook, ax: Axes | None, new: Stars | None = None) -> Axes:
    """Draw the cases by outcome, and join any new rows to their nearest cases."""
    groups, names = _outcome_groups(casebook)
    ax = axes_or_new(ax, 4.6, len(names))
    centre = casebook.vectors.mean(axis=0)
    directions, shares = _leading_directions(casebook.vectors - centre)
    points = (casebook.vectors - centre) @ directions
    shown = stratified_sample(groups, _MAX_POINTS, np.random.RandomState(0))
    if new is not None:
        shown = np.union1d(shown, new.cases)

    size = np.clip(_INK / len(shown), 6, 24)
    handles: list[Artist] = []
    for code in range(len(names)):
        style = class_style(code)
        if casebook.classes is None:  # bands of amounts have an order, which the colours follow
            style["color"] = colormaps["viridis"](0.9 * code / max(len(names) - 1, 1))
        x, y = points[shown[groups[shown] == code]].T
        handles.append(ax.scatter(x, y, size, alpha=0.6, linewidths=0, **style))
    if new is not None:
        handles += _mark_new_rows(ax, new, (new.vectors - centre) @ directions, points)
        names += ["new row", "nearest cases"]

    sample = f"{len(shown):,} of " if len(shown) < len(points) else ""
    title = f"{sample}{len(points):,} training rows under the learned distance"
    ax.set_title(title, fontsize="medium")
    ax.set_xlabel(f"first direction ({shares[0]:.0%} of the spread)")
    ax.set_ylabel(f"second direction ({shares[1]:.0%})")
    add_legend(ax, handles, names)
    return ax


def _outcome_groups(casebook: Casebook) -> tuple[np.ndarray, list[Any]]:
    """Return each case's class or band of amounts, and the names of those."""
    if casebook.classes is not None:
        return casebook.outcomes, list(casebook.classes)
    amounts = casebook.outcomes
    cuts = np.quantile(amounts, np.arange(1, _N_BANDS) / _N_BANDS)
    _, bands = np.unique(np.searchsorted(cuts, amounts), return_inverse=True)
    ranges = pd.Series(amounts).groupby(bands).agg(["min", "max"]).map(amount_in_words)
    return bands, [" to ".join(dict.fromkeys(ends)) for ends in ranges.to_numpy()]


def _mark_new_rows(ax: Axes, new: Stars, stars: np.ndarray, points: np.ndarray) -> list[Artist]:
    """Draw the new rows at `stars` (n_rows, 2), joined to their cases among `points`."""
    spokes = np.full((*new.cases.shape, 3, 2), np.nan)  # each is: star, case, a break in the line
    spokes[:, :, 0] = stars[:, None]
    spokes[:, :, 1] = points[new.cases]
    ax.plot(*spokes.reshape(-1, 2).T, color="black", linewidth=0.6)
    x, y = points[np.unique(new.cases)].T
    rings = ax.scatter(x, y, 50, linewidths=0.7, color="none", edgecolors="black")
    x, y = stars.T
    marks = ax.scatter(x, y, 130, marker="*", color="gold", edgecolors="black", zorder=3)

    if len(stars) <= _MAX_NAMED:
        ax.set_ymargin(0.2)  # room for the name of a star at the edge
        for label, star, cases in zip(new.labels, stars, new.cases, strict=True):
            is_above_its_cases = star[1] >= points[cases, 1].mean()
            offset = (0, 24 if is_above_its_cases else -32)  # clear of the rings
            pointer = {"arrowstyle": "-", "linewidth": 0.6, "shrinkB": 7}
            name = ax.annotate(
                shorten(label), star, offset, textcoords="offset points", arrowprops=pointer
            )
            name.set(
                **VERBATIM, ha="center", path_effects=[withStroke(linewidth=3, foreground="white")]
            )
    return [marks, rings]


def _leading_directions(Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the two leading principal axes (n_dimensions, 2) of centred rows, and their shares."""
    padded = np.pad(Z, [(0, 0), (0, 1)])  # an empty dimension, in case Z has only one
    variances, directions = principal_axes(padded, keep_null=True)
    return fix_signs(directions.T[:2]).T[:-1], variances[:2] / (variances.sum() or 1)
