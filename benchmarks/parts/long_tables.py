"""The density features and KDML on long tables."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import kdml
import kdml.datasets
from benchmarks.timing import Rows, blobs, timed
from kdml.paper.densities import Densities
from kdml.paper.ties import knn_predict

TITLE = "KDML on long tables"
METHOD = """\
`densities` times the counting, the features and their slopes in the bandwidths, for 8 columns
and 3 classes. `adult` and `letter` time `KDML()` on the whole table. `half_million`
has Gaussian classes: `KDML` learns its metric on a sample (`metric rows`), maps every row, and
answers 1,000 queries against all of them."""

_QUERIES = 1000


def _fit_kdml(X: ArrayLike, y: ArrayLike) -> tuple[dict[str, Any], kdml.KDML]:
    seconds, model = timed(partial(kdml.KDML(random_state=0).fit, X, y))
    n_rows, n_columns = np.shape(X)
    line = {
        "step": "KDML fit",
        "rows": n_rows,
        "columns": n_columns,
        "seconds": seconds,
        "metric_rows": model.n_samples_metric_,
        "rounds": len(model.history_["loss"]) - 1,
        "gap": model.learner_.gap_,
    }
    return line, model


def densities(scale: float) -> Rows:
    for n_rows in (10**4, 10**5, 10**6):
        X, y = blobs(int(n_rows * scale), 8, 3)
        size = {"rows": len(X), "columns": X.shape[1]}
        categorical = np.zeros(X.shape[1], dtype=bool)
        seconds, fitted = timed(partial(Densities, X, y, 3, categorical), at_least=3)
        yield {"step": "counting"} | size | {"seconds": seconds}
        for step, method in (("features", fitted.features), ("slopes", fitted.slopes)):
            seconds, _ = timed(partial(method, X, fitted.silverman(), "S"), at_least=3)
            yield {"step": step} | size | {"seconds": seconds}


def whole_table(name: str, scale: float) -> Rows:
    X, y = kdml.datasets.load(name)
    n_rows = min(len(X), max(300, int(len(X) * scale)))
    X = X.sample(n_rows, random_state=0).sort_index()
    line, _ = _fit_kdml(X, y[X.index])
    yield line


def half_million(scale: float) -> Rows:
    n_rows = max(300, int(500_000 * scale))
    X, y = blobs(n_rows + _QUERIES, 10, 3)
    size = {"rows": n_rows, "columns": X.shape[1]}
    line, model = _fit_kdml(X[:n_rows], y[:n_rows])
    yield line
    seconds, Z = timed(partial(model.transform, X))
    yield size | {"step": "transform", "seconds": seconds}
    seconds, predicted = timed(partial(knn_predict, Z[:n_rows], y[:n_rows], Z[n_rows:], 3))
    error = 100 * np.mean(predicted != y[n_rows:])
    yield size | {"step": "1,000 queries", "seconds": seconds, "error": error}


def tables(lines: pd.DataFrame) -> list[pd.DataFrame]:
    """Show the densities at their largest size alone."""
    most_rows = lines.groupby("case")["rows"].transform("max")
    return [lines[(lines["rows"] == most_rows) | lines["rows"].isna()]]


CASES = {
    "densities": densities,
    "adult": partial(whole_table, "adult"),
    "letter": partial(whole_table, "letter"),
    "half_million": half_million,
}
