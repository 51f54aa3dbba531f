"""How KDML's fit grows with the number of columns."""

from functools import partial

import numpy as np
from sklearn.datasets import make_classification

import kdml
from benchmarks.timing import Rows, timed
from kdml.paper.ties import knn_predict

TITLE = "KDML on wide tables"
METHOD = """\
`KDML()` is fitted to 2,000 rows of 20 and of 200 columns from scikit-learn's
`make_classification`, with 10 informative columns in both. The case gives the number of classes.
`times narrow` is the fit's time over that for 20 columns, and the error is that of 3-NN on 1,000
other rows."""

_COLUMNS = (20, 200)
_TRAINING_ROWS = 2000
_TEST_ROWS = 1000
_MIN_ROWS = 150


def columns(n_classes: int, scale: float) -> Rows:
    n_rows = max(_MIN_ROWS, int(_TRAINING_ROWS * scale))
    # A first fit loads the compiled code. It is wide enough to take steps in float32.
    kdml.LMNN(tol=0.5).fit(*make_classification(n_rows, 64, random_state=0))
    times = []
    for n_columns in _COLUMNS:
        X, y = make_classification(
            n_rows + _TEST_ROWS, n_columns, n_informative=10, n_classes=n_classes, random_state=0
        )
        seconds, model = timed(partial(kdml.KDML(random_state=0).fit, X[:n_rows], y[:n_rows]))
        times.append(seconds)
        Z = model.transform(X)
        predicted = knn_predict(Z[:n_rows], y[:n_rows], Z[n_rows:], 3)
        yield {
            "rows": n_rows,
            "columns": n_columns,
            "seconds": seconds,
            "times_narrow": seconds / times[0],
            "rounds": len(model.history_["loss"]) - 1,
            "gap": model.learner_.gap_,
            "error": 100 * np.mean(predicted != y[n_rows:]),
        }


CASES = {"two_classes": partial(columns, 2), "three_classes": partial(columns, 3)}
