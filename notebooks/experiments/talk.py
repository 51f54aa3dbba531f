"""The LMNN talk's classifiers on iris, wine, balance, the faces and letter (chapter 8)."""

import time
import warnings
from collections.abc import Callable

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from experiments import images
from experiments.baselines.composed import tuned_svm
from experiments.grid import Grid
from experiments.images import Split
from kdml import LMNN, EnergyClassifier, MultiMetricLMNN, datasets
from kdml._core.sampling import stratified_sample
from kdml._solver.nearest import nearest_classmates
from kdml._solver.push import push_near
from kdml.paper.loss import count_active
from kdml.paper.problem import make_problem
from kdml.study import protocol
from kdml.study.knn import KNN
from kdml.study.splits import Cell, cells, split

SPLITS = {"iris": 20, "wine": 20, "balance_scale": 20, "faces": 10, "letter": 1}
N_PASSES = 3
# This many steps on all of MNIST take a few minutes. The number was set by that cost alone.
LARGE_FIT_STEPS = 100
_TUNING_ROWS = 2000  # choosing the SVM's penalty on more would cost more than its final fit


def _lmnn_and_vote(n_neighbors: int = protocol.K, **settings: object) -> Pipeline:
    lmnn = protocol.lmnn().set_params(n_neighbors=n_neighbors, **settings)
    return make_pipeline(lmnn, KNN(n_neighbors))


MODELS: dict[str, Callable[[], BaseEstimator]] = {
    "Euclidean": KNN,
    "LMNN": _lmnn_and_vote,
    "energy": lambda: EnergyClassifier(protocol.lmnn()),
    "energy, authors' code": lambda: EnergyClassifier(protocol.lmnn(), targets="learned", margin=0),
    "multi-pass": lambda: _lmnn_and_vote(n_passes=N_PASSES),
    "per-class": lambda: MultiMetricLMNN(protocol.K, protocol.MU, "class", shrinkage=0),
    # The talk's counts of constraints are those of one target a row.
    "Euclidean, k=1": lambda: KNN(1),
    "LMNN, k=1": lambda: _lmnn_and_vote(1),
}
METHODS = (*MODELS, "SVM")  # these run on every table
# Wine's columns differ a thousandfold in scale, which is unfair to these two.
STANDARDISED = {
    "Euclidean, standardised": lambda: make_pipeline(StandardScaler(), KNN()),
    "SVM, standardised": lambda: make_pipeline(StandardScaler(), tuned_svm()),
}
MODELS |= STANDARDISED
SHRUNK = "per-class, shrunk"  # the package's default, for the faces' small classes
MODELS[SHRUNK] = lambda: MultiMetricLMNN(protocol.K, protocol.MU, "class", shrinkage="auto")
MODELS["LMNN, subgradient"] = lambda: _lmnn_and_vote(solver="subgradient")
# The methods whose errors the papers print, as the chapters' tables and figures name them.
IN_WORDS = {
    "Euclidean": "Euclidean vote",
    "LMNN": "LMNN",
    "energy": "LMNN, energy rule",
    "multi-pass": "LMNN, three passes",
    "per-class": "A metric for each class",
    "SVM": "SVM",
}


def load(cell: Cell) -> Split:
    """Return a 70/30 split, with every column a number in its own unit, as in the LMNN papers."""
    if cell.dataset == "faces":
        return images.faces(cell.repeat)
    if cell.dataset == "iris":
        table, labels = load_iris(return_X_y=True)
    else:
        table, labels = datasets.load(cell.dataset)
    X = np.asarray(table, dtype=float)
    _, y = np.unique(labels, return_inverse=True)
    train, test = split(cell, y)
    return Split(X[train], y[train], X[test], y[test])


def score(model: BaseEstimator, data: Split) -> dict[str, float]:
    """Fit a model. Return its test error in %, and the CPU time of the fit."""
    start = time.process_time()
    model.fit(data.X_train, data.y_train)
    seconds = time.process_time() - start
    return {"error": 100 * (1 - model.score(data.X_test, data.y_test)), "seconds": seconds}


def describe(lmnn: LMNN, data: Split) -> dict[str, float]:
    """Return a fitted LMNN's objective, gap and steps, and its numbers of constraints."""
    problem = make_problem(
        data.X_train, data.y_train, lmnn.n_neighbors, lmnn.mu, search=nearest_classmates
    )
    active, total = count_active(problem, lmnn.components_, push_near)
    return _proof(lmnn) | {"active": active, "constraints": total}


def _proof(model: LMNN | MultiMetricLMNN) -> dict[str, float]:
    return {"objective": model.objective_, "gap": model.gap_, "steps": model.n_iter_}


def settled_svm(data: Split) -> SVC:
    """Return an SVM whose penalty was chosen on a sample of the training rows."""
    rows = stratified_sample(data.y_train, _TUNING_ROWS, np.random.RandomState(protocol.SEED))
    return tuned_svm().fit(data.X_train[rows], data.y_train[rows]).best_estimator_


def measure(method: str, data: Split) -> dict[str, float]:
    """Score a method, and describe its metric if it solves one convex problem."""
    model = settled_svm(data) if method == "SVM" else MODELS[method]()
    values = score(model, data)
    if method.startswith("LMNN"):
        return values | describe(model[0], data)
    if method == "per-class":
        return values | _proof(model)
    return values


def measure_large(method: str, data: Split) -> dict[str, float]:
    """Do as `measure` does, at less cost.

    One fit of plain LMNN serves the energy rule as well, and per-class metrics are stopped after
    `LARGE_FIT_STEPS`.
    """
    if method == "per-class":
        model = MODELS[method]().set_params(max_iter=LARGE_FIT_STEPS)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return score(model, data) | _proof(model)
    if method != "LMNN":
        return measure(method, data)
    model = MODELS["energy"]()
    energy = score(model, data)
    error = score(KNN(), data.mapped(model.lmnn_.transform))["error"]
    values = {"error": error, "energy_error": energy["error"], "seconds": energy["seconds"]}
    return values | describe(model.lmnn_, data)


def compute(cell: Cell) -> dict[str, float]:
    return measure(cell.method, load(cell))


GRID = Grid(
    "talk",
    compute,
    [cell for name, count in SPLITS.items() for cell in cells([name], METHODS, ["70/30"], count)]
    + cells(["wine"], STANDARDISED, ["70/30"], SPLITS["wine"])
    + cells(["faces"], [SHRUNK], ["70/30"], SPLITS["faces"]),
)


def main() -> None:
    GRID.run()
