"""A fitted case model as the header and arrays of an archive (``docs/model-file.md``).

The members' names are written out here and in `space_file.py`, and never follow the attributes'
names.
"""

import json
import os
from typing import Any

import numpy as np

from kdml._cases.model.casebook import Casebook
from kdml._cases.model.conformal import Calibration
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.space_file import are_finite_floats, pack_space, require, unpack_space
from kdml._cases.model.vote import Vote
from kdml._core.archive import Arrays, Header, pack_parameters, write_archive
from kdml._table import Schema
from kdml._table.labels import pack_classes, pack_index, pack_value, unpack_classes, unpack_index

_FORMAT = 2
_COLUMN_KINDS = ("number", "date", "duration", "ordered", "category")


def save(
    path: str | os.PathLike[str], fitted: Fitted, parameters: dict[str, Any], metadata: Any
) -> None:
    """Write a model with its estimator's parameters and the user's metadata."""
    try:
        json.dumps(metadata, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"metadata_ should hold JSON values only: {error}.") from None
    casebook = fitted.casebook
    header = {
        "format": _FORMAT,
        "estimator": "KDMLRegressor" if casebook.classes is None else "KDMLClassifier",
        "parameters": pack_parameters(parameters, pack_value),
        "schema": fitted.space.schema.to_json(),
        "classes": None if casebook.classes is None else pack_classes(casebook.classes),
        "metadata": metadata,
        "row_labels": pack_index(casebook.labels),
    }
    arrays: dict[str, Any] = {
        "table": casebook.table,
        "tail": fitted.vote.tail,
        "n_samples_metric": fitted.n_samples_metric,
    }
    if casebook.classes is None:
        arrays |= {"amounts": casebook.outcomes, "amount_range": fitted.vote.amount_range}
    else:
        arrays |= {"codes": casebook.outcomes, "class_weight": fitted.vote.class_weight}
    arrays |= pack_space(fitted.space)
    if fitted.calibration is not None:
        arrays["calibration_scores"] = fitted.calibration.scores
        arrays["calibration_weights"] = fitted.calibration.weights
        arrays["spread_floor"] = fitted.calibration.spread_floor
    write_archive(path, header, arrays)


def unpack(header: Header, arrays: Arrays) -> Fitted:
    """Rebuild a model of any format, and raise unless its parts fit together."""
    schema = Schema.from_json(header["schema"])
    labels = unpack_index(header["row_labels"])
    table = arrays["table"]
    _check_table(schema, table, len(labels))

    tail = float(arrays["tail"].item())
    if header["classes"] is None:
        classes = None
        outcomes = arrays["amounts"]
        low, high = arrays["amount_range"].tolist()
        vote = Vote(tail, amount_range=(low, high))
        require(are_finite_floats(outcomes), "amounts")
    else:
        classes = unpack_classes(header["classes"])
        outcomes = arrays["codes"]
        vote = Vote(tail, arrays["class_weight"])
        require(outcomes.dtype.kind == "i", "codes")
        require(np.isin(outcomes, np.arange(len(classes))).all(), "codes")
        require(arrays["class_weight"].shape == classes.shape, "class weights")
        require((arrays["class_weight"] >= 0).all(), "class weights")
    require(outcomes.shape == (len(table),), "outcomes")
    require(0 < tail < np.inf, "tail")

    space = unpack_space(schema, arrays, header["format"])
    require((space.trend is None) == (classes is not None), "trend")
    casebook = Casebook.of(space, table, labels, outcomes, classes)
    require(np.isfinite(casebook.vectors).all(), "vectors")
    require(np.isfinite(vote.answers(casebook.vectors[:1], casebook)).all(), "answers")
    n_samples = int(arrays["n_samples_metric"].item())
    return Fitted(space, casebook, vote, n_samples, _unpack_calibration(arrays))


def _unpack_calibration(arrays: Arrays) -> Calibration | None:
    if not arrays.keys() & {"calibration_scores", "calibration_weights", "spread_floor"}:
        return None  # a model of release 1.0
    scores = arrays["calibration_scores"]
    weights = arrays["calibration_weights"]
    floor = float(arrays["spread_floor"].item())
    require(scores.ndim == 1 and scores.shape == weights.shape, "calibration")
    require((np.diff(scores) >= 0).all() and (weights >= 0).all(), "calibration")
    require(0 <= floor < np.inf, "calibration")
    return Calibration(scores, weights, floor)


def _check_table(schema: Schema, table: np.ndarray, n_labels: int) -> None:
    require(table.dtype == float and table.shape == (n_labels, len(schema.columns)), "table")
    require(len(table) >= 2 and not np.isinf(table).any(), "table")
    require(len(set(schema.names)) == len(schema.names), "column names")
    for column, x in zip(schema.columns, table.T, strict=True):
        require(column.kind in _COLUMN_KINDS, "column kinds")
        require(np.isfinite([column.low, column.high]).all(), "column ranges")
        require(isinstance(column.levels, list), "levels")
        if column.kind in ("category", "ordered"):
            require(np.isin(x[~np.isnan(x)], np.arange(len(column.levels))).all(), "levels")
