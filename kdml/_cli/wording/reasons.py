"""Why a model gave its answer: each column's effect."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from kdml._cases.base import CaseModel, fitted_parts
from kdml._cases.explain.why import effects_of_vote
from kdml._cases.model.cells import amount_in_words
from kdml._cli.wording import answers
from kdml._cli.wording.values import cell_text, change_in_words, row_name

_COLUMNS_SHOWN = 8  # the strongest; the others are added up on one line
_RIVALS = 3  # the likeliest other classes, among which one is sought that a column favours
_OTHER_CLASSES = "other classes"


class Reason(NamedTuple):
    """One column's effect on one answer, as text, and its signed `size`."""

    column: str
    value: str
    effect: str
    favours: str
    size: float


def effects(model: CaseModel, new: pd.DataFrame) -> pd.DataFrame:
    """Return the lines of `why`, each with its row's answer."""
    return model.why(new).join(answers.brief(model, new), on="row")


def effects_with_sides(model: CaseModel, new: pd.DataFrame) -> pd.DataFrame:
    """Return `effects` with the outcome that each line ``favours``. No two rows share a label."""
    lines = effects(model, new)
    is_up = lines["effect"] >= 0
    if not is_classifier(model):
        return lines.assign(favours=np.where(is_up, "a higher amount", "a lower amount"))
    rivals = _favoured_rivals(model, new, lines)
    return lines.assign(favours=np.where(is_up, lines["prediction"].map(str), rivals))


def _favoured_rivals(model: CaseModel, new: pd.DataFrame, lines: pd.DataFrame) -> np.ndarray:
    """Return, for each line, the class besides the predicted one that its column helps most."""
    names = np.array([*map(str, model.classes_), _OTHER_CLASSES], dtype=object)
    predicted = pd.Index(model.classes_).get_indexer(lines["prediction"])
    if len(model.classes_) == 2:
        return names[1 - predicted]
    rows = new.index.get_indexer(lines["row"])
    columns = pd.Index(model.schema_.names).get_indexer(lines["column"])
    shares = model.predict_proba(new)
    shares[rows, predicted] = -1
    rivals = np.argsort(-shares, axis=1, kind="stable")[:, :-1][:, :_RIVALS]
    table = model.schema_.encode(new)
    gains = np.array([effects_of_vote(fitted_parts(model), table, each) for each in rivals.T])
    gains = gains[:, rows, columns]  # (n_rivals, n_lines)
    return names[np.where(gains.max(axis=0) > 0, rivals[rows, gains.argmax(axis=0)], -1)]


def by_row(lines: pd.DataFrame) -> dict[int, list[dict[Any, Any]]]:
    """Return each ``row``'s lines as dicts, which are far quicker than a DataFrame for each."""
    grouped = defaultdict(list)
    for line in lines.to_dict("records"):
        grouped[line["row"]].append(line)
    return grouped


def strongest(lines: list[dict[Any, Any]], model: CaseModel) -> list[Reason]:
    """Return the reasons in one row's `effects_with_sides`, with the weak ones added up."""
    in_words = "{:+z.1%}".format if is_classifier(model) else change_in_words

    def reason(column: str, value: str, size: float, favours: str) -> Reason:
        is_nothing = not set(in_words(size)) & set("123456789")
        return Reason(column, value, in_words(size), "" if is_nothing else favours, size)

    reasons = [
        reason(str(line["column"]), cell_text(line["value"]), line["effect"], line["favours"])
        for line in lines[:_COLUMNS_SHOWN]
    ]
    others = lines[_COLUMNS_SHOWN:]
    if others:
        total = sum(line["effect"] for line in others)
        sides = {line["favours"] for line in others if line["effect"] * total > 0}
        favours = sides.pop() if len(sides) == 1 else _OTHER_CLASSES
        reasons.append(reason(f"{len(others)} more", "", total, favours))
    return reasons


def starting_point(line: dict[Any, Any], model: CaseModel) -> str:
    """Say what one row's effects start from, given any line of `effects` for it."""
    if is_classifier(model):
        return (
            f"Over all past cases, the chance of {line['prediction']} is {line['base']:.1%}. "
            f"These effects take it to {line['probability']:.1%}."
        )
    return (
        f"Over all past cases, the mean amount is {amount_in_words(line['base'])}. "
        f"These effects take it to {amount_in_words(line['prediction'])}."
    )


def as_blocks(
    lines: pd.DataFrame, labels: pd.Index, model: CaseModel
) -> Iterator[str | pd.DataFrame]:
    """Yield `effects_with_sides` for a terminal. Its ``row`` is a position in `labels`."""
    for position, of_row in by_row(lines).items():
        if position > 0:
            yield ""
        yield f"{row_name(labels.name, labels[position])}: {answers.as_text(of_row[0])}"
        yield starting_point(of_row[0], model)
        yield pd.DataFrame(strongest(of_row, model)).drop(columns="size")
