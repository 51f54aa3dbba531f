"""The benchmark's evaluator, caps and verdicts."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import evaluate, process, targets
from benchmarks.__main__ import store


def test_the_evaluator_equals_a_loop_over_all_triples(monkeypatch):
    monkeypatch.setattr(evaluate, "BLOCK", 4)
    rng = np.random.default_rng(0)
    X, y, L = rng.normal(size=(30, 4)), np.arange(30) % 3, rng.normal(size=(3, 4))
    D = (((X[:, None] - X) @ L.T) ** 2).sum(axis=2)
    expected = 0
    for i in range(30):
        same = sorted(np.flatnonzero(y == y[i]), key=lambda j: np.linalg.norm(X[i] - X[j]))
        expected += D[i, same[1:4]].sum() / 2
        for j, l in itertools.product(same[1:4], np.flatnonzero(y != y[i])):
            expected += max(0, 1 + D[i, j] - D[i, l]) / 2
    assert evaluate.objective(L, X, y, evaluate.find_targets(X, y)) == pytest.approx(expected)


def test_the_evaluators_error_equals_scikit_learns_on_two_classes():
    rng = np.random.default_rng(0)
    X, y, L = rng.normal(size=(600, 4)), rng.integers(2, size=600), rng.normal(size=(4, 4))
    knn = KNeighborsClassifier(3).fit(X[:200] @ L.T, y[:200])
    expected = 100 - 100 * knn.score(X[200:] @ L.T, y[200:])
    assert evaluate.knn_error(L, X[:200], y[:200], X[200:], y[200:]) == pytest.approx(expected)


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")
@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("child.finish()", "ok"),
        ("child.limit(0.01); time.sleep(60)", "time cap"),
        ("held = b'x' * 10**8; time.sleep(60)", "memory cap"),
        ("raise SystemExit(1)", "failed"),
    ],
)
def test_reports_outlive_any_ending(ending, status, tmp_path, monkeypatch):
    monkeypatch.setattr(process, "MEMORY_CAP_GB", 0.08)
    start = "import time; from benchmarks.process import Child; child = Child()"
    (tmp_path / "toy.py").write_text(f"{start}\nchild.report(**child.request)\n{ending}")
    outcome = process.run("toy", {"a": 1}, 1, variables={"PYTHONPATH": str(tmp_path)})
    assert (outcome.status, outcome.reports[0]) == (status, {"a": 1})


@pytest.mark.parametrize(
    ("status", "seconds", "objective", "expected"),
    [
        ("ok", 6.0, 500.0, ["met", "met", "met"]),
        ("ok", 4.0, 100.2, ["met", "missed", "missed"]),
        ("time cap", 4.0, 100.2, ["met", "not shown", "not shown"]),
        ("ok", 60.0, 99.0, ["missed", "met", "missed"]),
    ],
)
def test_verdicts_on_a_worked_race(status, seconds, objective, expected):
    key = ["table", "package", "settings"]
    own = ["digits", "kdml", "default"]
    runs = pd.DataFrame(
        [[*own, "ok", 1.0, 100.0], ["digits", "mlpack", "tuned", status, seconds, objective]],
        columns=[*key, "status", "seconds", "objective"],
    )
    traces = pd.DataFrame(
        [[*own, 0.1, 400.0], [*own, 1.0, 100.0]], columns=[*key, "seconds", "objective"]
    )
    assert [row[2] for row in targets.of_peers(runs, targets.ratios(runs, traces))] == expected


def test_a_partial_run_replaces_only_its_own_rows(tmp_path):
    path = tmp_path / "scale.csv"
    store(path, pd.DataFrame({"case": ["b", "b", "a"], "seconds": [1, 2, 3]}))
    store(path, pd.DataFrame({"case": ["b"], "seconds": [4]}))
    assert pd.read_csv(path).to_numpy().tolist() == [["b", 4], ["a", 3]]


def test_rerunning_one_package_keeps_the_others(tmp_path):
    path = tmp_path / "peers.csv"
    store(path, pd.DataFrame({"table": "iris", "package": ["kdml", "mlpack"], "seconds": [1, 2]}))
    store(path, pd.DataFrame({"table": ["iris"], "package": "kdml", "seconds": 3}))
    assert pd.read_csv(path).set_index("package").seconds.to_dict() == {"kdml": 3, "mlpack": 2}


def test_verdicts_on_a_worked_mnist_run():
    steps = pd.DataFrame(
        {
            "case": ["mnist", "mnist", "mnist", "mnist_one_thread"],
            "seconds": [10, 5, 60, 90],
            "probe": [None, None, "1 2", "1 2.1"],
        }
    ).assign(status="ok", gap=0.009, peak_gb=1.5, threads=2)
    measured = [row[1:] for row in targets.of_scale(steps)]
    assert measured == [
        ("0.9%", "met"),
        ("6", "met"),
        ("12", "missed"),
        ("1.5 GB", "met"),
        ("1.50", "missed"),
        ("0.05", "missed"),
    ]
