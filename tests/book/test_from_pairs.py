"""The learners of pairs in chapter 14, against worked examples and finite differences."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import entropy

from experiments import without_classes
from experiments.baselines.from_pairs import Network, pola_step, rca, seraph_loss, siamese_loss
from experiments.judgements import agreement, as_pairs, draw_triplets

RNG = np.random.default_rng(0)
y = np.arange(90) % 3
X = RNG.normal(size=(90, 4)) * [0.2, 1, 1, 1] + np.outer(y, [1, 0, 0, 0])
TRIPLETS = draw_triplets(y, 60, RNG)
PAIRS, SAME = as_pairs(TRIPLETS)


def test_triplets_cover_what_the_classes_allow_and_nothing_else():
    labels = np.array(["b", "a", "c", "b", "a"])
    drawn = set(map(tuple, draw_triplets(labels, 500, np.random.default_rng(0))))
    allowed = {
        (i, j, l)
        for i, j, l in np.ndindex(5, 5, 5)
        if i != j and labels[i] == labels[j] != labels[l]
    }
    assert drawn == allowed
    np.testing.assert_array_equal(y[PAIRS[:, 0]] == y[PAIRS[:, 1]], SAME)


def test_agreement_counts_a_tie_as_half_in_either_norm():
    Z = np.array([[0, 0], [3, 3], [5, 0], [0, 5]])
    triplets = np.array([[0, 1, 2], [0, 2, 3]])
    assert (agreement(Z, triplets), agreement(Z, triplets, norm=1)) == (75, 25)


def test_rca_whitens_the_groups_that_chains_of_pairs_make():
    pairs = np.array([[0, 1], [1, 2], [2, 3], [4, 5], [5, 6], [0, 7]])
    Z = X @ rca(X, pairs, np.arange(6) < 5).T
    deviations = np.r_[Z[:4] - Z[:4].mean(axis=0), Z[4:7] - Z[4:7].mean(axis=0)]
    np.testing.assert_allclose(deviations.T @ deviations / 7, np.eye(4), atol=1e-9)


@pytest.mark.parametrize(("same", "threshold"), [(True, 2.0), (False, 9.0)])
def test_a_pola_step_gives_the_pair_its_margin_exactly(same, threshold):
    v = np.array([1.0, 1.0])
    M, threshold = pola_step(2 * np.eye(2), threshold, v, same)
    assert v @ M @ v == pytest.approx(threshold - 1 if same else threshold + 1)


def test_pola_keeps_a_metric_and_a_threshold_of_one():
    M, _ = pola_step(np.diag([1.0, 0]), 1.0, np.array([1.0, 1.0]), True)
    assert np.linalg.eigvalsh(M)[0] == pytest.approx(0, abs=1e-12)
    assert pola_step(np.zeros((1, 1)), 1.0, np.ones(1), False)[1] == 1


def test_seraphs_loss_is_its_definition_and_has_that_gradient():
    V = X[PAIRS[:, 0]] - X[PAIRS[:, 1]]
    U = X[:30] - X[30:60]
    L, step = np.random.default_rng(1).normal(size=(2, 4, 4)) / 3

    def definition(L):
        p, q = (expit(2 - np.sum((W @ L.T) ** 2, axis=1)) for W in (V, U))
        misfit = -np.log(np.where(SAME, p, 1 - p)).sum()
        return misfit + len(V) * entropy([q, 1 - q]).mean() + 0.5 * np.trace(L.T @ L)

    loss, gradient = seraph_loss(L, V, SAME, U, 2, 0.5)
    assert loss == pytest.approx(definition(L))
    rise = definition(L + 1e-6 * step) - definition(L - 1e-6 * step)
    assert np.vdot(gradient, step) == pytest.approx(rise / 2e-6, rel=1e-6)


def test_the_networks_gradient_matches_finite_differences():
    rng = np.random.default_rng(1)
    first, first_step = rng.normal(size=(2, 5, 6))
    second, second_step = rng.normal(size=(2, 7, 3))

    def at(t):
        network = Network(first + t * first_step, second + t * second_step)
        return siamese_loss(network, X, PAIRS, SAME, 0.5)

    slope = np.vdot(at(0)[1].first, first_step) + np.vdot(at(0)[1].second, second_step)
    assert slope == pytest.approx((at(1e-7)[0] - at(-1e-7)[0]) / 2e-7, rel=1e-5)


@pytest.mark.filterwarnings("ignore::kdml.TableWarning")
@pytest.mark.parametrize("name", without_classes.SETTINGS)
def test_each_learner_finds_the_column_that_matters(name):
    fresh = draw_triplets(y, 1000, np.random.default_rng(1))
    Z = without_classes.tuned(name, X, TRIPLETS)(X)
    assert agreement(Z, fresh, without_classes.norm_of(name)) > agreement(X, fresh) + 15
