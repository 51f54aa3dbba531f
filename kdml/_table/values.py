"""A column's distinct values and their kind, whatever the type that holds them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from kdml._table.measures import are_iso_dates, stored_kind, to_number
from kdml._table.spelling import Level, level_key, to_json_value


def without_arrow_dictionary(values: pd.Series) -> pd.Series:
    """Return Arrow's form of a category as pandas' own, in the same order."""
    if not isinstance(values.dtype, pd.ArrowDtype):
        return values
    import pyarrow as pa  # whoever has such a column has pyarrow

    is_dictionary = pa.types.is_dictionary(values.dtype.pyarrow_dtype)
    return pa.array(values).to_pandas() if is_dictionary else values


def infer_kind(name: str | int, values: pd.Series) -> str:
    """Return the `Column.kind` of values that are not all gaps."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "ordered" if values.cat.ordered else "category"
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiumM":
        return stored_kind(values) or "category"
    # Go by the values, without the blanks.
    _, distinct = factorize(name, values)
    filled = [value for value in distinct.tolist() if not isinstance(value, str) or value.strip()]
    if not filled:
        return "category"
    if are_iso_dates(filled):
        return "date"
    return stored_kind(filled) or "category"


def factorize(name: str | int, values: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return each row's position among the distinct values (-1 for a gap), and those."""
    try:
        positions, distinct = pd.factorize(without_arrow_dictionary(values))
    except (TypeError, NotImplementedError) as error:
        raise TypeError(
            f"Column {name!r} holds lists or other containers. Each cell of the "
            "argument must be a string, a date, a boolean or a number."
        ) from error
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.categories[distinct.codes]
    return positions, distinct


def scalars(values: pd.Index) -> Iterable[Any]:
    """Return something quick to loop over, in which a float32 stays one."""
    return values.to_numpy() if types.is_float_dtype(values) else values.tolist()


def deduplicate(values: pd.Index) -> list[Level]:
    """Return one level for each distinct `level_key`, leaving out blanks."""
    levels = {level_key(value): to_json_value(value) for value in scalars(values)}
    levels.pop("", None)
    return list(levels.values())


def reading_order(level: Level) -> tuple[float, str]:
    """Sort numbers by size and then words by alphabet, so that codes ignore the rows' order."""
    key = level_key(level)
    number = to_number(key) if key[0] in "-.0123456789" else np.nan
    return (np.inf if np.isnan(number) else number, key)
