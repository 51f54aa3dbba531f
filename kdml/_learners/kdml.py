"""The KDML transformer: density features, a metric on them, and Algorithm 1 (chapter 4)."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, clone
from sklearn.utils import Tags, check_random_state
from tqdm import tqdm

from kdml._core.parameters import check_choice, check_number
from kdml._core.sampling import stratified_sample
from kdml._core.threads import pieces
from kdml._learners.features import DensityFeatures, fit_checked, make_feature_map, table_tags
from kdml._learners.lmnn import LMNN, MAX_COLUMNS, check_parameters, warn_of_small_classes
from kdml._learners.records import Saveable
from kdml._solver.nearest import nearest_classmates
from kdml._solver.push import push_near
from kdml._table import (
    TrainingTable,
    check_training,
    query_table,
    set_schema,
    silence_table_warnings,
)
from kdml._table.transformer import TableTransformerMixin
from kdml.paper.bandwidth import Criterion, learn_bandwidths
from kdml.paper.counts import MAX_NODES
from kdml.paper.criteria import HeldOutLoss, TrainingLoss

_ROUND_TOL = 0.1  # a round's metric only guides h, and a proven 10% is usually a true 1%
_HELD_OUT_SHARE = 0.3  # of the rows, to judge the bandwidths
_MAX_HELD_OUT = 2000  # each trial of the line search costs the square of these rows
# Each trial of the line search costs the square of each column's nodes. With more numerical
# columns than this, the held-out rounds therefore bin them more coarsely than the final features.
_MANY_COLUMNS = 50
_COARSE_NODES = 256
_FEATURES_AT_ONCE = 2**23  # `transform` holds no more than these 64 MB of features


class KDML(ClassNamePrefixFeaturesOutMixin, TableTransformerMixin, Saveable):
    """Kernel Density Metric Learning: map any table to a space where neighbours share a class.

    Each column becomes class probabilities (`DensityFeatures`), and `LMNN` learns a metric on
    them. Algorithm 1 fits the metric and moves the bandwidths by turns. The features and the
    metric are then fitted once more, at the bandwidths that it chose.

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
        What learns the metric on the features; None is `LMNN`, with the square root of the number
        of features as its penalty (a constant column's do not count). Algorithm 1 descends LMNN's
        loss, so its rounds use that default when the learner is of another kind.
    max_rounds : int, default=10
        Most steps of the bandwidths. 0 keeps Silverman's.
    smoothing : float, default=1.0
    ranks : bool, default=True
    raw_weight : float, default=0.1
        See `DensityFeatures`. The paper has ``ranks=False, raw_weight=0, learner=LMNN()``.
    max_samples : int, default=40000
        On more rows, the metric and the bandwidths are learned on a stratified sample of this
        size. The final densities use every row, and `transform` takes any number.
    verbose : bool, default=False
        Show progress on standard error.
    criterion : {"held_out", "training"}, default="held_out"
        The loss that the bandwidths descend. "training" is Algorithm 1 as printed: the loss on
        the training rows, with the metric and the targets fixed during a step. It ends at the last
        bandwidths. "held_out" sets 30% of the rows aside, scores up to 2,000 of them, and ends at
        the best bandwidths seen.
    n_neighbors : int or None, default=None
        Targets for each row, passed to the learner if it has that parameter. None leaves it to
        the learner, and LMNN takes 3.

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
        Each round's ``bandwidths`` and the criterion's ``loss``, Silverman's first. Without any
        round (no numerical column, too few rows, or ``max_rounds=0``), the one loss is NaN.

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
        max_rounds: int = 10,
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
        check_number("max_rounds", self.max_rounds, 0, whole=True)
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
        path, losses = self._search_bandwidths(features, round_lmnn, training, rows, rng)
        h = path[np.argmin(losses)] if self.criterion == "held_out" else path[-1]
        features.bandwidths = h
        features.bandwidths_ = h

        Phi = features.feature_map_.features(training.table[rows], h)
        if not np.ptp(Phi, axis=0).any():
            raise ValueError(
                "No single column says anything about the class, so all rows get the same "
                "features. If columns matter together, as in XOR, set raw_weight above 0."
            )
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

    def _search_bandwidths(
        self,
        features: DensityFeatures,
        lmnn: LMNN,
        training: TrainingTable,
        rows: np.ndarray,
        rng: np.random.RandomState,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run Algorithm 1 on ``rows``, and return each round's bandwidths and loss."""
        # Constant columns stay out. They would change only the rounding, but the search can turn
        # that into another path.
        varying = features.feature_map_.densities.varying()
        X = training.table[:, varying]
        y = training.codes
        categorical = training.schema.categorical[varying]
        n_classes = len(training.classes)
        no_rounds = features.bandwidths_[None], np.array([np.nan])
        if not self.max_rounds or categorical.all():
            return no_rounds

        criterion: Criterion
        if self.criterion == "training":
            phi = make_feature_map(features, X, y, n_classes, categorical)
            criterion = TrainingLoss(phi, lmnn, X[rows], y[rows], push_near)
        else:
            fitting, held_out = _hold_out(rows, y, rng)
            if not _has_triples(y[held_out]):
                return no_rounds
            n_nodes = _COARSE_NODES if np.sum(~categorical) > _MANY_COLUMNS else MAX_NODES
            phi = make_feature_map(
                features, X[fitting], y[fitting], n_classes, categorical, n_nodes
            )
            parts = X[fitting], y[fitting], X[held_out], y[held_out]
            criterion = HeldOutLoss(phi, lmnn, *parts, push_near, nearest_classmates)

        rounds = learn_bandwidths(criterion, features.bandwidths_[varying], self.max_rounds)
        shown = tqdm(
            rounds, "Bandwidths", total=self.max_rounds + 1, leave=None, disable=not self.verbose
        )
        bandwidths, losses = zip(*shown, strict=True)
        path = np.tile(features.bandwidths_, (len(losses), 1))
        path[:, varying] = bandwidths
        return path, np.array(losses)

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


def _hold_out(
    rows: np.ndarray, y: np.ndarray, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Split ``rows`` of the classes y into those that fit a model and those that judge it."""
    fitting = rows[stratified_sample(y[rows], round((1 - _HELD_OUT_SHARE) * len(rows)), rng)]
    others = np.setdiff1d(rows, fitting)
    return fitting, others[stratified_sample(y[others], _MAX_HELD_OUT, rng)]


def _has_triples(y: np.ndarray) -> bool:
    """Tell whether rows of the classes y include a row, a target for it and an impostor."""
    class_sizes = np.bincount(y)
    return bool((class_sizes > 1).any() and np.count_nonzero(class_sizes) > 1)


def _embed(features: DensityFeatures, learner: BaseEstimator, table: np.ndarray) -> np.ndarray:
    """Pass an encoded table through the two fitted steps."""
    Phi = features.feature_map_.features(table, features.bandwidths_)
    with silence_table_warnings():
        return np.asarray(learner.transform(Phi))
