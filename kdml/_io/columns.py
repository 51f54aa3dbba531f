"""One column of a file: what its cells could mean, and its values as a given kind."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import pandas as pd

from kdml._io.grid import UNCOMPUTED, Cell
from kdml._io.notes import Notes
from kdml._io.numbers import CURRENCY, MARKS, read_number
from kdml._table import Column, dates
from kdml._table.spelling import as_text, find_levels, fold, like_the_levels
from kdml._table.wording import list_phrases, list_rows, list_values, quote
from kdml.exceptions import ReadError

# The kinds that are not categories, in the order in which they are tried, and their types.
MEASURES = {"number": "float64", "date": "datetime64[us]", "duration": "timedelta64[us]"}
# For each cell that can be of some kind, its value under each style that can read it.
Readings = dict[Cell, dict[str, Any]]

_GAP = re.compile(
    r"\?|na|n/a|n\.a\.|nan|nat|null|<na>|\\n"
    # A spreadsheet's errors, in its own language: #N/A, #NV, #DIV/0!, #WERT!, #NAME?
    r"|#n/[abd]|#nv|#[¡¿]?(div/0|deel/0|null?|nulo|spill|calc|value|valore?|valeur|wert|waarde"
    r"|ref|rif|bezug|verw|num|nombre|zahl|getal|name|naam|nome?)[!?]"
)
# Among numbers and dates these are gaps too. Among words they are categories.
_DASH = re.compile(r"[-\u2013\u2014]+|\.|none")
_INFINITY = re.compile(r"[-+]?(inf|infinity|∞)")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,30})(\.\d+)?(e[-+]?\d\d?)?", re.ASCII)
# What a spreadsheet shows for an unformatted date from about 1927 to 2091.
_DAY_NUMBER = re.compile(r"[1-6]\d{4}([.,]\d+)?")


class FileColumn:
    """A column's cells by row number, and the ways in which they can be read.

    A *style* is a decimal mark for numbers, and an order of day, month and year for dates.
    Durations have one style, "". Each distinct cell is read once.

    Parameters
    ----------
    cells : pandas.Series
        Named as the column, and indexed by row number.
    missing : list of str or None
        The words for a gap, or None for the usual ones. Among measures, where the usual ones can
        mean nothing else, only an empty list turns them off.
    day_zero : datetime
        The date that the file's day numbers count from.
    learned : Column, optional
        The column as a model learned it. It settles levels, centuries, and minutes or hours.
    """

    def __init__(
        self,
        cells: pd.Series,
        missing: Sequence[str] | None,
        day_zero: datetime,
        learned: Column | None = None,
    ) -> None:
        self.name = str(cells.name)
        self.cells = cells
        self.counts: Counter[Cell] = Counter(cells.tolist())
        self.counts.pop("", None)
        if UNCOMPUTED in self.counts:
            raise ReadError(
                f"In {self.rows_with([UNCOMPUTED])} of column {quote(self.name)}, the workbook has "
                "a formula but not its value. Open it in a spreadsheet program and save it."
            )
        self._day_zero = day_zero
        self._learned = learned
        self._known = [level for level in learned.levels if level is not None] if learned else []
        self._usual_gaps = self.matching(_GAP) if missing is None or missing else []
        self._dashes = self.matching(_DASH) if missing is None or missing else []
        words = set(map(fold, missing or ()))
        gaps = [cell for cell in self.counts if fold(cell) in words] if words else self._usual_gaps
        # A model has settled what NA is. Else the other cells do, unless the user has.
        levels = self._known if learned or words else like_the_levels(gaps, self.counts)
        texts = set(map(as_text, levels))
        self._gaps = [cell for cell in gaps if as_text(cell) not in texts]

    def matching(self, pattern: re.Pattern[str]) -> list[Cell]:
        """Return the distinct texts that match the pattern, in lower case."""
        return [c for c in self.counts if isinstance(c, str) and pattern.fullmatch(c.lower())]

    def gap_words(self, kind: str) -> list[Cell]:
        """Return the cells that stand for a gap in a column of this kind."""
        if kind in MEASURES:
            return list(dict.fromkeys(self._gaps + self._usual_gaps + self._dashes))
        return self._gaps

    @property
    def is_empty(self) -> bool:
        """Whether the column has nothing but gaps."""
        return len(self._gaps) == len(self.counts)

    @cached_property
    def values(self) -> list[Cell]:
        """The distinct cells that are not gaps in a column of measures."""
        gaps = set(self.gap_words("number"))
        return [cell for cell in self.counts if cell not in gaps]

    @cached_property
    def plain_marks(self) -> list[str]:
        """The decimal marks that fit, if all cells are numbers that `float` reads without doubt.

        Most columns are such, and it spares the time and memory of each cell's readings.
        """
        if not self.values or not all(map(_is_plain_number, self.values)):
            return []
        dotted = [cell for cell in self.values if isinstance(cell, str) and "." in cell]
        if not dotted:
            return list(MARKS)
        proves_point = any("," not in read_number(cell).by_mark for cell in dotted)
        return ["."] if proves_point else []

    @cached_property
    def _numbers(self) -> tuple[Readings, str]:
        """The readings of the numbers that have the column's usual unit, and that unit."""
        numbers = {cell: read_number(cell) for cell in self.values}
        units: Counter[str] = Counter()
        for cell, number in numbers.items():
            units[number.unit] += self.counts[cell] if number.by_mark else 0
        usual = max(units, key=units.__getitem__, default="")
        # "$5" beside "7" is safe to read, but "5 million" or "5%" is not.
        currencies = [unit for unit in units if CURRENCY.fullmatch(unit)]
        if not usual and currencies:
            usual = currencies[0]
        allowed = {usual, ""} if usual in currencies else {usual}
        readings = {
            cell: by_mark
            for cell, (by_mark, unit) in numbers.items()
            if by_mark and unit in allowed and all(map(math.isfinite, by_mark.values()))
        }
        return readings, usual

    @cached_property
    def _dates(self) -> Readings:
        readings = {cell: _read_date_cell(cell, self._day_zero) for cell in self.values}
        return {cell: by_order for cell, by_order in readings.items() if by_order}

    @cached_property
    def minutes_first(self) -> bool | None:
        """Whether a time such as 45:00 is minutes and seconds; None if there is none."""
        longest = self._learned.high if self._learned else None
        return dates.have_minutes_first(list(map(str, self.values)), longest)

    @cached_property
    def _durations(self) -> Readings:
        lengths = {c: dates.read_duration(str(c), self.minutes_first) for c in self.values}
        return {cell: {"": length} for cell, length in lengths.items() if length is not None}

    @property
    def unit(self) -> str:
        """The unit or currency that is written with the numbers, or ""."""
        return "" if self.plain_marks else self._numbers[1]

    def readings(self, kind: str) -> Readings:
        """Return, for each cell that can be of this kind, its value under each style."""
        if kind == "number":
            return self._numbers[0]
        return self._dates if kind == "date" else self._durations

    def styles(self, kind: str) -> list[str]:
        """Return the styles that read the most cells."""
        if kind == "number" and self.plain_marks:
            return self.plain_marks
        votes = Counter(style for by_style in self.readings(kind).values() for style in by_style)
        return [style for style in votes if votes[style] == max(votes.values())]

    def ambiguous_cell(self, kind: str, styles: list[str]) -> Cell | None:
        """Return a cell that these styles read differently, if there is one."""
        if len(styles) < 2 or (kind == "number" and self.plain_marks):
            return None
        for cell, by_style in self.readings(kind).items():
            if len({by_style.get(style) for style in styles}) > 1:
                return cell
        return None

    def rows_with(self, cells: list[Cell]) -> str:
        """Return words such as "rows 3, 8" for the rows that hold these cells."""
        return list_rows(self.cells.index[self.cells.isin(cells)])

    def locate(self, cell: Cell) -> str:
        """Return the start of a message about a cell."""
        return f"In {self.rows_with([cell])} of column {quote(self.name)}, {quote(cell)}"

    def as_measures(self, kind: str, style: str) -> pd.Series:
        """Return the column as this kind, or name a stray cell and the options that may help."""
        if kind == "number" and style in self.plain_marks:
            return self._replace({cell: float(str(cell)) for cell in self.values}, "float64")
        readings = self.readings(kind)
        values = {cell: by_style[style] for cell, by_style in readings.items() if style in by_style}
        strays = [cell for cell in self.values if cell not in values]
        if not strays:
            if kind == "date":
                trained = (self._learned.low, self._learned.high) if self._learned else None
                values = dates.with_centuries(values, self.name, trained)
            return self._replace(values, MEASURES[kind])
        first, *others = strays
        like = f" like {quote(next(iter(values)))}" if values else ""
        problem = "is infinite" if _INFINITY.fullmatch(fold(first)) else f"is not a {kind}{like}"
        see_also = f" (see also {self.rows_with(others)})" if others else ""
        finding = f"{self.locate(first)} {problem}{see_also}. Mend it, or say how to read it."
        if self._learned:
            raise ReadError(finding, missing=..., skip_rows=...)
        raise ReadError(finding, missing=..., categorical=..., skip_rows=...)

    def as_categories(self, exact: bool, notes: Notes) -> pd.Series:
        """Return the column as categories, each in the model's or else in its usual spelling.

        If `exact`, cells that differ in letter case or typography stay apart.
        """
        counts = {cell: n for cell, n in self.counts.items() if cell not in self._gaps}
        levels = find_levels(counts, self._known, exact)
        respelled = [
            f"{quote(cell)} as {quote(level)}"
            for cell, level in levels.items()
            if as_text(cell) != as_text(level)
        ]
        where = f"In {quote(self.name)},"
        if respelled:
            notes.add(f"{where} read {list_phrases(respelled, 4)}.", exact_text=...)
        new = sorted(map(str, set(levels.values()) - set(self._known)))
        n_cases = Counter(map(str.casefold, new))
        apart = [level for level in new if n_cases[level.casefold()] > 1]
        if apart and not exact:
            notes.add(f"{where} letter case is taken to tell {list_values(apart)} apart.")
        kept = [cell for cell in self._usual_gaps if cell in new]
        if kept:
            notes.add(f"{where} read {list_values(kept)} as a category, not a gap.", missing=...)
        return self._replace(levels, "object")

    def _replace(self, values: dict[Cell, Any], dtype: str) -> pd.Series:
        """Return each cell's entry in `values`, or a gap if it has none."""
        data = [values.get(cell) for cell in self.cells.tolist()]
        return pd.Series(data, index=self.cells.index, dtype=dtype, name=self.name)


def is_usual_gap(cell: Cell) -> bool:
    """Tell whether a cell is one of the usual words or signs for a gap."""
    text = str(cell).lower()
    return bool(_GAP.fullmatch(text) or _DASH.fullmatch(text))


def is_day_number(cell: Cell) -> bool:
    """Tell whether a cell could be a spreadsheet's date that has lost its format."""
    return bool(_DAY_NUMBER.fullmatch(str(cell)))


def _is_plain_number(cell: Cell) -> bool:
    if isinstance(cell, str):
        return bool(_PLAIN_NUMBER.fullmatch(cell))
    return isinstance(cell, int | float) and math.isfinite(cell)


def _read_date_cell(cell: Cell, day_zero: datetime) -> dict[str, datetime]:
    if isinstance(cell, datetime):
        return dict.fromkeys(dates.ORDERS, dates.in_utc(cell))
    if is_day_number(cell):
        days = float(str(cell).replace(",", "."))
        return dict.fromkeys(dates.ORDERS, day_zero + timedelta(seconds=round(days * 86_400)))
    return dates.read_date(cell) if isinstance(cell, str) else {}
