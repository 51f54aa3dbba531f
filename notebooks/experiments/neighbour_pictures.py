"""The LMNN talk's picture of test images whose nearest neighbour changes (chapter 8)."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import pairwise_distances_argmin

from experiments.images import Split

_MOST_SHOWN = 10  # test images in each half of the picture
_STRIP_LABELS = ("test image", "LMNN's nearest", "Euclidean nearest")


def show_changes(
    pixels: Split, rows: Split, L: np.ndarray, shape: tuple[int, int], cmap: str = "gray"
) -> tuple[Figure, int, int]:
    """Draw the first test images that L mends for 1-NN, and the first that it breaks.

    Parameters
    ----------
    pixels : Split
        The images, as rows of pixels.
    rows : Split
        The same images as L takes them, in d columns.
    L : ndarray of shape (r, d)
    shape : (height, width)
        Of one image.
    cmap : str

    Returns
    -------
    figure : Figure
    n_mended, n_broken : int
    """
    before = pairwise_distances_argmin(rows.X_test, rows.X_train)
    after = pairwise_distances_argmin(rows.X_test @ L.T, rows.X_train @ L.T)
    right_before = rows.y_train[before] == rows.y_test
    right_after = rows.y_train[after] == rows.y_test
    mended = np.flatnonzero(right_after & ~right_before)
    broken = np.flatnonzero(right_before & ~right_after)

    widths = np.clip([len(mended), len(broken)], 1, _MOST_SHOWN).tolist()
    figure, axes = plt.subplots(1, 2, figsize=(10, 3), width_ratios=widths, sharey=True)
    for ax, name, group in zip(axes, ("Mended", "Broken"), (mended, broken), strict=True):
        shown = group[:_MOST_SHOWN]
        strips = [pixels.X_test[shown], pixels.X_train[after[shown]], pixels.X_train[before[shown]]]
        if len(shown):
            sheet = np.block([[image.reshape(shape) for image in strip] for strip in strips])
            ax.imshow(sheet, cmap=cmap, vmin=0, vmax=1)
        ax.set(title=f"{name}: {len(group)} of {len(rows.y_test):,}", xticks=[], frame_on=False)
        ax.tick_params(left=False)
    figure.set_layout_engine("compressed", wspace=0.08)
    middles = shape[0] * (np.arange(len(_STRIP_LABELS)) + 0.5)
    axes[0].set_yticks(middles, _STRIP_LABELS)
    return figure, len(mended), len(broken)
