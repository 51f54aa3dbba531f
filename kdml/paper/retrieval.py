"""Measures of retrieval: how many of a query's nearest rows share its class (chapter 13).

Rows at the same distance stand in a random order, and each measure is its exact mean over those
orders. As with the vote, no answer then depends on the order of the rows.
"""

from typing import NamedTuple

import numpy as np

from kdml.paper.ties import TIE


class _Places(NamedTuple):
    """For each query and each place in its ranking, the group of tied rows that holds the place."""

    size: np.ndarray  # rows in the group
    hits: np.ndarray  # relevant rows in the group
    hits_before: np.ndarray  # relevant rows in all the nearer groups
    offset: np.ndarray  # places of the group that come before this one


def recall_at_k(D2: np.ndarray, relevant: np.ndarray, k: int) -> np.ndarray:
    """Return, for each query, the chance that one of its k nearest rows is relevant.

    Parameters
    ----------
    D2 : ndarray of shape (n_queries, n_rows)
        Squared distances.
    relevant : ndarray of bool, of shape (n_queries, n_rows)
        Whether a row is a right answer to a query, as a row of its class is.
    k : int

    Examples
    --------
    >>> recall_at_k(np.array([[1.0, 4.0, 4.0]]), np.array([[False, True, False]]), k=2)
    array([0.5])
    """
    places = _places(D2, relevant)
    # The chance of a hit at a place, given that the group's earlier places all missed.
    hit = np.minimum(places.hits / (places.size - places.offset), 1)
    return 1 - np.prod(1 - hit[:, :k], axis=1)


def map_at_r(D2: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """Return each query's average precision at R (Musgrave, Belongie and Lim, 2020).

    A query with R relevant rows is judged by its R nearest. Each of those that is relevant earns
    the share of relevant rows up to its place, and the sum is divided by R. So 1 means that all
    the relevant rows come first. A query with no relevant row gets 0. The mean is MAP@R.

    The arguments are those of `recall_at_k`.

    Examples
    --------
    >>> map_at_r(np.array([[1.0, 2.0, 3.0]]), np.array([[False, True, True]]))
    array([0.25])
    """
    places = _places(D2, relevant)
    place = np.arange(1, D2.shape[1] + 1)
    R = relevant.sum(axis=1)
    hit = places.hits / places.size
    # Given a hit here, the group's other relevant rows are spread evenly over its other places.
    others = places.offset * (places.hits - 1) / np.maximum(places.size - 1, 1)
    precision = (places.hits_before + others + 1) / place
    return np.sum(hit * precision, axis=1, where=place <= R[:, None]) / np.maximum(R, 1)


def _places(D2: np.ndarray, relevant: np.ndarray) -> _Places:
    order = np.argsort(D2, axis=1)
    ranked = np.take_along_axis(D2, order, axis=1)
    hits = np.take_along_axis(relevant, order, axis=1)

    opens_group = np.ones(D2.shape, dtype=bool)
    opens_group[:, 1:] = ranked[:, 1:] > ranked[:, :-1] * (1 + TIE)
    group = np.cumsum(opens_group).reshape(D2.shape) - 1  # numbered through all the queries
    first_place = np.nonzero(opens_group)[1]
    hits_before = np.cumsum(hits, axis=1) - hits
    return _Places(
        size=np.bincount(group.ravel())[group],
        hits=np.bincount(group.ravel(), hits.ravel())[group],
        hits_before=hits_before[opens_group][group],
        offset=np.arange(D2.shape[1]) - first_place[group],
    )
