"""`add` of rows in another unit or beyond the range, and what `remove` leaves in a file."""

import pickle
import zipfile
from copy import copy
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import kdml
from tests import loans

pytestmark = pytest.mark.filterwarnings("ignore:.*(far outside|not seen in|far from all)")


def sales(n, first=0, areas=(50, 150), days=(0, 365), town=None):
    """Return houses and their prices, which have a noise of 8,000."""
    random = np.random.default_rng(first)
    day = random.integers(*days, n)
    X = pd.DataFrame(
        {
            "area": random.uniform(*areas, n).round(2),
            "garden": random.uniform(100, 300, n).round(2),  # it has no effect
            "sold": pd.Timestamp("2021-01-01") + pd.to_timedelta(day, "D"),
            "town": town or random.choice(["Bath", "York"], n),
        },
        index=range(first, first + n),
    )
    y = 50_000 + 2000 * X["area"] + 100 * day + 8000 * random.normal(size=n)
    return X, y.round(2) * (4 if town == "Monaco" else 1)


PAST, PRICES = sales(200)
MORE, MORE_PRICES = sales(40, 200)
LATER, LATER_PRICES = sales(40, 200, days=(700, 1000))


@cache
def _model():
    return kdml.KDMLRegressor(random_state=0).fit(PAST, PRICES)


def model():
    return copy(_model())


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (MORE, MORE_PRICES / 1000, r"amounts .* (990|1,000) times smaller"),
        (MORE, MORE_PRICES * 100, r"amounts .* (99|100) times larger"),
        (MORE, MORE_PRICES / 2.2, "amounts"),
        (MORE[:1], MORE_PRICES[:1] / 1000, r"amounts in row\(s\) 200 are"),
        (MORE, MORE_PRICES.where(MORE.index % 2 == 0, MORE_PRICES / 12), r"row\(s\) 201, 203"),
        (LATER, LATER_PRICES / 12, "amounts"),
        (MORE.assign(area=MORE["area"] * 10.76), MORE_PRICES, "'area'"),
        (MORE.assign(area=MORE["area"] * 3.3), MORE_PRICES, "'area'"),
        (MORE.assign(area=MORE["area"] * 1000)[:1], MORE_PRICES[:1], "'area'"),
        (MORE.assign(garden=MORE["garden"] / 10_000), MORE_PRICES, "'garden'"),
    ],
)
def test_rows_in_another_unit_are_refused(X, y, message):
    regressor = model()
    with pytest.raises(ValueError, match=f"{message}.*another unit"):
        regressor.add(X, y)
    assert len(regressor.cases_) == len(PAST)


def test_a_column_that_passes_near_zero_is_refused_in_a_larger_unit():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"age": random.uniform(0, 80, 230), "area": random.uniform(40, 200, 230)})
    y = 2 * X["area"] - X["age"] + 100 + random.normal(0, 5, 230)
    regressor = kdml.KDMLRegressor(random_state=0).fit(X[:200], y[:200])
    with pytest.raises(ValueError, match=r"'age'.*another unit"):
        regressor.add(X.assign(age=12 * X["age"])[200:], y[200:])


def test_one_value_near_zero_is_no_other_unit():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"signed": random.normal(size=60), "share": random.random(60)})
    regressor = kdml.KDMLRegressor(random_state=0).fit(X, X["signed"] + X["share"] - 0.5)
    regressor.add({"signed": 1e-5, "share": 1e-5}, -0.5).add({"signed": 0.1, "share": 0.4}, 1e-6)
    assert len(regressor.cases_) == 62


def test_a_classifier_refuses_a_column_in_another_unit():
    new = loans.NEW[:40]
    with pytest.raises(ValueError, match="'income'.*another unit"):
        loans.fitted("classes").add(
            new.assign(income=new["income"] / 1000), loans.NEW_Y["classes"][:40]
        )


@pytest.mark.parametrize("task", loans.TASKS)
def test_ordinary_rows_are_taken_in_any_batch_and_move_no_case(task):
    y = loans.NEW_Y[task]
    extremes = [y.sort_values().index[part] for part in (slice(30), slice(-30, None))]
    richest = loans.NEW["income"].nlargest(30).index
    for labels in (*extremes, richest, y.index[:300], *y.index.to_numpy()[:10, None]):
        grown = loans.fitted(task).add(loans.NEW.loc[labels], y[labels])
        assert len(grown.cases_) == len(loans.X) + len(labels)
        assert grown.space_.components is loans.fitted(task).space_.components


@pytest.mark.parametrize(
    ("segment", "batch_size", "error"),
    [
        pytest.param({"days": (700, 1000)}, 60, 0.05, id="later"),
        pytest.param({"areas": (1000, 1500)}, 60, 0.05, id="mansions"),
        pytest.param({"town": "Monaco"}, 4, 0.15, id="a dear town, a few at a time"),
    ],
)
def test_rows_that_really_differ_are_found_and_used(segment, batch_size, error):
    X, y = sales(60, 200, **segment)
    regressor = model()
    for start in range(0, len(X), batch_size):
        regressor.add(X[start : start + batch_size], y[start : start + batch_size])
    new, truth = sales(30, 500, **segment)
    assert np.abs(regressor.predict(new) / truth - 1).mean() < error
    assert regressor.similar(new, k=1)["case"].isin(X.index).mean() > 0.9
    assert regressor.cases_.index.tolist() == [*PAST.index, *X.index]


def stored_bytes(estimator, path):
    estimator.save(path)
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist())) + pickle.dumps(estimator)


def traces(values, stored):
    forms = {value: (np.float64(value).tobytes(), str(value).encode()) for value in values}
    return [value for value in values if any(form in stored for form in forms[value])]


def test_no_value_of_a_removed_case_stays_and_no_other_case_moves(tmp_path):
    leaving = PAST.index[(PAST.index % 2 == 0) | PAST["area"].rank().isin([1, len(PAST)])]
    staying = PAST.drop(leaving)
    cells = PAST.assign(price=PRICES).select_dtypes("number")
    own = set(cells.loc[leaving].stack()) - set(cells.drop(leaving).stack())
    own = sorted(value for value in own if round(value, 1) != value)
    assert traces(own, stored_bytes(model(), tmp_path / "before")) == own

    regressor = model().remove(leaving)
    assert traces(own, stored_bytes(regressor, tmp_path / "after")) == []
    assert np.mean(regressor.vote_.amount_range) != pytest.approx(PRICES.median(), abs=1)
    loaded = kdml.load(tmp_path / "after")
    assert_allclose(loaded.transform(staying), model().transform(staying), atol=1e-9)
    assert_allclose(loaded.casebook_.residuals, model().casebook_.residuals[staying.index])


def test_removing_and_adding_the_same_cases_changes_no_answer():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(100, 2)))
    y = X[0] + random.normal(size=100) > 0
    first = kdml.KDMLClassifier(random_state=0).fit(X, y)
    fewer = copy(first).remove(X.index[:30])
    assert_allclose(fewer.transform(X), first.transform(X), atol=1e-9)
    assert_allclose(fewer.add(X[:30], y[:30]).predict_proba(X), first.predict_proba(X), atol=1e-9)


def test_a_model_of_release_1_forgets_too(tmp_path):
    classifier = kdml.load(Path(__file__).parents[1] / "fixtures" / "format1.kdml")
    x = classifier.cases_.select_dtypes(float).iloc[:, 0]
    leaving = x.index[x == x.max()]
    assert traces([x.max()], stored_bytes(classifier, tmp_path / "before"))
    stored = stored_bytes(classifier.remove(leaving), tmp_path / "after")
    assert np.float64(x.max()).tobytes() not in stored


@pytest.mark.filterwarnings("ignore:.*gives the target exactly")
def test_a_tick_box_outlives_its_cases_but_a_note_does_not(tmp_path):
    is_dear = PRICES[:60] > PRICES.median()
    X = PAST[:60].assign(signed=np.where(is_dear, "x", None), note=None, debt=np.nan)
    X.loc[0, "note"] = "divorcing"
    X.loc[[0, 1], "debt"] = [1234.56, 6543.21]
    first = kdml.KDMLClassifier(random_state=0).fit(X, is_dear)
    boxes = X[["signed"]].assign(age=np.arange(60) % 7)
    ticked = kdml.KDMLClassifier(random_state=0).fit(boxes, is_dear)
    for labels in (X.index[is_dear], X.index[~is_dear]):
        again = copy(ticked).remove(labels).add(boxes.loc[labels], is_dear[labels])
        assert_allclose(again.predict_proba(boxes), ticked.predict_proba(boxes), atol=1e-9)
    stored = stored_bytes(first.remove([0, 1]), tmp_path / "model")
    assert b"divorcing" not in stored and traces([1234.56, 6543.21], stored) == []
    assert len(kdml.load(tmp_path / "model").predict(X)) == len(X)


@pytest.mark.filterwarnings("error:.*(far outside|not seen in)")
def test_a_column_that_was_left_out_plays_no_part(tmp_path):
    with pytest.warns(kdml.TableWarning, match="left out"):
        regressor = kdml.KDMLRegressor(random_state=0)
        regressor.fit(PAST[:60].assign(row=range(60), price=PRICES), PRICES[:60])
    regressor.add(MORE.assign(row=10**6 + MORE.index), MORE_PRICES).save(tmp_path / "model")
    loaded = kdml.load(tmp_path / "model")
    new = PAST[60:80]
    numbered = new.assign(row=10**7, price=1.0)
    assert_allclose(loaded.predict(numbered), regressor.predict(new))
    assert loaded.unusual(numbered).equals(regressor.unusual(new))
    effects = loaded.why(numbered).query("column in ['row', 'price']")["effect"]
    assert not effects.any()
    with pytest.raises(ValueError, match="calls the target 'outcome'"):
        loaded.similar(new, where="cost < 5")
    with pytest.raises(ValueError, match="'row' was left out"):
        loaded.similar(new, where="row < 5")
