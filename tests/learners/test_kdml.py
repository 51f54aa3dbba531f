"""Algorithm 1 and the KDML transformer."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.datasets import load_wine, make_classification
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from kdml import KDML, LMNN, DensityFeatures, EnergyClassifier, TableWarning, datasets
from kdml.paper.bandwidth import armijo_step, bandwidth_gradient
from kdml.paper.criteria import TrainingLoss, rescale
from kdml.paper.densities import Densities
from kdml.paper.loss import objective
from kdml.paper.problem import make_problem


def error(transformer, X, y):
    model = make_pipeline(transformer, KNeighborsClassifier(3))
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    return 1 - cross_val_score(model, X, y, cv=folds, error_score="raise").mean()


def stripes(n=300):
    """The class flips eight times along the first column: Silverman's h blurs the flips away."""
    X = np.random.default_rng(0).random((n, 2))
    return X, (9 * X[:, 0]).astype(int) % 2


@pytest.mark.parametrize("kind", ["P", "S", "E"])
@pytest.mark.parametrize(("smoothing", "ranks"), [(0.0, False), (1.0, True)])
def test_the_bandwidth_gradient_matches_finite_differences(kind, smoothing, ranks):
    rng, y, e = np.random.default_rng(0), np.arange(48) % 3, 1e-7
    X = np.c_[y + rng.normal(size=48), np.arange(48) // 24, rng.normal(size=48)]
    X[5, 0], X[45] = np.nan, X[42]  # a gap and a copied row
    fitted = Densities(X, y, 3, np.array([False, True, False]), smoothing, ranks)
    h, L = fitted.silverman(), rng.normal(size=(9, 9))
    problem = make_problem(fitted.features(X, h, kind), y)

    def loss(step):
        features = fitted.features(X[problem.first], h * np.exp(step), kind)
        return objective(replace(problem, X=features), L)

    differences = [(loss(step) - loss(-step)) / (2 * e) for step in e * np.eye(3)]
    slope = bandwidth_gradient(problem, L, fitted.slopes(X, h, kind), 3)
    np.testing.assert_allclose(slope, differences, rtol=1e-5)
    assert slope[0] and not slope[1]


def equation_25(Z, y, targets):
    D = cdist(Z, Z, "sqeuclidean")
    pull = np.take_along_axis(D, targets, axis=1)
    push = np.maximum(1 + pull[:, :, None] - D[:, None], 0) * (y[:, None] != y)[:, None]
    return (pull.sum() + push.sum()) / 2


def nearest_of_class(Z, y):
    D = np.where(y[:, None] == y, cdist(Z, Z), np.inf)
    np.fill_diagonal(D, np.inf)
    return np.argsort(D, axis=1)[:, :3]


@pytest.mark.parametrize("kind", ["P", "S", "E"])
@pytest.mark.parametrize("n_passes", [1, 3])
def test_the_training_loss_and_its_gradient_keep_the_metric_and_the_targets(kind, n_passes):
    X, y = stripes(90)
    features = DensityFeatures(kind, ranks=False, raw_weight=0.1).fit(X, y)
    phi = features.feature_map_
    h = features.bandwidths_ / 3
    Phi = phi.features(X, h)
    L = LMNN(tol=0.1, n_passes=n_passes, penalty=0).fit(Phi, y).components_
    before = LMNN(tol=0.1, n_passes=2, penalty=0).fit_transform(Phi, y) if n_passes == 3 else Phi
    targets = nearest_of_class(before, y)

    def truth(step):
        return equation_25(phi.features(X, h * np.exp(step)) @ L.T, y, targets)

    criterion = TrainingLoss(phi, LMNN(tol=0.1, n_passes=n_passes, penalty=0), X, y)
    now = criterion.fit_metric(h)
    assert now == pytest.approx(truth(0))
    differences = [(truth(step) - truth(-step)) / 2e-8 for step in 1e-8 * np.eye(2)]
    np.testing.assert_allclose(criterion.gradient(h), differences, rtol=1e-4, atol=1e-4)
    downhill = -np.array(differences) / np.abs(differences).max()
    for step in np.outer([-1, 1e-4, 0.1, 0.3, 1, 3], downhill):
        found = criterion.loss(h * np.exp(step))
        assert found == pytest.approx(truth(step)) or now < found < truth(step)


def test_with_the_training_loss_the_last_bandwidths_are_kept_and_no_row_is_held_out():
    X, y = stripes(120)
    settings = {"criterion": "training", "learner": LMNN(penalty=0), "max_rounds": 3}
    model = KDML(**settings, random_state=0).fit(X, y)
    path = model.history_["bandwidths"]
    assert len(path) == 4
    np.testing.assert_array_equal(model.bandwidths_, path[-1])
    np.testing.assert_array_equal(KDML(**settings, random_state=1).fit(X, y).bandwidths_, path[-1])
    optimum = LMNN(penalty=0).fit(DensityFeatures(raw_weight=0.1).fit_transform(X, y), y).objective_
    assert model.history_["loss"][0] == pytest.approx(optimum, rel=0.1)
    assert model.learner_.objective_ < optimum


def test_the_best_multiple_of_a_short_map_is_that_of_the_same_map_padded_with_zeros():
    X, y = stripes(60)
    problem = make_problem(X, y, penalty=2.0)
    short, loss = rescale(problem, np.array([[30.0, 5.0]]))
    padded, expected = rescale(problem, np.array([[30.0, 5.0], [0, 0]]))
    np.testing.assert_allclose(short, padded[:1])
    assert loss == pytest.approx(expected)


def test_armijo_halves_until_the_loss_falls_enough():
    def loss(x):
        return (x[0] - 0.2) ** 2

    assert armijo_step(loss, 0.04, np.zeros(1), np.array([-0.4]), 0.05) == [0.25]
    assert armijo_step(loss, 0.04, np.zeros(1), np.array([0.4]), 0.05) is None
    assert armijo_step(loss, 0.04, np.zeros(1), np.array([-0.4]), 0.3) is None


def test_learning_narrows_a_bandwidth_that_blurs_the_classes():
    X, y = stripes()
    model = KDML(raw_weight=0, max_rounds=10, random_state=0).fit(X, y)
    path, losses = model.history_["bandwidths"], model.history_["loss"]
    np.testing.assert_array_equal(path[0], DensityFeatures().fit(X, y).bandwidths_)
    np.testing.assert_array_equal(model.bandwidths_, path[losses.argmin()])
    assert model.bandwidths_[0] < path[0, 0] / 2
    assert error(model, X, y) < error(KDML(raw_weight=0, max_rounds=0), X, y) / 2


def test_by_default_the_search_runs_only_where_a_bandwidth_blurs_the_classes():
    X, y = stripes(600)
    silverman = DensityFeatures().fit(X, y).bandwidths_
    fine = KDML(random_state=0).fit(X, (21 * X[:, 0]).astype(int) % 2)
    assert len(fine.history_["loss"]) > 1 and fine.bandwidths_[0] < silverman[0] / 4
    smooth = KDML(random_state=0).fit(X, X.sum(axis=1) > 1)
    assert np.isnan(smooth.history_["loss"]).all()
    np.testing.assert_allclose(smooth.bandwidths_, silverman / 2, rtol=0.01)


def test_bandwidths_do_not_collapse_on_noise():
    X, y = np.random.default_rng(0).normal(size=(150, 4)), np.arange(150) % 2
    model = KDML(max_rounds=20, random_state=0).fit(X, y)
    assert np.median(model.bandwidths_ / model.history_["bandwidths"][0]) > 0.3


def test_kdml_is_its_two_steps_refitted_on_all_rows():
    X, y = datasets.load("heart")
    model = KDML("E", learner=LMNN(penalty=0), ranks=False, raw_weight=0, random_state=0).fit(X, y)
    steps = make_pipeline(
        DensityFeatures("E", bandwidths=model.bandwidths_, ranks=False), LMNN(penalty=0)
    )
    np.testing.assert_allclose(model.transform(X), steps.fit_transform(X, y), atol=1e-8)
    np.testing.assert_array_equal(model.features_.transform(X), steps[0].transform(X))


def test_any_transformer_can_be_the_learner():
    X, y = stripes(60)
    model = KDML(n_components=2, learner=PCA(), random_state=0).fit(X, y)
    expected = PCA(2).fit_transform(model.features_.transform(X))
    np.testing.assert_allclose(model.transform(X), expected, atol=1e-10)


def test_a_large_table_is_sampled_for_the_metric_alone():
    X, y = stripes(3000)
    model = KDML(max_samples=200, max_rounds=0, random_state=0).fit(X, y)
    assert model.n_samples_metric_ == 200 and len(model.transform(X)) == 3000
    everything = DensityFeatures(raw_weight=0.1).fit_transform(X, y)
    np.testing.assert_array_equal(model.features_.transform(X), everything)


@pytest.mark.filterwarnings("ignore:With n_neighbors")
@pytest.mark.parametrize("criterion", ["held_out", "training"])
@pytest.mark.parametrize("sizes", [(20, 20, 1), (4, 4, 4), (2, 1), (6, 6)])
def test_tiny_classes_fit(sizes, criterion):
    y = np.repeat(range(len(sizes)), sizes)
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + y[:, None]
    assert np.isfinite(KDML(random_state=0, criterion=criterion).fit_transform(X, y)).all()


def test_xor_needs_the_raw_columns_and_the_error_says_so():
    X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]
    with pytest.raises(ValueError, match="XOR, set raw_weight"):
        KDML(raw_weight=0, n_neighbors=1).fit(X, y)
    assert KDML(n_neighbors=1).fit_transform(X, y).shape == (4, 6)


def test_with_many_features_the_metric_is_no_worse_than_none():
    X, y = make_classification(
        1000, 40, n_informative=12, n_classes=10, n_clusters_per_class=1, random_state=0
    )
    errors = []
    for transformer in (KDML(max_rounds=0), DensityFeatures(raw_weight=0.1)):
        model = make_pipeline(transformer, KNeighborsClassifier(3)).fit(X[:600], y[:600])
        errors.append(1 - model.score(X[600:], y[600:]))
    assert errors[0] <= errors[1]


@pytest.mark.filterwarnings("ignore:Column")
@pytest.mark.parametrize("levels", [178, 300])
def test_an_id_or_a_noise_column_of_many_levels_does_little_harm(levels):
    X, y = load_wine(return_X_y=True, as_frame=True)
    codes = np.arange(178) if levels == 178 else np.random.default_rng(0).integers(300, size=178)
    model = KDML(max_rounds=0)
    assert error(model, X.assign(id=codes.astype(str)), y) <= error(model, X, y) + 0.02


def test_the_number_of_targets_can_be_searched_without_naming_a_learner():
    X, y = stripes(60)
    model = make_pipeline(KDML(max_rounds=2, random_state=0), KNeighborsClassifier(3))
    search = GridSearchCV(model, {"kdml__n_neighbors": [5]}, cv=2, error_score="raise").fit(X, y)
    found = search.best_estimator_[0]
    named = KDML(max_rounds=2, random_state=0, learner=LMNN(5, penalty=6**0.5)).fit(X, y)
    np.testing.assert_array_equal(found.history_["loss"], named.history_["loss"])
    np.testing.assert_array_equal(found.bandwidths_, named.bandwidths_)
    assert found.learner_.n_neighbors == 5


@pytest.mark.parametrize("model", [KDML(max_rounds=0), EnergyClassifier()], ids=repr)
def test_a_class_too_small_for_its_targets_is_named_in_the_users_words(model):
    X, y = stripes(40)
    labels = np.where(np.arange(40) < 2, "rare", y.astype(str))
    with pytest.warns(TableWarning, match="'rare'") as caught:
        model.fit(X, labels)
    assert len(caught) == 1


@pytest.mark.parametrize("criterion", ["held_out", "training"])
@pytest.mark.parametrize("value", [7.0, np.nan, "same"])
def test_a_constant_column_changes_neither_bandwidths_nor_distances(value, criterion):
    X, y = load_wine(return_X_y=True, as_frame=True)
    X = X.iloc[::2, :6]
    padded = X.copy()
    padded.insert(2, "flat", value)
    plain = KDML(random_state=0, criterion=criterion, max_rounds=4).fit(X, y[::2])
    other = KDML(random_state=0, criterion=criterion, max_rounds=4).fit(padded, y[::2])
    np.testing.assert_array_equal(np.delete(other.bandwidths_, 2), plain.bandwidths_)
    Z = plain.transform(X)
    Z_other = other.transform(padded)
    np.testing.assert_allclose(cdist(Z_other, Z_other), cdist(Z, Z), rtol=0.01)


@pytest.mark.parametrize(
    ("model", "method", "refused"),
    [
        (DensityFeatures(), "transform", {"smoothing": -1}),
        (DensityFeatures(), "transform", {"bandwidths": [1, 2, 3]}),
        (KDML(max_rounds=1), "transform", {"n_components": 99}),
        (KDML(max_rounds=1), "transform", {"learner": PCA(99)}),
        (EnergyClassifier(), "decision_function", {"lmnn": LMNN(mu=2)}),
    ],
    ids=repr,
)
def test_a_refused_refit_leaves_the_estimator_as_it_was(model, method, refused):
    X, y = load_wine(return_X_y=True, as_frame=True)
    X = X.iloc[:, :4]
    before = getattr(model.fit(X, y), method)(X)
    with pytest.raises(ValueError, match="smoothing|bandwidths|n_components|mu"):
        model.set_params(**refused).fit(X.iloc[:, ::-1], y == 0)
    np.testing.assert_array_equal(getattr(model, method)(X), before)


@pytest.mark.parametrize("learner", [None, PCA(3)], ids=repr)
@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_scikit_learns_output_setting_changes_only_the_container(container, learner):
    pytest.importorskip(container)
    X, y = datasets.load("heart")
    model = KDML(random_state=0, max_rounds=1, learner=learner)
    expected = model.fit_transform(X[::3], y[::3])
    with config_context(transform_output=container):
        found = model.fit_transform(X[::3], y[::3])
    assert type(found).__module__.startswith(container)
    np.testing.assert_array_equal(found.to_numpy(), expected)


def test_threads_leave_the_warning_filters_alone():
    X, y = datasets.load("heart")
    model = KDML(max_rounds=0).fit(X, y)
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.transform, [X] * 40))
    assert warnings.filters == before


@pytest.mark.parametrize(("model", "limit"), [(KDML(), "4,096"), (DensityFeatures(), "counts")])
def test_too_many_columns_times_classes_are_refused_before_they_are_counted(model, limit):
    X = np.random.default_rng(0).normal(size=(1200, 150))
    with pytest.raises(ValueError, match=f"150 columns.*1,000 classes.*{limit}"):
        model.fit(X, np.arange(1200) % 1000)


@pytest.mark.parametrize(
    "setting",
    [
        {"max_rounds": -1},
        {"max_samples": 1},
        {"n_components": 99},
        {"learner": "lmnn"},
        {"criterion": "validation"},
        {"n_neighbors": 0},
    ],
)
def test_a_bad_parameter_is_named(setting):
    with pytest.raises((ValueError, TypeError), match=next(iter(setting))):
        KDML(**setting).fit(*stripes(30))
