"""Delimited text: its encoding, its dialect and its rows."""

import codecs
import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, product

import clevercsv

from kdml._io.grid import HEAD, Grid, check_size, number_rows
from kdml._io.names import count_names
from kdml._io.notes import Notes
from kdml._io.numbers import read_number
from kdml._io.options import ReadOptions, Style
from kdml._table.wording import quote
from kdml.exceptions import ReadError

_ENCODING_ADVICE = (
    "If it is from Excel in Western Europe or the Americas, give {encoding}. Others, such as "
    "cp1250 and cp932, are at https://docs.python.org/3/library/codecs.html#standard-encodings."
)
# These pass for UTF-8, but are the line ends of UTF-16 and the shifts of ISO 2022.
_NOT_UTF8 = re.compile(r"\0[\r\n]\0|\x1b\$")
_SEPARATORS = ",;\t|"
_SEPARATORS_IN_WORDS = {"\t": "a tab", " ": "a space"}
_CELL_END = re.compile(f'[{_SEPARATORS}"]')
_SNIFFED = 20_000  # characters at most, as clevercsv is slow
_ODD_LINES = 10  # of each kind of quoting, that clevercsv is shown
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?(?=[\r\n])')  # Excel's way of stating it
# Some programs save a web page under the name .xls.
_OTHER_FORMATS = re.compile(
    r"""\s*+ ( (?P<JSON> \[? \s* \{ \s* "[^"\n]*" \s* : )
             | (?P<HTML> < (!doctype[ ]html|html|table) \b )
             | (?P<XML>  <\?xml )
             | (?P<LIBSVM> [-+]?[\d.]++ ([ ] \d++ : (?![0-5]\d\b) [-+\d.e]++){2} )
             | (?P<ARFF> (%.*+\s*+)*+ @relation \b ) )""",
    re.IGNORECASE | re.VERBOSE,
)
_FROM_ARFF = "Replace all its lines down to @data by one: the column names, with commas between."
_LAST_ROW = "\x04"  # added to the text: only a quote that is never closed can swallow it


def read_text(
    data: bytes, options: ReadOptions, wanted: list[str], remembered: Style, notes: Notes
) -> Grid:
    """Return the cells of a text file."""
    text, encoding = _decode(data, options.encoding, remembered.encoding)
    if not options.encoding and not encoding.startswith("utf"):
        notes.add(f"The encoding is taken to be {encoding}, as in training.", encoding=...)
    other = _OTHER_FORMATS.match(text)
    if other:
        form = next(name for name, found in other.groupdict().items() if found)
        advice = _FROM_ARFF if form == "ARFF" else "Save the table as CSV or xlsx."
        raise ReadError(f"This is {form}, which kdml does not read.", advice)

    stated = _SEPARATOR_LINE.match(text)
    text = re.sub(r"\r\n?", "\n", text[stated.end() if stated else 0 :])
    sep = options.sep or (stated[1] if stated else _detect_separator(text, wanted))
    if sep != "," and not options.sep:
        notes.add(f"The separator is {_SEPARATORS_IN_WORDS.get(sep, quote(sep))}.", sep=...)
    if sep == " ":  # any number of spaces and tabs align the columns, and NumPy marks the header
        text = re.sub(r"[ \t]+", " ", text.removeprefix("# ")).replace(" \n", "\n")
    check_size(n_cells=text.count(sep) + text.count("\n"))
    rows = _split_rows(text, sep, *_detect_quoting(text, sep), notes)
    return Grid(number_rows(rows), sep, encoding)


def _decode(data: bytes, given: str | None, remembered: str | None) -> tuple[str, str]:
    """Return the text and its encoding: the `given` one, or Unicode, or the model's code page."""
    encoding = given or json.detect_encoding(data)  # UTF-8, 16 or 32, by the first four bytes
    try:
        text = data.decode(encoding).lstrip("\ufeff")
        fault = None if given else _NOT_UTF8.search(text)
        if not fault:
            return text, encoding
        before = text[: fault.start()]
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
    if remembered and not given and not remembered.lower().startswith(("utf", "ascii")):
        return _decode(data, remembered, None)
    if b"\0" in data and not data.startswith((codecs.BOM_LE, codecs.BOM_BE)):
        finding = "This is not a table that kdml reads (CSV, TSV, xlsx or Parquet)."
        raise ReadError(finding, "If it is text, give {encoding}.", encoding=...)
    line = len(re.split(r"\r\n?|\n", before))
    advice, value = ("Give another {encoding}.", ...) if given else (_ENCODING_ADVICE, "cp1252")
    raise ReadError(f"Line {line} is not {encoding} text.", advice, encoding=value)


def _detect_separator(text: str, wanted: list[str]) -> str:
    """Return clevercsv's choice. If the `wanted` names show the header, it is a mark in that."""
    lines = text[:_SNIFFED].replace("\0", "").split("\n")[:HEAD]
    header = "".join(line for line in lines if count_names(_CELL_END.split(line), wanted))
    marks = [mark for mark in _SEPARATORS if mark in header] or _SEPARATORS
    dialect = clevercsv.Detector().detect("\n".join(lines), delimiters=marks)
    if dialect and dialect.delimiter:
        return dialect.delimiter
    # A space is no separator in one column of names, or of amounts with their unit.
    rows = [line.split() for line in lines[:-1] if line.strip()]
    has_numbers = any(sum(bool(read_number(word).by_mark) for word in row) > 1 for row in rows)
    is_one_column = count_names(lines, wanted) or any(len(row) == 1 for row in rows)
    return " " if has_numbers and not is_one_column else ","


def _detect_quoting(text: str, sep: str) -> tuple[str, bool]:
    """Return the quote, and whether a backslash escapes, as clevercsv finds and the file bears out.

    clevercsv sees the first lines, and the first with each odd kind of quoting, wherever these are.
    """
    signs = [sign for sign in ('\\"', "\\'", f"\\{sep}", f"{sep}'", f"'{sep}") if sign in text]
    if not signs:
        return '"', False
    lines = text.replace("\0", "").split("\n")
    sample = lines[:_ODD_LINES]
    for sign in signs:
        sample += islice((line for line in lines if sign in line), _ODD_LINES)
    dialect = clevercsv.Detector().detect("\n".join(sample)[:_SNIFFED], delimiters=[sep])
    is_single = dialect and dialect.quotechar == "'" and text.count("'") > text.count('"')
    marks = ["'", '"'] if is_single and sep != "'" else ['"']
    may_escape = '\\"' in signs or (dialect and dialect.escapechar == "\\")
    escapes = [False, True] if may_escape and sep != "\\" else [False]

    def count_ragged(quoting: tuple[str, bool]) -> float:
        try:
            widths = Counter(map(len, _csv_rows(text, sep, *quoting, strict=True)))
        except csv.Error:
            return math.inf
        return widths.total() - max(widths.values())

    best = min(product(marks, escapes), key=count_ragged)
    return best if count_ragged(best) < math.inf else ('"', False)


def _csv_rows(text: str, sep: str, mark: str, escapes: bool, strict: bool) -> Iterator[list[str]]:
    if escapes:  # a backslash before a letter is kept, as in MySQL's \N for a gap
        text = re.sub(r"(\\\W)|\\", lambda found: found[1] or r"\\", text)
    return csv.reader(
        io.StringIO(text),
        delimiter=sep,
        quotechar=mark,
        escapechar="\\" if escapes else None,
        skipinitialspace=True,
        strict=strict,
    )


def _split_rows(text: str, sep: str, mark: str, escapes: bool, notes: Notes) -> Iterator[list[str]]:
    rows = _csv_rows(f"{text}\n{_LAST_ROW}", sep, mark, escapes, strict=False)
    number = 0
    try:
        for number, row in enumerate(rows, 1):
            if row == [_LAST_ROW]:
                return
            if row and row[-1].endswith(_LAST_ROW):
                break
            if any("\n" in cell and cell.count(sep) >= len(row) - 1 > 0 for cell in row):
                notes.warn(f"In row {number}, quotes enclose what may be other rows.")
            if mark == "'" and number == 1:  # as OpenML writes its headers
                row = [name.strip('"') for name in row]
            yield [_unguarded(cell) if cell.startswith("=") else cell for cell in row]
    except csv.Error:  # a cell past the csv module's limit
        number += 1
    raise ReadError(
        f"Row {number} opens a quote ({mark}) that is never closed, or has a huge cell."
    )


def _unguarded(cell: str) -> str:
    """Return the 007 of ="007", which programs write so that a spreadsheet keeps it as it is."""
    guarded = re.fullmatch(r'="([^"]*)"', cell.rstrip())
    return guarded[1] if guarded else cell
