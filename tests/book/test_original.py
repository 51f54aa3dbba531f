"""The imitations of the authors' code, and of their listing, do what the chapters say."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from experiments import circles, few_labels
from experiments.baselines import original
from experiments.baselines.listing import Listing, as_printed, optimal_lmnn, printed_row_gradient
from kdml.study import protocol as paper
from kdml.study.splits import Cell, load_fold


@pytest.fixture
def problem():
    y = np.arange(24) % 3
    return original.nearest_targets(np.random.default_rng(0).normal(size=(24, 3)) + y[:, None], y)


def pairs_and_active_triples(problem, L):
    """List them one by one."""
    D2 = cdist(problem.X @ L.T, problem.X @ L.T, "sqeuclidean")
    pairs = list(zip(*problem.target_pairs(), strict=True))
    triples = [(i, j, l) for i, j in pairs for l in np.flatnonzero(problem.y != problem.y[i])]
    return D2, pairs, [(i, j, l) for i, j, l in triples if 1 + D2[i, j] > D2[i, l]]


def test_three_rows_vote_and_the_earlier_ones_win_ties():
    D2 = np.array([[1, 1, 1, 1, 1], [9, 3, 2, 9, 1], [9, 0, 9, 1, 1]])
    assert original.vote(D2, np.array([2, 1, 0, 2, 2])).tolist() == [2, 2, 2]
    assert original.vote(D2, np.array([0, 1, 2, 1, 0])).tolist() == [0, 0, 1]


def test_equally_near_targets_are_taken_in_the_order_of_the_rows():
    problem = original.nearest_targets(np.eye(10), np.arange(10) % 2)
    i, j = problem.target_pairs()
    assert problem.first[j[problem.first[i] == 2]].tolist() == [0, 4, 6]


def test_the_small_steps_equal_a_loop_over_all_triples(problem, monkeypatch):
    def loss_and_gradient(L):
        D2, pairs, active = pairs_and_active_triples(problem, L)
        terms = [(1, *pair) for pair in pairs]
        terms += [term for i, j, l in active for term in ((1, i, j), (-1, i, l))]
        sign, a, b = np.transpose(terms)
        differences = problem.X[a] - problem.X[b]
        return (sign @ D2[a, b] + len(active)) / 2, L @ (differences.T * sign) @ differences

    rate = 0.02  # so large that some steps fail
    monkeypatch.setattr(original, "FIRST_RATE", rate)
    L = np.eye(3)
    for _ in range(30):
        loss, gradient = loss_and_gradient(L)
        trial = L - rate * gradient
        L, rate = (trial, 1.01 * rate) if loss_and_gradient(trial)[0] <= loss else (L, rate / 2)
    assert rate < 0.02
    assert_allclose(original.small_steps(problem, 30), L, atol=1e-9)


def test_the_printed_gradient_is_equations_31_and_33_term_by_term(problem):
    L = np.random.default_rng(1).normal(size=(3, 3))
    X = problem.X
    _, pairs, active = pairs_and_active_triples(problem, L)
    expected = np.zeros_like(X)
    for i, j in pairs:
        expected[i] += X[i] - X[j]
        expected[j] += X[j] - X[i]
    for i, j, l in active:
        expected[i] += X[l] - X[j]
        expected[j] += X[j] - X[i]
    assert_allclose(printed_row_gradient(problem, L), expected @ L.T @ L / 2)


def test_the_listing_steps_in_h_and_keeps_the_metric_of_the_bandwidths_before():
    X, y, _, _ = circles.draw("interleaved", 3)
    features = paper.features("P").fit(X, y)
    listing = Listing(features.feature_map_, X, y, optimal_lmnn, printed_gradient=True)
    start = features.bandwidths_ * [1, 0.9]
    (_, before), (h, after) = as_printed(listing, start, 1)
    assert after < before
    assert listing.loss(start) == pytest.approx(before)
    rates = (start - h) / (listing.gradient(start) / start)
    assert rates[0] == pytest.approx(rates[1])


def test_points_moved_by_a_quarter_keep_a_nearest_neighbour_of_the_other_class():
    X, y, _, _ = circles.draw("moved by 0.25", 0)
    assert not np.allclose(X, circles.draw("interleaved", 0).X, atol=0.01)
    assert np.all(y[np.argsort(cdist(X, X), axis=1)[:, 1]] != y)


def test_self_training_reads_no_hidden_label():
    X, y, X_test, y_test = load_fold(Cell("wine", ""))
    labelled = np.arange(0, len(y), 5)
    wrong = y.where(np.isin(np.arange(len(y)), labelled), y.iloc[0])
    errors = [few_labels.self_trained(X, each, labelled, X_test, y_test) for each in (y, wrong)]
    assert errors[0] == errors[1] < 20
