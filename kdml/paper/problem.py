"""An LMNN problem (equation 4; chapters 3 and 14): rows, their targets and their triples.

In a triple (i, j, l), row j is a target of row i, and row l should lie farther from i than j
does. Classes imply a triple for every l of another class. Without classes, a `TripletProblem`
takes the triples as they are given. It pulls each pair (i, j) once, however many triplets name it,
so the triples that classes imply give the same loss as the classes.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from kdml.paper.targets import Search, nearest_classmates, target_weights


class Triples(NamedTuple):
    """A list of triples (i, j, l), each with a hinge [1 + D_ij - D_il]+."""

    pair: np.ndarray  # (m,) the place of (i, j) among the target pairs
    impostor: np.ndarray  # (m,) l
    weight: np.ndarray  # (m,) how many triples of the table it stands for


@dataclass(frozen=True)
class Problem:
    """The distinct rows of a table, with the rows of each class side by side."""

    X: np.ndarray  # (n, d)
    y: np.ndarray  # (n,) class codes
    count: np.ndarray  # (n,) how many rows of the table each one stands for
    first: np.ndarray  # (n,) where one of them stands in the table
    targets: csr_array  # (n, n) eta_ij, summed over the copies of row i
    mu: float
    penalty: np.ndarray  # (d, d) the loss gains trace(penalty @ M)
    group: np.ndarray  # (n,) sorted; rows of different groups are never impostors (see whitening)

    def grouped(self, group: np.ndarray) -> "Problem":
        """Return the problem in which a row's impostors come only from its own ``group``, (n,)."""
        order = np.argsort(group, kind="stable")
        return replace(
            self,
            X=self.X[order],
            y=self.y[order],
            count=self.count[order],
            first=self.first[order],
            targets=self.targets[order][:, order],
            group=group[order],
        )

    def mapped(self, L: np.ndarray) -> Self:
        """Return the problem whose loss under the identity is this one's under L (r, d)."""
        centred = self.X - np.median(self.X, axis=0)  # an offset would cost digits
        return replace(self, X=centred @ L.T, penalty=L @ self.penalty @ L.T)

    def target_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each i and its target j, in the order of ``targets.data``."""
        i = np.repeat(np.arange(len(self.X), dtype=np.int32), np.diff(self.targets.indptr))
        return i, self.targets.indices.astype(np.int32)

    def triple_weights(self, pairs: slice) -> np.ndarray:
        """Return the weight (m, n) of each row as the impostor of m of the target pairs."""
        i = self.target_pairs()[0][pairs, None]
        is_impostor = (self.y[i] != self.y) & (self.group[i] == self.group)
        return self.targets.data[pairs, None] * self.count * is_impostor

    def n_triples(self) -> float:
        """Return the number of triples of a row, one of its targets and a row of another class."""
        class_sizes = np.bincount(self.y, self.count)
        n_others = self.count.sum() - class_sizes[self.y]
        return float(self.targets.sum(axis=1) @ n_others)

    def has_triples(self) -> bool:
        """Tell whether some row has a target, and some group has rows of two classes."""
        classes_meet = (np.diff(self.y) != 0) & (np.diff(self.group) == 0)
        return bool(self.targets.nnz and classes_meet.any())


@dataclass(frozen=True)
class TripletProblem(Problem):
    """The rows that some triplet names, all of one class, and the distinct triplets."""

    given: Triples

    def triple_weights(self, pairs: slice) -> np.ndarray:
        """Return how often each row (m, n) is given as the far row of m of the target pairs."""
        pair, l, weight = self.given
        return csr_array((weight, (pair, l)), (self.targets.nnz, len(self.X)))[pairs].toarray()

    def n_triples(self) -> float:
        """Return the number of triplets, with their repeats."""
        return float(self.given.weight.sum())

    def has_triples(self) -> bool:
        """Tell whether any triplet is left."""
        return len(self.given.pair) > 0

    def grouped(self, group: np.ndarray) -> "TripletProblem":
        """Return the problem without the triplets whose far row lies in another ``group``, (n,)."""
        i, _ = self.target_pairs()
        pair, l, weight = self.given
        within = group[i[pair]] == group[l]
        return replace(self, group=group, given=Triples(pair[within], l[within], weight[within]))


def make_problem(
    X: np.ndarray,
    y: np.ndarray,
    k: int = 3,
    mu: float = 0.5,
    penalty: float = 0.0,
    max_rows: float = np.inf,
    nearest_under: np.ndarray | None = None,
    search: Search = nearest_classmates,
) -> Problem:
    """Set up equation 4: merge equal rows, and give each its k nearest of its class as targets.

    Parameters
    ----------
    X : ndarray of shape (n_rows, d)
    y : ndarray of shape (n_rows,)
        Class codes.
    k : int
        The number of targets.
    mu : float
        The weight of the push, from 0 up to but not including 1. The pull gets 1 - mu.
    penalty : float
        The loss gains this multiple of trace(M).
    max_rows : int
        A table with more distinct rows is refused before the search for targets.
    nearest_under : ndarray of shape (r, d), optional
        The L under which the targets are nearest. By default the distance is Euclidean.
    search : callable
        As in `target_weights`.
    """
    first, count = distinct_rows(np.asarray(X, dtype=float), y)
    if len(first) > max_rows:
        raise ValueError(
            f"LMNN takes up to {max_rows:,} distinct rows, and got {len(first):,}. Fit it to a "
            "sample, or use KDML or KDMLClassifier, which take one themselves."
        )
    rows = np.ascontiguousarray(X[first], dtype=float)
    mapped = rows if nearest_under is None else (rows - np.median(rows, axis=0)) @ nearest_under.T
    targets = target_weights(mapped, y[first], k, count, search)
    targets.data *= np.repeat(count, np.diff(targets.indptr))
    ridge = penalty * np.eye(rows.shape[1])
    one_group = np.zeros(len(rows), dtype=int)
    return Problem(rows, y[first], count, first, targets, mu, ridge, one_group)


def make_triplet_problem(
    X: np.ndarray, triplets: np.ndarray, mu: float = 0.5, penalty: float = 0.0
) -> TripletProblem:
    """Set up equation 4 over given triplets.

    Parameters
    ----------
    X : ndarray of shape (n_rows, d)
    triplets : ndarray of shape (n_triplets, 3)
        Row positions: anchor, nearer, farther.
    mu, penalty : float
        As in `make_problem`.
    """
    is_named = np.zeros(len(X), dtype=bool)
    is_named[triplets] = True
    first = np.flatnonzero(is_named)
    n = len(first)
    i, j, l = (is_named.cumsum() - 1)[triplets].T

    # One integer for each pair, and then one for each triplet, sorts them and merges repeats.
    pair_keys, pair = np.unique(i * n + j, return_inverse=True)
    triplet_keys, copies = np.unique(pair * n + l, return_counts=True)
    targets = csr_array((np.ones(len(pair_keys)), np.divmod(pair_keys, n)), shape=(n, n))
    pair, l = np.divmod(triplet_keys, n)
    return TripletProblem(
        X=np.ascontiguousarray(X if is_named.all() else X[first], dtype=float),
        y=np.zeros(n, dtype=int),
        count=np.ones(n),
        first=first,
        targets=targets,
        mu=mu,
        penalty=penalty * np.eye(X.shape[1]),
        group=np.zeros(n, dtype=int),
        given=Triples(pair, l, copies.astype(float)),
    )


def distinct_rows(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the position of each distinct row of each class, and its number of copies.

    Sorting along one generic direction brings equal rows together, in an order that depends
    neither on the order of the table nor on its units nor on the names of its labels.
    """
    low = X.min(axis=0)
    extent = X.max(axis=0) - low
    extent[extent == 0] = 1
    direction = np.random.default_rng(0).uniform(1, 2, len(low)) / extent
    row_key = np.einsum("ij,j->i", X - low, direction)
    class_key = np.bincount(y, row_key)[y]
    order = np.lexsort((row_key, y, class_key))

    # Different rows can share a key, so those that do are compared in full.
    tied = np.flatnonzero((np.diff(row_key[order]) == 0) & (np.diff(y[order]) == 0))
    is_new = np.ones(len(y), dtype=bool)
    is_new[tied + 1] = (X[order[tied]] != X[order[tied + 1]]).any(axis=1)
    count = np.diff(np.flatnonzero(is_new), append=len(y))
    return order[is_new], count.astype(float)
