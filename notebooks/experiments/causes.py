"""Candidate causes for the cells of Table 2 that the authors' solver leaves open (chapter 6)."""

from typing import Any

import numpy as np

from experiments import authors
from experiments.baselines import original
from experiments.grid import Grid
from kdml._table import silence_table_warnings
from kdml.study import protocol as paper
from kdml.study.one_hot import one_hot
from kdml.study.splits import Cell, cells

NARROW = "narrow bandwidths"
APPENDED = "raw columns appended"
NARROWER = 10  # than Silverman's
# A cause that is offered for Heart must also fit the other tables that it would touch.
TABLES = {
    NARROW: ("heart", "glass", "wine"),
    APPENDED: ("heart", "glass", "wine", "balance_scale"),
}


def compute(cell: Cell) -> dict[str, float]:
    """Score a method such as "KDML_P, narrow bandwidths", or else one of Table 2's own."""
    method, _, cause = cell.method.partition(", ")
    if not cause:
        return authors.compute(cell)
    X, y, X_test, y_test = authors.shuffled_fold(cell)
    features = paper.features(method.removeprefix("KDML_"))
    with silence_table_warnings():  # a fold's test rows may hold an extreme value
        if cause == NARROW:
            features.set_params(bandwidths=features.fit(X, y).bandwidths_ / NARROWER)
        steps: list[Any] = [features, one_hot()] if cause == APPENDED else [features]
        Z = np.hstack([step.fit_transform(X, y) for step in steps])
        Z_test = np.hstack([step.transform(X_test) for step in steps])
    _, L = original.lmnn(Z, y)
    return {"error": authors.error(authors.distances(Z_test, Z, L), y, y_test)}


_CANDIDATES = [
    cell
    for cause, tables in TABLES.items()
    for cell in cells(tables, [f"{method}, {cause}" for method in paper.TRAINING])
]
# One cross-validation of Glass is too noisy to judge the solver by, so here are the other two.
_MORE_GLASS = [
    cell
    for cell in cells(["glass"], ["LMNN", *paper.TRAINING], repeats=paper.REPEATS)
    if cell.repeat > 0
]
GRID = Grid("causes", compute, _CANDIDATES + _MORE_GLASS)


def main() -> None:
    GRID.run()
