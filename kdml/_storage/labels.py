"""Row labels and classes as JSON, so that they come back from a file as they went in."""

import datetime as dt
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from importlib.util import find_spec
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from kdml._storage.archive import Header
from kdml._table.spelling import to_json_value
from kdml._table.wording import list_values

_MAX_CLASS_BYTES = 2**28  # a damaged dtype must not claim all memory
_ZONE_FILE = re.compile(r"tzfile\('(?:.*/zoneinfo/)?(.*)'\)")  # as dateutil names its zones

# A value that JSON lacks is written as {tag: content}. For each tag: the type, how to write it,
# and how to read it. A subclass comes before its base.
_TAGGED: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "duration": (dt.timedelta, lambda v: str(pd.Timedelta(v)), pd.Timedelta),
    "period": (
        pd.Period,
        lambda v: [v.ordinal, v.freqstr],
        lambda v: pd.Period(ordinal=v[0], freq=v[1]),
    ),
    "interval": (
        pd.Interval,
        lambda v: pack_value((v.left, v.right, v.closed)),
        lambda v: pd.Interval(*unpack_value(v)),
    ),
    "tuple": (tuple, lambda v: list(map(pack_value, v)), lambda v: tuple(map(unpack_value, v))),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


def pack_value(value: Any) -> Any:
    """Return one label as JSON. A type that the file does not know becomes text."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.Index([value])[0]
    elif isinstance(value, np.generic):
        value = value.item()
    if pd.isna(value) is True:
        return None
    if isinstance(value, float) and np.isfinite(value):
        return value
    for tag, (kind, write, _) in _TAGGED.items():
        if isinstance(value, kind):
            return {tag: write(value)}
    return to_json_value(value)


def unpack_value(packed: Any) -> Any:
    """Reverse `pack_value`."""
    if not isinstance(packed, dict):
        return packed
    ((tag, content),) = packed.items()
    return _TAGGED[tag][2](content)


def pack_classes(classes: np.ndarray) -> Header:
    """Return a classifier's classes as JSON."""
    is_time = classes.dtype.kind in "mM"
    values = classes.astype(np.int64).tolist() if is_time else list(map(pack_value, classes))
    packed = {"dtype": classes.dtype.str, "values": values}
    if not np.array_equal(unpack_classes(packed), classes):
        warnings.warn(f"The classes ({list_values(classes)}) are saved as text.", stacklevel=5)
    return packed


def unpack_classes(packed: Header) -> np.ndarray:
    """Reverse `pack_classes`."""
    dtype = np.dtype(packed["dtype"])
    if dtype.itemsize * len(packed["values"]) > _MAX_CLASS_BYTES:
        raise ValueError("The classes claim too much memory.")
    values = map(unpack_value, packed["values"])
    return np.fromiter(values, object) if dtype.kind == "O" else np.array(list(values), dtype)


def pack_index(labels: pd.Index) -> list[Header]:
    """Return each level of the row labels as JSON."""
    packed = []
    for number in range(labels.nlevels):
        level = labels.get_level_values(number)
        packed.append({"name": pack_value(level.name)} | _pack_level(level))
    return packed


def unpack_index(packed: list[Header]) -> pd.Index:
    """Reverse `pack_index`."""
    levels = [_unpack_level(level).rename(unpack_value(level["name"])) for level in packed]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def _pack_level(level: pd.Index) -> Header:
    if isinstance(level, pd.DatetimeIndex) and level.tz is not None:
        offsets = level.tz_localize(None) - level.tz_convert(None)
        zone = find_zone(str(level.tz), level.tz_convert("UTC"), offsets)
        name = zone.key if isinstance(zone, ZoneInfo) else zone.utcoffset(None).total_seconds()
        return _pack_level(level.tz_convert(None)) | {"zone": name}
    if isinstance(level, pd.DatetimeIndex | pd.TimedeltaIndex):
        return {"dtype": str(level.dtype), "ticks": level.asi8.tolist()}
    if isinstance(level.dtype, np.dtype) and level.dtype.kind in "biu":
        return {"dtype": str(level.dtype), "values": level.tolist()}

    packed = {"dtype": str(level.dtype), "values": [pack_value(label) for label in level]}
    with suppress(TypeError, ValueError, NotImplementedError):  # pandas cannot read every name
        if level.dtype != object and _unpack_level(packed).astype(object).equals(
            level.astype(object)
        ):
            return packed
    packed["dtype"] = "object"
    is_changed = (_unpack_level(packed) != level.astype(object)) & level.notna()
    if is_changed.any():
        warnings.warn(
            f"Row labels ({list_values(level[is_changed])}) are saved as text.", stacklevel=6
        )
    return packed


def _unpack_level(packed: Header) -> pd.Index:
    if "ticks" in packed:
        times = pd.Index(np.array(packed["ticks"], np.int64).view(packed["dtype"]))
        if "zone" not in packed:
            return times
        zone = packed["zone"]
        if not isinstance(zone, str):
            return times.tz_localize("UTC").tz_convert(dt.timezone(dt.timedelta(seconds=zone)))
        with suppress(KeyError):  # this machine may not know the zone; the instants stay right
            return times.tz_localize("UTC").tz_convert(ZoneInfo(zone))
        return times.tz_localize("UTC")
    values = np.fromiter(map(unpack_value, packed["values"]), object)
    as_objects = pd.Index(values, dtype=object, tupleize_cols=False)
    if packed["dtype"] == "object":
        return as_objects
    if packed["dtype"].endswith("[pyarrow]") and not find_spec("pyarrow"):
        # With a gap, pandas would round whole numbers to floats.
        return as_objects if as_objects.hasnans else as_objects.infer_objects()
    return pd.Index(values.tolist(), dtype=packed["dtype"], tupleize_cols=False)


def find_zone(
    name: str, instants: pd.DatetimeIndex, offsets: pd.TimedeltaIndex
) -> ZoneInfo | dt.timezone:
    """Return a zone in which the `instants` have these `offsets` from UTC, or failing that, UTC."""
    in_file = _ZONE_FILE.fullmatch(name)
    with suppress(KeyError, ValueError, OSError):
        zone = ZoneInfo(in_file[1] if in_file else name)
        clocks = instants.tz_convert(zone).tz_localize(None)
        if name != "UTC" and clocks.equals(instants.tz_localize(None) + offsets):
            return zone
    distinct = offsets.dropna().unique()
    return dt.timezone(distinct[0].to_pytimedelta()) if len(distinct) == 1 else dt.UTC
