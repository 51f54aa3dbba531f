"""Hard but ordinary tables, given to the classifier at its defaults."""

import warnings
import zipfile
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from kdml import KDMLClassifier, TableWarning, datasets, load

pytestmark = pytest.mark.filterwarnings("error", "ignore:Column .* is blank in all")


def fit(X, y, **options):
    return KDMLClassifier(random_state=0, **options).fit(X, y)


def blobs(sizes, seed=0, columns=3, apart=2.0):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(seed).normal(size=(len(y), columns))
    X[:, :2] += apart * y[:, None]
    return pd.DataFrame(X).add_prefix("c"), y


X, y = blobs([20, 20, 20])
NEW, NEW_Y = blobs([20, 20, 20], seed=1)


@pytest.fixture(scope="module")
def model():
    return fit(X, y)


def assert_answers(model, rows):
    """The probabilities and every explanation are finite."""
    assert_allclose(model.predict_proba(rows).sum(axis=1), 1)
    for lines in (model.similar(rows), model.explain(rows), model.column_importance()):
        assert np.isfinite(lines.select_dtypes("number")).all(axis=None)


@pytest.mark.parametrize("sizes", [[20, 20, 3], [20, 20, 1], [4, 3, 2], [1, 1]], ids=str)
def test_a_rare_class_can_be_predicted(sizes):
    X, y = blobs(sizes, apart=8)
    model = fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert_answers(model, X)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (X, np.zeros(60), "only one class"),
        (X[:0], y[:0], "no rows"),
        (X * 0 + 7, y, "Every column is constant"),
        (X.assign(c1=np.r_[np.inf, X["c1"][1:]]), y, "'c1' contains infinity"),
        (X, np.where(y, y, np.nan), "20 missing label"),
        (X, X["c0"], "continuous"),
        (X, y[1:], "60 rows, 59 labels"),
        (sparse.csr_array(X), y, "Sparse input"),
    ],
)
def test_a_refusal_names_the_cause(X, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(X, y)


def test_two_tight_blobs_far_apart():
    X, y = blobs([15, 15], apart=1e6)
    assert_array_equal(fit(X, y).predict(X + 0.1), y)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda X: X * 1e-6, id="tiny"),
        pytest.param(lambda X: X * 1e6, id="huge"),
        pytest.param(lambda X: X.assign(c0=X["c0"] + 1e9), id="offset"),
        pytest.param(lambda X: X.assign(a=7, b=0.1, c="same"), id="constant columns"),
        pytest.param(lambda X: X.assign(a=np.nan, b=None), id="empty columns"),
        pytest.param(lambda X: X.iloc[:, ::-1], id="columns reversed"),
        pytest.param(pl.from_pandas, id="polars"),
        pytest.param(np.array, id="array"),
    ],
)
def test_a_change_that_means_nothing_changes_no_prediction(model, change):
    other = fit(change(X), y)
    assert_array_equal(other.predict(change(NEW)), model.predict(NEW))
    assert_allclose(other.predict_proba(change(NEW)), model.predict_proba(NEW), atol=0.02)


def test_a_column_that_was_constant_in_training_alone_is_ignored(model):
    other = fit(X.assign(a=7), y)
    assert_array_equal(other.predict(NEW.assign(a=NEW_Y)), model.predict(NEW))


@pytest.mark.parametrize(
    "widen",
    [
        pytest.param(lambda X: X @ np.random.default_rng(0).random((5, 30)), id="rank 5 in 30"),
        pytest.param(lambda X: np.c_[X, X[:, 0]], id="a copied column"),
        pytest.param(lambda X: np.tile(X, 10), id="fewer rows than columns"),
    ],
)
def test_redundant_columns(widen):
    (X, y), (new, truth) = (blobs([15, 15], seed, columns=5, apart=6) for seed in (0, 1))
    assert fit(widen(X.to_numpy()), y).score(widen(new.to_numpy()), truth) >= 0.85


def test_labels_of_any_type_give_the_same_decisions():
    decisions = fit(X, np.sign(y)).predict(NEW)
    for labels in (
        np.array(["yes", "no"]),
        np.array([5, 3], dtype=object),
        np.array([False, True]),
        np.array([-1, 1]),
        pd.Categorical(["low", "high"], ["low", "high", "unused"]),
    ):
        assert fit(X, labels[np.sign(y)]).predict(NEW).tolist() == labels[decisions].tolist()


def test_every_kind_of_gap_is_the_same_gap():
    table = X.assign(word=np.where(y == 1, "a", "b")).astype(object)
    gaps = np.random.default_rng(0).random(table.shape) < 0.2
    gaps[0] = True
    tables = [table.where(~gaps, gap) for gap in (np.nan, None, pd.NA)]
    models = [fit(table, y) for table in tables]
    assert_answers(models[0], tables[0])
    for model, table in zip(models[1:], tables[1:], strict=True):
        assert_array_equal(model.predict_proba(table), models[0].predict_proba(tables[0]))
    assert_answers(models[0], tables[0].assign(c0=None, word=np.nan))


def test_gaps_alone_do_not_decide_who_is_similar():
    (X, y), (new, truth) = (blobs([40, 40], seed, columns=8, apart=5) for seed in (0, 1))
    X.iloc[:10, 2:] = np.nan  # only rows of the first class have gaps
    new.iloc[:, 2:] = np.nan
    found = fit(X, y).similar(new[truth == 1], k=3)
    assert (found["outcome"] == 1).mean() >= 0.95


def test_surprises_in_a_query_get_an_answer_and_a_warning():
    model = fit(X.assign(town=np.where(y, "York", "Bath")), y)
    new = NEW.assign(town="York")[:4]  # a longer batch at one extreme is off its scale too
    for odd, same, message in [
        (new.assign(town="YORK"), new, "'town' has 'YORK'"),
        (new.assign(town="Leeds"), new.assign(town=None), "'town' has 'Leeds'"),
        (new.assign(c0=1e9), new.assign(c0=X["c0"].max()), "'c0' has 1000000000, far outside"),
    ]:
        with pytest.warns(TableWarning, match=message):
            assert_allclose(model.predict_proba(odd), model.predict_proba(same), atol=1e-6)


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(lambda level: level, id="numbers"),
        pytest.param(lambda level: np.array(list("badc"))[level], id="text"),
        pytest.param(lambda level: pd.Categorical(level), id="category"),
        pytest.param(lambda level: level >= 2, id="boolean"),
        pytest.param(
            lambda level: pd.Categorical.from_codes(level, list("SMLX"), True), id="ordered"
        ),
        pytest.param(lambda level: pd.to_datetime(level, unit="D", utc=True), id="date"),
        pytest.param(lambda level: pd.to_timedelta(level, unit="h"), id="duration"),
    ],
)
def test_each_kind_of_column_can_carry_the_signal(values):
    warnings.filterwarnings("ignore", "Column 'signal' gives the target")  # if it is boolean
    level = np.arange(60) % 4
    model = fit(X[["c2"]].assign(signal=values(level)), level >= 2)
    new = pl.from_pandas(NEW[["c2"]].assign(signal=values(level)))
    assert_array_equal(model.predict(new), level >= 2)


def test_the_order_of_rows_does_not_matter_under_a_given_metric(tmp_path):
    grid = np.indices((5,) * 4).reshape(4, -1).T
    tilt = np.sign(grid[:, 0] * grid[:, 1] - grid[:, 2] * grid[:, 3])
    model = fit(grid[::4], tilt[::4])
    model.save(tmp_path / "model.npz")
    members = dict(np.load(tmp_path / "model.npz"))
    with zipfile.ZipFile(tmp_path / "reversed.kdml", "w") as archive:
        archive.writestr("kdml.json", members.pop("kdml.json"))
        for name, array in members.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array[::-1] if name in ("table", "codes") else array)
    reversed_model = load(tmp_path / "reversed.kdml")
    assert_array_equal(reversed_model.cases_, grid[::4][::-1])
    assert_allclose(reversed_model.predict_proba(grid), model.predict_proba(grid), atol=1e-6)


def test_mostly_zeros_and_one_wild_value():
    (X, y), (new, truth) = blobs([60, 60]), blobs([500, 500], seed=1)
    clean = fit(X, y).score(new, truth)
    X.loc[0, "c0"] = 1e9
    X, new = (T.assign(rare=np.where(T.index % 10, 0, T["c2"][::-1].abs())) for T in (X, new))
    model = fit(X, y)
    assert (model.space_.bandwidths > 0).all()
    assert model.score(new, truth) >= clean - 0.02


def test_wine_with_an_id_or_a_noise_column_of_many_levels():
    X, y = datasets.load("wine")
    random = np.random.default_rng(0)
    first = random.permutation(len(y)) % 2 == 0

    def accuracy(X):
        with warnings.catch_warnings(action="ignore", category=TableWarning):
            return np.mean([fit(X[a], y[a]).score(X[~a], y[~a]) for a in (first, ~first)])

    plain = accuracy(X)
    assert accuracy(X.assign(id=[f"W{row}" for row in X.index])) >= plain - 0.02
    assert accuracy(X.assign(n=pd.Categorical(random.integers(300, size=len(y))))) >= plain - 0.02


@pytest.mark.parametrize("values", [np.arange(60), [f"P{row}" for row in range(60)]])
def test_an_id_is_named_in_a_warning(values):
    with pytest.warns(TableWarning, match="'serial' looks like .*ID"):
        fit(X.assign(serial=values), y)


def test_xor_among_noise():
    X = np.random.default_rng(0).uniform(-1, 1, (1300, 8))
    y = X[:, 0] * X[:, 1] > 0
    assert fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.9


def test_many_columns_and_classes_do_no_worse_than_no_metric():
    random, y = np.random.default_rng(0), np.arange(2000) % 10
    X = 0.4 * random.normal(size=(10, 40))[y] + random.normal(size=(2000, 40))
    plain = [KNeighborsClassifier(k).fit(X[:1000], y[:1000]) for k in (3, 10, 30)]
    best = max(model.score(X[1000:], y[1000:]) for model in plain)
    assert fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) >= best


def test_one_row_in_a_hundred():
    # Unit Gaussians 2.09 apart: no score has an AUC over 0.93.
    (X, y), (new, truth) = (
        blobs(sizes, seed, apart=2.09 / 2**0.5)
        for seed, sizes in enumerate([[990, 10], [900, 100]])
    )
    plain, weighted = fit(X, y), fit(X, y, class_weight="balanced")
    assert roc_auc_score(truth, plain.predict_proba(new)[:, 1]) > 0.8
    before, after = (recall_score(truth, model.predict(new)) for model in (plain, weighted))
    assert after > max(0.5, before)


def test_a_class_that_one_column_gives_exactly_in_many_copied_rows():
    rows = np.array(list(product([0.0, 1.0], repeat=5)))
    X = np.repeat(rows, 500, axis=0)
    model = KDMLClassifier(random_state=0).fit(X, X[:, 0])
    assert_array_equal(model.predict(rows), rows[:, 0])
