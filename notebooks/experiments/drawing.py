"""The look that the notebooks' figures share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
_WORDS = {
    "balance_scale": "Balance Scale",
    "hayes_roth": "Hayes-Roth",
    **{name: name.title() for name in ("glass", "wine", "contraceptive", "heart", "car")},
}
MAPS = {"P": "probabilities", "S": "square roots", "E": "logarithms"}


def in_words(name: str) -> str:
    """Return the label of one of the paper's tables or methods, and any other name as it is.

    For example, "KDML_S (held-out loss)" becomes "KDML, square roots (held-out loss)".
    """
    for kind, words in MAPS.items():
        name = name.replace(f"KDML_{kind}", f"KDML, {words}")
    return _WORDS.get(name, name)


def use_style() -> None:
    """Set Matplotlib's defaults. Call it once, in a notebook's first code cell."""
    plt.switch_backend(plt.get_backend())  # the inline backend resets sizes when it first loads
    plt.rcParams.update(
        {
            "figure.dpi": 90,
            "figure.figsize": (6, 3.4),
            "figure.constrained_layout.use": True,
            "axes.prop_cycle": plt.cycler(color=COLOURS),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": "medium",
            "legend.frameon": False,
            "legend.fontsize": "small",
        }
    )


def scatter_classes(
    ax: Axes, X: ArrayLike, y: ArrayLike, size: float = 24, alpha: float = 0.85
) -> None:
    """Draw the first two columns of X, each class in its own shape and colour.

    Classes are taken in sorted order and labelled, so ``ax.legend()`` names them.
    """
    points = np.asarray(X)
    labels = np.asarray(y)
    for number, label in enumerate(np.unique(labels)):
        ax.scatter(
            points[labels == label, 0],
            points[labels == label, 1],
            s=size,
            color=COLOURS[number % len(COLOURS)],
            marker=MARKERS[number % len(MARKERS)],
            alpha=alpha,
            linewidths=0,
            label=str(label),
        )


def draw_ellipse(ax: Axes, centre: ArrayLike, M: ArrayLike, d2: float = 1.0, **style: Any) -> None:
    """Draw the points at squared distance ``d2`` from ``centre``, under the 2 x 2 metric M.

    Along a direction that M ignores, the curve runs far out of sight: set the axes' limits.
    """
    values, vectors = np.linalg.eigh(np.asarray(M, dtype=float))
    angle = np.linspace(0, 2 * np.pi, 400)
    circle = np.column_stack([np.cos(angle), np.sin(angle)])
    smallest = 1e-6 * values[-1] + 1e-12  # keeps the radius finite where an eigenvalue is zero
    radii = np.sqrt(d2 / values.clip(min=smallest))
    curve = np.asarray(centre) + (radii * circle) @ vectors.T
    grey: dict[str, Any] = {"color": "grey", "linewidth": 1}
    ax.plot(curve[:, 0], curve[:, 1], **(grey | style))
