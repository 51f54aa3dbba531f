"""The list of what was guessed while one file was read."""

from typing import Self

from kdml.exceptions import Note, ReadError


class Notes(list[Note]):
    """One reading's notes, in order. A `ReadError` that stops their ``with`` block gets them."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, ReadError):
            error.notes = list(self)

    def add(self, finding: str, advice: str = "", **options: object) -> None:
        """Record a guess that is probably right."""
        self.append(Note(finding, advice, options))

    def warn(self, finding: str, advice: str = "", **options: object) -> None:
        """Record something that the user should look at."""
        self.append(Note(finding, advice, options, "warning"))
