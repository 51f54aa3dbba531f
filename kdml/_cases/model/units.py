"""Refuse added rows whose amounts, or whose values in a column, are in another unit.

Another unit multiplies every value by one factor, so sizes are compared by their logarithms. But
rows may also really be larger than the cases. Then their columns and their outcomes agree with
each other, and they are welcome.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from kdml._cases.model.casebook import Casebook
from kdml._cases.model.fitted import Fitted
from kdml._table import Column, list_values

# Factors, as logarithms.
_CLEARLY = np.log(1.3)
_LEAST_UNIT = np.log(2)  # a pound is 0.45 kg. A smaller change may be a real one.
_PLAIN_UNIT = np.log(8)  # as for feet, months or cents
_BEYOND_THE_RANGE = np.log(5)  # by which amounts may really change, as prices do over the years
_NEW_SEGMENT = np.log(300)  # by which the amounts of a new level may really differ

# Ratios of mean squared errors.
_BETTER = 1.3
_FAR_BETTER = 5.0
_UNUSUAL_ERROR = 3.0

_TAIL = 0.05  # of the cases. A size is odd if it lies half as far again as these do.
_ODD_SHARE = 0.25  # of a batch. Fewer odd rows are slips, which `audit` finds.
_WHOLE_SHARE = 2 / 3  # with so many odd rows, the rest are taken to be in the same unit
_BY_CHANCE = 1e-6
_ROWS_A_LEVEL = 10  # with fewer, as in a column of names, a new level is nothing new
_MAX_ROWS = 500  # of the cases, and of the batch, on which they are compared


def check_units(fitted: Fitted, added: Casebook) -> None:
    """Raise if the `added` cases are not in the units of the model's own."""
    casebook = fitted.casebook
    past = casebook.take(_spread_out(len(casebook)))
    batch = added.take(_spread_out(len(added)))
    _check_columns(fitted, past, batch)
    if casebook.classes is None:
        _check_amounts(fitted, past, batch)


def _spread_out(n_rows: int) -> np.ndarray:
    return np.linspace(0, n_rows - 1, min(n_rows, _MAX_ROWS)).astype(int)


def _check_columns(fitted: Fitted, past: Casebook, batch: Casebook) -> None:
    """Refuse columns that are off their scale, unless the outcomes show that they really are."""
    columns = fitted.space.schema.columns
    shifts = {}
    converted = batch.table.copy()
    is_judged = np.zeros(len(batch), bool)
    for d, column in enumerate(columns):
        if column.kind not in ("number", "duration") or column.low == column.high:
            continue
        x = batch.table[:, d]
        is_outside = _is_outside(x, column, past.table[:, d], fitted.casebook.table[:, d])
        if not is_outside.any():
            continue
        least = np.where(is_outside, _LEAST_UNIT, np.inf)
        rows, shift = _odd_rows(_log_sizes(past.table[:, d]), _log_sizes(x), least, np.inf)
        if rows.any():
            shifts[d] = shift
            converted[rows, d] /= np.exp(shift)
            is_judged |= rows
    if not shifts:
        return
    d = max(shifts, key=lambda d: abs(shifts[d]))
    judged = batch.take(np.flatnonzero(is_judged))
    if _converting_helps(fitted, judged, converted[is_judged], abs(shifts[d]) >= _PLAIN_UNIT):
        what = f"The values of column {columns[d].name!r}"
        raise _refusal(what, judged.labels, shifts[d], "those of the cases")


def _is_outside(x: np.ndarray, column: Column, sample: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Tell which values lie beyond a column's range, or between 0 and the nearest value to it."""

    def are_nearer_zero(values: np.ndarray) -> np.ndarray:
        return (x != 0) & (np.abs(x) < np.abs(values[np.abs(values) > 0]).min(initial=np.inf))

    is_tiny = are_nearer_zero(sample)
    if is_tiny.any():
        is_tiny = are_nearer_zero(whole)
    return is_tiny | (x < column.low) | (x > column.high)


def _converting_helps(
    fitted: Fitted, batch: Casebook, converted: np.ndarray, is_plain: bool
) -> bool:
    """Tell whether the outcomes speak for another unit or, if it `is_plain`, not against it."""
    casebook = fitted.casebook
    as_given = _squared_error(fitted, batch.table, batch.outcomes)
    if_converted = _squared_error(fitted, converted, batch.outcomes)
    held_out = _spread_out(len(casebook))[::5]
    others = replace(fitted, casebook=casebook.take(np.delete(np.arange(len(casebook)), held_out)))
    usual = _squared_error(others, casebook.table[held_out], casebook.outcomes[held_out])

    if if_converted > _UNUSUAL_ERROR * usual:  # converting would not make the rows ordinary
        return as_given >= (1 if is_plain else _FAR_BETTER) * if_converted
    if is_plain:
        return _BETTER * as_given > if_converted
    return as_given > _BETTER * if_converted


def _squared_error(fitted: Fitted, table: np.ndarray, outcomes: np.ndarray) -> float:
    """Return the mean squared error of the answers for encoded rows: of shares, or of amounts."""
    if fitted.casebook.classes is None:
        return float(np.mean(np.square(fitted.amounts(table)[0] - outcomes)))
    shares = fitted.vote.answers(fitted.space.embed(table), fitted.casebook)
    return float(np.mean(np.square(shares - np.eye(shares.shape[1])[outcomes])))


def _check_amounts(fitted: Fitted, past: Casebook, batch: Casebook) -> None:
    """Refuse amounts that are off, by one factor, from what their columns lead us to expect."""
    trend = fitted.space.trend
    assert trend is not None
    usual = np.median(past.outcome_matrix)

    def log_ratios(cases: Casebook) -> np.ndarray:
        return _log_sizes(cases.outcomes) - _log_sizes(trend.restore(usual, trend.at(cases.table)))

    least = _real_change(fitted, batch.table)
    rows, shift = _odd_rows(log_ratios(past), log_ratios(batch), least, _PLAIN_UNIT)
    is_one_slip = rows.sum() == 1 and not fitted.vote.case_weights(batch.outcomes[rows]).any()
    if rows.any() and not is_one_slip:  # which gets a warning and no vote, as in `fit`
        raise _refusal("The amounts", batch.labels[rows], shift, "those of similar cases")


def _real_change(fitted: Fitted, table: np.ndarray) -> np.ndarray:
    """Return the log of the factor by which each row's amount may really differ from the trend's.

    The trend says less about a row that is unlike all the cases.
    """
    room = np.full(table.shape, _LEAST_UNIT)
    for d, column in enumerate(fitted.space.schema.columns):
        x = table[:, d]
        is_outside = (x < column.low) | (x > column.high)
        if column.kind == "category":
            if _ROWS_A_LEVEL * len(column.levels) <= len(fitted.casebook):
                room[is_outside, d] = _NEW_SEGMENT
        elif is_outside.any():
            nearest = np.clip(x, column.low, column.high)
            excess = np.nan_to_num(np.abs(_log_sizes(x) - _log_sizes(nearest)), nan=_NEW_SEGMENT)
            room[is_outside, d] = _BEYOND_THE_RANGE + 2 * excess[is_outside]  # as an area grows
    return room.max(axis=1)


def _log_sizes(values: np.ndarray) -> np.ndarray:
    """Return the logarithms of the values' sizes, and NaN for 0, which is the same in any unit."""
    return np.log(np.where(values == 0, np.nan, np.abs(values)))


def _odd_rows(
    past: np.ndarray, new: np.ndarray, least: np.ndarray, enough: float
) -> tuple[np.ndarray, float]:
    """Return a mask of the new rows that seem to be in another unit, and its factor's logarithm.

    Parameters
    ----------
    past : ndarray of shape (n_past,)
    new : ndarray of shape (n_rows,)
        Logarithms of sizes, with NaN where there is none.
    least : ndarray of shape (n_rows,)
        No row is odd that lies nearer than this to the past ones' median.
    enough : float
        A smaller shift must also reach clearly past the past ones' extreme. Or else a batch that
        was chosen for its large values would be taken for one in another unit.
    """
    past = past[~np.isnan(past)]
    is_known = ~np.isnan(new)
    if not len(past) or not is_known.any():
        return np.zeros(len(new), bool), 0.0
    deviations = past - np.median(past)
    for sign in (1, -1):
        # Each side has its own tail, since values near 0 make the lower one long.
        odd_size = 1.5 * np.quantile(sign * deviations, 1 - _TAIL)
        shifts = sign * (new - np.median(past))
        extreme = np.max(sign * deviations)
        is_odd = shifts > np.maximum(least, odd_size)
        if special.bdtrc(is_odd.sum() - 1, is_known.sum(), _TAIL) > _BY_CHANCE:
            # A few rows must be unmistakable. Where values pass near 0, hardly any size is that.
            is_odd &= shifts > 3 * extreme + _PLAIN_UNIT
        share = is_odd.sum() / is_known.sum()
        if share < _ODD_SHARE:
            continue
        rows = is_known if share > _WHOLE_SHARE else is_odd
        shift = float(np.median(shifts[rows]))
        if shift > min(extreme + _CLEARLY, enough):
            return rows, sign * shift
    return np.zeros(len(new), bool), 0.0


def _refusal(what: str, labels: pd.Index, shift: float, yardstick: str) -> ValueError:
    factor = float(f"{np.exp(abs(shift)):.2g}")
    return ValueError(
        f"{what} in row(s) {list_values(labels[:3])}{' and others' * (len(labels) > 3)} are about "
        f"{factor:,g} times {'larger' if shift > 0 else 'smaller'} than {yardstick}, so nothing "
        "was added. If they are in another unit, convert them. If they are right, fit a new model "
        "on all the rows."
    )
