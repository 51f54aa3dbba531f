"""The case models' mathematics against slow and obvious forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mean_poisson_deviance

from kdml import KDMLClassifier
from kdml._cases.learning import linear, relevance, vote_fit
from kdml._cases.learning.basis import Kind, column_bases
from kdml._cases.learning.descent import Descent, Model, batch_gradient
from kdml._cases.learning.features import fold_features, reliability
from kdml._cases.learning.targets import Classes, amount_forms
from kdml._cases.model.curves import Knots
from kdml._cases.model.vote import kernel_sums

RANDOM = np.random.default_rng(0)
y = np.arange(90) % 3
X = 1.5 * RANDOM.normal(size=(3, 3))[y] + RANDOM.normal(size=(90, 3))
TARGETS = [Classes(y), *amount_forms(np.exp(X[:, 0] / 2))]


def features_of(table, codes, categorical):
    categorical = np.array(categorical)
    bases = column_bases(table, categorical, codes.max() + 1)
    knots = Knots(tuple(basis.knots for basis in bases), categorical)
    return fold_features(bases, knots, table, codes, 10**6, tuple(Kind))


def test_a_curve_is_straight_between_knots_and_flat_beyond_them():
    knots = Knots((np.array([0.0, 2, 6]), np.array([1.0, 3])), np.array([False, True]))
    curve = np.array([10.0, 20, 0, -7, 100, 200, -70])
    table = np.array([[1, 1], [5, 3], [-9, 2], [9, -1], [np.nan, np.nan], [6, 4]])
    expected = [[15, 100], [5, 200], [10, 0], [0, 0], [-7, -70], [0, 0]]
    assert_allclose(knots.by_column(table, curve), expected)
    assert_allclose(knots.look_up(table, curve), np.sum(expected, axis=1))


@pytest.mark.parametrize("tail", [1, 2, 7, 12, 31, 32, 2.5, 200])
def test_tiles_give_the_whole_sum(tail):
    random = np.random.default_rng(0)
    A = random.normal(size=(200, 4))
    B = random.normal(size=(700, 4))
    Y = random.random((700, 2))
    exact = (1 + 2 * cdist(A, B, "sqeuclidean") / tail) ** -tail @ Y
    sums = kernel_sums(A, B, Y, tail)
    assert_allclose(sums[:, 0] / sums[:, 1], exact[:, 0] / exact[:, 1], rtol=1e-11)


def test_slopes_are_those_of_kernel_ridge_regression():
    Z = X[:30]
    Y = np.eye(3)[y[:30]] - 1 / 3

    def K(A):
        return np.exp(-np.sqrt(cdist(A, Z, "sqeuclidean") + 0.01) / 2)

    alpha = np.linalg.solve(K(Z) + 0.05 * np.eye(30), Y)
    true = [approx_fprime(Z[i], lambda z, i=i: K([z])[0] @ alpha @ Y[i]) for i in range(30)]
    assert_allclose(relevance.slopes(Z, Y) / 2, true, atol=1e-5)


def test_the_directions_find_a_slanted_boundary():
    Z = np.random.default_rng(0).normal(size=(200, 6))
    normal = np.r_[0.6, -0.8, 0, 0, 0, 0]
    weights, L = relevance.relevance_maps(Z, (Z @ normal > 0)[:, None])
    assert np.square(normal @ L).sum() > 0.95 * np.square(L).sum()
    assert np.square(weights[:2]).sum() > 0.9 * np.square(weights).sum()


def test_ridge_solves_its_equations_and_shrinks_columns_of_noise():
    random = np.random.default_rng(0)
    Z = random.normal(size=(200, 40))
    Z -= Z.mean(axis=0)
    Y = Z[:, :4].sum(axis=1, keepdims=True) + random.normal(size=(200, 1))
    found = linear.ridge(Z, Y, [np.arange(40) // 4])
    exact = np.linalg.solve(Z.T @ Z + np.diag(1 / found.variances), Z.T @ Y)
    assert_allclose(found.coefficients, exact, atol=1e-9)
    assert found.variances[:4].min() > 20 * found.variances[4:].max()


def test_the_logistic_score_is_that_of_scikit_learn():
    Y = np.eye(3)[y]
    ours = linear.logistic(X, Y, np.full(3, 0.05))
    theirs = LogisticRegression(C=0.05 / (0.5 / 3), tol=1e-8).fit(X, y)
    assert_allclose(ours, theirs.coef_.T, atol=0.02)


@pytest.mark.parametrize("target", TARGETS)
def test_the_loss_of_a_trial_and_its_gradient(target):
    D2 = np.random.default_rng(0).exponential(size=(3, 7, 20))
    rows = np.arange(7)
    offers = target.offers(rows, X[:7, 1] / 3, np.arange(7, 27), X[7:27, 1] / 3)
    trial = vote_fit.Trial(rows, np.arange(7.0), D2, offers)
    x = np.log([3.0, 0.5, 1, 2])
    W = (1 + 2 * np.tensordot([0.5, 1, 2], D2, 1) / 3) ** -3
    answers = np.average(offers, weights=W, axis=1)
    loss, gradient = vote_fit.trial_loss(x, trial, target)
    assert loss == pytest.approx(trial.weights @ target.loss(rows, answers)[0])
    numerical = approx_fprime(x, lambda x: vote_fit.trial_loss(x, trial, target)[0])
    assert_allclose(gradient, numerical, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("target", TARGETS)
def test_the_gradient_of_a_batch(target):
    def loss(flat):
        Z = X @ flat[:6].reshape(3, 2)
        g = X @ flat[6:]
        W = (1 + 2 * cdist(Z[:20], Z, "sqeuclidean") / 3) ** -3 * (1 - np.eye(20, 90))
        if isinstance(target, Classes):
            return -np.log(np.average(y[:20, None] == y, weights=W, axis=1) + 1e-3).sum()
        change = g[:20, None] - g
        if target.multiplies:
            answers = np.average(target.values * np.exp(change), weights=W, axis=1)
            return 20 * mean_poisson_deviance(target.values[:20] + 1e-3, answers + 1e-3)
        answers = np.average(target.values + change, weights=W, axis=1)
        return np.square(answers - target.values[:20]).sum()

    flat = np.random.default_rng(0).normal(size=9) / 3
    gradient = batch_gradient(
        X, np.arange(90), 20, Model(flat[:6].reshape(3, 2), flat[6:]), target, 3
    )
    numerical = approx_fprime(flat, loss)
    assert_allclose(np.r_[gradient.L.ravel(), gradient.trend], numerical, rtol=1e-3, atol=1e-3)


def test_binned_voters_give_nearly_the_exact_loss():
    D2 = cdist(X[:30], X[30:], "sqeuclidean")[None]
    exact = vote_fit.Trial(np.arange(30), np.ones(30), D2, 1.0 * (y[:30, None] == y[30:]))
    x = np.log([4.0, 1.0])
    losses = [vote_fit.trial_loss(x, t, Classes(y))[0] for t in (vote_fit.binned(exact), exact)]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


def test_reliability_is_the_skill_left_after_really_leaving_each_row_out():
    level = np.random.default_rng(0).integers(8, size=60)
    codes = y[:60]
    level[::2] = codes[::2]
    prior = np.full(3, 1 / 3)
    same = level[:, None] == level
    counts = np.eye(8)[level].T @ np.eye(3)[codes]

    def skill(voters):
        P = (voters @ np.eye(3)[codes] + prior) / (voters.sum(axis=1, keepdims=True) + 1)
        return P[np.arange(60), codes].mean() - 1 / 3

    expected = skill(same & ~np.eye(60, dtype=bool)) / skill(same)
    assert reliability(counts, counts, prior) == pytest.approx(expected)


def test_an_id_has_no_density_features_left():
    features = features_of(np.c_[X, np.arange(90)], y, [False, False, False, True])
    is_used = (features.train.std(axis=0) > 0) & (features.kinds == Kind.DENSITY)
    assert set(features.curves.feature_columns[is_used]) == {0, 1, 2}


def test_a_level_of_few_rows_does_not_give_their_classes_away():
    random = np.random.default_rng(0)
    level = np.arange(4000) % 1000
    codes = (random.random(4000) < 0.4 + 0.2 * (level % 2)).astype(int)
    features = features_of(level[:, None].astype(float), codes, [True])
    as_predicted = features.curves.features(level[:, None].astype(float))
    assert abs(np.corrcoef(as_predicted[:, 0], codes)[0, 1]) > 0.4
    assert abs(np.corrcoef(features.train[:, 0], codes)[0, 1]) < 0.1


def test_on_noise_the_descent_stops_at_its_first_checkpoint(monkeypatch):
    steps = []
    advance = Descent.advance
    monkeypatch.setattr(Descent, "advance", lambda self, n: (steps.append(n), advance(self, n)))
    noise = np.random.default_rng(0).normal(size=(300, 8))
    KDMLClassifier(random_state=0).fit(noise, np.arange(300) % 2)
    assert steps == [15] * 5


def test_in_a_batch_no_row_votes_on_its_own_group():
    groups = np.arange(90) // 3
    ((_, W, _),) = vote_fit.voting_blocks(X[:9], X, 4, leave_one_out=True, groups=groups)
    assert_array_equal(W > 1e-15, groups[:9, None] != groups)
