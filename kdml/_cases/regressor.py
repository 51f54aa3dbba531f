"""`KDMLRegressor`: a weighted mean of comparable cases, adjusted for their differences."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from kdml._cases.base import CaseModel, fitted_parts, install
from kdml._cases.learning.fitting import fit_amounts
from kdml._cases.learning.fold_model import Recipe
from kdml._cases.learning.learning import Settings, check_size
from kdml._cases.model.coverage import intervals
from kdml._cases.model.fitted import Fitted
from kdml._table import Schema, as_frame, check_amounts, check_order


class KDMLRegressor(RegressorMixin, CaseModel):
    """Predict an amount from comparable cases, with no tuning, and show those cases.

    `fit` learns a distance as `KDMLClassifier` does, and what a difference in each column is
    worth. A case's amount is adjusted for its differences from the new row, as an appraiser
    adjusts a comparable sale. The prediction is the weighted mean of the adjusted amounts and
    nothing else. ``docs/case-models.md`` has the method and its measured accuracy.

    Parameters
    ----------
    categorical : "auto" or list of names, positions or booleans, default="auto"
        Columns to treat as categorical, besides those whose type says so.
    random_state : int, RandomState or None, default=None
        Seeds the folds and samples that `fit` draws from the training rows.
    max_samples : int or None, default=None
        As in `KDMLClassifier`.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    n_samples_metric_ : int
        How many rows the distance was learned on.

    Notes
    -----
    Adjustments are sums or, if no amount is negative and held-out rows prefer it, percentages.
    If no amount is negative, they stop at a prediction of 0. An amount is wild if it lies five
    times as far from the median as all the others do, or is among the 1% of rows or fewer that do
    so together, and no column explains it. `fit` warns of it. Its row stays a case, but shapes
    nothing and has no vote.

    Examples
    --------
    >>> from kdml import datasets
    >>> X, y = datasets.load("concrete")
    >>> model = KDMLRegressor(random_state=0).fit(X[::4], y[::4])
    >>> model.score(X[1::4], y[1::4]) > 0.75
    True
    """

    _recipe = Recipe()  # the book's ablation overrides this in a subclass

    def __init__(
        self,
        categorical: Any = "auto",
        random_state: Any = None,
        *,
        max_samples: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.categorical = categorical
        self.random_state = random_state
        self.max_samples = max_samples
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the distance, the adjustments and the vote from a table X and its amounts y."""
        check_size(as_frame(X), self.max_samples)
        training = check_amounts(X, y, self.categorical, leave_out=True)
        cases = (training.table, training.index, training.amounts, None)
        install(self, self._learn(training.schema, *cases))
        return self

    def _learn(
        self,
        schema: Schema,
        table: np.ndarray,
        labels: pd.Index,
        amounts: np.ndarray,
        classes: np.ndarray | None,
    ) -> Fitted:
        settings = Settings(self.max_samples, self.random_state, self.verbose, self._recipe)
        return fit_amounts(schema, table, labels, amounts, settings)

    def predict(self, X: Any) -> np.ndarray:
        """Return the weighted mean of the cases' adjusted amounts, with shape (n_rows,)."""
        return fitted_parts(self).amounts(self._encode(X))[0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return, for each row, an interval that holds the true amount as often as asked.

        The intervals are conformal: the promise holds on average over new rows that are drawn as
        the training rows were. An interval is wider where the row's cases disagree, where it has a
        blank in a column that matters, and where it lies past the cases, as a later date does.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        coverage : float, default=0.9

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper end. The lower stops at 0 if no case is negative. They are
            infinite if too few rows were held out to promise this coverage.
        """
        self._check_calibrated()
        return intervals(fitted_parts(self), self._encode(X), coverage)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the amounts' variance that the predictions explain, R squared."""
        check_order(X, y)
        return super().score(X, y, sample_weight)
