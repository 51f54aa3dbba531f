"""LMNN's passes, starts, callback and shrinkage, and its distance as a matrix and a function."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial.distance import cdist, mahalanobis
from sklearn import config_context
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_info

from kdml import LMNN, TableWarning
from kdml.paper.loss import objective

pytestmark = pytest.mark.filterwarnings("error")
X, y = load_wine(return_X_y=True)
STARTS = ["auto", "pca", "lda", "identity", "random"]


@pytest.fixture(scope="module")
def optimum():
    return LMNN().fit(X, y).objective_


def test_a_second_pass_chooses_its_targets_under_the_first_metric():
    Z = LMNN(tol=1e-4, penalty=0).fit_transform(X, y)
    D = np.where((y[:, None] == y) & ~np.eye(len(y), dtype=bool), cdist(Z, Z), np.inf)
    targets = D.argsort(axis=1)[:, :3]
    model = LMNN(n_passes=2, tol=1e-4, penalty=0).fit(X, y)
    D2 = cdist(model.transform(X), model.transform(X), "sqeuclidean")
    near = np.take_along_axis(D2, targets, 1)
    hinges = np.maximum(1 + near[:, :, None] - D2[:, None], 0) * (y[:, None] != y)[:, None]
    assert model.objective_ == pytest.approx((near.sum() + hinges.sum()) / 2)
    assert model.gap_ <= 1e-4 and model.objective_ < 0.5 * LMNN(penalty=0).fit(X, y).objective_


def test_a_solution_carries_the_problem_of_its_last_pass():
    solution = LMNN(n_passes=2, penalty=0).solve(X, y)
    assert objective(solution.problem, solution.L) == pytest.approx(solution.objective)


@pytest.mark.parametrize("solver", ["lbfgs", "subgradient"])
@pytest.mark.parametrize(
    "init", [*STARTS, 1e6 * np.eye(13), 1e-6 * np.eye(13), np.zeros((13, 13)), np.ones((13, 13))]
)
def test_every_start_leads_to_the_same_optimum(init, solver, optimum):
    model = LMNN(init=init, solver=solver, random_state=0).fit(X, y)
    assert model.objective_ == pytest.approx(optimum, rel=0.011)


@pytest.mark.parametrize("init", STARTS)
def test_a_named_start_gives_a_narrow_map_of_full_rank(init):
    first, second = (LMNN(3, 0.5, 2, init=init, random_state=0).fit(X, y > 0) for _ in range(2))
    assert first.components_.shape == (2, 13) and np.linalg.matrix_rank(first.components_) == 2
    np.testing.assert_array_equal(first.components_, second.components_)


@pytest.mark.parametrize(("height", "name"), [(2, "lda"), (3, "pca"), (13, "identity")])
def test_auto_chooses_as_scikit_learn_does(height, name):
    auto, named = (LMNN(n_components=height, init=init).fit(X, y) for init in ("auto", name))
    np.testing.assert_array_equal(auto.components_, named.components_)


def test_an_array_sets_the_width_and_is_never_made_worse():
    narrow = LMNN(n_components=2, penalty=0).fit(X, y)
    init = narrow.components_.copy()
    with pytest.warns(ConvergenceWarning):
        model = LMNN(init=init, max_iter=1, penalty=0).fit(X, y)
    assert model.components_.shape == (2, 13) and model.objective_ <= narrow.objective_ + 1e-9
    np.testing.assert_array_equal(init, narrow.components_)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"init": np.eye(12)}, "12 column.*13 feature"),
        ({"init": np.ones((14, 13))}, "14 rows"),
        ({"init": np.eye(13), "n_components": 2}, "13 row.*n_components is 2"),
        ({"init": np.full((2, 13), np.nan)}, "init contains NaN"),
        ({"init": "best"}, "init should be"),
        ({"init": 3}, "init should be"),
        ({"n_passes": 0}, "n_passes"),
        ({"shrinkage": 1.5}, "shrinkage"),
        ({"callback": 3}, "callback"),
        ({"warm_start": "yes"}, "warm_start"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        LMNN(**settings).fit(X, y)


def test_a_warm_start_goes_on_from_the_last_fit():
    model = LMNN(warm_start=True, penalty=0).fit(X, y)
    cold_steps = model.n_iter_
    before = model.objective_
    model.set_params(init="random", n_components=2).fit(X, y)
    assert model.components_.shape == (13, 13)
    assert model.n_iter_ < cold_steps / 4 and model.objective_ <= before * (1 + 1e-12)
    with pytest.raises(ValueError, match="12 feature.*warm_start continues a fit to 13"):
        model.fit(X[:, 1:], y)


@pytest.mark.parametrize(
    "settings", [{}, {"solver": "subgradient"}, {"n_components": 2}, {"n_passes": 2}]
)
def test_the_callback_sees_each_step_in_the_tables_units(settings):
    seen = {}
    model = LMNN(callback=lambda L, n_iter: seen.update({n_iter: L}), penalty=0, **settings).fit(
        X, y
    )
    assert list(seen) == list(range(1, model.n_iter_ + 1))
    assert {L.shape for L in seen.values()} == {(model.components_.size,)}
    assert any(np.allclose(L, model.components_.ravel(), atol=1e-7) for L in seen.values())
    np.testing.assert_array_equal(
        model.components_, LMNN(penalty=0, **settings).fit(X, y).components_
    )


def interrupt(L, n_iter):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"mu": 2}, ValueError),
        ({"callback": interrupt}, KeyboardInterrupt),
        ({"max_iter": 1}, ConvergenceWarning),
    ],
)
def test_a_failed_fit_leaves_the_model_as_it_was(settings, error):
    fitted = LMNN().fit(X, y).set_params(**settings)
    before = fitted.transform(X)
    fresh = LMNN(**settings)
    for model in (fitted, fresh):
        with pytest.raises(error):
            model.fit(X[:, :5], y)
    np.testing.assert_array_equal(fitted.transform(X), before)
    with pytest.raises(NotFittedError):
        fresh.transform(X)


def test_fits_in_threads_agree_and_change_nothing_global():
    rows, labels = load_iris(return_X_y=True)

    def fit(solver):
        return LMNN(solver=solver, penalty=0).fit(rows[::3], labels[::3]).objective_

    solvers = ["lbfgs", "subgradient", "sdp"] * 2
    expected = [fit(solver) for solver in solvers]
    before = list(warnings.filters), threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(fit, solvers)) == expected
    assert (warnings.filters, threadpool_info()) == before


def test_pandas_output_changes_only_the_container():
    model = LMNN(init="lda", n_passes=2, shrinkage=0.2)
    expected = model.fit_transform(X, y)
    with config_context(transform_output="pandas"):
        frame = model.fit_transform(X, y)
    assert frame.columns[0] == "lmnn0"
    np.testing.assert_array_equal(frame, expected)


def test_a_class_too_small_for_k_is_named():
    labels = np.repeat(["many", "four", "three", "one"], [170, 4, 3, 1])
    with pytest.warns(TableWarning, match="needs 4 rows, and these have fewer: 'one', 'three'\\."):
        LMNN().fit(X, labels)


@pytest.mark.parametrize("share", [0.3, 1])
def test_shrinkage_blends_metrics_of_equal_variance_and_leaves_the_proof(share):
    plain = LMNN(penalty=0).fit(X, y)
    model = LMNN(shrinkage=share, penalty=0).fit(X, y)
    euclidean = np.eye(13) * plain.transform(X).var(axis=0).sum() / X.var(axis=0).sum()
    expected = (1 - share) * plain.get_mahalanobis_matrix() + share * euclidean
    np.testing.assert_allclose(model.get_mahalanobis_matrix(), expected, atol=1e-10)
    assert (model.objective_, model.gap_) == (plain.objective_, plain.gap_)


def test_shrinkage_keeps_a_narrow_maps_directions():
    plain = LMNN(n_components=2, penalty=0).fit(X, y).components_
    blend = LMNN(n_components=2, shrinkage=0.5, penalty=0).fit(X, y).components_
    factors = np.linalg.norm(blend, axis=1) / np.linalg.norm(plain, axis=1)
    np.testing.assert_allclose(blend, factors[:, None] * plain, atol=1e-9)
    assert factors[0] < factors[1]


def test_shrinkage_helps_to_search_classes_that_were_not_seen():
    images, digits = load_digits(return_X_y=True)
    seen = digits < 5

    def precision(shrinkage):
        model = LMNN(shrinkage=shrinkage, penalty=0).fit(images[seen], digits[seen])
        search = NearestNeighbors(n_neighbors=10).fit(images[~seen] @ model.components_.T)
        return np.mean(digits[~seen][search.kneighbors()[1]] == digits[~seen, None])

    assert precision(0.5) > precision(0) + 0.05


@pytest.mark.parametrize("height", [None, 2])
def test_the_matrix_the_function_and_the_pairs_give_one_distance(height):
    model = LMNN(n_components=height).fit(X, y)
    pairs = X[[[0, 1], [5, 100], [7, 7]]]
    expected = [mahalanobis(u, v, model.get_mahalanobis_matrix()) for u, v in pairs]
    np.testing.assert_allclose(model.pair_distance(pairs), expected)
    metric = pickle.loads(pickle.dumps(model.get_metric()))
    np.testing.assert_allclose([metric(u, v) for u, v in pairs], expected)
    assert metric(*pairs[1].tolist(), squared=True) == pytest.approx(expected[1] ** 2)
    by_function = NearestNeighbors(metric=metric).fit(X[:40]).kneighbors()[1]
    by_map = NearestNeighbors().fit(model.transform(X[:40])).kneighbors()[1]
    np.testing.assert_array_equal(by_function, by_map)


def test_the_function_outlives_a_change_to_the_model():
    model = LMNN().fit(X, y)
    metric = model.get_metric()
    before = metric(X[0], X[1])
    model.components_ *= 2
    assert metric(X[0], X[1]) == before


def test_distances_refuse_what_they_cannot_measure():
    for call in (LMNN().get_metric, LMNN().get_mahalanobis_matrix):
        with pytest.raises(NotFittedError):
            call()
    model = LMNN().fit(X, y)
    with pytest.raises(ValueError, match="the rows themselves"):
        model.pair_distance([[0, 1]])
    with pytest.raises(ValueError, match="NaN"):
        model.pair_distance(np.full((1, 2, 13), np.nan))
    with pytest.raises(ValueError, match="two rows of 13 numbers"):
        model.get_metric()(X[0], [1.0])
