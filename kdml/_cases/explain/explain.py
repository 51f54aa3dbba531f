"""Which columns bring a new row and a case together, or keep them apart."""

import numpy as np
import pandas as pd

from kdml._cases.explain.search import Found, Selection, find_cases
from kdml._cases.explain.similar import pair_lines
from kdml._cases.model.casebook import Casebook
from kdml._cases.model.cells import NewRows, decode_cells
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.space import Space
from kdml._table import Schema

_NOTABLE_PULL = 0.25  # a pull under this share of an average column's `usual` reads as neutral
_CLOSE_SPREAD = 0.25  # close numbers differ by at most this share of the interquartile range,
_CLOSE_SIZE = 0.15  # and by at most this share of the larger one


def explain(fitted: Fitted, new: NewRows, selection: Selection) -> pd.DataFrame:
    """Return the lines that `CaseModel.explain` describes."""
    space = fitted.space
    casebook = fitted.casebook
    schema = space.schema
    found = find_cases(fitted, new.table, selection)

    # The arrays below have the shape (n_pairs, n_columns).
    ours = new.table[found.rows]
    theirs = casebook.table[found.cases]
    alone, usual = _distances_by_column(space, casebook, new.table, found)
    alone[ours == theirs] = 0  # exactly, whatever the rounding
    # The squared distance also has cross terms, of either sign. Sharing it out in proportion to
    # `alone` keeps every part from being negative.
    total = alone.sum(axis=1, keepdims=True)
    part = np.square(found.distances)[:, None] * alone / np.where(total > 0, total, 1)
    pull = usual - alone

    notable = _NOTABLE_PULL * usual.mean(axis=1, keepdims=True)
    is_unknown = new.is_unknown(schema)[found.rows] | np.isnan(theirs)
    is_close = (pull > notable) & _are_close(schema, casebook, ours, theirs)
    is_apart = pull < -notable
    reading = np.select([is_unknown, is_close, is_apart], ["unknown", "close", "apart"], "neutral")

    fields = {
        "column": np.broadcast_to(np.array(schema.names, dtype=object), part.shape),
        "value": new.cells(schema)[found.rows],
        "case_value": decode_cells(schema, theirs),
        "part": part,
        "alone": alone,
        "usual": usual,
        "pull": pull,
        "reading": reading,
    }
    if space.trend is not None:
        changes = fitted.terms(new.table)[found.rows] - space.trend.by_column(theirs)
        fields["adjustment"] = space.trend.split(casebook.outcomes[found.cases], changes)

    strongest_first = np.argsort(-np.abs(pull).astype(np.float32), axis=1, kind="stable")
    pairs = pair_lines(new, found, casebook)
    lines = pairs.loc[pairs.index.repeat(len(schema.names))].reset_index(drop=True)
    for name, field in fields.items():
        ordered = np.take_along_axis(field, strongest_first, axis=1).ravel()
        lines[name] = pd.Series(ordered, dtype=object if "value" in name else None)
    return lines


def _are_close(schema: Schema, casebook: Casebook, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Tell which encoded cells (n_pairs, n_columns) a person would call close.

    The model alone cannot say, since it may treat all large debts alike, or two levels that have
    the same outcomes. So levels must be equal, and other values near for their column and size.
    """
    past = casebook.sampled_columns
    interquartile_range = (past.quantile(0.75) - past.quantile(0.25)).to_numpy()
    difference = np.abs(a - b)
    is_near = difference <= _CLOSE_SPREAD * interquartile_range
    # Size means nothing for a date, or in a column that crosses zero.
    is_date = np.array([column.kind == "date" for column in schema.columns])
    has_size = ~is_date & (past.min().to_numpy() >= 0)
    is_near &= ~has_size | (difference <= _CLOSE_SIZE * np.maximum(np.abs(a), np.abs(b)))
    has_levels = np.array([bool(column.levels) for column in schema.columns])
    return (a == b) | (is_near & ~has_levels)


def _distances_by_column(
    space: Space, casebook: Casebook, table: np.ndarray, found: Found
) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared distance that each column would make if no other differed.

    Parameters
    ----------
    space : Space
    casebook : Casebook
    table : ndarray of shape (n_rows, n_columns)
        The encoded new rows.
    found : Found
        The pairs of those rows and their cases.

    Returns
    -------
    alone : ndarray of shape (n_pairs, n_columns)
        From each pair's row to its case.
    usual : ndarray of shape (n_pairs, n_columns)
        From each pair's row to the cases at large, on average.
    """
    distinct_cases, case_places = np.unique(found.cases, return_inverse=True)
    new_features = space.features(table)
    case_features = space.features(casebook.table[distinct_cases])
    sample_features = space.features(casebook.table[casebook.sample()])
    alone = np.empty((len(found.cases), table.shape[1]))
    usual = np.empty(table.shape)
    for d in range(table.shape[1]):
        own = space.feature_columns == d
        R = np.linalg.qr(space.components[:, own]).R  # the same lengths, in fewer dimensions
        new = new_features[:, own] @ R.T
        near = case_features[:, own] @ R.T
        sample = sample_features[:, own] @ R.T
        alone[:, d] = np.square(new[found.rows] - near[case_places]).sum(axis=1)
        to_centre = np.square(new - sample.mean(axis=0)).sum(axis=1)
        usual[:, d] = to_centre + sample.var(axis=0).sum()
    return alone, usual[found.rows]
