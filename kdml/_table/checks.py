"""Signs that a training column is not what its type says: an ID, or a measure held as text."""

import re
from collections.abc import Sequence

import numpy as np

from kdml._table.dates import read_date
from kdml._table.measures import to_number
from kdml._table.spelling import Level
from kdml._table.wording import list_values, warn
from kdml.exceptions import DatesAsTextWarning, IdColumnWarning, NumbersAsTextWarning

ENOUGH = 20  # with fewer distinct values, a column can look like an ID or a measure by chance
_NEARLY_ALL = 0.9  # this share leaves room for a few repeats or typing errors
_SAMPLE = 1000  # levels that are enough to tell what the rest look like
_CODE = re.compile(r"[A-Z_]+-\d+|[A-Za-z_#]*\d+")  # K-17, user17, 007
_MOST_WORDS = 3  # beside the digits of a measure; an address or a hash has more


def looks_like_id(n_distinct: int, n_values: int) -> bool:
    """Tell whether nearly every row of a category has a level of its own."""
    return n_distinct >= max(ENOUGH, _NEARLY_ALL * n_values)


def look_like_measures(texts: Sequence[str]) -> bool:
    """Tell whether nearly all texts are mainly a figure, as 5 ft 11, 1.2K and Q3 2024 are."""

    def is_figure(text: str) -> bool:
        n_words = len(re.findall(r"[^\W\d]+", text))
        return bool(re.search(r"\d", text)) and n_words <= _MOST_WORDS and not _CODE.fullmatch(text)

    sample = texts[:_SAMPLE]
    return bool(sample) and sum(map(is_figure, sample)) >= _NEARLY_ALL * len(sample)


def check_levels(name: str | int, levels: Sequence[Level], n_values: int, declared: bool) -> None:
    """Warn of a category that holds dates, numbers or IDs.

    If the caller `declared` the column categorical, dates and numbers in it are no mistake.
    """
    if len(levels) < ENOUGH:
        return
    texts = [] if declared else [level for level in levels if isinstance(level, str)][:_SAMPLE]
    not_dates = [text for text in texts if not read_date(text.strip())]
    not_numbers = [text for text in texts if np.isnan(to_number(text))]
    n_sampled = min(len(levels), _SAMPLE)

    def held_as_text(what: str, others: list[str]) -> str:
        but = f" (but for {list_values(others)})" if others else ""
        return f"Column {name!r} holds {what} as text{but}, so each is taken as a category."

    if len(texts) >= ENOUGH and len(texts) - len(not_dates) >= _NEARLY_ALL * len(texts):
        advice = "Convert them with pandas.to_datetime."
        warn(DatesAsTextWarning(held_as_text("dates", not_dates), advice, name))
    elif texts and n_sampled - len(not_numbers) >= _NEARLY_ALL * n_sampled:
        advice = "If they are amounts, convert them with pandas.to_numeric; if IDs, drop them."
        warn(NumbersAsTextWarning(held_as_text("numbers", not_numbers), advice, name))
    elif len(texts) >= ENOUGH and look_like_measures(texts):
        finding = held_as_text(f"figures such as {list_values(texts[:1])}", [])
        advice = "If they are amounts, dates or times, convert them; if IDs, drop them."
        warn(NumbersAsTextWarning(finding, advice, name))
    elif looks_like_id(len(levels), n_values):
        finding = f"Column {name!r} looks like an ID: {len(levels)} levels in {n_values} rows."
        warn(IdColumnWarning(finding, "It says nothing about new rows, so drop it.", name))
