"""Settle how a file writes its numbers and dates, where a cell such as 1,234 leaves it open."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from kdml._io.columns import MEASURES, FileColumn, is_day_number
from kdml._io.notes import Notes
from kdml._io.options import ReadOptions, Style
from kdml._table.dates import has_short_year
from kdml._table.wording import list_values, quote
from kdml.exceptions import ReadError

# For each kind that has styles, the field of `ReadOptions` and of `Style` that names one.
_OPTIONS = {"number": "decimal", "date": "dates"}
_IN_WORDS = {
    ".": "a decimal point",
    ",": "a decimal comma",
    "dmy": "the day first",
    "mdy": "the month first",
    "ymd": "the year first",
}


def read_measures(
    kinds: dict[FileColumn, str], options: ReadOptions, past: Style, own: Style, notes: Notes
) -> dict[str, pd.Series]:
    """Return the numbers, dates and durations by name, and note in `own` the styles proved.

    A column's style comes from the user, else from its own cells, else from the other columns,
    else from the `past` file that the model learned from, else from custom.
    """
    if past.sep != own.sep:  # then it comes from another program, perhaps in another country
        past = Style()
    values = {}
    columns_by_guess = defaultdict(list)
    for kind in MEASURES:
        option = _OPTIONS.get(kind, "")
        given = getattr(options, option, None)
        candidates = {c: [given] if given else c.styles(kind) for c in kinds if kinds[c] == kind}
        proven = {styles[0] for styles in candidates.values() if len(styles) == 1}
        if option and len(proven) == 1:
            setattr(own, option, proven.pop())
        for column, styles in candidates.items():
            ambiguous = column.ambiguous_cell(kind, styles)
            is_guess = ambiguous is not None or styles in ([","], ["dmy"], ["mdy"], ["ymd"])
            if ambiguous is not None:
                styles = [_settle(column, str(ambiguous), styles, option, own, past)]
            values[column.name] = column.as_measures(kind, styles[0] if styles else "")
            if is_guess and not given:
                columns_by_guess[kind, _IN_WORDS[styles[0]], option].append(column.name)
            for guess in _other_guesses(column, kind, values[column.name]):
                columns_by_guess[kind, guess, ""].append(column.name)
    for (kind, guess, option), names in columns_by_guess.items():
        overrides = {option: ...} if option else {}
        notes.add(f"Read {list_values(names, 8)} as {kind}s with {guess}.", "", **overrides)
    return values


def _settle(
    column: FileColumn, cell: str, styles: list[str], option: str, own: Style, past: Style
) -> str:
    """Return the style of an ambiguous cell: this file's, the past file's, or the customary one."""
    if option == "decimal":
        has_points = own.sep == "," or ("." in cell and own.sep in ("\t", "|", " "))
        customary = "." if has_points else None
    else:
        has_day_first = "." in cell[:3] or ("mdy" not in styles and "/" in cell)
        customary = "dmy" if has_day_first else None
    for style in (getattr(own, option), getattr(past, option), customary):
        if style in styles:
            return style
    finding = f"{column.locate(cell)} could have {' or '.join(_IN_WORDS[s] for s in styles)}."
    advice = f"Give {{{option}}} with {' or '.join(map(quote, styles))}."
    raise ReadError(finding, advice, **{option: ...})


def _other_guesses(column: FileColumn, kind: str, values: pd.Series) -> Iterator[str]:
    """Yield what else was assumed of a column, in words that follow "read as dates with"."""
    if kind == "number" and column.unit:
        yield f"the unit {quote(column.unit)}"
    if kind == "date" and any(map(is_day_number, column.values)):
        yield "a spreadsheet's day numbers"
    if kind == "date" and any(has_short_year(str(cell)) for cell in column.values):
        yield f"years from {values.min().year} to {values.max().year}"
    if kind == "duration" and column.minutes_first is not None:
        yield f"{'minutes' if column.minutes_first else 'hours'} first in times such as 8:30"
