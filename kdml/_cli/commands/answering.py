"""``kdml predict``, ``kdml similar`` and ``kdml why``: a saved model's answers for new rows."""

from argparse import Namespace
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from kdml._cases.base import CaseModel
from kdml._cli import inputs
from kdml._cli.messages import say, working
from kdml._cli.output import show, write_csv
from kdml._cli.wording import answers as answer_words
from kdml._cli.wording import cases as case_words
from kdml._cli.wording import reasons as reason_words
from kdml._cli.wording.values import row_names
from kdml._table import silence_table_warnings
from kdml._table.wording import list_rows

_BATCH = 2000  # rows to a step of the progress bar


def predict(flags: Namespace) -> None:
    model = inputs.saved_model(flags)
    new = inputs.new_rows(flags, model)
    answers = _in_batches(partial(answer_words.table, model, coverage=flags.coverage), model, new)
    is_marked = answers["unusual"].to_numpy() != ""
    if is_marked.any():
        marked = row_names(new.index[is_marked])
        say(
            f"Some rows are unlike the past cases, so do not rely on their answers: {marked}. The "
            "output's 'unusual' column says why.",
            "warning",
        )
    shares = _shares(model, answers.columns.drop("prediction"))
    if inputs.are_row_numbers(new.index):
        _note_skipped_rows(new.index)
    else:
        answers.insert(0, new.index.name, new.index, allow_duplicates=True)
    write_csv(answers, flags.output, shares)


def similar(flags: Namespace) -> None:
    model = inputs.saved_model(flags)
    new = inputs.new_rows(flags, model)
    search = case_words.Search(
        k=flags.k,
        per_class=flags.per_class,
        same=inputs.model_columns(flags.same, model),
        where=flags.where,
        columns=inputs.model_columns(flags.columns, model),
    )
    cases = _in_batches(partial(case_words.nearest_cases, model, search=search), model, new)
    unmatched = new.index.delete(cases["row"].unique())
    if len(unmatched):
        say(f"No past case passes the filters for {row_names(unmatched)}.")
    if flags.output:
        shares = _shares(model, ["probability", "weight", "distance", "closer_than"])
        write_csv(_with_labels(cases, new), flags.output, shares)
    else:
        show(*case_words.as_lines(cases, new.index, model.casebook_.labels.name, search.columns))


def why(flags: Namespace) -> None:
    model = inputs.saved_model(flags)
    new = inputs.new_rows(flags, model)
    explain = reason_words.effects if flags.output else reason_words.effects_with_sides
    effects = _in_batches(partial(explain, model), model, new)
    if flags.output:
        shares = _shares(model, ["probability", "effect", "base"])
        write_csv(_with_labels(effects, new), flags.output, shares)
    else:
        show(*reason_words.as_blocks(effects, new.index, model))


def _in_batches(
    answer: Callable[[pd.DataFrame], pd.DataFrame], model: CaseModel, new: pd.DataFrame
) -> pd.DataFrame:
    """Return `answer`'s lines for all the new rows, with a progress bar.

    IDs may repeat or be blank, so `answer` gets the rows labelled by their positions.
    """
    inputs.warn_of_odd_columns(model, new)
    by_position = new.reset_index(drop=True)
    parts = []
    with silence_table_warnings(), working("Searching", len(new)) as bar:
        for start in range(0, len(new), _BATCH):
            batch = by_position.iloc[start : start + _BATCH]
            parts.append(answer(batch))
            bar.update(len(batch))
    return pd.concat(parts, ignore_index=True)


def _shares(model: CaseModel, columns: Iterable[str]) -> list[str]:
    """Return the columns to round. Amounts may be of any size, so a regressor has none."""
    return [] if is_regressor(model) else list(columns)


def _with_labels(lines: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Turn the positions in the column ``row`` back into the rows' IDs."""
    return lines.assign(row=new.index[lines["row"].to_numpy(int)])


def _note_skipped_rows(row_numbers: pd.Index) -> None:
    """Without IDs, lines go by their place, so say where the output and the file part ways."""
    skipped = np.setdiff1d(np.arange(row_numbers[0], row_numbers[-1]), row_numbers)
    if len(skipped):
        say(f"The output has no line for {list_rows(skipped)}. Give --id to match lines with rows.")
