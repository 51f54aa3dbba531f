"""What the verdicts need beyond the other grids: settings, 2-D maps, invaders (chapter 11)."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from experiments.grid import Grid
from kdml._table import silence_table_warnings
from kdml.paper.loss import count_active
from kdml.paper.problem import make_problem
from kdml.paper.targets import target_weights
from kdml.study import protocol as paper
from kdml.study.knn import KNN
from kdml.study.one_hot import one_hot
from kdml.study.splits import Cell, cells, error_rate, load_fold

# Each of these runs LMNN on phi_S at Silverman's bandwidths.
SETTINGS: dict[str, dict[str, float]] = {
    "default": {},
    "mu=0.2": {"mu": 0.2},
    "mu=0.8": {"mu": 0.8},
    "1 target": {"n_neighbors": 1},
    "7 targets": {"n_neighbors": 7},
    "2 components": {"n_components": 2},
}
# These let each reading of Algorithm 1 run on, far beyond Table 2's five rounds.
ROUNDS = {"training loss": "training", "held-out loss": "held_out"}
MAX_ROUNDS = 20
ROUND_TABLES = ("glass", "wine", "heart")


def settings(cell: Cell) -> dict[str, float]:
    """Score a setting. For the default, also score two 2-D maps and count the active hinges."""
    X, y, X_test, y_test = load_fold(cell)

    def error(Z: np.ndarray, Z_test: np.ndarray) -> float:
        return 100 * (1 - KNN(paper.K).fit(Z, y).score(Z_test, y_test))

    features = paper.features("S")
    lmnn = paper.lmnn().set_params(**SETTINGS[cell.method])
    model = make_pipeline(features, lmnn)
    Z = model.fit_transform(X, y)
    Z_test = model.transform(X_test)
    if cell.method != "default":
        return {"error": error(Z, Z_test)}
    pca = make_pipeline(one_hot(scale=True), PCA(2, svd_solver="full")).fit(X)
    codes, _ = y.factorize()
    problem = make_problem(features.transform(X), codes, paper.K, paper.MU)
    n_active, n_triples = count_active(problem, lmnn.components_)
    return {
        "error": error(Z, Z_test),
        "error_2d": error(Z[:, :2], Z_test[:, :2]),
        "error_pca": error(pca.transform(X), pca.transform(X_test)),
        "active": 100 * n_active / n_triples,
    }


class Solution(NamedTuple):
    """Equation 25 solved on the training rows, and the (n, n) masks of who neighbours whom."""

    objective: float
    targets: np.ndarray
    invaders: np.ndarray


def solve(X: pd.DataFrame, y: pd.Series, h: np.ndarray) -> Solution:
    """Fit LMNN to phi_S at the bandwidths h."""
    codes, _ = y.factorize()
    Phi = paper.features("S").set_params(bandwidths=h).fit_transform(X, y)
    lmnn = paper.lmnn().fit(Phi, y)
    targets = target_weights(Phi, codes, paper.K).toarray() > 0
    Z = lmnn.transform(Phi)
    D2 = cdist(Z, Z, "sqeuclidean")
    margins = 1 + (D2 * targets).max(axis=1, keepdims=True)
    other_class = codes != codes[:, None]
    return Solution(lmnn.objective_, targets, invaders=other_class & (D2 < margins))


def share_kept(before: np.ndarray, after: np.ndarray) -> float:
    """Return the % of the pairs in the mask `after` that were already in `before`."""
    if not after.any():
        return np.nan
    return 100 * (before & after).sum() / after.sum()


def rounds(cell: Cell) -> dict[str, float]:
    """Let Algorithm 1 run on, and compare its problem at several bandwidths."""
    X, y, X_test, y_test = load_fold(cell)
    model = paper.kdml("S", ROUNDS[cell.method]).set_params(max_rounds=MAX_ROUNDS)
    error = error_rate(make_pipeline(model, KNN(paper.K)), X, y, X_test, y_test)
    path = model.history_["bandwidths"]
    before = solve(X, y, path[0])
    values = {
        "error": error,
        "rounds": len(path) - 1,
        "h_ratio": np.nanmedian(model.bandwidths_ / path[0]),
        "objective_start": before.objective,
        "objective": model.learner_.objective_,
        "objective_narrow": solve(X, y, model.bandwidths_ / 100).objective,
    }
    if len(path) > 1:
        after = solve(X, y, path[1])
        values["targets_kept"] = share_kept(before.targets, after.targets)
        values["invaders_kept"] = share_kept(before.invaders, after.invaders)
    return values


def compute(cell: Cell) -> dict[str, float]:
    with silence_table_warnings():  # a fold's test rows may hold an extreme value
        return rounds(cell) if cell.method in ROUNDS else settings(cell)


GRID = Grid(
    "claims",
    compute,
    cells(paper.TABLES, SETTINGS, repeats=paper.REPEATS) + cells(ROUND_TABLES, ROUNDS),
)


def main() -> None:
    GRID.run()
