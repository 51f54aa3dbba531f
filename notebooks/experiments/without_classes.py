"""Six learners of pairs and triplets, each given the same judgements (chapter 14).

The training rows' classes are used twice only: to draw the triplets, and to let the neighbours
vote once the metric is fixed. No learner sees them, and neither does the choice of its settings.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from experiments.baselines.from_pairs import pola, rca, seraph, siamese
from experiments.grid import Grid
from experiments.judgements import agreement, as_pairs, draw_triplets
from kdml import ITML, LMNN
from kdml._table import silence_table_warnings
from kdml.paper import majority_vote
from kdml.study import protocol as paper
from kdml.study.one_hot import one_hot
from kdml.study.splits import Cell, cells, load_fold

Mapping = Callable[[np.ndarray], np.ndarray]

# Each learner has four settings to choose from, on a third of its own triplets.
SETTINGS: dict[str, list[dict[str, Any]]] = {
    "LMNN": [{"mu": 0.5}, {"mu": 0.9}, {"mu": 0.9, "penalty": 1}, {"mu": 0.9, "penalty": 10}],
    "ITML": [{"gamma": gamma} for gamma in (0.01, 0.1, 1, 10)],
    "RCA": [{"ridge": ridge} for ridge in (1, 0.1, 0.01, 0.001)],
    "POLA": [{"damping": 1000}, {"damping": 100}, {"damping": 0}, {"length": 1}],
    "Siamese network": [{"penalty": penalty} for penalty in (10, 3, 1, 0.3)],
    "SERAPH": [{"threshold": t, "penalty": penalty} for t in (1, 3) for penalty in (1, 10)],
}
BUDGETS = (50, 500)  # triplets
REFERENCES = ("Euclidean", "LMNN with every class")
METHODS = (*REFERENCES, *(f"{name}, {n}" for name in SETTINGS for n in BUDGETS))
_TEST_TRIPLETS = 2000


def learn(name: str, X: np.ndarray, triplets: np.ndarray, settings: dict[str, Any]) -> Mapping:
    """Return the map that a learner makes of the triplets, or of the two pairs in each."""
    pairs, same = as_pairs(triplets)
    if name == "Siamese network":
        return siamese(X, pairs, same, **settings).transform
    if name == "LMNN":
        L = LMNN(**{"penalty": 0, **settings}).fit_triplets(X, triplets).components_
    elif name == "ITML":
        L = ITML(tol=0.01, shrinkage=0, **settings).fit_pairs(X, pairs, same).components_
    else:
        linear: dict[str, Callable[..., np.ndarray]] = {"RCA": rca, "POLA": pola, "SERAPH": seraph}
        L = linear[name](X, pairs, same, **settings)
    return lambda rows: rows @ L.T


def norm_of(name: str) -> int:
    """Return the norm in which a learner measures its mapped rows."""
    return 1 if name == "Siamese network" else 2


def tuned(name: str, X: np.ndarray, triplets: np.ndarray) -> Mapping:
    """Choose the settings that best order a third of the triplets, and then learn from all."""
    held_out, rest = np.split(triplets, [len(triplets) // 3])

    def score(settings: dict[str, Any]) -> float:
        return agreement(learn(name, X, rest, settings)(X), held_out, norm_of(name))

    return learn(name, X, triplets, max(SETTINGS[name], key=score))


def compute(cell: Cell) -> dict[str, float]:
    train, y_train, test, y_test = load_fold(cell)
    columns = one_hot(scale=True)
    X = columns.fit_transform(train)
    X_test = columns.transform(test)
    classes, codes = np.unique(y_train, return_inverse=True)
    rng = np.random.default_rng([cell.repeat, cell.fold])
    test_triplets = draw_triplets(y_test.to_numpy(), _TEST_TRIPLETS, rng)
    triplets = draw_triplets(codes, max(BUDGETS), rng)

    name, _, budget = cell.method.partition(", ")
    with silence_table_warnings():  # a setting may collapse the metric, and a test row may be odd
        if name == "Euclidean":
            mapping: Mapping = np.asarray
        elif name in REFERENCES:
            mapping = paper.lmnn().fit(X, codes).transform
        else:
            mapping = tuned(name, X, triplets[: int(budget)])
        Z = mapping(X)
        Z_test = mapping(X_test)
    distances = cdist(Z_test, Z, "minkowski", p=norm_of(name))
    predicted = classes[majority_vote(distances**2, codes, paper.K)]
    return {
        "error": 100 * float(np.mean(predicted != y_test.to_numpy())),
        "agreement": agreement(Z_test, test_triplets, norm_of(name)),
    }


GRID = Grid("without_classes", compute, cells(paper.TABLES, METHODS))


def main() -> None:
    GRID.run()
