"""The loss, its gradients and the tie rule, against loops and finite differences."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdml._core.sampling import stratified_sample
from kdml.paper.loss import Loss, count_active, objective, row_gradient
from kdml.paper.problem import make_problem, make_triplet_problem
from kdml.paper.targets import target_weights
from kdml.paper.ties import knn_predict, majority_vote, neighbor_shares
from tests.references import blobs, by_loops


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([0.2, 0.5, 0.9]), st.booleans())
def test_objective_is_equation_4_with_ties_and_copies(seed, k, mu, whole):
    rng = np.random.default_rng(seed)
    X = rng.integers(3, size=(24, 3)).astype(float) if whole else rng.normal(size=(24, 3))
    y, L = rng.integers(4, size=24), rng.normal(size=(2, 3))
    assert objective(make_problem(X, y, k, mu), L) == pytest.approx(by_loops(X, y, L, k, mu))


def test_worked_example():
    # Targets at squared distances 1, 1, 4 and 4. Row 2 has both rows of class 0 inside 1 + 4,
    # by 1 and 4; row 1 has row 2 inside 1 + 1, by 1.
    problem = make_problem(np.array([[0.0], [1], [2], [4]]), np.array([0, 0, 1, 1]), k=1)
    assert objective(problem, np.eye(1)) == pytest.approx(0.5 * 10 + 0.5 * 6)
    assert count_active(problem, np.eye(1)) == (3, 8)
    triplets = make_triplet_problem(problem.X, np.array([[0, 1, 3], [2, 3, 1], [2, 3, 1]]))
    assert count_active(triplets, np.eye(1)) == (2, 3)


def test_gradients_match_finite_differences():
    X, y = blobs(40, 3)
    rng, e = np.random.default_rng(1), 1e-6
    problem, L = make_problem(X, y, mu=0.3, penalty=2.0), rng.normal(size=(3, 3))
    loss, dL, dX = Loss(problem), rng.normal(size=(3, 3)), rng.normal(size=(40, 3))
    rise = loss(L + e * dL, 0.5).smooth - loss(L - e * dL, 0.5).smooth
    assert np.vdot(2 * L @ loss(L, 0.5).G, dL) == pytest.approx(rise / (2 * e), rel=1e-6)
    up, down = (objective(replace(problem, X=problem.X + s * dX), L) for s in (e, -e))
    assert np.vdot(row_gradient(problem, L), dX) == pytest.approx((up - down) / (2 * e), rel=1e-6)


def test_a_small_class_gets_fewer_targets_and_no_row_is_its_own():
    X, y = np.random.default_rng(0).normal(size=(44, 2)), np.repeat(range(4), [20, 20, 3, 1])
    eta = target_weights(X, y, 3).toarray()
    assert eta.sum(axis=1).tolist() == [3] * 40 + [2] * 3 + [0]
    assert not eta.diagonal().any() and not eta[y[:, None] != y].any()


def test_tied_rows_share_the_places_that_are_left():
    shares = neighbor_shares(np.array([[2.0, 1, 2, 2, 2, 5]]), 3)
    assert shares.tolist() == [[0.5, 1, 0.5, 0.5, 0.5, 0]]


def test_votes_on_a_full_grid_ignore_the_order_of_rows_columns_and_labels():
    rng = np.random.default_rng(0)
    grid = np.array(list(itertools.product(range(5), repeat=4)), dtype=float)
    y, test = rng.integers(3, size=625), rng.random(625) < 0.3
    X, y, queries = grid[~test] * 0.1, y[~test], grid[test] * 0.1
    rows, columns, names = rng.permutation(len(X)), [2, 0, 3, 1], np.array([2, 0, 1])
    shuffled = knn_predict(X[rows][:, columns], names[y[rows]], queries[:, columns], 3)
    np.testing.assert_array_equal(shuffled, names[knn_predict(X, y, queries, 3)])


def test_a_sample_is_in_proportion_and_keeps_rare_classes():
    y = np.repeat([0, 1, 2, 3], [7500, 2500, 10, 1])
    rows = stratified_sample(y, 405, np.random.RandomState(0))
    assert len(set(rows)) == 405 and np.bincount(y[rows]).tolist() == [300, 100, 4, 1]


def test_a_vote_that_is_drawn_all_the_way_goes_to_the_larger_class():
    D2 = np.array([[1.0, 1, 5]])
    assert majority_vote(D2, np.array([0, 1, 1]), 2).tolist() == [1]
    assert majority_vote(D2, np.array([1, 0, 0]), 2).tolist() == [0]
