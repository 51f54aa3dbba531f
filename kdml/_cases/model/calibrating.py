"""Answer some of a model's own cases as if they were new rows, so that they can be scored."""

from typing import NamedTuple

import numpy as np

from kdml._cases.model.trend import Trend
from kdml._cases.model.vote import Vote
from kdml._core.folds import N_FOLDS


class Placed(NamedTuple):
    """Rows under a model, or under one fold's."""

    rows: np.ndarray  # (n,) positions in the table
    vectors: np.ndarray  # (n, n_dimensions)
    g: np.ndarray  # (n,) the trend; 0 for classes

    def take(self, mask: np.ndarray) -> "Placed":
        """Return some of the rows."""
        return Placed(self.rows[mask], self.vectors[mask], self.g[mask])


class Answered(NamedTuple):
    """The arguments of `conformal.calibrate`, for the rows that were asked."""

    truth: np.ndarray  # (n,) class codes, or amounts
    answers: np.ndarray  # (n, n_classes) shares, or (n,) amounts
    spread: np.ndarray  # (n,) of the adjusted amounts; 0 for classes


def answer_as_new(
    vote: Vote,
    trend: Trend | None,
    outcomes: np.ndarray,
    groups: np.ndarray | None,
    asked: Placed,
    voters: Placed,
) -> Answered:
    """Let `voters` answer the `asked` rows. No row hears from a voter of its own group.

    `outcomes` and `groups` have an entry for each row of the table.
    """
    if groups is None or not np.isin(groups[voters.rows], groups[asked.rows]).any():
        return _answer(vote, trend, outcomes, asked, voters)
    # The groups take turns, so that each row still hears from four in five of the voters or more.
    turn = np.unique(groups[asked.rows], return_inverse=True)[1] % N_FOLDS
    parts = []
    for k in np.unique(turn):
        some = asked.take(turn == k)
        is_stranger = ~np.isin(groups[voters.rows], groups[some.rows])
        parts.append(_answer(vote, trend, outcomes, some, voters.take(is_stranger)))
    place = np.argsort(np.argsort(turn, kind="stable"))
    return Answered(*(np.concatenate(field)[place] for field in zip(*parts, strict=True)))


def _answer(
    vote: Vote, trend: Trend | None, outcomes: np.ndarray, asked: Placed, voters: Placed
) -> Answered:
    truth = outcomes[asked.rows]
    theirs = outcomes[voters.rows]
    if trend is None:
        shares = vote.shares(asked.vectors, voters.vectors, theirs)
        return Answered(truth, shares, np.zeros(len(truth)))
    residuals = trend.remove(theirs, voters.g)
    mean, deviation = vote.moments(asked.vectors, voters.vectors, theirs, residuals)
    amounts = np.maximum(trend.restore(mean, asked.g), vote.least_amount(theirs))
    return Answered(truth, amounts, trend.restore_spread(deviation, asked.g))
