"""Write results: text for a terminal, CSV for a spreadsheet, and files whole or not at all."""

import re
import sys
from collections.abc import Iterable

import pandas as pd
from pandas.api.types import is_numeric_dtype
from tabulate import tabulate

from kdml._cli.messages import printable
from kdml._core.files import replacing

# What a spreadsheet would run as a formula. A number, or a sign on its own, is safe.
_FORMULA = re.compile(r"(?![-+]?[\d.]*$)\s*[-+=@\uff0b\uff0d\uff1d\uff20]")
_FIGURE = re.compile(r"[-+]?[\d.,]*%?")


def show(*blocks: str | pd.DataFrame) -> None:
    """Print lines of text, and tables of text in aligned columns."""
    for block in blocks:
        lines = [block] if isinstance(block, str) else _aligned(block)
        for line in lines:
            print(printable(line))


def write(data: bytes, path: str | None) -> None:
    """Write to the file, or to standard output if `path` is None or "-"."""
    if path in (None, "-"):
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        return
    with replacing(str(path)) as file:
        file.write(data)


def write_csv(table: pd.DataFrame, path: str | None, shares: Iterable[str] = ()) -> None:
    """Write a table as UTF-8 CSV in which no cell is a formula.

    The columns in `shares`, such as probabilities, get six decimals. Any other number may be the
    user's own, and keeps its digits.
    """
    table = table.copy()
    for name in set(shares) & set(table.select_dtypes(float)):
        table[name] = table[name].map("{:z.6f}".format, na_action="ignore")
    table = table.apply(_without_formulas)
    header = [_as_text(name) for name in table.columns]
    text = table.to_csv(index=False, header=header, float_format=_digits, lineterminator="\n")
    # Without the mark, Excel takes UTF-8 for the local code page. Other programs may trip on it.
    marked = path not in (None, "-") and not text.isascii()
    write(text.encode("utf-8-sig" if marked else "utf-8", errors="replace"), path)


def alignments(table: pd.DataFrame) -> list[str]:
    """Return "left" or "right" for each column of text. Figures line up on the right."""
    sides = ["left"]  # the first column names the lines, even with numbers
    for _, column in table.iloc[:, 1:].items():
        is_figures = all(_FIGURE.fullmatch(str(cell)) for cell in column)
        sides.append("right" if is_figures else "left")
    return sides


def _aligned(table: pd.DataFrame) -> list[str]:
    text = tabulate(
        table.to_numpy().tolist(),
        headers=[str(name) for name in table.columns],
        tablefmt="plain",
        colalign=alignments(table),
        disable_numparse=True,
    )
    return text.splitlines()


def _digits(number: float) -> str:
    """Return the shortest text that reads back as the number, with 8 for 8.0."""
    return str(number).removesuffix(".0")


def _without_formulas(column: pd.Series) -> pd.Series:
    return column if is_numeric_dtype(column) else column.map(_as_text, na_action="ignore")


def _as_text(value: object) -> str:
    text = printable(str(value))
    return f"'{text}" if _FORMULA.match(text) else text
