"""Single values as short text."""

import math

import pandas as pd

from kdml._cases.model.cells import amount_in_words
from kdml._io import ROW
from kdml._table.spelling import as_text
from kdml._table.wording import list_rows, list_values

_LONGEST_CELL = 40  # characters: three such cells still fit on a line or two of a terminal


def row_name(index_name: object, label: object) -> str:
    """Return "customer C104" or "row 17"."""
    return f"{index_name or 'row'} {label}"


def row_names(labels: pd.Index) -> str:
    """Return "customer 'C104', 'C107'" or "rows 3, 8"."""
    if labels.name in (None, ROW):
        return list_rows(labels)
    return f"{labels.name} {list_values(labels)}"


def change_in_words(change: float) -> str:
    """Return a change in an amount, with its sign."""
    return ("+" if change >= 0 else "") + amount_in_words(change)


def percent_rounded_down(share: float) -> str:
    """Return a percentage rounded down, so that 100% means all."""
    return f"{math.floor(1000 * share) / 10:.1f}%"


def cell_text(cell: object) -> str:
    """Return a cell of the user's table as short text."""
    if pd.isna(cell):
        return "(blank)"
    text = f"{cell:.10g}" if isinstance(cell, float) else as_text(cell)
    if isinstance(cell, pd.Timedelta):
        text = text.removesuffix(" 00:00:00") if cell.days else text.removeprefix("0 days ")
    if len(text) > _LONGEST_CELL:
        return text[: _LONGEST_CELL - 3] + "..."
    return text
