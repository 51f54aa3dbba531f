"""`CaseModel`: what the models that answer from past cases have in common."""

import os
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from kdml._cases.explain import importance
from kdml._cases.explain.explain import explain
from kdml._cases.explain.search import Selection, find_cases
from kdml._cases.explain.similar import similar
from kdml._cases.explain.why import why
from kdml._cases.learning.fitting import fit_amounts, fit_classes
from kdml._cases.learning.learning import Settings
from kdml._cases.model import record
from kdml._cases.model.casebook import Casebook
from kdml._cases.model.cells import NewRows
from kdml._cases.model.conformal import Calibration
from kdml._cases.model.editing import with_cases, without_cases
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.space import Space
from kdml._cases.model.vote import Vote
from kdml._cases.trust.audit import audit
from kdml._cases.trust.shift import warn_of_shifted_columns
from kdml._cases.trust.unusual import unusual
from kdml._core.files import sole_writer
from kdml._core.threads import lock_of
from kdml._storage import Record
from kdml._storage.packing import write_record
from kdml._storage.recorded import Recorded
from kdml._table import Schema, check_order, query_table, set_schema
from kdml._table.transformer import TableTransformerMixin

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class CaseModel(ClassNamePrefixFeaturesOutMixin, TableTransformerMixin, Recorded, BaseEstimator):
    """A model's explanations, plots and file, in the user's names, values and row labels.

    A subclass's `fit` checks its input, calls `_learn`, and ends by calling `install`.
    """

    max_samples: int | None
    schema_: Schema
    space_: Space
    casebook_: Casebook
    vote_: Vote
    calibration_: Calibration | None
    n_samples_metric_: int
    _stored = ("schema_", "space_", "casebook_", "vote_", "calibration_", "n_samples_metric_")

    @property
    def cases_(self) -> pd.DataFrame:
        """The cases, in the user's columns, values and row labels."""
        check_is_fitted(self)
        return self.schema_.decode(self.casebook_.table).set_axis(self.casebook_.labels)

    def transform(self, X: Any) -> np.ndarray:
        """Return the rows' vectors, between which the learned distance is Euclidean."""
        return self._embed(X)

    def similar(
        self,
        new: Any,
        k: int = 5,
        *,
        same: Any = None,
        where: str | None = None,
        per_class: int | None = None,
        columns: Any = None,
    ) -> pd.DataFrame:
        """Return the `k` cases nearest to each new row.

        The filters choose what is shown. Every case still votes, so they change no weight and no
        prediction, and a row with fewer than `k` matches gets fewer lines.

        Parameters
        ----------
        new : table, or one row as a dict or Series
        k : int, default=5
        same : column or list of columns, optional
            Show only cases that equal the new row there. A gap equals nothing.
        where : str, optional
            Show only cases that pass a filter, such as ``"year >= 2009 and outcome == 'repaid'"``.
            It may hold comparisons, ``in [...]``, ``and``, ``or``, ``not``, ``+ - * /``, and
            ``== None`` for a gap. A name with spaces goes in back ticks. It is never run as code.
        per_class : int, optional
            Show this many cases of each class, in place of `k` in all; True means `k` of each.
            For amounts, the two sides are the cases above the prediction and those below it.
        columns : column or list of columns, optional
            Also show the cases' values in these. A name that is taken gets the prefix ``case_``.

        Returns
        -------
        DataFrame with a line for each new row and case
            ``row`` and ``case`` are their row labels, and ``rank`` counts from the nearest case.
            ``outcome`` is the case's class or amount, ``adjusted`` (for amounts) what it would be
            with the new row's values, and ``weight`` its share of the vote. ``closer_than`` is the
            share of pairs of cases that lie farther apart than ``distance``. ``rest`` says in words
            how the cases that are not shown voted.
        """
        selection = Selection(k, same, where, per_class)
        return similar(fitted_parts(self), self._read(new), selection, columns)

    def explain(
        self,
        new: Any,
        k: int = 1,
        *,
        same: Any = None,
        where: str | None = None,
        per_class: int | None = None,
    ) -> pd.DataFrame:
        """Say, column by column, what makes each new row and its `k` nearest cases close or apart.

        Parameters
        ----------
        new : table, or one row as a dict or Series
        k : int, default=1
        same, where, per_class
            They choose the cases, as in `similar`.

        Returns
        -------
        DataFrame with a line for each new row, case and column, the strongest pull first
            ``row``, ``rank`` and ``case`` are as in `similar`. ``value`` and ``case_value`` are
            the two cells. ``part`` is the column's part of the squared distance: never negative,
            0 where the cells match, and adding up to the whole. ``alone`` is the squared distance
            if no other column differed, and ``usual`` its mean from the new row to all cases.
            ``pull`` is ``usual - alone``, and ``reading`` puts it in a word: "close", "apart",
            "neutral", or "unknown" for a gap or an unseen level. For amounts, ``adjustment`` is
            the column's part of ``adjusted - outcome``.
        """
        return explain(fitted_parts(self), self._read(new), Selection(k, same, where, per_class))

    def why(self, new: Any) -> pd.DataFrame:
        """Split the answer to each new row by column.

        Parameters
        ----------
        new : table, or one row as a dict or Series

        Returns
        -------
        DataFrame with a line for each new row and column, the largest effect first
            ``row`` is the row's label, and ``value`` its cell in ``column``. A row's ``effect``
            values add up to the probability of its predicted class, or to its predicted amount,
            less ``base``: that class's share of all cases, or their mean amount.
        """
        return why(fitted_parts(self), self._read(new))

    def unusual(self, new: Any) -> pd.DataFrame:
        """Say how unlike the cases each new row is, and in which columns.

        Parameters
        ----------
        new : table, or one row as a dict or Series

        Returns
        -------
        DataFrame with a line for each new row, under its label
            ``p_value`` is the chance that an ordinary new row is at least as unusual. Where it is
            under 0.05, ``columns`` lists the columns at fault, the worst first.
        """
        check_is_fitted(self)
        return unusual(self.schema_, self.casebook_, self._read(new))

    def audit(self) -> pd.DataFrame:
        """List the cases whose outcome is likely wrong, and then those that nearly repeat another.

        Each case is judged by the vote of all the others, so time grows with their number squared.

        Returns
        -------
        DataFrame with a line for each finding, the strongest of each kind first
            ``case`` is a row label, ``finding`` is "outcome" or "duplicate", and ``score`` runs
            from 0 to 1. ``outcome`` is the case's own, and ``suggested`` the other cases' answer.
            ``other`` is the case that it repeats, or the nearest case that speaks for that
            answer, and ``evidence`` gives the grounds in words.
        """
        return audit(fitted_parts(self))

    def add(self, X: Any, y: Any) -> Self:
        """Add cases, in place. Rows that seem to be in another unit are refused.

        Ordinary rows leave the distance as it is, so no other case moves. When the cases have
        outgrown it, with values well beyond a column's range or a new level that has become
        common, it is learned again from them all, which takes as long as `fit`.

        Parameters
        ----------
        X : table, or one row as a dict or Series
            Its index gives the cases' labels, which must be new. Rows without an index continue
            the cases' numbers.
        y : array-like of shape (n_rows,)
            Amounts, or classes that the model has.
        """
        with lock_of(self):
            install(self, with_cases(fitted_parts(self), X, y, type(self).__name__, self._learn))
        return self

    def remove(self, labels: Any) -> Self:
        """Remove cases, in place. The distance is not learned again, so no other case moves.

        Their rows, labels and outcomes are gone, and so is every value that only they had. Until
        the next `fit` they still count in what it learned: ``docs/model-file.md`` has the details.

        Parameters
        ----------
        labels : row label, or list of them
            Each must name exactly one case, or nothing is removed.
        """
        with lock_of(self):
            install(self, without_cases(fitted_parts(self), labels))
        return self

    def column_importance(self, X: Any = None, y: Any = None) -> pd.DataFrame:
        """Measure how much worse held-out rows are predicted when a column is shuffled.

        Parameters
        ----------
        X, y : table and labels, optional
            Rows that `fit` has not seen. Without them, the training rows are cross-validated,
            which takes up to five more fits.

        Returns
        -------
        DataFrame with a line for each column, the most important first
            ``importance`` is the rise in Brier score, ``sd`` its standard error over the rows, and
            ``error_rise`` the rise in the share of wrong answers. For amounts they are the rises
            in the mean squared error and in the mean absolute error.
        """
        fitted = fitted_parts(self)
        if X is None and y is None:
            return importance.cross_validated_importance(fitted.without_wild_cases(), self._refit)
        if X is None or y is None:
            raise ValueError("Pass both X and y, held out of training, or neither.")
        check_order(X, y)
        return importance.held_out_importance(fitted, self._encode(X), y)

    def plot_map(self, new: Any = None, k: int = 5, ax: "Axes | None" = None) -> "Axes":
        """Draw the training rows in two dimensions, with any `new` rows and their `k` cases marked.

        Returns the Matplotlib axes: `ax`, or those of a new figure.
        """
        from kdml._cases.plots import map_plot  # Matplotlib is slow to import

        fitted = fitted_parts(self)
        if new is None:
            return map_plot.plot_map(fitted.casebook, ax)
        rows = self._read(new)
        cases = find_cases(fitted, rows.table, Selection(k)).cases.reshape(len(rows.table), -1)
        stars = map_plot.Stars(rows.labels, fitted.space.embed(rows.table), cases)
        return map_plot.plot_map(fitted.casebook, ax, stars)

    def plot_column(self, column: Any, ax: "Axes | None" = None) -> "Axes":
        """Draw what a column, given by name or position, says about the outcome on its own.

        That is P(class | value) with its bandwidth, or the mean amount at each value.
        Returns the Matplotlib axes: `ax`, or those of a new figure.
        """
        from kdml._cases.plots import column_plot

        fitted = fitted_parts(self).without_wild_cases()
        d = self.schema_.position(column)
        return column_plot.plot_column(fitted.space, fitted.casebook, d, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `kdml.load` reads (``docs/model-file.md``).

        **The file holds the training rows**, with their labels and outcomes: share it only with
        people who may see them. A dict of JSON values in ``metadata_`` is saved too. If writing
        fails, a file already at `path` stays whole.
        """
        check_is_fitted(self)
        with sole_writer(path):  # first, so that an older state never overwrites a newer one
            write_record(path, self.__record__() | {"metadata": getattr(self, "metadata_", {})})

    def _members(self) -> Record:
        return record.pack(fitted_parts(self)) if hasattr(self, "space_") else {}

    def _set_members(self, members: Record) -> None:
        if "schema" in members:
            install(self, record.unpack(members))

    @property
    def _n_features_out(self) -> int:
        """The width of `transform`'s answer, under the name that scikit-learn's mixin reads."""
        return len(self.space_.components)

    def _encode(self, X: Any) -> np.ndarray:
        """Check new rows, and return them as an encoded table."""
        table = query_table(self, X)
        warn_of_shifted_columns(self.schema_, self.casebook_, table)
        return table

    def _embed(self, X: Any) -> np.ndarray:
        """Return the vectors as an array, whatever `set_output` makes of `transform`."""
        table = self._encode(X)
        return self.space_.embed(table)

    def _read(self, new: Any) -> NewRows:
        """Check new rows, and return them both as the user wrote them and encoded."""
        check_is_fitted(self)
        frame = self.schema_.select(new, type(self).__name__).set_axis(self.schema_.names, axis=1)
        table = self.schema_.encode_selected(frame)
        warn_of_shifted_columns(self.schema_, self.casebook_, table)
        return NewRows(frame, table)

    def _check_calibrated(self) -> None:
        """Raise unless the model has the scores behind conformal sets and intervals."""
        check_is_fitted(self)
        if self.calibration_ is None:
            raise ValueError(
                "This model was fitted by kdml 1.0, which kept no calibration. Fit it again to get "
                "answers with a stated coverage."
            )

    def _learn(
        self,
        schema: Schema,
        table: np.ndarray,
        labels: pd.Index,
        outcomes: np.ndarray,
        classes: np.ndarray | None,
        /,
    ) -> Fitted:
        """Learn from cases that are already checked and encoded, as a `Casebook` holds them."""
        raise NotImplementedError

    def _refit(self, cases: Casebook) -> Fitted:
        """Fit a model with the same settings to some of the cases."""
        settings = Settings(self.max_samples, random_state=0)
        rows = (self.schema_, cases.table, cases.labels, cases.outcomes)
        if cases.classes is None or self.vote_.class_weight is None:
            return fit_amounts(*rows, settings)
        return fit_classes(*rows, cases.classes, self.vote_.class_weight, settings)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


def install(model: CaseModel, fitted: Fitted) -> None:
    """Give an estimator its fitted state. This is the one place where that state is assigned."""
    with lock_of(model):
        set_schema(model, fitted.space.schema)
        model.space_ = fitted.space
        model.casebook_ = fitted.casebook
        model.vote_ = fitted.vote
        model.n_samples_metric_ = fitted.n_samples_metric
        model.calibration_ = fitted.calibration
        if fitted.casebook.classes is not None:
            model.classes_ = fitted.casebook.classes


def fitted_parts(model: CaseModel) -> Fitted:
    """Return what `install` gave an estimator, or raise NotFittedError."""
    with lock_of(model):
        check_is_fitted(model)
        return Fitted(
            model.space_, model.casebook_, model.vote_, model.n_samples_metric_, model.calibration_
        )
