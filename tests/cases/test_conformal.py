"""Conformal sets and intervals: worked examples, and then tables as they really come."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kdml
from kdml._cases.model.calibrating import Placed, answer_as_new
from kdml._cases.model.conformal import calibrate, within_threshold
from kdml._cases.model.vote import Vote

TENTHS = np.arange(1, 10) / 10


def test_the_threshold_of_a_worked_example():
    calibration = calibrate(np.zeros(9, int), TENTHS[:, None])  # the true class's nine shares
    assert calibration.threshold(0.8) == pytest.approx(0.8)  # the 8th of 9 + 1
    assert calibration.threshold(0.81) == pytest.approx(0.9)
    assert calibration.threshold(0.95) == np.inf


def test_a_heavy_row_counts_as_often_as_its_weight_says():
    # The best score has 5 of the 9 units of weight, and each other has a half. 8 are needed.
    calibration = calibrate(np.zeros(9, int), TENTHS[:, None], weights=np.r_[np.ones(8), 10])
    assert calibration.threshold(0.8) == pytest.approx(0.7)


def test_each_class_is_held_to_its_own_scores_if_it_has_a_few():
    truth = np.repeat([0, 1, 2, 3], [90, 9, 5, 1])
    own_share = np.r_[np.full(90, 0.9), TENTHS / 2, np.full(5, 0.25), 0.0]
    calibration = calibrate(truth, np.eye(4)[truth] * own_share[:, None])
    assert_allclose(calibration.thresholds(0.8, 5), [0.1, 0.9, 0.75, 0.1, 0.1])
    # Nine and five scores cannot promise 95%. They give their worst, or the common threshold.
    assert_allclose(calibration.thresholds(0.95, 5), [0.1, 0.95, 0.8, 0.8, 0.8])
    assert within_threshold(np.array([0.3, 0.29]), np.array(0.7 - 1e-12)).tolist() == [True, False]


def test_oversampling_a_class_does_not_change_its_threshold():
    truth = np.repeat([0, 1], 9)
    shares = np.eye(2)[truth] * np.tile(TENTHS, 2)[:, None]
    calibration = calibrate(truth, shares, weights=np.repeat([10.0, 1], 9))
    assert_allclose(calibration.thresholds(0.8, 2), [0.8, 0.8])


def test_an_error_is_scored_by_the_spread_of_its_cases():
    calibration = calibrate(np.array([3.0, -6, 0]), np.zeros(3), spread=np.array([1.0, 4, 7]))
    assert calibration.spread_floor == 1  # a quarter of the median
    assert_allclose(calibration.scores, [0, 6 / 5, 3 / 2])


def test_a_row_hears_from_no_voter_of_its_own_group():
    groups = np.arange(24) % 12
    everyone = Placed(np.arange(24), groups[:, None] * 1.0, np.zeros(24))
    asked = everyone.take(np.array([7, 0, 5, 11, 2, 3, 8]))
    found = answer_as_new(Vote(4, np.ones(12)), None, groups, groups, asked, everyone)
    assert_array_equal(found.truth, asked.rows)
    assert_array_equal(found.answers[np.arange(7), found.truth], 0)
    assert_array_equal(np.abs(found.answers.argmax(axis=1) - found.truth), 1)


def rows(n, seed):
    """Return columns of which `a` and `twin` nearly agree, and a standard normal noise."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n, 7)), columns=["a", "twin", *"bcdef"])
    X["twin"] = X["a"] + X["twin"] / 5
    return X.assign(town=random.choice(["York", "Bath"], n)), random.normal(size=n)


def amounts_of(X, noise):
    return (
        4 * (X["a"] + X["twin"]) + 10 * (X["town"] == "York") + 2 * X[[*"bcde"]].sum(axis=1) + noise
    )


X, NOISE = rows(300, 0)
NEW, NEW_NOISE = rows(600, 1)


def held_and_width(model, new, truth):
    low, high = model.predict_interval(new).T
    return np.mean((low <= truth) & (truth <= high)), np.median(high - low)


@pytest.fixture(scope="module")
def regressor():
    return kdml.KDMLRegressor(random_state=0).fit(X, amounts_of(X, NOISE))


@pytest.mark.filterwarnings("ignore::kdml.TableWarning")
@pytest.mark.parametrize(
    ("blanks", "widest"),
    [
        ({"a": np.nan}, 20),
        ({"a": np.nan, "twin": np.nan}, 35),
        ({"town": "Leeds"}, 16),
        (dict.fromkeys("bcde", np.nan), 18),
        ({"f": np.nan}, 4),
    ],
)
def test_intervals_hold_rows_with_blanks(regressor, blanks, widest):
    held, width = held_and_width(regressor, NEW.assign(**blanks), amounts_of(NEW, NEW_NOISE))
    assert held > 0.83
    assert width < widest


def test_an_interval_depends_on_no_other_row_and_survives_storage(regressor):
    gappy = NEW[:12].mask(np.random.default_rng(0).random((12, 8)) < 0.2)
    loaded = pickle.loads(pickle.dumps(regressor))
    singly = [loaded.predict_interval(gappy[[row == k for k in range(12)]]) for row in range(12)]
    assert_allclose(regressor.predict_interval(gappy), np.concatenate(singly))
    assert (np.diff(loaded.predict_interval(gappy, 0.5)) < np.diff(np.concatenate(singly))).all()


@pytest.mark.filterwarnings("ignore::kdml.TableWarning")
def test_gaps_in_training_widen_only_the_rows_that_have_them():
    gappy = X[["b", "c"]].assign(b=X["b"].where(X.index % 4 > 0))
    model = kdml.KDMLRegressor(random_state=0).fit(gappy, 8 * X["b"] + NOISE)
    truth = 8 * NEW["b"] + NEW_NOISE
    held, width = held_and_width(model, NEW[["b", "c"]], truth)
    assert held > 0.83
    assert width < 6  # the noise needs 3.3
    assert held_and_width(model, NEW[["b", "c"]].assign(b=np.nan), truth)[0] > 0.83


def test_a_gap_that_means_something_widens_nothing():
    has_garage = X.index % 3 > 0
    table = X[["b", "c"]].assign(b=X["b"].where(has_garage))
    model = kdml.KDMLRegressor(random_state=0).fit(table, (8 * table["b"]).fillna(-30) + NOISE)
    assert np.diff(model.predict_interval(table[:1])) < 6


@pytest.mark.filterwarnings("ignore::kdml.TableWarning")
def test_sets_hold_every_class_with_a_blank_or_without():
    def grade(X, noise):  # a tenth of the rows are of class 0
        return np.digitize(X["b"] + noise / 2, [-1.4, 0.3])

    model = kdml.KDMLClassifier(random_state=0).fit(X[["b", "c"]], grade(X, NOISE))
    loaded = pickle.loads(pickle.dumps(model))
    truth = grade(NEW, NEW_NOISE)
    for new, largest in [(NEW[["b", "c"]], 1.8), (NEW[["b", "c"]].assign(b=np.nan), 3)]:
        sets = model.predict_set(new)
        assert min(sets[truth == code, code].mean() for code in range(3)) > 0.75  # of few rows
        assert sets.sum(axis=1).mean() <= largest
        assert_array_equal(loaded.predict_set(new), sets)
    assert model.predict_set(NEW[["b", "c"]], 0.3).any(axis=1).all()


def sales(n, first, last, rise):
    random = np.random.default_rng(abs(first))
    day = random.integers(first, last, n)
    X = pd.DataFrame({"day": day, "area": random.uniform(50, 150, n)})
    return X, 100 + 0.3 * X["area"] + rise(day) + random.normal(0, 5, n)


def as_dates(X):
    return X.assign(day=pd.Timestamp("2022-01-01") + pd.to_timedelta(X["day"], "D"))


@pytest.mark.filterwarnings("ignore::kdml.TableWarning")
@pytest.mark.parametrize(
    ("rise", "spell", "later", "widest"),
    [
        pytest.param(lambda day: day / 10, as_dates, (730, 912), 25, id="steady"),
        pytest.param(lambda day: day / 10, as_dates, (-182, 0), 25, id="backward"),
        pytest.param(lambda day: -day / 10, lambda X: X // 30, (730, 912), 35, id="month numbers"),
        pytest.param(lambda day: 0 * day, as_dates, (730, 912), 25, id="none"),
        pytest.param(lambda day: day**2 / 7000, as_dates, (730, 912), 50, id="speeding up"),
        pytest.param(lambda day: 15 * np.cos(day / 58), as_dates, (730, 912), 80, id="seasons"),
    ],
)
def test_intervals_hold_the_next_half_year(rise, spell, later, widest):
    past, amounts = sales(250, 0, 730, rise)
    model = kdml.KDMLRegressor(random_state=0).fit(spell(past), amounts)
    new, truth = sales(400, *later, rise)
    held, width = held_and_width(pickle.loads(pickle.dumps(model)), spell(new), truth)
    assert held > 0.8
    assert width < widest
    at_half = np.median(np.diff(model.predict_interval(spell(new), 0.5)))
    assert at_half / width == pytest.approx(0.41, abs=0.1)  # as for a normal error
    lines = model.why(spell(new)[:1])
    assert_allclose(lines["effect"].sum() + lines["base"][0], model.predict(spell(new)[:1]))
