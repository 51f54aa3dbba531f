"""The one rule for ties among nearest neighbours, for targets and votes alike (chapter 1).

There are k places. Each row that is nearer than the k-th takes one, and the rows tied with the
k-th share equally the places that are left. No answer then depends on the order of the rows or
the columns, or on the names of the labels.
"""

import numpy as np

from kdml.paper.metric import distance_blocks

# Squared distances that differ by less than this share are tied. Rounding moves them far less.
TIE = 1e-9
# A row keeps at most this many tied targets beyond k, which bounds the cost of the loss on
# tables where everything is equally far. Past it, the order of the rows decides.
MAX_TIED = 29
_FAR = 1e300  # beyond any real distance, and yet finite, so that arithmetic on it works


def neighbor_shares(
    D2: np.ndarray, k: int, count: np.ndarray | None = None, noise: np.ndarray | float = 0.0
) -> np.ndarray:
    """Share each query's k nearest-neighbour places among its candidates, by the tie rule.

    Parameters
    ----------
    D2 : ndarray of shape (n_queries, n_candidates)
        Squared distances. A candidate at an infinite distance gets nothing.
    k : int
    count : ndarray of shape (n_queries, n_candidates), optional
        How many identical rows each candidate stands for.
    noise : float or ndarray of shape (n_queries, 1)
        How far rounding may have moved a query.

    Returns
    -------
    ndarray of shape (n_queries, n_candidates)
        The places that each candidate holds. A row adds up to k, if it has k candidates.

    Examples
    --------
    >>> neighbor_shares(np.array([[1.0, 4.0, 4.0, 9.0]]), k=2)
    array([[1. , 0.5, 0.5, 0. ]])
    """
    # With fewer than k candidates the k-th is infinitely far, and every finite one is nearer.
    kth = np.minimum(_kth_distance(D2, k, count), _FAR)
    slack = TIE * np.abs(kth) + 2 * np.sqrt(np.abs(kth)) * noise
    nearer = D2 < kth - slack
    tied = (D2 <= kth + slack) & ~nearer
    if count is not None:
        nearer = nearer * count
        tied = tied * count
    places_left = k - nearer.sum(axis=1, keepdims=True)
    n_tied = np.maximum(tied.sum(axis=1, keepdims=True), 1)
    return nearer + tied * np.minimum(1, places_left / n_tied)


def _kth_distance(D2: np.ndarray, k: int, count: np.ndarray | None) -> np.ndarray:
    """Return the k-th smallest entry in each row of `D2`, as a column, counting any copies."""
    if count is None:
        last = min(k, D2.shape[1]) - 1
        return np.partition(D2, last, axis=1)[:, [last]]
    order = np.argsort(D2, axis=1)
    rows_so_far = np.take_along_axis(count, order, axis=1).cumsum(axis=1)
    rank = (rows_so_far[:, :-1] < k).sum(axis=1, keepdims=True)
    candidate = np.take_along_axis(order, rank, axis=1)
    return np.take_along_axis(D2, candidate, axis=1)


def majority_vote(D2: np.ndarray, y: np.ndarray, k: int) -> np.ndarray:
    """Return the class that holds most of each query's k places.

    Between classes that draw, the one with the nearest row wins, then the one with the second
    nearest, and so on. Only a perfect symmetry leaves it to the order of the labels.

    Parameters
    ----------
    D2 : ndarray of shape (n_queries, n_rows)
        Squared distances to the training rows.
    y : ndarray of shape (n_rows,)
        Their class codes, from 0.
    k : int

    Returns
    -------
    ndarray of shape (n_queries,)
    """
    shares = neighbor_shares(D2, k)
    queries, voters = np.nonzero(shares > 0)
    votes = np.zeros((len(D2), y.max() + 1))
    np.add.at(votes, (queries, y[voters]), shares[queries, voters])

    leading = votes >= votes.max(axis=1, keepdims=True) - TIE
    winner = leading.argmax(axis=1)
    for query in np.flatnonzero(leading.sum(axis=1) > 1):
        for challenger in np.flatnonzero(leading[query])[1:]:
            if _is_nearer(D2[query, y == challenger], D2[query, y == winner[query]]):
                winner[query] = challenger
    return winner


def _is_nearer(challenger: np.ndarray, holder: np.ndarray) -> bool:
    """Break a drawn vote, given the squared distances to each of two classes' rows."""
    n_compared = min(len(challenger), len(holder))
    ours = np.sort(challenger)[:n_compared]
    theirs = np.sort(holder)[:n_compared]
    differs = ~np.isclose(theirs, ours, rtol=TIE, atol=0)
    if not differs.any():  # equal all the way: the larger class wins
        return len(challenger) > len(holder)
    first = differs.argmax()
    return bool(ours[first] < theirs[first])


def knn_predict(Z: np.ndarray, y: np.ndarray, Z_query: np.ndarray, k: int) -> np.ndarray:
    """Classify each query by the majority vote of its k nearest training rows.

    Parameters
    ----------
    Z : ndarray of shape (n_rows, n_features)
    y : ndarray of shape (n_rows,)
        Class codes, from 0.
    Z_query : ndarray of shape (n_queries, n_features)
    k : int

    Returns
    -------
    ndarray of shape (n_queries,)
    """
    return np.concatenate([majority_vote(D2, y, k) for _, D2 in distance_blocks(Z_query, Z)])
