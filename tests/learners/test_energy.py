"""The minimum-loss classifier, against equation 4 written out as loops."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

from kdml import LMNN, EnergyClassifier
from kdml.paper import metric as distances
from kdml.paper.energy import energies
from kdml.paper.problem import make_problem


def blobs(sizes=(9, 8, 7), seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(y), 3)) + y[:, None], y, rng.normal(1, 1.5, size=(6, 3))


def nearest(X, y, x, label, k, but=-1):
    order = np.argsort(((X - x) ** 2).sum(axis=1))
    return [j for j in order if y[j] == label and j != but][:k]


def equation_4(Z, y, targets, mu):
    D = ((Z[:, None] - Z) ** 2).sum(axis=2)
    return sum(
        (1 - mu) * D[i, j] + mu * np.maximum(1 + D[i, j] - D[i, y != y[i]], 0).sum()
        for i, js in enumerate(targets)
        for j in js
    )


@pytest.mark.parametrize("copies", [0, 5])
@pytest.mark.parametrize("targets", ["input", "learned"])
@pytest.mark.parametrize(
    ("k", "mu", "width", "penalty"), [(1, 0.5, None, 0), (3, 0.2, None, "auto"), (2, 0.7, 2, 0)]
)
def test_energy_is_what_the_loss_gains(k, mu, width, penalty, targets, copies):
    X, y, queries = blobs()
    X, y = np.r_[X, X[:copies]], np.r_[y, y[:copies]]
    model = EnergyClassifier(LMNN(k, mu, width, penalty=penalty), targets=targets).fit(X, y)
    L = model.lmnn_.components_
    units = model.lmnn_.scale_
    space = L.T if targets == "learned" else np.diag(units)
    old = [nearest(X * units, y, X[i] * units, y[i], k, but=i) for i in range(len(X))]
    joined = [
        [
            equation_4(
                np.r_[X, [x]] @ L.T,
                np.r_[y, c],
                [*old, nearest(X @ space, y, x @ space, c, k)],
                mu,
            )
            for c in range(3)
        ]
        for x in queries
    ]
    gain = np.array(joined) - equation_4(X @ L.T, y, old, mu)
    assert_allclose(-model.decision_function(queries), gain, rtol=1e-8)
    assert_array_equal(model.predict(queries), gain.argmin(axis=1))


@pytest.mark.parametrize(("margin", "expected"), [(1, [4.5, 4.5]), (0, [4.25, 3.5])])
def test_a_worked_example(margin, expected):
    # Classes {0, 1} and {2.5, 4.5}, and the query 1.5: its distances are 2.25, 0.25, 1 and 9.
    # Class 0: pull 0.25, push margin + 0.25 - 1, and it invades 2.5's radius of 5 by 4.
    # Class 1: pull 1, push margin + 1 - 0.25, and it invades 1's radius of 2 by 1.75.
    problem = make_problem(np.array([[0], [1], [2.5], [4.5]]), np.array([0, 0, 1, 1]), k=1)
    [(E, winner)] = energies(problem, np.eye(1), np.array([[1.5]]), 1, margin=margin)
    assert_allclose(2 * E, [expected])
    assert winner == [np.argmin(expected)]


def test_a_class_of_one_row_gains_nothing_by_having_fewer_targets():
    X, y = np.array([[-10.0], [-10], [-10], [10]]), np.array([0, 0, 0, 1])
    queries = np.array([[-0.5], [0.5]])
    [(_, winner)] = energies(make_problem(X, y, mu=0.01), np.eye(1), queries, 3)
    assert_array_equal(winner, [0, 1])


def test_ties_do_not_follow_the_order_of_rows_or_the_names_of_labels():
    rng = np.random.default_rng(0)
    X = np.indices((4, 4, 4)).reshape(3, -1).T.astype(float)
    y, order, names = rng.integers(3, size=64), rng.permutation(64), np.array([2, 0, 1])
    [(E, _)] = energies(make_problem(X, y), np.eye(3), X + 0.5, 3)
    [(other, _)] = energies(make_problem(X[order], names[y[order]]), np.eye(3), X + 0.5, 3)
    assert_allclose(other[:, names], E)


@pytest.mark.parametrize("y", [[0, 0, 1, 1], [1, 1, 0, 0]])
def test_equal_energies_go_to_the_nearest_row(y):
    X = np.array([[1.0, 0], [7, 0], [-5, 0], [0, 5]])  # 1 + 49 = 25 + 25
    problem = make_problem(X, np.array(y), k=2, mu=0.0)
    [(E, winner)] = energies(problem, np.eye(2), np.zeros((1, 2)), 2)
    assert_allclose(E, [[50, 50]])
    assert winner == [y[0]]


def test_blocks_of_queries_and_an_offset_change_nothing(monkeypatch):
    X, y, _ = blobs()
    queries, problem = blobs((40, 40), seed=1)[0], make_problem(X, y)
    [(whole, _)] = energies(problem, np.eye(3), queries, 3)
    monkeypatch.setattr(distances, "_BLOCK_SIZE", 1)
    parts = [E for E, _ in energies(make_problem(X + 1e9, y), np.eye(3), queries + 1e9, 3)]
    assert len(parts) > 1
    assert_allclose(np.vstack(parts), whole, rtol=1e-4)


def test_a_table_keeps_its_labels_and_is_matched_by_name():
    X, y, queries = blobs()
    table, new = (pd.DataFrame(rows, columns=list("abc")) for rows in (X, queries))
    words = np.array(["x", "y", "z"])
    expected = words[EnergyClassifier().fit(X, y).predict(queries)]
    model = EnergyClassifier().fit(table, words[y])
    assert_array_equal(model.predict(new[list("cab")]), expected)
    with pytest.raises(ValueError, match="'b' has gaps"):
        model.predict(new.assign(b=np.nan))


@pytest.mark.parametrize("relabel", [lambda y: pd.cut(y, 3), lambda y: y.astype(object)])
def test_score_takes_the_labels_that_fit_took(relabel):
    X, y, _ = blobs()
    expected = np.mean(EnergyClassifier().fit(X, y).predict(X) == y)
    assert EnergyClassifier().fit(X, relabel(y)).score(X, relabel(y)) == expected


def test_a_search_reaches_the_metrics_settings():
    X, y, _ = blobs()
    search = GridSearchCV(EnergyClassifier(LMNN()), {"lmnn__n_neighbors": [2]}, cv=2).fit(X, y)
    assert search.best_estimator_.lmnn_.n_neighbors == 2


@pytest.mark.parametrize(
    "bad", [{"targets": "both"}, {"margin": -1}, {"margin": np.nan}, {"lmnn": 3}], ids=str
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises((ValueError, TypeError), match=next(iter(bad))):
        EnergyClassifier(**bad).fit(*blobs()[:2])


def test_scikit_learns_checks():
    check_estimator(EnergyClassifier(), on_skip=None)


@pytest.mark.parametrize("placeholder", [99, 9999, 999999999])
@pytest.mark.parametrize("cells", [(0, 0), (30, slice(None)), ([0, 1, 60], 2)])
def test_a_placeholder_does_not_decide_the_answers(placeholder, cells):
    X, y = load_iris(return_X_y=True)
    past = X[::2].copy()
    past[cells] = placeholder
    assert EnergyClassifier().fit(past, y[::2]).score(X[1::2], y[1::2]) > 0.9
