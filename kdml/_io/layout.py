"""Find the table in a grid: its header, and the rows and columns that hold data."""

from collections import Counter
from itertools import count, islice, pairwise
from typing import NamedTuple

import pandas as pd

from kdml._io.asides import drop_asides
from kdml._io.grid import HEAD, UNCOMPUTED, Cell, Grid, Rows, check_size, count_filled
from kdml._io.names import count_names
from kdml._io.notes import Notes
from kdml._io.numbers import mostly_numbers, read_number
from kdml._io.options import ReadOptions
from kdml._table.spelling import as_text
from kdml._table.wording import list_rows, list_values, quote
from kdml.exceptions import ReadError

_INDEX = "index"  # the name by which to ask for a first column that has none
_MOST_SKIPPED = 20  # more ragged rows than this are no slip, but a misread file


class Layout(NamedTuple):
    """The table in a grid.

    Attributes
    ----------
    cells : pandas.DataFrame
        The data cells, under names that are all different, and indexed by row number.
    namesakes : dict
        For each name that the header repeats, the names that its columns were given.
    row_names : pandas.Series or None
        A first column for which the header has no cell, as R writes it.
    """

    cells: pd.DataFrame
    namesakes: dict[str, list[str]]
    row_names: pd.Series | None


def find_table(grid: Grid, options: ReadOptions, wanted: list[str], notes: Notes) -> Layout:
    """Find the header, with the help of the `wanted` column names, and the cases below it."""
    rows = {n: row for n, row in grid.rows.items() if n not in options.skip_rows}
    if not rows:
        raise ReadError("The table is empty.")
    header_row = options.header_row
    if header_row is None:
        header_row = _guess_header_row(rows, wanted, notes)
    if header_row == 0:
        header: list[Cell] = list(range(1, max(map(len, rows.values())) + 1))
    elif header_row in rows:
        header = rows[header_row]
    else:
        raise ReadError(f"Row {header_row}, given as the header, is empty.")

    if UNCOMPUTED in header:
        finding = f"The header in row {header_row} has a formula without its value."
        raise ReadError(finding, "Open the workbook in a spreadsheet program and save it.")

    body = {n: row for n, row in rows.items() if n > header_row}
    if 0 not in options.skip_rows:
        body = drop_asides(body, header, notes)
    if not body:
        raise ReadError(f"There are no rows below the header in row {header_row}.")
    has_row_names = grid.sep is not None and _has_row_names(body, header)
    if has_row_names:
        notes.add("Each row has one cell more than the header: its first is taken as its name.")
        header = ["", *header]
    if grid.sep:
        _check_widths(body, header)

    width = max(len(header), *map(len, body.values()))
    check_size(n_cells=width * len(body))
    for row in body.values():
        row += [""] * (width - len(row))
    cells = pd.DataFrame(list(body.values()), index=list(body), dtype=object)
    names = _name_columns(header, width, wanted)
    row_names = cells[0] if has_row_names else None
    for c, name in enumerate(names):
        if not name and not (has_row_names and c == 0):
            _note_unnamed(cells[c], notes)
    namesakes = _rename_repeats(names, notes)
    is_named = [bool(name) for name in names]
    return Layout(cells.set_axis(names, axis=1).loc[:, is_named], namesakes, row_names)


def _guess_header_row(rows: Rows, wanted: list[str], notes: Notes) -> int:
    """Take the first row that has most wanted names, and is not a title."""
    head = dict(islice(rows.items(), HEAD))
    usual_filled = sorted(map(count_filled, head.values()))[len(head) // 2]
    # A word that recurs down a column is a value, even if it is also a wanted name.
    distinct_rows = set(map(tuple, head.values()))
    times_in_column = Counter(place for row in distinct_rows for place in enumerate(row))

    has_numbers = {n: any(read_number(cell).by_mark for cell in row) for n, row in head.items()}
    row_below = dict(pairwise(head))

    def score(n: int) -> tuple[int, bool, bool]:
        row = head[n]
        n_filled = count_filled(row)
        if row[0] == "" and n_filled == len(row) - 1:  # a column of row names has no header
            n_filled += 1
        is_lone_cell = n_filled == 1 < usual_filled  # a title may well be the target's name
        unique = [cell for c, cell in enumerate(row) if times_in_column[c, cell] == 1]
        n_names = 0 if is_lone_cell else count_names(unique, wanted)
        is_no_title = n_filled > usual_filled / 2
        is_full = n_filled >= usual_filled - 1
        lies_on_data = not has_numbers[n] and n in row_below and has_numbers[row_below[n]]
        return n_names, is_no_title, n_names > 0 or is_full or lies_on_data

    header_row = max(head, key=score)
    above = [n for n in head if n < header_row]
    if above:
        notes.add(f"The header is in row {header_row}; skipped {list_rows(above)}.", header_row=...)
    if mostly_numbers(head[header_row]):
        notes.warn(f"The header in row {header_row} looks like data.", header_row=0)
    return header_row


def _has_row_names(body: Rows, header: list[Cell]) -> bool:
    """Tell whether every row starts with a name of its own that the header has no cell for."""
    rows = body.values()
    if header[-1] == "" or any(len(row) != len(header) + 1 for row in rows):
        return False
    ends_in_separator = all(row[-1] == "" for row in rows)
    return not ends_in_separator and len({row[0] for row in rows} - {""}) == len(rows)


def _check_widths(body: Rows, header: list[Cell]) -> None:
    """Refuse rows of text with too few or too many cells: their values may have moved."""
    n_named = max(c for c, name in enumerate(header, 1) if name != "")
    usual_width = Counter(map(len, body.values())).most_common(1)[0][0]
    allowed = range(n_named, max(len(header), usual_width) + 1)
    ragged = [
        n for n, row in body.items() if len(row) not in allowed or count_filled(row[len(header) :])
    ]
    if not ragged:
        return
    first, *others = ragged
    see_also = f" (see also {list_rows(others)})" if others else ""
    finding = f"Row {first} has {len(body[first])} cell(s), but the header has {n_named}{see_also}."
    if len(ragged) <= _MOST_SKIPPED and len(ragged) < len(body):
        advice = "Mend it, check {sep}, or give {skip_rows}."
        raise ReadError(finding, advice, sep=..., skip_rows=ragged)
    advice = "Check {sep} and {header_row}, and that cells with a separator are in quotes."
    raise ReadError(finding, advice, sep=..., header_row=...)


def _name_columns(header: list[Cell], width: int, wanted: list[str]) -> list[str]:
    """Return each column's name. One without gets the name that pandas gives it, if wanted."""
    names = [as_text(name) for name in header] + [""] * (width - len(header))
    asked_for = set(wanted) - set(names)
    for c, name in enumerate(names):
        if not name and c == 0 and _INDEX in asked_for:
            names[c] = _INDEX
        elif not name and f"Unnamed: {c}" in asked_for:
            names[c] = f"Unnamed: {c}"
    return names


def _note_unnamed(cells: pd.Series, notes: Notes) -> None:
    filled = cells.index[cells != ""]
    finding = f"Left out column {cells.name + 1}, which has no name but values in"
    if len(filled) and cells.name == 0:
        notes.add(f"{finding} {list_rows(filled)}.", "{id} names the rows by it.", id=_INDEX)
    elif len(filled):
        notes.add(f"{finding} {list_rows(filled)}.")


def _rename_repeats(names: list[str], notes: Notes) -> dict[str, list[str]]:
    """Rename the second "age" to "age.1" in place, as pandas does. Return `Layout.namesakes`."""
    taken = set(names)
    given: dict[str, list[str]] = {}
    for c, name in enumerate(names):
        if name and name in given:
            suffixes = count(len(given[name]))
            names[c] = next(f"{name}.{k}" for k in suffixes if f"{name}.{k}" not in taken)
            taken.add(names[c])
        given.setdefault(name, []).append(names[c])
    namesakes = {name: group for name, group in given.items() if name and len(group) > 1}
    for name, group in namesakes.items():
        notes.add(f"{len(group)} columns are named {quote(name)}: read as {list_values(group)}.")
    return namesakes
