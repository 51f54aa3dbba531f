"""The three ways to read a file: to learn from, as new rows for a model, and as it stands."""

import os
import re
from dataclasses import dataclass, fields, replace
from typing import Any, Protocol

import pandas as pd

from kdml import datasets
from kdml._io.files import is_packaged
from kdml._io.names import find_column, match_columns
from kdml._io.notes import Notes, taking_notes
from kdml._io.options import ReadOptions, Style
from kdml._io.table import ROW as ROW
from kdml._io.table import FileTable
from kdml._io.target import may_hold_amounts, note_task, read_classes, rows_with_outcome
from kdml._table import Column, Schema, infer_task
from kdml._table.wording import list_rows, list_values, quote, warn
from kdml.exceptions import Note, ReadError, TableWarning

_LIST_OPTIONS = ("ignore", "categorical", "numeric", "skip_rows", "missing")
_FLAG = re.compile(r"(?<![\w'-])--([a-z-]+)((?: \d+)+| index| classes| amounts)?")


class FittedModel(Protocol):
    """Any fitted estimator of kdml. It may also have `metadata_`, with a `Style` in it."""

    schema_: Schema


@dataclass(frozen=True)
class TrainingFile:
    """A table to learn from. A model should keep `style` in its ``metadata_[STYLE_KEY]``."""

    X: pd.DataFrame
    y: pd.Series
    task: str  # "classes" or "amounts"
    style: dict[str, Any]
    notes: list[Note]


@dataclass(frozen=True)
class NewRows:
    """Rows with a model's columns, of their kinds and in the spelling of their levels."""

    X: pd.DataFrame
    y: pd.Series | None  # only if the target was asked for
    notes: list[Note]


def read_table(
    path: str | os.PathLike[str], *, model: FittedModel | None = None, **options: Any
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
        The encoding and separator of a text file, and the sheet of a workbook.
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
        Keep "Yes", "yes" and "yes." apart.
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
    try:
        table, notes = _read_any(os.fspath(path), chosen, model)
    except ReadError as error:
        error.args = (_flags_as_arguments(str(error)),)
        raise
    table.attrs["notes"] = tuple(_flags_as_arguments(note.text) for note in notes)
    for note in notes:
        if note.level == "warning":
            warn(TableWarning(_flags_as_arguments(note.text)))
    return table


def read_training(path: str, options: ReadOptions) -> TrainingFile:
    """Read a table to learn from."""
    if options.target is None and is_packaged(path):
        options = replace(options, target=datasets.load(path)[1].name)
    with taking_notes() as notes:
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
            notes.warn(
                f"{quote(id_column)} repeats an earlier row's in {list_rows(repeats)}. Rows count "
                "as separate cases, so a measured error may be too low."
            )
    style = file.style(target, id_column)
    return TrainingFile(X.set_axis(labels), y.set_axis(labels), task, style, notes)


def read_new(
    path: str, options: ReadOptions, model: FittedModel, with_target: bool = False
) -> NewRows:
    """Read new rows for a fitted model, and if `with_target` their outcomes too."""
    schema = model.schema_
    remembered = Style.from_metadata(getattr(model, "metadata_", {}))
    target_name = options.target or remembered.target
    columns = [column for column in schema.columns if not column.left_out]
    learned_names = [str(column.name) for column in columns]
    with taking_notes() as notes:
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
        unused = [name for name in spare if name != find_column(target_name, spare)]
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
    return NewRows(X.set_axis(labels), None if y is None else y.set_axis(labels), notes)


def _read_with_outcomes(
    file: FileTable, learned: dict[str, Column], target: str, model: FittedModel, notes: Notes
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the model's columns and the target, for the rows that have an outcome."""
    column = file.column(target)
    if not hasattr(model, "classes_"):
        file.keep_rows(rows_with_outcome(column, "amounts", notes))
        X = file.read_as_learned(learned, amounts=target)
        return X.drop(columns=target), X[target]
    classes = model.classes_.tolist()
    column.keep_as_levels(classes)
    file.keep_rows(rows_with_outcome(column, "classes", notes))
    y = read_classes(file.column(target), file.exact_text, notes, classes)
    return file.read_as_learned(learned), y.infer_objects()


def _read_any(
    path: str, options: ReadOptions, model: FittedModel | None
) -> tuple[pd.DataFrame, list[Note]]:
    """Return one frame for `read_table`, with the target in it if the options name one."""
    reading: NewRows | TrainingFile
    if model is not None:
        reading = read_new(path, options, model, with_target=options.target is not None)
    elif options.target is not None:
        reading = read_training(path, options)
    else:
        reading = _read_without_target(path, options)
    if reading.y is not None:
        reading.X[reading.y.name] = reading.y.to_numpy()
    return reading.X, reading.notes


def _read_without_target(path: str, options: ReadOptions) -> NewRows:
    with taking_notes() as notes:
        file = FileTable(path, options, options.named_columns, Style(), notes)
        id_column = file.find_one(options.id)
        unused = {id_column, *file.find_all(options.ignore)}
        # An empty column stays, as these may be new rows for a model that needs it.
        X = file.read_by_guessing([n for n in file.names if n not in unused], keep_empty=True)
        return NewRows(X.set_axis(file.row_labels(id_column)), None, notes)


def _find_target(file: FileTable, name: str | None) -> str:
    target = file.find_one(name)
    if target is None:
        raise ReadError(f"Give --target, the column to predict: {list_values(file.names, 20)}.")
    return target


def _warn_of_blanks(X: pd.DataFrame, columns: list[Column], notes: Notes) -> None:
    gaps = X.isna() & [not column.is_tick_box for column in columns]
    if len(X) > 1 and gaps.all(axis=0).any():
        notes.warn(f"There are no values in {list_values(X.columns[gaps.all(axis=0)], 8)}.")
    if gaps.all(axis=1).any():
        notes.warn(
            f"The model's columns are all empty in {list_rows(X.index[gaps.all(axis=1)])}, so the "
            "answer there says nothing (--skip-rows)."
        )


def _flags_as_arguments(message: str) -> str:
    """Respell a message's flags for Python: "--header-row 0" becomes "header_row=0"."""
    known = {option.name for option in fields(ReadOptions)}

    def respell(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        if name not in known:
            return flag[0]
        values = [word if word.isdigit() else repr(word) for word in (flag[2] or "").split()]
        listed = ", ".join(values) or "..."
        return f"{name}=[{listed}]" if len(values) > 1 else f"{name}={listed}"

    return _FLAG.sub(respell, message)
