"""Dates and durations that are written as text."""

import re
from calendar import monthrange
from collections.abc import Iterable, Mapping, Sequence
from datetime import MAXYEAR, MINYEAR, datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from kdml._table.spelling import plain_typography

EPOCH = datetime(1970, 1, 1)
ORDERS = ("dmy", "mdy", "ymd")  # of day, month and year
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")

# Years of two digits.
_USUAL_LAST_YEAR = 2049  # without evidence, they run from 1950 on
_THIS_DECADE_ENDS = 2029  # no column starts later, and nobody has been born later
_FARTHEST_YEAR = 2059  # a mortgage of this decade is due by then
_CHANCE_GAP = 5  # years that a column may skip by chance
_YEARS_TO_SPARE = 10  # how far new rows may lie outside the training range
_BIRTH = re.compile(r"birth|born|(?<![a-z])d\.?o\.?b(?![a-z])", re.IGNORECASE)
_LONGEST_SPAN = 5  # years, in a period such as 2006-11

# Two or three numbers or months' names, and perhaps a time of day.
_DATE = re.compile(
    r"(?P<day>(\d{1,4}|[a-z]{3,9})([-/., ]+(\d{1,4}|[a-z]{3,9})){1,2}?)"
    r"([t, ]+(?P<clock>\d\d?:\d\d.*))?"
)
_VERSION_NUMBER = re.compile(r"(\d\.\d+|\d\d\.\d)\.\d{1,3}")  # 1.2.10 is no date
_YEAR_AND_MONTH = re.compile(r"(19|20)\d\d-\d\d")
_MONTH_AND_YEAR = re.compile(r"[a-z]{3}-\d\d")  # Sep-63, as a spreadsheet shows a month
# The formats of a day whose parts are set apart by spaces, and the orders under which each holds.
# A month's name or a leading year of four digits leaves no doubt, so those hold under every order.
_FORMATS = {
    "%Y %m %d": ORDERS,
    "%d %m %Y": ("dmy",),
    "%d %m %y": ("dmy",),
    "%m %d %Y": ("mdy",),
    "%m %d %y": ("mdy",),
    "%y %m %d": ("ymd",),
    **{
        form.replace("%b", month): ORDERS
        for form in ("%Y %b %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y", "%b %Y")
        for month in ("%b", "%B")
    },
}
_DURATION = re.compile(
    r"""
    ( (?P<days>-?\d{1,5}) [ ]days? (,?[ ]\+?|$) )?
    ( (?P<hours>\d{1,5}) : (?P<minutes>[0-5]\d) (: (?P<seconds>[0-5]\d(\.\d+)?) )?
      ([ ]? (?P<half>[ap])m)?
    )?
    """,
    re.VERBOSE,
)
_TWO_PARTS = re.compile(r"(\d{1,5}):([0-5]\d(?:\.\d+)?)")  # 8:30 or 45:00.5
_THREE_PARTS = re.compile(r"(\d{1,5}):[0-5]\d:[0-5]\d(\.\d+)?")
_FEW_HOURS = 3  # a column that ends below this holds no times of day, and no shifts
# A time of day, and how far its zone is ahead of UTC: +02:00, -0500, GMT+2 or UTC +5:30.
_CLOCK = re.compile(
    r"""
    (?P<time> [\d:.]+ ([ ]?[ap]m)? ) [ ]? (z|utc|gmt)? [ ]?
    ( (?P<sign>[-+]) (?P<hours>[01]?\d) (:? (?P<minutes>[0-5]\d))? )?
    ( [ ](utc|gmt) )?
    """,
    re.VERBOSE,
)
_REMEMBERED = 2**14  # days and times of day recur down a column, and parsing one is slow


def read_date(text: str) -> dict[str, datetime]:
    """Return the moment, in UTC, under each order of day, month and year that fits the text.

    >>> sorted(read_date("01/02/2024")), sorted(read_date("13/02/2024")), read_date("soon")
    (['dmy', 'mdy'], ['dmy'], {})
    """
    match = _DATE.fullmatch(plain_typography(text).lower())
    if match is None:
        return {}
    days = _read_day(match["day"])
    if not days or match["clock"] is None:
        return dict(days)
    since_midnight = _read_clock(match["clock"])
    if since_midnight is None:
        return {}
    try:
        return {order: day + since_midnight for order, day in days.items()}
    except OverflowError:  # past the end of the year 9999
        return {}


@lru_cache(_REMEMBERED)
def _read_day(text: str) -> dict[str, datetime]:
    if _VERSION_NUMBER.fullmatch(text):
        return {}
    if _YEAR_AND_MONTH.fullmatch(text):
        text += "-01"
    elif _MONTH_AND_YEAR.fullmatch(text):
        text = f"01-{text}"
    spaced = re.sub(r"[-/., ]+", " ", text).replace("sept ", "sep ")
    days = {}
    for form, orders in _FORMATS.items():
        try:
            day = datetime.strptime(spaced, form)
        except ValueError:
            continue
        if "%y" in form and day.year > _USUAL_LAST_YEAR:
            day = day.replace(year=day.year - 100)
        days.update(dict.fromkeys(orders, day))
        if len(days) == len(ORDERS):
            break
    return days


@lru_cache(_REMEMBERED)
def _read_clock(text: str) -> timedelta | None:
    """Return how long after midnight in UTC a time of day is."""
    match = _CLOCK.fullmatch(text.replace(".m.", "m").replace(",", "."))
    local = read_duration(match["time"]) if match else None
    if match is None or local is None or local > timedelta(days=1):
        return None
    ahead = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
    return local + ahead if match["sign"] == "-" else local - ahead


def has_short_year(text: str) -> bool:
    """Tell whether a date leaves out its century."""
    return not re.search(r"\d{4}", text.partition(":")[0])


def with_centuries(
    days: Mapping[Any, datetime], name: str, trained: tuple[float, float] | None
) -> dict[Any, datetime]:
    """Return the date of each cell of the column `name`, with its two-digit years in one run.

    If a model has learned the column, the run lies around the range on which it was `trained`.
    """
    short = {cell: day for cell, day in days.items() if has_short_year(str(cell))}
    if not short:
        return dict(days)
    years = (day.year for day in short.values())
    last_year = _last_year_around(*trained) if trained else _last_year_of_run(years, name)
    return {**days, **{cell: _in_century(day, last_year) for cell, day in short.items()}}


def _last_year_of_run(years: Iterable[int], name: str) -> int:
    """Return where the two-digit years of the column `name` end.

    Around the circle from 00 to 99, they begin after the widest gap and end before it. A gap at
    the present counts twice, so that 60 and 20 are 1960 and 2020.

    >>> _last_year_of_run([*range(35, 100), 0, 4], "x"), _last_year_of_run(range(24, 46), "x")
    (2004, 2045)
    """

    def weight(gap: tuple[int, int]) -> int:
        width = gap[1] - gap[0]
        is_at_present = (_THIS_DECADE_ENDS - gap[0]) % 100 < width
        return max(2 * width, _CHANCE_GAP) if is_at_present else width

    seen = sorted({year % 100 for year in years})
    end, start = max(pairwise([*seen, seen[0] + 100]), key=weight)
    latest = _THIS_DECADE_ENDS if _BIRTH.search(name) else _FARTHEST_YEAR
    is_too_late = 2000 + end > latest or 1900 + start > _THIS_DECADE_ENDS
    return 1900 + end if is_too_late else 2000 + end


def _last_year_around(low: float, high: float) -> int:
    """Return the end of the hundred years that hold a training range, given in days since 1970.

    They are the usual hundred, moved no further than is needed to leave some years to spare.
    """
    first, last = (np.array([low, high]) // 1).astype("datetime64[D]").astype("datetime64[Y]")
    slack = 99 - int((last - first).astype(int))
    if slack < 0:
        return _USUAL_LAST_YEAR
    spare = min(_YEARS_TO_SPARE, slack // 2)
    earliest_end = EPOCH.year + int(last.astype(int)) + spare
    return min(max(_USUAL_LAST_YEAR, earliest_end), earliest_end + slack - 2 * spare)


def _in_century(moment: datetime, last_year: int) -> datetime:
    """Move a moment by whole centuries, into the hundred years that end with `last_year`."""
    year = min(max(last_year - (last_year - moment.year) % 100, MINYEAR), MAXYEAR)
    return moment.replace(year=year, day=min(moment.day, monthrange(year, moment.month)[1]))


def are_spans_of_years(texts: Iterable[str]) -> bool:
    """Tell whether all texts such as 2009-10 end equally soon after they start, as seasons do."""
    periods = filter(_YEAR_AND_MONTH.fullmatch, map(plain_typography, texts))
    lengths = {(int(period[5:]) - int(period[:4])) % 100 for period in periods}
    return len(lengths) == 1 and 1 <= lengths.pop() <= _LONGEST_SPAN


def in_utc(moment: datetime) -> datetime:
    """Return a moment in UTC, with no zone attached. One that has no zone is taken as it is."""
    stamp = pd.Timestamp(moment)
    if stamp.tzinfo is not None:
        stamp = stamp.tz_convert(None)
    return stamp.to_pydatetime(warn=False)


def have_minutes_first(texts: Sequence[str], longest_days: float | None = None) -> bool | None:
    """Tell whether a column's times of two parts are minutes and seconds; None if it has none.

    They are if they have fractions, or if as hours they would dwarf the longest time that is
    known: the column's longest of three parts, or `longest_days` from training.

    >>> have_minutes_first(["45:00", "1:02:10"]), have_minutes_first(["8:30", "7:45:10"])
    (True, False)
    """
    pairs = list(filter(None, map(_TWO_PARTS.fullmatch, texts)))
    if not pairs:
        return None
    if any("." in pair[2] for pair in pairs):
        return True
    if longest_days is not None:
        known_hours = [24 * longest_days]
    else:
        known_hours = [int(time[1]) for time in map(_THREE_PARTS.fullmatch, texts) if time]
    if not known_hours or any(text.lower().endswith(("m", "day", "days")) for text in texts):
        return False
    as_hours = max(int(pair[1]) for pair in pairs)
    longest = max(known_hours)
    is_no_clock = as_hours > 24 or longest < _FEW_HOURS
    return is_no_clock and as_hours > 2 * longest


def read_duration(text: str, minutes_first: bool | None = False) -> timedelta | None:
    """Return a length of time such as "2 days, 8:30:00", or a time of day since midnight."""
    pair = _TWO_PARTS.fullmatch(text) if minutes_first else None
    if pair:
        return timedelta(minutes=int(pair[1]), seconds=float(pair[2]))
    match = _DURATION.fullmatch(text.lower())
    if match is None or not text:
        return None
    parts = {unit: float(match[unit] or 0) for unit in ("days", "hours", "minutes", "seconds")}
    if match["half"]:
        parts["hours"] = parts["hours"] % 12 + (12 if match["half"] == "p" else 0)
    return timedelta(**parts)
