"""The cells of an xlsx workbook, as the spreadsheet shows them."""

from datetime import datetime

from python_calamine import CalamineSheet, CalamineWorkbook

from kdml._io.grid import DAY_ZERO, UNCOMPUTED, Cell, Grid, check_size, number_rows, to_cell
from kdml._io.names import count_names
from kdml._io.notes import Notes
from kdml._io.xlsx import Formulas, Package, Place
from kdml._table.wording import list_values, quote
from kdml.exceptions import ReadError


def read_workbook(data: bytes, name: str | None, wanted: list[str], notes: Notes) -> Grid:
    """Return the sheet `name`, or else the one with the `wanted` column names."""
    package = Package(data)
    name = _choose_sheet(package, name, wanted, notes)
    file, corrections, formulas = package.sheet(name)
    sheet = CalamineWorkbook.from_filelike(file).get_sheet_by_name(name)
    rows = [list(map(to_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    uncomputed = _uncomputed(formulas, package.asks_to_be_computed, notes)
    for place, cell in (corrections | dict.fromkeys(uncomputed, UNCOMPUTED)).items():
        _set(rows, place, cell)
    _fill_merged(rows, sheet)
    day_zero = datetime(1904, 1, 1) if package.counts_from_1904 else DAY_ZERO
    return Grid(number_rows(rows), day_zero=day_zero)


def _choose_sheet(package: Package, name: str | None, wanted: list[str], notes: Notes) -> str:
    titles = list(package.is_visible)
    if not titles:
        raise ReadError("The workbook has no sheet of cells.")
    if name is not None:
        for title in titles:
            if title.casefold() == name.casefold():
                return title
        raise ReadError(f"There is no sheet {quote(name)}, only {list_values(titles, 8)}.")
    if len(titles) == 1:
        return titles[0]

    def score(title: str) -> tuple[bool, int, bool]:
        rows = package.head(title)
        n_names = max((count_names(row, wanted) for row in rows), default=0)
        return package.is_visible[title], n_names, len(rows) > 1

    chosen = max(titles, key=score)
    notes.add(f"Reading sheet {quote(chosen)} of {list_values(titles, 8)}.", sheet=...)
    return chosen


def _uncomputed(formulas: Formulas, asks_to_be_computed: bool, notes: Notes) -> list[Place]:
    """Return the formulas that have no result.

    Programs that write workbooks do not compute them. They store nothing, or 0 for every formula.
    """
    places = []
    for column, results in formulas.items():
        are_placeholders = asks_to_be_computed and set(results.values()) <= {"0", "", None}
        places += [(row, column) for row in results if are_placeholders or results[row] is None]
    all_results = {result for results in formulas.values() for result in results.values()}
    if all_results == {"0"} and not places:
        notes.warn(
            "Every formula in the sheet has the value 0. If they were never computed, open the "
            "workbook in a spreadsheet program and save it."
        )
    return places


def _set(rows: list[list[Cell]], place: Place, cell: Cell) -> None:
    """Put a cell in its place, which may lie beyond the last value."""
    row, column = place
    rows += [[] for _ in range(row + 1 - len(rows))]
    rows[row] += [""] * (column + 1 - len(rows[row]))
    rows[row][column] = cell


def _fill_merged(rows: list[list[Cell]], sheet: CalamineSheet) -> None:
    """Repeat a merged cell in each of its rows."""
    ranges = sheet.merged_cell_ranges or []
    check_size(n_cells=sum(min(last[0] - first[0], len(rows)) for first, last in ranges))
    for (top, column), (bottom, _) in ranges:
        if top < len(rows) and column < len(rows[top]):
            for row in range(top + 1, min(bottom + 1, len(rows))):
                _set(rows, (row, column), rows[top][column])
