"""Why a model gave its answer: each column's effect."""

from collections.abc import Iterator

import pandas as pd
from sklearn.base import is_classifier

from kdml._cases.base import CaseModel
from kdml._cases.model.cells import amount_in_words
from kdml._cli.wording import answers
from kdml._cli.wording.values import cell_text, change_in_words, row_name

_COLUMNS_SHOWN = 8  # the strongest; the others are added up on one line


def effects(model: CaseModel, new: pd.DataFrame) -> pd.DataFrame:
    """Return the lines of `why`, each with its row's answer."""
    return model.why(new).join(answers.brief(model, new), on="row")


def strongest(lines: pd.DataFrame, model: CaseModel) -> pd.DataFrame:
    """Return one row's ``column``, ``value``, ``effect`` as text, and the effect's ``size``."""
    leading = lines.head(_COLUMNS_SHOWN)
    table = pd.DataFrame(
        {
            "column": [str(name) for name in leading["column"]],
            "value": [cell_text(value) for value in leading["value"]],
            "size": leading["effect"].to_numpy(),
        }
    )
    others = lines["effect"].iloc[_COLUMNS_SHOWN:]
    if len(others):
        table.loc[len(table)] = [f"{len(others)} more", "", others.sum()]
    if is_classifier(model):
        return table.assign(effect=[f"{size:+z.1%}" for size in table["size"]])
    return table.assign(effect=[change_in_words(size) for size in table["size"]])


def starting_point(line: pd.Series, model: CaseModel) -> str:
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
    """Yield the result of `effects` for a terminal. Its ``row`` is a position in `labels`."""
    for position, of_row in lines.groupby("row"):
        if position > 0:
            yield ""
        first = of_row.iloc[0]
        yield f"{row_name(labels.name, labels[position])}: {answers.as_text(first)}"
        yield starting_point(first, model)
        yield strongest(of_row, model).drop(columns="size")
