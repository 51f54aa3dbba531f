"""Algorithm 1 with the gradient as printed, and wholly as printed, on real tables (chapter 9)."""

import numpy as np

from experiments import table2
from experiments.baselines.listing import Listing, as_printed, optimal_lmnn
from experiments.grid import Grid
from kdml._table import silence_table_warnings
from kdml.paper import learn_bandwidths
from kdml.study import protocol as paper
from kdml.study.knn import KNN
from kdml.study.splits import Cell, cells, load_fold

GRADIENT = "printed gradient"  # in all else it is Table 2's KDML
WHOLLY = "as printed"  # it also steps in h, and does not fit M again at the end
TABLES = tuple(name for name in paper.TABLES if name not in table2.CATEGORICAL)
METHODS = tuple(f"{method}, {way}" for way in (GRADIENT, WHOLLY) for method in paper.TRAINING)


def compute(cell: Cell) -> dict[str, float]:
    """Return the error, the last round's loss over the first's, and how far h has moved."""
    method, _, way = cell.method.partition(", ")
    X, y, X_test, y_test = load_fold(cell)
    codes, _ = y.factorize()
    features = paper.features(method.removeprefix("KDML_")).fit(X, y)
    start = features.bandwidths_
    table = features.schema_.encode(X)
    listing = Listing(features.feature_map_, table, codes, optimal_lmnn, printed_gradient=True)
    learn = as_printed if way == WHOLLY else learn_bandwidths
    path, losses = zip(*learn(listing, start, paper.ROUNDS), strict=True)

    features.set_params(bandwidths=path[-1]).fit(X, y)
    with silence_table_warnings():  # a fold's test rows may hold an extreme value
        Z = features.transform(X) @ listing.L.T
        Z_test = features.transform(X_test) @ listing.L.T
    return {
        "error": 100 * (1 - KNN(paper.K).fit(Z, y).score(Z_test, y_test)),
        "rounds": len(path) - 1,
        "loss_ratio": losses[-1] / losses[0],
        "h_change": 100 * np.nanmedian(np.abs(path[-1] / start - 1)),
    }


GRID = Grid("printed", compute, cells(TABLES, METHODS))


def main() -> None:
    GRID.run()
