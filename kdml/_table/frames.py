"""Any supported container as a pandas DataFrame, and its columns' names and numbers."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from os import PathLike
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api import types
from scipy import sparse

from kdml._table.spelling import EXACT_INTEGERS, to_json_value
from kdml._table.wording import list_values

_BLOCK_CELLS = 2**18  # copied at a time, so that no second table is ever held


def as_frame(X: Any) -> pd.DataFrame:
    """Return any supported table as a pandas DataFrame, whose index holds the row labels."""
    if sparse.issparse(X):
        raise TypeError("Sparse input is not supported. Pass X.toarray().")
    if isinstance(X, str | PathLike):
        raise TypeError(
            f"X should be a table, not the text {str(X)!r}. Read a file with kdml.read_table "
            "first; for a row of a table, pass table.loc[[label]]."
        )
    frame = _convert(X)
    if len(frame) == 0:
        raise ValueError(f"X has no rows: 0 sample(s) (shape={frame.shape}).")
    if frame.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={frame.shape}) while a minimum of 1 is required."
        )
    dtypes = frame.dtypes.tolist()
    is_complex = [dtype.kind == "c" for dtype in dtypes]
    if any(is_complex):
        raise ValueError(
            f"Complex data not supported, in column(s) {list_values(frame.columns[is_complex])}."
        )
    swapped = [d for d, dtype in enumerate(dtypes) if getattr(dtype, "byteorder", "=") in "<>"]
    if swapped:  # big-endian, as FITS and HDF5 files give it, which pandas cannot count or sort
        frame = frame.copy(deep=False)
        for d in swapped:
            frame.isetitem(d, frame.iloc[:, d].to_numpy().astype(dtypes[d].newbyteorder("=")))
    return frame


def _convert(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, Mapping):
        if not all(map(types.is_scalar, X.values())):
            return _with_exact_codes(pd.DataFrame(X), lambda: pd.DataFrame(X, dtype=object))
        X = [X]
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        if len(X) == 1:  # finding each column's type would cost more than the prediction
            return pd.DataFrame(X, dtype=object)
        return _with_exact_codes(pd.DataFrame(X), lambda: pd.DataFrame(X, dtype=object))
    other = nw.from_native(X, pass_through=True)  # polars, Arrow and the like
    if isinstance(other, nw.LazyFrame):
        other = other.collect()
    if isinstance(other, nw.DataFrame):
        return _from_other_library(other)
    return _from_array(X)


def _with_exact_codes(frame: pd.DataFrame, as_objects: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    """Put back the huge integers that pandas has rounded to floats, as it does beside a gap."""
    floats = frame.select_dtypes("float")
    rounded = floats.columns[(floats.abs() >= EXACT_INTEGERS).any()]
    if len(rounded):
        frame[rounded] = as_objects()[rounded]
    return frame


def _from_other_library(other: nw.DataFrame) -> pd.DataFrame:
    if other.implementation.is_polars():  # whose own conversion needs pyarrow
        return pd.DataFrame(
            {column.name: _to_pandas_values(column) for column in other.iter_columns()}
        )
    frame = other.to_pandas()
    for column in other.iter_columns():
        if column.dtype.is_integer() and column.null_count() and column.name in frame:
            frame[column.name] = _to_pandas_values(column)
    return frame


def _to_pandas_values(column: nw.Series) -> ArrayLike:
    """Return a column's values as pandas holds them. Integers stay such beside a gap."""
    dtype = column.dtype
    if isinstance(dtype, nw.Enum):
        return pd.Categorical(column.to_list(), list(dtype.categories), ordered=True)
    if isinstance(dtype, nw.Categorical):
        return pd.Categorical(column.to_list())
    is_whole = dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)
    if is_whole and column.null_count():
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    if is_whole or dtype.is_float() or dtype in (nw.Boolean, nw.Date, nw.Datetime, nw.Duration):
        return column.to_numpy()
    return np.fromiter(column.to_list(), object)


def _from_array(X: Any) -> pd.DataFrame:
    if isinstance(X, np.ma.MaskedArray):
        return _with_exact_codes(pd.DataFrame(X), lambda: pd.DataFrame(X.astype(object)))
    X = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if X.dtype.names or (X.size == 0 and X.ndim < 3):
        return pd.DataFrame(X)
    if X.ndim != 2:
        raise ValueError(
            f"X should be a table of equally long rows, but its shape is {X.shape}. Reshape your "
            "data: X.reshape(1, -1) is one row, and X.reshape(-1, 1) is one column."
        )
    if X.dtype.kind not in "US":
        frame = pd.DataFrame(X, copy=False)
        return _with_exact_codes(frame.infer_objects(), frame.copy) if X.dtype == object else frame
    # NumPy makes text of every cell if one is text, so here digits are no sign of a category.
    frame = pd.DataFrame(X.astype(str))
    for d in frame:
        with suppress(ValueError):
            frame[d] = frame[d].replace("", "nan").astype(float)
    return frame


def has_names(frame: pd.DataFrame) -> bool:
    """Tell whether the columns have labels other than an array's 0, 1, 2, ..."""
    return frame.columns.tolist() != list(range(frame.shape[1]))


def column_names(frame: pd.DataFrame) -> list[Any]:
    """Return the columns' labels as JSON values."""
    return [to_json_value(name) for name in frame.columns.tolist()]


def numpy_numbers(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return a new table with the columns of NumPy numbers, NaN elsewhere, and a mask of those.

    Taking a column out of a DataFrame costs more than checking it, so these go all at once.
    """
    dtypes = frame.dtypes.tolist()
    is_number = np.array([isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes])
    table = np.full(frame.shape, np.nan)
    numbers = frame if is_number.all() else frame.iloc[:, is_number]
    block_rows = max(_BLOCK_CELLS // frame.shape[1], 1)
    for start in range(0, len(frame), block_rows):
        rows = slice(start, start + block_rows)
        table[rows, is_number] = numbers.iloc[rows].to_numpy(float)
    return table, is_number
