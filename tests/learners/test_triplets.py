"""LMNN from triplets: against the exact programme and the fit to classes, and on hard inputs."""

import itertools

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from kdml import LMNN, TableWarning
from kdml._core import threads
from kdml._learners.constraints import check_pairs

pytestmark = pytest.mark.filterwarnings("error")


def judged(n=30, d=4, m=120, seed=0):
    """Return rows, and triplets ordered by their first two columns alone."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    triplets = rng.integers(n, size=(m, 3))
    triplets = triplets[(triplets != np.roll(triplets, 1, axis=1)).all(axis=1)]
    near, far = squared_distances(X[:, :2], triplets)
    return X, np.where((near < far)[:, None], triplets, triplets[:, [0, 2, 1]])


def squared_distances(Z, triplets):
    return [np.square(Z[triplets[:, 0]] - Z[triplets[:, k]]).sum(axis=1) for k in (1, 2)]


def by_definition(Z, triplets, mu):
    near, far = squared_distances(Z, triplets)
    once = np.unique(triplets[:, :2], axis=0, return_index=True)[1]
    return (1 - mu) * near[once].sum() + mu * np.maximum(1 + near - far, 0).sum()


def exact_optimum(X, triplets, mu, penalty):
    def outer(pairs):
        V = X[pairs[:, 0]] - X[pairs[:, 1]]
        return np.einsum("ta,tb->tab", V, V).reshape(len(V), -1)

    M = cp.Variable((X.shape[1],) * 2, PSD=True)
    m = cp.vec(M, order="C")
    pull = outer(np.unique(triplets[:, :2], axis=0)).sum(axis=0) @ m
    push = cp.sum(cp.pos(1 + (outer(triplets[:, :2]) - outer(triplets[:, ::2])) @ m))
    loss = (1 - mu) * pull + mu * push + penalty * cp.trace(M)
    return cp.Problem(cp.Minimize(loss)).solve(cp.CLARABEL)


X, TRIPLETS = judged()
SIDE = np.arange(30) % 2
CASES = {
    "plain": (X, TRIPLETS, 0.5, 0),
    "mu and penalty": (X, TRIPLETS, 0.9, 2.0),
    "repeated": (X, np.r_[TRIPLETS, TRIPLETS[:40], TRIPLETS[:10]], 0.5, 0),
    "some contradicted": (X, np.r_[TRIPLETS, TRIPLETS[:20, [0, 2, 1]]], 0.9, 0),
    "all contradicted": (X, np.r_[TRIPLETS, TRIPLETS[:, [0, 2, 1]]], 0.5, 0),
    "copied column": (X[:, [0, 1, 1, 2]], TRIPLETS, 0.8, 0),
    "equal rows": (X[np.arange(30) % 20], TRIPLETS, 0.9, 0),
    "singular pull": (
        np.c_[X, SIDE],
        TRIPLETS[SIDE[TRIPLETS[:, 0]] == SIDE[TRIPLETS[:, 1]]],
        0.8,
        0,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_solver_reaches_the_exact_optimum_and_no_bound_passes_it(case):
    rows, triplets, mu, penalty = CASES[case]
    optimum = exact_optimum(rows, triplets, mu, penalty)
    for solver, tol in [("lbfgs", 0.01), ("lbfgs", 0.001), ("subgradient", 0.01), ("sdp", 1e-4)]:
        model = LMNN(mu=mu, solver=solver, tol=tol, penalty=penalty).fit_triplets(rows, triplets)
        assert model.gap_ <= tol
        assert optimum * (1 - 1e-6) <= model.objective_ <= optimum / (1 - tol)
        assert model.history_["bound"].max() <= optimum * (1 + 1e-6)
        ridge = penalty * np.trace(model.get_mahalanobis_matrix())
        truth = by_definition(model.transform(rows), triplets, mu) + ridge
        assert model.objective_ == pytest.approx(truth, rel=1e-9)


def test_the_triplets_that_classes_imply_give_the_fit_to_the_classes():
    y = (X[:, 0] > 0).astype(int)
    D = np.where((y[:, None] == y) & ~np.eye(30, dtype=bool), cdist(X, X), np.inf)
    implied = [
        (i, j, l)
        for i in range(30)
        for j, l in itertools.product(D[i].argsort()[:3], np.flatnonzero(y != y[i]))
    ]
    expected = LMNN(tol=1e-4, penalty=0).fit(X, y).objective_
    assert LMNN(tol=1e-4, penalty=0).fit_triplets(X, implied).objective_ == pytest.approx(
        expected, rel=2e-4
    )


def test_a_large_fit_is_true_generalises_and_ignores_threads(monkeypatch):
    monkeypatch.setattr(threads, "_WORTH_THREADS", 0)
    rows, triplets = judged(5000, 24, 45_000)  # large enough for float32 steps and for pieces
    maps = []
    for count in (1, 2):
        with threadpool_limits(count):
            model = LMNN(mu=0.9, penalty=0).fit_triplets(rows, triplets[1000:])
        maps.append(model.components_)
    np.testing.assert_array_equal(*maps)
    Z = model.transform(rows)
    assert model.objective_ == pytest.approx(by_definition(Z, triplets[1000:], 0.9), rel=1e-9)
    assert np.less(*squared_distances(Z, triplets[:1000])).mean() > 0.97


@pytest.mark.parametrize("change", [1e-6, 1e6, "offset", "constant", "unused rows"])
def test_units_constant_columns_and_unused_rows_do_not_matter(change):
    if change == "offset":
        other = X + [0, 1e9, 0, 0]
    elif change == "constant":
        other = np.c_[X, np.full(30, 7), np.full(30, 0.1)]
    else:
        other = np.r_[X, 100 * X] if change == "unused rows" else X * change
    plain = LMNN(mu=0.9, tol=1e-4, penalty=0).fit_triplets(X, TRIPLETS)
    model = LMNN(mu=0.9, tol=1e-4, penalty=0).fit_triplets(other, TRIPLETS[::-1])
    assert model.objective_ == pytest.approx(plain.objective_, rel=2e-4)
    found = pdist(model.transform(other[:30]))
    np.testing.assert_allclose(found, pdist(plain.transform(X)), atol=0.05)


@pytest.mark.parametrize("solver", ["lbfgs", "subgradient", "sdp"])
@pytest.mark.parametrize("m", [1, 10])
def test_fewer_triplets_than_columns_are_all_met(m, solver):
    rows, triplets = judged(40, 30, 20)
    Z = LMNN(solver=solver, penalty=0).fit_triplets(rows, triplets[:m]).transform(rows)
    near, far = squared_distances(Z, triplets[:m])
    assert Z.shape == (40, 30) and np.all(near + 0.99 < far)


def test_triplets_among_equal_rows_fit():
    model = LMNN(penalty=0).fit_triplets([[1.0, 2.0]] * 3 + [[3.0, 5.0]], [[0, 1, 2]])
    assert model.objective_ == 0.5 and np.isfinite(model.components_).all()


@pytest.mark.parametrize("init", [None, "auto"])
def test_a_narrow_map_finds_the_two_columns(init):
    model = LMNN(mu=0.9, n_components=2, init=init, penalty=0).fit_triplets(X, TRIPLETS)
    weights = np.diag(model.get_mahalanobis_matrix())
    assert model.components_.shape == (2, 4) and weights[:2].sum() > 0.95 * weights.sum()
    assert model.objective_ == pytest.approx(by_definition(model.transform(X), TRIPLETS, 0.9))


def test_a_fit_cut_short_warns_and_is_no_worse_than_no_metric():
    with pytest.warns(ConvergenceWarning, match="above the optimum"):
        model = LMNN(mu=0.9, max_iter=1, penalty=0).fit_triplets(X, TRIPLETS)
    assert model.objective_ <= by_definition(X, TRIPLETS, 0.9)


def test_a_collapsed_metric_is_reported_and_the_advice_works():
    with pytest.warns(TableWarning, match="Raise mu, to 0.92"):
        LMNN(mu=0.2, penalty=0).fit_triplets(X, TRIPLETS)
    Z = LMNN(mu=0.92, penalty=0).fit_triplets(X, TRIPLETS).transform(X)
    assert np.less(*squared_distances(Z, TRIPLETS)).mean() > 0.95


@pytest.mark.parametrize("dtype", ["uint8", "float64", "Int64", "object"])
def test_positions_may_come_in_any_container(dtype):
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(30)[::-1])
    model = LMNN().fit_triplets(frame, pd.DataFrame(TRIPLETS).astype(dtype))
    expected = LMNN().fit_triplets(X, TRIPLETS.tolist()).transform(X)
    np.testing.assert_allclose(model.transform(frame[list("dcba")]), expected)


@pytest.mark.parametrize(
    ("rows", "triplets", "message"),
    [
        (X, [[0, 1, 2], [0, 1, 30]], r"triplets\[1\].*out of range"),
        (X, [[0, 1, -1]], "out of range"),
        (X, [[0, 1, np.inf]], "out of range"),
        (X, [[0, 0, 1]], "with itself"),
        (X, [[0, 1, 0]], "with itself"),
        (X, [[0, 1, 1]], "with itself"),
        (X, [], "no constraints"),
        (X, np.empty((0, 3), int), "no constraints"),
        (X, None, "shape"),
        (X, [0, 1, 2], "shape"),
        (X, [[0, 1]], "shape"),
        (X, [[0, 1, 2], [0, 1]], "differ in length"),
        (X, X[TRIPLETS], "Pass the rows once"),
        (X, [[0, 1, 2.5]], "whole numbers; got 2.5"),
        (X, [[0, 1, np.nan]], "whole numbers"),
        (X, [[0, 1, None]], "whole numbers"),
        (X, [["a", "b", "c"]], "whole numbers"),
        ({"a": [1, 2, np.inf]}, [[0, 1, 2]], "'a' contains infinity"),
        ({"a": [1, 2, None]}, [[0, 1, 2]], "'a' has gaps"),
        ({"a": list("xyz")}, [[0, 1, 2]], "'a' holds text"),
        ({"a": [7, 7, 7]}, [[0, 1, 2]], "constant"),
        (sparse.eye(3), [[0, 1, 2]], "Sparse"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_as_it_was(rows, triplets, message):
    model = LMNN().fit_triplets(X, TRIPLETS)
    before = model.transform(X)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit_triplets(rows, triplets)
    np.testing.assert_array_equal(model.transform(X), before)


@pytest.mark.parametrize("same", [[True, False], [1, 0], [1, -1], pd.array([True, False])])
def test_the_usual_spellings_of_same_agree(same):
    assert check_pairs([[0, 1], [1, 2]], same, 3)[1].tolist() == [True, False]


@pytest.mark.parametrize("same", [[True], [1, 2], [0, -1], ["yes", "no"], [1, np.nan], [1, pd.NA]])
def test_other_spellings_of_same_are_refused(same):
    with pytest.raises(ValueError, match="same should"):
        check_pairs([[0, 1], [1, 2]], same, 3)
