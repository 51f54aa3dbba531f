"""What the case models' plots share: the palette, the axes, the legend and users' text."""

import math
from typing import Any

from matplotlib.axes import Axes

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
# Users' text is drawn as it stands: "$5 to $10" is not mathematics.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}

_MAX_CHARACTERS = 40
_LEGEND_LINES = 22  # in one column
_MAX_LEGEND_COLUMNS = 3
_LONG_LEGEND = 12  # from this many lines on, the figure is wider


def axes_or_new(given: Axes | None, height: float, n_classes: int = 0) -> Axes:
    """Return the given axes, or those of a new figure with room for a legend of the classes."""
    if isinstance(given, Axes):
        return given
    if given is not None:
        raise TypeError(f"ax should be one Matplotlib Axes; got {type(given).__name__}.")
    from matplotlib import pyplot as plt  # only now, since importing it picks a backend

    n_lines = min(n_classes + 2, _LEGEND_LINES)
    width = 7 if n_lines < _LONG_LEGEND else 9
    height = max(height, 1 + 0.2 * n_lines)
    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def class_style(code: int) -> dict[str, Any]:
    """Return the colour and marker of a class."""
    return {"color": COLOURS[code % len(COLOURS)], "marker": MARKERS[code % len(MARKERS)]}


def add_legend(ax: Axes, handles: list[Any], names: list[Any]) -> None:
    """Put a legend to the right of the axes."""
    # Matplotlib drops a name that starts with "_", so the names go in afterwards.
    legend = ax.legend(
        handles,
        ["name"] * len(names),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=min(math.ceil(len(names) / _LEGEND_LINES), _MAX_LEGEND_COLUMNS),
        frameon=False,
        fontsize="small",
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=shorten(name), **VERBATIM)


def shorten(value: Any) -> str:
    """Return a value as one short line of text."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(value))
    return text if len(text) <= _MAX_CHARACTERS else text[: _MAX_CHARACTERS - 1] + "…"
