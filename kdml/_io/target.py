"""The column to predict: whether it holds classes or amounts, and which rows lack it."""

import pandas as pd

from kdml._io.columns import FileColumn
from kdml._io.kinds import guess_kind
from kdml._io.notes import Notes
from kdml._io.numbers import read_number
from kdml._table.task import FEW_CLASSES, are_few_classes, could_be_classes
from kdml._table.wording import list_rows, quote
from kdml.exceptions import ReadError


def may_hold_amounts(column: FileColumn, exact: bool) -> bool:
    """Tell whether the target must be read as numbers before its task can be told."""
    labels = column.as_categories(exact, Notes()).dropna()
    distinct = labels.unique()
    readings = [read_number(label).by_mark for label in distinct]
    are_numbers = all(readings)
    has_fractions = any(value % 1 for by_mark in readings for value in by_mark.values())
    if are_few_classes(len(distinct), len(labels)) and not (are_numbers and has_fractions):
        return False
    could_be_words = could_be_classes(len(distinct), len(labels))
    # A stray word among many numbers is a slip, which reading them will point out.
    if guess_kind(column, Notes()) == "number" and (are_numbers or len(distinct) > FEW_CLASSES):
        return True
    if not could_be_words:
        raise ReadError(
            f"The target {quote(column.name)} has {len(distinct):,} different values in "
            f"{len(labels):,} rows, and they are not amounts. Is it an ID or a date?",
            "Otherwise, group the values, or give {task}.",
            task="classes",
        )
    return False


def note_task(task: str, y: pd.Series, notes: Notes) -> None:
    """Say which task was chosen for a target, where the user gave none."""
    found = f"{quote(y.name)} has {y.nunique():,}"
    if task == "amounts":
        found += f" different values in {len(y):,} rows"
    notes.add(f"Predicting {task}: {found}.", task=...)


def rows_with_outcome(column: FileColumn, task: str, notes: Notes) -> pd.Index:
    """Return the numbers of the rows whose target is no gap, and warn of the others."""
    name = quote(column.name)
    gap_words = column.gap_words("number" if task == "amounts" else "category")
    is_gap = column.cells.isin(["", *gap_words])
    if is_gap.all():
        raise ReadError(f"The target {name} has no values.")
    if is_gap.any():
        lacking = "amount" if task == "amounts" else "label"
        words = "".join(f" or {quote(word)}" for word in gap_words)
        rows = list_rows(column.cells.index[is_gap])
        options = {"missing": ...} if gap_words else {}
        notes.warn(f"Left out {rows}: no {lacking} ({name} is empty{words}).", "", **options)
    return column.cells.index[~is_gap]


def read_classes(column: FileColumn, exact: bool, notes: Notes) -> pd.Series:
    """Return a training target without gaps as labels."""
    y = column.as_categories(exact, notes)
    if y.nunique() == 1:
        raise ReadError(f"The target {quote(column.name)} has only one class, {quote(y.iloc[0])}.")
    return y
