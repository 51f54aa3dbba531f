"""From a checked and encoded table to a `Fitted`: its space, vote, calibration and cases."""

import numpy as np
import pandas as pd

from kdml._cases.learning.learning import Learned, Settings, learn
from kdml._cases.learning.targets import Classes, amount_forms
from kdml._cases.model.calibrating import answer_as_new
from kdml._cases.model.casebook import Casebook
from kdml._cases.model.conformal import Calibration, calibrate
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.repeats import Repeats, find_repeats
from kdml._cases.model.vote import Vote
from kdml._cases.model.wild import check_tame, tame_range
from kdml._table import Schema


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
    repeats = find_repeats(table, schema.categorical, labels, codes)
    _, present = np.unique(codes, return_inverse=True)  # `remove` may have emptied a class
    learned = learn(schema, table, [Classes(present)], repeats, settings)
    vote = Vote(learned.tail, class_weight)
    calibration = _calibrate(learned, vote, codes, repeats)
    casebook = Casebook.of(learned.space, table, labels, codes, classes)
    return Fitted(learned.space, casebook, vote, learned.n_samples, calibration)


def fit_amounts(
    schema: Schema, table: np.ndarray, labels: pd.Index, amounts: np.ndarray, settings: Settings
) -> Fitted:
    """Return a regressor's fitted parts, and warn of wild amounts, which shape none of them."""
    limits = tame_range(amounts, table, schema.categorical)
    is_tame = check_tame(amounts, labels, limits, "those cases get no vote")
    tame = slice(None) if is_tame.all() else is_tame  # a copy of the table can be large
    repeats = find_repeats(table[tame], schema.categorical, labels[tame], amounts[tame])
    learned = learn(schema, table[tame], amount_forms(amounts[tame]), repeats, settings)
    vote = Vote(learned.tail, amount_range=limits)
    calibration = _calibrate(learned, vote, amounts[tame], repeats)
    casebook = Casebook.of(learned.space, table, labels, amounts, None)
    return Fitted(learned.space, casebook, vote, learned.n_samples, calibration)


def _calibrate(learned: Learned, vote: Vote, outcomes: np.ndarray, repeats: Repeats) -> Calibration:
    """Score the answer that each fold's model gives to the fold's held-out rows."""
    trend = learned.space.trend
    by_fold = [
        answer_as_new(vote, trend, outcomes, repeats.groups, held, voters)
        for held, voters in learned.tests
    ]
    truth, answers, spread = (np.concatenate(field) for field in zip(*by_fold, strict=True))
    return calibrate(truth, answers, None if trend is None else spread, learned.weights)
