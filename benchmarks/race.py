"""Race kdml's LMNN against metric-learn, PyLMNN and mlpack, and score all of them alike."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.model_selection import train_test_split

import kdml.datasets
from benchmarks import evaluate, store
from benchmarks.fit import OWN_SETTINGS
from benchmarks.process import Outcome, environment, run
from experiments.images import Split, mnist

PEERS = ("metric-learn", "PyLMNN", "mlpack")
SETTINGS = ("default", "tuned")
# The time that a peer may take on each table.
CAP_SECONDS = {"iris": 4, "wine": 4, "breast_cancer": 4, "digits": 6, "letter": 18, "mnist_10k": 50}
# Our own cap is far off, so that a slow fit is measured and not hidden.
_OWN_CAP_SECONDS = 120
# Noise of this many standard deviations breaks ties, so that all packages pick the same targets.
_JITTER = 1e-4
# Scoring an iterate takes a pass over all pairs, so a curve has only this many points.
_TRACE_POINTS = 5
_LOADERS = {
    "iris": load_iris,
    "wine": load_wine,
    "breast_cancer": load_breast_cancer,
    "digits": load_digits,
}

Report = dict[str, Any]


def load(table: str, scale: float) -> Split:
    """Split a table 70:30 (MNIST has its own test rows) and jitter its training rows."""
    if table == "mnist_10k":
        n_rows = max(200, int(10_000 * scale))
        X, y, X_test, y_test = mnist(n_train=n_rows, n_test=n_rows)
    else:
        if table == "letter":
            frame, labels = kdml.datasets.load("letter")
            X = frame.to_numpy(float)
            y, _ = pd.factorize(labels, sort=True)
        else:
            X, y = _LOADERS[table](return_X_y=True)
        fewest = 40 * (y.max() + 1)
        n_rows = min(len(X), max(fewest, int(len(X) * scale)))
        n_train = n_rows * 7 // 10
        X, X_test, y, y_test = train_test_split(
            X, y, train_size=n_train, test_size=n_rows - n_train, stratify=y, random_state=0
        )
    noise = np.random.default_rng(0).standard_normal(X.shape)
    return Split(X + _JITTER * X.std(axis=0) * noise, y.astype(np.int64), X_test, y_test)


def scaled_start(X: np.ndarray, targets: np.ndarray, even_ranges: bool) -> np.ndarray:
    """Return a diagonal map under which the mean squared distance to a target is 1.

    Parameters
    ----------
    X : ndarray of shape (n, d)
    targets : ndarray of shape (n, k)
        The positions of each row's targets.
    even_ranges : bool
        Whether to give every column the same range first.
    """
    weights = np.ones(X.shape[1])
    if even_ranges:
        ranges = np.ptp(X, axis=0)
        weights /= np.where(ranges > 0, ranges, 1)
    distances = (((X[:, None] - X[targets]) * weights) ** 2).sum(axis=2)
    return np.diag(weights / np.sqrt(distances.mean()))


def _reports(outcome: Outcome, kind: str) -> list[Report]:
    return [report for report in outcome.reports if report.get("kind") == kind]


def _fit(package: str, settings: str, path: Path, cap: float, threads: int) -> Outcome:
    """Run one package on the table at `path`, in its own environment."""
    python = environment(package) if package in PEERS else sys.executable
    request = {"path": str(path), "package": package, "settings": settings, "cap": cap}
    outcome = run("benchmarks.fit", request, threads, python)
    if package == "mlpack" and outcome.status == "time cap":  # it shows no iterates
        ladder = run("benchmarks.fit", request | {"ladder": True, "cap": cap / 2}, threads, python)
        outcome.reports.extend(_reports(ladder, "iterate"))
    return outcome


def _score(
    outcome: Outcome, split: Split, targets: np.ndarray, cap: float
) -> tuple[Report, list[Report]]:
    """Return one fit's line of results, and the points of its curve of loss against time."""
    fits = sorted(_reports(outcome, "fit"), key=lambda report: report["seconds"])
    iterates = _reports(outcome, "iterate")
    line: Report = {
        "status": "ok" if fits else outcome.status,
        "seconds": cap if outcome.status == "time cap" else np.nan,
        "repeats": len(fits),
        "peak_gb": outcome.peak_gb,
        "blas": " ".join(report["kernel"] for report in _reports(outcome, "blas")),
    }
    if fits:
        median = fits[len(fits) // 2]
        line |= {key: median.get(key) for key in ("seconds", "gap", "claimed")}
        iterates = [report for report in iterates if report["seconds"] < median["seconds"]]
        iterates.append(median)
    if not iterates:
        return line, []

    trace = []
    for number in np.unique(np.geomspace(1, len(iterates), _TRACE_POINTS).round().astype(int)):
        report = iterates[number - 1]
        L = np.frombuffer(report["L"]).reshape(-1, split.X_train.shape[1])
        objective = evaluate.objective(L, split.X_train, split.y_train, targets)
        trace.append({"seconds": report["seconds"], "objective": objective})
    return line | {"objective": objective, "error": evaluate.knn_error(L, *split)}, trace


def measure(
    table: str,
    peers: Sequence[str],
    settings: Sequence[str],
    scale: float,
    threads: int,
    patience: float,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Race kdml against `peers` on one table. Return a line for each fit, and their curves.

    kdml always runs, so that every peer's time has one of ours from the same run beside it.
    """
    split = load(table, scale)
    X, y, _, _ = split
    targets = evaluate.find_targets(X, y)
    # MNIST's principal components share a unit, and the last of them are mostly noise. Evening
    # their ranges would make nine in ten pairs of rows impostors, which no peer can handle.
    start = scaled_start(X, targets, even_ranges=table != "mnist_10k")
    identity = np.eye(X.shape[1])
    euclidean = {
        "table": table,
        "package": "Euclidean",
        "settings": "none",
        "status": "ok",
        "objective": evaluate.objective(identity, X, y, targets),
        "error": evaluate.knn_error(identity, *split),
    }
    entrants = [("kdml", setting) for setting in OWN_SETTINGS]
    entrants += [(peer, setting) for peer in peers for setting in settings]

    lines = [euclidean]
    points = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.npz"
        np.savez(path, X=X, y=y, start=start)
        for package, setting in entrants:
            cap = _OWN_CAP_SECONDS if package == "kdml" else CAP_SECONDS[table] * patience
            outcome = _fit(package, setting, path, cap, threads)
            line, trace = _score(outcome, split, targets, cap)
            entrant = {"table": table, "package": package, "settings": setting}
            lines.append(entrant | line | {"cap": cap})
            points += [entrant | point for point in trace]
    about = {"rows": len(X), "columns": X.shape[1], "threads": threads}
    return pd.DataFrame(lines).assign(**about), pd.DataFrame(points)


def store_race(folder: Path, lines: pd.DataFrame, traces: pd.DataFrame) -> None:
    """Store one table's race. A peer's new fit replaces its old one with the same settings.

    An old fit of kdml stays for as long as a peer's fit from the same run does.
    """
    entrant = ["table", "package", "settings"]
    old = store.read(folder / "race.csv")
    if not old.empty:
        is_peer = old["package"].isin(PEERS)
        old = old[~(is_peer & store.matching(old, lines, entrant))]
        old = old[store.matching(old, old[old["package"].isin(PEERS)], ["table", "run"])]
        old_traces = store.read(folder / "race_traces.csv")
        old_traces = old_traces[store.matching(old_traces, old, [*entrant, "run"])]
        lines = pd.concat([old, lines])
        traces = pd.concat([old_traces, traces])
    store.write(folder / "race.csv", lines)
    store.write(folder / "race_traces.csv", traces)
