"""What the regressor answers, on ordinary tables and on hard ones."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import root_mean_squared_error as rmse
from threadpoolctl import threadpool_limits

from kdml import KDMLRegressor, TableWarning, evaluate
from kdml._cases.model.wild import tame_range, within

pytestmark = pytest.mark.filterwarnings("error")


def fit(X, y, **options):
    return KDMLRegressor(random_state=0, **options).fit(X, y)


def houses(n, seed):
    """Return a table, a signal that is a sum over its columns, and noise of deviation 0.1."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(-1, 1, (n, 3)), columns=["size", "age", "noise"])
    X["town"] = random.choice(["York", "Bath"], n)
    signal = X["size"] + X["age"] ** 2 + 0.5 * (X["town"] == "York")
    return X, signal.to_numpy(), 0.1 * random.normal(size=n)


X, SIGNAL, NOISE = houses(150, 0)
NEW, NEW_SIGNAL, _ = houses(200, 1)
y = SIGNAL + NOISE


@pytest.fixture(scope="module")
def model():
    return fit(X, y)


@pytest.mark.parametrize("scale", [lambda y: y, np.exp], ids=["sums", "percentages"])
def test_the_answer_is_a_weighted_mean_of_adjusted_cases(scale):
    model = fit(X, scale(y))
    lines = model.similar(NEW[:5], k=150).sort_values(["row", "case"])
    weight, outcome, adjusted = (
        lines[name].to_numpy().reshape(5, 150) for name in ("weight", "outcome", "adjusted")
    )
    D2 = cdist(model.transform(NEW[:5]), model.transform(X), "sqeuclidean")
    K = (1 + 2 * D2 / model.vote_.tail) ** -model.vote_.tail
    assert_allclose(weight, (150 * K / K.sum(axis=1, keepdims=True) + 1 / 150) / 151, atol=1e-12)
    assert_array_equal(outcome[0], scale(y))
    assert_allclose((weight * adjusted).sum(axis=1), model.predict(NEW[:5]), rtol=1e-10)


def test_it_comes_closer_to_the_signal_than_one_case_does(model):
    assert rmse(NEW_SIGNAL, model.predict(NEW)) < 0.06


def test_it_can_leave_the_range_of_its_cases():
    modest = y < 1.5
    assert fit(X[modest], y[modest]).predict(NEW).max() > 1.9


def test_skewed_prices_are_adjusted_by_percentages():
    prices = fit(X, 1e5 * np.exp(2 * y)).predict(NEW)
    assert rmse(2 * NEW_SIGNAL, np.log(prices / 1e5)) < 0.15


def test_counts_with_many_zeros_get_positive_answers():
    counts = np.random.default_rng(0).poisson(np.exp(1.5 * SIGNAL - 1))
    answers = fit(X, counts).predict(NEW)
    assert answers.min() > 0
    rates = np.exp(1.5 * NEW_SIGNAL - 1)
    assert rmse(rates, answers) < np.sqrt(rates.mean())  # the noise of one count


@pytest.mark.parametrize("wild", [1e9, -50])
def test_a_wild_amount_is_named_and_has_no_vote(wild):
    with pytest.warns(TableWarning, match=r"in row\(s\) 7, far from all the others"):
        model = fit(X, np.where(X.index == 7, wild, y))
    assert rmse(NEW_SIGNAL, model.predict(NEW)) < 0.06
    assert model.similar(X[7:8], k=1)[["case", "weight"]].to_numpy().tolist() == [[7, 0]]


def test_a_wild_amount_that_is_added_later_is_named_and_has_no_vote():
    model = fit(X, y)
    before = model.predict(NEW)
    with pytest.warns(TableWarning, match=r"1000.0 in row\(s\) 'slip', far from all the others"):
        model.add(NEW[:1].set_axis(["slip"]), [1000])
    assert_allclose(model.predict(NEW), before, atol=1e-3)


def test_a_wild_amount_sways_no_score_importance_or_plot():
    slipped = np.where(X.index == 7, 1e9, y)
    with pytest.warns(TableWarning, match="no model is judged on them"):
        scores = evaluate(X, slipped, cv=2)
    assert scores.attrs["rows"] == len(X) - 1
    assert scores["rmse"].max() < 1
    with pytest.warns(TableWarning, match="no vote"):
        model = fit(X, slipped)
    assert evaluate(NEW, NEW_SIGNAL, model=model)["rmse"].max() < 1
    importance = model.column_importance()["importance"]
    assert (importance.index[0], importance.index[-1]) == ("size", "noise")
    assert importance.abs().max() < 2
    (means,) = model.plot_column("size", Figure().subplots()).lines
    assert max(means.get_ydata()) < 3


def test_evaluate_takes_whole_numbers_that_hardly_repeat_as_amounts():
    assert "rmse" in evaluate(X, np.round(1000 * y).astype(int), cv=2)
    assert "error" in evaluate(X, y.round().clip(0, 1).astype(int), cv=2)


def orders(n, n_large, kind, seed):
    """Return orders, their amounts, and which of them are large."""
    random = np.random.default_rng(seed)
    is_large = np.arange(n) < n_large
    X = pd.DataFrame({"units": random.integers(1, 20, n), "price": random.uniform(5, 15, n)})
    X["shop"] = random.choice(list("abc"), n)
    if kind == "wholesale":
        X.loc[is_large, "units"] = random.integers(500, 2000, n_large)
    elif kind == "luxury":
        X.loc[is_large, "shop"] = "luxury"
    amounts = X["units"] * X["price"] * random.lognormal(0, 0.05, n)
    return X, amounts.to_numpy() * np.where(is_large & (kind != "wholesale"), 200, 1), is_large


@pytest.mark.parametrize("kind", ["wholesale", "luxury"])
def test_large_amounts_that_a_column_explains_count(kind):
    model = fit(*orders(400, 4, kind, 0)[:2])
    new, truth, is_large = orders(100, 50, kind, 1)
    misses = np.abs(model.predict(new) / truth - 1)
    assert np.median(misses[is_large]) < 0.3
    assert np.median(misses[~is_large]) < 0.1


@pytest.mark.parametrize(("kind", "n_large"), [("slips", 5), ("luxury", 5), ("wholesale", 1)])
def test_a_slip_is_wild_beside_large_amounts_that_are_not(kind, n_large):
    X, amounts, is_large = orders(1000, n_large, kind, 0)
    amounts[-1] = 4 * amounts.max()
    table = X.assign(shop=pd.factorize(X["shop"])[0]).to_numpy(float)
    is_wild = ~within(amounts, tame_range(amounts, table, np.array([False, False, True])))
    assert_array_equal(is_wild, (is_large & (kind == "slips")) | (X.index == 999))


def test_no_answer_is_negative_where_no_case_is_and_the_reasons_add_up():
    claims = np.maximum(y - 0.8, 0) * (X["town"] == "York")
    model = fit(X, claims)
    answers = model.predict(NEW[:40])
    assert answers.min() == 0
    assert model.predict_interval(NEW).min() == 0
    why = model.why(NEW[:40]).groupby("row")
    assert_allclose(why["effect"].sum() + why["base"].first(), answers, atol=1e-9)
    cases = model.similar(NEW[:40], k=150)
    assert_allclose(cases.eval("weight * adjusted").groupby(cases["row"]).sum(), answers, atol=1e-9)
    adjustments = model.explain(NEW[:40]).groupby("row")["adjustment"].sum()
    assert_allclose(adjustments, cases.query("rank == 1").eval("adjusted - outcome"), atol=1e-9)
    assert model.add(NEW[:1].set_axis(["refund"]), [-0.1]).predict(NEW).min() < 0


def test_a_rare_amount_among_zeros_is_not_wild():
    assert fit(X, 100.0 * (X.index == 7)).predict(NEW).mean() > 0


def test_an_interaction_among_noise():
    Z = np.random.default_rng(0).uniform(-1, 1, (800, 8))
    product = Z[:, 0] * Z[:, 1]
    assert fit(Z[:300], product[:300]).score(Z[300:], product[300:]) > 0.9


def test_a_gap_can_tell_the_amount():
    table = X.assign(noise=X["noise"].where(X.index % 3 > 0))
    amounts = NOISE + 5 * table["noise"].isna()
    assert fit(table[:100], amounts[:100]).score(table[100:], amounts[100:]) > 0.98


def test_random_amounts_give_nearly_their_mean():
    assert fit(X, NOISE).predict(NEW).std() < 0.3 * NOISE.std()


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e200, 0), (1, -1e9), (-1, 0)])
def test_the_unit_of_the_amounts_does_not_matter(model, factor, offset):
    answers = (fit(X, factor * y + offset).predict(NEW) - offset) / factor
    assert_allclose(answers, model.predict(NEW), atol=0.02)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda X: X.assign(size=X["size"] * 1e-6, age=X["age"] + 1e9), id="units"),
        pytest.param(lambda X: X.assign(a=7, b="same", c=np.nan), id="constant columns"),
        pytest.param(lambda X: X.iloc[:, ::-1], id="columns reversed"),
    ],
)
def test_a_change_that_means_nothing_changes_no_prediction(model, change):
    assert_allclose(fit(change(X), y).predict(change(NEW)), model.predict(NEW), atol=0.01)


@pytest.mark.parametrize("n_rows", [2, 3, 6])
def test_a_few_rows_are_enough(n_rows):
    answers = fit(X[:n_rows][["size", "age"]], y[:n_rows]).predict(X[:n_rows][["size", "age"]])
    assert np.abs(answers - y[:n_rows]).max() <= np.ptp(y[:n_rows])


def test_one_thread_and_two_give_the_same_bits():
    table, signal, noise = houses(600, 2)
    answers = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            answers.append(fit(table, signal + noise).predict(NEW))
    assert_array_equal(*answers)


@pytest.mark.parametrize(
    ("table", "amounts", "message"),
    [
        (X, np.full(150, 3.0), "same|constant"),
        (X, np.r_[np.nan, y[1:]], "missing"),
        (X, np.r_[np.inf, y[1:]], "infinit"),
        (X, X["town"], "York|Bath"),
        (X[:0], y[:0], "no rows"),
        (X[["size"]] * 0, y, "Every column is constant"),
        (sparse.csr_array(X[["size"]]), y, "Sparse input"),
    ],
)
def test_a_refusal_names_the_cause_and_leaves_the_model_as_it_was(model, table, amounts, message):
    before = model.predict(NEW)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(table, amounts)
    assert_array_equal(model.predict(NEW), before)


def test_ctrl_c_leaves_the_model_as_it_was(model, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    before = model.predict(NEW)
    monkeypatch.setattr("kdml._cases.learning.descent.batch_gradient", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*houses(600, 2)[:2])
    assert_array_equal(model.predict(NEW), before)
