"""Does the cost of training grow with the number of classes? (Chapter 8.)

The rows stay the same throughout: Gaussian clumps, which are dealt out among ever more classes.
A cell's data set is the number of classes.
"""

import numpy as np
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from experiments import talk
from experiments.grid import Grid
from experiments.images import Split
from kdml.study import protocol
from kdml.study.knn import KNN
from kdml.study.splits import Cell, cells, split

N_CLUMPS = 128
N_ROWS = 6000
N_COLUMNS = 16
CLASS_COUNTS = (2, 8, 32, 128)
N_REPEATS = 3
# The clumps' centres spread this many times as widely as their rows, so that neighbours overlap.
_CENTRE_SPREAD = 1.25

MODELS = {
    "LMNN": lambda: make_pipeline(protocol.lmnn(), KNN()),
    "SVM, one against the rest": lambda: OneVsRestClassifier(SVC()),
    "SVM, one against one": SVC,
}


def load(cell: Cell) -> Split:
    """Return the clumps of the cell's repeat, split alike for any number of classes."""
    rng = np.random.default_rng(cell.repeat)
    centres = rng.normal(scale=_CENTRE_SPREAD, size=(N_CLUMPS, N_COLUMNS))
    clump = np.arange(N_ROWS) % N_CLUMPS
    X = centres[clump] + rng.normal(size=(N_ROWS, N_COLUMNS))
    y = clump % int(cell.dataset)
    train, test = split(cell, clump)
    return Split(X[train], y[train], X[test], y[test])


def compute(cell: Cell) -> dict[str, float]:
    data = load(cell)
    model = MODELS[cell.method]()
    if cell.method != "LMNN":
        return talk.score(model, data)
    model.fit(data.X_train, data.y_train)  # so that loading the compiled code is not timed
    return talk.score(model, data) | talk.describe(model[0], data)


GRID = Grid("classes", compute, cells(map(str, CLASS_COUNTS), MODELS, ["70/30"], N_REPEATS))


def main() -> None:
    GRID.run()
