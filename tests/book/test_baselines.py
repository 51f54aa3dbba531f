"""Table 2's baselines, against exact convex programs and counts made by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier

from experiments.baselines.vdm import ValueDifference
from kdml.study.knn import KNN
from kdml.study.one_hot import one_hot


def blobs(n, D=3, seed=0):
    y = np.arange(n) % 3
    X = np.random.default_rng(seed).normal(size=(n, D)) * np.arange(1, D + 1)
    X[:, 0] += 1.5 * y
    return X, y


def test_one_hot_keeps_numbers_and_codes_levels():
    train = pd.DataFrame({"size": [1.0, 5.0, np.nan], "code": pd.Categorical([7, 8, 7])})
    test = pd.DataFrame({"size": [9.0, np.nan], "code": pd.Categorical([8, 9])})
    assert_array_equal(one_hot().fit(train).transform(test), [[9, 0, 1], [3, 0, 0]])
    assert_allclose(one_hot(scale=True).fit_transform(train)[:, 0], np.sqrt(1.5) * np.r_[-1, 1, 0])


def test_knn_equals_scikit_learn_without_ties():
    (X, y), (queries, _) = blobs(60), blobs(40, seed=1)
    labels = np.where(y > 0, "yes", "no")
    expected = KNeighborsClassifier(3).fit(X, labels).predict(queries)
    assert_array_equal(KNN().fit(X, labels).predict(queries), expected)


def test_knn_ignores_row_order_among_ties():
    X, y = np.ones((7, 1)), np.array(list("aaabbbb"))
    assert KNN().fit(X, y).predict([[0]]) == KNN().fit(X, y[::-1]).predict([[0]]) == ["b"]


def test_value_difference_counts_classes():
    X = pd.DataFrame({"colour": list("rrrg"), "x": [0.0, 1.0, 9.0, 10.0]})
    model = ValueDifference(n_bins=2).fit(X, ["a", "a", "b", "c"])
    with pytest.warns(UserWarning, match="colour"):
        found = model.transform(pd.DataFrame({"colour": ["r", "new"], "x": [-1.0, 6.0]}))
    assert_allclose(found, [[2 / 3, 1 / 3, 0, 1, 0, 0], [1 / 2, 1 / 4, 1 / 4, 0, 1 / 2, 1 / 2]])
