"""What an estimator calls: the checks of `fit`'s arguments, and of a query."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from kdml._table.column import Column
from kdml._table.frames import as_frame
from kdml._table.leaks import Leak, find_leaks
from kdml._table.schema import Schema
from kdml._table.targets import check_order, encode_amounts, encode_labels
from kdml._table.wording import warn
from kdml.exceptions import IdColumnWarning, TableWarning


@dataclass(frozen=True)
class TrainingTable:
    """A checked training table and its classes.

    Attributes
    ----------
    schema : Schema
    table : ndarray of shape (n_rows, n_columns)
        The encoded table.
    classes : ndarray of shape (n_classes,)
        Sorted, in the caller's own labels.
    codes : ndarray of shape (n_rows,)
        Each row's position in `classes`.
    index : pandas.Index of length n_rows
        The row labels.
    """

    schema: Schema
    table: np.ndarray
    classes: np.ndarray
    codes: np.ndarray
    index: pd.Index


@dataclass(frozen=True)
class AmountsTable:
    """A checked training table and its amounts, of shape (n_rows,). See `TrainingTable`."""

    schema: Schema
    table: np.ndarray
    amounts: np.ndarray
    index: pd.Index


def check_table(X: Any, categorical: Any = "auto") -> tuple[Schema, np.ndarray]:
    """Return the schema of a training table that has no target, and the encoded table."""
    frame = as_frame(X)
    schema = Schema.infer(frame, categorical)
    return schema, schema.encode_selected(frame)


def check_training(
    X: Any, y: Any, categorical: Any = "auto", leave_out: bool = False
) -> TrainingTable:
    """Check and encode the arguments of `fit`. No estimator is touched: end with `set_schema`.

    A row number or a copy of the target gets a warning, and is blanked if `leave_out` is true.
    """
    frame = as_frame(X)
    classes, codes = encode_labels(y)
    _check_length(frame, codes)
    check_order(X, y)
    schema, table = check_table(frame, categorical)
    leaks = find_leaks(schema, table, codes, classes, _name_of(y))
    schema = _handle_leaks(schema, table, leaks, leave_out)
    return TrainingTable(schema, table, classes, codes, frame.index)


def check_amounts(
    X: Any, y: Any, categorical: Any = "auto", leave_out: bool = False
) -> AmountsTable:
    """Do what `check_training` does, for a target of amounts."""
    frame = as_frame(X)
    amounts = encode_amounts(y)
    _check_length(frame, amounts)
    check_order(X, y)
    schema, table = check_table(frame, categorical)
    if amounts.min() == amounts.max():
        raise ValueError(f"y is constant ({amounts[0]:g}), so there is nothing to learn.")
    leaks = find_leaks(schema, table, amounts, None, _name_of(y))
    schema = _handle_leaks(schema, table, leaks, leave_out)
    return AmountsTable(schema, table, amounts, frame.index)


def _check_length(frame: pd.DataFrame, targets: np.ndarray) -> None:
    if len(frame) != len(targets):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {len(frame)} rows, "
            f"{len(targets)} labels."
        )


def _name_of(y: Any) -> Any:
    return y.columns[0] if isinstance(y, pd.DataFrame) else getattr(y, "name", None)


def _handle_leaks(
    schema: Schema, table: np.ndarray, leaks: dict[int, Leak], leave_out: bool
) -> Schema:
    """Warn of each leak. To leave one out, blank it in the table and in the schema returned."""
    columns = list(schema.columns)
    findings = []
    for d, leak in sorted(leaks.items()):
        name = columns[d].name
        finding = f"Column {name!r} {leak.value}"
        category = IdColumnWarning if leak is Leak.COUNTER else TableWarning
        if leave_out and leak is not Leak.CAUSE:
            columns[d] = Column(name, "category", left_out=True)
            table[:, d] = np.nan
            findings.append(finding)
            warn(category(f"{finding}, so it is left out.", column=name))
        elif leak is Leak.COUNTER:
            warn(category(f"{finding}.", "If it is one, drop it.", name))
        elif schema.named:  # an array's column is seldom the target left in by mistake
            warn(category(f"{finding}.", "Drop it unless new rows will have it too.", name))
    if all(column.low == column.high for column in columns):
        raise ValueError(f"{findings[0]}, and there is no other column to learn from.")
    return replace(schema, columns=columns)


def set_schema(estimator: BaseEstimator, schema: Schema) -> None:
    """Store a schema, with the attributes by which scikit-learn describes an estimator's input."""
    estimator.schema_ = schema
    estimator.n_features_in_ = len(schema.columns)
    if schema.named and all(isinstance(name, str) for name in schema.names):
        estimator.feature_names_in_ = np.array(schema.names, dtype=object)
    else:
        vars(estimator).pop("feature_names_in_", None)


def query_table(estimator: BaseEstimator, X: Any) -> np.ndarray:
    """Check the argument of `predict` or `transform`, and return it as an encoded table."""
    check_is_fitted(estimator)
    return estimator.schema_.encode(X, type(estimator).__name__)
