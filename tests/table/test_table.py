"""The edge that reads users' tables, against encodings worked out by hand."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from kdml import DensityFeatures, KDMLClassifier, TableWarning, datasets
from kdml._table import Schema, accuracy, check_amounts, encode_labels, label_codes

pytestmark = pytest.mark.filterwarnings("error")
nan = np.nan

MIXED = pd.DataFrame(
    {
        "amount": [1.5, nan, 3.0],
        "count": pd.array([4, 2, pd.NA], dtype="Int64"),
        "town": ["York", None, "Bath"],
        "member": [True, False, None],
        "size": pd.Categorical([None, "small", "large"], ["small", "large"], ordered=True),
        "joined": pd.to_datetime(["1970-01-03", None, "1971-01-01"]),
        "wait": pd.to_timedelta([12, 48, None], unit="h"),
    }
)
ENCODED = np.array(
    [[1.5, 4, 1, 1, nan, 2, 0.5], [nan, 2, nan, 0, 0, nan, 2], [3, nan, 0, nan, 1, 365, nan]]
)


def one(values, **options):
    return Schema.infer(pd.DataFrame({"c": values}), **options)


def codes(schema, values):
    return schema.encode(pd.DataFrame({"c": values}))[:, 0]


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame.copy,
        pd.DataFrame.convert_dtypes,
        lambda X: X.astype(object),
        lambda X: X.astype(object).where(X.notna(), pd.NA),
        lambda X: X.astype(object).where(X.notna(), None),
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X[X.columns[::-1]].assign(extra=1),
        lambda X: X.to_dict("records"),
        lambda X: X.to_dict("list"),
        pl.from_pandas,
        lambda X: pl.from_pandas(X).lazy(),
        pa.Table.from_pandas,
    ],
)
def test_every_container_gives_the_same_table(convert):
    assert_array_equal(Schema.infer(MIXED).encode(convert(MIXED)), ENCODED)
    kinds = {column.name: column.kind for column in Schema.infer(convert(MIXED)).columns}
    assert [kinds[name] for name in MIXED if name != "size"] == [
        *["number", "number", "category", "category", "date", "duration"]
    ]


@pytest.mark.parametrize("row", range(3))
def test_one_row_as_a_series_or_dict(row):
    for query in (MIXED.iloc[row], MIXED.iloc[row].to_dict()):
        assert_array_equal(Schema.infer(MIXED).encode(query), ENCODED[[row]])


@pytest.mark.parametrize("convert", [list, np.array, lambda rows: np.array(rows, dtype=object)])
def test_rows_that_mix_numbers_and_words(convert):
    rows = convert([[1.5, "b", 7], [2.5, "a", 8]])
    schema = Schema.infer(rows)
    assert schema.names == ["x0", "x1", "x2"]
    assert_array_equal(schema.encode(rows), [[1.5, 1, 7], [2.5, 0, 8]])


def test_polars_types():
    X = pl.DataFrame(
        {
            "x": [1.0, nan, None, 2.0],
            "day": [dt.date(1970, 1, 2), None, dt.date(1970, 1, 5), None],
            "grade": pl.Series(["low", "high", None, "low"], dtype=pl.Enum(["low", "high"])),
            "price": [Decimal("1.5"), None, Decimal("2.5"), None],
        }
    )
    expected = [[1, 1, 0, 1.5], [nan, nan, 1, nan], [nan, 4, nan, 2.5], [2, nan, 0, nan]]
    assert_array_equal(Schema.infer(X).encode(X), expected)
    assert not Schema.infer(X).categorical.any()


def test_json_and_decoding_round_trip():
    schema = Schema.infer(MIXED)
    assert Schema.from_json(json.loads(json.dumps(schema.to_json(), allow_nan=False))) == schema
    decoded = schema.decode(ENCODED)
    assert decoded.isna().equals(MIXED.isna())
    for name in MIXED:
        assert decoded[name].dropna().tolist() == MIXED[name].dropna().tolist()


@pytest.mark.parametrize("choice", [["b"], [1], [-1], [False, True], np.array([False, True])])
def test_categorical_by_name_position_or_mask(choice):
    X = pd.DataFrame({"a": [1, 2, 3], "b": [30, 4, 30]})
    assert not Schema.infer(X).categorical.any()
    assert_array_equal(Schema.infer(X, choice).encode(X), [[1, 1], [2, 0], [3, 1]])


@pytest.mark.parametrize("choice", ["b", ["B"], [2], [True], None])
def test_bad_categorical(choice):
    with pytest.raises(ValueError, match="categorical"):
        Schema.infer(pd.DataFrame({"a": [1, 2], "b": [3, 4]}), choice)


def test_a_level_is_the_same_as_integer_float_or_text():
    schema = one([8, 8.0, "8", "8.0", " 8", 10, "007", 0.1], categorical=["c"])
    assert len(schema.levels[0]) == 4
    assert_array_equal(codes(schema, [8.0, 10.0, nan]), [2, 3, nan])
    assert_array_equal(codes(schema, ["10", "007", "0.1", ""]), [3, 1, 0, nan])
    assert_array_equal(codes(schema, np.float32([0.1, 8])), [0, 2])


def test_codes_ignore_row_order_and_unused_categories():
    assert one(["b", "a"]) == one(["a", "b"]) == one(pd.Categorical(["a", "b"], ["z", "b", "a"]))


def test_blank_text_is_a_gap_in_any_column():
    for values in ([1.5, "", 3, " "], ["1970-01-02 12:00", " ", "1970-01-04", ""]):
        assert_array_equal(codes(one(values), values), [1.5, nan, 3, nan])


@pytest.mark.parametrize("gap", [nan, None, ""])
def test_a_column_that_was_empty_in_training_takes_anything(gap):
    schema = Schema.infer(pd.DataFrame({"a": [1, 2], "c": gap}))
    with pytest.warns(TableWarning, match="'c' has 'word', 5, not seen"):
        assert_array_equal(schema.encode({"a": [1, 2], "c": ["word", 5]}), [[1, -1], [2, -1]])


def test_numpy_columns_are_read_like_any_other_and_never_shared():
    X = pd.DataFrame({"a": np.float32([0.1, nan, 3]), "b": np.uint8([3, 1, 2]), "c": nan, "d": 7.0})
    schema = Schema.infer(X)
    assert schema == Schema.infer(X.astype({"a": "Float32", "b": "UInt8", "d": object}))
    assert_array_equal(schema.encode(X), X)
    assert not np.shares_memory(Schema.infer(array := np.eye(3)).encode(array), array)


def test_bytes_are_text():
    assert one([b"b", "caf\u00e9".encode()]) == one(["b", "caf\u00e9"])


def test_dates_in_any_form():
    schema = one(["1970-01-01", None, "1970-01-11 12:00"])
    assert_array_equal(codes(schema, [dt.date(1970, 1, 3)]), [2])
    assert_array_equal(codes(schema, pd.to_datetime(["1970-01-03 06:00+06:00"])), [2])
    assert_array_equal(codes(schema, pd.period_range("1970-01", periods=2, freq="M")), [0, 31])
    assert_array_equal(codes(schema, [nan]), [nan])
    for wrong in ("03/01/1970", 1970):
        with pytest.raises(ValueError, match="'c' should hold dates"):
            codes(schema, [wrong])


def test_dates_that_stand_for_never():
    days = [dt.date(1970, 1, 1), dt.date(9999, 12, 31)]
    for values in (days, list(map(str, days))):
        assert_array_equal(codes(one(values), values), [0, (days[1] - days[0]).days])


def test_numbers_as_text_in_a_query():
    assert_array_equal(codes(one([1, 9]), ["2.5", "", None, 3, "nan"]), [2.5, nan, nan, 3, nan])
    with pytest.raises(ValueError, match="'c' should hold numbers, but has 'n/a'"):
        codes(one([1, 9]), ["2.5", "n/a"])


@pytest.mark.parametrize(
    ("training", "query", "expected", "message"),
    [
        (["a", "b"], ["b", "z"], [1, -1], "'z', not seen"),
        (["a", "b"], ["B"], [1], "'B', in another letter case"),
        (["ab", "AB"], ["Ab"], [-1], "'Ab', not seen"),
        ([True, False], [1, 0], [1, 0], "1, 0, in another"),
        (pd.Categorical(["a", "b"], ordered=True), ["z"], [nan], "'z', not seen"),
        ([1.5, 2.0], [1.7, 170], [1.7, 170], r"170, far outside .*1\.5 to 2"),
    ],
)
def test_surprises_get_an_answer_and_a_warning(training, query, expected, message):
    with pytest.warns(TableWarning, match=f"Column 'c' has {message}"):
        assert_array_equal(codes(one(training), query), expected)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"P{i}" for i in range(50)], "looks like an ID"),
        ([f"{day}/1/2024" for day in range(1, 29)] * 2, "holds dates as text,"),
        ([f"2024-01-{day}" for day in range(10, 31)] + ["soon"], r"holds dates .*for 'soon'"),
        ([*map(str, np.arange(50) / 4), "?"], r"holds numbers as text \(but for '\?'\)"),
    ],
)
def test_suspect_training_columns(values, message):
    with pytest.warns(TableWarning, match=f"Column 'c' {message}"):
        one(values)


@pytest.mark.parametrize("name", datasets.names())
def test_real_tables_raise_no_warning(name):
    X, _ = datasets.load(name)
    assert_array_equal(np.isnan(Schema.infer(X).encode(X)), X.isna())


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [1, -np.inf]}), "'b' contains infinity"),
        (MIXED[:0], "no rows"),
        ([], "no rows"),
        (pd.DataFrame({"a": [7, 7], "b": ["x", "x"], "c": [nan, nan]}), "Every column is const"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]), "more than one column named 'a'"),
        (sparse.eye_array(3), "Sparse"),
        ([1, 2, 3], "Reshape"),
        ([[1, 2], [3]], "equally long rows"),
        (pd.DataFrame({"a": [[1], [2]]}), "'a' holds lists"),
    ],
)
def test_bad_tables(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Schema.infer(X)


def test_queries_are_matched_by_name_or_refused():
    schema = Schema.infer(MIXED)
    with pytest.raises(ValueError, match="lacks the training column.* 'town'.* has 'Town'"):
        schema.encode(MIXED.rename(columns={"town": "Town"}))
    with pytest.warns(TableWarning, match="matched by position"):
        assert_array_equal(schema.encode(MIXED.to_numpy()), ENCODED)
    with pytest.raises(ValueError, match="X has 6 features"):
        schema.encode(MIXED.to_numpy()[:, 1:])


@pytest.mark.parametrize("names", [[0, 1], [1, 0], [2020, 2021], ["a", 5], [("a", 1), ("a", 2)]])
def test_names_that_are_not_text_are_matched_too(names):
    X = pd.DataFrame([[1, 20], [2, 10]], columns=names)
    schema = Schema.infer(X, categorical=[True, False])
    assert schema.levels[schema.categorical.argmax()] == [1, 2]
    assert_array_equal(schema.encode(X.iloc[:, ::-1]), schema.encode(X))


@pytest.mark.parametrize(
    "labels", [["no", "yes"], [False, True], [-1, 1], [0.0, 2.0], np.array([3, 4], dtype=object)]
)
@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pd.Categorical, pl.Series, pd.array])
def test_labels_come_back_as_given(labels, wrap):
    y = [labels[1], labels[0], labels[1]]
    classes, codes = encode_labels(wrap(y))
    assert codes.tolist() == [1, 0, 1]
    assert [(type(c), c) for c in classes.tolist()] == [(type(c), c) for c in labels]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", nan, "b"], "1 missing"),
        (["a", "", "b", " "], "2 missing"),
        (pd.array([1, pd.NA, 2]), "1 missing"),
        (pl.Series(["a", None, "b"]), "1 missing"),
        ([0.5, 1.0], "continuous"),
        ([1.0, np.inf], "infinite"),
        (["a", 1], "mixes types"),
        (["a", "a"], r"only one class \('a'\)"),
        ([[0, 1], [1, 0]], "1d array"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        encode_labels(y)


def test_a_name_in_place_of_a_table_or_of_labels_is_explained():
    X, y = datasets.load("heart")
    with pytest.raises(TypeError, match="not the text 'loans.csv'"):
        DensityFeatures().fit("loans.csv", y)
    with pytest.raises(TypeError, match=r"X.pop\('sex'\)"):
        DensityFeatures().fit(X, "sex")


def test_digits_that_were_called_categorical_get_no_warning():
    X = pd.DataFrame({"postcode": [f"0{1000 + row % 25}" for row in range(100)]})
    with pytest.warns(TableWarning, match="numbers as text"):
        Schema.infer(X)
    assert len(Schema.infer(X, ["postcode"]).levels[0]) == 25


@pytest.mark.parametrize("tick", ["x", True, 1.0])
@pytest.mark.parametrize("gap", [None, nan, ""])
def test_a_gap_in_a_tick_box_is_a_level(tick, gap):
    values = [tick, gap, gap, tick]
    schema = one(values)
    assert schema.levels == [[None, tick]]
    for repeats in (1, 10):  # few rows and many are encoded by different code
        assert_array_equal(codes(schema, values * repeats), [1, 0, 0, 1] * repeats)
    assert schema.decode(np.array([[0.0], [1.0]]))["c"].isna().tolist() == [True, False]


def test_a_tick_box_can_give_the_class():
    random = np.random.default_rng(0)
    y = random.integers(2, size=120)
    X = pd.DataFrame({"age": random.normal(size=120), "complained": np.where(y, "x", None)})
    with pytest.warns(TableWarning, match="gives the target exactly"):
        model = KDMLClassifier(random_state=0).fit(X[:60], y[:60])
    assert model.score(X[60:], y[60:]) == 1


SAME_VALUES = {
    "number": [[0.5, 2.0, None], [Decimal("0.5"), 2, None], [Decimal("0.5"), Decimal(2), None]],
    "date": [
        [dt.datetime(1970, 1, 1, 12), dt.datetime(1970, 1, 3), None],
        [dt.datetime(1970, 1, 1, 12), dt.date(1970, 1, 3), None],
        ["1970-01-01 14:00 GMT+2", "1970-01-02 18:30 UTC-5:30", None],
    ],
    "duration": [[dt.timedelta(0.5), dt.timedelta(2), None]],
}


@pytest.mark.parametrize("kind", SAME_VALUES)
def test_the_same_values_give_the_same_column_in_any_type(kind):
    for values in SAME_VALUES[kind]:
        forms = [pd.Series(values), pd.Series(values, dtype=object)]
        if type(values[0]) is type(values[1]):
            forms.append(pd.arrays.ArrowExtensionArray(pa.array(values)))
        for form in forms:
            (column,) = one(form).columns
            assert (column.kind, column.low, column.high) == (kind, 0.5, 2)


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.DataFrame, pa.table, lambda c: arrow_backed(pa.table(c))]
)
def test_a_time_of_day_is_a_duration(convert):
    X = convert({"c": [dt.time(6), None, dt.time(18)]})
    assert_array_equal(Schema.infer(X).encode(X)[:, 0], [0.25, nan, 0.75])
    assert_array_equal(codes(Schema.infer(X), ["12:00", "6:00 PM"]), [0.5, 0.75])


def arrow_backed(table):
    return table.to_pandas(types_mapper=pd.ArrowDtype)


@pytest.mark.parametrize("convert", [pa.table, lambda X: arrow_backed(pa.table(X))])
def test_an_arrow_category_keeps_its_order(convert):
    X = pd.DataFrame({"c": pd.Categorical(["L", None, "S"], ["S", "M", "L"], ordered=True)})
    X["d"] = pd.Categorical([7, 30, 7])
    assert Schema.infer(convert(X)) == Schema.infer(X)
    assert_array_equal(Schema.infer(X).encode(convert(pd.concat([X] * 9)))[:3, 0], [2, nan, 0])


def test_few_rows_are_encoded_as_many_are():
    X = MIXED.assign(
        code=[2**60 + 1, 2**60 + 2, 7],
        small=np.float32([0.1, 0.2, nan]),
        moment=pd.to_datetime(["1969-05-01 10:00:00.123456"] * 2 + [None], utc=True),
        day=["2024-02-29", "2024-03-01 12:30", ""],
    )
    for table in (X, X[["amount", "code", "small"]]):
        schema = Schema.infer(table, ["code", "small"])
        many = schema.encode(pd.concat([table] * 9))
        assert_array_equal(schema.encode(table), many[:3])


def test_new_levels_come_after_the_old():
    schema = one(["b", "d"]).with_levels({"c": ["c", "B", "a", None, "d"]})
    assert schema.levels == [["b", "d", "a", "c"]]
    assert_array_equal(codes(schema, ["a", "d"]), [2, 1])
    with pytest.raises(ValueError, match="'XL', whose place in its order"):
        one(pd.Categorical(["S", "L"], ordered=True)).with_levels({"c": ["XL"]})


@pytest.mark.parametrize("wrap", [list, pd.Series, pl.Series, lambda y: np.array(y).astype(str)])
def test_amounts_in_any_container(wrap):
    assert check_amounts(MIXED, wrap([1.5, 2.0, -3.0])).amounts.tolist() == [1.5, 2, -3]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, nan, 2], "1 missing"),
        (np.array([1, nan, 2]), "1 missing"),
        ([1, 2, np.inf], "1 infinite amount.*position 2"),
        (["1", "2", "many"], "but has 'many'"),
        (MIXED["joined"].ffill(), "plain numbers"),
        ([7, 7, 7], r"constant \(7\)"),
        ([1, 2], "3 rows, 2 labels"),
    ],
)
def test_bad_amounts(y, message):
    with pytest.raises(ValueError, match=message):
        check_amounts(MIXED, y)


def test_labels_are_matched_as_levels_are():
    assert label_codes(np.array(["0", "1"], object), [1, 0.0, 2, None]).tolist() == [1, 0, -1, -1]
    assert label_codes(np.array(["FALSE", "TRUE"], object), [True, False]).tolist() == [1, 0]
    assert label_codes(np.array(["8", "8.0"], object), ["8.0", "8"]).tolist() == [1, 0]


@pytest.mark.parametrize(
    "label",
    [
        lambda x: pd.cut(x, [-9, 0, 9]),
        lambda x: (x > 0).astype(int).astype(object),
        lambda x: pd.to_datetime((x > 0).astype(int), unit="D"),
    ],
)
def test_accuracy_takes_the_labels_that_fit_took(label):
    x = pd.Series(np.r_[-2:-1:9j, 1:2:9j])
    model = KDMLClassifier(random_state=0).fit(x.to_frame("x"), label(x))
    queries = pd.DataFrame({"x": [-1.5, 1.5]})
    assert accuracy(model, queries, label(pd.Series([-1, -1])), sample_weight=[3, 1]) == 0.75
