"""The paper's Figure 2 over many seeds: Algorithm 1 on two concentric circles (chapter 7).

The paper gives no radii, size or split, so these are ours.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import TransformerMixin
from sklearn.pipeline import Pipeline, make_pipeline

from experiments.baselines.listing import Listing, as_printed, optimal_lmnn
from experiments.grid import Grid
from kdml import KDML
from kdml.paper.ties import majority_vote
from kdml.study import protocol as paper
from kdml.study.knn import KNN
from kdml.study.splits import Cell, cells

RADII = np.array([1.0, 1.05])
N_TRAIN = 100
N_TEST = 400
# The most by which a training point leaves its even place, as a share of the spacing.
MOVES = {"interleaved": 0.0, "moved by 0.1": 0.1, "moved by 0.25": 0.25, "moved by 0.5": 0.5}
LAYOUTS = (*MOVES, "scattered")
AS_PRINTED = "KDML_P, as printed"
METHODS = ("Euclidean", "LMNN", *paper.TRAINING, AS_PRINTED, *paper.HELD_OUT)
UNEVEN_METHODS = ("Euclidean", "KDML_P")  # only these run on the other layouts
ROUNDS = 4  # the paper reaches 0% "in just four major iterations"
SEEDS = 40


class Sample(NamedTuple):
    """Training and test points, with the circle that each lies on."""

    X: np.ndarray  # (N_TRAIN, 2), or wider once mapped
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def draw(layout: str, seed: int) -> Sample:
    """Return points on the two circles. The test points lie at random angles.

    "interleaved" spaces the training points evenly and alternates the circles, so that each
    one's nearest neighbour is of the other class. The other `MOVES` then shift each point along
    its circle at random, and "scattered" puts them all at random angles.
    """
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 2 * np.pi, N_TRAIN + N_TEST)
    if layout in MOVES:
        places = np.arange(N_TRAIN) + MOVES[layout] * rng.uniform(-1, 1, N_TRAIN)
        angles[:N_TRAIN] = angles[0] + places * (2 * np.pi / N_TRAIN)
    y = np.arange(len(angles)) % 2
    X = RADII[y, None] * np.c_[np.cos(angles), np.sin(angles)]
    return Sample(X[:N_TRAIN], y[:N_TRAIN], X[N_TRAIN:], y[N_TRAIN:])


def learn(method: str, sample: Sample, seed: int) -> KDML:
    """Run Algorithm 1 on the training points, as one of Table 2's KDML columns does."""
    model = paper.model(method)[0]
    return model.set_params(max_rounds=ROUNDS, random_state=seed).fit(sample.X, sample.y)


def refit(kind: str, h: np.ndarray, sample: Sample) -> Pipeline:
    """Return the map that Algorithm 1 would output if it ended at the bandwidths h."""
    features = paper.features(kind).set_params(bandwidths=h)
    return make_pipeline(features, paper.lmnn()).fit(sample.X, sample.y)


def errors(Z: np.ndarray, y: np.ndarray, Z_test: np.ndarray, y_test: np.ndarray) -> np.ndarray:
    """Return the held-out error, and that of each training point among the others, in %."""
    held_out = np.mean(KNN(paper.K).fit(Z, y).predict(Z_test) != y_test)
    D2 = cdist(Z, Z, "sqeuclidean")
    np.fill_diagonal(D2, np.inf)  # a point does not vote on itself
    training = np.mean(majority_vote(D2, y, paper.K) != y)
    return 100 * np.array([held_out, training])


def mapped(model: Pipeline | TransformerMixin, sample: Sample) -> Sample:
    """Return the sample as a fitted transformer maps it."""
    return sample._replace(X=model.transform(sample.X), X_test=model.transform(sample.X_test))


def printed_run(sample: Sample) -> dict[str, float]:
    """Score Algorithm 1 to the letter: with the printed gradient, steps in h, and no last fit."""
    features = paper.features("P").fit(sample.X, sample.y)
    phi = features.feature_map_
    listing = Listing(phi, sample.X, sample.y, optimal_lmnn, printed_gradient=True)
    path, _ = zip(*as_printed(listing, features.bandwidths_, ROUNDS), strict=True)
    Z = phi.features(sample.X, path[-1]) @ listing.L.T
    Z_test = phi.features(sample.X_test, path[-1]) @ listing.L.T
    held_out, training = errors(Z, sample.y, Z_test, sample.y_test)
    return {"error": held_out, "train": training} | _travel(path[0], path[-1], len(path) - 1)


def _travel(start: np.ndarray, end: np.ndarray, n_rounds: int) -> dict[str, float]:
    return {"rounds": n_rounds, "h_ratio": np.exp(np.log(end / start).mean())}


def compute(cell: Cell) -> dict[str, float]:
    """Return the held-out and training errors and, for KDML, those at Silverman's bandwidths."""
    sample = draw(cell.dataset, cell.repeat)
    if cell.method == AS_PRINTED:
        return printed_run(sample)
    if cell.method == "LMNN":
        sample = mapped(paper.lmnn().fit(sample.X, sample.y), sample)
    if not cell.method.startswith("KDML"):
        held_out, training = errors(*sample)
        return {"error": held_out, "train": training}

    model = learn(cell.method, sample, cell.repeat)
    path = model.history_["bandwidths"]
    held_out, training = errors(*mapped(model, sample))
    held_out_at_start, training_at_start = errors(
        *mapped(refit(model.kind, path[0], sample), sample)
    )
    return {
        "error": held_out,
        "train": training,
        "start": held_out_at_start,
        "start_train": training_at_start,
    } | _travel(path[0], model.bandwidths_, len(path) - 1)


PROTOCOL = f"{N_TRAIN}/{N_TEST}"
GRID = Grid(
    "circles",
    compute,
    cells(LAYOUTS[:1], METHODS, [PROTOCOL], SEEDS)
    + cells(LAYOUTS[1:], UNEVEN_METHODS, [PROTOCOL], SEEDS),
)


def main() -> None:
    GRID.run()
