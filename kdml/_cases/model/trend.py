"""`Trend`: how a case's amount is adjusted for its differences from a new row (the guide).

The trend g is a sum of one curve for each column. For a new row x, a case x_j with amount y_j
counts as y_j + g(x) - g(x_j). If the trend multiplies, it counts as y_j exp(g(x) - g(x_j)), so
that each column changes the amount by a percentage.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel

from kdml._cases.model.curves import Knots


@dataclass(frozen=True)
class Trend:
    """A sum of one curve for each column.

    Attributes
    ----------
    knots : Knots
    curve : ndarray of shape (n_nodes,)
    multiplies : bool
        Whether the trend is of the amount's logarithm.
    """

    knots: Knots
    curve: np.ndarray
    multiplies: bool

    def by_column(self, table: np.ndarray) -> np.ndarray:
        """Return each cell's term (n_rows, n_columns) of g."""
        return self.knots.by_column(table, self.curve)

    def at(self, table: np.ndarray) -> np.ndarray:
        """Return g (n_rows,) at encoded rows."""
        return self.knots.look_up(table, self.curve)

    def remove(self, amounts: np.ndarray, g: np.ndarray) -> np.ndarray:
        """Return what the amounts would be if their rows' trend were 0 and not g."""
        return shift(amounts, -g, self.multiplies)

    def restore(self, residuals: np.ndarray, g: np.ndarray) -> np.ndarray:
        """Undo `remove`."""
        return shift(residuals, g, self.multiplies)

    def restore_spread(self, deviation: np.ndarray, g: np.ndarray) -> np.ndarray:
        """Return the standard deviation of restored residuals, given that of the residuals."""
        return deviation * np.exp(g) if self.multiplies else deviation

    def split(self, amounts: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """Return each column's part of an adjustment, in the unit of the amounts.

        Parameters
        ----------
        amounts : ndarray of shape (...)
            The cases' own.
        changes : ndarray of shape (..., n_columns)
            `by_column` at the new row, less `by_column` at the case.
        """
        if not self.multiplies:
            return changes
        return changes * (amounts * exprel(changes.sum(axis=-1)))[..., None]


def shift(amounts: np.ndarray, change: np.ndarray, multiplies: bool) -> np.ndarray:
    """Return the amounts after a `change` in their trend."""
    return amounts * np.exp(change) if multiplies else amounts + change
