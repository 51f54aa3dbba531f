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
