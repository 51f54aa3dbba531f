"""The three ways to read a file: to learn from, as new rows for a model, and as it stands."""

import os
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator

from kdml import datasets
from kdml._io.files import is_packaged
from kdml._io.names import count_names, match_columns
from kdml._io.notes import Notes
from kdml._io.options import ReadOptions, Style
from kdml._io.table import FileTable
from kdml._io.target import may_hold_amounts, note_task, read_classes, rows_with_outcome
from kdml._table import Column, infer_task
from kdml._table.wording import list_rows, list_values, quote, warn
from kdml.exceptions import Note, ReadError, TableWarning

_LIST_OPTIONS = ("ignore", "categorical", "numeric", "skip_rows", "missing")


@dataclass(frozen=True)
class Reading:
    """A file's columns, its target if that was asked for, and what was guessed."""

    X: pd.DataFrame
    y: pd.Series | None
    notes: list[Note]


@dataclass(frozen=True)
class TrainingFile(Reading):
    """A table to learn from. A model should keep `style` in its ``metadata_[STYLE_KEY]``."""

    y: pd.Series
    task: str  # "classes" or "amounts"
    style: dict[str, Any]


def read_table(
    path: str | os.PathLike[str], *, model: BaseEstimator | None = None, **options: Any
) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx or Parquet file as the ``kdml`` command reads it.

    Whatever is not given is guessed; ``docs/tables.md`` has the rules.

    Parameters
    ----------
    path : str or path
        The file, gzipped or not, or the name of a packaged table.
    model : fitted estimator, optional
        Read the file as ``kdml predict`` would for this model: only its columns, each as the
        kind that it learned, and in the style of its training file where cells are ambiguous.
    target : str, optional
        The column to predict. It comes last, and rows that lack it are left out.
    id : str, optional
        The column that becomes the index. Otherwise rows have the numbers that a spreadsheet
        shows.
    ignore, categorical, numeric : list of str, optional
        Columns to leave out, to read as categories, and to read as numbers.
    encoding, sep, sheet : str, optional
        The encoding of a text file that is not Unicode, such as "cp1252"; its separator; and the
        sheet of a workbook.
    header_row : int, optional
        The row of column names, counted from 1. With 0 there is none.
    skip_rows : list of int, optional
        Rows to leave out. 0 keeps those that look like totals or comments.
    decimal : {".", ","}, optional
    dates : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year.
    missing : list of str, optional
        The words for a gap, in place of ?, NA, N/A and the like.
    exact_text : bool, default=False
        Keep even a stray "YES" or "yes." apart from "Yes".
    task : {"classes", "amounts"}, optional
        What the target holds. Classes are read as text.

    Returns
    -------
    pandas.DataFrame
        Its ``attrs["notes"]`` lists every guess. A doubtful one is also a `TableWarning`.

    Raises
    ------
    ValueError
        If the file is faulty or ambiguous. The message names the row and the remedy.

    Examples
    --------
    >>> read_table("penguins", ignore=["sex"]).shape
    (344, 6)
    """
    for name in _LIST_OPTIONS:
        if isinstance(options.get(name), str | int):
            options[name] = [options[name]]
    chosen = ReadOptions(**options)
    if model is not None:
        reading = read_new(os.fspath(path), chosen, model, with_target=chosen.target is not None)
    else:
        read = _read_without_target if chosen.target is None else read_training
        reading = read(os.fspath(path), chosen)
    table = reading.X
    if reading.y is not None:
        table[reading.y.name] = reading.y.to_numpy()
    table.attrs["notes"] = tuple(note.text for note in reading.notes)
    for note in reading.notes:
        if note.level == "warning":
            warn(TableWarning(note.text))
    return table


def read_training(path: str, options: ReadOptions) -> TrainingFile:
    """Read a table to learn from."""
    if options.target is None and is_packaged(path):
        options = replace(options, target=datasets.load(path)[1].name)
    with Notes() as notes:
        file = FileTable(path, options, options.named_columns, Style(), notes)
        target = _find_target(file, options.target)
        id_column = file.find_one(options.id)
        if target == id_column:
            raise ReadError(f"{quote(target)} cannot be both the target and the ID.")
        task = options.task
        if task is None:
            may_be_amounts = may_hold_amounts(file.column(target), options.exact_text)
            task = "amounts" if may_be_amounts else "classes"
        file.keep_rows(rows_with_outcome(file.column(target), task, notes))

        unused = {target, id_column, *file.find_all(options.ignore)}
        names = [name for name in file.names if name not in unused]
        if task == "amounts":
            X = file.read_by_guessing(names, keep_empty=False, amounts=target)
            y = X.pop(target)
        else:
            X = file.read_by_guessing(names, keep_empty=False)
        if X.columns.empty:
            raise ReadError(f"There is no column to predict {quote(target)} from.")
        if task == "amounts" and options.task is None:
            task = infer_task(y, X)
        if task == "classes":
            y = read_classes(file.column(target), options.exact_text, notes)
        if options.task is None:
            note_task(task, y, notes)

        labels = file.row_labels(id_column)
        repeats = X.index[labels.duplicated() & (labels != "")]
        if len(repeats):
            notes.warn(f"{quote(id_column)} repeats an earlier row's in {list_rows(repeats)}.")
    style = asdict(replace(file.style, target=target, id=id_column))
    return TrainingFile(X.set_axis(labels), y.set_axis(labels), notes, task, style)


def read_new(
    path: str, options: ReadOptions, model: BaseEstimator, with_target: bool = False
) -> Reading:
    """Read new rows in a model's columns, kinds and levels, and if `with_target` their outcomes."""
    schema = model.schema_
    remembered = Style.from_metadata(getattr(model, "metadata_", {}))
    target_name = options.target or remembered.target
    columns = [column for column in schema.columns if not column.left_out]
    learned_names = [str(column.name) for column in columns]
    with Notes() as notes:
        wanted = [*learned_names, *filter(None, [options.id or remembered.id, target_name])]
        file = FileTable(path, options, wanted, remembered, notes)
        id_column = file.find_one(options.id or remembered.id, required=bool(options.id))
        target = _find_target(file, target_name) if with_target else None
        by_position = options.header_row == 0 or not schema.named
        offered = [name for name in file.names if name != target]
        if by_position and len(offered) == len(schema.columns):
            columns = schema.columns
            learned_names = [str(name) for name in schema.names]
        used = match_columns(learned_names, offered, by_position, notes)
        spare = [name for name in offered if name not in (*used, id_column)]
        unused = [name for name in spare if not count_names([name], [target_name or ""])]
        if unused:
            notes.add(f"The model does not use {list_values(unused, 8)}.")

        learned = dict(zip(used, columns, strict=True))
        if target is None:
            X = file.read_as_learned(learned)
            y = None
        else:
            X, y = _read_with_outcomes(file, learned, target, model, notes)
        _warn_of_blanks(X, columns, notes)
        labels = file.row_labels(id_column)
    return Reading(X.set_axis(labels), None if y is None else y.set_axis(labels), notes)


def _read_with_outcomes(
    file: FileTable, learned: dict[str, Column], target: str, model: BaseEstimator, notes: Notes
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the model's columns and the target, for the rows that have an outcome."""
    if not hasattr(model, "classes_"):
        file.keep_rows(rows_with_outcome(file.column(target), "amounts", notes))
        X = file.read_as_learned(learned, amounts=target)
        return X.drop(columns=target), X[target]
    classes = Column(target, "category", model.classes_.tolist())
    file.keep_rows(rows_with_outcome(file.column(target, classes), "classes", notes))
    y = file.column(target, classes).as_categories(file.style.exact_text, notes)
    return file.read_as_learned(learned), y.infer_objects()


def _read_without_target(path: str, options: ReadOptions) -> Reading:
    with Notes() as notes:
        file = FileTable(path, options, options.named_columns, Style(), notes)
        id_column = file.find_one(options.id)
        unused = {id_column, *file.find_all(options.ignore)}
        # An empty column stays, as these may be new rows for a model that needs it.
        X = file.read_by_guessing([n for n in file.names if n not in unused], keep_empty=True)
        return Reading(X.set_axis(file.row_labels(id_column)), None, notes)


def _find_target(file: FileTable, name: str | None) -> str:
    target = file.find_one(name)
    if target is None:
        advice = "Give {target}, the column to predict."
        raise ReadError(f"The columns are {list_values(file.names, 20)}.", advice, target=...)
    return target


def _warn_of_blanks(X: pd.DataFrame, columns: list[Column], notes: Notes) -> None:
    gaps = X.isna() & [not column.is_tick_box for column in columns]
    if len(X) > 1 and gaps.all(axis=0).any():
        notes.warn(f"There are no values in {list_values(X.columns[gaps.all(axis=0)], 8)}.")
    if gaps.all(axis=1).any():
        notes.warn(
            f"The model's columns are all empty in {list_rows(X.index[gaps.all(axis=1)])}, so the "
            "answer there says nothing.",
            skip_rows=...,
        )
