"""Choose `KDML`'s bandwidths: by a rule, or where it pays by Algorithm 1 (chapters 4 and 13)."""

import numpy as np
from sklearn.base import BaseEstimator
from tqdm import tqdm

from kdml._core.sampling import stratified_sample
from kdml._learners.features import DensityFeatures, make_feature_map
from kdml._learners.lmnn import LMNN
from kdml._learners.tuning import is_auto
from kdml._solver.nearest import nearest_classmates
from kdml._solver.push import push_near
from kdml._table import TrainingTable
from kdml.paper.bandwidth import Criterion, learn_bandwidths
from kdml.paper.counts import MAX_NODES
from kdml.paper.criteria import HeldOutLoss, TrainingLoss
from kdml.paper.densities import Densities

_HELD_OUT_SHARE = 0.3  # of the rows, to judge the bandwidths
_MAX_HELD_OUT = 2000  # each trial of the line search costs the square of these rows
# Each trial of the line search costs the square of each column's nodes. With more numerical
# columns than this, the held-out rounds therefore bin them more coarsely than the final features.
_MANY_COLUMNS = 50
_COARSE_NODES = 256
# Silverman's rule suits one smooth bell. Class probabilities have finer detail, which more rows
# can resolve, so without a search the rule is narrowed by (_FEW_ROWS / n_rows) ** _NARROWING.
_FEW_ROWS = 60
_NARROWING = 0.3
_NARROWEST = 0.5
_AUTO_ROUNDS = 10
# The search pays if, in some column, a bandwidth this many times narrower raises the held-out
# rows' mean log-probability by this much, and by this many standard errors.
_TRIAL_RATIO = 3
_LEAST_GAIN = 0.05
_EVIDENCE = 3
_LEAST_HELD_OUT = 50  # with fewer rows, one of many columns would pass by chance
_LEAST_PROBABILITY = 1e-3  # so that one surprising row cannot decide


def search_bandwidths(
    settings: BaseEstimator,
    features: DensityFeatures,
    lmnn: LMNN,
    training: TrainingTable,
    rows: np.ndarray,
    rng: np.random.RandomState,
) -> tuple[np.ndarray, np.ndarray]:
    """Run Algorithm 1 on ``rows`` with a KDML's settings; return each round's bandwidths and loss.

    ``features`` has been fitted with Silverman's bandwidths, and ``lmnn`` fits each round's metric.
    """
    h = features.bandwidths_
    max_rounds = _AUTO_ROUNDS if is_auto(settings.max_rounds) else settings.max_rounds
    only_if_it_pays = is_auto(settings.max_rounds) and settings.criterion == "held_out"
    if only_if_it_pays:
        h = h * np.clip((_FEW_ROWS / len(training.table)) ** _NARROWING, _NARROWEST, 1)
    no_rounds = h[None], np.array([np.nan])

    # Constant columns stay out. They would change only the rounding, but the search can turn
    # that into another path.
    varying = features.feature_map_.densities.varying()
    X = training.table[:, varying]
    y = training.codes
    categorical = training.schema.categorical[varying]
    n_classes = len(training.classes)
    if not max_rounds or categorical.all():
        return no_rounds

    criterion: Criterion
    if settings.criterion == "training":
        phi = make_feature_map(features, X, y, n_classes, categorical)
        criterion = TrainingLoss(phi, lmnn, X[rows], y[rows], push_near)
    else:
        fitting, held_out = _hold_out(rows, y, rng)
        if not _has_triples(y[held_out]):
            return no_rounds
        n_nodes = _COARSE_NODES if np.sum(~categorical) > _MANY_COLUMNS else MAX_NODES
        phi = make_feature_map(features, X[fitting], y[fitting], n_classes, categorical, n_nodes)
        if only_if_it_pays and not _blurs(phi.densities, X[held_out], y[held_out], h[varying]):
            return no_rounds
        parts = X[fitting], y[fitting], X[held_out], y[held_out]
        criterion = HeldOutLoss(phi, lmnn, *parts, push_near, nearest_classmates)

    rounds = learn_bandwidths(criterion, h[varying], max_rounds)
    shown = tqdm(
        rounds, "Bandwidths", total=max_rounds + 1, leave=None, disable=not settings.verbose
    )
    bandwidths, losses = zip(*shown, strict=True)
    path = np.tile(h, (len(losses), 1))
    path[:, varying] = bandwidths
    return path, np.array(losses)


def _blurs(densities: Densities, X: np.ndarray, y: np.ndarray, h: np.ndarray) -> bool:
    """Tell whether held-out rows X, of classes y, show that some bandwidth in h is far too wide."""
    if len(y) < _LEAST_HELD_OUT:
        return False
    for d in np.flatnonzero(~np.isnan(h)).tolist():
        narrow, wide = (
            densities.estimate(d, X[:, d], width)[np.arange(len(y)), y].clip(_LEAST_PROBABILITY)
            for width in (h[d] / _TRIAL_RATIO, h[d])
        )
        gain = np.log(narrow / wide)
        if gain.mean() > max(_LEAST_GAIN, _EVIDENCE * gain.std() / np.sqrt(len(y))):
            return True
    return False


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
