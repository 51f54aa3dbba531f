"""`why`, the filters of `similar`, the rest of the vote, and adjusted amounts."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import kdml
from tests.loans import NEW, NEW_Y, NOISE, TASKS, X, Y, answers, estimator, fitted

each_task = pytest.mark.parametrize("task", TASKS)
each_amount = pytest.mark.parametrize("task", TASKS[1:])


@each_task
def test_effects_add_up_to_the_answer_less_its_base(task):
    model = fitted(task)
    rows = pd.concat([NEW[:20], X[:2], NEW[20:21].assign(income=np.nan)])
    by_row = model.why(rows).groupby("row", sort=False)
    if task == "classes":
        answer = model.predict_proba(rows).max(axis=1)
        base = Y[task].value_counts(normalize=True)[model.predict(rows)]
    else:
        answer = model.predict(rows)
        base = Y[task].mean()
    assert_allclose(by_row["base"].first(), base)
    assert_allclose(by_row["effect"].sum(), answer - base, rtol=1e-6, atol=1e-6)


def test_effects_add_up_under_class_weights():
    labels = Y["classes"].where(X["height"] < 185, "tall")
    model = kdml.KDMLClassifier(random_state=0, class_weight={"late": 3, "tall": 0}).fit(X, labels)
    by_row = model.why(NEW[:40]).groupby("row", sort=False)
    total = by_row["effect"].sum() + by_row["base"].first()
    assert_allclose(total, model.predict_proba(NEW[:40]).max(axis=1), atol=1e-6)


@each_task
def test_why_names_the_planted_columns(task):
    lines = fitted(task).why(NEW[:200])
    size = lines["effect"].abs().groupby(lines["column"]).mean()
    assert size[NOISE].max() < 0.1 * size[["income", "member"]].min()


def test_an_effect_on_an_amount_is_the_planted_one():
    lines = fitted("amounts").why(NEW[:200]).query("column == 'income'")
    planted = 4 * (np.log(lines["value"].astype(float)) - np.log(X["income"]).mean())
    assert np.abs(lines["effect"] - planted).mean() < 0.15 * np.abs(planted).mean()


def test_two_columns_that_matter_only_together_share_the_effect():
    table = np.random.default_rng(0).uniform(-1, 1, (500, 5))
    model = estimator("classes").fit(table[:400], table[:400, 0] * table[:400, 1] > 0)
    effects = model.why(table[400:]).groupby("column")["effect"].mean()
    assert effects[["x0", "x1"]].min() > 0.15
    assert effects[["x2", "x3", "x4"]].abs().max() < 0.2 * effects[["x0", "x1"]].min()


@each_amount
def test_adjusted_amounts_make_the_prediction_and_split_by_column(task):
    model = fitted(task)
    cases = model.similar(NEW[:3], k=len(X))
    votes = (cases["weight"] * cases["adjusted"]).groupby(cases["row"], sort=False).sum()
    assert_allclose(votes, model.predict(NEW[:3]), rtol=1e-5, atol=1e-5)
    assert_allclose(cases["outcome"], Y[task][cases["case"]])

    lines = model.explain(NEW[:3], k=len(X))
    adjustments = lines.groupby(["row", "rank"], sort=False)["adjustment"].sum()
    assert_allclose(adjustments, cases["adjusted"] - cases["outcome"], atol=1e-7)
    assert_allclose(lines.query("value == case_value")["adjustment"], 0, atol=1e-9)


@each_amount
def test_importance_and_plots_for_amounts(task):
    model = fitted(task)
    for found in (model.column_importance(), model.column_importance(NEW[:300], NEW_Y[task][:300])):
        assert set(found.index[:2]) == {"income", "member"}
        assert found["importance"][NOISE].abs().max() < 0.05 * found["importance"].iloc[1]
    bars = model.plot_column("region", ax=Figure().subplots()).containers[0]
    assert_allclose(bars.datavalues, Y[task].groupby(X["region"]).mean())
    means = model.plot_column("income", ax=Figure().subplots()).lines[0].get_ydata()
    assert means[0] < Y[task].mean() < means[-1]
    *bands, _, _ = model.plot_map(NEW[:1], ax=Figure().subplots()).collections
    assert [len(band.get_offsets()) for band in bands] == [100] * 5


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("income >= 50000", X["income"] >= 50000),
        ("160 < height <= 170.5", (X["height"] > 160) & (X["height"] <= 170.5)),
        ("region == 'north' and not member", (X["region"] == "north") & ~X["member"]),
        ('region = "north" | income < 2e4', (X["region"] == "north") | (X["income"] < 2e4)),
        ("region not in ['north', 'east']", X["region"] == "south"),
        ("class >= 'M'", X["class"] >= "M"),
        ("height / `shoe size` > 4", X["height"] / X["shoe size"] > 4),
        ("member == False & outcome != 'late'", ~X["member"] & (Y["classes"] != "late")),
        ("income == None", X["income"].isna()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_where_hides_cases_and_changes_no_weight(where, expected):
    model = fitted("classes")
    everyone = model.similar(NEW[:1], k=len(X))
    shown = model.similar(NEW[:1], k=len(X), where=where)
    passing = everyone[expected[everyone["case"]].to_numpy()]
    assert shown["case"].tolist() == passing["case"].tolist()
    assert_allclose(shown["weight"], passing["weight"])
    assert shown["rank"].tolist() == list(range(1, len(shown) + 1))


def test_where_reads_dates_gaps_and_awkward_text():
    table = pd.DataFrame(
        {
            "day": pd.to_datetime(["2009-01-01", "2010-06-01", None, "2012-01-01"]),
            "größe #": ["a & b", "it's `x`", "a  b", None],
        }
    )
    model = estimator("classes").fit(table, list("abab"))
    for where, cases in {
        "day > '2009-12-31'": [1, 3],
        "day is None": [2],
        "day >= 2010-6-1": [1, 3],
        "2009-01-01 < day < 2011-10-15 12:00": [1],
        "day in [2009-01-01, 2012-01-01]": [0, 3],
        "day + 200 > 2010-12-15": [1, 3],
        "day - day == 0": [0, 1, 3],
        "`größe #` in ['a & b', \"it's `x`\"]": [0, 1],
        "`größe #` == 'a  b'": [2],
    }.items():
        assert sorted(model.similar(table[:1], where=where)["case"]) == cases
    for value in ("2010", "2010-10", "2010/10/15", "15/10/2010", "1.6.2010", "2010-13-01", "day*2"):
        for relation in (">=", "=="):
            with pytest.raises(ValueError, match="date"):
                model.similar(table[:1], where=f"day {relation} {value}")
    with pytest.warns(kdml.TableWarning, match="No case has 'c'"):
        assert model.similar(table[:1], where="outcome == 'c'").empty


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("open('made', 'w')", "Cannot read"),
        ("income > len(open('made', 'w').name)", "Cannot read"),
        ("income.max() > 0", "Cannot read"),
        ("@X.income > 0", "Cannot read"),
        ("[x for x in income]", "Cannot read"),
        ("income > 9 ** 9 ** 9", "Cannot read"),
        ("income > 1 # and member", "Cannot read"),
        ("(" * 500, "Cannot read"),
        ("", "Cannot read"),
        ("1 < 2", "Cannot read"),
        ("incom > 3", "Did you mean 'income'"),
        ("region == north", "no column 'north'"),
        ("region > 3", "no order"),
        ("region == 18-25", "in quotes"),
        ("class > height", "'class' holds no numbers"),
        ("income > 2020-10-15", "number in place of '2020-10-15'"),
        ("income > 'much'", "number in place of 'much'"),
    ],
    ids=lambda value: value[:20],
)
def test_where_is_never_run(where, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        fitted("classes").similar(NEW[:1], where=where)
    assert list(tmp_path.iterdir()) == []


@each_task
def test_same_and_columns(task):
    model = fitted(task)
    rows = NEW[:4].assign(region=["north", None, "east", "east"])
    options = {"k": 3, "same": ["region", "class"]}
    shown = model.similar(rows, columns=["region", "income"], **options)
    everyone = (
        model.similar(rows, k=len(X)).join(X, on="case").join(rows.add_suffix("_new"), on="row")
    )
    matching = (
        everyone.query("region == region_new and `class` == class_new").groupby("row").head(3)
    )
    assert len(shown) == 9
    for name in ("row", "case", "region", "income"):
        assert shown[name].tolist() == matching[name].tolist()
    assert model.explain(rows, **options)["case"][:: X.shape[1]].tolist() == shown["case"].tolist()


@each_task
def test_per_class_shows_both_sides(task):
    model = fitted(task)
    everyone = model.similar(NEW[:1], k=len(X))
    side = (
        everyone["outcome"]
        if task == "classes"
        else everyone["adjusted"] > answers(model, NEW[:1])[0]
    )
    expected = everyone.groupby(side).head(2)["case"].tolist()
    assert model.similar(NEW[:1], per_class=2)["case"].tolist() == expected
    assert model.similar(NEW[:1], k=2, per_class=True)["case"].tolist() == expected


def test_the_rest_of_the_vote_in_words():
    row = NEW.iloc[[np.abs(answers(fitted("classes"), NEW[:50])[:, 0] - 0.6).argmin()]]
    rest = fitted("classes").similar(row, k=len(X))[5:]
    shares = rest.groupby("outcome")["weight"].sum().sort_values(ascending=False)
    votes = ", ".join(f"{name} {share / shares.sum():.0%}" for name, share in shares.items())
    expected = f"495 others hold {shares.sum():.0%} of the vote: {votes}"
    assert set(fitted("classes").similar(row)["rest"]) == {expected}


def test_the_rest_of_a_vote_on_amounts():
    row = NEW[:1]
    rest = fitted("prices").similar(row, k=len(X))[5:]
    said = fitted("prices").similar(row)["rest"][0].split("mean ")[1].replace(",", "")
    assert float(said) == pytest.approx(np.average(rest["adjusted"], weights=rest["weight"]), 1e-3)


def test_close_is_said_only_of_close_values():
    debt = np.r_[np.linspace(100, 4750, 299).round(), 4750]
    model = estimator("classes").fit(pd.DataFrame({"debt": debt}), debt > 2000)
    with pytest.warns(kdml.TableWarning, match="far outside"):
        lines = model.explain(pd.DataFrame({"debt": [80_000, 4800]}))
    assert lines["case_value"].min() > 4500
    assert (lines["pull"] > 0).all()  # to the model, both are close
    assert lines["reading"].tolist() == ["neutral", "close"]
