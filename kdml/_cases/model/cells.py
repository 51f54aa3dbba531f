"""Encoded cells and answers, back in the user's values and in words."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kdml._table import UNSEEN, Schema, to_json_value

_EXACT_INTEGERS = 2**53  # floats hold every whole number up to here


class NewRows(NamedTuple):
    """Rows that a model is asked about."""

    frame: pd.DataFrame  # the training columns, as the user wrote them
    table: np.ndarray  # (n_rows, n_columns) the same, encoded

    @property
    def labels(self) -> pd.Index:
        """The row labels, with a tuple for each line of a MultiIndex."""
        return self.frame.index.to_flat_index()

    def is_unknown(self, schema: Schema) -> np.ndarray:
        """Return a mask of the gaps and the unseen levels."""
        return np.isnan(self.table) | (schema.categorical & (self.table == UNSEEN))

    def cells(self, schema: Schema) -> np.ndarray:
        """Return the cells as `decode_cells` does, but an unseen level as it was written."""
        is_unseen = self.is_unknown(schema) & self.frame.notna()
        return np.where(is_unseen, self.frame.astype(object), decode_cells(schema, self.table))


def decode_cells(schema: Schema, table: np.ndarray) -> np.ndarray:
    """Return encoded rows as objects in the user's values: None for a gap, and 8 for 8.0."""

    def tidy(cell: Any) -> Any:
        is_exact = isinstance(cell, float) and abs(cell) < _EXACT_INTEGERS
        return to_json_value(cell) if is_exact else cell

    frame = schema.decode(table)
    return np.frompyfunc(tidy, 1, 1)(np.where(frame.notna(), frame.astype(object), None))


def amount_in_words(amount: float) -> str:
    """Return an amount with four significant digits, or all that stand before the point."""
    return f"{amount:,.0f}" if 1000 <= abs(amount) < _EXACT_INTEGERS else f"{amount:z.4g}"


def share_in_words(share: float) -> str:
    """Return a percentage, in which 0% and 100% mean just that."""
    if 0 < share < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 - 1e-12 else f"{share:.0%}"
