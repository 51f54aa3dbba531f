"""Minimum-loss classification (Weinberger and Saul, 2009, equation 15; chapter 8).

A query's energy for class c is what equation 4 gains if the query joins the training rows with
that label: the pull of its targets, the push on its impostors, and the push on itself wherever it
invades a row of another class. The training rows keep their targets.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from kdml.paper.metric import distance_blocks, pair_distances
from kdml.paper.problem import Problem
from kdml.paper.ties import MAX_TIED, TIE, majority_vote, neighbor_shares


def sum_intrusions(
    D2: np.ndarray, query: np.ndarray, radius: np.ndarray, count: np.ndarray
) -> np.ndarray:
    """Sum how far the training rows reach inside each of m balls around the queries.

    Parameters
    ----------
    D2 : ndarray of shape (n_queries, n_rows)
        Squared distances to the training rows.
    query, radius : ndarray of shape (m,)
        Each ball's query, and its squared radius: the distance to a target, plus the margin.
    count : ndarray of shape (n_rows,)
        How many impostors each training row stands for.
    """
    return np.maximum(radius[:, None] - D2[query], 0) @ count


def energies(
    problem: Problem,
    L: np.ndarray,
    queries: np.ndarray,
    k: int,
    learned_targets: bool = False,
    margin: float = 1.0,
    intrusions: Callable[..., np.ndarray] = sum_intrusions,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for blocks of queries, the energy of each class and the class that wins.

    Parameters
    ----------
    problem : Problem
        The training rows and their targets.
    L : ndarray of shape (n_components, n_features)
    queries : ndarray of shape (n_queries, n_features)
    k : int
        Targets for each query. In a class of fewer rows they weigh k in all, or that class would
        win by having fewer terms.
    learned_targets : bool
        Choose a query's targets under L. By default they are its nearest in the input space, as
        the training rows' are.
    margin : float
        The query's own margin. That of the training rows is always 1.
    intrusions : callable
        `sum_intrusions`, or a compiled form of it.

    Yields
    ------
    E : ndarray of shape (n_block, n_classes)
    winner : ndarray of shape (n_block,)
        The class of lowest energy. Between equals, the one with the nearest row wins.
    """
    y = problem.y
    mu = problem.mu
    centre = np.median(problem.X, axis=0)  # an offset would cost digits
    Z = (problem.X - centre) @ L.T
    i, j = problem.target_pairs()
    radius = 1 + pair_distances(Z, i, j)
    # Each class's rows stand side by side, between two of these edges.
    edges = np.r_[0, np.flatnonzero(np.diff(y)) + 1, len(y)]

    input_blocks = distance_blocks(queries, problem.X)
    for _, D2 in distance_blocks((queries - centre) @ L.T, Z):
        D2_for_targets = D2 if learned_targets else next(input_blocks)[1]
        invaded = _push_as_impostor(problem, D2, radius)
        E = mu * (invaded.sum(axis=1, keepdims=True) - invaded)  # all classes but the query's own
        for start, stop in pairwise(edges):
            targets, eta = _query_targets(D2_for_targets, problem.count, k, start, stop)
            D2_target = np.take_along_axis(D2, targets, axis=1)
            pull = np.sum(eta * D2_target, axis=1)
            query, t = np.nonzero(eta)
            impostors = problem.count * (y != y[start])
            hinges = intrusions(D2, query, margin + D2_target[query, t], impostors)
            push = np.bincount(query, eta[query, t] * hinges)
            E[:, y[start]] += (1 - mu) * pull + mu * push
        yield E, _lowest_class(E, D2, y)


def _push_as_impostor(problem: Problem, D2: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """Sum, for each query and class, the hinges of that class's rows if the query is not of it.

    D2 (n_queries, n_rows) holds the squared distances to the training rows, and ``radius`` holds
    1 + D_ij for each of their target pairs.
    """
    i, _ = problem.target_pairs()
    query, pair = np.nonzero(D2[:, i] < radius)
    hinges = problem.targets.data[pair] * (radius[pair] - D2[query, i[pair]])
    push = np.zeros((len(D2), problem.y.max() + 1))
    np.add.at(push, (query, problem.y[i[pair]]), hinges)
    return push


def _query_targets(
    D2: np.ndarray, count: np.ndarray, k: int, start: int, stop: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's nearest rows among ``start:stop``, and their weights, which sum to k."""
    n_candidates = min(k + MAX_TIED, stop - start)
    nearest_first = np.argpartition(D2[:, start:stop], n_candidates - 1, axis=1)
    targets = start + nearest_first[:, :n_candidates]
    eta = neighbor_shares(np.take_along_axis(D2, targets, axis=1), k, count[targets])
    eta *= k / eta.sum(axis=1, keepdims=True)
    return targets, eta


def _lowest_class(E: np.ndarray, D2: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the class of lowest energy, and let the nearest row decide between equals."""
    lowest = (1 + TIE) * E.min(axis=1, keepdims=True) >= E
    winner = lowest.argmax(axis=1)
    for query in np.flatnonzero(lowest.sum(axis=1) > 1):
        tied_rows = lowest[query, y]
        winner[query] = majority_vote(D2[[query]][:, tied_rows], y[tied_rows], 1)[0]
    return winner
