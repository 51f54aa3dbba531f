"""One column of a user's table: what kind it is, and how its values become floats and back."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from kdml._table.checks import check_levels
from kdml._table.measures import to_float, to_floats
from kdml._table.spelling import EXACT_INTEGERS, UNSEEN, level_key, match_loosely, to_json_value
from kdml._table.values import (
    deduplicate,
    factorize,
    infer_kind,
    reading_order,
    scalars,
    without_arrow_dictionary,
)
from kdml._table.wording import list_values, warn
from kdml.exceptions import TableWarning

# A query is "far" when it lies this many widths of the training range beyond that range.
_FAR = 3.0
_TICK_BOX_KINDS = ("category", "ordered", "number")
_MILLISECONDS_A_DAY = 86_400_000


@dataclass
class Column:
    """What training showed of one column. Every field is a JSON value.

    ``kind`` is "number", "date" (days since 1970, UTC), "duration" (days), "ordered" (a level's
    position, used as a number) or "category" (a level's code). ``low`` and ``high`` bound the
    encoded training values.

    A tick box, which holds one value or a gap, is a category whose ``levels`` are None and that
    value. Whether it is filled is all that it says, so there a gap is a level.

    A column that is ``left_out``, such as a row number, is a category with no levels. Whatever it
    holds is read as a gap, and new rows may lack it.
    """

    name: str | int
    kind: str
    levels: list[Any] = field(default_factory=list)
    low: float = 0.0
    high: float = 0.0
    left_out: bool = False

    @property
    def is_tick_box(self) -> bool:
        """Whether a gap is one of the column's levels."""
        return self.levels[:1] == [None]

    @classmethod
    def infer(cls, name: str | int, values: pd.Series, categorical: bool) -> Self:
        """Describe a training column; `categorical` overrides its type."""
        values = without_arrow_dictionary(values)
        # An empty column may later hold anything.
        kind = "category" if categorical or not values.count() else infer_kind(name, values)
        levels = []
        if kind == "ordered":
            levels = deduplicate(values.cat.categories)
        elif kind == "category":
            levels = sorted(deduplicate(factorize(name, values)[1]), key=reading_order)
            check_levels(name, levels, values.count(), declared=categorical)
        return cls(name, kind, levels).with_range(values)

    def with_range(self, values: pd.Series) -> Self:
        """Return the column with the range of its training values, or as a tick box."""
        x = self._to_floats(values)
        filled = x[~np.isnan(x)]
        if not len(filled):
            return self
        column = replace(self, low=float(filled.min()), high=float(filled.max()))
        if column.low == column.high and len(filled) < len(x) and self.kind in _TICK_BOX_KINDS:
            tick = to_json_value(values.iloc[np.isfinite(x).argmax()])
            return replace(self, kind="category", levels=[None, tick], high=1.0)
        return column

    def with_levels(self, values: pd.Series) -> Self:
        """Return the column with any new levels among `values` after its own."""
        if self.kind not in ("category", "ordered") or self.left_out:
            return self
        _, distinct = factorize(self.name, values)
        known = self._codes_by_key()
        others = [level for level in deduplicate(distinct) if level_key(level) not in known]
        codes = match_loosely(others, self.levels)
        new = [level for level, code in zip(others, codes, strict=True) if code == UNSEEN]
        if self.kind == "ordered" and new:
            raise ValueError(
                f"Column {self.name!r} has {list_values(new)}, whose place in its order "
                f"({list_values(self.levels)}) is unknown. Fit the model again to add it."
            )
        if not new:
            return self
        levels = self.levels + sorted(new, key=reading_order)
        return replace(self, levels=levels, high=float(len(levels) - 1))

    def encode(self, values: pd.Series) -> np.ndarray:
        """Return the values as floats, and warn of those that training did not prepare for."""
        x = self._to_floats(values)
        far = self.is_far(x)
        if far.any():
            low, high = self.decode(np.array([self.low, self.high]))
            self._warn(
                f"has {list_values(self.decode(np.unique(x[far])))}, far outside the training "
                f"range ({low} to {high}). Check the unit."
            )
        return x

    def encode_ordinary(self, value: Any) -> float | None:
        """Return what `encode` gives for one value, or None unless that is quick and silent."""
        if value is None or value is pd.NA or value is pd.NaT or _is_nan(value):
            return self._gap_code
        if self.kind in ("category", "ordered"):
            return self._code_of_level(value)
        x = to_float(value, self.kind)
        return x if math.isfinite(x) and not self.is_far(x) else None

    def is_far(self, x: Any) -> Any:
        """Tell whether an encoded value, or each of an array, is far outside the training range."""
        width = self.high - self.low
        margin = _FAR * width if width > 0 and not self.levels else math.inf
        return (x < self.low - margin) | (x > self.high + margin)

    def decode(self, x: np.ndarray) -> pd.Series:
        """Return encoded values as the user wrote them. An unseen level comes back as a gap."""
        if self.kind == "number":
            whole = np.all((x == np.round(x)) & (np.abs(x) < EXACT_INTEGERS))
            return pd.Series(x.astype(np.int64) if whole else x)
        if self.kind in ("date", "duration"):
            dtype = "datetime64[ms]" if self.kind == "date" else "timedelta64[ms]"
            return pd.Series(np.round(x * _MILLISECONDS_A_DAY).astype(dtype))
        levels = np.array([*self.levels, None], dtype=object)  # UNSEEN picks the last
        codes = np.nan_to_num(x, nan=UNSEEN).astype(int)
        values = pd.Series(levels[codes])
        is_huge = (isinstance(level, int) and abs(level) >= EXACT_INTEGERS for level in self.levels)
        # Beside a gap, pandas would make floats of integers.
        return values if values.hasnans and any(is_huge) else values.infer_objects()

    @property
    def _gap_code(self) -> float:
        return 0.0 if self.is_tick_box else np.nan

    def _code_of_level(self, value: Any) -> float | None:
        # A huge float may be an integer that was rounded.
        is_exact = isinstance(value, str | int) or (
            isinstance(value, float) and abs(value) < EXACT_INTEGERS
        )
        if not is_exact or value == "" or value not in self.levels:
            return None
        code = self.levels.index(value)
        is_same_type = isinstance(value, bool) == isinstance(self.levels[code], bool)  # 1 == True
        return float(code) if is_same_type else None

    def _codes_by_key(self) -> dict[str, float]:
        levels = enumerate(self.levels)
        codes = {level_key(level): float(code) for code, level in levels if level is not None}
        return codes | {"": self._gap_code}

    def _to_floats(self, values: pd.Series) -> np.ndarray:
        if self.left_out:
            return np.full(len(values), np.nan)
        if self.kind in ("category", "ordered"):
            return self._to_codes(values)
        if self.kind == "number" and types.is_numeric_dtype(values):
            x = values.to_numpy(dtype=float, na_value=np.nan)
        else:
            x = self._parse(values)
        if np.isinf(x).any():
            raise ValueError(
                f"Column {self.name!r} contains infinity (inf) at row position "
                f"{np.isinf(x).argmax()}. Replace it with a finite number, or with NaN for a gap."
            )
        return x

    def _parse(self, values: pd.Series) -> np.ndarray:
        """Read numbers, dates or durations from values of any type, each distinct one once."""
        positions, distinct = factorize(self.name, values)
        x = to_floats(distinct, self.kind)
        strays = [v for v in distinct[np.isnan(x)] if level_key(v).lower() not in ("", "nan")]
        if strays:
            form = " (as text, write 2024-12-31)" if self.kind == "date" else ""
            raise ValueError(
                f"Column {self.name!r} should hold {self.kind}s{form}, but has "
                f"{list_values(strays)}. Correct that, or leave a gap."
            )
        return np.append(x, np.nan)[positions]

    def _to_codes(self, values: pd.Series) -> np.ndarray:
        positions, distinct = factorize(self.name, values)
        known = self._codes_by_key()
        codes = np.array([known.get(level_key(v), UNSEEN) for v in scalars(distinct)], dtype=float)
        new = codes == UNSEEN
        if new.any():
            codes[new] = self._match_new_levels(distinct[new])
        if self.kind == "ordered":
            codes[codes == UNSEEN] = np.nan
        return np.append(codes, self._gap_code)[positions]

    def _match_new_levels(self, values: pd.Index) -> np.ndarray:
        """Return the codes of values that are no level as they stand, and warn of each."""
        codes = np.array(match_loosely(map(to_json_value, scalars(values)), self.levels))
        unseen = codes == UNSEEN
        if not unseen.all():
            levels = [self.levels[code] for code in codes[~unseen]]
            self._warn(
                f"has {list_values(values[~unseen])}, in another letter case or spelling than in "
                f"training. Read as {list_values(levels)}."
            )
        if unseen.any():
            self._warn(
                f"has {list_values(values[unseen])}, not seen in training. An unseen level "
                "says nothing about the outcome."
            )
        return codes

    def _warn(self, finding: str) -> None:
        warn(TableWarning(f"Column {self.name!r} {finding}", column=self.name))


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)
