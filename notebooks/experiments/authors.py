"""Table 2 as its authors most likely ran it: their solver, and their rule for ties (chapter 6)."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from experiments.baselines import original
from experiments.baselines.listing import Listing
from experiments.grid import Grid
from kdml import MultiMetricLMNN
from kdml._table import silence_table_warnings
from kdml.paper import learn_bandwidths
from kdml.study import protocol as paper
from kdml.study.one_hot import one_hot
from kdml.study.splits import Cell, cells, load_fold

# A fit to Contraceptive's features takes as long as those to all the other tables together, and
# only two of its nine columns have a bandwidth. So they stay at Silverman's.
NO_ROUNDS = "contraceptive"


def shuffled_fold(cell: Cell) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame, np.ndarray]:
    """Return a fold with class codes, and with its training rows in the order that breaks ties."""
    X, y, X_test, y_test = load_fold(cell)
    order = np.random.default_rng([cell.repeat, cell.fold]).permutation(len(y))
    classes, codes = np.unique(y, return_inverse=True)
    return X.iloc[order], codes[order], X_test, np.searchsorted(classes, y_test)


def error(D2: np.ndarray, y: np.ndarray, y_test: np.ndarray) -> float:
    """Return the error of the authors' vote in %, given the distances (n_test, n_train)."""
    return 100 * np.mean(original.vote(D2, y) != y_test)


def distances(Z_test: np.ndarray, Z: np.ndarray, L: np.ndarray) -> np.ndarray:
    """Return the squared distances (n_test, n_train) under L."""
    return cdist(Z_test @ L.T, Z @ L.T, "sqeuclidean")


def _cluster_distances(model: MultiMetricLMNN, Z_test: np.ndarray, Z: np.ndarray) -> np.ndarray:
    D2 = np.empty((len(Z_test), len(Z)))
    for cluster, L in enumerate(model.components_):
        members = model.clusters_ == cluster
        D2[:, members] = distances(Z_test, Z[members], L)
    return D2


def rival(cell: Cell) -> dict[str, float]:
    """Score a rival. ITML and MM-LMNN came from other code, so only their vote changes."""
    X, y, X_test, y_test = shuffled_fold(cell)
    code = one_hot()
    Z = code.fit_transform(X)
    Z_test = code.transform(X_test)
    match cell.method:
        case "Euclidean":
            D2 = cdist(Z_test, Z, "sqeuclidean")
        case "ITML":
            D2 = distances(Z_test, Z, paper.itml().fit(Z, y).components_)
        case "LMNN":
            _, L = original.lmnn(Z, y)
            D2 = distances(Z_test, Z, L)
        case _:
            D2 = _cluster_distances(paper.mm_lmnn().fit(Z, y), Z_test, Z)
    return {"error": error(D2, y, y_test)}


def algorithm_1(cell: Cell) -> dict[str, float]:
    """Score KDML with their solver in every round, and also at the `start`, before any step."""
    X, y, X_test, y_test = shuffled_fold(cell)
    features = paper.features(cell.method.removeprefix("KDML_")).fit(X, y)
    phi = features.feature_map_
    table = features.schema_.encode(X)
    test_table = features.schema_.encode(X_test)
    listing = Listing(phi, table, y, original.lmnn)
    has_rounds = cell.dataset != NO_ROUNDS and not features.schema_.categorical.all()

    errors = []
    for h, _ in learn_bandwidths(listing, features.bandwidths_, paper.ROUNDS if has_rounds else 0):
        D2 = distances(phi.features(test_table, h), phi.features(table, h), listing.L)
        errors.append(error(D2, y, y_test))
    return {"error": errors[-1], "start": errors[0]}


def compute(cell: Cell) -> dict[str, float]:
    with silence_table_warnings():  # a fold's test rows may hold an extreme value
        return rival(cell) if cell.method in paper.RIVALS else algorithm_1(cell)


GRID = Grid("authors", compute, cells(paper.TABLES, paper.METHODS))


def main() -> None:
    GRID.run()
