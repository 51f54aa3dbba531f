"""A file's table of cells, and its columns as numbers, dates, durations and categories."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from kdml._io.columns import MEASURES, FileColumn
from kdml._io.files import read_grid
from kdml._io.kinds import guess_kind
from kdml._io.layout import find_table
from kdml._io.names import find_column, require_column, require_columns
from kdml._io.notes import Notes
from kdml._io.options import ReadOptions, Style
from kdml._io.styles import read_measures
from kdml._table import Column
from kdml._table.spelling import as_text
from kdml._table.wording import list_values, quote
from kdml.exceptions import ReadError

# The name of the row labels where there is no ID: they are the numbers that a spreadsheet shows.
ROW = "row"
_KINDS_IN_WORDS = {
    "number": "Numbers",
    "date": "Dates",
    "duration": "Durations or times of day",
    "category": "Categories",
}


class FileTable:
    """The cells of a file under their column names, with all that is known of how to read them.

    The file should have the `wanted` column names, and `remembered` is the style of the file that
    the model learned from. The attribute `style` is this file's own, as far as its columns have
    been read. `notes` receives each guess.
    """

    def __init__(
        self, path: str, options: ReadOptions, wanted: list[str], remembered: Style, notes: Notes
    ) -> None:
        grid = read_grid(path, options, wanted, remembered, notes)
        self.cells, self._namesakes, self._row_names = find_table(grid, options, wanted, notes)
        self.names: list[str] = list(self.cells.columns)
        missing = remembered.missing if options.missing is None else list(options.missing)
        if options.missing and remembered.missing:
            missing = [*remembered.missing, *options.missing]
        exact = options.exact_text or remembered.exact_text
        self.style = Style(sep=grid.sep, encoding=grid.encoding, missing=missing, exact_text=exact)
        self._options = options
        self._remembered = remembered
        self._notes = notes
        self._grid = replace(grid, rows={})  # the cells are held once

    def find_one(self, name: str | None, required: bool = True) -> str | None:
        """Return the column that is the target or the ID, which no other may be mistaken for."""
        find = require_column if required else find_column
        found = find(name, self.names) if name else None
        if found in self._namesakes:
            raise ReadError(
                f"{len(self._namesakes[found])} columns are named {quote(found)}, so it is not "
                "clear which is meant. Rename one."
            )
        return found

    def find_all(self, given: Sequence[str]) -> list[str]:
        """Return the columns that a flag lists. A repeated name stands for all its columns."""
        found = require_columns(given, self.names)
        return [column for name in found for column in self._namesakes.get(name, [name])]

    def column(self, name: str, learned: Column | None = None) -> FileColumn:
        """Return one column. If a model has `learned` it, it goes by the model's name for it."""
        cells = self.cells[name].rename(str(learned.name) if learned else name)
        column = FileColumn(cells, self.style.missing, self._grid.day_zero, learned)
        if column.name in self._remembered.minutes_first:
            column.minutes_first = self._remembered.minutes_first[column.name]
        return column

    def keep_rows(self, numbers: pd.Index) -> None:
        """Leave out all other rows."""
        self.cells = self.cells.loc[numbers]

    def row_labels(self, id_column: str | None) -> pd.Index:
        """Return the IDs, or else the file's own names or numbers for its rows."""
        if id_column is not None:
            cells = self.column(id_column).cells
        elif self._row_names is not None:
            cells = self._row_names[self.cells.index]
        else:
            return self.cells.index.rename(ROW)
        ids = [cell if isinstance(cell, str) else as_text(cell) for cell in cells]
        return pd.Index(ids, name=id_column or ROW)

    def read_by_guessing(
        self, names: list[str], keep_empty: bool, amounts: str | None = None
    ) -> pd.DataFrame:
        """Return these columns, each as the kind that the user gave or that its cells suggest.

        `amounts` names a target that is read with them, since it is written in the same style.
        """
        given = dict.fromkeys(self.find_all(self._options.categorical), "category")
        given |= dict.fromkeys(self.find_all(self._options.numeric), "number")
        orders = {name: order for name, order in self._grid.categories.items() if order}
        stored = {name: Column(name, "ordered", order) for name, order in orders.items()}
        columns = [self.column(name, stored.get(name)) for name in names]
        empty = [column.name for column in columns if column.is_empty and column.name not in given]
        if empty and not keep_empty:
            self._notes.add(f"Left out {list_values(empty, 8)}: no values.")
            columns = [column for column in columns if column.name not in empty]
        given = dict.fromkeys(self._grid.categories, "category") | given
        kinds = {c: given.get(c.name) or guess_kind(c, self._notes) for c in columns}

        X = self._read(kinds, amounts)
        for kind, words in _KINDS_IN_WORDS.items():
            found = [column.name for column in kinds if kinds[column] == kind]
            if found:
                option = "numeric" if kind == "category" else "categorical"
                self._notes.add(f"{words}: {list_values(found, 20)}.", "", **{option: ...})
        for name in (column.name for column in kinds if kinds[column] == "category"):
            X[name] = pd.Categorical(X[name], orders.get(name), ordered=name in orders)
        return X

    def read_as_learned(
        self, learned: dict[str, Column], amounts: str | None = None
    ) -> pd.DataFrame:
        """Return columns as a model learned them. `learned` has the model's for each name here.

        `amounts` names a target that is read with them, and comes last.
        """
        kinds = {}
        for name, column in learned.items():
            kind = column.kind if column.kind in MEASURES else "category"
            if column.name in self._remembered.units:  # also a tick box of "5 €" or nothing
                kind = "number"
            kinds[self.column(name, column)] = kind
        X = self._read(kinds, amounts)
        ranges = {str(column.name): (column.low, column.high) for column in learned.values()}
        for name, unit in self.style.units.items():
            if X[name].notna().any() and unit != self._remembered.units.get(name, ""):
                X[name] = self._in_learned_unit(X[name], unit, *ranges.get(name, (0, 0)))
        return X.rename(columns={str(column.name): column.name for column in learned.values()})

    def _read(self, kinds: dict[FileColumn, str], amounts: str | None) -> pd.DataFrame:
        if amounts is not None:
            kinds = kinds | {self.column(amounts, Column(amounts, "number")): "number"}
        values = read_measures(kinds, self._options, self._remembered, self.style, self._notes)
        for column, kind in kinds.items():
            if kind == "number":
                self.style.units[column.name] = column.unit
            elif kind == "duration" and column.minutes_first is not None:
                self.style.minutes_first[column.name] = column.minutes_first
            elif kind == "category":
                values[column.name] = column.as_categories(self.style.exact_text, self._notes)
        self._note_gaps(kinds)
        return pd.DataFrame({c.name: values[c.name] for c in kinds}, self.cells.index)

    def _note_gaps(self, kinds: dict[FileColumn, str]) -> None:
        gap_words = {column.name: column.gap_words(kind) for column, kind in kinds.items()}
        names = [name for name in gap_words if gap_words[name]]
        if names:
            words = dict.fromkeys(word for name in names for word in gap_words[name])
            finding = f"Read {list_values(words, 8)} as a gap in {list_values(names, 8)}."
            self._notes.add(finding, missing=...)

    def _in_learned_unit(self, x: pd.Series, unit: str, low: float, high: float) -> pd.Series:
        """Return numbers whose unit is not that of training, which ran from `low` to `high`."""
        learned = self._remembered.units.get(x.name)
        now = quote(unit) if unit else "no unit"
        then = quote(learned) if learned else "no unit"
        problem = f"Column {quote(x.name)} has {now}, but the model learned it with {then}."
        if unit and learned:
            raise ReadError(f"{problem} Convert it.")
        are_shares = unit == "%" and (x / 100).between(low, high).sum() > x.between(low, high).sum()
        self._notes.warn(f"{problem} It is read as {'shares of 1' if are_shares else 'written'}.")
        return x / 100 if are_shares else x
