"""Whatever `save` accepts, `load` opens whole: every type of row label, class and column."""

import datetime as dt
import sys
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import kdml

N = 6
pytestmark = pytest.mark.filterwarnings("ignore::kdml.TableWarning")
quickly = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],  # shrinking a failure would take minutes of fits
    suppress_health_check=list(HealthCheck),
)

ZONES = [
    dt.UTC,
    tz.tzutc(),
    tz.tzlocal(),
    tz.gettz("Europe/London"),
    tz.tzoffset("here", -19800),
    dt.timezone(dt.timedelta(hours=2), "CET"),  # the name of a zone whose offset is another
    ZoneInfo("America/New_York"),
]
moments = st.datetimes(dt.datetime(1980, 1, 1), dt.datetime(2035, 1, 1))
spans = st.timedeltas(dt.timedelta(-9999), dt.timedelta(9999))
whole = st.integers(-(2**63), 2**63 - 1)
words = st.text(min_size=1).map("w{}".format)
OBJECTS = [
    words,
    st.integers(),
    st.floats(allow_nan=False),
    st.booleans(),
    st.dates(),
    st.times(),
    moments,
    spans,
    st.decimals(allow_nan=False),
    st.uuids(),
    st.binary(),
    st.tuples(words, whole),
]


def some(values, dtype=None, gaps=False):
    """Draw an index of N values."""
    cells = st.lists(values | st.none() if gaps else values, min_size=N, max_size=N)
    return cells.map(lambda drawn: pd.Index(drawn, dtype=dtype, tupleize_cols=False))


times = some(moments, "datetime64[us]", gaps=True)
TYPED = st.one_of(
    some(whole, "int64"),
    some(st.integers(0, 2**64 - 1), "uint64"),
    some(whole, "Int64", gaps=True),
    some(whole, "int64[pyarrow]", gaps=True),
    some(st.floats(-1e9, 1e9, width=32), "float32", gaps=True),
    some(st.booleans(), "bool"),
    some(st.booleans(), "boolean", gaps=True),
    some(words, "string", gaps=True),
    some(words, "category", gaps=True),
    some(spans, "timedelta64[us]", gaps=True),
    st.builds(pd.DatetimeIndex.as_unit, times, st.sampled_from(["s", "ms", "ns"])),
    st.builds(lambda t, zone: t.tz_localize("UTC").tz_convert(zone), times, st.sampled_from(ZONES)),
    st.builds(pd.DatetimeIndex.to_period, times, st.sampled_from(["D", "W", "M", "Q-MAR", "h"])),
    some(st.integers(-99, 99)).map(lambda left: pd.IntervalIndex.from_arrays(left, left + 1)),
)
LEVELS = st.builds(
    lambda level, name: level.set_names([name]),
    TYPED | some(st.one_of(OBJECTS), object, gaps=True) | some(st.floats(), "float64"),
    st.none() | words | whole,
)
INDEXES = LEVELS | st.lists(TYPED, min_size=2, max_size=3).map(pd.MultiIndex.from_arrays)


def saved_and_loaded(model, folder):
    model.save(folder / "model.kdml")
    return kdml.load(folder / "model.kdml")


def cells(index):
    """Return the labels of each level, with None for every kind of gap."""
    levels = [index.get_level_values(number) for number in range(index.nlevels)]
    return [[None if pd.isna(label) is True else label for label in level] for level in levels]


@quickly
@given(INDEXES, TYPED, st.sampled_from([kdml.KDMLClassifier, kdml.KDMLRegressor]))
def test_row_labels_and_columns(tmp_path, index, column, estimator):
    X = pd.DataFrame({"x": np.arange(N) / 2, ("any", 7): column.array}, index=index)
    model = estimator(random_state=0).fit(X, np.arange(N) // 3)
    loaded = saved_and_loaded(model, tmp_path)
    assert cells(loaded.cases_.index) == cells(index)
    assert loaded.cases_.index.names == index.names
    assert loaded.cases_.reset_index(drop=True).equals(model.cases_.reset_index(drop=True))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(loaded.transform(X), model.transform(X))


@quickly
@given(st.one_of(*(some(values, object) for values in OBJECTS), TYPED))
def test_classes(tmp_path, labels):
    X = np.arange(N)[:, None] / 2
    try:
        model = kdml.KDMLClassifier(random_state=0).fit(X, labels.to_series())
    except ValueError:  # such as a gap, or fractions: there is no model to save
        return
    loaded = saved_and_loaded(model, tmp_path)
    assert loaded.classes_.dtype == model.classes_.dtype
    assert loaded.predict(X).tolist() == model.predict(X).tolist()
    assert loaded.score(X, labels.to_series()) == model.score(X, labels.to_series())


@pytest.mark.parametrize("last", [7, None])
def test_arrow_labels_open_where_pyarrow_is_not_installed(last, tmp_path, monkeypatch):
    labels = [2**62 + row for row in range(N - 1)] + [last]
    X = pd.DataFrame(np.arange(N) / 2, pd.Index(labels, dtype="int64[pyarrow]"))
    kdml.KDMLClassifier().fit(X, np.arange(N) // 3).save(tmp_path / "model.kdml")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    index = kdml.load(tmp_path / "model.kdml").casebook_.labels
    assert index.tolist() == labels
    assert isinstance(index.dtype, np.dtype)


def test_the_release_saved_time_zones_that_it_could_not_open(tmp_path):
    """Release 1.0 wrote this file. Never remake it."""
    model = kdml.load(Path(__file__).parents[1] / "fixtures" / "release1" / "time_zones.kdml")
    instants = pd.date_range("2024-03-28", periods=N, tz="UTC")  # the clocks change on the 31st
    for each in (model, saved_and_loaded(model, tmp_path)):
        levels = each.cases_.index.to_frame()
        assert all(levels[name].tolist() == instants.tolist() for name in levels)
        assert levels["file"].dt.hour.tolist() == [0, 0, 0, 0, 1, 1]
        assert levels["iana"].dt.hour.tolist() == [1, 1, 1, 1, 2, 2]
        assert levels["named"].dt.hour.tolist() == [2] * N
        assert each.predict(each.cases_).tolist() == list("aaabbb")
