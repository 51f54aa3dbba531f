"""The entry point: run a command, and turn whatever stops it into a line and an exit status."""

import io
import os
import signal
import sys
from argparse import Namespace

from kdml._cli.arguments import make_parser
from kdml.exceptions import ReadError

# A shell reports a program that a signal ended as 128 plus the signal's number.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: list[str] | None = None) -> int:
    """Run ``kdml`` with these arguments, and return the exit status."""
    parser = make_parser()
    flags = parser.parse_args(argv)
    if flags.command is None:
        parser.print_help()
        return 0
    from kdml._cli.messages import as_flag, say  # only now, so that --help answers at once

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Treat a request to stop as Ctrl-C, so that a half-written file is cleared away.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _run(flags)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as head, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (Exception, KeyboardInterrupt) as error:
        if sys.flags.dev_mode:
            raise
        if _is_interrupt(error):
            say("Interrupted.", "error")
            return _INTERRUPTED
        say(
            error.reason.worded(as_flag) if isinstance(error, ReadError) else _describe(error),
            "error",
        )
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0


def _run(flags: Namespace) -> None:
    from kdml._cli.destination import check_destination
    from kdml._cli.messages import warnings_as_lines, working

    check_destination(flags)
    with working("Starting"):
        from kdml._cli import commands
    with warnings_as_lines():
        getattr(commands, flags.command)(flags)


def _is_interrupt(error: BaseException | None) -> bool:
    """Tell whether Ctrl-C caused an error. An import can wrap it in an error of its own."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None


def _describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'output'}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Try a sample of the table."
    text = " ".join(str(error).split())
    if isinstance(error, ValueError):
        return text
    return f"{type(error).__name__}: {text}\n(python -X dev -m kdml ... shows where it happened.)"
