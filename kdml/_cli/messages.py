"""What the command line says on standard error: notes, warnings and progress."""

import re
import shlex
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from kdml.exceptions import DatesAsTextWarning, IdColumnWarning, NumbersAsTextWarning

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_TICK_SECONDS = 0.5  # often enough for a clock that shows whole seconds


def printable(text: str) -> str:
    """Return `text` without the control characters that a terminal would obey."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text)


def as_flag(name: str, value: object) -> str:
    """Spell one of the reader's options, and any value for it, as it is typed in a shell."""
    values = [] if value is ... else value if isinstance(value, list) else [value]
    return shlex.join([f"--{name.replace('_', '-')}", *map(str, values)])


def say(text: str, level: str = "note") -> None:
    """Print one line on standard error."""
    tqdm.write(f"kdml: {level}: {printable(text)}", file=sys.stderr)


@contextmanager
def warnings_as_lines() -> Iterator[None]:
    """Show each distinct warning once, as one line."""
    shown = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        text = " ".join(_in_terms_of_flags(message).split())
        if text not in shown:
            shown.add(text)
            say(text, "warning")

    with warnings.catch_warnings():
        # These are about how kdml calls its libraries, which is nothing for its user to mend.
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", FutureWarning)
        # In a file, numbers are categories only by a flag, or with a note that says why.
        warnings.simplefilter("ignore", NumbersAsTextWarning)
        warnings.showwarning = show
        yield


def _in_terms_of_flags(warning: Warning | str) -> str:
    """Word a warning for someone who has no Python at hand."""
    if isinstance(warning, IdColumnWarning):
        return f"{warning} (--id, --ignore)"
    if isinstance(warning, DatesAsTextWarning):
        return f"{warning.finding} If their order matters, write them as 2024-12-31."
    return str(warning)


@contextmanager
def working(text: str, n_rows: int | None = None) -> Iterator[tqdm]:
    """On a terminal, show `text` with a running clock, or with a bar over so many rows."""
    done = threading.Event()
    bar_format = None if n_rows else "{desc} [{elapsed}]"
    with tqdm(
        desc=text, total=n_rows, unit=" rows", bar_format=bar_format, leave=False, disable=None
    ) as bar:

        def tick() -> None:
            while not done.wait(_TICK_SECONDS):
                bar.refresh()

        clock = threading.Thread(target=tick, daemon=True)
        clock.start()
        try:
            yield bar
        finally:
            done.set()
            clock.join(2 * _TICK_SECONDS)
