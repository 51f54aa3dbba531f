"""`kdml.evaluate`."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn import config_context, metrics

import kdml
from kdml import KDMLClassifier, evaluate
from kdml._cases.evaluate import charts
from kdml._cases.evaluate.evaluation import assess

pytestmark = pytest.mark.filterwarnings("error")
random = np.random.default_rng(0)
y = np.repeat(["no", "yes"], [75, 25])
X = pd.DataFrame({"x": random.normal(size=100) + 6 * (y == "yes"), "z": random.normal(size=100)})


def test_a_worked_example():
    scores = evaluate(X, y, cv=2)
    majority = scores.loc["majority class"]
    assert list(scores) == ["error", "low", "high", "recall no", "recall yes", "log_loss", "auc"]
    entropy = -0.25 * np.log(0.25) - 0.75 * np.log(0.75)
    assert_allclose(majority[:5], [0.25, 0.1755, 0.3430, 1, 0], atol=1e-4)  # Wilson's: 25 of 100
    assert_allclose(majority[5:], [entropy, 0.5], atol=0.01)
    assert (scores["high"].drop("majority class") < majority["low"]).all()


def test_no_model_sees_the_rows_that_judge_it():
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(120, 10)))
    assert (evaluate(noise, np.arange(120) % 2, cv=2)["error"] > 0.33).all()


def test_an_untidy_table_with_a_lone_row_warns_once():
    table = X.assign(id=[f"P{row}" for row in X.index], empty=np.nan, z=X["z"].where(X["z"] > 0))
    with pytest.warns(UserWarning, match="'id' looks like an ID") as caught:
        scores = evaluate(table, np.r_[["rare"], y[1:]], cv=2, class_weight={"yes": 2})
    assert len(caught) == 1
    assert scores.loc["KDML", "recall rare"] == 0
    assert scores.loc["KDML", "error"] < 0.1


def test_a_long_table_is_sampled():
    assert evaluate(X, y, cv=2, max_rows=40).attrs == {"rows": 40, "folds": 2, "split": "random"}


@pytest.mark.parametrize("labels", ["aaaaab", "bbbbba"])
def test_a_fold_with_nothing_to_learn(labels):
    # Without the last row, one class and one value are left, and only that class can be answered.
    # With it, x tells the classes apart. So every model gets exactly the last row wrong.
    scores = evaluate(pd.DataFrame({"x": [1.0] * 5 + [2.0]}), list(labels), cv=6)
    assert_allclose(scores["error"], 1 / 6)
    assert_allclose(scores[f"recall {labels[0]}"], 1)


def test_a_fold_whose_columns_are_constant_answers_with_its_commonest_class():
    # The last row is judged by five that differ in class alone, four of them of its own class.
    scores = evaluate(pd.DataFrame({"x": [1.0] * 5 + [2.0]}), list("abbbbb"), cv=6)
    assert_allclose(scores["recall b"], 1)


@pytest.mark.parametrize("cv", [1, 101, 0.2])
def test_an_impossible_number_of_folds(cv):
    with pytest.raises(ValueError, match="cv should be a whole number from 2 to 100"):
        evaluate(X, y, cv=cv)


def test_a_fitted_classifier_gets_scikit_learns_scores():
    labels = np.array(list("abc"))[np.digitize(X["z"] + random.normal(size=100), [-0.5, 0.5])]
    model = KDMLClassifier(random_state=0).fit(X[::2], labels[::2])
    scores = evaluate(X[1::2], labels[1::2], model=model)
    P = model.predict_proba(X[1::2])
    expected = [
        1 - metrics.accuracy_score(labels[1::2], model.predict(X[1::2])),
        metrics.log_loss(labels[1::2], P),
        metrics.roc_auc_score(labels[1::2], P, multi_class="ovr"),
    ]
    assert_allclose(scores.loc["KDML", ["error", "log_loss", "auc"]], expected)
    assert scores.attrs == {"rows": 50, "folds": 1, "split": "test"}


def test_a_fitted_regressor_gets_scikit_learns_scores():
    amounts = X["x"] + X["z"] ** 2
    model = kdml.KDMLRegressor(random_state=0).fit(X[::2], amounts[::2])
    scores = evaluate(X[1::2], amounts[1::2], model=model)
    guesses = {"KDML": model.predict(X[1::2]), "mean": np.full(50, amounts[::2].mean())}
    for name, guess in guesses.items():
        rmse = metrics.root_mean_squared_error(amounts[1::2], guess)
        mae = metrics.mean_absolute_error(amounts[1::2], guess)
        assert_allclose(scores.loc[name, ["rmse", "mae"]], [rmse, mae])
        assert scores.loc[name, "low"] < rmse < scores.loc[name, "high"]


def test_fractions_are_amounts_and_whole_numbers_are_classes_unless_told():
    steps = (X["x"] > 3) + (X["z"] > 0).astype(int)
    assert "error" in evaluate(X, steps, cv=2)
    for scores in (evaluate(X, steps, cv=2, task="amounts"), evaluate(X, steps / 3, cv=2)):
        assert list(scores) == ["rmse", "low", "high", "mae"]
        assert scores.loc["KDML", "high"] < scores.loc["mean", "low"]


def test_groups_stop_a_person_from_being_recognised():
    people = pd.DataFrame(np.random.default_rng(2).normal(size=(40, 3))).add_prefix("trait")
    visits = people.loc[people.index.repeat(5)].rename_axis("person").reset_index()
    labels = visits["person"] % 2
    assert evaluate(visits, labels, cv=2, groups=visits.index).loc["KDML", "error"] < 0.2
    by_name = evaluate(visits, labels, cv=2, groups="person")
    assert by_name.loc["KDML", "error"] > 0.3
    by_values = evaluate(visits.drop(columns="person"), labels, cv=2, groups=visits["person"])
    pd.testing.assert_frame_equal(by_name, by_values)


def test_by_time_a_row_is_predicted_from_earlier_rows_alone():
    day = pd.Series(pd.date_range("2024-01-01", periods=3).repeat([40, 30, 30])).sample(
        frac=1, random_state=0, ignore_index=True
    )
    amounts = day.dt.day * 10.0 + X["z"] / 1000
    scores = evaluate(X, amounts, time=day, cv=5)
    assert scores.attrs == {"rows": 60, "folds": 2, "split": "time"}
    # The second day gets the first's mean, and the third the mean of both.
    assert_allclose(scores.loc["mean", "mae"], (10 + 30 - 100 / 7) / 2, atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "x", "time": "z"}, "got groups and time"),
        ({"groups": "X"}, "Did you mean 'x'"),
        ({"groups": [1, 2]}, "each of the 100 rows"),
        ({"groups": np.arange(100) % 3}, "5 folds need as many groups, and there are 3"),
        ({"time": X["z"].where(X.index != 7)}, "first at row position 7"),
        ({"time": y}, "dates or numbers"),
        ({"time": np.ones(100)}, "the same time"),
        ({"task": "prices"}, "task should be one of"),
        ({"model": "loans.kdml"}, "kdml.load"),
    ],
)
def test_a_split_that_cannot_be_made(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        evaluate(X, y, **options)


def test_neither_a_setting_nor_other_threads_change_the_scores():
    def under(output):
        with config_context(transform_output=output):
            return evaluate(X.assign(word=list("ab") * 50), y, cv=2)

    expected = under("default")
    filters = list(warnings.filters)
    with ThreadPoolExecutor(2) as pool:
        for scores in pool.map(under, ["pandas", "polars"]):
            pd.testing.assert_frame_equal(scores, expected)
    assert warnings.filters == filters


def test_the_charts_draw_the_held_out_answers():
    labels = X["z"] + np.random.default_rng(3).normal(size=100) > 0
    model = KDMLClassifier(random_state=0).fit(X[::5], labels[::5])
    assessment = assess(X, labels, model=model)
    sure = model.predict_proba(X).max(axis=1)
    is_right = (model.predict(X) == labels).to_numpy()[np.argsort(sure)]

    points = charts.plot_calibration(assessment, Figure().subplots()).lines[1]
    assert_allclose(points.get_xydata()[:, 0], np.sort(sure).reshape(5, 20).mean(axis=1))
    assert_allclose(points.get_xydata()[:, 1], is_right.reshape(5, 20).mean(axis=1))
    share, error = charts.plot_error_by_share(assessment, Figure().subplots()).lines[0].get_data()
    assert_allclose(error[share == 0.5], 1 - is_right[50:].mean())
    assert_allclose(error[-1], assessment.scores.loc["KDML", "error"])
