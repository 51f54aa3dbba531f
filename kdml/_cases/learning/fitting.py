"""From a checked and encoded table to a `Fitted`: its space, vote, calibration and cases."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from kdml._cases.learning.learning import Learned, Settings, learn
from kdml._cases.learning.targets import Classes, Target, amount_forms
from kdml._cases.model.calibrating import Answered, answer_as_new
from kdml._cases.model.casebook import Casebook
from kdml._cases.model.conformal import Calibration, calibrate, scores_of, spread_floor
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.repeats import find_repeats
from kdml._cases.model.vote import Vote
from kdml._cases.model.wild import check_tame, tame_range
from kdml._table import Schema

_MAX_FLATTERY = 1.4  # if repeats divide the error by more, the model has learned to spot them
_COSTLY_GAP = 2.0  # rows with such a gap score this many times as badly as the others


class _Cases(NamedTuple):
    """The rows that are learned from."""

    schema: Schema
    table: np.ndarray
    labels: pd.Index
    outcomes: np.ndarray


def fit_classes(
    schema: Schema,
    table: np.ndarray,
    labels: pd.Index,
    codes: np.ndarray,
    classes: np.ndarray,
    class_weight: np.ndarray,
    settings: Settings,
) -> Fitted:
    """Return a classifier's fitted parts. The arguments are as a `Casebook` holds them."""
    _, present = np.unique(codes, return_inverse=True)  # `remove` may have emptied a class
    cases = _Cases(schema, table, labels, codes)
    learned, vote, calibration = _fit(cases, [Classes(present)], Vote(0, class_weight), settings)
    casebook = Casebook.of(learned.space, table, labels, codes, classes)
    return Fitted(learned.space, casebook, vote, learned.n_samples, calibration)


def fit_amounts(
    schema: Schema, table: np.ndarray, labels: pd.Index, amounts: np.ndarray, settings: Settings
) -> Fitted:
    """Return a regressor's fitted parts, and warn of wild amounts, which shape none of them."""
    limits = tame_range(amounts, table, schema.categorical)
    is_tame = check_tame(amounts, labels, limits, "those cases get no vote")
    tame = slice(None) if is_tame.all() else is_tame  # a copy of the table can be large
    cases = _Cases(schema, table[tame], labels[tame], amounts[tame])
    forms = amount_forms(cases.outcomes)
    learned, vote, calibration = _fit(cases, forms, Vote(0, amount_range=limits), settings)
    casebook = Casebook.of(learned.space, table, labels, amounts, None)
    return Fitted(learned.space, casebook, vote, learned.n_samples, calibration)


def _fit(
    cases: _Cases, forms: Sequence[Target], vote: Vote, settings: Settings
) -> tuple[Learned, Vote, Calibration]:
    """Learn the space and the tail of the `vote`, and score each fold's held-out rows."""
    schema, table, labels, outcomes = cases
    repeats = find_repeats(table, schema.categorical, labels, outcomes)
    # Where only some rows repeat, so will some new ones, and the vote should gain by that.
    learned = learn(schema, table, forms, repeats.groups if repeats.dominate else None, settings)
    as_new = _held_out(learned, vote, outcomes, repeats.groups)
    if repeats.are_common and not repeats.dominate:
        as_repeats = _held_out(learned, vote, outcomes, None)
        if _error(as_new) > _MAX_FLATTERY * _error(as_repeats):  # so they dominate after all
            learned = learn(schema, table, forms, repeats.groups, settings)
            as_new = _held_out(learned, vote, outcomes, repeats.groups)

    truth, answers, spread = as_new
    if learned.space.trend is None:
        calibration = calibrate(truth, answers, None, learned.weights)
    else:
        rows = np.concatenate([held.rows for held, _ in learned.tests])
        kept = _without_costly_gaps(as_new, np.isnan(table[rows]))
        calibration = calibrate(truth[kept], answers[kept], spread[kept], learned.weights[kept])
    return learned, replace(vote, tail=learned.tail), calibration


def _held_out(
    learned: Learned, vote: Vote, outcomes: np.ndarray, groups: np.ndarray | None
) -> Answered:
    """Return the answer that each fold's model gives to the fold's held-out rows."""
    vote = replace(vote, tail=learned.tail)
    trend = learned.space.trend
    by_fold = [answer_as_new(vote, trend, outcomes, groups, *test) for test in learned.tests]
    return Answered(*(np.concatenate(field) for field in zip(*by_fold, strict=True)))


def _error(answered: Answered) -> float:
    """Return the mean size of the errors, or the mean vote against the true classes."""
    return float(scores_of(answered.truth, answered.answers, 1.0).mean())


def _without_costly_gaps(answered: Answered, is_gap: np.ndarray) -> np.ndarray:
    """Return a mask without the rows whose gaps make them much harder, if half the rows remain.

    New rows with such gaps get thresholds of their own, so these would only widen the others'.
    """
    truth, answers, spread = answered
    scores = scores_of(truth, answers, spread + spread_floor(spread))
    n_gaps = is_gap.sum(axis=0)
    with_gap = scores @ is_gap / n_gaps.clip(1)
    without_gap = scores @ ~is_gap / (len(scores) - n_gaps).clip(1)
    is_kept = ~is_gap[:, with_gap > _COSTLY_GAP * without_gap].any(axis=1)
    return is_kept | (2 * is_kept.sum() < len(scores))
