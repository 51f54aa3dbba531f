"""Guess whether a file's column holds numbers, dates, durations or categories."""

import re

from kdml._io.columns import MEASURES, FileColumn, is_day_number
from kdml._io.grid import Cell
from kdml._io.notes import Notes
from kdml._table.checks import look_like_measures, looks_like_id
from kdml._table.dates import are_spans_of_years
from kdml._table.spelling import as_text
from kdml._table.wording import list_values, quote

_ZERO_PADDED = re.compile(r"0\d+")
# Words among measures are slips if they fill at most this share of the rows...
_STRAY_SHARE = 0.1
# ...or if there are more than this many distinct measures for each distinct word.
_MEASURES_A_WORD = 5
# With fewer levels, figures such as "18-25" or "2nd" serve well enough as categories.
_MANY_FIGURES = 8


def guess_kind(column: FileColumn, notes: Notes) -> str:
    """Return "number", "date", "duration" or "category".

    A column that is nearly all numbers is one of numbers, so that reading it stops at the stray
    word.
    """
    if column.plain_marks:
        return "number"
    name = quote(column.name)
    n_values = sum(column.counts[cell] for cell in column.values)
    for kind in MEASURES:
        measures = column.readings(kind)
        if not measures or (kind == "date" and all(map(is_day_number, measures))):
            continue
        words = [cell for cell in column.values if cell not in measures]
        if kind == "date" and are_spans_of_years(map(str, column.values)):
            notes.add(f"{name} has spans of years such as {quote(column.values[0])}, not months.")
            return "category"
        if kind == "number":
            codes = _zero_padded_codes(column)
            if codes:
                example = quote(codes[0])
                notes.add(f"{name} has codes such as {example}: read as categories.", numeric=...)
                if looks_like_id(len(measures), n_values):
                    notes.warn(f"{name} looks like an ID.", id=..., ignore=...)
                return "category"
            if column.unit and len(measures) <= len(words):  # 1st, 2nd, 3rd
                break
        n_strays = sum(column.counts[cell] for cell in words)
        is_lone_slip = n_strays == 1 and n_values > 2
        are_rare = is_lone_slip or n_strays <= _STRAY_SHARE * n_values
        if are_rare or len(measures) > _MEASURES_A_WORD * len(words):
            return kind
        if len(measures) > len(words):
            notes.add(
                f"{name} mixes {kind}s with words such as {quote(words[0])} in "
                f"{column.rows_with(words[:1])}: read as categories.",
                missing=...,
            )
    texts = [as_text(cell) for cell in column.values]
    if len(texts) >= _MANY_FIGURES and look_like_measures(texts):
        notes.warn(
            f"{name} has figures such as {list_values(texts[:3])} in no one form that kdml reads, "
            "so each is a category. If their size or order matters, write them as plain numbers "
            "or as 2024-12-31; if not, name it as a category.",
            categorical=...,
        )
    return "category"


def _zero_padded_codes(column: FileColumn) -> list[Cell]:
    """Return the cells such as 007, unless a shorter or a decimal number shows they are amounts."""
    codes = column.matching(_ZERO_PADDED)
    width = min((len(str(code)) for code in codes), default=0)
    texts = map(as_text, column.readings("number"))
    return codes if all(text.isdigit() and len(text) >= width for text in texts) else []
