"""`KDMLClassifier`: a weighted vote of past cases under one learned distance (the guide)."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from kdml._cases.base import CaseModel, fitted_parts, install
from kdml._cases.learning.fitting import fit_classes
from kdml._cases.learning.fold_model import Recipe
from kdml._cases.learning.learning import Settings, check_size
from kdml._cases.model.coverage import sets
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.vote import winners
from kdml._core.parameters import check_number
from kdml._table import Schema, accuracy, as_frame, check_training, list_values

MAX_CLASSES = 1000


class KDMLClassifier(ClassifierMixin, CaseModel):
    """A nearest-neighbour classifier that needs no tuning, and shows the cases behind an answer.

    Each column becomes KDML's density features and its own value. `fit` learns one Mahalanobis
    distance on them, and how fast a row's vote fades with that distance. A prediction is then a
    weighted vote of the training rows and nothing else. ``docs/case-models.md`` has the method
    and its measured accuracy.

    Parameters
    ----------
    categorical : "auto" or list of names, positions or booleans, default="auto"
        Columns to treat as categorical, besides those whose type says so.
    random_state : int, RandomState or None, default=None
        Seeds the folds and samples that `fit` draws from the training rows.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the votes of each class's rows; a class that a dict leaves out gets 1.
        "balanced" gives every class the same total. The distance does not depend on it.
    max_samples : int or None, default=None
        The most rows that the distance is learned on, from 50 up. A few thousand make a long table
        quick to fit. Every row votes, whatever the value.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_samples_metric_ : int
        How many rows the distance was learned on.

    Examples
    --------
    >>> from kdml import datasets
    >>> X, y = datasets.load("penguins")
    >>> model = KDMLClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.95
    True
    """

    _recipe = Recipe()  # the book's ablation overrides this in a subclass

    def __init__(
        self,
        categorical: Any = "auto",
        random_state: Any = None,
        *,
        class_weight: Any = None,
        max_samples: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.categorical = categorical
        self.random_state = random_state
        self.class_weight = class_weight
        self.max_samples = max_samples
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the distance and the vote from a table X and its classes y."""
        check_size(as_frame(X), self.max_samples)
        training = check_training(X, y, self.categorical, leave_out=True)
        cases = (training.table, training.index, training.codes, training.classes)
        install(self, self._learn(training.schema, *cases))
        return self

    def _learn(
        self,
        schema: Schema,
        table: np.ndarray,
        labels: pd.Index,
        codes: np.ndarray,
        classes: np.ndarray | None,
    ) -> Fitted:
        assert classes is not None
        class_weight = class_weights(self.class_weight, classes, codes)
        settings = Settings(self.max_samples, self.random_state, self.verbose, self._recipe)
        return fit_classes(schema, table, labels, codes, classes, class_weight, settings)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's share of the vote, with shape (n_rows, n_classes)."""
        vectors = self._embed(X)
        return self.vote_.answers(vectors, self.casebook_)

    def predict(self, X: Any) -> np.ndarray:
        """Return the class that wins the vote. A draw goes to the class with the nearer rows."""
        vectors = self._embed(X)
        shares = self.vote_.answers(vectors, self.casebook_)
        return self.classes_[winners(shares, vectors, self.casebook_)]

    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return, for each row, a set of classes that holds the true one as often as asked.

        The sets are conformal: the promise holds on average over the new rows of each class, if
        they are drawn as the training rows were. A class needs 9 training rows for a coverage of
        0.9, and 99 for 0.99. A set is larger where the row has a blank in a column that matters.
        Every set holds the predicted class, so a class that is seldom mistaken is covered more
        often than asked.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        coverage : float, default=0.9

        Returns
        -------
        ndarray of bool, of shape (n_rows, n_classes)
            In the order of ``classes_``.
        """
        self._check_calibrated()
        return sets(fitted_parts(self), self._encode(X), coverage)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows that are predicted rightly. y may be any labels `fit` takes."""
        return accuracy(self, X, y, sample_weight)


def class_weights(given: Any, classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Check the classes and the parameter `class_weight`, and return each class's weight.

    Parameters
    ----------
    given : dict, "balanced" or None
    classes : ndarray of shape (n_classes,)
    codes : ndarray of shape (n_rows,)
        Each row's position in `classes`.
    """
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"KDMLClassifier takes up to {MAX_CLASSES:,} classes; got {len(classes):,}. "
            "Is y an ID or an amount?"
        )
    if given is None:
        return np.ones(len(classes))
    if isinstance(given, str) and given == "balanced":
        return len(codes) / len(classes) / np.bincount(codes, minlength=len(classes)).clip(1)
    if not isinstance(given, Mapping):
        raise ValueError(f"class_weight should be None, 'balanced' or a dict; got {given!r}.")

    # A fold may lack a rare class, so a spare key is wrong only beside a class without one.
    labels = classes.tolist()
    spare = [key for key in given if key not in labels]
    if spare and set(labels) - set(given):
        raise ValueError(
            f"class_weight lists {list_values(spare)}, but the classes are {list_values(labels)}."
        )
    weights = [given.get(label, 1.0) for label in labels]
    for label, weight in zip(labels, weights, strict=True):
        check_number(f"class_weight[{label!r}]", weight, 0)
    if not any(weights):
        raise ValueError("class_weight gives every class 0, so no row could vote.")
    return np.array(weights, dtype=float)
