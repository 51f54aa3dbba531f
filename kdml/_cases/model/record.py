"""A fitted case model as the members of a record, and back (``docs/model-file.md``).

The members' names are written out here and in `space_record.py`, and never follow the attributes'
names. A new or a changed one needs a line in `kdml._storage.legacy.migrations`.
"""

import numpy as np

from kdml._cases.model.casebook import Casebook
from kdml._cases.model.conformal import Calibration
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.space_record import are_finite_floats, pack_space, require, unpack_space
from kdml._cases.model.vote import Vote
from kdml._storage import Record
from kdml._table import Schema

_COLUMN_KINDS = ("number", "date", "duration", "ordered", "category")


def pack(fitted: Fitted) -> Record:
    """Return the members that hold a model."""
    casebook = fitted.casebook
    record = pack_space(fitted.space) | {
        "classes": casebook.classes,
        "row_labels": casebook.labels,
        "table": casebook.table,
        "tail": np.array(fitted.vote.tail),
        "n_samples_metric": np.array(fitted.n_samples_metric),
    }
    if casebook.classes is None:
        record |= {"amounts": casebook.outcomes, "amount_range": np.array(fitted.vote.amount_range)}
    else:
        record |= {"codes": casebook.outcomes, "class_weight": fitted.vote.class_weight}
    if fitted.calibration is not None:
        record["calibration_scores"] = fitted.calibration.scores
        record["calibration_weights"] = fitted.calibration.weights
        record["spread_floor"] = np.array(fitted.calibration.spread_floor)
        if fitted.calibration.classes is not None:
            record["calibration_classes"] = fitted.calibration.classes
    return record


def unpack(record: Record) -> Fitted:
    """Reverse `pack`, and raise unless the model's parts fit together."""
    space = unpack_space(record)
    labels = record["row_labels"]
    table = record["table"]
    _check_table(space.schema, table, len(labels))

    tail = float(record["tail"])
    classes = record["classes"]
    if classes is None:
        outcomes = record["amounts"]
        low, high = record["amount_range"].tolist()
        vote = Vote(tail, amount_range=(low, high))
        require(are_finite_floats(outcomes), "amounts")
    else:
        outcomes = record["codes"]
        vote = Vote(tail, record["class_weight"])
        require(outcomes.dtype.kind == "i", "codes")
        require(np.isin(outcomes, np.arange(len(classes))).all(), "codes")
        require(record["class_weight"].shape == classes.shape, "class weights")
        require((record["class_weight"] >= 0).all(), "class weights")
    require(outcomes.shape == (len(table),), "outcomes")
    require(0 < tail < np.inf, "tail")

    require((space.trend is None) == (classes is not None), "trend")
    casebook = Casebook.of(space, table, labels, outcomes, classes)
    require(np.isfinite(casebook.vectors).all(), "vectors")
    require(np.isfinite(vote.answers(casebook.vectors[:1], casebook)).all(), "answers")
    n_samples = int(record["n_samples_metric"])
    return Fitted(space, casebook, vote, n_samples, _unpack_calibration(record))


def _unpack_calibration(record: Record) -> Calibration | None:
    if not record.keys() & {"calibration_scores", "calibration_weights", "spread_floor"}:
        return None  # a model of release 1.0
    scores = record["calibration_scores"]
    weights = record["calibration_weights"]
    floor = float(record["spread_floor"])
    require(scores.ndim == 1 and scores.shape == weights.shape, "calibration")
    require((np.diff(scores) >= 0).all() and (weights >= 0).all(), "calibration")
    require(0 <= floor < np.inf, "calibration")
    classes = record.get("calibration_classes")
    if classes is not None:
        require(classes.dtype.kind == "i" and classes.shape == scores.shape, "calibration")
        n_classes = 1 if record["classes"] is None else len(record["classes"])
        require(np.isin(classes, np.arange(n_classes)).all(), "calibration")
    return Calibration(scores, weights, floor, classes)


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
