"""The commands and their flags. Nothing heavy is imported here, so that --help answers at once."""

import argparse
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from kdml import __version__

_EXAMPLES = """examples:
  kdml evaluate heart
  kdml fit loans.csv --target outcome --id customer -o loans.kdml
  kdml predict loans.kdml new.csv
  kdml report loans.kdml new.csv -o review.html

"kdml COMMAND --help" lists a command's flags."""

_MODEL = "a model file, from kdml fit or from Python"
_CSV_NOT_TEXT = "write CSV here (- for standard output), in place of text"
_TASK_SYNONYMS = {"classification": "classes", "regression": "amounts"}
_TABLE = (
    "a CSV, TSV, workbook or Parquet file, gzipped or not; - for standard input; "
    "or a packaged table's name, such as heart"
)


class _Parser(argparse.ArgumentParser):
    """A parser whose errors are one line, with a hint for the two commonest slips."""

    def error(self, message: str) -> NoReturn:
        if re.search(r"required: .*table", message):
            message += " (it goes before any flag that takes a list)"
        elif re.match(r"unrecognized arguments: [^-]", message):
            message += " (each needs its flag, and a name with spaces needs quotes)"
        self.exit(2, f"kdml: error: {message}. See {self.prog} --help.\n")


def make_parser() -> argparse.ArgumentParser:
    """Return the parser. Its `command` names a function of the `commands` package."""
    parser = _Parser(
        prog="kdml",
        description="Predict a table's column from the most similar past cases.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"kdml {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (add_arguments, summary) in _COMMANDS.items():
        # An abbreviation that works today would break when a later release adds a flag.
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add_arguments(command)
    return parser


def _evaluate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", help="a model file, to be scored on the table")
    _add_training_table(parser)
    _add_split_flags(parser)


def _fit(parser: argparse.ArgumentParser) -> None:
    _add_training_table(parser)
    _add_output(parser, "the model file to write; it holds the table's rows", required=True)


def _predict(parser: argparse.ArgumentParser) -> None:
    _add_model_and_table(parser)
    _add_coverage(parser, "add the classes or the interval that hold the truth this often")
    _add_output(parser, "write the CSV here, not to standard output")


def _similar(parser: argparse.ArgumentParser) -> None:
    _add_model_and_table(parser)
    add = parser.add_argument
    add("-k", type=_whole_number(1), default=5, help="cases per row (default: 5)")
    add(
        "--per-class",
        type=_whole_number(1),
        metavar="N",
        help="in place of -k, the N nearest of each class, or above and below the amount",
    )
    _add_columns(parser, "--same", "show only cases that match the new row in these columns")
    add("--where", metavar="CONDITION", help="show only cases that meet it: 'year >= 2009'")
    _add_columns(parser, "--columns", "also show the cases' values in these columns")
    _add_output(parser, _CSV_NOT_TEXT)


def _why(parser: argparse.ArgumentParser) -> None:
    _add_model_and_table(parser)
    _add_output(parser, _CSV_NOT_TEXT)


def _report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", help="a model file, for a page on each row's answer")
    _add_training_table(parser)
    _add_split_flags(parser)
    _add_coverage(parser, "with a model: how often a range should hold the truth (default: 0.9)")
    _add_output(parser, "the page to write; it shows some of the past cases", required=True)


def _add(parser: argparse.ArgumentParser) -> None:
    _add_model_and_table(parser)
    parser.add_argument("--target", metavar="COLUMN", help="the outcomes (default: as in fit)")


def _remove(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=_MODEL)
    parser.add_argument("labels", metavar="ID", nargs="+", help="the cases' IDs or row numbers")


def _audit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=_MODEL)
    _add_output(parser, _CSV_NOT_TEXT)


def _info(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=_MODEL)


_COMMANDS = {
    "evaluate": (_evaluate, "measure the error on unseen rows, by cross-validation or of a model"),
    "fit": (_fit, "learn a model and save it"),
    "predict": (_predict, "print each new row's answer, and whether the row is unusual, as CSV"),
    "similar": (_similar, "show the nearest past cases of each new row"),
    "why": (_why, "split each new row's answer by column"),
    "report": (_report, "write one HTML page, on a table or on a model's answers for new rows"),
    "add": (_add, "add a table's rows to a model's cases, and rewrite its file"),
    "remove": (_remove, "erase cases from a model, and rewrite its file"),
    "audit": (_audit, "list a model's likely wrong outcomes and near-duplicates"),
    "info": (_info, "describe a saved model"),
}


def _add_output(parser: argparse.ArgumentParser, text: str, required: bool = False) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", required=required, help=text)


def _add_columns(parser: argparse.ArgumentParser, flag: str, text: str) -> None:
    parser.add_argument(flag, metavar="COLUMN", nargs="+", action="extend", default=[], help=text)


def _add_coverage(parser: argparse.ArgumentParser, text: str) -> None:
    parser.add_argument("--coverage", type=_share, metavar="SHARE", help=text)


def _add_training_table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", help=_TABLE)
    parser.add_argument("--target", metavar="COLUMN", help="the column to predict")
    parser.add_argument(
        "--task",
        type=lambda word: _TASK_SYNONYMS.get(word, word),
        choices=["classes", "amounts"],
        help="what the target holds (default: numbers are amounts, unless they are few or codes)",
    )
    parser.add_argument("--id", metavar="COLUMN", help="a column that only names the rows")
    _add_columns(parser, "--ignore", "leave these columns out")
    _add_columns(parser, "--categorical", "read these columns as categories")
    _add_columns(parser, "--numeric", "read these columns as numbers")
    parser.add_argument(
        "--balanced", action="store_true", help="give rare classes as much weight as common ones"
    )
    _add_reading_flags(parser)


def _add_split_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--groups", metavar="COLUMN", help="keep rows that share this value in one fold")
    add("--time", metavar="COLUMN", help="predict later rows from earlier ones, by this column")


def _add_model_and_table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=_MODEL)
    parser.add_argument("table", help=_TABLE)
    parser.add_argument(
        "--id", metavar="COLUMN", help="the column that names the rows (default: as in fit)"
    )
    _add_reading_flags(parser)


def _add_reading_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "reading the table (most are guessed if not given)"
    ).add_argument
    add("--encoding", type=_encoding, metavar="NAME", help="if not Unicode, such as cp1252")
    add("--sep", type=_separator, metavar="CHAR", help="the separator, or the word tab")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add(
        "--header-row",
        type=_whole_number(0),
        metavar="N",
        help="the row of column names; 0 for none",
    )
    add(
        "--skip-rows",
        type=_whole_number(0),
        metavar="N",
        nargs="+",
        action="extend",
        default=[],
        help="leave these rows out; 0 keeps rows that look like totals or comments",
    )
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--dates", choices=["dmy", "mdy", "ymd"], help="the order of day, month and year")
    add(
        "--missing",
        metavar="WORD",
        nargs="*",
        action="extend",
        help="the words for a gap, in place of ?, NA, N/A and the like",
    )
    add("--exact-text", action="store_true", help="keep even a stray 'YES' apart from 'Yes'")


def _whole_number(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
        return int(text)

    return convert


def _share(text: str) -> float:
    with suppress(ValueError):
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if 0 < share < 1:
            return share
    raise argparse.ArgumentTypeError(f"{text!r} is not a share between 0 and 1, such as 0.9")


def _separator(text: str) -> str:
    separator = "\t" if text in ("tab", "\\t") else text
    if len(separator) != 1 or separator in '"\r\n':
        raise argparse.ArgumentTypeError("give one character other than a quote, or the word tab")
    return separator


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a known encoding") from None
    return name
