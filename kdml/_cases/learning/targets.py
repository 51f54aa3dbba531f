"""What differs between learning classes and learning amounts.

Each voter makes each row an *offer*: 1 if it has the row's class and else 0, or its amount as
adjusted to the row. A row's answer is the weighted mean of its offers, and its loss depends on
that answer alone. The rest of the learning is the same for both.
"""

from dataclasses import dataclass

import numpy as np

from kdml._cases.learning.linear import logistic, ridge
from kdml._cases.model.trend import shift

_LOSS_FLOOR = 1e-3  # added before a logarithm, so that one wrong outcome cannot steer the fit
_MAX_LOGISTIC_CLASSES = 50  # with more, the least-squares score is used as it is
_N_BANDS = 5
_MIN_VARIATION = 0.1  # where amounts vary by less than this share, percentages are like sums
_LOG_FLOOR_QUANTILE = 0.05  # a zero is read as half this quantile of the positive amounts


@dataclass(frozen=True)
class Classes:
    """The training rows' classes, as codes (n_rows,)."""

    strata: np.ndarray

    def response(self, rows: np.ndarray) -> np.ndarray:
        """Return an indicator of each class that these rows have, as (len(rows), n_classes)."""
        codes = self.strata[rows]
        return (codes[:, None] == np.unique(codes)).astype(np.float32)

    def score(self, X: np.ndarray, rows: np.ndarray, groupings: list[np.ndarray]) -> np.ndarray:
        """Return the linear score's coefficients, from the features X of these rows."""
        Y = self.response(rows)
        fitted = ridge(X, Y, groupings)
        if Y.shape[1] > _MAX_LOGISTIC_CLASSES:
            return fitted.coefficients
        return logistic(X, Y, fitted.variances)

    def offers(
        self, rows: np.ndarray, g_rows: np.ndarray, voters: np.ndarray, g_voters: np.ndarray
    ) -> np.ndarray:
        """Return the offers (len(rows), len(voters)). Classes have no trend g."""
        return (self.strata[rows, None] == self.strata[voters]).astype(np.float32)

    def loss(self, rows: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's log loss, and its derivative in the row's answer."""
        return -np.log(answers + _LOSS_FLOOR), -1 / (answers + _LOSS_FLOOR)


@dataclass(frozen=True)
class Amounts:
    """The training rows' amounts.

    Attributes
    ----------
    strata : ndarray of shape (n_rows,)
        Each amount's band. The densities and the folds take the bands as classes.
    values : ndarray of shape (n_rows,)
        The amounts over `unit`, and centred unless the trend multiplies.
    linear : ndarray of shape (n_rows,)
        What the trend is fitted to: `values`, or their logarithm.
    unit : float
    multiplies : bool
    zero : float
        The value that stands for an amount of 0.
    noise : float
        The mean loss of the trend alone, which puts every table's loss on one scale.
    """

    strata: np.ndarray
    values: np.ndarray
    linear: np.ndarray
    unit: float
    multiplies: bool
    zero: float = 0.0
    noise: float = 1.0

    def response(self, rows: np.ndarray) -> np.ndarray:
        """Return what the trend is fitted to, as (len(rows), 1)."""
        return self.linear[rows, None]

    def score(self, X: np.ndarray, rows: np.ndarray, groupings: list[np.ndarray]) -> np.ndarray:
        """Return the trend's coefficients, from the features X of these rows."""
        return ridge(X, self.response(rows), groupings).coefficients

    def offers(
        self, rows: np.ndarray, g_rows: np.ndarray, voters: np.ndarray, g_voters: np.ndarray
    ) -> np.ndarray:
        """Return the offers (len(rows), len(voters)), given the trend g at each."""
        residuals = shift(self.values[voters], -g_voters, self.multiplies)
        return shift(residuals, g_rows[:, None], self.multiplies).astype(np.float32, copy=False)

    def loss(self, rows: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's loss, and its derivative in the row's answer.

        It is the squared error or, if the trend multiplies, the Poisson deviance. Both are least
        at the mean. But large amounts then err more, and their squares would drown all the rest.
        """
        values = self.values[rows]
        if not self.multiplies:
            errors = answers - values
            return np.square(errors) / self.noise, 2 * errors / self.noise
        answers = answers + _LOSS_FLOOR
        values = values + _LOSS_FLOOR
        deviances = 2 * (values * np.log(values / answers) + answers - values)
        return deviances / self.noise, 2 * (1 - values / answers) / self.noise


Target = Classes | Amounts


def amount_forms(amounts: np.ndarray) -> list[Amounts]:
    """Return the amounts as adjusted by sums and, if they may be, as adjusted by percentages."""
    edges = np.quantile(amounts, np.arange(1, _N_BANDS) / _N_BANDS, method="lower")
    _, bands = np.unique(np.searchsorted(edges, amounts), return_inverse=True)
    largest = np.abs(amounts).max()  # squares of the amounts could overflow
    unit = float((amounts / largest).std() * largest)
    centred = ((amounts - amounts.mean()) / unit).astype(np.float32)
    forms = [Amounts(bands, centred, centred, unit, multiplies=False, zero=-amounts.mean() / unit)]
    if amounts.min() >= 0 and unit > _MIN_VARIATION * amounts.mean():
        values = (amounts / unit).astype(np.float32)
        floor = np.quantile(values[values > 0], _LOG_FLOOR_QUANTILE) / 2
        forms.append(Amounts(bands, values, np.log(values.clip(floor)), unit, multiplies=True))
    return forms
