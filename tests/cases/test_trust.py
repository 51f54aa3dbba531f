"""When not to trust an answer: `unusual`, shifted batches, and conformal sets and intervals."""

import numpy as np
import pandas as pd
import pytest

import kdml
from tests.loans import NEW, NEW_Y, TASKS, X, Y, estimator, fitted


@pytest.mark.parametrize("task", TASKS[:2])
def test_about_one_ordinary_row_in_twenty_is_under_five_percent(task):
    found = fitted(task).unusual(NEW)
    assert found.index.equals(NEW.index)
    assert 0.025 < (found["p_value"] < 0.05).mean() < 0.075
    assert 0.42 < (found["p_value"] < 0.5).mean() < 0.58
    assert (found["columns"].map(len) > 0).equals(found["p_value"] < 0.05)


@pytest.mark.filterwarnings("ignore:.*far outside")
@pytest.mark.parametrize("n_cases", [60, 500])
@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("income", -500),
        ("income", 0),
        ("income", 36),  # in thousands
        ("income", 3.6e6),  # in cents
        ("height", 1.7),
        ("height", 260),
        ("height", 1e300),
        ("batch", 9000),  # constant in training, so the distance ignores it
    ],
)
def test_a_wild_value_is_under_one_percent_and_named(n_cases, column, value):
    model = estimator("classes").fit(X[:n_cases].assign(batch=7), Y["classes"][:n_cases])
    found = model.unusual(NEW[:4].assign(batch=7).assign(**{column: value}))
    assert (found["p_value"] < 0.01).all()
    assert {columns[0] for columns in found["columns"]} == {column}


def test_an_empty_row_is_unusual_even_where_gaps_are_common():
    gappy = X.astype(object).mask(np.random.default_rng(0).random(X.shape) < 0.3)
    found = estimator("classes").fit(gappy[:80], Y["classes"][:80]).unusual(dict.fromkeys(X))
    assert found["p_value"].item() < 0.01
    assert found["columns"].item() == list(X)


def test_ordinary_values_in_a_rare_combination():
    found = fitted("classes").unusual(NEW[:1].assign(height=185, **{"shoe size": 39}))
    assert found["p_value"].item() < 0.01
    assert set(found["columns"].item()) == {"height", "shoe size"}


def test_an_unseen_level_is_unusual_and_a_later_date_is_not():
    dated = X.assign(day=pd.date_range("2020-01-01", periods=len(X)))
    model = estimator("classes").fit(dated, Y["classes"])
    later = NEW[:200].assign(day=pd.Timestamp("2021-09-01"))
    assert (model.unusual(later)["p_value"] < 0.05).mean() < 0.1
    with pytest.warns(kdml.TableWarning, match="not seen"):
        found = model.unusual(later[:1].assign(region="west"))
    assert found["columns"].item() == ["region"]


@pytest.mark.parametrize("task", TASKS[:2])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"region": None}, "'region' is blank in all 50 rows"),
        ({"income": NEW["income"] / 1000}, "'income' is off its scale"),
        ({"height": NEW["height"] / 1.5 - 20}, "'height' (is off its scale|has .* far outside)"),
    ],
)
def test_a_shifted_batch_gets_one_warning(task, change, message):
    with pytest.warns(kdml.TableWarning, match=message) as caught:
        fitted(task).predict(NEW.assign(**change)[:50])
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
def test_a_gap_in_one_row_and_a_batch_of_high_incomes_get_none():
    model = fitted("classes")
    assert len(model.predict(NEW[:1].assign(income=None))) == 1
    assert set(model.predict(NEW.nlargest(20, "income"))) == {"repaid"}


@pytest.mark.parametrize("coverage", [0.7, 0.9])
@pytest.mark.parametrize("task", TASKS)
def test_sets_and_intervals_cover_what_was_asked(task, coverage):
    model = fitted(task)
    truth = NEW_Y[task].to_numpy()
    if task == "classes":
        is_covered = model.predict_set(NEW, coverage)[truth[:, None] == model.classes_]
        coverage = max(coverage, model.score(NEW, truth))  # since a set holds the prediction
    else:
        low, high = model.predict_interval(NEW, coverage).T
        is_covered = (low <= truth) & (truth <= high)
    assert is_covered.mean() == pytest.approx(coverage, abs=0.05)


def test_coverage_holds_where_there_is_only_noise_to_memorise():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(25, size=(1300, 20))).astype("category")
    labels = random.integers(4, size=1300)
    sets = estimator("classes").fit(table[:300], labels[:300]).predict_set(table[300:], 0.8)
    assert 0.73 < sets[np.arange(1000), labels[300:]].mean() < 0.9


def test_intervals_widen_where_the_cases_disagree():
    width = np.ptp(fitted("amounts").predict_interval(NEW), axis=1)
    assert width[~NEW["member"]].mean() > 1.3 * width[NEW["member"]].mean()


@pytest.mark.parametrize("coverage", [90, 0, 1, "0.9", np.nan])
def test_an_impossible_coverage(coverage):
    with pytest.raises(ValueError, match="coverage should be a share between 0 and 1"):
        fitted("classes").predict_set(NEW[:1], coverage)


def test_a_set_holds_the_prediction_and_only_grows_with_the_coverage():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(1600, 2)), columns=["a", "b"])
    labels = (table["a"] + 0.7 * random.normal(size=1600) > 1.5).astype(int)  # one class is rare
    model = estimator("classes").fit(table[:600], labels[:600])
    smaller = model.predict(table[600:])[:, None] == model.classes_
    for coverage in (0.3, 0.6, 0.8, 0.9, 0.97):
        sets = model.predict_set(table[600:], coverage)
        assert sets[smaller].all()
        smaller = sets
    assert smaller.sum() > len(smaller)
