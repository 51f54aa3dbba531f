"""Explanations against brute force, a planted signal and scikit-learn's permutation importance."""

import io
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.exceptions import NotFittedError
from sklearn.inspection import permutation_importance

from kdml import KDMLClassifier

NOISE = ["many levels", "coin", "noise"]


def planted(n, seed):
    """The class follows `strong` most, then `medium`, then `weak`, and no other column."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "many levels": [f"L{level}" for level in random.permutation(n) % 100],
            "strong": random.choice(["north", "south"], n),
            "coin": random.choice(["heads", "tails"], n),
            "medium": random.normal(size=n),
            "noise": random.normal(size=n),
            "weak": random.normal(size=n),
        },
        index=[f"case {seed}.{row}" for row in range(n)],
    )
    odds = np.where(X["strong"] == "north", 3, -3) + 2.2 * X["medium"] + 1.3 * X["weak"]
    return X, np.where(random.logistic(size=n) < odds, "yes", "no")


X, y = planted(400, 0)
X.iloc[::40, 3] = np.nan
NEW, NEW_Y = planted(400, 1)


@pytest.fixture(scope="module")
def model():
    return KDMLClassifier(random_state=0).fit(X, y)


def axes():
    return Figure(layout="constrained").subplots()


def test_similar_agrees_with_brute_force(model):
    found = model.similar(NEW[:20], k=4)
    distances = cdist(model.transform(NEW[:20]), model.transform(X))
    nearest = np.argsort(distances)[:, :4]
    assert found["row"].tolist() == NEW.index[:20].repeat(4).tolist()
    assert found["rank"].tolist() == [1, 2, 3, 4] * 20
    assert found["case"].tolist() == X.index[nearest.ravel()].tolist()
    assert_array_equal(found["outcome"], y[nearest.ravel()])
    assert_allclose(found["distance"], np.sort(distances)[:, :4].ravel(), atol=1e-6)
    pairs = pdist(model.transform(X))
    assert_allclose(found["closer_than"], [np.mean(pairs > d) for d in found["distance"]])


def test_the_weights_of_all_cases_are_the_probabilities(model):
    votes = model.similar(NEW[:5], k=10**6).groupby(["row", "outcome"])["weight"].sum().unstack()
    assert_allclose(votes[model.classes_], model.predict_proba(NEW[:5]), atol=1e-9)


def test_equally_near_cases_come_in_training_order():
    twins = KDMLClassifier(random_state=0).fit([["a"], ["b"]] * 10, ["x", "y"] * 10)
    found = twins.similar([["b"]], k=3)
    assert found["case"].tolist() == [1, 3, 5]
    assert_allclose(found["weight"], 0.1, atol=0.01)
    assert_allclose(found["closer_than"], 100 / 190)
    assert twins.explain([["b"]])["part"].tolist() == [0]
    twins.plot_map([["b"]], ax=axes())


def test_parts_are_never_negative_and_add_up(model):
    new = pd.concat([NEW[:30], X[:1]])
    lines = model.explain(new, k=len(X))
    assert (lines["part"] >= 0).all()
    assert (lines["part"][lines["value"] == lines["case_value"]] == 0).all()
    sums = lines.groupby(["row", "case"])["part"].sum()
    D2 = cdist(model.transform(new), model.transform(X), "sqeuclidean")
    assert_allclose(sums.unstack().loc[new.index, X.index], D2, atol=1e-9)
    means = lines.groupby(["row", "column"])[["alone", "usual"]].mean()
    assert_allclose(means["usual"], means["alone"], atol=1e-9)


def test_alone_is_the_distance_if_nothing_else_differed(model):
    row = NEW[:1]
    for line in model.explain(row).itertuples():
        changed = row.assign(**{line.column: line.case_value})
        assert_allclose(line.alone, np.sum((model.transform(row) - model.transform(changed)) ** 2))


def test_a_lone_difference_gets_the_whole_distance(model):
    row = X.iloc[[1]].assign(weak=X["weak"].iloc[1] + 1)
    lines = model.explain(row, k=len(X)).query("case == @row.index[0]").set_index("column")
    whole = np.sum((model.transform(row) - model.transform(X)[1]) ** 2)
    assert lines["part"][lines["part"] > 0].to_dict() == {"weak": pytest.approx(whole)}


def test_a_match_reads_by_how_much_its_column_matters(model):
    lines = model.explain(NEW[:50], k=3)
    matches = lines[lines["value"] == lines["case_value"]].groupby("column")["reading"].agg(set)
    assert matches["strong"] == {"close"}
    assert matches["coin"] == {"neutral"}
    lines = model.explain(NEW[:1], k=len(X)).query("column == 'strong' and value != case_value")
    assert lines["reading"].unique().tolist() == ["apart"]


def test_explain_shows_the_cells_as_they_were_written(model):
    row = NEW.iloc[0].to_dict() | {"coin": "edge", "weak": None}
    with pytest.warns(UserWarning, match="'edge', not seen") as caught:
        lines = model.explain(row).set_index("column")
    assert len(caught) == 1
    assert lines["value"].to_dict() == row
    assert lines["case_value"].to_dict() == X.loc[lines["case"].iloc[0]].to_dict()
    assert set(lines.index[lines["reading"] == "unknown"]) == {"coin", "weak"}
    assert np.all(np.diff(lines["pull"].abs()) <= 1e-6)


@pytest.mark.filterwarnings("ignore:.*matched by position")
@pytest.mark.parametrize("convert", [pl.from_pandas, np.array, lambda X: X.iloc[:, ::-1]])
def test_any_container_gets_the_same_explanation(model, convert):
    rows = NEW[:3].reset_index(drop=True)
    pd.testing.assert_frame_equal(model.explain(convert(rows), k=2), model.explain(rows, k=2))


def test_importance_finds_the_planted_signal_and_ignores_many_levels(model):
    importance = model.column_importance()["importance"]
    assert importance.index[:3].tolist() == ["strong", "medium", "weak"]
    assert importance[NOISE].abs().max() < 0.25 * importance["weak"]


def test_importance_agrees_with_held_out_permutation(model):
    def minus_brier(model, X, y):
        return -2 * np.mean((model.predict_proba(X)[:, 1] - (y == "yes")) ** 2)

    scoring = {"importance": minus_brier, "error_rise": "accuracy"}
    truth = permutation_importance(model, NEW, NEW_Y, scoring=scoring, n_repeats=4, random_state=0)
    held_out, inside = model.column_importance(NEW, NEW_Y), model.column_importance()
    for measure, result in truth.items():
        assert_allclose(held_out.loc[X.columns, measure], result.importances_mean, atol=0.04)
        assert np.corrcoef(inside.loc[X.columns, measure], result.importances_mean)[0, 1] > 0.95


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.similar(NEW, k=0), "k should be a whole number"),
        (lambda model: model.explain(NEW.drop(columns="weak")), "lacks .*'weak'"),
        (lambda model: model.column_importance(NEW), "both X and y"),
        (lambda model: model.column_importance(NEW, NEW_Y[1:]), "399 label"),
        (lambda model: model.column_importance(NEW[:2], ["yes", "maybe"]), "y has 'maybe'"),
        (lambda model: model.plot_column("Medium"), "Did you mean 'medium'"),
    ],
)
def test_bad_arguments(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)


@pytest.mark.parametrize("method", ["similar", "explain", "plot_map", "plot_column", "save"])
def test_before_fit(method):
    with pytest.raises(NotFittedError):
        getattr(KDMLClassifier(), method)(X)


def test_the_map_marks_the_new_row_and_its_cases(model):
    *classes, rings, star = model.plot_map(NEW[:1], k=3, ax=axes()).collections
    centre = model.transform(X).mean(axis=0)
    top = np.linalg.svd(model.transform(X) - centre, full_matrices=False)[2][:2].T
    cases = np.sort(X.index.get_indexer(model.similar(NEW[:1], k=3)["case"]))
    expected = [model.transform(X)[y == "no"], model.transform(X)[cases], model.transform(NEW[:1])]
    for drawn, Z in zip([classes[0], rings, star], expected, strict=True):
        assert_allclose(np.abs(drawn.get_offsets()), np.abs((Z - centre) @ top), atol=1e-6)


def test_the_curve_is_the_kernel_estimate_at_the_bandwidth_shown(model):
    ax, h = model.plot_column("weak", ax=axes()), model.space_.bandwidths[-1]
    values, drawn = ax.lines[1].get_data()
    ranks = (X["weak"].rank().to_numpy() - 0.5) / len(X)
    at = np.interp(values, np.sort(X["weak"]), np.sort(ranks))
    K = np.exp(-0.5 * ((at[:, None] - ranks) / h) ** 2)
    expected = (K @ (y == "yes") + np.mean(y == "yes")) / (K.sum(axis=1) + 1)
    assert_allclose(drawn, expected, atol=1e-6)
    assert f"{h:.1%}" in ax.get_title()


def test_the_bars_are_the_class_shares(model):
    ax = model.plot_column("strong", ax=axes())
    shares = pd.crosstab(X["strong"], y, normalize="index")
    assert_allclose([bars.datavalues for bars in ax.containers], shares.T, atol=0.03)
    assert "20 commonest of 100" in model.plot_column(0, ax=axes()).get_title()


def test_users_text_stays_text_in_plots_of_every_kind_of_column():
    words = ["$5 to $10", r"$\oops{$", "_hidden"]  # drawn as mathematics, the second would raise
    steps = np.arange(18)
    table = pd.DataFrame(
        {
            "$a^$": words * 6,
            "$b^$": pd.Categorical(words * 6, words, ordered=True),
            "$c^$": ["2024-01-01", "2024-06-01", "9999-12-31"] * 6,
            "$d^$": pd.to_timedelta(steps, unit="h"),
            "$e^$": 7.0,
            "empty": np.nan,
        },
        index=[f"${step}^$" for step in steps],
    )
    model = KDMLClassifier(random_state=0).fit(table, words * 6)
    figure = Figure()
    *panels, last = figure.subplots(2, 3).ravel()
    for ax in [*map(model.plot_column, table, panels), model.plot_map(table[:1], ax=last)]:
        assert [text.get_text() for text in ax.get_legend().get_texts()][:3] == sorted(words)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    with pytest.raises(ValueError, match="'empty' is empty"):
        model.plot_column("empty")


@pytest.mark.parametrize("scale", [1.5e5, -9e5, 0.004, 7e9])
def test_long_numbers_on_a_narrow_axis_do_not_collide(scale):
    table = pd.DataFrame({"x": scale * np.linspace(0.07, 0.97, 30) ** 2})
    ax = Figure((3.7, 2.8)).subplots()
    KDMLClassifier(random_state=0).fit(table, np.arange(30) // 15).plot_column("x", ax=ax)
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert all(left.x1 + 4 < right.x0 for left, right in pairwise(boxes))


def test_a_star_at_the_edge_is_named_inside_the_map(model):
    heights = model.plot_map(NEW, ax=axes()).collections[-1].get_offsets()[:, 1]
    ax = model.plot_map(NEW.iloc[[heights.argmin(), heights.argmax()]], ax=axes())
    ax.figure.draw_without_rendering()
    assert all(
        ax.bbox.containsy(y) for name in ax.texts for y in name.get_window_extent().intervaly
    )


def test_short_durations_are_drawn_in_hours():
    table = pd.DataFrame({"wait": pd.to_timedelta(np.arange(8, 18), unit="h")})
    model = KDMLClassifier(random_state=0).fit(table, np.arange(10) // 5)
    ax = model.plot_column("wait", ax=axes())
    assert ax.get_xlabel() == "wait (hours)"
    assert_allclose(ax.lines[0].get_xdata()[[0, -1]], [8, 17])


def test_an_array_of_axes_is_refused(model):
    with pytest.raises(TypeError, match="one Matplotlib Axes"):
        model.plot_map(ax=Figure().subplots(1, 2))


def test_errors_that_cancel_give_exactly_zero(model):
    n_rows = 70  # each error is then a multiple of 1 / 560, which floats cannot hold exactly
    rises = pd.concat(
        model.column_importance(NEW[start:][:n_rows], NEW_Y[start:][:n_rows])["error_rise"]
        for start in range(0, 330, 30)
    )
    cancelled = rises[rises.abs() < 1e-9]
    assert len(cancelled) > 0
    assert (cancelled == 0).all()
