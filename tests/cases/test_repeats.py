"""Which rows count as repeats, and that they never flatter a calibration or a score."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import kdml
from kdml._cases.model import blanks
from kdml._cases.model.repeats import find_repeats

RANDOM = np.random.default_rng(0)
OWNER = RANDOM.permutation(np.repeat(np.arange(80), 3))  # of each of 240 rows
NOISE = RANDOM.normal(size=(240, 5))
AMOUNTS = RANDOM.normal(size=80)[OWNER]
COPIES = RANDOM.normal(size=(80, 5))[OWNER]


def repeats_of(table, labels=None, outcomes=AMOUNTS):
    labels = pd.RangeIndex(len(table)) if labels is None else labels
    return find_repeats(table.astype(float), np.zeros(table.shape[1], bool), labels, outcomes)


@pytest.mark.parametrize(
    ("table", "labels"),
    [
        pytest.param(COPIES, None, id="copies"),
        pytest.param(COPIES + NOISE / 100, None, id="near copies"),
        pytest.param(np.c_[COPIES, np.arange(240)], None, id="copies with new IDs"),
        pytest.param(RANDOM.integers(4, size=(80, 10))[OWNER], None, id="coarse copies"),
        pytest.param(np.c_[COPIES[:, :3].round(2), NOISE], None, id="traits"),
        pytest.param(NOISE, pd.Index(OWNER).astype(str), id="labels"),
        pytest.param(NOISE, pd.MultiIndex.from_arrays([np.arange(240) % 30, OWNER]), id="levels"),
    ],
)
def test_each_sign_finds_the_customers(table, labels):
    groups, dominate = repeats_of(table, labels)
    assert_array_equal(pd.factorize(groups)[0], pd.factorize(OWNER)[0])
    assert dominate


@pytest.mark.parametrize(
    ("table", "labels"),
    [
        pytest.param(NOISE, None, id="independent rows"),
        pytest.param(NOISE[:, :2], None, id="two columns"),
        pytest.param(RANDOM.integers(3, size=(240, 4)), None, id="equal by chance"),
        pytest.param((NOISE[:, :1] + NOISE / 8).round(1), None, id="columns that rise together"),
        pytest.param(NOISE, pd.Index(OWNER % 4), id="regions as labels"),
        pytest.param(NOISE, pd.Index([np.nan] * 20 + list(range(220))), id="missing labels"),
    ],
)
def test_what_makes_no_group(table, labels):
    assert repeats_of(table, labels).groups is None


def test_labels_that_are_the_classes_make_no_group():
    assert repeats_of(NOISE, pd.Index(OWNER), outcomes=OWNER).groups is None


def test_a_few_copies_do_not_dominate():
    groups, dominate = repeats_of(np.r_[NOISE[:200], NOISE[:40]], outcomes=np.r_[:200.0, :40.0])
    assert_array_equal(groups[200:], groups[:40])
    assert not dominate


def visits(n_visits, seed, weight_of_visit=0):
    """Return customers' visits, and amounts in which each has a habit that no column shows."""
    random = np.random.default_rng(seed)
    customer = np.repeat(np.arange(len(n_visits)), n_visits)
    *traits, habit = random.normal(size=(4, len(n_visits)))[:, customer].round(3)
    basket = random.normal(size=len(customer))
    X = pd.DataFrame(np.transpose([*traits, basket]), columns=["age", "pay", "years", "basket"])
    return X, traits[0] + habit + weight_of_visit * basket


@pytest.mark.parametrize(
    ("n_visits", "weight_of_visit"),
    [([4] * 60, 0), ([4] * 60, 4), ([1] * 100 + [6] * 25, 0)],
    ids=["all return", "visits differ", "some return"],
)
def test_intervals_hold_new_customers(n_visits, weight_of_visit):
    model = kdml.KDMLRegressor(random_state=0).fit(*visits(n_visits, 0, weight_of_visit))
    new, truth = visits([1] * 500, 1, weight_of_visit)
    low, high = model.predict_interval(new).T
    assert np.mean((low <= truth) & (truth <= high)) > 0.83
    assert np.median(high - low) < 5  # the habits alone need 3.3


def test_a_case_that_is_given_a_blank_hears_from_none_of_its_repeats(monkeypatch):
    X, amounts = visits([2] * 30, 0)
    model = kdml.KDMLRegressor(random_state=0).fit(X, amounts)
    spy = Mock(wraps=blanks.answer_as_new)
    monkeypatch.setattr(blanks, "answer_as_new", spy)
    model.predict_interval(X[:1].assign(age=np.nan))
    _, _, _, groups, _, _ = spy.call_args.args
    assert np.bincount(groups).tolist() == [2] * 30


def test_sets_importances_and_p_values_are_those_of_new_customers():
    X, amounts = visits([4] * 50, 0)
    model = kdml.KDMLClassifier(random_state=0).fit(X, amounts > 0)
    new, truth = visits([1] * 500, 1)
    assert model.predict_set(new)[np.arange(500), 1 * (truth > 0)].mean() > 0.83
    assert (model.unusual(new)["p_value"] < 0.05).mean() < 0.15
    assert model.column_importance()["importance"][["pay", "years"]].max() < 0.05


def test_evaluate_keeps_a_label_in_one_fold_and_counts_its_rows_as_one():
    X = pd.DataFrame(COPIES, index=OWNER)
    scores = kdml.evaluate(X, OWNER % 2, cv=2)
    assert scores.attrs["split"] == "repeats"
    assert (scores["error"] > 0.33).all()
    # Wilson's interval for 80 customers is 0.21 wide, and for 240 rows it would be 0.13.
    assert (scores["high"] - scores["low"]).between(0.19, 0.23).all()
