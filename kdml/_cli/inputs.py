"""Read the table and the model that the flags name, and print the reader's notes."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields

import pandas as pd
from pandas.api.types import is_integer_dtype

import kdml
from kdml._cases.base import CaseModel
from kdml._cases.trust.shift import warn_of_shifted_columns
from kdml._cli.messages import as_flag, say, working
from kdml._io import ROW, ReadOptions, TrainingFile, read_new, read_training
from kdml._io.names import require_columns
from kdml.exceptions import Note, ReadError


def training_table(flags: Namespace) -> TrainingFile:
    """Read a table to learn from."""
    with _reading():
        table = read_training(flags.table, _options(flags))
    _say_notes(table.notes)
    return table


def new_rows(flags: Namespace, model: CaseModel) -> pd.DataFrame:
    """Read rows in the model's columns."""
    with _reading():
        table = read_new(flags.table, _options(flags), model)
    _say_notes(table.notes)
    return table.X


def new_cases(flags: Namespace, model: CaseModel) -> tuple[pd.DataFrame, pd.Series]:
    """Read rows in the model's columns, and their outcomes."""
    with _reading():
        table = read_new(flags.table, _options(flags), model, with_target=True)
    _say_notes(table.notes)
    return table.X, table.y


def are_row_numbers(labels: pd.Index) -> bool:
    """Tell whether rows go by their numbers in a file, for want of IDs."""
    return labels.name == ROW and is_integer_dtype(labels)


def model_columns(names: list[str], model: CaseModel) -> list[object]:
    """Return the model's columns that a flag names, whatever their letter case."""
    by_text = {str(name): name for name in model.schema_.names}
    return [by_text[name] for name in require_columns(names, list(by_text))]


def saved_model(flags: Namespace) -> CaseModel:
    """Open the model file."""
    with working("Loading"):
        model = kdml.load(flags.model)
    if not isinstance(model, CaseModel):
        raise ValueError(
            f"{flags.model} holds a {type(model).__name__}, which keeps no cases to show. Open it "
            "with kdml.load in Python, or make a model with kdml fit."
        )
    return model


def _options(flags: Namespace) -> ReadOptions:
    names = {field.name for field in fields(ReadOptions)}
    return ReadOptions(**{name: value for name, value in vars(flags).items() if name in names})


@contextmanager
def _reading() -> Iterator[None]:
    try:
        with working("Reading"):
            yield
    except ReadError as error:
        _say_notes(error.notes)  # a wrong guess is often the cause
        raise


def _say_notes(notes: Iterable[Note]) -> None:
    for note in notes:
        say(note.worded(as_flag), note.level)


def warn_of_odd_columns(model: CaseModel, new: pd.DataFrame) -> None:
    """Give the library's warnings about new rows once, and not again for each batch of them."""
    warn_of_shifted_columns(model.schema_, model.casebook_, model.schema_.encode(new))
