"""Density features of a whole table (equations 6 to 10, 19 to 23 and 26; chapter 2).

`FeatureMap` works on encoded tables at any bandwidths, as Algorithm 1 needs. `DensityFeatures`
is the estimator around it, which takes the user's table and keeps one set of bandwidths.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from kdml._core.parameters import check_choice, check_number
from kdml._learners.records import Saveable
from kdml._table import TrainingTable, check_training, query_table, set_schema
from kdml._table.transformer import TableTransformerMixin
from kdml.paper.counts import MAX_NODES
from kdml.paper.densities import KINDS, Densities
from kdml.paper.feature_maps import FeatureMap, common_levels

MAX_COUNTS = 125_000_000  # 1 GB of counts: one for each class at each node of each column
# A level with fewer rows than this only repeats their labels. More than a few such levels would
# make a column look informative on the training rows alone, so they then count as unseen.
_RARE_ROWS = 5
_MAX_RARE_LEVELS = 10


class DensityFeatures(TableTransformerMixin, Saveable):
    """Turn each column into class probabilities, P(class | value).

    A numerical column gets a kernel estimate (equation 20) and a categorical one a count (19).
    A gap or an unseen level gets the class frequencies. A training row's own label enters its
    features, so judge a model on rows that `fit` has not seen.

    Parameters
    ----------
    kind : {"P", "S", "E"}, default="S"
        The probabilities (7), their square roots (8) or their logarithms (9).
    categorical : "auto" or list of names, positions or booleans, default="auto"
        Columns to treat as categorical, besides those whose type says so.
    bandwidths : array-like of shape (n_features,) or None, default=None
        Each column's h; None takes Silverman's rule (26). Categorical columns ignore theirs.
    smoothing : float, default=1.0
        Extra rows in every estimate, spread over the classes like the training set. In a column
        with over 10 levels of under 5 rows, those levels also count as unseen. 0 turns both off,
        and the logarithm of a zero probability is then cut off at about -691.
    ranks : bool, default=True
        Estimate on each column's ranks, scaled to (0, 1), so that outliers and skew do no harm.
        False uses the values themselves, as the paper does.
    raw_weight : float, default=0.0
        If positive, append the original columns times this weight: a numerical column
        standardised (after ranking, with `ranks`), a categorical one as indicators of its 32
        commonest levels.

    Attributes
    ----------
    bandwidths_ : ndarray of shape (n_features,)
        In ranks or in the column's own unit; NaN for a categorical column.
    classes_ : ndarray of shape (n_classes,)
        Each column gives one feature for each class, in this order.
    feature_map_ : FeatureMap
        The fitted counts, from which the features follow at any bandwidths.

    Examples
    --------
    >>> X, y = [["red"], ["red"], ["red"], ["blue"]], ["yes", "yes", "no", "no"]
    >>> DensityFeatures("P", smoothing=0).fit(X, y).transform([["red"]]).round(2)
    array([[0.33, 0.67]])
    """

    def __init__(
        self,
        kind: str = "S",
        categorical: Any = "auto",
        *,
        bandwidths: ArrayLike | None = None,
        smoothing: float = 1.0,
        ranks: bool = True,
        raw_weight: float = 0.0,
    ) -> None:
        self.kind = kind
        self.categorical = categorical
        self.bandwidths = bandwidths
        self.smoothing = smoothing
        self.ranks = ranks
        self.raw_weight = raw_weight

    def fit(self, X: Any, y: Any) -> Self:
        """Count the classes y along each column of X."""
        fit_checked(self, check_training(X, y, self.categorical))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the features, column by column and within a column class by class.

        The squared Euclidean distance between two rows of the result is that of equations 14 and
        15 for kind "P", of U2 and U3 (the squared chord) for "S", and of equations 17 and 18
        for "E".
        """
        table = query_table(self, X)
        return self.feature_map_.features(table, self.bandwidths_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names such as ``S(yes|age)``, and ``age`` or ``colour=red`` for raw columns."""
        check_is_fitted(self)
        columns = self.schema_.names if input_features is None else list(input_features)
        if len(columns) != self.n_features_in_:
            raise ValueError(f"input_features should have length equal to {self.n_features_in_}.")
        if list(getattr(self, "feature_names_in_", columns)) != columns:
            raise ValueError("input_features is not equal to feature_names_in_.")
        names = [f"{self.kind}({label}|{name})" for name in columns for label in self.classes_]
        if self.raw_weight:
            for d, column in enumerate(self.feature_map_.densities.columns):
                if column.categorical:
                    codes = column.values[common_levels(column)].astype(int)
                    levels = [self.schema_.columns[d].levels[code] for code in codes]
                    names += [f"{columns[d]}={'blank' if v is None else v}" for v in levels]
                else:
                    names.append(str(columns[d]))
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        return table_tags(super().__sklearn_tags__())


def fit_checked(estimator: DensityFeatures, training: TrainingTable) -> None:
    """Fit ``estimator`` to a table that has been checked and encoded already."""
    categorical = training.schema.categorical
    n_classes = len(training.classes)
    feature_map = make_feature_map(
        estimator, training.table, training.codes, n_classes, categorical
    )
    h = feature_map.densities.silverman()
    if estimator.bandwidths is not None:
        h = _check_bandwidths(estimator.bandwidths, categorical)
    estimator.feature_map_ = feature_map
    estimator.bandwidths_ = h
    estimator.classes_ = training.classes
    set_schema(estimator, training.schema)


def make_feature_map(
    settings: DensityFeatures,
    X: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    categorical: np.ndarray,
    max_nodes: int = MAX_NODES,
) -> FeatureMap:
    """Count the classes with the parameters of ``settings``. The rest is as for `Densities`."""
    check_choice("kind", settings.kind, KINDS)
    check_number("smoothing", settings.smoothing, 0)
    check_number("raw_weight", settings.raw_weight, 0)
    _refuse_counts(X, n_classes, categorical)
    if settings.smoothing and categorical.any():
        X = _without_rare_levels(X, categorical)
    densities = Densities(
        X, y, n_classes, categorical, settings.smoothing, settings.ranks, max_nodes
    )
    return FeatureMap(densities, settings.kind, settings.raw_weight)


def table_tags(tags: Tags) -> Tags:
    """Declare that a transformer needs labels and takes gaps and text."""
    tags.target_tags.required = True
    tags.input_tags.allow_nan = True
    tags.input_tags.string = True
    return tags


def _check_bandwidths(bandwidths: ArrayLike, categorical: np.ndarray) -> np.ndarray:
    """Return the user's bandwidths as one for each column, with NaN for the categorical ones."""
    h = np.asarray(bandwidths, dtype=float)
    if h.shape not in ((), categorical.shape) or not np.all((h > 0) | categorical):
        raise ValueError(
            f"bandwidths should be one positive number, or one for each of the {len(categorical)} "
            f"columns; got {bandwidths!r}."
        )
    return np.where(categorical, np.nan, h)


def _without_rare_levels(X: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """Return a copy of X with gaps for the rare levels of each column that has many of them."""
    X = X.copy()
    for d in np.flatnonzero(categorical):
        levels, n_rows = np.unique(X[:, d], return_counts=True)
        rare = levels[n_rows < _RARE_ROWS]
        if len(rare) > _MAX_RARE_LEVELS:
            X[np.isin(X[:, d], rare), d] = np.nan
    return X


def _refuse_counts(X: np.ndarray, n_classes: int, categorical: np.ndarray) -> None:
    if X.size * n_classes <= MAX_COUNTS:  # no column has more nodes than rows
        return
    n_values = np.array([len(np.unique(x)) for x in X.T])
    n_nodes = np.where(categorical, n_values, np.minimum(n_values, MAX_NODES)).sum()
    if n_nodes * n_classes > MAX_COUNTS:
        raise ValueError(
            f"{X.shape[1]:,} columns with {n_nodes:,} values or bins in all, times {n_classes:,} "
            f"classes, are more than the limit of {MAX_COUNTS:,} counts. Drop columns or merge "
            "classes."
        )
