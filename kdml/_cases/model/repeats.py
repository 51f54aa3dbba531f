"""Rows that repeat one another: a record that was exported twice, or one customer's visits.

A held-out row whose repeat votes on it is answered far better than a new customer will be. So
whatever calibrates or scores a model keeps each *group* of repeats together. Three signs make a
group: a row label that is used again, cells that are equal more often than chance allows, and
numbers that are far nearer to each other than to any other row's. None uses the outcomes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

_MAX_GROUP_SHARE = 0.1  # more of the table under one label is a region or a month, not a customer
_MAX_FOUND_SHARE = 0.04  # and a group that we found ourselves must be smaller still
_MAX_FOUND_ROWS = 100
_MIN_REPEATED = 0.05  # repeats in a smaller share of the rows hardly flatter a score
_MAX_CHANCE = 0.5  # that a stranger has a group's cells, if the columns are independent
_COPIES_ODDS = 3.0  # copies are this many times as common as chance would make them
_TRAITS_ODDS = 10.0  # more is asked of some columns, since we chose them for being equal
_MAX_COLUMNS = 32  # only the most varied are compared
_N_STARTS = 6  # columns from which a search for traits begins
_MAX_PAIRS = 2000
_SOME_AGREEMENT = 0.1  # on a scale from chance, 0, to always, 1
_FULL_AGREEMENT = 0.9
_DISTINCTIVE = 0.01  # with so few strangers to a row, its traits name it
_NEAR_COLUMNS = 8  # a tree finds neighbours quickly in so many
_N_QUANTILES = 16
_N_PROBES = 200  # rows whose neighbours show whether there are near copies
_N_NEIGHBOURS = 24
_PLATEAU = 1.25  # doubling the radius of near copies finds at most this many times as many
_MOST_ROWS = 0.7  # repeats dominate a table if this share of its rows have one,
_ALIKE_OUTCOMES = 0.7  # and their outcomes agree this well


class Repeats(NamedTuple):
    """The groups of a table's rows.

    Attributes
    ----------
    groups : ndarray of shape (n_rows,), or None if no row repeats another
        Codes from 0. A row without repeats is a group of its own.
    dominate : bool
        Whether the labels name the groups, or most rows have repeats that give their outcome away.
        A fit that did not keep such groups together would only learn to recognise them.
    """

    groups: np.ndarray | None
    dominate: bool = False

    @property
    def are_common(self) -> bool:
        """Whether most rows have a repeat."""
        if self.groups is None:
            return False
        return bool(np.mean(np.bincount(self.groups)[self.groups] > 1) > _MOST_ROWS)


def find_repeats(
    table: np.ndarray, categorical: np.ndarray, labels: pd.Index, outcomes: np.ndarray
) -> Repeats:
    """Group the rows of an encoded table, given their labels and their class codes or amounts."""
    n_rows = len(table)
    named = [_groups(codes, _MAX_GROUP_SHARE * n_rows, outcomes) for codes in _label_codes(labels)]
    # Of a customer and a day, the one that says more of the outcome must be kept together.
    named = sorted(filter(_n_repeats, named), key=lambda g: _agreement(g, outcomes))[-1:]

    max_rows = min(_MAX_FOUND_SHARE * n_rows, _MAX_FOUND_ROWS)
    found = [_groups(codes, max_rows, outcomes) for codes in _alike_rows(table, categorical)]
    found = [groups for groups in found if _n_repeats(groups) >= _MIN_REPEATED * n_rows]
    signs = named + sorted(found, key=_n_repeats, reverse=True)
    if not signs:
        return Repeats(None)
    groups = signs[0]
    for other in signs[1:]:
        joined = _connected(n_rows, np.r_[_links(groups), _links(other)])
        if np.bincount(joined).max() <= max(max_rows, np.bincount(groups).max()):
            groups = joined
    dominate = bool(named) or _dominate(groups, outcomes, _ALIKE_OUTCOMES)
    # Copies dominate too where a looser sign has joined them to other rows.
    dominate = dominate or any(_dominate(each, outcomes, _FULL_AGREEMENT) for each in signs)
    return Repeats(groups, dominate)


def _label_codes(labels: pd.Index) -> Iterator[np.ndarray]:
    """Yield the codes of each level of the row labels that has repeats. A gap's code is -1."""
    for level in range(labels.nlevels):
        values = labels.get_level_values(level)
        if not values.is_unique:
            yield pd.factorize(values)[0]


def _alike_rows(table: np.ndarray, categorical: np.ndarray) -> Iterator[np.ndarray]:
    """Yield codes (n_rows,) that are equal for alike rows, by each sign that the cells give."""
    n_rows = len(table)
    probes = np.sort(table[:: 1 + n_rows // _MAX_PAIRS], axis=0)
    n_values = 1 + np.count_nonzero(np.diff(probes, axis=0) > 0, axis=0)
    columns = np.argsort(-n_values, kind="stable")[:_MAX_COLUMNS]
    columns = columns[n_values[columns] > 1]
    n_distinct = np.array(
        [np.count_nonzero(np.diff(np.sort(table[:, d])) > 0) + 1 for d in columns]
    )
    may_repeat = n_distinct <= (1 - _MIN_REPEATED) * n_rows
    cells = [np.unique(table[:, d], return_inverse=True)[1] for d in columns[may_repeat]]
    cells = [codes for codes in cells if _n_repeats(codes)]
    # A row that is entered again gets a new ID or time, so such columns are not compared.
    yield _equal_rows(cells, n_rows, _COPIES_ODDS if may_repeat.all() else _TRAITS_ODDS)
    for start in cells[:_N_STARTS]:
        yield _equal_rows(_traits(start, cells), n_rows, _TRAITS_ODDS)
    numbers = columns[~categorical[columns] & (n_values[columns] > _N_NEIGHBOURS)]
    if len(numbers) > 1:
        ranks = [_rough_ranks(table[:, d], probes[:, d]) for d in numbers[:_NEAR_COLUMNS]]
        yield _near_copies(np.column_stack(ranks))


def _rough_ranks(x: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """Return ranks from 0 to 1 that run straight between a few quantiles, and -1 for a gap."""
    steps = np.unique(np.nanquantile(probes, np.linspace(0, 1, _N_QUANTILES), method="nearest"))
    return np.nan_to_num(np.interp(x, steps, np.linspace(0, 1, len(steps))), nan=-1)


def _traits(start: np.ndarray, cells: list[np.ndarray]) -> list[np.ndarray]:
    """Return the columns that tend to be equal where `start` is, as a customer's own traits are.

    Each step takes the column that agrees most in the pairs of rows that are equal so far. Once
    the traits name a row, only a column that nearly always agrees is one more of them.
    """
    order = np.random.RandomState(0).permutation(len(start))
    pairs = order[_links(start[order])[:_MAX_PAIRS]]
    others = [codes for codes in cells if codes is not start]
    is_equal = np.array([codes[pairs[:, 0]] == codes[pairs[:, 1]] for codes in others])
    by_chance = np.array([_chance_of_equal(codes) for codes in others])
    traits = [start]
    n_strangers = len(start) * _chance_of_equal(start)
    is_free = np.ones(len(others), bool)
    while is_free.any():
        agreement = is_free * (is_equal.mean(axis=1) - by_chance) / (1 - by_chance)
        best = agreement.argmax()
        if agreement[best] < (_SOME_AGREEMENT if n_strangers > _DISTINCTIVE else _FULL_AGREEMENT):
            break
        traits.append(others[best])
        n_strangers *= by_chance[best]
        is_free[best] = False
        is_equal = is_equal[:, is_equal[best]]
    return traits


def _equal_rows(cells: list[np.ndarray], n_rows: int, odds: float) -> np.ndarray:
    """Return a code for rows that are equal in these columns, or -1 where chance explains that.

    Columns that rise together, as a stone's weight and width do, are often equal together too.
    But then near misses, whose most varied column is off by one value, are about as common.
    """
    sizes = [column.max() + 1 for column in cells]
    if not cells:
        return np.full(n_rows, -1)
    *others, finest = [cells[k] for k in np.argsort(sizes, kind="stable")]
    rest = np.zeros(n_rows, int)
    for column in others:
        rest = pd.factorize(rest * n_rows + column)[0]
    codes, keys = pd.factorize(rest * n_rows + finest)
    counts = np.bincount(codes)
    near_miss = pd.Index(keys).get_indexer(rest * n_rows + (finest + 1) % max(sizes))

    chance = np.prod([np.bincount(column)[column] / n_rows for column in cells], axis=0)
    is_rare = len(keys) * chance < _MAX_CHANCE
    n_equal = (counts[codes] - 1)[is_rare].sum()
    n_near_misses = np.r_[counts, 0][near_miss][is_rare].sum()
    n_by_chance = max(n_near_misses, len(keys) * chance[is_rare].sum())
    return np.where(is_rare & (n_equal > odds * n_by_chance), codes, -1)


def _near_copies(ranks: np.ndarray) -> np.ndarray:
    """Return a code for rows that lie in a tight clump, with empty space around it.

    Among unrelated rows, twice the radius holds at least twice the neighbours. The radius of near
    copies is the largest at which that fails.
    """
    hashes = pd.util.hash_pandas_object(pd.DataFrame(ranks), index=False)
    _, first_rows, place = np.unique(hashes, return_index=True, return_inverse=True)
    points = ranks[first_rows]  # in the order of their hashes, so the first few are a fair sample
    tree = KDTree(points, balanced_tree=False)
    distances = tree.query(points[:_N_PROBES], _N_NEIGHBOURS + 1)[0][:, 1:]
    radii = np.sort(distances.ravel())
    n_within = np.arange(1, len(radii) + 1)
    is_plateau = np.searchsorted(radii, 2 * radii) <= _PLATEAU * n_within
    is_plateau &= 2 * radii < np.median(distances[:, -1])  # or the neighbours just ran out
    is_plateau &= n_within >= 2 * _MIN_REPEATED * _N_PROBES
    if not is_plateau.any():
        return np.arange(len(ranks))
    pairs = tree.query_pairs(radii[is_plateau][-1], output_type="ndarray")
    return _connected(len(points), pairs)[place]


def _groups(codes: np.ndarray, max_rows: float, outcomes: np.ndarray) -> np.ndarray:
    """Return the groups that `codes` make. One that is too large, or has the code -1, falls apart.

    So does one that is most of a class, since no other rows could teach that class.
    """
    is_alone = (codes < 0) | (np.bincount(codes + 1)[codes + 1] > max_rows)
    if outcomes.dtype.kind != "f":
        in_class = pd.factorize(codes * len(codes) + outcomes)[0]
        is_alone |= 2 * np.bincount(in_class)[in_class] > np.bincount(outcomes)[outcomes]
    return pd.factorize(np.where(is_alone, -1 - np.arange(len(codes)), codes))[0]


def _dominate(groups: np.ndarray, outcomes: np.ndarray, agreement: float) -> bool:
    """Tell whether most rows have a repeat, and the outcomes of repeats agree at least so well."""
    return Repeats(groups).are_common and _agreement(groups, outcomes) > agreement


def _agreement(groups: np.ndarray, outcomes: np.ndarray) -> float:
    """Return how alike the outcomes of repeats are, from 0 as for strangers, to 1 if equal."""
    order = np.random.RandomState(0).permutation(len(groups))
    if outcomes.dtype.kind == "f":  # ranks, so that a few large amounts do not decide
        ranks = pd.Series(outcomes[order]).rank().to_numpy()
        differences = np.square(np.diff(ranks[_links(groups[order])]))
        of_strangers = 2 * ranks.var()
    else:
        differences = np.diff(outcomes[order][_links(groups[order])]) != 0
        of_strangers = 1 - _chance_of_equal(outcomes)
    return float(1 - differences.mean() / (of_strangers or 1))


def _links(codes: np.ndarray) -> np.ndarray:
    """Return pairs of positions (n_pairs, 2) that chain the rows of each code together."""
    order = np.argsort(codes, kind="stable")
    return np.c_[order[:-1], order[1:]][np.diff(codes[order]) == 0]


def _connected(n_rows: int, pairs: np.ndarray) -> np.ndarray:
    """Return a code for each row, which is equal for rows that a chain of `pairs` joins."""
    graph = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), (n_rows, n_rows))
    return connected_components(graph, directed=False)[1].astype(int)


def _n_repeats(codes: np.ndarray) -> int:
    """Return how many rows come after another with their code. Codes count from 0."""
    return len(codes) - int(codes.max()) - 1


def _chance_of_equal(codes: np.ndarray) -> float:
    return float(np.square(np.bincount(codes) / len(codes)).sum())
