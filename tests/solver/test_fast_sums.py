"""Every fast sum and search against its plain form in `kdml.paper`."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

from kdml._core import threads
from kdml._solver import blocks, kernels, nearest, search, sweep
from kdml._solver.cluster_push import ClusterPush
from kdml._solver.push import WorkingSet, make_push, push_near
from kdml._solver.solve import solve
from kdml.paper import bregman_projections, energy, make_problem, metric, target_weights
from kdml.paper.loss import SHARP, push_all
from kdml.paper.problem import make_triplet_problem
from tests.references import blobs


def problems():
    rng = np.random.default_rng(0)
    X, y = blobs(90, 4)
    whole = rng.integers(3, size=(150, 4)).astype(float)
    triplets = np.array([rng.choice(20, 3, replace=False) for _ in range(300)])
    return {
        "plain": make_problem(X, y),
        "ties and copies": make_problem(whole, rng.integers(3, size=150), mu=0.2),
        "lone rows": make_problem(X, np.r_[y[:-2], 3, 4], k=2),
        "groups": make_problem(X, y).grouped(np.arange(90) % 2),
        "repeated triplets": make_triplet_problem(whole, triplets),
    }


PROBLEMS = problems()
MAP = np.random.default_rng(1).normal(size=(3, 4))


def assert_same_push(found, expected, rtol=1e-9):
    assert_allclose(found[:4], expected[:4], rtol=rtol)
    assert_allclose(found.G, expected.G, atol=rtol * np.abs(expected.G).max())
    if found.R.size:
        assert_allclose(found.R, expected.R, atol=rtol * np.abs(expected.R).max())


@pytest.mark.parametrize("width", [SHARP, 0.5])
@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("large_class", [1, 4000])
def test_each_fast_push_equals_the_plain_one(name, width, large_class, monkeypatch):
    monkeypatch.setattr(blocks, "_LARGE_CLASS", large_class)
    monkeypatch.setattr(search, "ANCHOR_ROWS", 4)
    problem = PROBLEMS[name]
    plain = push_all(problem, MAP, width)
    assert plain.n_active > 0
    assert_same_push(push_near(problem, MAP, width), plain)
    for slack in (None, 1, 1.2):  # by tiles, and from lists of two lengths
        push = make_push(problem)
        if slack:
            push.refresh(MAP, width, slack)
            assert push.pairs is not None
        assert_same_push(push(problem, MAP, width), plain)
        push.mapped = True
        assert_allclose(push(problem, MAP, width).G, MAP @ plain.G, atol=1e-7)
        push.mapped = False
        push.rough = True
        if width > SHARP:
            assert_same_push(push(problem, MAP, width), plain, rtol=1e-3)


def test_a_renewed_list_holds_each_pair_once(monkeypatch):
    monkeypatch.setattr("kdml._solver.push.LONG_SEARCH", 0)  # so that short axes are left out
    problem = PROBLEMS["plain"]
    push = WorkingSet(problem)
    for L in (np.eye(4), np.diag([1.3, 1, 1, 0.13]), np.diag([1, 1.2, 1, 1])):
        push.refresh(L, slack=1.3)
        assert len(np.unique(push.pairs, axis=0)) == len(push.pairs)
        assert_same_push(push(problem, L), push_all(problem, L))


@pytest.mark.parametrize("large_class", [1, 4000])
def test_a_sample_of_the_pairs_stands_for_them_all(large_class, monkeypatch):
    monkeypatch.setattr(blocks, "_LARGE_CLASS", large_class)
    problem = make_problem(*blobs(400, 4))
    push = WorkingSet(problem)
    push.refresh(MAP, stride=4)
    assert push(problem, MAP).exact == pytest.approx(push_all(problem, MAP).exact, rel=0.2)


@pytest.mark.parametrize("listed", [False, True])
def test_clusters_that_share_a_metric_push_as_one(listed):
    problem = PROBLEMS["ties and copies"]
    square = np.random.default_rng(2).normal(size=(4, 4))
    push = ClusterPush(problem, np.arange(len(problem.X)) % 3)
    inverses = np.linalg.inv(push.bases)
    L = square @ inverses.mT
    push.refresh(L, 0.5)
    if not listed:
        push.active_share = 1e9
        push.refresh(L, 0.5)
    assert (push.pairs is not None) == listed
    found = push(problem, L, 0.5)
    G = np.sum(inverses.mT @ found.G @ inverses, axis=0)
    assert_same_push(found._replace(G=G), push_all(problem, square, 0.5))


def test_the_float32_search_misses_no_pair_far_from_the_origin():
    X, y = blobs(90, 4)
    X[::2] += 1e4
    problem = make_problem(X, y)
    push = WorkingSet(problem)
    push.refresh(np.eye(4))
    assert push.pairs is not None
    assert push(problem, np.eye(4)).exact == pytest.approx(push_all(problem, np.eye(4)).exact)


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("table", ["plain", "all equally far", "far clusters", "tiny", "huge"])
def test_the_fast_search_finds_the_same_targets(table, k):
    X, y = blobs(1700, 5, classes=2)
    X = {
        "plain": X,
        "all equally far": np.array(list(itertools.product([0.0, 1, 2], repeat=5)))[:, :4],
        "far clusters": X[:200] + 1e7 * (np.arange(200) % 5)[:, None],
        "tiny": X[:200] * 1e-90,
        "huge": np.r_[X[:200], [[1e90] * 5]],
    }[table]
    y = y[: len(X)]
    fast = target_weights(X, y, k, search=nearest.nearest_classmates)
    assert_allclose(fast.toarray(), target_weights(X, y, k).toarray())


def test_the_compiled_sweep_and_distances_equal_the_plain_ones():
    X, y = blobs(30, 3)
    pairs = np.c_[np.arange(29), np.arange(29) // 3 + 20][:20]
    same = y[pairs[:, 0]] == y[pairs[:, 1]]
    arguments = X, pairs, same, np.where(same, 1.0, 9.0)
    plain = bregman_projections(*arguments)
    fast = bregman_projections(*arguments, sweep=sweep.project_in_turn)
    assert plain.n_iter > 1
    for ours, theirs in zip(fast, plain, strict=True):
        assert_allclose(ours, theirs, atol=1e-9)
    i, j = pairs.T.astype(np.int32, order="C")
    assert_allclose(kernels.pair_distances(X, i, j), metric.pair_distances(X, i, j))


def test_the_compiled_energies_equal_the_plain_ones():
    arguments = PROBLEMS["ties and copies"], MAP, blobs(10, 4)[0], 3
    [(plain, _)] = energy.energies(*arguments)
    [(fast, _)] = energy.energies(*arguments, intrusions=kernels.sum_intrusions)
    assert_allclose(fast, plain)


def test_threads_do_not_change_a_bit(monkeypatch):
    monkeypatch.setattr(threads, "_WORTH_THREADS", 0)
    X, y = blobs(4500, 5, classes=4)
    problem = make_problem(3 * X + 6 * y[:, None], y, search=nearest.nearest_classmates)
    answers = []
    for count in (1, 2):
        with threadpool_limits(count):
            answers.append(solve(problem).L)
    np.testing.assert_array_equal(*answers)
