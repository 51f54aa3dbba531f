"""Warn when a whole batch of new rows differs from the cases, as after a fault in an export."""

import numpy as np
import pandas as pd

from kdml._cases.model.casebook import Casebook
from kdml._table import Schema, warn
from kdml.exceptions import TableWarning

_MIN_BATCH = 5  # fewer rows can all be blank, or all large, by chance
_BY_CHANCE = 1e-3  # a blank column gets a warning if the cases' gaps make it less likely than this
_OFF_SCALE_FACTOR = 2  # a pound is 0.45 kg


def warn_of_shifted_columns(schema: Schema, casebook: Casebook, table: np.ndarray) -> None:
    """Warn of each column in which a batch of encoded rows is wholly blank, or off its scale."""
    if len(table) < _MIN_BATCH:
        return
    _warn_of_blank_columns(schema, casebook.sampled_columns, table)
    _warn_of_other_scales(schema, casebook.sampled_columns, table)


def _warn_of_blank_columns(schema: Schema, past: pd.DataFrame, table: np.ndarray) -> None:
    gap_share = past.isna().mean().to_numpy()
    is_blank = np.isnan(table).all(axis=0) & (gap_share ** len(table) < _BY_CHANCE)
    for d in np.flatnonzero(is_blank):
        name = schema.columns[d].name
        finding = f"Column {name!r} is blank in all {len(table):,} rows, unlike in training."
        warn(TableWarning(finding, "The answers are made without it.", name))


def _warn_of_other_scales(schema: Schema, past: pd.DataFrame, table: np.ndarray) -> None:
    """Warn where nine values in ten lie on one side of the `past` ones, and their median far off.

    Far off means by a factor, as with another unit, or by more than the past values' whole range.
    Zeros are left out, since 0 is the same in any unit.
    """
    low, usual, high = past.replace(0, np.nan).quantile([0.01, 0.5, 0.99]).to_numpy()
    batch = pd.DataFrame(table).replace(0, np.nan)
    lower, middle, upper = batch.quantile([0.1, 0.5, 0.9]).to_numpy()
    is_outside = ((upper < low) | (lower > high)) & (batch.count().to_numpy() >= _MIN_BATCH)
    is_off = np.maximum(np.abs(middle / usual), np.abs(usual / middle)) > _OFF_SCALE_FACTOR
    is_off |= np.maximum(low - middle, middle - high) > high - low
    for d in np.flatnonzero(is_outside & is_off & (low < high)):
        column = schema.columns[d]
        has_own_warning = np.any(column.is_far(table[:, d]))  # given when it was encoded
        if column.kind in ("number", "duration") and not has_own_warning:
            finding = (
                f"Column {column.name!r} is off its scale: these rows are around {middle[d]:.4g}, "
                f"and the training rows around {usual[d]:.4g}."
            )
            warn(TableWarning(finding, "Check the unit.", column.name))
