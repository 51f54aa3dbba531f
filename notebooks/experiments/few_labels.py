"""A first test of KDML when most training rows have no label (chapter 9)."""

import numpy as np
import pandas as pd

from experiments import ablation
from experiments.grid import Grid
from kdml._core.sampling import stratified_sample
from kdml._table import silence_table_warnings
from kdml.study import protocol as paper
from kdml.study.knn import KNN
from kdml.study.splits import Cell, cells, error_rate, load_fold

N_LABELS = (30, 60, 120)  # Hayes-Roth, the smallest table, trains on 128 rows
SUPERVISED = ("Standardised", "Standardised+LMNN", "Features_S", "Silverman_S")
SELF_TRAINED = "Self-trained"
METHODS = (*SUPERVISED, SELF_TRAINED)


def self_trained(
    X: pd.DataFrame, y: pd.Series, labelled: np.ndarray, X_test: pd.DataFrame, y_test: pd.Series
) -> float:
    """Guess the hidden labels, and count the densities again on all rows. Return the error.

    No metric is learned. Only the `labelled` rows vote, and no other entry of y is read.
    """
    X_known = X.iloc[labelled]
    y_known = y.iloc[labelled]
    guesses = ablation.model("Features_S").fit(X_known, y_known).predict(X)
    guesses[labelled] = y_known
    features = paper.features("S").fit(X, guesses)
    Z = features.transform(X_known)
    return error_rate(KNN(paper.K), Z, y_known, features.transform(X_test), y_test)


def compute(cell: Cell) -> dict[str, float]:
    """Score a method such as "Features_S, 30", in which the number is that of the labels."""
    method, _, n_labels = cell.method.partition(", ")
    X, y, X_test, y_test = load_fold(cell)
    codes, _ = y.factorize()
    labelled = stratified_sample(codes, int(n_labels), np.random.RandomState(cell.fold))
    with silence_table_warnings():  # so few rows leave many levels unseen
        if method == SELF_TRAINED:
            return {"error": self_trained(X, y, labelled, X_test, y_test)}
        model = ablation.model(method)
        return {"error": error_rate(model, X.iloc[labelled], y.iloc[labelled], X_test, y_test)}


GRID = Grid(
    "few_labels",
    compute,
    cells(paper.TABLES, [f"{method}, {n}" for n in N_LABELS for method in METHODS]),
)


def main() -> None:
    GRID.run()
