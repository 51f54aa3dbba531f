"""The reviewer's page: for each new row the answer, how far to trust it, why, and the cases."""

from dataclasses import dataclass

import pandas as pd
from sklearn.base import is_classifier

from kdml._cases.base import CaseModel
from kdml._cases.model.cells import amount_in_words
from kdml._cli.pages import render
from kdml._cli.wording import answers, reasons
from kdml._cli.wording.cases import Search
from kdml._cli.wording.values import cell_text, row_name
from kdml._io import STYLE_KEY

DEFAULT_COVERAGE = 0.9
_N_CASES = 6  # as many as fit side by side on a page
_COLUMNS_COMPARED = 12  # those with the strongest effects; more would bury the answer


@dataclass(frozen=True)
class Review:
    """All that a page says of one row, as text.

    `cells` has a line for each column compared: its name, the row's value, and for each case its
    value and `explain`'s reading of it.
    """

    name: str
    answer: str
    possible: str
    unusual_in: str
    p_value: float
    starting_point: str
    reasons: pd.DataFrame
    cases: pd.DataFrame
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
    return render(
        "review.html",
        title=f"Predicted {target} for {table_name}",
        n_cases=len(model.casebook_),
        is_classifier=is_classifier(model),
        coverage=coverage,
        reviews=review_rows(model, new, coverage),
    )


def review_rows(model: CaseModel, new: pd.DataFrame, coverage: float | None) -> list[Review]:
    """Return the review of each row. Without a `coverage`, no range of answers is given."""
    rows = new.reset_index(drop=True)  # IDs may repeat or be blank
    possible = _possible_answers(model, rows, coverage)
    unusual = model.unusual(rows)
    marks = answers.marks(unusual)
    effects = reasons.effects(model, rows).groupby("row")
    cases, parts = _for_and_against(model).run(model, rows)
    cases_by_row = cases.groupby("row")
    parts_by_row = parts.groupby("row")
    reviews = []
    for position, label in enumerate(new.index):
        row_effects = effects.get_group(position)
        row_cases = cases_by_row.get_group(position)
        review = Review(
            name=row_name(new.index.name, label),
            answer=answers.as_text(row_effects.iloc[0]),
            possible=possible[position],
            unusual_in=marks[position],
            p_value=unusual["p_value"].iloc[position],
            starting_point=reasons.starting_point(row_effects.iloc[0], model),
            reasons=reasons.strongest(row_effects, model),
            cases=_case_headings(row_cases, model),
            cells=_side_by_side(row_effects, parts_by_row.get_group(position)),
            n_columns=len(row_effects),
            rest=row_cases["rest"].iloc[0],
        )
        reviews.append(review)
    return reviews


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


def _case_headings(cases: pd.DataFrame, model: CaseModel) -> pd.DataFrame:
    """Return a line of facts for each case, indexed by its name."""
    if is_classifier(model):
        facts = {"outcome": cases["outcome"].map(str)}
    else:
        facts = {name: cases[name].map(amount_in_words) for name in ("outcome", "adjusted")}
    facts["share of the vote"] = cases["weight"].map("{:.1%}".format)
    names = [row_name(model.casebook_.labels.name, case) for case in cases["case"]]
    return pd.DataFrame(facts).set_axis(names)


def _side_by_side(
    effects: pd.DataFrame, parts: pd.DataFrame
) -> list[tuple[str, str, list[tuple[str, str]]]]:
    """Return `Review.cells`, from one row's lines of `why` and of `explain`."""
    theirs: dict[object, list[tuple[str, str]]] = {name: [] for name in effects["column"]}
    for part in parts.itertuples():
        theirs[part.column].append((cell_text(part.case_value), part.reading))
    leading = effects.head(_COLUMNS_COMPARED).itertuples()
    return [(str(line.column), cell_text(line.value), theirs[line.column]) for line in leading]
