"""What the classifier answers, and what its parameters do."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from kdml import KDMLClassifier, TableWarning


def fit(X, y, **options):
    return KDMLClassifier(random_state=0, **options).fit(X, y)


def blobs(n, columns=3, classes=3, apart=1.5):
    random, y = np.random.default_rng(0), np.arange(n) % classes
    return apart * random.normal(size=(classes, columns))[y] + random.normal(size=(n, columns)), y


X, y = blobs(90)


@pytest.mark.parametrize("classes", [3, 20])
def test_the_answer_is_a_vote_of_training_rows_under_one_distance(classes):
    Z, codes = blobs(900, classes=classes)
    model = fit(Z[:600], codes[:600], max_samples=300)
    D = cdist(model.transform(Z[600:]), model.transform(Z[:600]))
    W = (1 + 2 * D**2 / model.vote_.tail) ** -model.vote_.tail
    shares = W / W.sum(axis=1, keepdims=True) @ np.eye(classes)[codes[:600]]
    assert_allclose(model.predict_proba(Z[600:]), (600 * shares + 1 / classes) / 601, atol=1e-10)


def test_one_thread_and_two_give_the_same_bits():
    Z, codes = blobs(5000, apart=0.7)
    answers = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            answers.append(fit(Z[:3000], codes[:3000], max_samples=1000).predict_proba(Z))
    assert_array_equal(*answers)


def test_a_cap_of_all_the_rows_or_more_changes_nothing():
    whole = fit(X, y)
    assert whole.n_samples_metric_ == 90
    assert_array_equal(fit(X, y, max_samples=10**6).predict_proba(X), whole.predict_proba(X))


def test_a_large_max_samples_is_a_cap_too_and_none_is_not(monkeypatch):
    class SeenError(Exception):
        pass

    def count_rows(table, strata, fold, *others):
        raise SeenError(len(fold.train))

    monkeypatch.setattr("kdml._cases.learning.learning.FoldModel", count_rows)
    for max_samples, in_a_fold in [(None, 8400), (10_000, 2000)]:
        with pytest.raises(SeenError, match=str(in_a_fold)):
            fit(*blobs(10_500, columns=2), max_samples=max_samples)


@pytest.mark.parametrize("value", [lambda r: r.choice(["x"], 400), lambda r: r.normal(size=400)])
def test_a_gap_can_tell_the_class(value):
    random = np.random.default_rng(0)
    codes = random.integers(2, size=400)
    table = pd.DataFrame({"age": random.normal(size=400), "filled": value(random)})
    table["filled"] = table["filled"].where(codes == 1)
    with warnings.catch_warnings(action="ignore", category=TableWarning):
        assert fit(table[:200], codes[:200]).score(table[200:], codes[200:]) > 0.98


def test_a_sample_learns_the_distance_and_every_row_votes():
    Z = np.random.default_rng(0).random((4000, 2))
    board = (6 * Z).astype(int).sum(axis=1) % 2  # too fine for 60 rows to show
    model = fit(Z[:3500], board[:3500], max_samples=300)
    assert 250 < model.n_samples_metric_ <= 300
    assert model.similar(Z[3400:3500], k=1)["distance"].max() < 1e-5
    assert model.score(Z[3500:], board[3500:]) > 0.85


def test_a_wide_table_is_embedded_in_fewer_dimensions():
    Z, codes = blobs(200, columns=100, apart=0.5)
    model = fit(Z[:100], codes[:100])
    assert model.transform(Z).shape[1] <= 64
    assert model.score(Z[100:], codes[100:]) > 0.9


def test_random_labels_give_no_confidence():
    random = np.random.default_rng(0)
    P = fit(random.normal(size=(300, 8)), np.arange(300) % 2).predict_proba(
        random.normal(size=(300, 8))
    )
    assert np.abs(P - 0.5).mean() < 0.08


def test_a_draw_goes_to_the_class_with_the_nearer_row():
    for names in (np.array(["a", "b"]), np.array(["b", "a"])):
        rows, labels, row = X[y < 2], names[y[y < 2]], X[[0]] + 0.01
        shares = fit(rows, labels).predict_proba(row)[0]
        model = fit(rows, labels, class_weight=dict(zip("ab", 1 / shares, strict=True)))
        assert_allclose(model.predict_proba(row), 0.5)
        assert model.predict(row) == names[0]


def test_class_weights_multiply_the_votes():
    P = fit(X, y).predict_proba(X) * [1, 5, 0]
    weighted = fit(X, y, class_weight={1: 5, 2: 0}).predict_proba(X)
    assert_allclose(weighted, P / P.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_weight": "even"}, "None, 'balanced' or a dict"),
        ({"class_weight": {"1": 2}}, "lists '1', but the classes are 0, 1, 2"),
        ({"class_weight": {1: -2}}, r"class_weight\[1\] should be a number of 0 or more"),
        ({"class_weight": dict.fromkeys(range(3), 0)}, "every class 0"),
        ({"max_samples": 0.5}, "max_samples should be a whole number"),
    ],
)
def test_a_refused_fit_leaves_the_model_as_it_was(options, message):
    model = fit(X[:30], y[:30])
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X[:, :2], y)
    assert_array_equal(model.predict_proba(X), before)


def test_sizes_past_the_limits_are_refused():
    with pytest.raises(ValueError, match="up to 5,000 columns; got 5,001"):
        fit(np.zeros((3, 5001)), [0, 1, 1])
    with pytest.raises(ValueError, match="up to 1,000 classes; got 1,001"):
        fit(np.arange(1001)[:, None] / 7, np.arange(1001))


def test_progress_is_shown_on_request_only(capsys):
    fit(X, y)
    assert capsys.readouterr().err == ""
    fit(X, y, verbose=True)
    assert "100%" in capsys.readouterr().err
