"""The learners of chapter 5, against loops, finite differences and exact convex solutions."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline

from experiments import family, talk
from experiments.baselines import composed, histogram_lmnn, pairwise
from experiments.baselines.collapsing import MCML, Xing
from experiments.baselines.gb_lmnn import BoostedLMNN
from experiments.baselines.histogram_lmnn import HistogramLMNN
from kdml import LMNN
from kdml.paper.targets import target_weights
from kdml.study import protocol
from kdml.study.knn import KNN
from kdml.study.splits import Cell

rng = np.random.default_rng(0)
y = np.repeat([0, 1, 2], [7, 6, 5])
X = rng.normal(size=(18, 3)) + np.c_[y, y == 1, 0 * y]
P = softmax(X, axis=1)
ALL, SOME = np.arange(18), np.array([1, 4, 9, 17])
SAME = y[:, None] == y


def squared(Z):
    return cdist(Z, Z, "sqeuclidean")


def lmnn_loss(D, targets_by, anchors=ALL, margin=1.0):
    total = 0.0
    for i in anchors:
        for j in [j for j in np.argsort(squared(targets_by)[i]) if SAME[i, j] and j != i][:3]:
            total += D[i, j] + np.maximum(margin + D[i, j] - D[i, ~SAME[i]], 0).sum()
    return total / 2


def assert_gradient(loss, at):
    numeric = approx_fprime(at.ravel(), lambda flat: loss(flat.reshape(at.shape))[0], 1e-7)
    assert_allclose(loss(at)[1].ravel(), numeric, rtol=1e-3, atol=1e-5)


def rings(n, seed):
    random = np.random.default_rng(seed)
    labels, angle = np.arange(n) % 2, random.uniform(0, 2 * np.pi, n)
    radius = 1 + labels + random.normal(0, 0.1, n)
    return np.c_[radius * np.cos(angle), radius * np.sin(angle)], labels


@pytest.mark.parametrize("anchors", [ALL, SOME], ids=["all", "some"])
def test_the_margin_loss_is_equation_4(anchors):
    D = squared(X * [2, 1, 0.5])
    found = pairwise.margin_loss(D[anchors], anchors, y, target_weights(X, y, 3), margin=0.7)[0]
    assert found == pytest.approx(lmnn_loss(D, X, anchors, 0.7))


@pytest.mark.parametrize("anchors", [ALL, SOME], ids=["all", "some"])
@pytest.mark.parametrize("name", ["Xing", "MCML", "LMNN"])
def test_gradients_in_the_mapped_rows(name, anchors):
    eta = target_weights(X, y, 3)
    losses = {
        "Xing": Xing.loss,
        "MCML": MCML.loss,
        "LMNN": lambda *a: pairwise.margin_loss(*a, eta),
    }

    def loss(Z):
        value, W = losses[name](pairwise.squared_distances(Z, anchors), anchors, y)
        return value, pairwise.pull_back(W, Z, anchors)

    assert_gradient(loss, X)


def distances_under(M):
    V = (X[:, None] - X).reshape(-1, 3)
    outer = np.einsum("na,nb->nab", V, V).reshape(-1, 9)
    return cp.reshape(outer @ cp.vec(M, order="C"), (18, 18), order="C")


def test_xing_solves_the_constrained_problem_up_to_a_factor():
    M = cp.Variable((3, 3), PSD=True)
    D = distances_under(M)
    cp.Problem(cp.Minimize(cp.sum(D[SAME])), [cp.mean(cp.sqrt(D[~SAME])) >= 1]).solve("CLARABEL")
    L = Xing(max_iter=500).fit(X, y).components_
    assert_allclose(L.T @ L / np.sum(L**2), M.value / np.trace(M.value), atol=2e-3)


def test_mcml_reaches_the_convex_optimum():
    M = cp.Variable((3, 3), PSD=True)
    D, others = distances_under(M), ~np.eye(18, dtype=bool)
    terms = [cp.mean(D[i][SAME[i] & others[i]]) + cp.log_sum_exp(-D[i][others[i]]) for i in ALL]
    best = cp.Problem(cp.Minimize(sum(terms) / 18)).solve("CLARABEL")
    model = MCML(max_iter=500).fit(X, y)
    assert model.objective_ == pytest.approx(best, rel=1e-4)
    assert_allclose(model.components_.T @ model.components_, M.value, atol=5e-3)


@pytest.mark.parametrize("learner", [Xing, MCML])
def test_a_copied_column_and_a_lone_row_leave_the_collapsing_metrics_alone(learner):
    labels, wide = np.r_[y[:-1], 3], np.c_[X, X[:, 0], np.full(18, 7.0)]
    plain, padded = (learner(max_iter=500).fit_transform(rows, labels) for rows in (X, wide))
    assert_allclose(squared(padded), squared(plain), rtol=1e-2, atol=1e-2)


def kl(A, B):
    return np.array([[entropy(a, b) + entropy(b, a) for b in B] for a in A])


@pytest.mark.parametrize(
    ("name", "truth"), [("chi2", lambda A, B: -additive_chi2_kernel(A, B) / 2), ("kl", kl)]
)
def test_histogram_lmnn_lowers_equation_4_under_its_distance(name, truth):
    fixed, learned = (HistogramLMNN(name, max_iter=steps).fit(P, y) for steps in (0, 50))
    assert_array_equal(fixed.components_, np.eye(3))
    assert learned.components_.min() >= 0
    assert_allclose(learned.components_.sum(axis=0), 1)
    for model in (fixed, learned):
        Z = P @ model.components_.T
        assert model.objective_ == pytest.approx(lmnn_loss(truth(Z, Z), P, margin=model.margin_))
    assert learned.objective_ < fixed.objective_
    eta, logits = target_weights(P, y, 3), np.random.default_rng(1).normal(size=(3, 3))
    assert_gradient(lambda A: histogram_lmnn.loss(A, P, y, eta, SOME, name, 0.01), logits)


@pytest.mark.parametrize("name", ["chi2", "kl"])
def test_histogram_lmnn_sees_through_noisy_bins(name):
    # The class decides what the first two bins hold together. How they share it is noise.
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    mass, other = 0.5 + 0.04 * labels, random.uniform(size=(2, 200))
    H = np.c_[(mass * [other[0], 1 - other[0]]).T, ((1 - mass) * [other[1], 1 - other[1]]).T]
    fixed, learned = (
        HistogramLMNN(name, max_iter=steps).fit(H[:100], labels[:100]).score(H[100:], labels[100:])
        for steps in (0, 50)
    )
    assert fixed < 0.7 and learned > 0.9


def test_histogram_lmnn_refuses_what_is_no_histogram():
    with pytest.raises(ValueError, match="histograms"):
        HistogramLMNN().fit(X, y)


def test_boosting_starts_at_lmnn_and_descends():
    model = BoostedLMNN(n_trees=10).fit(X, y)
    assert model.losses_[0] == pytest.approx(LMNN(penalty=0).fit(X, y).objective_)
    assert np.all(np.diff(model.losses_) <= 0)
    assert lmnn_loss(squared(model.transform(X)), X) <= model.losses_[-1] < 0.7 * model.losses_[0]


def test_kernel_lmnn_is_lmnn_in_the_kernels_space():
    K = np.exp(-squared(X) / (0.5 * squared(X).mean()))
    space = composed.KernelLMNN(0.5, n_components=None).fit(X, y).pca_.transform(X)
    assert_allclose(squared(space), 2 - 2 * K, atol=1e-8)


def test_a_very_wide_kernel_gives_plain_lmnn():
    wide = composed.KernelLMNN(1e6, n_components=3).fit(X, y).lmnn_
    assert wide.objective_ == pytest.approx(LMNN(penalty=0).fit(X, y).objective_, rel=0.02)


def test_kernel_lmnn_parts_rings_that_no_linear_map_can():
    (train, labels), (test, truth) = rings(60, 0), rings(200, 1)
    model = composed.KernelLMNN(n_components=5).fit(train, labels)
    assert KNN().fit(model.transform(train), labels).score(model.transform(test), truth) == 1


def test_a_second_pass_takes_its_targets_from_the_first():
    passes = make_pipeline(protocol.lmnn(), protocol.lmnn()).fit(X, y)
    expected = lmnn_loss(squared(passes.transform(X)), passes[0].transform(X))
    assert passes[1].objective_ == pytest.approx(expected)


def test_each_column_becomes_a_histogram():
    table = pd.DataFrame({"size": [1.0, 2, 5], "colour": pd.Categorical(list("aba"))})
    found = composed.histograms().fit(table).transform(table.assign(size=[-3, 2, 9]))
    assert_allclose(found, [[0, 1, 1, 0], [0.25, 0.75, 0, 1], [1, 0, 1, 0]])


def test_naive_bayes_counts_levels():
    levels = np.random.default_rng(0).integers(3, size=(120, 2))
    labels, table = np.arange(120) % 2, pd.DataFrame(levels).astype("category")
    found = composed.naive_bayes().fit(table, labels).predict_proba(table)
    assert_allclose(found, CategoricalNB().fit(levels, labels).predict_proba(levels))


@pytest.mark.parametrize("method", family.METHODS)
def test_each_method_learns_an_easy_mixed_table(method):
    random, labels = np.random.default_rng(0), np.arange(60) % 2
    table = pd.DataFrame({"x": labels + random.normal(0, 0.1, 60), "noise": random.normal(size=60)})
    table["level"] = pd.Categorical(np.array(["a", "b"])[labels])
    assert family.model(method).fit(table[:40], labels[:40]).score(table[40:], labels[40:]) > 0.8


def test_the_talks_count_of_constraints_is_that_of_one_target_a_face():
    data = talk.load(Cell("faces", "", "70/30"))
    lmnn = LMNN(n_neighbors=1, penalty=0).fit(data.X_train, data.y_train)
    D, plain = squared(lmnn.transform(data.X_train)), squared(data.X_train)
    same = data.y_train[:, None] == data.y_train
    target = np.where(same & (plain > 0), plain, np.inf).argmin(axis=1)
    active = np.sum(~same & (1 + D[np.arange(280), target, None] > D))
    found = talk.describe(lmnn, data)
    assert (found["constraints"], found["active"]) == (76_440, active)
