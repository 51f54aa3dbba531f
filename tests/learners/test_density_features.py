"""Density features against the paper's sums, written out."""

import pickle

import numpy as np
import pandas as pd
import pytest

from kdml import DensityFeatures
from kdml.paper import MAX_NODES, Densities

MAPS = {"P": lambda P: P, "S": np.sqrt, "E": np.log}


def nadaraya_watson(x, y, at, h, smoothing=0.0):
    K = np.exp(-((at[:, None] - x) ** 2) / (2 * h**2))
    sums = K @ np.eye(y.max() + 1)[y] + smoothing * np.bincount(y) / len(y)
    return sums / sums.sum(axis=1, keepdims=True)


def mixed(n=60):
    rng, y = np.random.default_rng(0), np.arange(n) % 3
    return pd.DataFrame({"size": y + rng.normal(size=n), "tint": rng.choice(list("ab"), n)}), y


@pytest.mark.parametrize("kind", MAPS)
def test_a_mixed_table_gets_the_papers_equations(kind):
    X, y = mixed()
    x, h = X["size"].to_numpy(), 1.06 * X["size"].std() * 60**-0.2
    counted = pd.crosstab(X["tint"], y, normalize="index").loc[X["tint"]]
    model = DensityFeatures(kind, smoothing=0, ranks=False).fit(X, y)
    np.testing.assert_allclose(model.bandwidths_, [h, np.nan])
    expected = MAPS[kind](np.c_[nadaraya_watson(x, y, x, h), counted])
    np.testing.assert_allclose(model.transform(X), expected)


def test_smoothing_adds_rows_in_the_class_frequencies():
    model = DensityFeatures("P", smoothing=2).fit([["a"], ["a"], ["a"], ["b"]], [0, 0, 0, 1])
    np.testing.assert_allclose(model.transform([["b"]]), [[1.5 / 3, 1.5 / 3]])


@pytest.mark.parametrize("ranks", [False, True])
@pytest.mark.parametrize("tails", ["normal", "lognormal", "standard_cauchy"])
def test_binning_stays_close_to_the_exact_sums(tails, ranks):
    rng = np.random.default_rng(0)
    x = getattr(rng, tails)(size=5 * MAX_NODES)
    y = (rng.random(len(x)) < 0.5 + 0.4 * np.sin(2 * np.arcsinh(x))).astype(int)
    fitted = Densities(x[:, None], y, 2, np.array([False]), ranks=ranks)
    at = (x.argsort().argsort() + 0.5) / len(x) if ranks else x
    h, e = fitted.silverman(), 1e-5
    exact = [nadaraya_watson(at, y, at[:200], h[0] * np.exp(s), 1.0) for s in (0, e, -e)]
    assert fitted.columns[0].binned
    np.testing.assert_allclose(fitted.features(x[:200, None], h, "P"), exact[0], atol=3e-3)
    slopes = fitted.slopes(x[:200, None], h, "P")
    np.testing.assert_allclose(slopes, (exact[1] - exact[2]) / (2 * e), atol=2e-2)


def test_a_binned_column_answers_the_same_after_other_bandwidths_and_pickles_no_larger():
    X = np.random.default_rng(0).normal(size=(2 * MAX_NODES, 1))
    y = (X[:, 0] > 0).astype(int)
    used = Densities(X, y, 2, np.array([False]))
    size = len(pickle.dumps(used))
    for h in (0.1, 0.3, 0.3, 0.1):
        fresh = Densities(X, y, 2, np.array([False]))
        np.testing.assert_array_equal(used.estimate(0, X[:9, 0], h), fresh.estimate(0, X[:9, 0], h))
    assert len(pickle.dumps(used)) == size


@pytest.mark.parametrize("ranks", [False, True])
def test_gaps_and_unseen_levels_get_the_class_frequencies(ranks):
    X, y = mixed(61)
    X.loc[:4] = None
    model = DensityFeatures("P", ranks=ranks).fit(X, y)
    with pytest.warns(UserWarning, match="'tint'"):
        features = model.transform(pd.DataFrame({"tint": ["c", pd.NA], "size": [None, np.nan]}))
    np.testing.assert_allclose(features, np.tile(np.bincount(y) / 61, (2, 2)))


@pytest.mark.parametrize("smoothing", [0, 1])
def test_a_value_far_outside_gets_finite_logarithms_and_a_warning(smoothing):
    model = DensityFeatures("E", smoothing=smoothing, ranks=False).fit(*mixed())
    with pytest.warns(UserWarning, match="'size'.*far outside"):
        assert np.isfinite(model.transform({"size": 1e300, "tint": "a"})).all()


@pytest.mark.parametrize("value", [7, 0.1, np.nan])
def test_a_constant_column_gives_constant_features(value):
    X, y = mixed()
    model = DensityFeatures(raw_weight=1).fit(X.assign(flat=value), y)
    a, b = (model.transform(X.assign(flat=v)) for v in (value, value + 1))
    np.testing.assert_array_equal(a, b)
    assert not np.ptp(a[:, 6:9], axis=0).any()


def test_ranks_ignore_the_size_of_an_outlier_and_mostly_zeros_keep_a_bandwidth():
    X, y = mixed()
    X["debt"] = np.where(np.arange(60) < 54, 0, np.arange(60))
    plain = DensityFeatures().fit(X, y)
    wild = X.assign(size=X["size"].replace(X["size"].max(), 1e9))
    np.testing.assert_allclose(DensityFeatures().fit_transform(wild, y), plain.transform(X))
    assert plain.bandwidths_[2] > 0


def test_raw_columns_are_appended_and_named():
    X, y = mixed()
    model = DensityFeatures(ranks=False, raw_weight=0.5).set_output(transform="pandas")
    frame = model.fit_transform(X, y)
    assert list(frame)[2:4] + list(frame)[6:] == [
        "S(2|size)",
        "S(0|tint)",
        "size",
        "tint=a",
        "tint=b",
    ]
    np.testing.assert_allclose(frame["size"], (X["size"] - X["size"].mean()) / X["size"].std() / 2)
    np.testing.assert_array_equal(frame["tint=b"], (X["tint"] == "b") / 2)


@pytest.mark.parametrize(
    "setting",
    [{"kind": "Q"}, {"smoothing": -1}, {"bandwidths": [0, 1]}, {"bandwidths": [1, 1, 1]}],
)
def test_a_bad_parameter_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        DensityFeatures(**setting).fit(*mixed())
