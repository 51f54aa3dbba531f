"""Erase the cells of removed cases from all that a model keeps beside its cases.

A value stays only if a remaining case has it too, since it is then that case's own.
"""

from dataclasses import replace

import numpy as np

from kdml._cases.model.casebook import Casebook
from kdml._cases.model.curves import Curves
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.vote import Vote
from kdml._cases.model.wild import within
from kdml._table import Column

_LONGEST_TICK = 4  # characters, as in "x" and "True". A longer one may be a note on a person.


def erased(fitted: Fitted, removed: np.ndarray, left: Casebook) -> Fitted:
    """Return the model of the cases that are `left`, with no value of the `removed` rows in it."""
    space = fitted.space
    gone = [_only_in(theirs, ours) for theirs, ours in zip(removed.T, left.table.T, strict=True)]
    columns = list(map(_erased_column, space.schema.columns, gone, left.table.T))
    # A level's code says nothing once its name is blank.
    numbers = [v[:0] if c.kind == "category" else v for c, v in zip(columns, gone, strict=True)]
    expansion = space.expansion.without_values(numbers, left.table)

    trend = space.trend
    if trend is not None and expansion is not space.expansion:
        assert isinstance(expansion, Curves)
        parts = [trend.curve[trend.knots.nodes(d)] for d in range(len(columns))]
        curve = np.concatenate(trend.knots.resample(parts, expansion.knots))
        trend = replace(trend, knots=expansion.knots, curve=curve)
    schema = replace(space.schema, columns=columns)
    space = replace(space, schema=schema, expansion=expansion, trend=trend)
    if expansion is not fitted.space.expansion:  # to the last bit, as `load` will place them
        left = Casebook.of(space, left.table, left.labels, left.outcomes, left.classes)
    vote = _with_round_limits(fitted.vote, left.outcomes)
    return replace(fitted, space=space, casebook=left, vote=vote)


def _only_in(removed: np.ndarray, left: np.ndarray) -> np.ndarray:
    values = np.unique(removed[~np.isnan(removed)])
    return values[~np.isin(values, left)]


def _erased_column(column: Column, gone: np.ndarray, left: np.ndarray) -> Column:
    """Return the column without the encoded values that are `gone`, as levels or as its ends."""
    if column.kind != "category":
        has_lost_an_end = column.low in gone or column.high in gone
        return with_range_of(column, left) if has_lost_an_end else column
    levels = list(column.levels)
    for code in gone.astype(int):
        is_tick = column.is_tick_box and code < 2 and len(str(levels[code])) <= _LONGEST_TICK
        if not is_tick and levels[code] is not None:
            levels[code] = ""  # a blank matches no value, and the other levels keep their codes
    return replace(column, levels=levels)


def with_range_of(column: Column, x: np.ndarray) -> Column:
    """Return a column of measures with the range of these encoded values, and a category as is."""
    if column.kind == "category":
        return column
    low, high = np.nan_to_num([np.fmin.reduce(x), np.fmax.reduce(x)]).tolist()
    return replace(column, low=low, high=high)


def _with_round_limits(vote: Vote, amounts: np.ndarray) -> Vote:
    """Round the limits of the tame amounts outward to two digits, unless a case would gain a vote.

    A stored model may have exact limits, from which its median and largest amount would follow.
    """
    limits = np.array(vote.amount_range)
    reach = np.abs(limits - np.median(amounts))
    if not np.all(np.isfinite(reach) & (reach > 0)):
        return vote
    step = [-1, 1] * 10 ** np.floor(np.log10(reach) - 1)
    low, high = (step * np.ceil(np.round(limits / step, 6))).tolist()
    has_same_votes = np.array_equal(
        within(amounts, (low, high)), within(amounts, vote.amount_range)
    )
    return replace(vote, amount_range=(low, high)) if has_same_votes else vote
