"""Charts of how far a model can be trusted, drawn from rows that it had not seen."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from kdml._cases.evaluate.scores import Assessment
from kdml._cases.plots.drawing import COLOURS, axes_or_new

_MAX_BINS = 10
_MIN_BIN_ROWS = 20
_LEAST_SHARE = 0.05  # the error of fewer rows than this is mostly luck


def plot_calibration(assessment: Assessment, ax: Axes | None = None) -> Axes:
    """Draw what the model said against what happened, for groups of rows with like answers."""
    ax = axes_or_new(ax, 3.6)
    if assessment.classes is None:
        said = assessment.answers[:, 0]
        happened = assessment.truth
        ax.set(xlabel="predicted amount", ylabel="mean true amount")
    else:
        said = assessment.answers.max(axis=1)
        happened = 1 - assessment.errors
        ax.set(xlabel="probability given to the answer", ylabel="share of answers that were right")
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.yaxis.set_major_formatter(PercentFormatter(1))

    n_bins = int(np.clip(len(said) // _MIN_BIN_ROWS, 1, _MAX_BINS))
    cuts = np.quantile(said, np.arange(1, n_bins) / n_bins)
    groups = pd.DataFrame({"said": said, "happened": happened}).groupby(np.searchsorted(cuts, said))
    means = groups.mean()
    margins = 2 * groups["happened"].sem().fillna(0)
    ends = [means.min(axis=None), means.max(axis=None)]
    ax.plot(ends, ends, color="grey", linestyle="--", linewidth=1, label="perfect calibration")
    label = "a group of rows, ± 2 standard errors"
    ax.errorbar(means["said"], means["happened"], margins, fmt="o", color=COLOURS[0], label=label)
    if assessment.classes is not None:
        ax.set_ylim(top=min(ax.get_ylim()[1], 1.02))
    ax.legend(frameon=False, fontsize="small", loc="lower right")
    return ax


def plot_error_by_share(assessment: Assessment, ax: Axes | None = None) -> Axes:
    """Draw the error on the rows that the model is surest of, against their share of all rows."""
    ax = axes_or_new(ax, 3.6)
    order = np.argsort(assessment.doubt, kind="stable")
    n_answered = np.arange(1, len(order) + 1)
    share = n_answered / len(order)
    error = assessment.errors[order].cumsum() / n_answered
    # Rows of equal doubt cannot be told apart, so they are answered all together or not at all.
    is_drawn = np.r_[np.diff(assessment.doubt[order]) > 0, True] & (share >= _LEAST_SHARE)
    ax.plot(share[is_drawn], error[is_drawn], color=COLOURS[0], marker="o", markevery=[-1])
    ax.set(xlim=(0, 1.02), xlabel="share of rows answered, the surest first")
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    if assessment.classes is None:
        ax.set_ylabel("mean absolute error on those rows")
    else:
        ax.set_ylabel("error on those rows")
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax
