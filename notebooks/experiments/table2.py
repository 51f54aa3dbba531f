"""The paper's Table 2 under two protocols, and each cell beside the printed one (chapter 6)."""

import warnings

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from experiments import results
from experiments.grid import Grid
from kdml._core.files import replacing
from kdml._table import silence_table_warnings
from kdml.study import protocol as paper
from kdml.study import stats, stored
from kdml.study.splits import Cell, cells, held_out_error

# With no numerical column there is no bandwidth to learn, so Algorithm 1's readings are one fit.
CATEGORICAL = ("hayes_roth", "balance_scale", "car")
SAME_FIT = dict(zip(paper.HELD_OUT, paper.TRAINING, strict=True))
PRINTED_FOLDS = 5  # behind the paper's standard deviations, as chapter 6 shows


def score(model: BaseEstimator, cell: Cell) -> dict[str, float]:
    """Return the held-out error, and whether a solver stopped short. Such a fold still counts."""
    # A fold's test rows may hold a rare level or an extreme value, which is no fault here.
    with silence_table_warnings(), warnings.catch_warnings(record=True, action="always") as caught:
        error = held_out_error(model, cell)
    unconverged = False
    for warning in caught:
        if warning.category is ConvergenceWarning:
            unconverged = True
        else:
            warnings.warn(warning.message, stacklevel=2)
    return {"error": error, "unconverged": unconverged}


def compute(cell: Cell) -> dict[str, float]:
    return score(paper.model(cell.method), cell)


def twin(cell: Cell) -> Cell:
    """Return the cell that stands for this one, where both make the very same fit."""
    if cell.dataset in CATEGORICAL and cell.method in SAME_FIT:
        return cell._replace(method=SAME_FIT[cell.method])
    return cell


GRID = Grid(
    "table2",
    compute,
    cells(paper.TABLES, paper.BOTH_READINGS, ["5-fold"], paper.REPEATS)
    + cells(paper.TABLES, paper.METHODS, ["10-fold"]),
    twin=twin,
)


def beside_the_paper(folds: pd.DataFrame, value: str = "error") -> pd.DataFrame:
    """Set the mean of one protocol's folds beside each cell that the paper prints.

    The index is the table and the method, for those of the 49 cells that `folds` has. A cell
    `agrees` if our mean is within the `allowed` two of the paper's standard errors.
    """
    ours = folds.groupby(["dataset", "method"])[value].mean().rename("ours")
    printed = results.read_printed("kdml_table2").set_index(["dataset", "method"])
    both = printed.join(ours).dropna()
    gap = both["ours"] - both["mean"]
    allowed = 2 * both["sd"] / np.sqrt(PRINTED_FOLDS)
    columns = {"paper": both["mean"], "ours": both["ours"], "gap": gap, "allowed": allowed}
    return pd.DataFrame(columns).assign(agrees=gap.abs() <= allowed)


def main() -> None:
    results.write_table("table2", stats.summarise(GRID.run()), "%.2f")
    with replacing(stored.FILE) as file:
        file.write((results.RESULTS / "table2_folds.csv").read_bytes())
