"""The proven gap is true on badly conditioned tables, by a loss that shares no code with ours.

Each table is an ordinary one seen through a spoiling map, so good metrics for it are known: those
of the ordinary table, carried back. None of them may beat the bound.
"""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from kdml import LMNN, DensityFeatures, MultiMetricLMNN, datasets, paper
from kdml._solver import lbfgs, schedule
from kdml._solver.nearest import nearest_classmates
from kdml._solver.solve import solve
from kdml.paper import lower_bound, make_problem

N = 40
Y = np.arange(N) % 2


def loss(X, triplets, L, penalty=0.0):
    """Equation 4 from differences, in extended precision. The triplets have weights."""
    (i, j, l), weight = triplets
    X, L = X.astype(np.longdouble), L.astype(np.longdouble)
    near, far = (np.square((X[i] - X[other]) @ L.T).sum(axis=1) for other in (j, l))
    _, pairs = np.unique(np.c_[i, j], axis=0, return_index=True)
    pull = weight[pairs] @ near[pairs]
    return float((pull + weight @ (1 + near - far).clip(0)) / 2 + penalty * np.sum(L**2))


def implied(X):
    eta = paper.target_weights(X, Y, 3).toarray()
    i, j, l = np.nonzero((eta > 0)[:, :, None] & (Y[:, None] != Y)[:, None, :])
    return (i, j, l), eta[i, j]


def spoiled(kind, digits, seed):
    """Return a table, and a map that reads the class from it."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, N))
    signal = Y + 0.1 * rng.normal(size=N)
    X, reader, large = np.c_[a, signal, b], np.array([[0.0, 1, 0]]), 10.0**digits
    match kind:
        case "nearly equal columns":
            return np.c_[a, a + signal / large, b], large * np.array([[-1.0, 1, 0]])
        case "a faint free direction":
            return np.c_[a, a + Y / large, b], large * np.array([[-1.0, 1, 0]])
        case "a placeholder row":
            X[0] = large - 1
            reader = np.array([[0.0, 1, -1]])
            X[1:, 1] += X[1:, 2]
        case "a placeholder cell":
            X[0, 0] = large - 1
        case "a cluster of placeholders":
            X[:12, 0] = large - 1
        case "an offset":
            X[:, 1] += large
        case "a small unit":
            return X / [1, large, 1], large * reader
    return X, reader


KINDS = [
    "nearly equal columns",
    "a faint free direction",
    "a placeholder row",
    "a placeholder cell",
    "a cluster of placeholders",
    "an offset",
    "a small unit",
]


def fit(X, triplets, way, penalty=0.0):
    """Return the map, its claimed loss and the highest bound that was claimed."""
    if way == "plain":
        found = paper.solve(make_problem(X, Y, penalty=penalty), tol=0.1, max_iter=60)
        return found.L, found.objective, found.bound
    model = LMNN(solver=way.removesuffix(" on triplets"), penalty=penalty, max_iter=300)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if way.endswith("triplets"):
            model.fit_triplets(X, np.transpose(triplets[0]))
        else:
            model.fit(X, Y)
    bound = max((1 - model.gap_) * model.objective_, model.history_["bound"].max())
    return model.components_, model.objective_, bound


def assert_true_proof(kind, digits, seed, way, penalty=0.0):
    X, reader = spoiled(kind, digits, seed)
    triplets = implied(X)
    if way.endswith("triplets"):
        triplets = triplets[0], np.ones(len(triplets[1]))
    L, claimed, bound = fit(X, triplets, way, penalty)
    own = loss(X, triplets, L, penalty)
    rival = min(loss(X, triplets, c * reader, penalty) for c in (0.5, 1.01, 1.3, 2))
    assert bound <= min(own, rival) * (1 + 1e-6) + 1e-6
    if digits <= 10:
        assert claimed == pytest.approx(own, rel=1e-3, abs=1e-6)
    return own, bound


@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(KINDS),
    st.integers(3, 13),
    st.integers(0, 100),
    st.sampled_from(["lbfgs", "lbfgs on triplets", "subgradient", "plain"]),
    st.sampled_from([0.0, 0.0, 1e-3]),
)
def test_no_known_metric_beats_the_bound(kind, digits, seed, way, penalty):
    assert_true_proof(kind, digits, seed, way, penalty)


@pytest.mark.parametrize("way", ["lbfgs", "sdp", "lbfgs on triplets"])
@pytest.mark.parametrize("kind", KINDS)
def test_nine_digits_of_spoiling_still_leave_a_proof(kind, way):
    own, bound = assert_true_proof(kind, 9, 0, way)
    assert own <= 1.02 * bound + 1e-6


@pytest.mark.parametrize("digits", [16, 20, 40])
def test_where_the_digits_run_out_no_bound_is_claimed(digits):
    X, _ = spoiled("a placeholder row", digits, 0)
    with pytest.warns(ConvergenceWarning, match="rounding"):
        assert LMNN(penalty=0).fit(X, Y).gap_ == 1
    assert paper.solve(make_problem(X, Y), max_iter=50).bound == 0


@pytest.mark.parametrize("kind", KINDS)
def test_several_metrics_claim_no_more_than_one_achieves(kind):
    X, reader = spoiled(kind, 9, 0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = MultiMetricLMNN(clusters="class", shrinkage=0, max_iter=150).fit(X, Y)
    rival = min(loss(X, implied(X), c * reader) for c in (1.01, 1.3, 2))
    assert (1 - model.gap_) * model.objective_ <= rival + 1e-6


def test_several_metrics_claim_no_bound_where_a_cluster_hides_a_faint_pull():
    X, _ = spoiled("a placeholder cell", 9, 0)
    with pytest.warns(ConvergenceWarning, match="rounding"):
        assert MultiMetricLMNN(clusters="class", shrinkage=0).fit(X, Y).gap_ == 1


def test_a_run_that_is_cut_short_is_no_worse_than_the_euclidean_distance():
    problem = make_problem(spoiled("an offset", 0, 0)[0], Y)
    best = solve(problem, tol=1e-4)
    already_solved = problem.mapped(best.L + 1e-4 * np.eye(3))
    run = solve(already_solved, max_iter=1)
    assert not run.converged
    assert run.objective <= paper.objective(already_solved, np.eye(3)) * (1 + 1e-9)


@pytest.mark.parametrize("table", ["penguins", "heart", "soybean", "vote"])
def test_the_dependent_columns_of_ordinary_tables_cost_no_proof(table):
    X, y = datasets.load(table)
    X, y = X[::4], y[::4]
    indicators = pd.get_dummies(X, dtype=float).fillna(0).to_numpy()
    forms = [indicators, scale(indicators)]
    forms += [DensityFeatures(kind, raw_weight=0.1).fit_transform(X, y) for kind in "PE"]
    for form in forms:
        assert paper.whiten(make_problem(form, pd.factorize(y)[0])).blur < 1e-8


def test_rows_far_from_the_centre_keep_their_digits_in_tiles(monkeypatch):
    monkeypatch.setattr(schedule, "FEW_PAIRS", 0)
    monkeypatch.setattr(schedule, "_MAX_SHARE", 0)
    own, bound = assert_true_proof("a cluster of placeholders", 9, 0, "lbfgs")
    assert own <= 1.02 * bound


def test_weights_that_overshoot_are_divided_by_the_top_eigenvalue():
    assert lower_bound(1, -np.eye(2), np.eye(2)) == pytest.approx(0.5)
    assert lower_bound(1, np.eye(2) / 2, np.eye(2)) == 1
    stack = np.array([np.eye(2), np.diag([1.0, -6])])
    assert lower_bound(8, stack, np.array([np.eye(2), 2 * np.eye(2)])) == pytest.approx(2)


def test_every_recorded_bound_and_loss_comes_from_float64(monkeypatch):
    monkeypatch.setattr(lbfgs, "_ROUGH_SIZE", 0)
    bounds = {np.float32: [], np.float64: [0.0]}
    find_bound = lbfgs.Descent.bound

    def note(descent):
        bound = find_bound(descent)
        bounds[descent.value.push.R.dtype.type].append(bound)
        return bound

    monkeypatch.setattr(lbfgs.Descent, "bound", note)
    X = np.random.default_rng(0).normal(size=(N, 3)) + Y[:, None]
    problem = make_problem(X, Y, search=nearest_classmates)
    run = solve(problem)
    assert bounds[np.float32]
    for _, _, bound in run.history:
        assert np.isclose(bound, bounds[np.float64], rtol=1e-12, atol=0).any()
    assert run.objective == pytest.approx(paper.objective(problem, run.L), rel=1e-11)
