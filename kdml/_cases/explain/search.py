"""Find the cases to show for new rows. What is shown never changes how the cases vote."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pandas.api import types

from kdml._cases.explain.where import matching_cases, refuse_left_out
from kdml._cases.model.casebook import Casebook
from kdml._cases.model.fitted import Fitted
from kdml._core.parameters import check_number
from kdml._table import Schema
from kdml.paper.metric import distance_blocks


@dataclass(frozen=True)
class Selection:
    """Which cases to show. The fields are the arguments of `CaseModel.similar`."""

    k: int
    same: Any = None
    where: str | None = None
    per_class: int | None = None


class Found(NamedTuple):
    """Pairs of a new row and a case, by row and then from the nearest case."""

    rows: np.ndarray  # (n_pairs,) positions among the new rows
    cases: np.ndarray  # (n_pairs,) positions in the casebook
    weights: np.ndarray  # (n_pairs,) shares of the whole vote
    distances: np.ndarray  # (n_pairs,)
    rest_weight: np.ndarray  # (n_rows,) the share of the vote that is not shown
    rest_votes: np.ndarray  # (n_rows, n_outcomes) its part of ``weights @ outcome_matrix``

    @property
    def ranks(self) -> np.ndarray:
        """Each pair's place among its row's, counting from 1."""
        return np.arange(len(self.rows)) - np.searchsorted(self.rows, self.rows) + 1


def find_cases(fitted: Fitted, table: np.ndarray, selection: Selection) -> Found:
    """Return the nearest cases of encoded rows. Equally near ones come in the casebook's order."""
    casebook = fitted.casebook
    schema = fitted.space.schema
    check_number("k", selection.k, 1, whole=True)
    is_by_class = selection.per_class is not None and selection.per_class is not False
    k = selection.k
    if is_by_class and selection.per_class is not True:
        check_number("per_class", selection.per_class, 1, whole=True)
        k = selection.per_class or k
    same = column_positions(schema, selection.same)
    passes = np.ones(len(casebook), bool)
    if selection.where is not None:
        passes = matching_cases(selection.where, schema, casebook)

    blocks = []
    for block, D2 in distance_blocks(fitted.space.embed(table), casebook.vectors):
        W = fitted.vote.weights(D2, casebook)
        # The cases are sorted by these keys, and an infinite one hides its case. They are in single
        # precision, so that rounding errors do not order equal distances.
        keys = np.where(passes, D2.astype(np.float32), np.inf)
        for d in same:  # a gap equals nothing, and neither does an unseen level
            keys[table[block, d, None] != casebook.table[:, d]] = np.inf
        if is_by_class:
            sides = _by_outcome(keys, W, casebook)
            rows, cases = np.hstack([_smallest(part, members, k) for part, members in sides])
        else:
            rows, cases = _smallest(keys, np.arange(len(casebook)), k)
        order = np.lexsort((cases, keys[rows, cases], rows))
        rows = rows[order]
        cases = cases[order]

        weights = W[rows, cases]
        W[rows, cases] = 0  # this leaves the weights of the cases that are not shown
        distances = np.sqrt(D2[rows, cases])
        rest_weight = W.sum(axis=1)
        rest_votes = casebook.average(W)
        blocks.append(Found(rows + block.start, cases, weights, distances, rest_weight, rest_votes))
    return Found(*map(np.concatenate, zip(*blocks, strict=True)))


def column_positions(schema: Schema, columns: Any) -> list[int]:
    """Return the positions of one column, of a list of them, or of None."""
    if columns is None:
        return []
    listed = columns if types.is_list_like(columns) else [columns]
    positions = [schema.position(column) for column in listed]
    for d in positions:
        refuse_left_out(schema.columns[d])
    return positions


def _by_outcome(
    keys: np.ndarray, W: np.ndarray, casebook: Casebook
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the sort keys (n_rows, n_members) and positions of the cases on each side of a vote.

    Each class is a side. Amounts have two: the cases that raise the answer, and the others.
    """
    if casebook.classes is None:
        raises_answer = casebook.outcome_matrix.T > casebook.average(W)
        for side in (raises_answer, ~raises_answer):
            yield np.where(side, keys, np.inf), np.arange(len(casebook))
    else:
        for code in np.unique(casebook.outcomes):
            members = np.flatnonzero(casebook.outcomes == code)
            yield keys[:, members], members


def _smallest(keys: np.ndarray, members: np.ndarray, k: int) -> np.ndarray:
    """Return the rows and `members` (2, n_pairs) of each row's k smallest finite keys."""
    last = min(k, keys.shape[1]) - 1
    kth = np.partition(keys, last, axis=1)[:, [last]]
    rows, places = np.nonzero((keys <= kth) & np.isfinite(keys))  # over k, if some tie
    order = np.lexsort((keys[rows, places], rows))
    is_among_first = np.arange(len(rows)) - np.searchsorted(rows, rows) <= last
    kept = order[is_among_first]
    return np.array([rows[kept], members[places[kept]]])
