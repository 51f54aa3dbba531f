"""Recall at k and MAP@R, against a published implementation and against every order of the ties."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from kdml.paper.retrieval import map_at_r, recall_at_k


# From the AccuracyCalculator of pytorch-metric-learning 2.9.0, with the Euclidean distance: its
# precision_at_1, the hits among its first four neighbours, and its mean_average_precision_at_r.
@pytest.mark.parametrize(
    ("seed", "n_classes", "published"),
    [
        (0, 2, [0.72, 0.96, 0.48655621102076096]),
        (1, 5, [0.56, 0.88, 0.3783613358635953]),
        (2, 12, [0.18, 0.56, 0.08303728898966993]),
    ],
)
def test_the_values_are_those_of_pytorch_metric_learning(seed, n_classes, published):
    rng = np.random.RandomState(seed)
    y = rng.randint(n_classes, size=150)
    Z = rng.randn(150, 4) + rng.randn(n_classes, 4)[y]
    D2 = cdist(Z[:50], Z[50:], "sqeuclidean")
    relevant = y[:50, None] == y[50:]
    ours = [recall_at_k(D2, relevant, 1), recall_at_k(D2, relevant, 4), map_at_r(D2, relevant)]
    assert_allclose(np.mean(ours, axis=1), published, rtol=1e-6)


def test_ties_get_the_mean_over_all_their_orders():
    rng = np.random.default_rng(0)
    D2 = rng.integers(0, 3, (20, 5)).astype(float)
    relevant = rng.random((20, 5)) < 0.4
    assert not relevant.any(axis=1).all()
    untied = [D2 + np.array(order) / 10 for order in permutations(range(5))]
    assert_allclose(map_at_r(D2, relevant), np.mean([map_at_r(D, relevant) for D in untied], 0))
    for k in (1, 3, 9):
        each = [recall_at_k(D, relevant, k) for D in untied]
        assert_allclose(recall_at_k(D2, relevant, k), np.mean(each, axis=0))
