"""The paper's Table 2 under two protocols, and how ITML's settings matter to it (chapter 6)."""

import warnings

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from experiments import results
from experiments.grid import Grid
from kdml._core.files import replacing
from kdml._table import silence_table_warnings
from kdml.study import protocol as paper
from kdml.study import stats, stored
from kdml.study.one_hot import one_hot
from kdml.study.splits import Cell, cells, held_out_error, load_fold

# With no numerical column there is no bandwidth to learn, so Algorithm 1's readings are one fit.
CATEGORICAL = ("hayes_roth", "balance_scale", "car")
SAME_FIT = dict(zip(paper.HELD_OUT, paper.TRAINING, strict=True))
PRINTED_FOLDS = 5  # behind the paper's standard deviations, as chapter 6 shows

GAMMAS = (0.01, 0.1, 1.0, 10.0)
ITML_SETTINGS = (
    "the authors' number of pairs",
    "1,000 pairs",
    "20 pairs a row",
    "gamma = 0.1",
    "gamma = 10",
    "gamma chosen on the training rows",
    "standardised columns",
)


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


def itml_variant(cell: Cell) -> dict[str, float]:
    """Score Table 2's ITML with one setting changed."""
    model = paper.model("ITML")
    _, y, _, _ = load_fold(cell)
    C = y.nunique()
    match cell.method:
        case "the authors' number of pairs":
            model.set_params(itml__n_pairs=40 * C * (C - 1))
        case "1,000 pairs":
            model.set_params(itml__n_pairs=1000)
        case "20 pairs a row":
            model.set_params(itml__n_pairs=20 * len(y))
        case "gamma = 0.1":
            model.set_params(itml__gamma=0.1)
        case "gamma = 10":
            model.set_params(itml__gamma=10.0)
        case "gamma chosen on the training rows":
            halves = StratifiedKFold(2, shuffle=True, random_state=paper.SEED)
            model = GridSearchCV(model, {"itml__gamma": GAMMAS}, cv=halves)
        case "standardised columns":
            model.set_params(onehot=one_hot(scale=True))
        case _:
            raise ValueError(f"There is no setting {cell.method!r}.")
    return score(model, cell)


GRID = Grid(
    "table2",
    compute,
    cells(paper.TABLES, paper.BOTH_READINGS, ["5-fold"], paper.REPEATS)
    + cells(paper.TABLES, paper.BOTH_READINGS, ["10-fold"]),
    twin=twin,
)
ITML = Grid("itml", itml_variant, cells(paper.TABLES, ITML_SETTINGS, repeats=paper.REPEATS))


def beside_the_paper(folds: pd.DataFrame) -> pd.DataFrame:
    """Set the mean of one protocol's folds beside each cell that the paper prints.

    The index is the table and the method, and both readings of Algorithm 1 stand beside the
    paper's one KDML. A cell `agrees` if our mean is within two of the paper's standard errors.
    """
    printed = results.read_printed("kdml_table2")
    names = dict(zip(paper.TRAINING, paper.HELD_OUT, strict=True))
    again = printed[printed["method"].isin(names)].replace({"method": names})
    printed = pd.concat([printed, again]).set_index(["dataset", "method"])
    ours = folds.groupby(["dataset", "method"])["error"].mean().reindex(printed.index)
    gap = ours - printed["mean"]
    allowed = 2 * printed["sd"] / np.sqrt(PRINTED_FOLDS)
    return pd.DataFrame(
        {"paper": printed["mean"], "ours": ours, "gap": gap, "agrees": gap.abs() <= allowed}
    )


def main() -> None:
    results.write_table("table2", stats.summarise(GRID.run()), "%.2f")
    with replacing(stored.FILE) as file:
        file.write((results.RESULTS / "table2_folds.csv").read_bytes())
    ITML.run()
