"""The reviewer's page: for each new row the answer, how far to trust it, why, and the cases."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from sklearn.base import is_classifier

from kdml._cases.base import CaseModel
from kdml._cases.model.cells import amount_in_words
from kdml._cli.pages import render
from kdml._cli.wording import answers, reasons
from kdml._cli.wording.cases import Search
from kdml._cli.wording.reasons import Reason
from kdml._cli.wording.values import cell_text, row_name
from kdml._io import STYLE_KEY

DEFAULT_COVERAGE = 0.9
_N_CASES = 6  # as many as fit side by side on a page
_COLUMNS_COMPARED = 12  # those with the strongest effects; more would bury the answer


@dataclass(frozen=True)
class Review:
    """All that a page says of one row, as text.

    `cells` has a line for each column compared: its name, the row's value, and for each case its
    value and `explain`'s reading of it. `facts` has a line for each thing said of the cases.
    A bar runs to the right if its effect has the sign of `direction`.
    """

    name: str
    answer: str
    possible: str
    unusual_in: str
    p_value: float
    starting_point: str
    reasons: list[Reason]
    direction: int
    cases: list[str]
    facts: dict[str, list[str]]
    cells: list[tuple[str, str, list[tuple[str, str]]]]
    n_columns: int
    rest: str


def review_page(
    table_name: str, model: CaseModel, new: pd.DataFrame, coverage: float | None
) -> str:
    """Return the page for a saved model's answers on the rows `new`."""
    target = model.metadata_.get(STYLE_KEY, {}).get("target") or "answers"
    if coverage is None and model.calibration_ is not None:
        coverage = DEFAULT_COVERAGE
    reviews = dict(enumerate(review_rows(model, new, coverage), start=1))
    unusual = [number for number, review in reviews.items() if review.unusual_in]
    return render(
        "review.html",
        title=f"Predicted {target} for {table_name}",
        n_cases=len(model.casebook_),
        is_classifier=is_classifier(model),
        coverage=coverage,
        reviews=reviews,
        unusual=sorted(unusual, key=lambda number: reviews[number].p_value),
    )


def review_rows(model: CaseModel, new: pd.DataFrame, coverage: float | None) -> list[Review]:
    """Return the review of each row. Without a `coverage`, no range of answers is given."""
    rows = new.reset_index(drop=True)  # IDs may repeat or be blank
    possible = _possible_answers(model, rows, coverage)
    unusual = model.unusual(rows)
    marks = answers.marks(unusual)
    effects = reasons.by_row(reasons.effects_with_sides(model, rows))
    cases, parts = _for_and_against(model).run(model, rows)
    cases_by_row = reasons.by_row(cases)
    parts_by_row = reasons.by_row(parts[["row", "column", "case_value", "reading"]])
    reviews = []
    for position, (label, p_value) in enumerate(zip(new.index, unusual["p_value"], strict=True)):
        row_effects = effects[position]
        row_cases = cases_by_row[position]
        review = Review(
            name=row_name(new.index.name, label),
            answer=answers.as_text(row_effects[0]),
            possible=possible[position],
            unusual_in=marks[position],
            p_value=p_value,
            starting_point=reasons.starting_point(row_effects[0], model),
            reasons=reasons.strongest(row_effects, model),
            direction=_direction(row_effects[0]["prediction"], model),
            cases=[row_name(model.casebook_.labels.name, case["case"]) for case in row_cases],
            facts=_facts(row_cases, model),
            cells=_side_by_side(row_effects, parts_by_row[position]),
            n_columns=len(row_effects),
            rest=row_cases[0]["rest"],
        )
        reviews.append(review)
    return reviews


def _direction(prediction: Any, model: CaseModel) -> int:
    """Return -1 for the first of two classes, so that each class has one side on every card."""
    has_two_classes = is_classifier(model) and len(model.classes_) == 2
    return -1 if has_two_classes and prediction == model.classes_[0] else 1


def _for_and_against(model: CaseModel) -> Search:
    """Show the nearest cases of every side, unless there are too many classes for that."""
    n_sides = len(model.classes_) if is_classifier(model) else 2  # above and below the amount
    return Search(k=_N_CASES, per_class=_N_CASES // n_sides or None)


def _possible_answers(model: CaseModel, rows: pd.DataFrame, coverage: float | None) -> list[str]:
    """Say, for each row, which answers remain possible."""
    if coverage is None:
        return [""] * len(rows)
    if is_classifier(model):
        sets = answers.possible_classes(model, rows, coverage)
        return [" or ".join(names) or "uncertain" for names in sets]
    intervals = model.predict_interval(rows, coverage)
    return [f"{amount_in_words(low)} to {amount_in_words(high)}" for low, high in intervals]


def _facts(cases: list[dict[Any, Any]], model: CaseModel) -> dict[str, list[str]]:
    """Return `Review.facts`, from one row's lines of `similar`."""
    if is_classifier(model):
        facts = {"outcome": [str(case["outcome"]) for case in cases]}
    else:
        names = ("outcome", "adjusted")
        facts = {name: [amount_in_words(case[name]) for case in cases] for name in names}
    return facts | {"share of the vote": [f"{case['weight']:.1%}" for case in cases]}


def _side_by_side(
    effects: list[dict[Any, Any]], parts: list[dict[Any, Any]]
) -> list[tuple[str, str, list[tuple[str, str]]]]:
    """Return `Review.cells`, from one row's lines of `why` and of `explain`."""
    leading = effects[:_COLUMNS_COMPARED]
    theirs: dict[object, list[tuple[str, str]]] = {line["column"]: [] for line in leading}
    for part in parts:
        if part["column"] in theirs:
            theirs[part["column"]].append((cell_text(part["case_value"]), part["reading"]))
    return [(str(e["column"]), cell_text(e["value"]), theirs[e["column"]]) for e in leading]
