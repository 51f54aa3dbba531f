"""Find the cases whose outcome is likely wrong, by letting all the others vote on each.

`audit` lists them, and then the near-duplicates that `duplicates.py` finds.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from kdml._cases.model.casebook import Casebook
from kdml._cases.model.cells import amount_in_words, share_in_words
from kdml._cases.model.conformal import spread_floor
from kdml._cases.model.fitted import Fitted
from kdml._cases.trust.duplicates import find_duplicates
from kdml.paper.metric import distance_blocks
from kdml.paper.ties import TIE

_N_CANDIDATES = 5  # of a case's nearest, among which a duplicate is sought
_FAR_OFF = 4.0  # an amount is listed if it is off by this many usual errors
_SD_OF_MEDIAN = 1.4826  # a normal error's standard deviation, over its median size
_MIN_USUAL_ERROR = 1e-6  # where the cases predict each other exactly, rounding is no finding


class _OthersVote(NamedTuple):
    """What the other cases say of each case."""

    votes: np.ndarray  # (n_cases, n_outcomes) their weighted mean of the outcome matrix
    spread: np.ndarray  # (n_cases,) for amounts, the residuals' weighted standard deviation
    nearest: np.ndarray  # (n_cases, k) their positions, from the nearest
    supporter: np.ndarray  # (n_cases,) the nearest of them; for classes, of the winning class


def audit(fitted: Fitted) -> pd.DataFrame:
    """Return the lines that `CaseModel.audit` describes."""
    casebook = fitted.casebook
    others = _vote_of_others(fitted)
    trend = fitted.space.trend
    if trend is not None:
        suggested = trend.restore(others.votes[:, 0], trend.at(casebook.table))
        suggested = np.maximum(suggested, fitted.vote.least_amount(casebook.outcomes))
        doubts = _doubtful_amounts(casebook, suggested, others)
    else:
        suggested = others.votes.argmax(axis=1)
        doubts = _doubtful_classes(casebook, others)
    duplicates = find_duplicates(fitted.space.schema, casebook, others.nearest)

    findings = [
        part.sort_values("score", ascending=False, kind="stable") for part in (doubts, duplicates)
    ]
    found = pd.concat(findings)
    cases = found["case"].to_numpy(int)
    labels = casebook.labels.to_flat_index()
    lines = {
        "case": labels[cases],
        "finding": ["outcome"] * len(doubts) + ["duplicate"] * len(duplicates),
        "score": found["score"].to_numpy(float),
        "outcome": casebook.named(casebook.outcomes[cases]),
        "suggested": casebook.named(suggested[cases]),
        "other": labels[found["other"].to_numpy(int)],
        "evidence": found["evidence"].tolist(),
    }
    return pd.DataFrame(lines).astype({"finding": str, "evidence": str})


def _vote_of_others(fitted: Fitted) -> _OthersVote:
    """Let all the other cases vote on each case, without class weights."""
    casebook = fitted.casebook
    k = min(_N_CANDIDATES, len(casebook) - 1)
    vote = fitted.vote
    if casebook.classes is not None:
        vote = replace(vote, class_weight=np.ones(len(casebook.classes)))
    blocks = []
    for rows, D2 in distance_blocks(casebook.vectors, casebook.vectors):
        own = (np.arange(len(D2)), np.arange(rows.start, rows.stop))
        D2[own] = np.inf
        W = vote.weights(D2, casebook)
        votes = casebook.average(W)

        nearest = np.argpartition(D2, k - 1, axis=1)[:, :k]
        order = np.lexsort((nearest, np.take_along_axis(D2, nearest, axis=1)))
        nearest = np.take_along_axis(nearest, order, axis=1)
        if casebook.classes is None:
            spread = np.sqrt((W * np.square(casebook.outcome_matrix.T - votes)).sum(axis=1))
            supporter = nearest[:, 0]
        else:
            spread = np.zeros(len(D2))
            agrees = casebook.outcomes == votes.argmax(axis=1)[:, None]
            supporter = np.where(agrees, D2, np.inf).argmin(axis=1)
        blocks.append(_OthersVote(votes, spread, nearest, supporter))
    return _OthersVote(*map(np.concatenate, zip(*blocks, strict=True)))


def _doubtful_classes(casebook: Casebook, others: _OthersVote) -> pd.DataFrame:
    """List the cases that the others outvote. The score is the vote against a case's class."""
    own_share = others.votes[np.arange(len(casebook)), casebook.outcomes]
    cases = np.flatnonzero(others.votes.max(axis=1) > own_share + TIE)
    evidence = []
    for case in cases:
        codes = np.array([others.votes[case].argmax(), casebook.outcomes[case]])
        shares = map(share_in_words, others.votes[case, codes])
        sides = [
            f"{share} for {name}" for share, name in zip(shares, casebook.named(codes), strict=True)
        ]
        evidence.append(f"the other cases vote {', '.join(sides)}")
    return _findings(cases, 1 - own_share[cases], others.supporter[cases], evidence)


def _doubtful_amounts(
    casebook: Casebook, suggested: np.ndarray, others: _OthersVote
) -> pd.DataFrame:
    """List the amounts that are far from the others' answer.

    An error is measured in units of how much the voters disagree among themselves, so that a case
    in a noisy part of the table is not blamed for that noise.
    """
    scale = others.spread + spread_floor(others.spread)
    errors = np.abs(casebook.outcome_matrix - others.votes)[:, 0] / scale
    # The voters' own spread is a second estimate, for when over half of the errors are 0.
    usual = max(
        _SD_OF_MEDIAN * np.median(errors), np.median(others.spread / scale), _MIN_USUAL_ERROR
    )
    times_usual = errors / usual
    cases = np.flatnonzero(times_usual > _FAR_OFF)
    evidence = [
        f"the other cases give {amount_in_words(suggested[case])}; "
        f"this is off by {times_usual[case]:,.0f} times the usual error"
        for case in cases
    ]
    return _findings(cases, 1 - 1 / times_usual[cases], others.supporter[cases], evidence)


def _findings(
    cases: np.ndarray, scores: np.ndarray, supporters: np.ndarray, evidence: list[str]
) -> pd.DataFrame:
    """Return a line for each finding, in the columns that `find_duplicates` gives too."""
    return pd.DataFrame({"case": cases, "score": scores, "other": supporters, "evidence": evidence})
