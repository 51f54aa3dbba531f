"""The parts of an xlsx file, and the few facts in them that python-calamine does not pass on."""

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import Any
from xml.etree.ElementTree import Element, XMLPullParser, fromstring

from kdml._io.grid import HEAD, Cell, check_size
from kdml.exceptions import ReadError

Place = tuple[int, int]  # a cell's row and column, counted from 0
# By column and then by row, each formula's stored result as text, or None if it has none.
Formulas = dict[int, dict[int, str | None]]

_WORKBOOK = "xl/workbook.xml"
_LINKS = "xl/_rels/workbook.xml.rels"
_STYLES = "xl/styles.xml"
_STRINGS = "xl/sharedstrings.xml"
# What else people have in a ZIP archive, by a member that gives it away.
_OTHER_ARCHIVES = {
    "kdml.json": "This is a kdml model, not a table. A command takes the model, then the table.",
    "content.xml": "This is an OpenDocument file. Save the table as xlsx or CSV.",
    "xl/workbook.bin": "This is a binary workbook (xlsb). Save the table as xlsx or CSV.",
}
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
# In a number format, text in quotes or brackets, or after \, _ or *, does not scale the number.
_LITERAL = re.compile(r'"[^"]*"|\[[^\[\]]*\]|[\\_*].')
_LONG_INTEGER = re.compile(r"[0-9]{16,38}")  # a float holds 15 digits, and a database 38
_CELL_END = re.compile(rb"</(?:\w+:)?(?:c|si)>")
_MARKUP = 100  # bytes of XML for each cell, which do not count towards the limit
_BLOCK = 2**12  # bytes at a time; with more elements alive, garbage collection takes over
_HEAD_BYTES = 2**22  # of a sheet's XML, in which its header is looked for


class Package:
    """An xlsx file, of which only the parts that are asked for are unpacked.

    Attributes
    ----------
    is_visible : dict
        For the name of each sheet of cells, whether the spreadsheet shows it.
    counts_from_1904 : bool
        Whether dates are days since 1904, as on old Macs, and not since 1900.
    asks_to_be_computed : bool
        Whether the program that wrote it left the formulas to the spreadsheet.
    """

    def __init__(self, data: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        self._members = {_normal(name): name for name in self._archive.namelist()}
        if _WORKBOOK not in self._members:
            causes = [cause for name, cause in _OTHER_ARCHIVES.items() if name in self._members]
            unknown = "This is a ZIP archive with no workbook in it. Unpack it, and give the table."
            raise ReadError(causes[0] if causes else unknown)

        # The parts that all sheets share, under the names at which calamine looks for them.
        self._shared = {name: self._unpack(name) for name in ("_rels/.rels", _WORKBOOK, _LINKS)}
        worksheets = {}
        for link in fromstring(self._shared[_LINKS]):
            target = _normal(posixpath.join("xl", link.attrib["Target"]))
            role = link.attrib["Type"].rpartition("/")[2]
            if role == "worksheet":
                worksheets[link.get("Id")] = target
            elif role in ("styles", "sharedStrings") and target in self._members:
                self._members[_normal(f"xl/{role}.xml")] = self._members[target]
        self._shared |= {name: self._unpack(name) for name in (_STYLES, _STRINGS)}
        self._strings = ["".join(s.itertext()) for s in _elements(self._shared[_STRINGS], "si")]

        workbook = fromstring(self._shared[_WORKBOOK])
        self._sheet_parts = {}
        self.is_visible = {}
        for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
            link_id = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            if link_id in worksheets:
                self._sheet_parts[sheet.attrib["name"]] = worksheets[link_id]
                self.is_visible[sheet.attrib["name"]] = sheet.get("state", "visible") == "visible"
        self.counts_from_1904 = _is_set(workbook.find("{*}workbookPr"), "date1904")
        self.asks_to_be_computed = _is_set(workbook.find("{*}calcPr"), "fullCalcOnLoad")

    def head(self, name: str) -> list[list[str]]:
        """Return the texts in the first rows of a sheet that have more than one."""
        with self._archive.open(self._members[self._sheet_parts[name]]) as part:
            rows = _elements(part.read(_HEAD_BYTES), "row")
        texts = (list(filter(None, map(self._text, row))) for row in rows)
        return list(islice((row for row in texts if len(row) > 1), HEAD))

    def sheet(self, name: str) -> tuple[io.BytesIO, dict[Place, Cell], Formulas]:
        """Return the sheet alone for calamine, the cells that it misreads, and the formulas."""
        part = self._unpack(self._sheet_parts[name])
        corrections, formulas = self._inspect(part)
        # As text, an error such as #SPILL! is a gap with a note. calamine would refuse it.
        parts = self._shared | {self._sheet_parts[name]: part.replace(b' t="e"', b' t="str"')}
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for part_name in filter(parts.get, parts):
                archive.writestr(part_name, parts[part_name])
        file.seek(0)
        return file, corrections, formulas

    def _unpack(self, name: str) -> bytes:
        """Return a part, or nothing if it is absent. Stop as soon as it is past a limit."""
        if name not in self._members:
            return b""
        unpacked = io.BytesIO()
        n_cells = 0
        with self._archive.open(self._members[name]) as part:
            while block := part.read(_BLOCK):
                unpacked.write(block)
                n_cells += len(_CELL_END.findall(block))
                check_size(unpacked.tell() - _MARKUP * n_cells, n_cells)
        return unpacked.getvalue()

    def _inspect(self, part: bytes) -> tuple[dict[Place, Cell], Formulas]:
        corrections: dict[Place, Cell] = {}
        formulas: Formulas = defaultdict(dict)
        percent_styles = _percent_styles(self._shared[_STYLES])
        height = 0
        width = 0
        n_letters = 0
        for row, column, cell in _filled_cells(part):
            if row >= height or column >= width:
                height = max(height, row + 1)
                width = max(width, column + 1)
            value = cell.findtext(cell.tag[:-1] + "v")  # in the namespace of the cell's own tag, c
            is_number = cell.get("t", "n") == "n"
            if cell[0].tag.endswith("f") and not cell[-1].tag.endswith("is"):
                formulas[column][row] = None if is_number and not value else value
            if cell.get("t") == "s":
                text = self._text(cell)
                n_letters += len(text)
                if not text:  # for an index such as -1, calamine would take the first string
                    corrections[row, column] = ""
            elif is_number and value and cell.get("s", "0") in percent_styles:
                corrections[row, column] = _as_percentage(float(value))
            elif is_number and value and _LONG_INTEGER.fullmatch(value):
                corrections[row, column] = int(value)
        check_size(n_letters, height * width)  # calamine fills the rectangle and copies each string
        return corrections, formulas

    def _text(self, cell: Element) -> str:
        text = "".join(cell.itertext()).strip()
        if cell.get("t") != "s":
            return text
        return self._strings[int(text)] if text.isdecimal() else ""


def _elements(xml: bytes, tag: str) -> Iterator[Element]:
    """Yield each whole element with this tag, and then free it. The XML may be cut short."""
    parser: Any = XMLPullParser()
    for start in range(0, len(xml), _BLOCK):
        parser.feed(xml[start : start + _BLOCK])
        for _, element in parser.read_events():
            if element.tag.endswith(tag) and element.tag.rpartition("}")[2] == tag:
                yield element
                element.clear()


def _filled_cells(part: bytes) -> Iterator[tuple[int, int, Element]]:
    """Yield a sheet's cells. A row or cell that does not state its place follows the last."""
    row = -1
    for element in _elements(part, "row"):
        row = int(element.get("r", row + 2)) - 1
        column = -1
        for cell in element:
            reference = cell.get("r", "")
            letters = reference.rstrip("0123456789")
            column = _column(letters) if reference else column + 1
            if len(cell):
                yield int(reference[len(letters) :] or row + 1) - 1, column, cell


def _percent_styles(part: bytes) -> set[str]:
    """Return the numbers of the styles that show a number as a percentage."""
    styles = fromstring(part or "<styleSheet/>")
    formats = dict(_BUILT_IN_FORMATS)
    for custom in styles.iterfind("{*}numFmts/{*}numFmt"):
        formats[custom.get("numFmtId", "")] = _LITERAL.sub("", custom.get("formatCode", ""))
    return {
        str(number)
        for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if "%" in formats.get(style.get("numFmtId", ""), "")
    }


def _as_percentage(share: float) -> str:
    """Return 0.125 as "125e-1%", which reads as the 12.5% of the CSV that the workbook would save.

    It has no decimal mark, so that it says nothing of the marks in the sheet's text.
    """
    percent = Decimal(f"{100 * share:.15g}")
    places = max(0, -int(percent.as_tuple().exponent)) if percent.is_finite() else 0
    exponent = f"e-{places}" if places else ""
    return f"{percent.scaleb(places):f}{exponent}%"


def _normal(name: str) -> str:
    """Return a part's name in one spelling: the format ignores case and a leading slash."""
    return posixpath.normpath(name.replace("\\", "/")).lstrip("/").lower()


def _is_set(element: Element | None, attribute: str) -> bool:
    return element is not None and element.get(attribute) in ("1", "true")


@lru_cache(2**14)  # a sheet's most columns
def _column(letters: str) -> int:
    """Return the position of a column such as "C"."""
    number = 0
    for letter in letters.replace("$", "").upper()[:4]:  # with four, it is past the limit
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1
