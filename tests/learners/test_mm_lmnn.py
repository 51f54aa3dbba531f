"""Multi-metric LMNN, against its exact SDP and against sums over all triples."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.datasets import load_wine, make_blobs, make_classification
from sklearn.exceptions import ConvergenceWarning

from kdml import LMNN, MultiMetricLMNN, TableWarning
from kdml.study.knn import KNN


def blobs(n_rows, n_columns=2, spread=3.0):
    return make_blobs(n_rows, n_columns, centers=3, cluster_std=spread, random_state=0)


def distances(model, queries):
    """Return the squared distance from each query to each training row, in that row's metric."""
    maps = model.components_[model.clusters_]
    return (np.einsum("jrd,qjd->qjr", maps, queries[:, None] - model.rows_) ** 2).sum(axis=2)


def targets(X, y, k):
    """Return each row's k nearest other rows of its class, as pairs, for data without ties."""
    D2 = ((X[:, None] - X) ** 2).sum(axis=2)
    np.fill_diagonal(D2, np.inf)
    D2[y[:, None] != y] = np.inf
    nearest = np.argsort(D2, axis=1)[:, :k]
    return np.array([(i, j) for i in range(len(X)) for j in nearest[i] if np.isfinite(D2[i, j])])


def loss_over_all_triples(model, X, y):
    D = distances(model, X)
    i, j = targets(X, y, model.n_neighbors).T
    hinges = (1 + D[i, j, None] - D[i]).clip(0) * (y[i, None] != y)
    return (1 - model.mu) * D[i, j].sum() + model.mu * hinges.sum()


def exact_optimum(model, X, y):
    pairs = targets(X, y, model.n_neighbors)
    i, j, l = np.array([(i, j, l) for i, j in pairs for l in np.flatnonzero(y != y[i])]).T
    metrics = [cp.Variable((X.shape[1],) * 2, PSD=True) for _ in model.components_]

    def distance(a, b):
        total = 0
        for c, M in enumerate(metrics):
            V = (X[a] - X[b]) * (model.clusters_[b] == c)[:, None]
            total += cp.sum(cp.multiply(V @ M, V), axis=1)
        return total

    push = cp.sum(cp.pos(1 + distance(i, j) - distance(i, l)))
    loss = (1 - model.mu) * cp.sum(distance(*pairs.T)) + model.mu * push
    return cp.Problem(cp.Minimize(loss)).solve(solver="CLARABEL")


@pytest.mark.parametrize(
    "settings", [{"clusters": "class"}, {"clusters": "kmeans"}, {"n_clusters": 7, "tol": 0.002}]
)
def test_the_certificate_brackets_the_optimum_of_the_sdp(settings):
    X, y = blobs(36)
    model = MultiMetricLMNN(2, mu=0.3, random_state=0, shrinkage=0, **settings).fit(X, y)
    optimum = exact_optimum(model, X, y)
    assert model.objective_ == pytest.approx(loss_over_all_triples(model, X, y))
    assert model.gap_ <= model.tol
    assert (1 - model.gap_) * model.objective_ <= optimum * (1 + 1e-6)
    assert optimum <= model.objective_ * (1 + 1e-6)


@pytest.mark.parametrize("clusters", ["class", "kmeans"])
@pytest.mark.parametrize("spread", [1.5, 100], ids=["few impostors", "nearly all impostors"])
def test_the_objective_covers_all_triples_of_a_longer_table(clusters, spread):
    X, y = blobs(700, 3, spread)
    model = MultiMetricLMNN(clusters=clusters, random_state=0, shrinkage=0).fit(X, y)
    assert model.objective_ == pytest.approx(loss_over_all_triples(model, X, y))
    assert model.converged_


def test_one_cluster_is_plain_lmnn():
    X, y = load_wine(return_X_y=True)
    model = MultiMetricLMNN(n_clusters=1, tol=1e-3, shrinkage=0).fit(X, y)
    assert model.objective_ == pytest.approx(
        LMNN(tol=1e-3, penalty=0).fit(X, y).objective_, rel=1e-3
    )


def test_a_query_is_measured_in_the_neighbours_metric():
    X, y = blobs(360)
    labels = np.array(["c", "a", "b"])[y]
    model = MultiMetricLMNN(1, random_state=0).fit(X[:60], labels[:60])
    nearest = distances(model, X[60:]).argmin(axis=1)
    assert_array_equal(model.predict(X[60:]), labels[nearest])


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X * 1e-6,
        lambda X: X * 1e6,
        lambda X: X + [1e9, 0],
        lambda X: np.c_[X, np.full(len(X), 0.1)],
        lambda X: X @ np.linalg.qr(np.random.default_rng(0).normal(size=(30, 2))).Q.T,
    ],
    ids=["tiny", "huge", "offset", "constant column", "rank 2 in 30 columns"],
)
def test_the_same_table_in_another_form_gives_the_same_model(change):
    X, y = blobs(160)
    model = MultiMetricLMNN(tol=1e-3, random_state=0, shrinkage=0)
    plain = clone(model).fit(X[:90], y[:90])
    changed = model.fit(change(X[:90]), y[:90])
    width = change(X).shape[1]
    assert changed.components_.shape == (3, width, width)
    assert changed.objective_ == pytest.approx(plain.objective_, rel=1e-3)
    assert_array_equal(changed.predict(change(X[90:])), plain.predict(X[90:]))


def test_the_order_of_the_rows_changes_nothing():
    X, y = blobs(90)
    order = np.random.default_rng(0).permutation(len(X))
    first = MultiMetricLMNN(random_state=0).fit(X, y)
    second = MultiMetricLMNN(random_state=0).fit(X[order], y[order])
    assert_array_equal(second.components_, first.components_)
    assert_array_equal(second.clusters_, first.clusters_[order])


@pytest.mark.parametrize("clusters", ["class", "kmeans"])
@pytest.mark.parametrize("sizes", [(20, 20, 3), (20, 20, 1), (2, 3, 2), (1, 1, 1)])
def test_small_classes_get_the_targets_that_they_have(sizes, clusters):
    X, y = make_blobs(sizes, 2, random_state=0)
    with pytest.warns(TableWarning, match="fewer"):
        model = MultiMetricLMNN(clusters=clusters, random_state=0, shrinkage=0).fit(X, y)
    expected = loss_over_all_triples(model, X, y) if max(sizes) > 1 else 0
    assert model.objective_ == pytest.approx(expected, rel=1e-8, abs=1e-9)
    assert_array_equal(model.set_params(n_neighbors=1).predict(X), y)


@pytest.mark.parametrize(
    "table",
    [
        make_blobs(40, centers=[[0, 0], [1e4, 0]], cluster_std=0.01, random_state=0),
        make_blobs(12, 30, centers=2, random_state=0),
        (np.repeat(np.eye(3), 5, axis=0), np.repeat([0, 1, 2], 5)),
    ],
    ids=["no impostors", "fewer rows than columns", "only copies"],
)
def test_classes_that_lie_apart_are_kept_apart(table):
    X, y = table
    model = MultiMetricLMNN(random_state=0).fit(X, y)
    assert np.isfinite(model.components_).all()
    assert model.converged_
    assert_array_equal(model.predict(X), y)


def test_copies_of_the_rows_cost_nothing_and_the_informative_column_gets_the_weight():
    distinct = np.indices([2] * 5).reshape(5, -1).T.astype(float)
    X = np.tile(distinct, (500, 1))
    model = MultiMetricLMNN(clusters="class").fit(X, X[:, 0])
    weights = (model.components_**2).sum(axis=1)
    assert_array_equal(weights.argmax(axis=1), [0, 0])
    assert_array_equal(model.predict(distinct), distinct[:, 0])


def test_shrinkage_blends_the_metrics():
    X, y = make_blobs((30, 30, 7), 2, cluster_std=3, random_state=0)
    M = {}
    for share in (0, 0.5, 1):
        L = MultiMetricLMNN(clusters="class", shrinkage=share).fit(X, y).components_
        M[share] = L.mT @ L
    assert_allclose(M[1], [M[1][0]] * 3)
    assert_allclose(M[0.5], (M[0] + M[1]) / 2)


def test_auto_solves_in_its_chosen_units_and_trusts_small_clusters_least():
    X, y = make_blobs((60, 30, 7), 2, cluster_std=3, random_state=0)
    X[:, 0] *= 1000
    model = MultiMetricLMNN(clusters="class").fit(X, y)
    stated = MultiMetricLMNN(clusters="class", shrinkage=0).fit(X * model.scale_, y)
    assert model.objective_ == pytest.approx(stated.objective_)
    assert_allclose(model.shrinkage_, [0.5, 40 / 70, 40 / 47])
    common = LMNN().fit(X, y).get_mahalanobis_matrix()
    for L, own, share in zip(model.components_, stated.components_, model.shrinkage_, strict=True):
        rest = (L.T @ L - share * common) / np.outer(model.scale_, model.scale_)
        assert_allclose(rest / np.trace(rest), own.T @ own / np.sum(own**2), atol=1e-9)


@pytest.mark.parametrize("clusters", ["class", "kmeans"])
def test_forty_columns_and_ten_classes_do_no_worse_than_no_metric(clusters):
    X, y = make_classification(2000, 40, n_informative=10, n_classes=10, random_state=1)
    model = MultiMetricLMNN(clusters=clusters, max_iter=60, random_state=0)
    with pytest.warns(ConvergenceWarning):
        model.fit(X[:1000], y[:1000])
    euclidean = KNN().fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) >= euclidean.score(X[1000:], y[1000:])


def test_a_fit_cut_short_says_so_and_reports_its_true_loss():
    X, y = blobs(60)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = MultiMetricLMNN(max_iter=1, random_state=0, shrinkage=0).fit(X, y)
    assert not model.converged_
    assert model.objective_ == pytest.approx(loss_over_all_triples(model, X, y))


ROWS, CLASSES = blobs(30)


@pytest.mark.parametrize(
    ("settings", "X", "y", "cause"),
    [
        ({}, ROWS, np.zeros(30), "one class"),
        ({}, np.ones((30, 2)), CLASSES, "constant"),
        ({}, np.r_[ROWS[1:], [[np.nan, 0]]], CLASSES, "gaps"),
        ({}, np.r_[ROWS[1:], [[np.inf, 0]]], CLASSES, "inf"),
        ({}, pd.DataFrame({"size": ROWS[:, 0], "colour": ["a", "b"] * 15}), CLASSES, "'colour'"),
        ({}, csr_array(ROWS), CLASSES, "[Ss]parse"),
        ({"clusters": "all"}, ROWS, CLASSES, "'kmeans', 'class'"),
        ({"n_clusters": 31}, ROWS, CLASSES, "n_clusters"),
        ({"shrinkage": 2}, ROWS, CLASSES, "shrinkage"),
        ({"mu": 1}, ROWS, CLASSES, "mu"),
        ({"n_clusters": 30}, np.tile(ROWS, 400), CLASSES, "GB"),
    ],
)
def test_a_refused_fit_names_the_cause_and_leaves_the_model_as_it_was(settings, X, y, cause):
    model = MultiMetricLMNN(random_state=0).fit(ROWS, CLASSES)
    before = model.predict(ROWS)
    with pytest.raises((ValueError, TypeError), match=cause):
        model.set_params(**settings).fit(X, y)
    assert_array_equal(model.predict(ROWS), before)
