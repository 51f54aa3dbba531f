"""A record as the header and arrays of a model file, and back.

A member that is an array becomes ``NAME.npy``. One that lies deeper is named by its path, such as
``learner.components.npy``, and the header points to it. Only kdml's own estimators can be written
or read, so a file cannot name code to run.
"""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kdml._storage import ESTIMATORS, Record, find_class, restore
from kdml._storage.archive import Arrays, Header, write_archive
from kdml._storage.labels import (
    pack_classes,
    pack_index,
    pack_value,
    unpack_classes,
    unpack_index,
    unpack_value,
)

_ALREADY_JSON = ("format", "kdml", "estimator", "schema", "metadata")
# These hold the user's own values, of any type. For each: how to write it, and how to read it.
_LABELS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "classes": (pack_classes, unpack_classes),
    "row_labels": (pack_index, unpack_index),
}


def write_record(path: str | os.PathLike[str], record: Record) -> None:
    """Write a record as a model file, whole or not at all."""
    arrays: Arrays = {}
    header = _pack_record(record, "", arrays)
    write_archive(path, {name: header[name] for name in header if name not in arrays}, arrays)


def read_record(header: Header, arrays: Arrays) -> Record:
    """Return the record that `write_record` wrote, with any estimators inside it built."""
    outermost = {name: array for name, array in arrays.items() if "." not in name}
    return _unpack_record(header, arrays) | outermost


def record_for_file(estimator: Any) -> Record:
    """Return an estimator's record with its ``metadata_``, and refuse any class but kdml's own."""
    name = type(estimator).__name__
    if name not in ESTIMATORS or type(estimator) is not find_class(name):
        raise ValueError(
            f"A model file holds only kdml's own estimators, and not a {name}. Use pickle, or "
            "one of kdml's learners."
        )
    record = estimator.__record__()
    if hasattr(estimator, "metadata_"):
        record["metadata"] = estimator.metadata_
    return record


def estimator_from_file(record: Record) -> Any:
    """Reverse `record_for_file`."""
    if record["estimator"] not in ESTIMATORS:
        raise ValueError(f"kdml has no estimator {record['estimator']!r}.")
    estimator = restore(record)
    if "metadata" in record:
        estimator.metadata_ = record["metadata"]
    return estimator


def _pack_record(record: Record, prefix: str, arrays: Arrays) -> Header:
    try:
        json.dumps(record.get("metadata"), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"metadata_ should hold JSON values only: {error}.") from None
    header = {}
    for name, value in record.items():
        place = prefix + name
        if name in _ALREADY_JSON or value is None:
            header[name] = value
        elif name in _LABELS:
            header[name] = _LABELS[name][0](value)
        elif name == "parameters":
            header[name] = {key: _pack(v, f"{place}.{key}", arrays) for key, v in value.items()}
        else:
            header[name] = _pack(value, place, arrays)
    return header


def _unpack_record(header: Header, arrays: Arrays) -> Record:
    record = {}
    for name, packed in header.items():
        if name in _ALREADY_JSON or packed is None:
            record[name] = packed
        elif name in _LABELS:
            record[name] = _LABELS[name][1](packed)
        elif name == "parameters":
            record[name] = {key: _unpack(value, arrays) for key, value in packed.items()}
        else:
            record[name] = _unpack(packed, arrays)
    return record


def _pack(value: Any, place: str, arrays: Arrays) -> Any:
    """Return `value` as JSON. Its arrays are put into `arrays`, named by their `place`."""
    if hasattr(value, "fit"):
        return {"record": _pack_record(record_for_file(value), f"{place}.", arrays)}
    if callable(value) or isinstance(value, np.random.RandomState):
        return None
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays[place] = value
        return {"array": place}
    if isinstance(value, Mapping):  # JSON would turn its keys into text
        pairs = [[pack_value(k), _pack(v, f"{place}.{k}", arrays)] for k, v in value.items()]
        return {"pairs": pairs}
    if np.iterable(value) and not isinstance(value, str | bytes | tuple):
        return [_pack(item, f"{place}.{number}", arrays) for number, item in enumerate(value)]
    if isinstance(value, float) and np.isnan(value):  # a label's NaN is a gap, but this is a number
        return {"float": "nan"}
    return pack_value(value)


def _unpack(packed: Any, arrays: Arrays) -> Any:
    match packed:
        case {"record": header}:
            return estimator_from_file(_unpack_record(header, arrays))
        case {"array": place}:
            return arrays[place]
        case {"pairs": pairs}:
            return {unpack_value(key): _unpack(value, arrays) for key, value in pairs}
        case list():
            return [_unpack(item, arrays) for item in packed]
    return unpack_value(packed)
