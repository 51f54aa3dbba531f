"""A file's cells by row, whatever its format, and the limits on their number and size."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import pandas as pd

from kdml._table.spelling import tidy, to_json_value
from kdml.exceptions import ReadError

MAX_BYTES = 100_000_000
MAX_CELLS = 10_000_000
HEAD = 100  # the rows in which the header and the separator are looked for
DAY_ZERO = datetime(1899, 12, 30)  # from which spreadsheets count days
UNCOMPUTED = "=(not computed)"  # the cell of a formula that has no result

# Text, in which "" is an empty cell, or the value that a workbook or Parquet file stored.
Cell = str | int | float | datetime
# Rows of cells, by the numbers that a spreadsheet shows.
Rows = dict[int, list[Cell]]


@dataclass
class Grid:
    """A file's rows, and what its format says about them.

    Attributes
    ----------
    rows : Rows
    sep, encoding : str or None
        Of a text file.
    day_zero : datetime
        The date that a workbook stores as 0.
    categories : dict
        By name, the columns that a Parquet file stores as categories, each with its levels in
        order, or None if they have no order.
    """

    rows: Rows
    sep: str | None = None
    encoding: str | None = None
    day_zero: datetime = DAY_ZERO
    categories: dict[str, list[str] | None] = field(default_factory=dict)


@contextmanager
def refusing_damage(what: str) -> Iterator[None]:
    """Turn whatever a library raises on a broken file into a `ReadError` that quotes it."""
    try:
        yield
    except (ReadError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in Rust is not even an Exception
        cause = tidy(str(error))[:200] or type(error).__name__
        raise ReadError(f"The {what} is damaged or cut short ({cause}).") from error


def check_size(n_bytes: float = 0, n_cells: int = 0) -> None:
    """Refuse a file that is past either limit."""
    if n_bytes > MAX_BYTES or n_cells > MAX_CELLS:
        raise ReadError(
            f"The table is past the limit of {MAX_BYTES // 10**6} MB (unpacked) or {MAX_CELLS:,} "
            "cells. Split it, take a sample, or read it with pandas and use kdml from Python."
        )


def number_rows(rows: Iterable[Iterable[Cell]]) -> Rows:
    """Number the rows, tidy their text, and keep those that are not empty."""
    kept = {}
    n_letters = 0
    n_cells = 0
    for number, raw in enumerate(rows, 1):
        row = [tidy(cell) if isinstance(cell, str) else cell for cell in raw]
        n_letters += sum(len(cell) for cell in row if isinstance(cell, str))
        n_cells += max(len(row), 1)
        check_size(n_letters, n_cells)
        if count_filled(row):
            kept[number] = row
    return kept


def count_filled(row: list[Cell]) -> int:
    """Count the cells that are not empty."""
    return len(row) - row.count("")


def to_cell(value: Any) -> Cell:
    """Return a value from a workbook, a Parquet file or a DataFrame as a cell."""
    if isinstance(value, str) or (type(value) is float and math.isfinite(value)):
        return value
    if pd.isna(value) is True:  # a list gives an array
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float | datetime):
        return value
    if isinstance(value, date):
        return datetime.combine(value, time())
    if isinstance(value, pd.Period):
        return value.start_time
    if isinstance(value, Decimal) and value != value.to_integral_value():
        return float(value)
    return to_json_value(value)  # in which a whole Decimal keeps every digit
