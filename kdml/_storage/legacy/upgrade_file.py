"""The headers of formats 1 and 2, rewritten in today's layout.

The members stay those of format 2, and `migrations` takes over from there.
"""

import datetime as dt
import re
from typing import Any

import pandas as pd

from kdml._storage.archive import Arrays, Header
from kdml._storage.labels import find_zone, pack_index
from kdml._storage.legacy.released_features import density_members
from kdml._table import Schema
from kdml.paper.densities import Densities

_ZONED = re.compile(r"datetime64\[(?P<unit>\w+), (?P<zone>.*)\]", re.DOTALL)


def upgrade_file(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Return the contents of a file of any format as `read_record` takes them."""
    if header["format"] == 1:
        return _from_format_1(header, arrays)
    if header["format"] == 2 and "model" in header:
        return _estimator(header["model"]), arrays
    return header, arrays


def _estimator(old: Header) -> Header:
    """Convert one of the papers' estimators, in which every part had a ``type``."""
    members = {name: _value(value) for name, value in old.get("members", {}).items()}
    parameters = {name: _value(value) for name, value in old["parameters"].items()}
    return {"format": 2, "estimator": old["type"], "parameters": parameters, **members}


def _value(old: Any) -> Any:
    match old:
        case {"type": "array", "content": place}:
            return {"array": place}
        case {"type": "Schema" | "classes", "content": content}:
            return content
        case {"parameters": _}:
            return {"record": _estimator(old)}
        case {"type": "dict", "content": members} | {"members": members}:
            return {"pairs": [[name, _value(value)] for name, value in members.items()]}
        case list():
            return [_value(item) for item in old]
    return old


def _from_format_1(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Convert a classifier. It stored no counts, as its cases were the rows that were counted."""
    categorical = Schema.from_json(header["schema"]).categorical
    n_classes = len(arrays["class_weight"])
    densities = Densities(arrays["table"], arrays["codes"], n_classes, categorical)
    labels = [_level(level) for level in header["row_labels"]]
    changed = {"format": 2, "estimator": "KDMLClassifier", "row_labels": labels}
    return header | changed, arrays | density_members(densities)


def _level(old: Header) -> Header:
    """Convert format 1's times: text with its offset, and a zone's name that may mean nothing."""
    zoned = _ZONED.fullmatch(old["dtype"])
    if not zoned:
        return old
    values = old["values"]
    offsets = pd.TimedeltaIndex([v and dt.datetime.fromisoformat(v).utcoffset() for v in values])
    clocks = pd.DatetimeIndex([v and re.sub(r"[+-][\d:.]+$", "", v) for v in values])
    instants = (clocks - offsets).as_unit(zoned["unit"]).tz_localize("UTC")
    (level,) = pack_index(instants.tz_convert(find_zone(zoned["zone"], instants, offsets)))
    return level | {"name": old["name"]}
