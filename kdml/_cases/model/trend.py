"""`Trend`: how a case's amount is adjusted for its differences from a new row (the guide).

The trend g is a sum of one curve for each column. For a new row x, a case x_j with amount y_j
counts as y_j + g(x) - g(x_j). If the trend multiplies, it counts as y_j exp(g(x) - g(x_j)), so
that each column changes the amount by a percentage. Past its first or last knot, a column's term
may go on in a straight line, as a date's must.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from kdml._cases.model.curves import Knots

_MAX_SPANS = 2.0  # a line stops this many times the cases' own range past them
_USUAL_HORIZON = 0.25  # in the same unit


class Ends(NamedTuple):
    """How the terms go on past the knots. Row 0 is below the first, and row 1 above the last."""

    slopes: np.ndarray  # (2, n_columns) a term's change for each unit farther out
    drifts: np.ndarray  # (2, n_columns) its standard error, over `drift_growth`


@dataclass(frozen=True)
class Trend:
    """A sum of one curve for each column.

    Attributes
    ----------
    knots : Knots
    curve : ndarray of shape (n_nodes,)
    multiplies : bool
        Whether the trend is of the amount's logarithm.
    ends : Ends, or None if every term stays flat past its knots
    """

    knots: Knots
    curve: np.ndarray
    multiplies: bool
    ends: Ends | None = None

    def by_column(self, table: np.ndarray) -> np.ndarray:
        """Return each cell's term (n_rows, n_columns) of g."""
        return self.knots.by_column(table, self.curve) + self.continued(table)

    def at(self, table: np.ndarray) -> np.ndarray:
        """Return g (n_rows,) at encoded rows."""
        return self.knots.look_up(table, self.curve) + self.continued(table).sum(axis=1)

    def drift(self, table: np.ndarray) -> np.ndarray:
        """Return the standard error (n_rows,) that g gains at rows which lie past the knots."""
        errors = np.zeros(table.shape)
        if self.ends is not None and self._reaches_past(table):
            ends, rows, columns, spans = self._past(table)
            errors[rows, columns] = self.ends.drifts[ends, columns] * drift_growth(spans)
        return np.hypot.reduce(errors, axis=1)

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

    @cached_property
    def _range(self) -> np.ndarray:
        """The first and the last knots (2, n_columns). Nothing lies past those of a category."""
        known = np.array([(knots[0], knots[-1]) for knots in self.knots.values]).T
        return np.where(self.knots.categorical | (known[0] == known[1]), np.nan, known)

    def _reaches_past(self, table: np.ndarray) -> bool:
        return bool(np.any((table < self._range[0]) | (table > self._range[1])))

    def _past(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the end, row and column of each cell past the knots, and its distance in spans."""
        first, last = self._range
        ends, rows, columns = np.nonzero([table < first, table > last])
        span = (last - first)[columns]
        distance = np.abs(table[rows, columns] - self._range[ends, columns])
        return ends, rows, columns, np.minimum(distance, _MAX_SPANS * span) / span

    def continued(self, table: np.ndarray) -> np.ndarray:
        """Return what each cell's term (n_rows, n_columns) gains by lying past the knots."""
        gains = np.zeros(table.shape)
        if self.ends is not None and self._reaches_past(table):
            ends, rows, columns, spans = self._past(table)
            first, last = self._range[:, columns]
            gains[rows, columns] = self.ends.slopes[ends, columns] * spans * (last - first)
        return gains


def drift_growth(spans: np.ndarray) -> np.ndarray:
    """Return how a forecast's error grows: as a random walk's, and later as a wrong slope's."""
    horizons = spans / _USUAL_HORIZON
    return np.sqrt(horizons + horizons**2)


def shift(amounts: np.ndarray, change: np.ndarray, multiplies: bool) -> np.ndarray:
    """Return the amounts after a `change` in their trend."""
    return amounts * np.exp(change) if multiplies else amounts + change
