"""What the learners choose when they are given no arguments, and that it helps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.preprocessing import scale

from kdml import ITML, KDML, LMNN, EnergyClassifier, MultiMetricLMNN
from kdml._learners import tuning

X, y = load_wine(return_X_y=True)
IMAGES, DIGITS = load_digits(return_X_y=True)
RNG = np.random.default_rng(0)


def error(Z, labels, train):
    vote = KNeighborsClassifier(3).fit(Z[train], labels[train])
    return 1 - vote.score(Z[~train], labels[~train])


def first(n_train, n_rows, seed=0):
    return np.random.default_rng(seed).permutation(n_rows) < n_train


def matched(n, seed):
    """Return rows and noisy copies of them. Most of the noise lies in four slanted directions."""
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(20, 20))).Q
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(2, n, 20)) * np.where(np.arange(20) < 4, 2, 0.5)
    return (rng.normal(size=(n, 20)) + noise) @ rotation


def recall(A, B):
    return np.mean(cdist(A, B).argmin(axis=1) == np.arange(len(A)))


@pytest.mark.filterwarnings("ignore:Column", "ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        LMNN(),
        ITML(random_state=0),
        KDML(random_state=0),
        MultiMetricLMNN(max_iter=50, random_state=0),
        EnergyClassifier(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_thirty_rows_of_breast_cancer_do_as_well_as_standardised_columns(model):
    rows, labels = load_breast_cancer(return_X_y=True)
    excess = []
    for seed in range(3):
        train = first(30, len(labels), seed)
        model.fit(rows[train], labels[train])
        if hasattr(model, "transform"):
            found = error(model.transform(rows), labels, train)
        else:
            found = 1 - model.score(rows[~train], labels[~train])
        excess.append(found - error(scale(rows), labels, train))
    assert np.mean(excess) < 0.015


def test_the_proof_is_of_the_stated_problem_and_the_metric_is_the_stated_blend():
    model = LMNN(tol=1e-4).fit(X, y)
    rows = X * model.scale_
    assert (model.penalty_, model.shrinkage_) == (30, 0.65)
    assert rows.var(axis=0).sum() == pytest.approx(1)
    stated = LMNN(penalty=model.penalty_, tol=1e-4).fit(rows, y)
    assert (model.objective_, model.gap_) == (stated.objective_, stated.gap_)
    assert (stated.penalty_, stated.shrinkage_, *set(stated.scale_)) == (30, 0, 1)

    D = np.where((y[:, None] == y) & ~np.eye(len(y), dtype=bool), cdist(rows, rows), np.inf)
    V = (rows[:, None] - rows[D.argsort(axis=1)[:, :3]]).reshape(-1, 13)
    P = np.linalg.inv(V.T @ V + 3 * np.sum(V**2) / 13 * np.eye(13))
    M = stated.get_mahalanobis_matrix()
    P *= np.vdot(M, np.cov(rows.T)) / np.vdot(P, np.cov(rows.T))
    L = model.components_ / model.scale_
    assert_allclose(L.T @ L, 0.35 * M + 0.65 * P, atol=1e-9)


def test_the_proof_from_triplets_counts_twenty_for_each_pair():
    triplets = np.c_[np.arange(40), np.arange(1, 41), np.arange(130, 170)]
    model = LMNN().fit_triplets(X, triplets)
    stated = LMNN(penalty=model.penalty_).fit_triplets(X * model.scale_, triplets.repeat(20, 0))
    assert model.objective_ == pytest.approx(stated.objective_)
    assert model.shrinkage_ == pytest.approx(2 * 13**2 / (2 * 13**2 + 40))


def test_itml_reports_the_objective_of_its_pairs_in_its_units():
    model = ITML(random_state=0).fit(X, y)
    stated = ITML(shrinkage=0).fit_pairs(X * model.scale_, model.pairs_, model.same_)
    assert model.objective_ == pytest.approx(stated.objective_)


@pytest.mark.parametrize("model", [LMNN(), ITML(random_state=0)], ids=repr)
def test_arbitrary_units_change_no_distance(model):
    other = X * 10.0 ** np.arange(-6, 7)
    expected = pdist(model.fit_transform(X, y))
    assert_allclose(pdist(model.fit_transform(other, y)), expected, rtol=1e-3)


@pytest.mark.parametrize("n_rows", [60, 300])
@pytest.mark.parametrize("rows", [IMAGES, PCA(30).fit_transform(IMAGES)], ids=["pixels", "axes"])
def test_columns_that_share_a_unit_keep_it(rows, n_rows):
    model = LMNN(tol=0.5).fit(rows[:n_rows], DIGITS[:n_rows])
    assert len(set(model.scale_) - {0}) == 1


@pytest.mark.parametrize("model", [LMNN(), ITML(random_state=0)], ids=repr)
def test_classes_that_were_not_seen_lose_little(model):
    seen = DIGITS < 5

    def precision(Z):
        nearest = NearestNeighbors(n_neighbors=10).fit(Z).kneighbors()[1]
        return np.mean(DIGITS[~seen][nearest] == DIGITS[~seen, None])

    model.fit(IMAGES[seen][:400], DIGITS[seen][:400])
    assert precision(IMAGES[~seen] @ model.components_.T) > precision(IMAGES[~seen]) - 0.02


def test_columns_that_matter_only_together_get_the_weight():
    rows = RNG.normal(size=(400, 8))
    weights = LMNN().fit(rows, (rows[:, 0] > 0) ^ (rows[:, 1] > 0)).scale_
    assert weights[:2].min() > 1.3 * weights[2:].max()


@pytest.mark.filterwarnings("ignore:Column")
def test_one_wild_value_costs_little():
    train = first(100, len(y))
    wild = X.copy()
    wild[np.flatnonzero(train)[0], 12] = 1e9
    clean, spoiled = (LMNN().fit(rows[train], y[train]).transform(rows) for rows in (X, wild))
    assert error(spoiled, y, train) <= error(clean, y, train) + 0.02


def test_matched_pairs_and_hard_triplets_both_improve_a_search():
    queries, items = matched(300, seed=1)
    rows = np.r_[queries, items]
    pairs = np.c_[np.arange(300), np.arange(300, 600)]
    hardest = (cdist(queries, items) + 1e9 * np.eye(300)).argmin(axis=1)
    A, B = matched(300, seed=2)
    for model in (
        LMNN().fit_triplets(rows, np.c_[pairs, 300 + hardest]),
        ITML().fit_pairs(rows, pairs, np.ones(300, dtype=bool)),
    ):
        assert recall(A @ model.components_.T, B @ model.components_.T) > recall(A, B) + 0.2


@pytest.mark.parametrize("shrinkage", ["auto", 0])
def test_itml_learns_from_hundreds_of_classes_of_two_rows(shrinkage):
    labels = np.tile(np.arange(300), 2)
    model = ITML(random_state=0, shrinkage=shrinkage).fit(np.vstack(matched(300, 1)), labels)
    assert_array_equal(model.same_, labels[model.pairs_[:, 0]] == labels[model.pairs_[:, 1]])
    assert model.same_.mean() == pytest.approx(0.5, abs=0.01)
    A, B = matched(300, seed=2)
    assert recall(A @ model.components_.T, B @ model.components_.T) > recall(A, B) + 0.2


@pytest.mark.filterwarnings("ignore")
def test_itml_refuses_labels_that_no_two_rows_share():
    with pytest.raises(ValueError, match="share a class|amounts"):
        ITML().fit(X, np.arange(len(X)))


def test_starts_and_the_callback_are_in_the_tables_own_units():
    seen = []
    model = LMNN(shrinkage=0, callback=lambda L, n_iter: seen.append(L)).fit(X, y)
    assert any(np.allclose(L, model.components_.ravel(), atol=1e-7) for L in seen)
    cold_steps = model.n_iter_
    assert LMNN(init=model.components_).fit(X, y).n_iter_ < cold_steps / 2
    assert model.set_params(warm_start=True).fit(X, y).n_iter_ < cold_steps / 2


def test_a_narrow_map_uses_all_its_rows():
    L = LMNN(n_components=6).fit(X, y > 0).components_
    spreads = np.linalg.svd(scale(X @ L.T, with_std=False), compute_uv=False)
    assert L.shape == (6, 13) and spreads[-1] > 0.05 * spreads[0]


def test_a_long_and_wide_table_is_solved_on_a_stated_sample_but_every_row_votes(monkeypatch):
    monkeypatch.setattr(tuning, "_WIDE", 10)
    monkeypatch.setattr(tuning, "_SAMPLE_CELLS", 0)
    monkeypatch.setattr(tuning, "_LEAST_SAMPLE", 80)
    classifier = EnergyClassifier().fit(X, y)
    model = classifier.lmnn_
    rows = model.sample_
    assert len(set(rows)) == 80 and len(classifier.problem_.X) == len(X)
    assert_allclose(np.bincount(y[rows]) / 80, np.bincount(y) / len(y), atol=0.1)
    stated = LMNN(penalty=model.penalty_).fit(X[rows] * model.scale_, y[rows])
    assert (stated.objective_, stated.sample_) == (model.objective_, None)
