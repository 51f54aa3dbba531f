"""`Fitted`: all that `fit` learns, as explanations, plots and the model file take it."""

from dataclasses import dataclass, replace

import numpy as np

from kdml._cases.model.casebook import Casebook
from kdml._cases.model.conformal import Calibration
from kdml._cases.model.space import Space
from kdml._cases.model.vote import Vote
from kdml._cases.model.wild import within


@dataclass(frozen=True)
class Fitted:
    """A fitted case model, without its estimator.

    Attributes
    ----------
    space : Space
    casebook : Casebook
    vote : Vote
    n_samples_metric : int
        How many rows the distance was learned on.
    calibration : Calibration or None
        None for a model from release 1.0.
    """

    space: Space
    casebook: Casebook
    vote: Vote
    n_samples_metric: int
    calibration: Calibration | None = None

    def without_wild_cases(self) -> "Fitted":
        """Return the model without the cases whose wild amounts have no vote."""
        if self.casebook.classes is not None:
            return self
        is_tame = within(self.casebook.outcomes, self.vote.amount_range)
        if is_tame.all():  # as is usual, and a copy of the cases can be large
            return self
        return replace(self, casebook=self.casebook.take(np.flatnonzero(is_tame)))

    def amounts(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the amounts (n_rows,) that encoded rows are given, and their cases' spread."""
        trend = self.space.trend
        assert trend is not None
        cases = self.casebook
        residuals = cases.outcome_matrix[:, 0]
        vectors, g = self.space.place(table)
        mean, deviation = self.vote.moments(vectors, cases.vectors, cases.outcomes, residuals)
        amounts = np.maximum(trend.restore(mean, g), self.vote.least_amount(cases.outcomes))
        return amounts, trend.restore_spread(deviation, g)

    def terms(self, table: np.ndarray) -> np.ndarray:
        """Return the trend's terms (n_rows, n_columns) to which the cases are adjusted.

        Where adjustments stop at an answer of 0, the columns that lower the amount each give up
        the same share of their part. So the adjusted amounts still average to the answer.
        """
        trend = self.space.trend
        assert trend is not None
        terms = trend.by_column(table)
        if trend.multiplies or self.vote.least_amount(self.casebook.outcomes) < 0:
            return terms
        residuals = self.vote.answers(self.space.embed(table), self.casebook)[:, 0]
        shortfall = -(residuals + terms.sum(axis=1))
        short = shortfall > 0
        if short.any():
            highest = trend.by_column(self.casebook.table[self.casebook.sample()]).max(axis=0)
            lowering = np.maximum(highest - terms[short], np.finfo(float).tiny)
            terms[short] += shortfall[short, None] * (lowering / lowering.sum(axis=1)[:, None])
        return terms
