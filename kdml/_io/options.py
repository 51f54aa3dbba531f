"""What the user says about a file, and what a model remembers of the file that it learned from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from kdml._table.dates import ORDERS

# The key in a model's `metadata_` under which its `Style` is stored. Model files depend on it.
STYLE_KEY = "command_line"
_CHOICES = {"decimal": (".", ","), "dates": ORDERS, "task": ("classes", "amounts")}


@dataclass(frozen=True)
class ReadOptions:
    """The flags that say how to read a file. `kdml.read_table` documents them."""

    target: str | None = None
    id: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    encoding: str | None = None
    sep: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    skip_rows: Sequence[int] = ()
    decimal: str | None = None
    dates: str | None = None
    missing: Sequence[str] | None = None
    exact_text: bool = False
    task: str | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise ValueError(f"{name} should be one of {choices}; got {getattr(self, name)!r}.")
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n'):
            raise ValueError(f"sep should be one character other than a quote; got {self.sep!r}.")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"encoding should name one; got {self.encoding!r}.") from None
        rows = [*self.skip_rows, self.header_row or 0]
        if not all(isinstance(row, int) and row >= 0 for row in rows):
            raise ValueError("header_row and skip_rows take row numbers, which count from 1.")

    @property
    def named_columns(self) -> list[str]:
        """Every column that the user has named. They help to find the sheet and the header."""
        names = [self.target, self.id, *self.ignore, *self.categorical, *self.numeric]
        return [name for name in names if name]


@dataclass
class Style:
    """How a training file was written, so that new rows are read in the same way.

    The fields are the keys in the model file: keep their names. `decimal` and `dates` are None
    unless the file proved them. `units` has the unit or currency of each column of numbers, and
    `minutes_first` says of each column with times such as 45:00 how they were read.
    """

    target: str | None = None
    id: str | None = None
    sep: str | None = None
    encoding: str | None = None
    missing: Sequence[str] | None = None
    exact_text: bool = False
    decimal: str | None = None
    dates: str | None = None
    units: dict[str, str] = field(default_factory=dict)
    minutes_first: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def from_metadata(cls, metadata: dict[str, Any]) -> Self:
        """Return the style that a model remembers. One fitted in Python remembers none."""
        stored = metadata.get(STYLE_KEY, {})
        return cls(**{key.name: stored[key.name] for key in fields(cls) if key.name in stored})
