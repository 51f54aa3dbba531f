"""Whether a target holds classes or amounts. The library and the commands share this one rule."""

from typing import Any

import numpy as np
import pandas as pd

from kdml._table.dependence import explained_shares, follows_order, ranks_of
from kdml._table.frames import as_frame
from kdml._table.measures import stored_kind
from kdml._table.schema import Schema
from kdml._table.wording import silence_table_warnings

FEW_CLASSES = 20  # more whole numbers than this are amounts, unless they prove to be codes
_ALWAYS_CLASSES = 5  # so few need not recur, as in a table of six rows
_MOST_CLASSES = 1000
_ROWS_A_CODE = 4  # at the median; with fewer, the columns cannot show that numbers are codes
_TOLD_APART = 0.4  # of a column's variance. With less, an order could be lost in the noise.
_MAX_ROWS = 20_000  # on which the columns are asked


def are_few_classes(n_distinct: int, n_rows: int) -> bool:
    """Tell whether a target has few values, which recur as classes do."""
    return n_distinct <= min(FEW_CLASSES, max(n_rows / 2, _ALWAYS_CLASSES))


def could_be_classes(n_distinct: int, n_rows: int) -> bool:
    """Tell whether words could be classes, and are no IDs or free text."""
    return n_distinct <= FEW_CLASSES or n_distinct <= min(n_rows / 2, _MOST_CLASSES)


def infer_task(y: Any, X: Any) -> str:
    """Return "classes" or "amounts" for the target y of a table X.

    Numbers are amounts, unless they are whole and either few or codes. All else is classes.
    """
    values = pd.Series(np.asarray(y, dtype=object).ravel())
    distinct = values.dropna().unique()
    if stored_kind(distinct) != "number" or getattr(y, "dtype", None) == "category":
        return "classes"
    if (distinct.astype(float) % 1 != 0).any():
        return "amounts"
    if are_few_classes(len(distinct), len(values)) or _are_codes(values, as_frame(X)):
        return "classes"
    return "amounts"


def _are_codes(numbers: pd.Series, X: pd.DataFrame) -> bool:
    """Tell whether whole numbers only name groups of rows, as the numbers of depots do.

    The numbers alone cannot say: ages and the letters 1 to 26 look the same. But rows with the same
    code are alike, and rows with neighbouring codes are not, while amounts have an order.
    """
    sizes = numbers.value_counts()
    if len(sizes) > _MOST_CLASSES or sizes.median() < _ROWS_A_CODE or len(X) != len(numbers):
        return False
    rows = np.random.RandomState(0).permutation(np.flatnonzero(numbers.notna()))[:_MAX_ROWS]
    with silence_table_warnings():
        table = Schema.infer(X).encode(X.iloc[rows])
    ranks = ranks_of(table)
    groups = numbers.iloc[rows].to_numpy(float)
    if explained_shares(ranks, groups).max() < _TOLD_APART:
        return False
    return not follows_order(ranks.groupby(groups).mean())
