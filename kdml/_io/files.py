"""Open a file, standard input or a packaged table, and tell its format from its first bytes."""

import gzip
import io
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

from kdml import datasets
from kdml._io import grid
from kdml._io.grid import Grid, check_size, number_rows, refusing_damage
from kdml._io.notes import Notes
from kdml._io.options import ReadOptions, Style
from kdml._io.text import read_text
from kdml._io.workbook import read_workbook
from kdml._table.wording import quote
from kdml.exceptions import ReadError

_GZIP = b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
_PARQUET = b"PAR1"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_MOST_SHEETS = 10  # a workbook may be as large as so many tables, since only one is unpacked


def is_packaged(path: str) -> bool:
    """Tell whether this is the name of a packaged table, and of no file."""
    return path in datasets.names() and not Path(path).is_file()


def read_grid(
    path: str, options: ReadOptions, wanted: list[str], remembered: Style, notes: Notes
) -> Grid:
    """Return a file's cells. The `wanted` column names help to pick the sheet or the separator."""
    if is_packaged(path):
        X, y = datasets.load(path)
        table = X.join(y).astype(object)
        rows = number_rows([table.columns, *table.where(table.notna(), "").to_numpy()])
        return Grid(rows, categories=dict.fromkeys(X.select_dtypes("category")))
    data = _read_bytes(path)
    if data.startswith(_GZIP):
        with refusing_damage("gzip file"):
            data = _read_to_limit(gzip.GzipFile(fileobj=io.BytesIO(data)))
    if data.startswith(_ZIP):
        with refusing_damage("workbook"):
            return read_workbook(data, options.sheet, wanted, notes)
    if data.startswith(_PARQUET) and b"\0" in data:
        if find_spec("pyarrow") is None:
            raise ReadError(
                "Parquet files need pyarrow.", "Install it, or the extra kdml[parquet]."
            )
        from kdml._io.parquet import read_parquet

        with refusing_damage("Parquet file"):
            return read_parquet(data)
    if data.startswith(_OLD_OFFICE):
        raise ReadError("This is an old .xls file, or has a password. Save it as plain xlsx.")
    return read_text(data, options, wanted, remembered, notes)


def _read_bytes(path: str) -> bytes:
    if path == "-":
        if sys.stdin.isatty():
            raise ReadError("'-' stands for standard input, but nothing is piped in.")
        return _read_to_limit(sys.stdin.buffer)
    if path.isidentifier() and not Path(path).exists():
        raise ReadError(
            f"There is no file or packaged table named {quote(path)}. "
            f"The tables are {', '.join(datasets.names())}."
        )
    with Path(path).expanduser().open("rb") as stream:
        return _read_to_limit(stream)


def _read_to_limit(stream: BinaryIO | gzip.GzipFile) -> bytes:
    data = stream.read(grid.MAX_BYTES + 1)
    n_tables = _MOST_SHEETS if data.startswith(_ZIP) else 1
    if len(data) > grid.MAX_BYTES:
        data += stream.read((n_tables - 1) * grid.MAX_BYTES)
    check_size(n_bytes=len(data) / n_tables)
    return data
