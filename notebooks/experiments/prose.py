"""Check what a chapter's text says of its outputs, without stopping a reader who changes them."""

import os


def expect(holds: object, statement: str) -> None:
    """Report a statement of the text that the outputs do not bear out.

    An identity holds for any setting, and gets an ordinary assertion. A statement such as "the
    error falls" holds only for the settings as printed, and a reader who changes one gets a note.
    The statement is still tested: nbval fails on the note, since the stored output lacks it, and
    the runner that stores the outputs gets an error.
    """
    if holds:
        return
    if os.environ.get("KDML_WRITE_RESULTS"):
        raise AssertionError(f"The text is wrong to say that {statement}.")
    print(f"With your settings, it is no longer true that {statement}.")
