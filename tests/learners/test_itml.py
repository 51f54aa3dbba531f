"""ITML against its convex program, and on inputs that break other metric learners."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

from kdml import ITML, datasets
from kdml.study.knn import KNN

RNG = np.random.default_rng(0)
y = np.arange(30) % 3
X = RNG.normal(size=(30, 3)) + y[:, None] * [2, 0, 1]


def fit(X=X, y=y, **settings):
    return ITML(random_state=0, **settings).fit(X, y)


def exact(model, X):
    """Return the optimal M and objective for a fitted model's pairs and bounds."""
    V = X[model.pairs_[:, 0]] - X[model.pairs_[:, 1]]
    M = cp.Variable((3, 3), PSD=True)
    moves = cp.Variable(len(V))
    cost = cp.trace(M) - cp.log_det(M) - 3 + model.gamma * cp.sum(moves - cp.log(moves) - 1)
    excess = cp.sum(cp.multiply(V @ M, V), axis=1) / model.bounds_ - moves
    holds = cp.multiply(np.where(model.same_, 1, -1), excess) <= 0
    optimum = cp.Problem(cp.Minimize(cost), [holds]).solve(solver="CLARABEL")
    return M.value, optimum


@pytest.mark.parametrize("gamma", [0.1, 1.0, 10.0])
def test_fit_reaches_the_optimum_of_the_convex_program(gamma):
    model = fit(gamma=gamma, n_pairs=25, tol=1e-10, shrinkage=0)
    assert_array_equal(model.same_, y[model.pairs_[:, 0]] == y[model.pairs_[:, 1]])
    M, optimum = exact(model, X)
    assert_allclose(model.get_mahalanobis_matrix(), M, atol=2e-3)
    assert model.objective_ == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("tol", [0.3, 1e-2, 1e-4])
def test_the_gap_is_a_proof_also_with_repeated_and_contradictory_pairs(tol):
    pairs = np.array([[0, 3], [0, 3], [3, 0], [1, 2], [4, 7], [5, 9], [8, 6], [10, 20]])
    same = [True, True, False, False, True, False, True, False]
    model = ITML(tol=tol, shrinkage=0).fit_pairs(X, pairs, same)
    assert_array_equal(model.pairs_, pairs)
    _, optimum = exact(model, X)
    assert model.gap_ <= tol
    assert (1 - model.gap_) * model.objective_ - 1e-6 <= optimum <= model.objective_ + 1e-6


def test_fit_is_fit_pairs_on_its_own_pairs():
    model = fit(shrinkage=0)
    again = ITML(shrinkage=0).fit_pairs(X, model.pairs_, model.same_)
    assert_array_equal(again.components_, model.components_)


def test_the_default_number_of_pairs():
    rows = RNG.normal(size=(1000, 2))
    assert len(fit(rows, np.arange(1000) % 2, shrinkage=0).pairs_) == pytest.approx(5000, rel=0.01)
    assert len(fit(rows, np.arange(1000) % 20, shrinkage=0).pairs_) == pytest.approx(
        40 * 20 * 19, rel=0.01
    )


def test_a_pair_that_needs_nothing_leaves_the_identity():
    model = ITML(shrinkage=0).fit_pairs(X, [[0, 1]], [True])
    assert model.converged_
    assert_allclose(model.get_mahalanobis_matrix(), np.eye(3), atol=1e-9)


def test_a_fit_cut_short_warns_and_is_no_worse_than_the_start():
    with pytest.warns(ConvergenceWarning, match="after 1 sweep"):
        model = fit(gamma=100, max_iter=1, shrinkage=0)
    d2 = np.sum((X[model.pairs_[:, 0]] - X[model.pairs_[:, 1]]) ** 2, axis=1)
    moves = (d2 / model.bounds_)[model.same_ == (d2 > model.bounds_)]
    assert not model.converged_
    assert model.objective_ <= 100 * np.sum(moves - np.log(moves) - 1) * (1 + 1e-9)


@pytest.mark.parametrize("changed", [X * 1e-6, X * 1e6, X + [1e9, 0, 0]])
def test_units_and_offsets_leave_the_metric_alone(changed):
    M = fit(shrinkage=0).get_mahalanobis_matrix()
    assert_allclose(fit(changed, shrinkage=0).get_mahalanobis_matrix(), M, atol=1e-5)


def test_a_constant_column_and_the_labels_names_change_nothing():
    wider = fit(np.c_[X, np.full(30, 0.1)], np.array(["z", "b", "k"])[y], tol=1e-12)
    plain = fit(tol=1e-12).get_mahalanobis_matrix()
    assert_allclose(wider.get_mahalanobis_matrix()[:3, :3], plain, atol=1e-6)


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        (RNG.normal(size=(30, 5)) @ RNG.normal(size=(5, 40)), y),
        (np.repeat(np.eye(3), 10, axis=0), y),
        (X, np.r_[9, y[1:]]),
        (X[:6], y[:6]),
        (X * 1e-3 + 1000 * y[:, None], y),
    ],
    ids=["low rank", "equal rows", "lone row", "small classes", "far blobs"],
)
def test_hard_inputs_converge_to_a_metric_of_full_width(rows, labels):
    model = fit(rows, labels)
    assert model.converged_
    assert np.linalg.matrix_rank(model.components_) == rows.shape[1]


def test_one_wild_value_costs_little():
    wine, kinds = datasets.load("wine")
    clean = scale(wine)
    wild = clean.copy()
    wild[3, 4] = 1e9
    model = make_pipeline(ITML(random_state=0), KNN())
    with pytest.warns(UserWarning, match="far outside"):
        accuracy = cross_val_score(model, wild, kinds).mean()
    assert accuracy > cross_val_score(model, clean, kinds).mean() - 0.02


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (lambda model: model.fit(X, 0 * y), "one class"),
        (lambda model: model.fit(0 * X, y), "constant"),
        (lambda model: model.fit(np.where(X > 4, np.nan, X), y), "gaps"),
        (lambda model: model.fit(np.where(X > 4, np.inf, X), y), "infinity"),
        (lambda model: model.fit(sparse.csr_array(X), y), "Sparse"),
        (lambda model: model.fit(RNG.normal(size=(30, 4097)), y), "up to 4,096"),
        (lambda model: model.fit(*datasets.load("heart")), "categories"),
        (lambda model: model.fit_pairs(X[:, :2], [[0, 30]], [True]), "30"),
        (lambda model: model.fit_pairs(X[:, :2], [[4, 4]], [True]), "itself|twice"),
        (lambda model: model.fit_pairs(X[:, :2], [], []), "(?i)no |empty"),
        (lambda model: model.fit_pairs(X[[0, 0, 1], :2], [[0, 1]], [False]), "different rows"),
        (lambda model: model.set_params(gamma=0).fit(X[:, :2], y), "gamma"),
        (lambda model: model.set_params(n_pairs=0).fit(X[:, :2], y), "n_pairs"),
    ],
)
def test_a_refused_fit_names_the_cause_and_changes_nothing(refused, message):
    model = fit()
    before = model.transform(X)
    with pytest.raises((TypeError, ValueError), match=message):
        refused(model)
    assert_array_equal(model.transform(X), before)
