"""The report on a table: how well its target can be predicted, and from what."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from kdml._cases.base import CaseModel
from kdml._cases.evaluate.charts import plot_calibration, plot_error_by_share
from kdml._cases.evaluate.evaluation import Assessment
from kdml._cases.model.cells import amount_in_words
from kdml._cli.pages import picture, render
from kdml._cli.review import review_rows
from kdml._cli.wording import scores as score_words
from kdml._cli.wording.values import cell_text, change_in_words

# How much a page shows before it becomes too long to read.
_N_EXAMPLES = 3
_N_CURVES = 6
_MOST_LEVELS_DRAWN = 20
_ROWS_TO_LEARN_FROM = 2  # a class must keep this many after it gives up an example
_MAP_INCHES = (7.5, 5.5)
_CHART_INCHES = (4.4, 3.4)
_INCHES_PER_LEVEL = 0.22


def choose_examples(y: pd.Series, task: str) -> np.ndarray:
    """Return a mask of a few random rows: one from each commonest class, or band of amounts."""
    if task == "amounts":
        y = (y.rank(method="first") - 1) * _N_EXAMPLES // len(y)
    random = np.random.RandomState(0)
    sizes = y.value_counts().sort_index()
    is_example = np.zeros(len(y), dtype=bool)
    for label in sizes[sizes > _ROWS_TO_LEARN_FROM].nlargest(_N_EXAMPLES).index:
        is_example[random.choice(np.flatnonzero(y == label))] = True
    return is_example


def table_page(
    table_name: str,
    y: pd.Series,
    assessment: Assessment,
    model: CaseModel,
    examples: pd.DataFrame,
    truth: pd.Series,
    coverage: float,
) -> str:
    """Return the page.

    Parameters
    ----------
    table_name : str
    y : Series of shape (n_rows,)
        The whole table's target.
    assessment : Assessment
        The cross-validation.
    model : CaseModel
        Fitted on all rows but the examples.
    examples : DataFrame of shape (n_examples, n_columns)
    truth : Series of shape (n_examples,)
        The examples' targets.
    coverage : float
        How often the examples' ranges of answers should hold the truth.
    """
    scores = assessment.scores
    of_classes = is_classifier(model)
    importance = model.column_importance()
    has_examples = len(examples) > 0
    reviews = review_rows(model, examples, coverage) if has_examples else []
    draw_map = partial(model.plot_map, examples if has_examples else None)
    return render(
        "table_report.html",
        title=f"Predicting {y.name} in {table_name}",
        is_classifier=of_classes,
        headline=score_words.headline(scores),
        method=score_words.method(scores, y),
        error=scores["error" if of_classes else "rmse"],
        errors=score_words.errors(scores),
        recall_note=score_words.RECALL,
        recall=score_words.recall(scores, y) if of_classes else None,
        calibration=picture(partial(plot_calibration, assessment), *_CHART_INCHES),
        error_by_share=picture(partial(plot_error_by_share, assessment), *_CHART_INCHES),
        map_picture=picture(draw_map, *_MAP_INCHES),
        importance=importance["importance"],
        importance_table=_importance_table(importance, of_classes),
        curves=_curves(model, importance.index),
        coverage=coverage,
        examples=list(zip(reviews, map(cell_text, truth), strict=True)),
    )


def _importance_table(importance: pd.DataFrame, of_classes: bool) -> pd.DataFrame:
    score_text = "{:z.3f}".format if of_classes else amount_in_words
    rise_text = "{:+z.1%}".format if of_classes else change_in_words
    table = {
        "column": importance.index.map(str),
        "importance": importance["importance"].map(score_text),
        "standard error": importance["sd"].map(score_text),
        "rise in error": importance["error_rise"].map(rise_text),
    }
    return pd.DataFrame(table)


def _curves(model: CaseModel, ranked_names: pd.Index) -> dict[object, str]:
    """Return a picture for each of the leading columns that is not constant."""
    columns = {column.name: column for column in model.schema_.columns}
    varying = [name for name in ranked_names if columns[name].low < columns[name].high]
    pictures = {}
    for name in varying[:_N_CURVES]:
        n_levels = min(len(columns[name].levels), _MOST_LEVELS_DRAWN)
        height = max(2.8, 0.8 + _INCHES_PER_LEVEL * n_levels)
        pictures[name] = picture(partial(model.plot_column, name), width=3.7, height=height)
    return pictures
