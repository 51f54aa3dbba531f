"""The KDML transformer: density features, a metric on them, and Algorithm 1 (chapter 4)."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, clone
from sklearn.utils import Tags, check_random_state

from kdml._core.parameters import check_choice, check_number
from kdml._core.sampling import stratified_sample
from kdml._core.threads import pieces
from kdml._learners.bandwidths import search_bandwidths
from kdml._learners.checks import MAX_COLUMNS, check_parameters, warn_of_small_classes
from kdml._learners.features import DensityFeatures, fit_checked, table_tags
from kdml._learners.lmnn import LMNN
from kdml._learners.records import Saveable
from kdml._learners.tuning import is_auto, tune_in_given_units
from kdml._table import (
    TrainingTable,
    check_training,
    query_table,
    set_schema,
    silence_table_warnings,
)
from kdml._table.transformer import TableTransformerMixin

_ROUND_TOL = 0.1  # a round's metric only guides h, and a proven 10% is usually a true 1%
# A row's own label enters its features, so its very nearest classmates say little about new rows.
# The default learner takes one target for this many rows of an average class, within these limits.
_ROWS_PER_TARGET = 12
_TARGETS = (3, 15)
_FEATURES_AT_ONCE = 2**23  # `transform` holds no more than these 64 MB of features


class KDML(ClassNamePrefixFeaturesOutMixin, TableTransformerMixin, Saveable):
    """Kernel Density Metric Learning: map any table to a space where neighbours share a class.

    Each column becomes class probabilities (`DensityFeatures`), and `LMNN` learns a metric on
    them. Where it pays, Algorithm 1 first fits the metric and moves the bandwidths by turns. The
    features and the metric are then fitted once more, at the bandwidths that it chose.

    Parameters
    ----------
    kind : {"P", "S", "E"}, default="S"
    categorical : "auto" or list of names, positions or booleans, default="auto"
        See `DensityFeatures`.
    n_components : int or None, default=None
        Width of the output, passed to the learner. None leaves it to the learner.
    random_state : int, RandomState or None, default=None
        Seeds the choice of held-out rows, and the sample.
    learner : transformer or None, default=None
        What learns the metric on the features. None is `LMNN` with the penalty and the shrinkage
        of its default; the features share a unit, and keep it. Algorithm 1 descends LMNN's loss.
        Unless the learner is an LMNN with a number as its penalty, the rounds take the square root
        of the number of features as theirs (a constant column's do not count).
    max_rounds : "auto" or int, default="auto"
        Most steps of the bandwidths. 0 keeps Silverman's. With the training loss, "auto" is 10.
        Otherwise it narrows Silverman's bandwidths by up to a half as the rows grow, and makes its
        10 rounds only if held-out rows show that some column needs a far narrower one.
    smoothing : float, default=1.0
    ranks : bool, default=True
    raw_weight : float, default=0.1
        See `DensityFeatures`. The paper has ``ranks=False, raw_weight=0, learner=LMNN(penalty=0)``.
    max_samples : int, default=40000
        On more rows, the metric and the bandwidths are learned on a stratified sample of this
        size. The final densities use every row, and `transform` takes any number.
    verbose : bool, default=False
        Show progress on standard error.
    criterion : {"held_out", "training"}, default="held_out"
        The loss that the bandwidths descend. "training" is the loss on the training rows, as in the
        paper's listing, with the metric and the targets fixed during a step. It ends at the last
        bandwidths. "held_out" sets 30% of the rows aside, scores up to 2,000 of them, and ends at
        the best bandwidths seen.
    n_neighbors : int or None, default=None
        Targets for each row, passed to the learner if it has that parameter. None leaves it to
        the learner. The default one takes from 3 to 15, as the classes grow.

    Attributes
    ----------
    bandwidths_ : ndarray of shape (n_features,)
        In ranks or in the column's own unit; NaN for a categorical column.
    features_ : DensityFeatures
    learner_ : transformer
        The two fitted steps.
    n_features_out_ : int
        Width of the output.
    n_samples_metric_ : int
        How many rows the metric was learned on.
    history_ : dict of ndarray
        Each round's ``bandwidths`` and the criterion's ``loss``, the starting ones first. Without
        any round, the one loss is NaN.

    Examples
    --------
    >>> from kdml import datasets
    >>> X, y = datasets.load("heart")
    >>> KDML(n_components=2, random_state=0).fit_transform(X, y).shape
    (270, 2)
    """

    def __init__(
        self,
        kind: str = "S",
        categorical: Any = "auto",
        n_components: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        *,
        learner: BaseEstimator | None = None,
        max_rounds: int | str = "auto",
        smoothing: float = 1.0,
        ranks: bool = True,
        raw_weight: float = 0.1,
        max_samples: int = 40_000,
        verbose: bool = False,
        criterion: str = "held_out",
        n_neighbors: int | None = None,
    ) -> None:
        self.kind = kind
        self.categorical = categorical
        self.n_components = n_components
        self.random_state = random_state
        self.learner = learner
        self.max_rounds = max_rounds
        self.smoothing = smoothing
        self.ranks = ranks
        self.raw_weight = raw_weight
        self.max_samples = max_samples
        self.verbose = verbose
        self.criterion = criterion
        self.n_neighbors = n_neighbors

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the features, the bandwidths and the metric from a table X and its classes y."""
        training = check_training(X, y, self.categorical)
        check_choice("criterion", self.criterion, ("held_out", "training"))
        if not is_auto(self.max_rounds):
            check_number("Unless it is 'auto', max_rounds", self.max_rounds, 0, whole=True)
        check_number("max_samples", self.max_samples, 2 * len(training.classes), whole=True)
        _refuse_width(training, training.table.shape[1] * len(training.classes))  # before counting
        features = DensityFeatures(
            self.kind,
            self.categorical,
            smoothing=self.smoothing,
            ranks=self.ranks,
            raw_weight=self.raw_weight,
        )
        fit_checked(features, training)
        learner, round_lmnn = self._learners(features, training)

        rng = check_random_state(self.random_state)
        rows = stratified_sample(training.codes, self.max_samples, rng)
        path, losses = search_bandwidths(self, features, round_lmnn, training, rows, rng)
        h = path[np.argmin(losses)] if self.criterion == "held_out" else path[-1]
        features.bandwidths = h
        features.bandwidths_ = h

        Phi = features.feature_map_.features(training.table[rows], h)
        if not np.ptp(Phi, axis=0).any():
            raise ValueError(
                "No single column says anything about the class, so all rows get the same "
                "features. If columns matter together, as in XOR, set raw_weight above 0."
            )
        if self.learner is None:
            tuning = tune_in_given_units(Phi)
            learner.set_params(penalty=tuning.penalty, shrinkage=tuning.shrinkage)
            if self.n_neighbors is None:
                n_targets = len(rows) // (_ROWS_PER_TARGET * len(training.classes))
                learner.set_params(n_neighbors=int(np.clip(n_targets, *_TARGETS)))
        with silence_table_warnings():  # they would be about our features, not the user's table
            learner.fit(Phi, training.codes[rows])
        n_features_out = _embed(features, learner, training.table[:1]).shape[1]

        self.features_ = features
        self.learner_ = learner
        self.bandwidths_ = h
        self.n_samples_metric_ = len(rows)
        self.history_ = {"bandwidths": path, "loss": losses}
        self.n_features_out_ = n_features_out
        set_schema(self, training.schema)
        return self

    def _learners(
        self, features: DensityFeatures, training: TrainingTable
    ) -> tuple[BaseEstimator, LMNN]:
        """Return the final learner and the LMNN of Algorithm 1's rounds, unfitted but checked."""
        width = features.feature_map_.width()
        _refuse_width(training, width)
        n_varying = features.feature_map_.width(features.feature_map_.densities.varying())
        default = LMNN(penalty=n_varying**0.5, verbose=self.verbose)
        learner = default if self.learner is None else self.learner
        if not (hasattr(learner, "fit") and hasattr(learner, "transform")):
            raise TypeError(f"learner should have fit and transform; got {learner!r}.")
        learner = clone(learner)
        if self.n_components is not None:
            learner.set_params(n_components=self.n_components)
        round_lmnn = clone(learner) if isinstance(learner, LMNN) else default
        if is_auto(round_lmnn.penalty):
            round_lmnn.set_params(penalty=default.penalty)
        if self.n_neighbors is not None:
            round_lmnn.set_params(n_neighbors=self.n_neighbors)
            if "n_neighbors" in learner.get_params():
                learner.set_params(n_neighbors=self.n_neighbors)

        check_parameters(round_lmnn, width)
        if isinstance(learner, LMNN):
            warn_of_small_classes(training.classes, training.codes, learner.n_neighbors)
        tol = max(round_lmnn.tol, _ROUND_TOL)
        round_lmnn.set_params(tol=tol, n_components=None, init=None, callback=None, verbose=False)
        return learner, round_lmnn

    def transform(self, X: Any) -> np.ndarray:
        """Return the rows of X in the learned space, where Euclidean distance is equation 24."""
        table = query_table(self, X)
        blocks = pieces(0, len(table), _FEATURES_AT_ONCE // self.features_.feature_map_.width())
        parts = [_embed(self.features_, self.learner_, table[rows]) for rows in blocks]
        return np.concatenate(parts)

    @property
    def _n_features_out(self) -> int:
        return self.n_features_out_

    def __sklearn_tags__(self) -> Tags:
        return table_tags(super().__sklearn_tags__())


def _refuse_width(training: TrainingTable, n_features: int) -> None:
    if n_features > MAX_COLUMNS:
        raise ValueError(
            f"{training.table.shape[1]:,} columns and {len(training.classes):,} classes give "
            f"{n_features:,} features or more, and KDML takes up to {MAX_COLUMNS:,}. Drop columns "
            "or merge classes."
        )


def _embed(features: DensityFeatures, learner: BaseEstimator, table: np.ndarray) -> np.ndarray:
    """Pass an encoded table through the two fitted steps."""
    Phi = features.feature_map_.features(table, features.bandwidths_)
    with silence_table_warnings():
        return np.asarray(learner.transform(Phi))
