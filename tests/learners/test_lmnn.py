"""The LMNN estimator: its solvers against the exact programme, and hard inputs."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

from kdml import LMNN
from kdml._learners import fitting
from kdml.paper.loss import objective
from kdml.paper.problem import make_problem
from tests.references import blobs, exact_optimum

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
WINE = load_wine(return_X_y=True)


def level_column(seed):
    """No target pair differs in the last column, so the pull matrix is singular."""
    X, y = blobs(30, 2, seed=seed)
    return np.c_[X, 50.0 * (np.arange(30) < 15)], y


CASES = {
    "plain": (*blobs(36, 3), {}),
    "mu and k": (*blobs(30, 4, 2, seed=1), {"mu": 0.8, "k": 2}),
    "penalty": (*blobs(30, 3, seed=2), {"penalty": 5.0}),
    "random labels": (blobs(30, 3)[0], np.random.default_rng(0).integers(3, size=30), {}),
    "lone row": (blobs(25, 3)[0], np.r_[np.arange(24) % 2, 2], {}),
    "copied column": (blobs(30, 2)[0][:, [0, 1, 1]], blobs(30, 2)[1], {}),
    "singular pull": (*level_column(3), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_each_solver_reaches_the_exact_optimum_and_no_bound_passes_it(case):
    X, y, settings = CASES[case]
    optimum = exact_optimum(X, y, **settings)
    shared = {"n_neighbors" if name == "k" else name: value for name, value in settings.items()}
    for solver, tol in [("lbfgs", 0.01), ("lbfgs", 0.001), ("subgradient", 0.01), ("sdp", 1e-4)]:
        model = LMNN(solver=solver, tol=tol, **({"penalty": 0} | shared)).fit(X, y)
        assert model.converged_ and model.gap_ <= tol
        assert optimum * (1 - 1e-6) <= model.objective_ <= optimum * (1 + tol)
        assert model.history_["bound"].max() <= optimum * (1 + 1e-6)
        truth = objective(make_problem(X, y, **settings), model.components_)
        assert model.objective_ == pytest.approx(truth, rel=1e-9)


def test_the_solvers_agree_on_iris():
    X, y = load_iris(return_X_y=True)
    optimum = LMNN(solver="sdp", penalty=0).fit(X, y).objective_
    assert LMNN(tol=1e-4, penalty=0).fit(X, y).objective_ == pytest.approx(optimum, rel=1e-4)
    assert LMNN(solver="subgradient", penalty=0).fit(X, y).objective_ == pytest.approx(
        optimum, rel=0.01
    )


def test_a_large_fit_reports_its_true_objective():
    X, y = blobs(3000, 40, classes=5)  # large enough for the warm-up and for float32 steps
    X += 2 * np.random.default_rng(1).normal(size=X.shape)
    model, problem = LMNN(penalty=0).fit(X, y), make_problem(X, y)
    assert model.objective_ == pytest.approx(objective(problem, model.components_), rel=1e-9)
    assert model.gap_ <= 0.01 and np.all(np.diff(model.history_["objective"]) <= 0)


@pytest.mark.parametrize("change", [1e-6, 1e6, "offset", "constant", "shuffle"])
@pytest.mark.parametrize("penalty", [0, "auto"])
def test_units_order_and_constant_columns_do_not_matter(change, penalty):
    (X, y), rows = WINE, np.random.default_rng(0).permutation(178)
    plain = LMNN(penalty=penalty, tol=1e-4).fit(X, y)
    if change == "offset":
        other = X + 1e9 * (np.arange(13) == 4)
    elif change == "constant":
        other = np.c_[X, np.full(178, 7), np.full(178, 0.1)]
    else:
        other = X[:, ::-1] if change == "shuffle" else X * change
    model = LMNN(penalty=penalty, tol=1e-4).fit(other[rows], y[rows])
    assert model.objective_ == pytest.approx(plain.objective_, rel=2e-4)
    np.testing.assert_allclose(pdist(model.transform(other)), pdist(plain.transform(X)), rtol=0.03)


@pytest.mark.parametrize("solver", ["lbfgs", "subgradient", "sdp"])
def test_far_blobs_stay_apart(solver):
    X, y = blobs(40, 2, classes=2)
    X = 0.01 * X + 100 * y[:, None]
    Z = LMNN(solver=solver, penalty=0).fit_transform(X, y)
    D = cdist(Z, Z)
    assert np.isfinite(Z).all() and D[y[:, None] != y].min() > max(0.9, D[y[:, None] == y].max())


@pytest.mark.parametrize("apart", [10, 100, 1000])
def test_classes_far_apart_in_many_columns_are_certified(apart):
    X, y = blobs(60, 30, classes=5)
    X += apart * np.random.default_rng(1).normal(size=(5, 30))[y]
    assert LMNN(max_iter=1000, penalty=0).fit(X, y).gap_ <= 0.01


@pytest.mark.parametrize(("n", "rank", "width"), [(60, 5, 30), (12, 30, 30), (4, 3, 3)])
def test_width_does_not_depend_on_rank(n, rank, width):
    X, y = blobs(n, rank)
    X = X @ np.random.default_rng(0).normal(size=(rank, width))
    model = LMNN().fit(X, y)
    assert model.transform(X).shape == (n, width) and model.gap_ <= 0.01


def test_no_class_has_two_rows():
    assert LMNN().fit(np.eye(3), [0, 1, 2]).transform(np.eye(3)).any()


@pytest.mark.parametrize("noise", [0, 0.1])
def test_copies_are_merged_and_the_informative_column_gets_the_weight(noise):
    X = np.tile(list(itertools.product([0.0, 1.0], repeat=5)), (500, 1))
    y = (X[:, 2] != (np.random.default_rng(0).random(16000) < noise)).astype(int)
    assert len(make_problem(X, y).X) == (64 if noise else 32)
    model = LMNN(penalty=0).fit(X, y)
    weights = np.square(model.components_).sum(axis=0)
    assert weights[2] > 0.95 * weights.sum() and model.gap_ < 1e-6


def test_components_are_the_scaled_eigenvectors_of_m():
    L = LMNN(penalty=0).fit(*blobs(90, 4, classes=4)).components_
    values, vectors = np.linalg.eigh(L.T @ L)
    expected = (vectors * np.sqrt(values.clip(0))).T[::-1]
    np.testing.assert_allclose(np.abs(L[:2]), np.abs(expected[:2]), atol=1e-8)


@pytest.mark.parametrize("height", [1, 2, 12])
def test_a_narrow_map_is_no_worse_than_the_leading_eigenvectors(height):
    problem, full = make_problem(*WINE), LMNN(penalty=0).fit(*WINE)
    model = LMNN(n_components=height, penalty=0).fit(*WINE)
    assert model.components_.shape == (height, 13) and np.isnan(model.gap_)
    assert model.objective_ == pytest.approx(objective(problem, model.components_))
    assert model.objective_ <= objective(problem, full.components_[:height]) * (1 + 1e-9)


@pytest.mark.parametrize("solver", ["lbfgs", "subgradient"])
def test_a_fit_cut_short_warns_and_is_no_worse_than_no_metric(solver):
    X, y = blobs(60, 4, seed=2)
    with pytest.warns(ConvergenceWarning, match="above the optimum"):
        model = LMNN(solver=solver, max_iter=1, penalty=0).fit(X, y)
    assert not model.converged_ and model.objective_ <= objective(make_problem(X, y), np.eye(4))


@pytest.mark.parametrize("labels", [["b", "c", "a"], [-1, 1, 5], pd.Categorical(["z", "y", "x"])])
def test_the_names_of_the_labels_do_not_matter(labels):
    X, y = blobs(60, 3)
    named = LMNN().fit(X, pd.Series(labels)[y])
    np.testing.assert_array_equal(named.components_, LMNN().fit(X, y).components_)


@pytest.mark.parametrize(
    "setting",
    [
        {"n_components": 0},
        {"n_components": 14},
        {"n_neighbors": 0},
        {"n_neighbors": 2.5},
        {"mu": 1},
        {"mu": -0.1},
        {"solver": "adam"},
        {"tol": np.nan},
        {"penalty": -1},
        {"max_iter": 0},
    ],
)
def test_a_bad_parameter_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        LMNN(**setting).fit(*WINE)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ({"a": [1, 2, 3, np.inf]}, [0, 0, 1, 1], "'a' contains infinity"),
        ({"a": [1, 2, 3, None]}, [0, 0, 1, 1], "'a' has gaps"),
        ({"a": list("wxyz")}, [0, 0, 1, 1], "'a' holds text"),
        ({"a": [7, 7, 7, 7]}, [0, 0, 1, 1], "constant"),
        ({"a": [1, 2, 3, 1e200]}, [0, 0, 1, 1], "'a' holds a value"),
        ({"a": [1, 2, 3, 4]}, [0, 0, 0, 0], "one class"),
        ({"a": [1, 2, 3, 4]}, [0.1, 0.2, 0.3, 0.4], "continuous"),
        (sparse.eye(4), [0, 0, 1, 1], "Sparse"),
    ],
)
def test_bad_input_is_named(X, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        LMNN().fit(X, y)


def test_sizes_past_the_limits_are_refused(monkeypatch):
    with pytest.raises(ValueError, match="takes up to 1000 distinct rows"):
        LMNN(solver="sdp").fit(*blobs(1001, 2))
    with pytest.raises(ValueError, match="up to 4,096 features"):
        LMNN().fit(*blobs(6, 4097))
    monkeypatch.setattr(fitting, "MAX_ROWS", 100)
    with pytest.raises(ValueError, match="up to 100 distinct rows, and got 178"):
        LMNN().fit(*WINE)


def test_progress_is_shown_only_on_request(capsys):
    LMNN().fit(*WINE)
    assert capsys.readouterr() == ("", "")
    LMNN(verbose=True).fit(*WINE)
    assert "gap=0." in capsys.readouterr().err
