"""Learn a case model's `Space` and the shape of its vote (the guide).

Each of five folds makes a whole model without its own rows (`fold_model.py`): densities, a linear
score, candidate distances, their blend, and a descent from that blend. The held-out rows of all
the folds together choose only a few numbers: the blend's weights, the length of the descent, the
vote's tail and width and, for amounts, whether the trend adds or multiplies. The final squared
distance is the mean of the five, and so is the trend.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from tqdm import tqdm

from kdml._cases.learning.basis import column_bases
from kdml._cases.learning.fold_model import FoldModel, Recipe
from kdml._cases.learning.forecast import fit_ends
from kdml._cases.learning.targets import Amounts, Target
from kdml._cases.learning.vote_fit import USUAL_TAIL, fit_vote
from kdml._cases.model.calibrating import Placed
from kdml._cases.model.curves import Curves, Knots
from kdml._cases.model.space import Space
from kdml._cases.model.trend import Trend
from kdml._core.folds import N_FOLDS, Fold, queued_folds
from kdml._core.linalg import principal_axes
from kdml._core.parameters import check_number
from kdml._core.sampling import stratified_sample
from kdml._core.threads import Map, threads
from kdml._table import Schema

MAX_COLUMNS = 5000
_MIN_SAMPLES = 10 * N_FOLDS
_N_STAGES = 5  # how often progress is shown
_PAIR_WORK = 2000  # about the multiplications that a short table costs for each pair of its rows
_MAX_SMOOTHED = 1000  # rows on which a fold learns its candidates; time grows with their cube
_MAX_HELD_OUT = 1000
_MAX_TRAIN_CELLS = 2**22  # of the table, in one fold
_START_WEIGHT = 2.0
# The steps after which the held-out rows are asked whether the descent should go on.
_SHORT_CHECKPOINTS = (15, 40, 100, 200)
_LONG_CHECKPOINTS = (100, 200, 400, 700)
_LONG_ROWS = 6000  # that a fold trains on
_ROWS_A_STEP = 20  # a long table takes at most one step for this many rows
_STEPS_A_PIECE = 100  # Ctrl-C waits for one piece
_CHECK_VOTERS = 8000
_MAX_VOTERS = 100_000
_MAX_DIMENSIONS = 64
_AXES_ROWS = 2000
_MIN_NOISE = 1e-6  # as a share of the amounts' variance
_NEGATIVE_PENALTY = 1.1  # on the error of sums that give a negative answer, where no case is
_ROUNDING = 1e-5  # a curve with less than this share of its column's largest is dropped


class Settings(NamedTuple):
    """An estimator's parameters that bear on the learning."""

    max_samples: int | None = None
    random_state: Any = None
    verbose: bool = False
    recipe: Recipe = Recipe()


class Learned(NamedTuple):
    """What `learn` found."""

    space: Space
    tail: float
    n_samples: int  # rows that the distance was learned on
    tests: list[tuple[Placed, Placed]]  # each fold's held-out rows and voters, under its model
    weights: np.ndarray  # (n_held_out,) these undo the oversampling of rare classes


def check_size(X: pd.DataFrame, max_samples: Any) -> None:
    """Refuse a table that is too wide, or a `max_samples` out of range, before any work."""
    if X.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"The model takes up to {MAX_COLUMNS:,} columns; got {X.shape[1]:,}. "
            "Drop some, or take principal components."
        )
    if max_samples is not None:
        check_number("max_samples", max_samples, _MIN_SAMPLES, whole=True)


def learn(
    schema: Schema,
    table: np.ndarray,
    forms: Sequence[Target],
    groups: np.ndarray | None,
    settings: Settings,
) -> Learned:
    """Learn the space of an encoded table (n_rows, n_columns).

    `forms` holds the outcomes: the classes, or each form of the amounts, of which one is chosen.
    Rows with one code in `groups` stay in one fold, and never vote on each other.
    """
    max_samples = settings.max_samples
    recipe = settings.recipe
    random = check_random_state(settings.random_state)
    strata = forms[0].strata
    amounts = forms[0].values if isinstance(forms[0], Amounts) else None
    bases = column_bases(table, schema.categorical, strata.max() + 1, amounts)
    knots = Knots(tuple(basis.knots for basis in bases), schema.categorical)
    max_train = _MAX_TRAIN_CELLS // table.shape[1]
    if max_samples is not None and max_samples < len(table):
        max_train = min(max_train, max_samples // N_FOLDS)
    splits = queued_folds(strata, random, groups)
    cut = [Fold(split.held_out[:_MAX_HELD_OUT], split.train[:max_train]) for split in splits]
    seeds = random.randint(2**31 - 1, size=len(splits))

    def sample_voters(size: int) -> list[np.ndarray]:
        return [s.train[stratified_sample(strata[s.train], size, random)] for s in splits]

    with (
        threads(work=len(table) ** 2 * _PAIR_WORK) as map_,
        tqdm(total=_N_STAGES, desc="Fitting", leave=None, disable=not settings.verbose) as bar,
    ):
        folds = list(map_(lambda fold: FoldModel(table, strata, fold, bases, knots, recipe), cut))
        target, scores = _choose_form(folds, forms, groups, map_)
        bar.update()

        trials = list(
            map_(lambda k: folds[k].propose(target, scores[k], _MAX_SMOOTHED), _each(folds))
        )
        start = np.full(len(trials[0].D2), _START_WEIGHT)
        tail, mix = fit_vote(trials, target, USUAL_TAIL, start, map_)
        list(map_(lambda k: folds[k].blend(target, mix, tail, seeds[k], groups), _each(folds)))
        bar.update()

        if recipe.descent:
            _descend(folds, target, tail, sample_voters(_CHECK_VOTERS), map_)
        bar.update()

        voters = sample_voters(_MAX_VOTERS)
        tail, scale = _fit_width(folds, target, tail, voters, map_)
        for fold in folds:
            fold.model = fold.model._replace(L=fold.model.L * math.sqrt(scale))
        bar.update()

        tests = list(
            map_(
                lambda k: folds[k].place(folds[k].model, [cut[k].held_out, voters[k]]), _each(folds)
            )
        )
        sample = table[stratified_sample(strata, _AXES_ROWS, random)]
        at_nodes = [fold.curves(fold.model) for fold in folds]
        curves, components = _average_distances([each[:, :-1] for each in at_nodes], knots, sample)
        bar.update()

    trend = None
    if isinstance(target, Amounts):
        unit = 1.0 if target.multiplies else target.unit
        curve = np.mean([each[:, -1] for each in at_nodes], axis=0)
        trend = Trend(knots, unit * curve, target.multiplies)
        is_date = np.array([column.kind == "date" for column in schema.columns])
        trend = replace(
            trend, ends=fit_ends(trend, table, unit * target.linear.astype(float), is_date)
        )
        tests = [[rows._replace(g=unit * rows.g) for rows in test] for test in tests]
    space = Space(schema, curves, components, np.array([b.bandwidth for b in bases]), trend)
    n_samples = len(np.unique(np.concatenate([fold.train for fold in folds])))
    weights = np.concatenate([fold.weights for fold in folds])
    return Learned(space, tail, n_samples, [(held, others) for held, others in tests], weights)


def _each(folds: list[FoldModel]) -> range:
    return range(len(folds))


def _choose_form(
    folds: list[FoldModel], forms: Sequence[Target], groups: np.ndarray | None, map_: Map
) -> tuple[Target, list[np.ndarray]]:
    """Return the form of the outcomes that suits the held-out rows, and each fold's linear score.

    Classes have one form. Amounts take the form whose trend alone has the least squared error.
    A trend takes repeats for fresh evidence, so it is also tried on one row of each group.
    """
    rows = np.concatenate([fold.held_out for fold in folds])
    weights = np.concatenate([fold.weights for fold in folds])
    found = []
    for form, once in product(forms, [None] if groups is None else [None, groups]):
        scores = list(map_(partial(FoldModel.fit_score, target=form, groups=once), folds))
        if not isinstance(form, Amounts):
            return form, scores
        answers = np.concatenate([folds[k].trend_answers(form, scores[k]) for k in _each(folds)])
        error = np.average(np.square(answers - form.values[rows]), weights=weights)
        if len(forms) > 1 and answers.min() < form.zero:  # two forms: no amount is negative
            error *= _NEGATIVE_PENALTY
        noise = np.average(form.loss(rows, answers)[0], weights=weights)
        found.append((error, replace(form, noise=max(float(noise), _MIN_NOISE)), scores))
    _, best, scores = min(found, key=lambda each: each[0])
    return best, scores


def _descend(
    folds: list[FoldModel], target: Target, tail: float, voters: list[np.ndarray], map_: Map
) -> None:
    """Let all the folds descend together, for as long as their held-out rows gain by it."""

    def held_out_loss(k: int) -> float:
        return folds[k].held_out_loss(folds[k].descent.model(), target, tail, voters[k])

    n_rows = len(folds[0].train)
    checkpoints = list(_SHORT_CHECKPOINTS)
    if n_rows >= _LONG_ROWS:
        checkpoints = [steps for steps in _LONG_CHECKPOINTS if steps * _ROWS_A_STEP <= n_rows]
    best = sum(map_(held_out_loss, _each(folds)))
    done = 0
    for checkpoint in checkpoints:
        while done < checkpoint:
            n_steps = min(_STEPS_A_PIECE, checkpoint - done)
            list(map_(lambda fold, n_steps=n_steps: fold.descent.advance(n_steps), folds))
            done += n_steps
        loss = sum(map_(held_out_loss, _each(folds)))
        if not loss < best:
            break
        best = loss
        for fold in folds:
            fold.model = fold.descent.model()


def _fit_width(
    folds: list[FoldModel], target: Target, tail: float, voters: list[np.ndarray], map_: Map
) -> tuple[float, float]:
    """Return the tail, and a factor for the squared distance, that suit a vote of all the rows.

    With more voters than a batch has, nearer ones are found and the vote can be narrower. The
    tail is a whole number, because a vote then needs no logarithms and is twice as fast.
    """
    trials = list(map_(lambda k: folds[k].trial(target, voters[k]), _each(folds)))
    tail, scale = fit_vote(trials, target, tail, np.ones(1), map_)
    tail = float(round(tail))
    _, scale = fit_vote(trials, target, tail, scale, map_, keep_tail=True)
    return tail, float(scale[0])


def _average_distances(
    fold_vectors: list[np.ndarray], knots: Knots, sample: np.ndarray
) -> tuple[Curves, np.ndarray]:
    """Return features and components whose squared distance is the mean of the folds'.

    `fold_vectors` holds each fold's vectors at the nodes, (n_nodes, n_dimensions). Side by side
    they have that distance. Only the axes along which they spread the encoded `sample` most are
    kept.
    """
    parts = [knots.look_up(sample, each) for each in fold_vectors]
    Z = np.hstack(parts).astype(np.float32)
    _, axes = principal_axes(Z - Z.mean(axis=0), _MAX_DIMENSIONS)
    if not axes.size:  # the sampled rows are all alike
        axes = np.zeros((len(axes), 1))
    own_axes = np.split(axes, np.cumsum([part.shape[1] for part in parts])[:-1])
    vectors = np.zeros((knots.starts[-1], axes.shape[1]))
    for each, own in zip(fold_vectors, own_axes, strict=True):
        vectors += each @ own
    vectors /= math.sqrt(len(fold_vectors))

    # A column moves the vectors along few directions. Its features are its places along them.
    blocks = []
    components = []
    for d in range(len(knots.values)):
        own_vectors = vectors[knots.nodes(d)]
        spreads, directions = principal_axes(own_vectors, _MAX_DIMENSIONS)
        directions = directions[:, spreads > _ROUNDING**2 * spreads.max(initial=0)]
        blocks.append(own_vectors @ directions)
        components.append(directions)
    return Curves(knots, tuple(blocks)), np.hstack(components)
