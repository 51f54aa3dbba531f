"""Rebuild one of the papers' estimators from what `model_file` wrote."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator

from kdml._core.archive import Arrays, Header
from kdml._learners.energy import EnergyClassifier
from kdml._learners.features import DensityFeatures, FeatureMap
from kdml._learners.itml import ITML
from kdml._learners.kdml import KDML
from kdml._learners.lmnn import LMNN
from kdml._learners.model_file import MEMBERS
from kdml._learners.multi_metric import MultiMetricLMNN
from kdml._table import Schema, set_schema, silence_table_warnings
from kdml._table.labels import unpack_classes, unpack_value
from kdml.paper.densities import ColumnCounts, Densities
from kdml.paper.problem import Problem

ESTIMATORS = {
    estimator.__name__: estimator
    for estimator in (LMNN, ITML, MultiMetricLMNN, DensityFeatures, KDML, EnergyClassifier)
}


def restore(header: Header, arrays: Arrays) -> BaseEstimator:
    """Build the estimator that an archive holds, and raise unless it can answer for one row."""
    estimator = _unpack(header["model"], arrays)
    schema = estimator.schema_
    row = schema.decode(np.array([[column.low for column in schema.columns]]))
    answer = getattr(estimator, "predict", None) or estimator.transform
    with silence_table_warnings():
        answer(row)
    return estimator


def _unpack(packed: Any, arrays: Arrays) -> Any:
    if isinstance(packed, list):
        return [_unpack(item, arrays) for item in packed]
    if not (isinstance(packed, dict) and "type" in packed):
        return unpack_value(packed)
    kind = packed["type"]
    if kind == "array":
        return arrays[packed["content"]]
    if kind == "dict":
        return _unpack_each(packed["content"], arrays)
    if kind == "Schema":
        return Schema.from_json(packed["content"])
    if kind == "classes":
        return unpack_classes(packed["content"])
    if kind in ESTIMATORS:
        return _unpack_estimator(packed, arrays)
    return _BUILDERS[kind](**_attributes(packed, arrays))


def _unpack_each(packed: Header, arrays: Arrays) -> dict[str, Any]:
    return {name: _unpack(value, arrays) for name, value in packed.items()}


def _attributes(record: Header, arrays: Arrays) -> dict[str, Any]:
    members = _unpack_each(record["members"], arrays)
    return {attribute: members[member] for member, attribute in MEMBERS[record["type"]].items()}


def _unpack_estimator(record: Header, arrays: Arrays) -> BaseEstimator:
    estimator = ESTIMATORS[record["type"]](**_unpack_each(record["parameters"], arrays))
    if "members" in record:
        for attribute, value in _attributes(record, arrays).items():
            setattr(estimator, attribute, value)
        set_schema(estimator, estimator.schema_)
    return estimator


# Compiled code follows the positions in these two without checking them, so they are checked here.


def _square_matrix(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray) -> csr_array:
    size = len(indptr) - 1
    matrix = csr_array((data, indices, indptr), shape=(size, size))
    matrix.check_format(full_check=True)
    return matrix


def _problem(**fields: Any) -> Problem:
    problem = Problem(**fields)
    lengths = {len(problem.X), len(problem.y), len(problem.count), problem.targets.shape[0]}
    if len(lengths) > 1 or not 0 <= problem.y.min() <= problem.y.max() <= problem.count.sum():
        raise ValueError("The training rows and their targets do not fit together.")
    return problem


_BUILDERS: dict[str, Callable[..., object]] = {
    "FeatureMap": FeatureMap,
    "Densities": Densities.from_counts,
    "ColumnCounts": ColumnCounts,
    "Problem": _problem,
    "csr_array": _square_matrix,
}
