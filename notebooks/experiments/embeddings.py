"""Adapt frozen sentence vectors with labels, triplets or matched pairs (chapter 13).

Every method learns from the first `N_TRAINING` posts, and is scored on the others.

- With labels, the score is the accuracy of 3-NN on the newsgroups.
- With triplets or pairs, a post's first words are a query. The score is how often the rest of the
  same post is its nearest among all the test posts (recall at 1).
- With unseen classes, the labels cover half of the newsgroups. The score is the precision at 10
  among the test posts of the other half.

Each score is taken by the Euclidean distance between the mapped vectors, and again by their cosine.
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NearestNeighbors, NeighborhoodComponentsAnalysis
from sklearn.preprocessing import normalize

from benchmarks.process import environment
from experiments import sentence_vectors
from experiments.grid import Grid
from kdml import ITML, LMNN
from kdml.study.knn import KNN
from kdml.study.splits import Cell

N_TRAINING = 4000
N_VALIDATION = 1000  # the last training posts, whose labels only the tuned NCA gets to see
N_NEGATIVES = 3  # for each query, the nearest posts other than its own
N_SEEN_GROUPS = 10
FEW, MANY, UNSEEN = "200 labels", "2,000 labels", "unseen classes"
N_LABELS = {FEW: 200, MANY: 2000, UNSEEN: 1000}
REPEATS = {FEW: 3, MANY: 1, UNSEEN: 2, "triplets": 1, "pairs": 1}

# metric-learn takes seconds for a step on these vectors, so its steps are capped. Its LMNN's
# usual first step, 1e-7, would then hardly move the metric; it shortens a step that is too long.
_THEIR_LMNN = {"n_neighbors": 3, "learn_rate": 1e-2, "min_iter": 5, "max_iter": 15}
_THEIR_COMPONENTS = 48  # for its LMNN on 2,000 posts, which needs gigabytes at full width
_THEIR_ITML = {"max_iter": 2}
_THEIR_SCML = {"n_basis": 2000, "max_iter": 3000}

Learn = Callable[..., np.ndarray]


def euclidean(X: np.ndarray, *_: np.ndarray) -> np.ndarray:
    return np.eye(X.shape[1])


def lda(X: np.ndarray, y: np.ndarray, **settings: Any) -> np.ndarray:
    return LinearDiscriminantAnalysis(**settings).fit(X, y).scalings_[:, : len(set(y)) - 1].T


def stopped_nca(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the step of NCA that does best on the validation posts."""
    maps = []
    nca = NeighborhoodComponentsAnalysis(max_iter=10, callback=lambda L, _: maps.append(L.copy()))
    nca.fit(X, y)
    vectors = sentence_vectors.load()
    rows = slice(N_TRAINING - N_VALIDATION, N_TRAINING)
    return max(
        (L.reshape(-1, X.shape[1]) for L in maps),
        key=lambda L: KNN().fit(X @ L.T, y).score(vectors.bodies[rows] @ L.T, vectors.groups[rows]),
    )


def metric_learn(name: str, settings: dict[str, Any], *arguments: np.ndarray) -> np.ndarray:
    """Return the L of one of metric-learn's estimators, fitted in its own environment."""
    script = Path(__file__).parent / "baselines" / "metric_learn_fit.py"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        estimator = json.dumps([name, settings | {"random_state": 0}])
        (folder / "estimator.json").write_text(estimator, encoding="utf-8")
        np.savez(folder / "arguments.npz", *arguments)
        python = environment("metric-learn")
        subprocess.run([python, "-I", "-W", "ignore", script, folder], check=True)
        return np.load(folder / "L.npy")


def their_narrow_lmnn(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Fit metric-learn's LMNN to the leading principal components."""
    axes = PCA(_THEIR_COMPONENTS, svd_solver="full").fit(X).components_
    return metric_learn("LMNN", _THEIR_LMNN, X @ axes.T, y) @ axes


def their_scml(X: np.ndarray, triplets: np.ndarray) -> np.ndarray:
    """Fit metric-learn's SCML. Hard triplets leave it at M = 0, so their far rows are shuffled."""
    far = np.random.default_rng(0).permutation(triplets[:, 2])
    return metric_learn("SCML", _THEIR_SCML, X[np.c_[triplets[:, :2], far]])


def their_itml_from_pairs(X: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Fit metric-learn's ITML, which expects dissimilar pairs too. It gets mismatched ones."""
    mismatched = np.c_[pairs[:, 0], np.roll(pairs[:, 1], 1)]
    signs = np.repeat([1, -1], len(pairs))
    return metric_learn("ITML", _THEIR_ITML, X[np.r_[pairs, mismatched]], signs)


def _all_same(pairs: np.ndarray) -> np.ndarray:
    return np.ones(len(pairs), dtype=bool)


OURS: dict[str, Learn] = {
    "No learning": euclidean,
    "LMNN()": lambda X, y: LMNN().fit(X, y).components_,
    "ITML()": lambda X, y: ITML(random_state=0).fit(X, y).components_,
    "LMNN(penalty=0)": lambda X, y: LMNN(penalty=0).fit(X, y).components_,
}
FROM_LABELS: dict[str, Learn] = OURS | {
    "NCA": lambda X, y: NeighborhoodComponentsAnalysis().fit(X, y).components_,
    "NCA, stopped early": stopped_nca,
    "LDA": lda,
    "LDA with shrinkage": partial(lda, solver="eigen", shrinkage="auto"),
    "metric-learn LMNN": partial(metric_learn, "LMNN", _THEIR_LMNN),
    "metric-learn ITML": partial(
        metric_learn, "ITML_Supervised", _THEIR_ITML | {"n_constraints": 2000}
    ),
}
METHODS: dict[str, dict[str, Learn]] = {
    FEW: FROM_LABELS,
    MANY: FROM_LABELS | {"metric-learn LMNN": their_narrow_lmnn},
    UNSEEN: OURS | {"LDA with shrinkage": FROM_LABELS["LDA with shrinkage"]},
    "triplets": {
        "No learning": euclidean,
        "LMNN()": lambda X, T: LMNN().fit_triplets(X, T).components_,
        "LMNN(penalty=0)": lambda X, T: LMNN(mu=0.9, penalty=0).fit_triplets(X, T).components_,
        "metric-learn SCML": their_scml,
    },
    "pairs": {
        "No learning": euclidean,
        "ITML()": lambda X, P: ITML().fit_pairs(X, P, _all_same(P)).components_,
        "metric-learn ITML": their_itml_from_pairs,
    },
}


def _nearest(rows: np.ndarray, queries: np.ndarray | None, k: int) -> np.ndarray:
    return NearestNeighbors(n_neighbors=k).fit(rows).kneighbors(queries, return_distance=False)


def _seen_groups(cell: Cell, groups: np.ndarray) -> np.ndarray:
    """Tell which posts belong to newsgroups that have labels. The repeats swap the halves."""
    if cell.dataset != UNSEEN:
        return np.ones(len(groups), dtype=bool)
    in_first_half = np.random.default_rng(0).permutation(2 * N_SEEN_GROUPS) < N_SEEN_GROUPS
    return in_first_half[groups] != bool(cell.repeat)


def training_data(cell: Cell) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that a method learns from, and their labels, triplets or pairs."""
    queries, bodies, groups = (part[:N_TRAINING] for part in sentence_vectors.load())
    if cell.dataset in N_LABELS:
        n = N_LABELS[cell.dataset]
        skipped = cell.repeat * n if cell.dataset == FEW else 0
        rows = np.flatnonzero(_seen_groups(cell, groups))[skipped : skipped + n]
        return bodies[rows], groups[rows]
    X = np.r_[queries, bodies]
    own = np.arange(N_TRAINING)
    pairs = np.c_[own, N_TRAINING + own]
    if cell.dataset == "pairs":
        return X, pairs
    nearest = _nearest(bodies, queries, N_NEGATIVES + 1)
    own_last = np.argsort(nearest == own[:, None], axis=1, kind="stable")
    wrong = np.take_along_axis(nearest, own_last, axis=1)[:, :N_NEGATIVES]
    return X, np.c_[pairs.repeat(N_NEGATIVES, axis=0), N_TRAINING + wrong.ravel()]


def score(cell: Cell, transform: Callable[[np.ndarray], np.ndarray]) -> float:
    """Return the task's score on the test posts, in %, once the vectors are transformed."""
    queries, bodies, groups = (part[N_TRAINING:] for part in sentence_vectors.load())
    if cell.dataset == UNSEEN:
        unseen = ~_seen_groups(cell, groups)
        found = groups[unseen][_nearest(transform(bodies[unseen]), None, 10)]
        return 100 * float(np.mean(found == groups[unseen, None]))
    if cell.dataset in N_LABELS:
        X, y = training_data(cell)
        return 100 * KNN().fit(transform(X), y).score(transform(bodies), groups)
    found = _nearest(transform(bodies), transform(queries), 1)[:, 0]
    return 100 * float(np.mean(found == np.arange(len(queries))))


def compute(cell: Cell) -> dict[str, float]:
    data = training_data(cell)
    started = time.perf_counter()
    L = METHODS[cell.dataset][cell.method](*data)
    return {
        "seconds": time.perf_counter() - started,
        "euclidean": score(cell, lambda X: X @ L.T),
        "cosine": score(cell, lambda X: normalize(X @ L.T)),
    }


GRID = Grid(
    "embeddings",
    compute,
    [
        Cell(task, method, "4000/3000", repeat)
        for task, methods in METHODS.items()
        for method in methods
        for repeat in range(REPEATS[task])
    ],
)


def main() -> None:
    # Once, before the workers would each begin them.
    sentence_vectors.load()
    environment("metric-learn")
    GRID.run()
