"""Add and remove cases. The space stays frozen, so every other case stays where it was."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from kdml._cases.model.casebook import Casebook
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.outcomes import encode_outcomes
from kdml._cases.model.trend import Trend
from kdml._cases.model.vote import Vote
from kdml._cases.model.wild import check_tame
from kdml._table import Schema, list_values

_MIN_CASES = 2


def with_cases(fitted: Fitted, X: Any, y: Any, owner: str) -> Fitted:
    """Return the model with more cases. `owner` names the estimator in messages."""
    casebook = fitted.casebook
    frame = fitted.space.schema.select(X, owner)
    outcomes = encode_outcomes(casebook.classes, [y] if types.is_scalar(y) else y, len(frame))
    has_labels = isinstance(X, pd.DataFrame) or (isinstance(X, pd.Series) and X.name is not None)
    labels = frame.index if has_labels else _next_labels(casebook.labels, len(frame))
    _check_new_labels(labels, casebook.labels)

    frame = frame.set_axis(fitted.space.schema.names, axis=1)
    schema = fitted.space.schema.with_levels(frame)
    table = schema.encode_selected(frame)
    space = replace(fitted.space, schema=schema)
    if space.trend is not None:
        _check_amounts(outcomes, labels, space.trend, fitted.vote)
    added = Casebook.of(space, table, labels, outcomes, casebook.classes)
    return replace(fitted, space=space, casebook=casebook.extended(added))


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
    schema = _without_orphan_levels(fitted.space.schema, casebook.table[positions], left.table)
    return replace(fitted, space=replace(fitted.space, schema=schema), casebook=left)


def _check_amounts(amounts: np.ndarray, labels: pd.Index, trend: Trend, vote: Vote) -> None:
    """Refuse new amounts that the trend cannot adjust, and warn of those that get no vote."""
    if trend.multiplies and (amounts < 0).any():
        raise ValueError(
            f"y has {list_values(amounts[amounts < 0])}, but this model adjusts amounts by "
            "percentages, since none was negative. A negative amount needs a new fit."
        )
    check_tame(amounts, labels, vote.amount_range, "those cases get no vote")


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


def _without_orphan_levels(schema: Schema, removed: np.ndarray, left: np.ndarray) -> Schema:
    """Blank the levels that the `removed` rows had and no row `left` has: one may be a name.

    A blank matches no value, and keeps the other levels at their codes.
    """
    columns = list(schema.columns)
    for d in np.flatnonzero(schema.categorical):
        codes = removed[~np.isnan(removed[:, d]), d]
        orphans = set(codes[~np.isin(codes, left[:, d])])
        if orphans:
            levels = ["" if code in orphans else v for code, v in enumerate(columns[d].levels)]
            columns[d] = replace(columns[d], levels=levels)
    return replace(schema, columns=columns)
