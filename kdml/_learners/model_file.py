"""Write the papers' estimators to a model file (``docs/model-file.md``). `loading` reads them.

An estimator becomes a tree of records in the header, whose leaves are JSON values or the names of
arrays. Only the types in `MEMBERS` can be written or read, so a file cannot name code to run.
"""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from kdml._core.archive import Arrays, write_archive
from kdml._table import Schema
from kdml._table.labels import pack_classes, pack_value

_FORMAT = 2


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


_SOLVED = {
    "schema": "schema_",
    "components": "components_",
    "objective": "objective_",
    "gap": "gap_",
    "converged": "converged_",
    "n_iter": "n_iter_",
}
# For each type, its members in the file and the attributes that they fill. Files depend on the
# names on the left: if an attribute is renamed, change only the right.
MEMBERS = {
    "LMNN": _SOLVED | {"history": "history_"},
    "ITML": _SOLVED | {"pairs": "pairs_", "same": "same_", "bounds": "bounds_"},
    "MultiMetricLMNN": _SOLVED
    | {"classes": "classes_", "rows": "rows_", "codes": "codes_", "clusters": "clusters_"},
    "DensityFeatures": {
        "schema": "schema_",
        "classes": "classes_",
        "feature_map": "feature_map_",
        "bandwidths": "bandwidths_",
    },
    "KDML": {
        "schema": "schema_",
        "features": "features_",
        "learner": "learner_",
        "bandwidths": "bandwidths_",
        "n_samples_metric": "n_samples_metric_",
        "n_features_out": "n_features_out_",
        "history": "history_",
    },
    "EnergyClassifier": {
        "schema": "schema_",
        "classes": "classes_",
        "lmnn": "lmnn_",
        "problem": "problem_",
    },
    "FeatureMap": _same("densities", "kind", "raw_weight"),
    "Densities": _same("prior", "columns", "smoothing"),
    "ColumnCounts": _same("values", "nodes", "counts", "categorical", "ranks", "binned"),
    "Problem": _same("X", "y", "count", "first", "targets", "mu", "penalty", "group"),
    "csr_array": _same("data", "indices", "indptr"),
}


class Saveable(BaseEstimator):
    """An estimator of the papers, which `kdml.load` can open again."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator to a file that `kdml.load` reads.

        There is no pickle in the file, and every later release opens it. If writing fails, a file
        already at `path` stays whole. A ``callback`` or a ``RandomState`` is saved as None.

        The file of a classifier holds its training rows. That of `KDML` or `DensityFeatures` holds
        each column's values, with their classes.
        """
        check_is_fitted(self)
        arrays: Arrays = {}
        record = _pack(self, "model", arrays)
        header = {"format": _FORMAT, "estimator": record["type"], "model": record}
        write_archive(path, header, arrays)


def _pack(value: Any, place: str, arrays: Arrays) -> Any:
    """Return `value` as JSON. Its arrays are put into `arrays`, named by their `place`."""
    if value is None or isinstance(value, np.random.RandomState):
        return None
    if isinstance(value, Schema):
        return {"type": "Schema", "content": value.to_json()}
    if isinstance(value, BaseEstimator | csr_array) or type(value).__name__ in MEMBERS:
        return _pack_object(value, place, arrays)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays[place] = value
        return {"type": "array", "content": place}
    if isinstance(value, Mapping):
        return {"type": "dict", "content": _pack_each(value, place, arrays)}
    if np.iterable(value) and not isinstance(value, str | bytes):
        return [_pack(item, f"{place}.{number}", arrays) for number, item in enumerate(value)]
    if callable(value):
        return None
    if isinstance(value, float) and np.isnan(value):  # a label's NaN is a gap, but this is a number
        return {"float": "nan"}
    return pack_value(value)


def _pack_each(values: Mapping[str, Any], place: str, arrays: Arrays) -> dict[str, Any]:
    return {name: _pack(value, f"{place}.{name}", arrays) for name, value in values.items()}


def _pack_object(value: Any, place: str, arrays: Arrays) -> dict[str, Any]:
    name = type(value).__name__
    is_ours = type(value).__module__.startswith("kdml.") and name in MEMBERS
    if not (is_ours or isinstance(value, csr_array)):
        raise ValueError(
            f"A model file holds only kdml's own estimators, and not a {name}. Use pickle, or "
            "one of kdml's learners."
        )
    record: dict[str, Any] = {"type": name}
    if isinstance(value, BaseEstimator):
        record["parameters"] = _pack_each(value.get_params(deep=False), f"{place}.set", arrays)
        if not hasattr(value, "schema_"):  # unfitted, as another estimator's parameter is
            return record
    members = {member: getattr(value, attribute) for member, attribute in MEMBERS[name].items()}
    classes = members.pop("classes", None)
    record["members"] = _pack_each(members, place, arrays)
    if classes is not None:
        record["members"]["classes"] = {"type": "classes", "content": pack_classes(classes)}
    return record
