"""The cases behind an answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kdml._cases.base import CaseModel
from kdml._cases.model.cells import amount_in_words
from kdml._cli.wording import answers
from kdml._cli.wording.values import cell_text, percent_rounded_down, row_name

_READINGS = ("close", "apart")
_COLUMNS_NAMED = 3  # for each case and reading; more would not fit on a line
_RELEASED_COLUMNS = (
    *("row", "prediction", "probability", "rank", "case", "outcome"),
    *("weight", "distance", "closer_than", "close", "apart"),
)


@dataclass(frozen=True)
class Search:
    """Which cases to show, and which of their columns: the arguments of `similar`."""

    k: int = 5
    per_class: int | None = None
    same: Sequence[object] = ()
    where: str | None = None
    columns: Sequence[object] = ()

    def run(self, model: CaseModel, new: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the lines of `similar` and of `explain`, whose ``line`` points into the first."""
        filters: dict[str, Any] = {
            "same": list(self.same),
            "where": self.where,
            "per_class": self.per_class,
        }
        cases = model.similar(new, self.k, columns=list(self.columns), **filters)
        parts = model.explain(new, self.k, **filters)
        parts["line"] = np.arange(len(parts)) // model.n_features_in_
        return cases, parts


def nearest_cases(model: CaseModel, new: pd.DataFrame, search: Search) -> pd.DataFrame:
    """Return `similar`'s lines, with each row's answer and the columns that tell the most."""
    cases, parts = search.run(model, new)
    answer = answers.brief(model, new).loc[cases["row"]].reset_index(drop=True)
    for reading in _READINGS:
        answer[reading] = _name_columns(parts[parts["reading"] == reading], len(cases))
    lines = cases.join(answer, lsuffix=" of case")  # a user's column may be called "close"
    first = [name for name in _RELEASED_COLUMNS if name in lines]
    return lines[[*first, *lines.columns.drop(first)]]


def _name_columns(parts: pd.DataFrame, n_lines: int) -> list[str]:
    """Return "age 31 vs 33, town York" for each line of `similar`, from those of `explain`."""
    phrases: list[list[str]] = [[] for _ in range(n_lines)]
    for part in parts.groupby("line").head(_COLUMNS_NAMED).itertuples():
        ours = cell_text(part.value)
        theirs = cell_text(part.case_value)
        values = ours if ours == theirs else f"{ours} vs {theirs}"
        phrases[part.line].append(f"{part.column} {values}")
    return [", ".join(line) for line in phrases]


def as_lines(
    cases: pd.DataFrame, labels: pd.Index, case_index_name: object, columns: Sequence[object]
) -> Iterator[str]:
    """Yield the result of `nearest_cases` as text. Its ``row`` is a position in `labels`."""
    for place, (position, lines) in enumerate(cases.groupby("row")):
        if place > 0:
            yield ""
        first = lines.iloc[0]
        yield f"{row_name(labels.name, labels[position])}: {answers.as_text(first)}"
        for _, line in lines.iterrows():
            yield from _one_case(line, case_index_name, columns)
        yield f"  {first['rest']}"


def _one_case(line: pd.Series, index_name: object, columns: Sequence[object]) -> Iterator[str]:
    outcome = line["outcome"]
    if "probability" not in line:
        outcome = f"{amount_in_words(outcome)}, adjusted to {amount_in_words(line['adjusted'])}"
    yield (
        f"  {line['rank']}. {row_name(index_name, line['case'])}: {outcome}, "
        f"{line['weight']:.1%} of the vote, "
        f"closer than {percent_rounded_down(line['closer_than'])} of pairs"
    )
    if columns:
        values = line.iloc[-len(columns) :]
        pairs = zip(columns, values, strict=True)
        yield "       " + ", ".join(f"{name} {cell_text(value)}" for name, value in pairs)
    for reading in _READINGS:
        if line[reading]:
            yield f"       {reading}: {line[reading]}"
