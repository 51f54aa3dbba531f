"""The cells of a Parquet file, and the order of its categories. Only this module needs pyarrow."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet

from kdml._io.grid import MAX_BYTES, Cell, Grid, check_size, number_rows, to_cell
from kdml._table.spelling import as_text, tidy

_BATCH = 2**16  # rows at most that are measured at a time


def read_parquet(data: bytes) -> Grid:
    """Return the grid: the column names, then each row. A stored index comes first."""
    file = parquet.ParquetFile(pa.BufferReader(data))
    _check_unpacked_size(data, file.metadata)
    # With these types, integers beside gaps do not become floats.
    frame = pd.read_parquet(pa.BufferReader(data), dtype_backend="numpy_nullable")

    # Parquet keeps categories of text only. pandas notes which others there were.
    for about in (file.schema_arrow.pandas_metadata or {}).get("columns", []):
        if about["pandas_type"] == "categorical" and about["name"] in frame:
            dtype = pd.CategoricalDtype(ordered=about["metadata"]["ordered"])
            frame[about["name"]] = frame[about["name"]].astype(dtype)

    columns = [*_stored_index(frame), *frame.items()]
    names = ["" if name is None else str(name) for name, _ in columns]
    rows = number_rows([names, *zip(*(_cells(values) for _, values in columns), strict=True)])
    categories = {
        tidy(name): _order(values)
        for name, (_, values) in zip(names, columns, strict=True)
        if isinstance(values.dtype, pd.CategoricalDtype)
    }
    return Grid(rows, categories=categories)


def _check_unpacked_size(data: bytes, metadata: parquet.FileMetaData) -> None:
    """Refuse a file past a limit before it is unpacked. Text may be stored once for many rows."""
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    chunks = [(c, group.column(c)) for group in groups for c in range(metadata.num_columns)]
    n_rows = max(metadata.num_rows, sum(group.num_rows for group in groups))
    n_values = sum(chunk.num_values for _, chunk in chunks)  # a cell may hold a list
    check_size(sum(group.total_byte_size for group in groups), max(n_rows, n_values))
    check_size(sum(metadata.schema[c].length * chunk.num_values for c, chunk in chunks))

    # Text is measured without being repeated, as a dictionary. A column in which each value
    # continues the last cannot be read so, and goes in batches that cannot pass the limit.
    texts = [chunk for _, chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
    deltas = [chunk for chunk in texts if "DELTA" in str(chunk.encodings)]
    paths = {chunk.path_in_schema for chunk in texts}
    as_dictionaries = paths - {chunk.path_in_schema for chunk in deltas}
    file = parquet.ParquetFile(pa.BufferReader(data), read_dictionary=list(as_dictionaries))
    longest_row = 1 + sum(chunk.total_uncompressed_size for chunk in deltas)
    n_bytes = 0
    for batch in file.iter_batches(min(1 + MAX_BYTES // longest_row, _BATCH), columns=list(paths)):
        n_bytes += sum(map(_unpacked_size, batch.columns))
        check_size(n_bytes)


def _unpacked_size(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type):
        return compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if pa.types.is_struct(array.type):
        return sum(map(_unpacked_size, array.flatten()))
    return _unpacked_size(array.values) if pa.types.is_nested(array.type) else array.nbytes


def _stored_index(frame: pd.DataFrame) -> Iterator[tuple[object, pd.Series]]:
    """Yield the name and values of each level of the index, unless it only counts the rows."""
    if frame.index.names == [None] and frame.index.equals(pd.RangeIndex(len(frame))):
        return
    for level, name in enumerate(frame.index.names):
        if name not in frame.columns:  # set_index(drop=False) stores it twice
            yield name, pd.Series(frame.index.get_level_values(level))


def _cells(values: pd.Series) -> list[Cell]:
    if str(values.dtype).lower() == "float32":  # through text, or 0.1 would be 0.10000000149
        values = pd.Series(
            values.to_numpy("float32", na_value=float("nan")).astype(str), dtype=float
        )
    return [to_cell(value) for value in values.tolist()]


def _order(values: pd.Series) -> list[str] | None:
    """Return the levels of an ordered category as its cells spell them."""
    if not values.cat.ordered:
        return None
    levels = (tidy(as_text(cell)) for cell in _cells(pd.Series(values.cat.categories)))
    return list(dict.fromkeys(filter(None, levels)))
