"""The warnings and errors that kdml raises. Tell them apart by class and field, not by wording."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal


class TableWarning(UserWarning):
    """A table holds something that the user should look at, though an answer is given.

    Attributes
    ----------
    finding : str
        What was found, and what kdml did with it.
    advice : str
        What a caller in Python can do about it. It may be empty.
    column : str, int or None
        The column's name, if the warning is about one column.
    """

    def __init__(self, finding: str, advice: str = "", column: str | int | None = None) -> None:
        super().__init__(f"{finding} {advice}".strip())
        self.finding = finding
        self.advice = advice
        self.column = column


class IdColumnWarning(TableWarning):
    """A training column looks like an ID or a row number."""


class NumbersAsTextWarning(TableWarning):
    """A training column holds many numbers as text, and each is taken as a category."""


class DatesAsTextWarning(TableWarning):
    """A training column holds many dates as text, and each is taken as a category."""


@dataclass(frozen=True)
class Note:
    """One thing that was guessed, or found doubtful, while a file was read.

    Attributes
    ----------
    finding : str
        What was found. It may quote the file, and is never altered.
    advice : str
        What to do about it, with a field such as ``{sep}`` for each option. If there is no advice,
        the options follow the finding in brackets.
    options : dict
        The arguments of `kdml.read_table` that bear on it, each with the value to give, or with
        ``...`` if the user must choose one.
    level : {"note", "warning"}
    """

    finding: str
    advice: str = ""
    options: Mapping[str, object] = field(default_factory=dict)
    level: Literal["note", "warning"] = "note"

    @property
    def text(self) -> str:
        """The note, for a caller in Python."""
        return self.worded(_as_argument)

    def worded(self, spell: Callable[[str, object], str]) -> str:
        """Return the note, with each option and its value as `spell` writes them."""
        spelled = {name: spell(name, value) for name, value in self.options.items()}
        if self.advice:
            return f"{self.finding} {self.advice.format(**spelled)}"
        if spelled:
            return f"{self.finding.removesuffix('.')} ({', '.join(spelled.values())})."
        return self.finding


class ReadError(ValueError):
    """A file cannot be read as a table.

    Attributes
    ----------
    reason : Note
        The fault, and the options that may mend it.
    notes : list of Note
        What had been guessed by then. A wrong guess is often the cause.
    """

    def __init__(self, finding: str, advice: str = "", **options: object) -> None:
        self.reason = Note(finding, advice, options)
        self.notes: list[Note] = []
        super().__init__(self.reason.text)


def _as_argument(name: str, value: object) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return f"{name}=..." if value is ... else f"{name}={value!r}"
