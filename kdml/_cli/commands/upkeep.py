"""``kdml add``, ``remove``, ``audit`` and ``info``: look after a saved model's cases."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from pandas.api.types import is_integer_dtype

from kdml._cases.base import CaseModel
from kdml._cli import inputs
from kdml._cli.messages import say, working
from kdml._cli.output import show, write_csv
from kdml._cli.wording import model as model_words
from kdml._core.files import sole_writer
from kdml._io import ROW
from kdml._table.spelling import as_text
from kdml._table.wording import quote


def add(flags: Namespace) -> None:
    with _editing(flags) as model:
        X, y = inputs.new_cases(flags, model)
        expansion = model.space_.expansion
        if inputs.are_row_numbers(X.index):
            _add_numbered(model, X, y)
        else:
            labels = _spelt_like(model.casebook_.labels, X.index)
            model.add(X.set_axis(labels), y.set_axis(labels))
    if model.space_.expansion is not expansion:
        say("The cases had outgrown the distance, so it was learned again from them all.")
    say(f"Added {_count(len(X))}. {flags.model} now holds {_count(len(model.casebook_))}.")


def remove(flags: Namespace) -> None:
    with _editing(flags) as model:
        model.remove(_as_labels(flags.labels, model.casebook_.labels))
    say(
        f"Removed {_count(len(flags.labels))}. {flags.model} now holds "
        f"{_count(len(model.casebook_))}. Until you fit again, the distance is still the one that "
        "was learned with the removed rows."
    )


def audit(flags: Namespace) -> None:
    model = inputs.saved_model(flags)
    with working("Checking the cases"):
        findings = model.audit()
    if flags.output:
        write_csv(findings, flags.output, shares=["score"])
    else:
        show(*model_words.findings(findings, model.casebook_.labels.name))


def info(flags: Namespace) -> None:
    model = inputs.saved_model(flags)
    show(*model_words.facts(model), "", model_words.outcomes(model), "", model_words.columns(model))


@contextmanager
def _editing(flags: Namespace) -> Iterator[CaseModel]:
    """Yield the saved model, and write it back if the block ends without error.

    Anything else that writes the file waits until then, or its change would be undone.
    """
    path = Path(flags.model).expanduser().resolve(strict=True)
    with sole_writer(path):
        model = inputs.saved_model(flags)
        yield model
        with working("Saving"):
            model.save(path)


def _add_numbered(model: CaseModel, X: pd.DataFrame, y: pd.Series) -> None:
    """Add rows that have no ID. Their numbers in the file would clash with the cases' own."""
    id_name = model.casebook_.labels.name
    if id_name not in (None, ROW):
        raise ValueError(f"The cases go by {quote(id_name)}. Give --id, the new rows' labels.")
    model.add(X.to_dict("series"), y)  # without an index, they continue the cases' numbers
    numbers = model.casebook_.labels[-len(X) :]
    say(f"The new rows have no ID, so they are numbered {numbers[0]} to {numbers[-1]}.")


def _spelt_like(present: pd.Index, ids: pd.Index) -> pd.Index:
    """Return IDs, which a file gives as text, as numbers if the model's own are numbers."""
    if is_integer_dtype(present) and all(_is_whole_number(as_text(label)) for label in ids):
        return ids.astype("int64")
    return ids


def _is_whole_number(text: str) -> bool:
    return text.isdecimal() and text == str(int(text))  # "007" is a code, and not the number 7


def _as_labels(words: list[str], present: pd.Index) -> list[object]:
    """Return the labels that are written as these words. The model refuses any other word."""
    labels = {as_text(label): label for label in present}
    return [labels.get(word, word) for word in words]


def _count(n_cases: int) -> str:
    return "1 case" if n_cases == 1 else f"{n_cases:,} cases"
