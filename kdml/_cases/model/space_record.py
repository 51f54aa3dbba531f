"""A `Space` as members of a record, and back (``docs/model-file.md``).

A model that is fitted today has curves. One that release 1.0 fitted has that release's features,
and keeps them when it is saved again. The members' names never follow the attributes' names.
"""

from typing import Any

import numpy as np

from kdml._cases.model.curves import Curves, Knots
from kdml._cases.model.space import Expansion, Space
from kdml._cases.model.trend import Ends, Trend
from kdml._storage import Record
from kdml._storage.legacy.released_features import ReleasedFeatures
from kdml._table import Schema


def pack_space(space: Space) -> Record:
    """Return the members that hold a space."""
    record: Record = {
        "schema": space.schema.to_json(),
        "components": space.components,
        "bandwidths": space.bandwidths,
    }
    if isinstance(space.expansion, Curves):
        record |= _pack_curves(space.expansion)
    elif isinstance(space.expansion, ReleasedFeatures):
        record |= space.expansion.members()
    if space.trend is not None:
        record["trend"] = space.trend.curve
        record["trend_multiplies"] = np.array(space.trend.multiplies)
        if space.trend.ends is not None:
            record["trend_ends"] = np.array(space.trend.ends)
    return record


def unpack_space(record: Record) -> Space:
    """Reverse `pack_space`, and raise unless the parts fit."""
    schema = Schema.from_json(record["schema"])
    expansion: Expansion
    trend = None
    if "curves" in record:
        expansion = _unpack_curves(schema, record)
        trend = _unpack_trend(expansion.knots, record)
    else:
        expansion = ReleasedFeatures.from_members(record, schema.categorical)
    components = record["components"]
    require(are_finite_floats(components), "components")
    require(components.shape[1:] == expansion.feature_columns.shape, "components")
    require(record["bandwidths"].shape == (len(schema.columns),), "bandwidths")
    return Space(schema, expansion, components, record["bandwidths"], trend)


def require(holds: Any, part: str) -> None:
    """Raise unless a check of a record's `part` holds."""
    if not holds:
        raise ValueError(f"The model's {part} and its other parts do not fit together.")


def are_finite_floats(array: np.ndarray) -> bool:
    """Tell whether an array of a record holds finite numbers in double precision."""
    return array.dtype == float and bool(np.isfinite(array).all())


def _pack_curves(curves: Curves) -> Record:
    knots = curves.knots.values
    return {
        "knots": np.concatenate(knots),
        "knot_counts": np.array([len(values) for values in knots]),
        "feature_counts": np.array([block.shape[1] for block in curves.blocks]),
        "curves": np.concatenate([block.ravel() for block in curves.blocks]),
    }


def _unpack_curves(schema: Schema, record: Record) -> Curves:
    require(are_finite_floats(record["knots"]) and are_finite_floats(record["curves"]), "curves")
    n_knots = record["knot_counts"]
    require(n_knots.shape == (len(schema.columns),) and (n_knots > 0).all(), "knots")
    knots = _split(record["knots"], n_knots)
    require(all((np.diff(values) > 0).all() for values in knots), "knots")

    n_nodes = n_knots + 1  # the last node is a gap's
    flat_blocks = _split(record["curves"], n_nodes * record["feature_counts"])
    shapes = zip(n_nodes, record["feature_counts"], strict=True)
    blocks = [flat.reshape(shape) for flat, shape in zip(flat_blocks, shapes, strict=True)]
    return Curves(Knots(tuple(knots), schema.categorical), tuple(blocks))


def _unpack_trend(knots: Knots, record: Record) -> Trend | None:
    if "trend" not in record:
        return None
    curve = record["trend"]
    require(are_finite_floats(curve) and curve.shape == (knots.starts[-1],), "trend")
    ends = record.get("trend_ends")  # a model of release 1.1 has none
    if ends is not None:
        require(are_finite_floats(ends) and ends.shape == (2, 2, len(knots.values)), "trend")
        ends = Ends(*ends)
    return Trend(knots, curve, bool(record["trend_multiplies"]), ends)


def _split(joined: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """Undo `np.concatenate`, given the sizes of the pieces."""
    require((sizes >= 0).all() and sizes.sum() == len(joined), "columns' sizes")
    return np.split(joined, np.cumsum(sizes)[:-1])
