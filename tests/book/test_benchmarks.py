"""The benchmark's evaluator, its caps, and how it keeps runs apart."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

sys.path.insert(0, str(Path(__file__).parents[2]))

from benchmarks import evaluate, process, race, race_report, store
from benchmarks.parts import load_part, part_names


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


def race_of(run, own_seconds, peers):
    """Return a race's lines and traces. `peers` maps a package to its (seconds, objective)."""
    ends = {"kdml": (own_seconds, 100.0)} | peers
    lines = pd.DataFrame(
        [[package, *end] for package, end in ends.items()],
        columns=["package", "seconds", "objective"],
    )
    early = pd.DataFrame([["kdml", own_seconds / 10, 400.0]], columns=lines.columns)
    about = {
        "table": "digits",
        "settings": lambda fits: np.where(fits["package"] == "kdml", "penalty=0", "default"),
        "run": run,
    }
    return lines.assign(**about), pd.concat([early, lines]).assign(**about)


def test_a_peer_is_compared_only_with_our_fit_from_its_own_run(tmp_path):
    race.store_race(tmp_path, *race_of("a", 1.0, {"mlpack": (6.0, 500.0), "PyLMNN": (9.0, 200.0)}))
    race.store_race(tmp_path, *race_of("b", 2.0, {"PyLMNN": (8.0, 99.0)}))
    peers = race_report.compare(pd.read_csv(tmp_path / "race.csv")).query("package != 'kdml'")
    assert peers[["package", "run", "seconds", "own_seconds"]].to_numpy().tolist() == [
        ["mlpack", "a", 6, 1],
        ["PyLMNN", "b", 8, 2],
    ]


def test_a_run_is_dropped_with_its_last_peer(tmp_path):
    race.store_race(tmp_path, *race_of("a", 1.0, {"mlpack": (6.0, 500.0)}))
    race.store_race(tmp_path, *race_of("b", 2.0, {"mlpack": (8.0, 500.0)}))
    for name in ("race.csv", "race_traces.csv"):
        assert set(pd.read_csv(tmp_path / name)["run"]) == {"b"}


def test_rerunning_a_case_replaces_only_its_own_lines(tmp_path):
    path = tmp_path / "part.csv"
    for case, seconds in [("b", [1, 2]), ("a", [3]), ("b", [4])]:
        store.store_case(path, pd.DataFrame({"case": case, "seconds": seconds}), ["b", "a"])
    assert pd.read_csv(path).to_numpy().tolist() == [["b", 4], ["a", 3]]


@pytest.mark.parametrize("name", part_names())
def test_the_stored_results_cover_every_case_and_none_is_unfinished(name):
    lines = pd.read_csv(process.ROOT / "results" / "bench" / f"{name}.csv")
    assert list(lines["case"].unique()) == list(load_part(name).CASES)
    assert "unfinished" not in lines
