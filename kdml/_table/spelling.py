"""When two values are the same level of a category, and two names the same column."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import numpy as np
from pandas.api import types

# A level of a category, as the model file stores it.
Level = str | bool | int | float
UNSEEN = -1  # the code of a level that training did not have
EXACT_INTEGERS = 2**53  # up to here, a float holds every integer

# Terminal colours, control characters, soft hyphens, and marks of no width.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u200e\u200f\ufeff]")
_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2212", "''\"\"---")
_WHOLE = re.compile(r"(-?\d+)\.0*")
# As a file may write it. Exactly three zeros could be thousands: 8,000 or 8.000.
_WHOLE_IN_ANY_COUNTRY = re.compile(r"(-?\d+)[.,](00?|0{4,})")
_DECIMAL_COMMA = re.compile(r"^(-?\d+),(\d\d?)$")
_BOOLEANS = {"true": "1", "false": "0"}
# Words for a gap that are also codes or names: North America, sodium, a province of Thailand.
_ALSO_A_LEVEL = re.compile(r"NA|NAT|na|nat|Na|Nan|Nat|Null")
_NO_CODE = re.compile(r"yes|no|true|false|.|.*\d.*", re.IGNORECASE)
# A spelling is a slip if it has at most so many of its word's rows, or at most this share of them.
_STRAY_ROWS = 2
_STRAY_SHARE = 0.05


def to_json_value(value: Any) -> Level:
    """Return the nearest JSON value: a boolean, an integer, a finite float or a string."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bytes):  # as SciPy reads ARFF files
        return value.decode(errors="backslashreplace")
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if types.is_integer(value):
        return int(value)
    if types.is_float(value) and np.isfinite(value):
        return int(value) if value % 1 == 0 else float(str(value))  # a float32's 0.1 stays 0.1
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return int(value)
    return str(value)


def tidy(text: str) -> str:
    """Drop stray spaces and invisible characters."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def plain_typography(text: str) -> str:
    """Replace curly quotes, dashes, wide digits and the like by their plain forms."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", text).translate(_PLAIN_PUNCTUATION)


def as_text(value: object) -> str:
    """Return a value as a name, in which 8.0 and "8,0" are "8", and midnight is left out."""
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    text = str(value)
    whole = _WHOLE_IN_ANY_COUNTRY.fullmatch(text)
    return whole[1] if whole else text


def level_key(value: object) -> str:
    """Return the text by which levels are compared: 8, 8.0 and "8" give "8", and a blank ""."""
    text = str(to_json_value(value)).strip()
    whole = _WHOLE.fullmatch(text) if "." in text else None
    return whole[1] if whole else text


def fold(value: object) -> str:
    """Return what is left of a value when its case, typography and final period are ignored."""
    return _plain(value).casefold()


def _plain(value: object) -> str:
    text = plain_typography(as_text(tidy(as_text(value))))
    return _DECIMAL_COMMA.sub(r"\1.\2", text).removesuffix(".")


def like_the_levels(gap_words: Collection[Any], cells: Iterable[Any]) -> list[str]:
    """Return the words for a gap that could be codes, in the letter case of most other cells.

    >>> like_the_levels(["NA"], ["EU", "APAC"]), like_the_levels(["NA"], ["York", "Bath"])
    (['NA'], [])
    """
    doubtful = list(filter(_ALSO_A_LEVEL.fullmatch, map(str, gap_words)))
    if not doubtful:
        return []
    others = [str(cell) for cell in cells if cell not in gap_words]
    cases = Counter(_letter_case(text) for text in others if not _NO_CODE.fullmatch(text))
    return [word for word in doubtful if 2 * cases[_letter_case(word)] >= len(others) > 0]


def _letter_case(text: str) -> tuple[bool, bool]:
    return text.isupper(), text.islower()


def find_levels(counts: Mapping[Any, int], known: Sequence[Level], exact: bool) -> dict[Any, Level]:
    """Return the level of each counted cell: one that is `known`, or else its usual spelling.

    If `exact`, no other spelling is taken.
    """
    texts = {cell: as_text(cell) for cell in counts}
    levels: dict[str, Level] = {}
    if known and not exact:
        codes = zip(texts.values(), match_loosely(texts.values(), known), strict=True)
        levels = {text: known[code] for text, code in codes if code != UNSEEN}
    levels |= {as_text(level): level for level in known}
    new: Counter[str] = Counter()
    for cell, text in texts.items():
        if text not in levels:
            new[text] += counts[cell]
    if not exact:
        levels |= _usual_spellings(new)
    return {cell: levels.get(text, text) for cell, text in texts.items()}


def _usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Return, for each text of a column, the commonest one that means the same.

    Letter case tells levels apart where a second case is too common to be a slip. That holds for
    all codes of the column, so that a rare aa stays beside AA and Aa. But where several whole
    words vary, as in Yes, yes, No and NO, the column was typed without care for case.

    >>> sorted(set(_usual_spellings({"AA": 9, "Aa": 5, "aa": 1, "York": 9, "YORK": 1}).values()))
    ['AA', 'Aa', 'York', 'aa']
    """
    groups = defaultdict(list)
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        groups[fold(text)].append(text)
    share = _STRAY_SHARE if len(groups) > 1 else 0  # merging would leave the column constant

    def is_contested(group: list[str]) -> bool:
        few_rows = min(_STRAY_ROWS, counts[group[0]] / 2)
        most_strays = max(few_rows, share * sum(counts[text] for text in group))
        return len({_plain(text) for text in group if counts[text] > most_strays}) > 1

    varied = {key: group for key, group in groups.items() if len(group) > 1}
    contested = {key for key, group in varied.items() if is_contested(group)}
    words = {key for key, group in varied.items() if all(map(_is_word, group))}
    cased = varied.keys() - words if contested - words else set()
    if len(contested & words) == 1:
        cased |= contested

    commonest: dict[str, str] = {}
    return {
        text: commonest.setdefault(_plain(text) if key in cased else key, text)
        for key, group in groups.items()
        for text in group
    }


def _is_word(text: str) -> bool:
    """Tell a word, in any case in which words are written, from a code such as Aa or MBps."""
    letters = set(filter(str.isalpha, text.casefold()))
    is_usual_case = text in (text.lower(), text.upper(), text.title(), text.capitalize())
    return is_usual_case and (len(letters) > 2 or fold(text) == "no")


def fold_name(name: object) -> str:
    """Return what "Loan Amount", "loanAmount" and "loan_amount" have in common."""
    return re.sub(r"[\s_.'-]", "", fold(name)) or fold(name)


def match_loosely(values: Iterable[object], levels: Sequence[Level | None]) -> list[int]:
    """Return the code of the one level that each value is another spelling of, or else UNSEEN.

    Beside what `fold` ignores, 1 may stand for True, and 7 for the code "007", whose zeros a
    spreadsheet drops. A level may also have kept the single quotes of the file that it came from.
    """

    def loose_key(value: object) -> str:
        text = fold(value)
        return _BOOLEANS.get(text, text)

    codes: dict[str, int] = {}
    for code, level in enumerate(levels):
        if level is not None:
            key = loose_key(level)
            codes[key] = UNSEEN if key in codes else code
    unpadded = {key.lstrip("0") or "0": code for key, code in codes.items() if key.isdigit()}
    unquoted = {key[1:-1]: code for key, code in codes.items() if key[:1] == key[-1:] == "'"}
    codes = unpadded | unquoted | codes
    return [codes.get(loose_key(value), UNSEEN) for value in values]
