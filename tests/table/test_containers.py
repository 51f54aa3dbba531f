"""Codes and rows that a container's own conversion would spoil, and life without pyarrow."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import kdml
from kdml._table import Schema

CODES = [2**53 + 1, 2**53 + 2, None, 2**53]


@pytest.mark.parametrize(
    "X",
    [
        pl.DataFrame({"c": CODES}),
        pl.DataFrame({"c": CODES}, schema={"c": pl.UInt64}).lazy(),
        pl.DataFrame({"c": CODES}, schema={"c": pl.Int128}),
        pa.table({"c": CODES}),
        pa.table({"c": pa.array(CODES).dictionary_encode()}),
        pd.DataFrame({"c": pd.array(CODES, "Int64")}),
        {"c": CODES},
        [{"c": code} for code in CODES],
        [[code] for code in CODES],
        np.ma.masked_equal([[code or 0] for code in CODES], 0),
    ],
)
def test_huge_codes_stay_distinct_beside_a_gap(X):
    schema = Schema.infer(X, categorical=[0])
    assert schema.decode(schema.encode(X)).iloc[:, 0].tolist() == CODES


@pytest.mark.parametrize("dtype", [">i4", ">u8", ">f8"])
def test_big_endian_codes(dtype):
    codes = np.array([[7], [3], [7]], dtype)
    frame = pd.DataFrame(codes)
    for X in (codes, frame, codes.view([("c", dtype)])[:, 0]):
        assert Schema.infer(X, categorical=[0]).encode(X).tolist() == [[1], [0], [1]]
    assert frame.dtypes[0] == dtype


@pytest.mark.parametrize("name", ["DensityFeatures", "KDML", "LMNN", "KDMLClassifier"])
def test_one_row_under_set_output(name):
    X = pd.DataFrame(
        np.random.default_rng(0).normal(size=(12, 2)), list("abcdefghijkl"), ["u", "v"]
    )
    model = getattr(kdml, name)().set_output(transform="pandas").fit(X, [0, 1] * 6)
    pd.testing.assert_frame_equal(model.transform(X.loc["c"]), model.transform(X.loc[["c"]]))


WITHOUT_PYARROW = """
import sys
sys.modules["pyarrow"] = None
import datetime as dt, pandas as pd, polars as pl, kdml
from kdml._table import Schema

columns = {"n": [1, None, 3], "town": ["a", "b", None], "day": [dt.date(1970, 1, 2)] * 3}
X = pl.DataFrame(columns).with_columns(size=pl.Series(list("SLS"), dtype=pl.Enum(["S", "L"])))
X.write_csv("t.csv")
X.write_parquet("t.parquet")
for table in (X, pd.DataFrame(columns), kdml.read_table("t.csv")):
    print(Schema.infer(table).encode(table)[:, :3].tolist())
kdml.read_table("t.parquet")
"""


def test_only_parquet_needs_pyarrow(tmp_path):
    command = [sys.executable, "-c", WITHOUT_PYARROW]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    expected = "[[1.0, 0.0, 1.0], [nan, 1.0, 1.0], [3.0, nan, 1.0]]"
    assert done.stdout.splitlines() == [expected] * 3, done.stderr
    assert "kdml[parquet]" in done.stderr.splitlines()[-1]
