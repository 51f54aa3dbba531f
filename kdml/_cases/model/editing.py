"""Add and remove cases. No other case moves, unless the added ones have outgrown the space."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from kdml._cases.model.casebook import Casebook
from kdml._cases.model.curves import Curves
from kdml._cases.model.erasing import erased, with_range_of
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.outcomes import encode_outcomes
from kdml._cases.model.units import check_units
from kdml._cases.model.wild import check_tame, tame_range, within
from kdml._table import Column, Schema, check_order, list_values

_MIN_CASES = 2
_MARGIN = 0.05  # of a column's range. A value that is less far beyond it is as good as its end.
_MANY_CASES = 10  # so many cases that the space cannot place call for a new one,
_MANY_SHARE = 0.01  # or in a long table this share of them
_FEW_CASES = 3  # are enough if they lie a whole range beyond it. One may be a long tail, or a slip.

# Learns a model from a schema, and from a casebook's table, labels, outcomes and classes.
Learn = Callable[[Schema, np.ndarray, pd.Index, np.ndarray, np.ndarray | None], Fitted]


def with_cases(fitted: Fitted, X: Any, y: Any, owner: str, learn: Learn) -> Fitted:
    """Return the model with more cases. `owner` names the estimator in messages."""
    casebook = fitted.casebook
    frame = fitted.space.schema.select(X, owner)
    outcomes = encode_outcomes(casebook.classes, [y] if types.is_scalar(y) else y, len(frame))
    check_order(X, y)
    has_labels = isinstance(X, pd.DataFrame) or (isinstance(X, pd.Series) and X.name is not None)
    labels = frame.index if has_labels else _next_labels(casebook.labels, len(frame))
    _check_new_labels(labels, casebook.labels)

    frame = frame.set_axis(fitted.space.schema.names, axis=1)
    schema = fitted.space.schema.with_levels(frame)
    space = replace(fitted.space, schema=schema)
    added = Casebook.of(space, schema.encode_selected(frame), labels, outcomes, casebook.classes)
    if space.trend is not None and space.trend.multiplies and (outcomes < 0).any():
        raise ValueError(
            f"y has {list_values(outcomes[outcomes < 0])}, but this model adjusts amounts by "
            "percentages, since none was negative. A negative amount needs a new fit."
        )
    check_units(fitted, added)

    cases = casebook.extended(added)
    grown = replace(fitted, space=space, casebook=cases)
    if _has_outgrown_its_space(grown, added):
        schema = replace(schema, columns=list(map(with_range_of, schema.columns, cases.table.T)))
        return learn(schema, cases.table, cases.labels, cases.outcomes, cases.classes)
    if cases.classes is None:
        check_tame(outcomes, labels, fitted.vote.amount_range, "those cases get no vote")
    return grown


def without_cases(fitted: Fitted, labels: Any) -> Fitted:
    """Return the model without the cases that have these labels."""
    casebook = fitted.casebook
    is_single_label = not types.is_list_like(labels) or (
        isinstance(labels, tuple) and casebook.labels.nlevels > 1
    )
    positions = _positions([labels] if is_single_label else list(labels), casebook.labels)
    left = casebook.take(np.delete(np.arange(len(casebook)), positions))
    if len(left) < _MIN_CASES:
        raise ValueError(f"A model needs {_MIN_CASES} cases, and {len(left)} would be left.")
    if not fitted.vote.case_weights(left.outcomes).any():
        raise ValueError("Only cases that have no vote would be left.")
    # These two kinds of index remember labels that are gone, and a pickle would keep them.
    if isinstance(left.labels, pd.MultiIndex):
        left = replace(left, labels=left.labels.remove_unused_levels())
    elif isinstance(left.labels, pd.CategoricalIndex):
        left = replace(left, labels=left.labels.remove_unused_categories())
    return erased(fitted, casebook.table[positions], left)


def _has_outgrown_its_space(fitted: Fitted, added: Casebook) -> bool:
    """Tell whether, with the cases just `added`, the model has many that it cannot use rightly.

    The space puts a value beyond a column's range at that range's end, and makes nothing of a new
    level. Earlier additions count too, so rows that come one at a time are not overlooked.
    """
    cases = fitted.casebook
    if cases.outcomes.min() == cases.outcomes.max():
        return False  # there is nothing to learn
    is_wild = ~within(added.outcomes, fitted.vote.amount_range)
    if is_wild.any():  # among all the cases, the columns may explain these large amounts
        limits = tame_range(cases.outcomes, cases.table, fitted.space.schema.categorical)
        if within(added.outcomes[is_wild], limits).any():
            return True
    many = max(_MANY_CASES, _MANY_SHARE * len(cases))
    expansion = fitted.space.expansion
    for d, column in enumerate(fitted.space.schema.columns):
        x = cases.table[:, d]
        if column.kind != "category":
            if _excess(column, added.table[:, d]).any():
                excess = _excess(column, x)
                if np.count_nonzero(excess) >= many or np.sum(excess >= 1) >= _FEW_CASES:
                    return True
        elif isinstance(expansion, Curves):
            new = np.setdiff1d(added.table[:, d], expansion.knots.values[d])
            sizes = np.bincount(x[np.isin(x, new)].astype(int), minlength=1)
            if sizes.max() >= many:
                return True
    return False


def _excess(column: Column, x: np.ndarray) -> np.ndarray:
    """Return how far values lie beyond a column's range, in widths of it; 0 within the margin."""
    beyond = np.fmax(np.maximum(column.low - x, x - column.high), 0)
    if column.low == column.high:  # with no width to go by, only their number can tell
        return np.where(beyond > 0, _MARGIN, 0)
    excess = beyond / (column.high - column.low)
    return np.where(excess > _MARGIN, excess, 0)


def _next_labels(existing: pd.Index, n_rows: int) -> pd.Index:
    """Return labels for rows that came without any: the numbers after the cases' own."""
    if not types.is_integer_dtype(existing):
        raise ValueError(
            f"The cases have labels such as {list_values(existing[:1])}, and the new rows have "
            "none. Pass a DataFrame whose index holds them."
        )
    return pd.RangeIndex(n_rows) + (existing.max() + 1)


def _check_new_labels(labels: pd.Index, existing: pd.Index) -> None:
    """Raise unless each label could name one new case beside the `existing` ones."""
    if labels.nlevels != existing.nlevels:
        raise ValueError(
            f"The cases' labels have {existing.nlevels} level(s), and the new rows' have "
            f"{labels.nlevels}."
        )
    _refuse_repeats(labels)
    taken = labels[labels.isin(existing)]
    if len(taken):
        raise ValueError(
            f"There is already a case labelled {list_values(taken)}. Give each new row a label of "
            "its own, or remove the old case first."
        )


def _positions(labels: list[Any], existing: pd.Index) -> np.ndarray:
    """Return the position of the one case that each label names."""
    wanted = pd.Index(labels, tupleize_cols=existing.nlevels > 1)
    if types.is_bool_dtype(wanted) and not types.is_bool_dtype(existing):
        raise ValueError("remove takes labels, not a mask. Pass model.cases_.index[mask].")
    _refuse_repeats(wanted)
    positions, unknown = existing.get_indexer_non_unique(wanted)
    if len(unknown):
        raise ValueError(
            f"No case is labelled {list_values(wanted[unknown])}. The cases have labels such as "
            f"{list_values(existing[:1])}."
        )
    if len(positions) > len(wanted):
        found = existing[positions]
        raise ValueError(
            f"More than one case is labelled {list_values(found[found.duplicated()].unique())}, "
            "so it is not clear which to remove. Fit on rows whose labels are unique."
        )
    _refuse_repeats(existing[positions])  # two spellings of one date
    return positions


def _refuse_repeats(labels: pd.Index) -> None:
    if labels.has_duplicates:
        repeated = labels[labels.duplicated()].unique()
        raise ValueError(f"The label {list_values(repeated)} is given more than once.")
