"""A `Space` as arrays of the model file, and back (``docs/model-file.md``).

A model that is fitted today has curves. One that release 1.0 fitted has that release's features,
and keeps them when it is saved again. The members' names never follow the attributes' names.
"""

from typing import Any

import numpy as np

from kdml._cases.model.curves import Curves, Knots
from kdml._cases.model.space import Space
from kdml._cases.model.trend import Trend
from kdml._cases.released_features import ReleasedFeatures
from kdml._core.archive import Arrays
from kdml._table import Schema
from kdml.paper.densities import ColumnCounts, Densities


def pack_space(space: Space) -> Arrays:
    """Return the members that hold a space. Its schema goes into the file's header."""
    arrays = {"components": space.components, "bandwidths": space.bandwidths}
    if isinstance(space.expansion, Curves):
        arrays |= _pack_curves(space.expansion)
    else:
        arrays |= _pack_released_features(space.expansion)
    if space.trend is not None:
        arrays["trend"] = space.trend.curve
        arrays["trend_multiplies"] = np.array(space.trend.multiplies)
    return arrays


def unpack_space(schema: Schema, arrays: Arrays, file_format: int) -> Space:
    """Reverse `pack_space`, or read what format 1 wrote, and raise unless the parts fit."""
    expansion: Curves | ReleasedFeatures
    trend = None
    if "curves" in arrays:
        expansion = _unpack_curves(schema, arrays)
        trend = _unpack_trend(expansion.knots, arrays)
    else:
        expansion = _unpack_released_features(schema, arrays, file_format)
    components = arrays["components"]
    require(are_finite_floats(components), "components")
    require(components.shape[1:] == expansion.feature_columns.shape, "components")
    require(arrays["bandwidths"].shape == (len(schema.columns),), "bandwidths")
    return Space(schema, expansion, components, arrays["bandwidths"], trend)


def require(holds: Any, part: str) -> None:
    """Raise unless a check of a file's `part` holds."""
    if not holds:
        raise ValueError(f"The model's {part} and its other parts do not fit together.")


def are_finite_floats(array: np.ndarray) -> bool:
    """Tell whether an array from a file holds finite numbers in double precision."""
    return array.dtype == float and bool(np.isfinite(array).all())


def _pack_curves(curves: Curves) -> Arrays:
    knots = curves.knots.values
    return {
        "knots": np.concatenate(knots),
        "knot_counts": np.array([len(values) for values in knots]),
        "feature_counts": np.array([block.shape[1] for block in curves.blocks]),
        "curves": np.concatenate([block.ravel() for block in curves.blocks]),
    }


def _unpack_curves(schema: Schema, arrays: Arrays) -> Curves:
    require(are_finite_floats(arrays["knots"]) and are_finite_floats(arrays["curves"]), "curves")
    n_knots = arrays["knot_counts"]
    require(n_knots.shape == (len(schema.columns),) and (n_knots > 0).all(), "knots")
    knots = _split(arrays["knots"], n_knots)
    require(all((np.diff(values) > 0).all() for values in knots), "knots")

    n_nodes = n_knots + 1  # the last node is a gap's
    flat_blocks = _split(arrays["curves"], n_nodes * arrays["feature_counts"])
    shapes = zip(n_nodes, arrays["feature_counts"], strict=True)
    blocks = [flat.reshape(shape) for flat, shape in zip(flat_blocks, shapes, strict=True)]
    return Curves(Knots(tuple(knots), schema.categorical), tuple(blocks))


def _unpack_trend(knots: Knots, arrays: Arrays) -> Trend | None:
    if "trend" not in arrays:
        return None
    curve = arrays["trend"]
    require(are_finite_floats(curve) and curve.shape == (knots.starts[-1],), "trend")
    return Trend(knots, curve, bool(arrays["trend_multiplies"]))


def _pack_released_features(features: ReleasedFeatures) -> Arrays:
    columns = features.densities.columns
    return {
        "limits": features.limits,
        "layout": features.layout,
        "contrasts": features.contrasts,
        "density_prior": features.densities.prior,
        "density_sizes": np.array([len(column.values) for column in columns]),
        "density_binned": np.array([column.binned for column in columns]),
        "density_values": np.concatenate([column.values for column in columns]),
        "density_ranks": np.concatenate([column.nodes for column in columns]),
        "density_counts": np.concatenate([column.counts for column in columns]),
    }


def _unpack_released_features(schema: Schema, arrays: Arrays, file_format: int) -> ReleasedFeatures:
    if file_format == 1:  # it stored no counts, because its cases were the rows that were counted
        n_classes = len(arrays["class_weight"])
        densities = Densities(arrays["table"], arrays["codes"], n_classes, schema.categorical)
    else:
        densities = _unpack_densities(schema, arrays)
    return ReleasedFeatures(
        densities, arrays["bandwidths"], arrays["limits"], arrays["layout"], arrays["contrasts"]
    )


def _unpack_densities(schema: Schema, arrays: Arrays) -> Densities:
    values = _split(arrays["density_values"], arrays["density_sizes"])
    ranks = _split(arrays["density_ranks"], arrays["density_sizes"])
    counts = _split(arrays["density_counts"], arrays["density_sizes"])
    columns = [
        ColumnCounts(
            values=values[d],
            nodes=ranks[d],
            counts=counts[d],
            categorical=bool(is_categorical),
            ranks=True,
            binned=bool(arrays["density_binned"][d]),
        )
        for d, is_categorical in enumerate(schema.categorical)
    ]
    return Densities.from_counts(arrays["density_prior"], columns)


def _split(joined: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """Undo `np.concatenate`, given the sizes of the pieces."""
    require((sizes >= 0).all() and sizes.sum() == len(joined), "columns' sizes")
    return np.split(joined, np.cumsum(sizes)[:-1])
