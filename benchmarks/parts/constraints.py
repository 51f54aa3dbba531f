"""Learning from triplets and pairs, beside metric-learn, and from a million triplets."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import kdml
from benchmarks import markdown
from benchmarks.process import environment, run
from benchmarks.timing import Rows, timed
from experiments.judgements import agreement, as_pairs, draw_triplets

TITLE = "Triplets and pairs"
METHOD = """\
Each table is standardised and cut in half. From one half, LMNN and SCML get 1,000 random triplets
(a row, one of its class, one of another class), and ITML gets the two pairs in each of 250. An
entry gives the seconds and, in brackets, the agreement: the share of 20,000 triplets of the other
half that the metric orders rightly. metric-learn 0.7.0's ITML takes its bounds from distances that
are not squared, so it is also run with ours. SCML has no stopping rule, so it is also run for a
tenth of its 10,000 steps.

The second table is `million`: `LMNN(mu=0.9, penalty=0)` on Gaussian rows, whose triplets are
ordered by a hidden linear map of rank 16. Its agreement is on fresh rows."""

_N_TRIPLETS = 1000
_N_TRIPLETS_FOR_PAIRS = 250  # more would keep metric-learn's ITML busy for minutes
_N_TEST_TRIPLETS = 20_000
_PEER_SECONDS = 120
_COLUMNS = 128
_HIDDEN_RANK = 16
# Rows and triplets. The last has ten times the triplets of the others, and the rows of the second.
_SIZES = ((10_000, 100_000), (100_000, 100_000), (100_000, 1_000_000))


class Task(NamedTuple):
    """A table's training half with its triplets, and the other half with its own."""

    name: str
    X: np.ndarray
    triplets: np.ndarray
    X_test: np.ndarray
    test_triplets: np.ndarray

    def line(self, learner: str, seconds: float, L: np.ndarray) -> dict[str, Any]:
        """Return a line of the results for a learned map L."""
        return {
            "table": self.name,
            "rows": len(self.X),
            "columns": self.X.shape[1],
            "triplets": len(self.triplets),
            "learner": learner,
            "seconds": seconds,
            "agreement": agreement(self.X_test @ L.T, self.test_triplets),
        }


def _tasks(n_triplets: float) -> Iterator[Task]:
    tables = {name: kdml.datasets.load(name) for name in ("wine", "segment")}
    tables["digits"] = load_digits(return_X_y=True)
    for name, table in tables.items():
        X, y = map(np.asarray, table)
        X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)
        scaler = StandardScaler().set_output(transform="default").fit(X)
        rng = np.random.default_rng(0)
        triplets = draw_triplets(y, max(100, int(n_triplets)), rng)
        test_triplets = draw_triplets(y_test, _N_TEST_TRIPLETS, rng)
        yield Task(name, scaler.transform(X), triplets, scaler.transform(X_test), test_triplets)


def _metric_learn(
    learner: str, X: np.ndarray, constraints: np.ndarray, settings: dict[str, Any], **arguments: Any
) -> tuple[float, np.ndarray]:
    """Return the seconds and the map of one of metric-learn's learners."""
    request = {
        "learner": learner,
        "X": X.tolist(),
        "constraints": constraints.tolist(),
        "settings": settings,
        "arguments": arguments,
        "cap": _PEER_SECONDS,
    }
    outcome = run("benchmarks.fit_constraints", request, 1, environment("metric-learn"))
    if outcome.status != "ok":
        raise RuntimeError(f"metric-learn's {learner} ended with: {outcome.status}.")
    return outcome.reports[0]["seconds"], np.array(outcome.reports[0]["L"])


def triplets(scale: float) -> Rows:
    for task in _tasks(scale * _N_TRIPLETS):
        yield task.line("Euclidean", np.nan, np.eye(task.X.shape[1]))
        for label, penalty in (("kdml LMNN", "auto"), ("kdml LMNN, penalty=0", 0)):
            fit = partial(kdml.LMNN(penalty=penalty).fit_triplets, task.X, task.triplets)
            seconds, model = timed(fit, at_least=3)
            yield task.line(label, seconds, model.components_)
        for label, settings in (("SCML", {}), ("SCML, 1,000 steps", {"max_iter": 1000})):
            found = _metric_learn("SCML", task.X, task.triplets, settings)
            yield task.line(f"metric-learn {label}", *found)


def pairs(scale: float) -> Rows:
    for task in _tasks(scale * _N_TRIPLETS_FOR_PAIRS):
        positions, same = as_pairs(task.triplets)
        for label, shrinkage in (("kdml ITML", "auto"), ("kdml ITML, shrinkage=0", 0)):
            fit = partial(kdml.ITML(shrinkage=shrinkage).fit_pairs, task.X, positions, same)
            seconds, model = timed(fit, at_least=3)
            yield task.line(label, seconds, model.components_)
        signs = np.where(same, 1, -1).tolist()
        ours = [float(np.min(model.bounds_)), float(np.max(model.bounds_))]
        for label, bounds in (("ITML", None), ("ITML, our bounds", ours)):
            found = _metric_learn("ITML", task.X, positions, {}, y=signs, bounds=bounds)
            yield task.line(f"metric-learn {label}", *found)


def _hidden_map_rows(n_rows: int, n_triplets: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return Gaussian rows, and random triplets of them in the order of one hidden map."""
    hidden = np.random.default_rng(0).standard_normal((_COLUMNS, _HIDDEN_RANK))
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, _COLUMNS))
    offsets = rng.integers(1, n_rows // 2, size=(n_triplets, 3)).cumsum(axis=1)
    drawn = (rng.integers(n_rows, size=(n_triplets, 1)) + offsets) % n_rows  # three different rows
    Z = X @ hidden
    near, far = (np.linalg.norm(Z[drawn[:, 0]] - Z[drawn[:, k]], axis=1) for k in (1, 2))
    return X, np.where((near < far)[:, None], drawn, drawn[:, [0, 2, 1]])


def million(scale: float) -> Rows:
    test = _hidden_map_rows(_N_TEST_TRIPLETS, _N_TEST_TRIPLETS, seed=1)
    kdml.LMNN(mu=0.9, penalty=0).fit_triplets(test[0], test[1][:5000])  # compile off the clock
    for n_rows, n_triplets in _SIZES:
        training = _hidden_map_rows(int(scale * n_rows), int(scale * n_triplets), seed=2)
        seconds, model = timed(partial(kdml.LMNN(mu=0.9, penalty=0).fit_triplets, *training))
        line = Task("Gaussian", *training, *test).line(
            "kdml LMNN, mu=0.9", seconds, model.components_
        )
        yield line | {"gap": model.gap_}


def _entry(line: pd.Series) -> str:
    return f"{markdown.cell_text('seconds', line['seconds'])} ({line['agreement']:.1f}%)".strip()


def tables(lines: pd.DataFrame) -> list[pd.DataFrame]:
    """Return the learners by the real tables, and then the large fits."""
    real = lines[lines["case"] != "million"]
    large = lines.loc[lines["case"] == "million"].drop(columns=["case", "table", "learner"])
    if real.empty:
        return [large]
    entries = real.assign(entry=real.apply(_entry, axis=1))
    wide = entries.pivot_table("entry", "learner", "table", aggfunc="first", sort=False)
    return [frame for frame in (wide.reset_index(), large) if not frame.empty]


CASES = {"triplets": triplets, "pairs": pairs, "million": million}
THREADS = {"triplets": 1, "pairs": 1}
