"""Each metric learner with and without density features, on the paper's tables (chapter 9)."""

import time
import tracemalloc

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from experiments.baselines.collapsing import MCML, Xing
from experiments.baselines.composed import KernelLMNN, histograms, naive_bayes, tuned_svm
from experiments.baselines.gb_lmnn import BoostedLMNN
from experiments.baselines.histogram_lmnn import HistogramLMNN
from experiments.grid import Grid
from kdml import datasets
from kdml._table import silence_table_warnings
from kdml.study import protocol as paper
from kdml.study.knn import KNN
from kdml.study.one_hot import one_hot
from kdml.study.splits import Cell, cells, held_out_error

FEATURES = " + features"
ANCHORS = 300  # see baselines/pairwise.py
TRANSFORMERS = {
    "Euclidean": FunctionTransformer,
    "LMNN": paper.lmnn,
    "ITML": lambda: paper.model("ITML")[1],
    "NCA": lambda: NeighborhoodComponentsAnalysis(init="identity", max_iter=20),
    "Xing": lambda: Xing(max_anchors=ANCHORS),
    "MCML": lambda: MCML(max_anchors=ANCHORS),
    "kernel LMNN": KernelLMNN,
    "GB-LMNN": lambda: BoostedLMNN(max_anchors=ANCHORS),
}
DISTANCES = {"chi-square LMNN": "chi2", "KL LMNN": "kl"}
LEARNERS = (*TRANSFORMERS, "MM-LMNN", *DISTANCES)
WIDTHS = {"kernel LMNN, narrow": 1 / 8, "kernel LMNN, wide": 8.0}
FIXED = {"chi-square + features": "chi2", "KL + features": "kl"}
RIVALS = ("SVM", "forest", "naive Bayes")
METHODS = (*LEARNERS, *(name + FEATURES for name in LEARNERS), *WIDTHS, *FIXED, *RIVALS)
SIZES = (500, 1000, 2000, 4000)  # training rows, to see how the cost grows
_WARM_UP_ROWS = 200
_SAMPLES = 3  # of each size, since the solver's number of steps varies much between samples
# The paper names these two as partners for the features, so they get Table 2's three repeats.
NAMED = ("ITML", "NCA")


def model(method: str) -> Pipeline:
    """Return an unfitted classifier of DataFrames.

    Bandwidths stay at Silverman's, so that every learner is given the same features.
    """
    if method == "KDML":  # the one exception: all of Algorithm 1, for its cost
        return paper.model("KDML_S")
    name = method.removesuffix(FEATURES)
    with_features = method.endswith(FEATURES)
    columns = paper.features("S") if with_features else one_hot(scale=True)
    if name in TRANSFORMERS and with_features:
        learner = TRANSFORMERS[name]()
        return make_pipeline(paper.kdml("S").set_params(learner=learner, max_rounds=0), KNN())
    if name in TRANSFORMERS:
        return make_pipeline(columns, TRANSFORMERS[name](), KNN())
    if method in WIDTHS:
        return make_pipeline(columns, KernelLMNN(WIDTHS[method]), KNN())

    # The other learners have no map into a Euclidean space, so they classify by themselves.
    if name == "MM-LMNN":
        return make_pipeline(columns, paper.model(name)[-1])
    if name in DISTANCES:
        columns = paper.features("P") if with_features else histograms()
        return make_pipeline(columns, HistogramLMNN(DISTANCES[name], max_anchors=ANCHORS))
    if method in FIXED:
        return make_pipeline(paper.features("P"), HistogramLMNN(FIXED[method], max_iter=0))
    if method == "SVM":
        return make_pipeline(columns, tuned_svm())
    if method == "forest":
        return make_pipeline(columns, RandomForestClassifier(random_state=paper.SEED))
    if method == "naive Bayes":
        return naive_bayes()
    raise ValueError(f"There is no method {method!r}. Choose from: {', '.join(METHODS)}.")


def compute(cell: Cell) -> dict[str, float]:
    start = time.process_time()
    with silence_table_warnings():  # test rows may be odd
        error = held_out_error(model(cell.method), cell)
    return {"error": error, "seconds": time.process_time() - start}


def cost(cell: Cell) -> dict[str, float]:
    """Fit on a sample of Adult. The protocol gives the numbers of training and test rows."""
    X, y = datasets.load(cell.dataset)
    n_train, n_test = map(int, cell.protocol.split("/"))
    order = np.random.default_rng(cell.repeat).permutation(len(y))
    train = order[:n_train]
    test = order[-n_test:]

    def fit(rows: np.ndarray) -> Pipeline:
        return model(cell.method).fit(X.iloc[rows], y.iloc[rows])

    fit(train[:_WARM_UP_ROWS])  # loads the compiled code
    tracemalloc.start()  # tracing slows a fit, so the timed one is another
    try:
        fitted = fit(train)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    start = time.process_time()
    fit(train)
    seconds = time.process_time() - start
    with silence_table_warnings():
        error = 100 * (1 - fitted.score(X.iloc[test], y.iloc[test]))
    return {"rows": n_train, "error": error, "seconds": seconds, "megabytes": peak / 1e6}


GRID = Grid(
    "family",
    compute,
    cells(paper.TABLES, METHODS)
    + cells(paper.TABLES, [*NAMED, *(name + FEATURES for name in NAMED)], repeats=paper.REPEATS),
)
COST = Grid(
    "family_cost",
    cost,
    cells(
        ["adult"],
        ["kernel LMNN", "LMNN" + FEATURES, "KDML"],
        [f"{n}/2000" for n in SIZES],
        _SAMPLES,
    ),
)


def main() -> None:
    GRID.run()
    COST.run()
