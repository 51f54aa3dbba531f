"""Find cases that nearly repeat another, as when one record was entered twice.

The learned distance ignores some columns, so it only proposes each case's candidates. A pair is
judged by its *difference*: a sum over the columns, to which each adds between 0 and 1.
"""

import numpy as np
import pandas as pd

from kdml._cases.model.casebook import Casebook
from kdml._table import Schema, list_values
from kdml._table.checks import looks_like_id

_MAX_SHARE = 0.3  # duplicates differ by under this share of what a case and its nearest usually do
_LISTED_BY_CHANCE = 0.5  # about this many cases of a table may be listed though they are distinct


def find_duplicates(schema: Schema, casebook: Casebook, candidates: np.ndarray) -> pd.DataFrame:
    """List each case that nearly repeats an earlier one.

    Parameters
    ----------
    schema : Schema
    casebook : Casebook
    candidates : ndarray of shape (n_cases, k)
        The positions of the other cases that are nearest to each.

    Returns
    -------
    DataFrame with a line for each such case
        ``case`` and ``other`` are positions, ``score`` is 1 for an exact copy, and ``evidence``
        says in words how the two differ.
    """
    n_cases = len(casebook)
    all_columns = range(len(schema.columns))
    # A row that is entered again gets a new ID, so IDs are left out of the difference.
    compared = [d for d in all_columns if not looks_like_id(len(schema.columns[d].levels), n_cases)]
    each_case = np.arange(n_cases)[:, None]
    differences = np.zeros(candidates.shape)
    for d in compared or all_columns:
        differences += _cell_differences(schema, casebook, d, each_case, candidates)
    usual, limit = _usual_difference_and_limit(differences)

    # The later case of a pair is listed, whichever of the two has the other as a candidate.
    first, place = np.nonzero(differences <= limit)
    second = candidates[first, place]
    pairs = pd.DataFrame(
        {
            "case": np.maximum(first, second),
            "other": np.minimum(first, second),
            "score": 1 - differences[first, place] / usual,
        }
    )
    best_first = pairs.sort_values(["score", "other"], ascending=[False, True])
    pairs = best_first.drop_duplicates("case").sort_values("case")
    evidence = _evidence(schema, casebook, pairs["case"].to_numpy(), pairs["other"].to_numpy())
    return pairs.assign(evidence=evidence)


def _cell_differences(
    schema: Schema, casebook: Casebook, d: int, cases: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Compare column d at two arrays of positions, which are broadcast together.

    Equal cells give 0. Two levels, a gap beside a value, or numbers that are an interquartile range
    or more apart give 1.
    """
    a = casebook.table[cases, d]
    b = casebook.table[others, d]
    is_equal = (a == b) | (np.isnan(a) & np.isnan(b))
    lower_quartile, upper_quartile = casebook.sampled_columns[d].quantile([0.25, 0.75])
    spread = upper_quartile - lower_quartile
    if schema.columns[d].kind == "category" or not spread > 0:
        return 1.0 - is_equal
    return np.where(is_equal, 0, np.fmin(np.abs(a - b) / spread, 1))


def _usual_difference_and_limit(differences: np.ndarray) -> tuple[float, float]:
    """Return how much a case usually differs from its nearest, and the most that duplicates may.

    `differences` has the shape (n_cases, k). In a table of few columns, some distinct cases are
    very near by chance, so the limit must depend on the table. Half of the cases are nearer to
    another than the median, and a quarter are nearer than the lower quartile. We take each further
    step by that ratio to halve their number again, and step until almost none is left.
    """
    least = np.where(differences > 0, differences, np.inf).min(axis=1)
    least = least[np.isfinite(least)]
    if not len(least):  # every candidate is an exact copy
        return 1.0, 0.0
    lower_quartile, median = np.quantile(least, [0.25, 0.5])
    n_halvings = np.log2(len(least) / 2 / _LISTED_BY_CHANCE)
    share = min((lower_quartile / median) ** n_halvings, _MAX_SHARE)
    return median, share * median


def _evidence(
    schema: Schema, casebook: Casebook, cases: np.ndarray, others: np.ndarray
) -> list[str]:
    """Say in which columns each of `cases` (n_pairs,) differs from its one of `others`."""
    names = np.array(schema.names, dtype=object)
    by_column = [_cell_differences(schema, casebook, d, cases, others) for d in range(len(names))]
    sentences = []
    for case, other, differs in zip(cases, others, np.column_stack(by_column) > 0, strict=True):
        cells = "the same cells"
        if differs.any():
            cells = f"differs only in {list_values(names[differs])}"
        is_same = casebook.outcomes[case] == casebook.outcomes[other]
        sentences.append(f"{cells}, with {'the same' if is_same else 'another'} outcome")
    return sentences
