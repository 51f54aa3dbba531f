"""`kdml.paper` solves LMNN and runs Algorithm 1 by itself."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kdml import KDML, LMNN, paper
from kdml._solver.push import push_near
from kdml.paper.loss import hinge
from kdml.paper.solving import Solution
from tests.references import blobs, by_loops, exact_optimum

X, Y = blobs(24, 3)
OPTIMUM = exact_optimum(X, Y, mu=0.3)


@pytest.mark.parametrize(("solver", "accuracy"), [("subgradient", 0.01), ("sdp", 1e-5)])
def test_each_plain_solver_reaches_the_exact_optimum(solver, accuracy):
    found = paper.PlainLMNN(mu=0.3, solver=solver).solve(X, Y)
    assert found.objective == pytest.approx(by_loops(X, Y, found.L, 3, 0.3))
    assert found.bound <= OPTIMUM * (1 + 1e-6)
    assert found.objective <= OPTIMUM * (1 + accuracy)
    assert found.gap == pytest.approx(1 - found.bound / found.objective, abs=1e-7)
    assert found.gap <= accuracy


def test_without_triples_the_plain_solver_has_nothing_to_do():
    found = paper.solve(paper.make_problem(X[:3], np.arange(3)))
    assert (found.objective, found.gap) == (0, 0)


def test_no_weights_bound_the_loss_above_its_optimum():
    problem = paper.make_problem(X, Y, mu=0.3)
    pair, l = np.nonzero(problem.triple_weights(slice(None)))
    i, j = (rows[pair] for rows in problem.target_pairs())
    near, far = problem.X[i] - problem.X[j], problem.X[i] - problem.X[l]
    best = paper.solve(problem, "sdp").L
    z = 1 + np.square(near @ best.T).sum(axis=1) - np.square(far @ best.T).sum(axis=1)
    C = paper.pull_matrix(problem)
    rng = np.random.default_rng(0)
    bounds = []
    for noise in np.geomspace(0.01, 10, 200):
        a = 0.3 * (z + noise * rng.normal(size=len(z)) > 0) * rng.uniform(0.9, 1, len(z))
        A = (a * far.T) @ far - (a * near.T) @ near
        bounds.append(paper.lower_bound(a.sum(), C - A, C))
    assert 0.8 * OPTIMUM < max(bounds) <= OPTIMUM


def test_the_hinge_and_its_rounded_corner():
    value, slope = hinge(np.array([-1, -0.25, 0, 0.125, 0.25, 2]), 0.5)
    assert_allclose(slope, [0, 0, 0.5, 0.75, 1, 1])
    assert_allclose(value, [0, 0, 0.0625, 0.140625, 0.25, 2])


def test_whitening_makes_the_pull_the_identity_and_can_be_undone():
    skewed = X @ [[1, 5, 0], [0, 1e-3, 0], [0, 7, 100]] + 50
    problem = paper.make_problem(skewed, Y, penalty=0.5)
    whitened = paper.whiten(problem)
    assert_allclose(paper.pull_matrix(whitened.problem), np.eye(3), atol=1e-9)
    L = np.random.default_rng(0).normal(size=(2, 3))
    assert_allclose(whitened.restore(L @ whitened.dual_basis), L)


def test_algorithm_1_takes_the_same_path_without_the_estimators():
    densities = paper.Densities(X, Y, 3, np.zeros(3, dtype=bool))
    phi = paper.FeatureMap(densities, "S", raw_weight=0)
    criterion = paper.TrainingLoss(phi, paper.PlainLMNN(solver="sdp"), X, Y)
    path, losses = zip(*paper.learn_bandwidths(criterion, densities.silverman(), 1), strict=True)
    exact = LMNN(solver="sdp", penalty=0)
    model = KDML(learner=exact, criterion="training", max_rounds=1, raw_weight=0).fit(X, Y)
    assert len(path) == 2
    assert_allclose(losses[0], model.history_["loss"][0], rtol=1e-4)
    assert_allclose(path, model.history_["bandwidths"], rtol=0.02)


def test_it_needs_only_numpy_and_scipy():
    code = "import sys, kdml.paper; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "scipy" in loaded
    assert not loaded & {"numba", "pandas", "sklearn", "tqdm", "cvxpy", "kdml._solver"}


def test_a_bandwidth_at_the_end_of_its_range_does_not_hold_the_others_back():
    class Bowl:
        shortest_step, patience = 0.001, np.inf

        def loss(self, h):
            return 1000 * np.log(h[0]) + (np.log(h[1]) - 2) ** 2

        def gradient(self, h):
            return np.array([1000, 2 * (np.log(h[1]) - 2)])

        fit_metric = loss

    *_, (h, _) = paper.learn_bandwidths(Bowl(), np.ones(2), 20)
    assert_allclose(h, [0.01, np.exp(2)], rtol=0.01)


def test_the_training_loss_drops_a_list_of_impostors_that_misses_hinges():
    class Forgetful(paper.PlainLMNN):
        def solve(self, X, y):
            problem = paper.make_problem(X, y)
            L = np.eye(X.shape[1])
            no_impostors = partial(push_near, pairs=np.empty((0, 2), np.int32))
            return Solution(problem, L, paper.objective(problem, L), listed_push=no_impostors)

    densities = paper.Densities(X, Y, 3, np.zeros(3, dtype=bool))
    phi = paper.FeatureMap(densities, "S", raw_weight=0)
    h = densities.silverman()
    expected = by_loops(phi.features(X, h), Y, np.eye(9), 3, 0.5)
    assert paper.TrainingLoss(phi, Forgetful(), X, Y).fit_metric(h) == pytest.approx(expected)
