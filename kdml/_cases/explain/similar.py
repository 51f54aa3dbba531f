"""The cases nearest to new rows, and how the rest voted (``docs/explanations.md``)."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from kdml._cases.explain.search import Found, Selection, column_positions, find_cases
from kdml._cases.model.casebook import Casebook
from kdml._cases.model.cells import NewRows, amount_in_words, share_in_words
from kdml._cases.model.fitted import Fitted

_CLASSES_NAMED = 3  # in the words for the rest of the vote


def similar(fitted: Fitted, new: NewRows, selection: Selection, columns: Any) -> pd.DataFrame:
    """Return the lines that `CaseModel.similar` describes."""
    casebook = fitted.casebook
    schema = fitted.space.schema
    shown_columns = column_positions(schema, columns)
    found = find_cases(fitted, new.table, selection)
    trend = fitted.space.trend
    # What the cases that are not shown would answer by themselves.
    rest = found.rest_votes / np.where(found.rest_weight > 0, found.rest_weight, 1)[:, None]

    lines = pair_lines(new, found, casebook)
    lines["outcome"] = casebook.named(casebook.outcomes[found.cases])
    if trend is not None:
        at_rows = fitted.terms(new.table).sum(axis=1)
        residuals = casebook.outcome_matrix[found.cases, 0]
        lines["adjusted"] = trend.restore(residuals, at_rows[found.rows])
        rest = trend.restore(rest, at_rows[:, None])
    lines["weight"] = found.weights
    lines["distance"] = found.distances
    lines["closer_than"] = _share_of_pairs_farther(found.distances, casebook)
    lines["rest"] = _rest_in_words(found, casebook, rest)[found.rows]
    for d in dict.fromkeys(shown_columns):
        column = schema.columns[d]
        name = f"case_{column.name}" if column.name in lines else column.name
        lines[name] = column.decode(casebook.table[found.cases, d])
    return lines


def pair_lines(new: NewRows, found: Found, casebook: Casebook) -> pd.DataFrame:
    """Return the ``row``, ``rank`` and ``case`` of each pair."""
    lines = {
        "row": new.labels[found.rows],
        "rank": found.ranks,
        "case": casebook.labels[found.cases].to_flat_index(),
    }
    return pd.DataFrame(lines).infer_objects()


def _share_of_pairs_farther(distances: np.ndarray, casebook: Casebook) -> np.ndarray:
    """Return the share of pairs of cases that lie farther apart than each of `distances`."""
    pairs = np.sort(pdist(casebook.vectors[casebook.sample()]))
    with_rounding = distances * (1 + 1e-9) + 1e-12 * pairs[-1]  # an equal pair is not farther
    return 1 - np.searchsorted(pairs, with_rounding, "right") / len(pairs)


def _rest_in_words(found: Found, casebook: Casebook, answers: np.ndarray) -> np.ndarray:
    """Say how the cases not shown voted, given their own `answers` (n_rows, n_outcomes)."""
    n_others = len(casebook) - np.bincount(found.rows, minlength=len(answers))
    sentences = []
    for row, weight in enumerate(found.rest_weight):
        if weight == 0:
            sentences.append("no other case has a vote")
            continue
        votes = answers[row]
        if casebook.classes is None:
            verdict = f"mean {amount_in_words(votes[0])}"
        else:
            leading = np.argsort(-votes, kind="stable")[:_CLASSES_NAMED]
            verdict = ", ".join(
                f"{casebook.classes[code]} {share_in_words(votes[code])}" for code in leading
            )
        others = "1 other holds" if n_others[row] == 1 else f"{n_others[row]:,} others hold"
        sentences.append(f"{others} {share_in_words(weight)} of the vote: {verdict}")
    return np.array(sentences, dtype=object)
