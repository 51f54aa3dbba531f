"""Equation 4 over triplets that are given, where classes would otherwise imply them (chapter 14).

For triplets (i, j, l), "row i is nearer to j than to l", the loss is

    E(M) = (1 - mu) sum_ij D_ij + mu sum_ijl [1 + D_ij - D_il]+.

The first sum takes each pair (i, j) once, however many triplets name it, as equation 4 does. The
second takes a triplet as often as it is given. The triples that classes imply thus give the same
loss as the classes.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kdml._core.threads import Map
from kdml._solver.kernels import push_triplets
from kdml._solver.sums import distances, gather
from kdml._solver.value import SHARP, Value
from kdml.paper.problem import Problem, Triples
from kdml.paper.whitening import project, pull_matrix


@dataclass(frozen=True)
class TripletProblem(Problem):
    """The rows that some triplet names, all of one class, and the distinct triplets."""

    given: Triples

    def triples(self) -> Triples:
        """Return the given triplets."""
        return self.given

    def grouped(self, group: np.ndarray) -> "TripletProblem":
        """Return the problem without the triplets whose far row lies in another ``group``, (n,)."""
        i, _ = self.target_pairs()
        pair, l, weight = self.given
        within = group[i[pair]] == group[l]
        return replace(self, group=group, given=Triples(pair[within], l[within], weight[within]))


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


class TripletLoss:
    """The `HingeLoss` of given triplets. Its working set is all of them, so it is never stale."""

    def __init__(self, problem: TripletProblem, thread_map: Map = map) -> None:
        self.problem: Problem = problem
        self.push_weight = problem.mu
        self.active_share = 1.0
        self._map = thread_map
        self._triples = problem.given
        self._i, self._j = problem.target_pairs()
        self._anchor = self._i[problem.given.pair]
        self._far = problem.given.impostor.astype(np.int32)
        self._near_pairs = np.stack([self._i, self._j], axis=1)
        self._far_pairs = np.stack([self._anchor, self._far], axis=1)
        self.pairs: np.ndarray | None = self._far_pairs
        self.n_pairs = len(self._far_pairs)

    @cached_property
    def C(self) -> np.ndarray:
        """The matrix for which trace(C M) is the pull term plus the penalty."""
        return pull_matrix(self.problem, self._map)

    def refresh(self, L: np.ndarray, width: float = 0, slack: float = 1, stride: int = 1) -> None:
        """Do nothing, as there are no impostors to search for."""

    def __call__(self, L: np.ndarray, width: float = SHARP, rough: bool = False) -> Value:
        """Evaluate the loss. Its R has no rows, because no caller needs them and they are large."""
        X = self._X32 if rough else self.problem.X
        Z = project(X, L.T.astype(X.dtype, copy=False), self._map)
        D_near = distances(Z, self._i, self._j, self._map)
        D_far = distances(Z, self._anchor, self._far, self._map)
        del Z  # R is as large, so only one of them is held at a time
        pair, _, weight = self._triples
        sums, pull, push = push_triplets(D_near, D_far, pair, weight, 1 / width)

        pulled = np.flatnonzero(pull)
        pushed = np.flatnonzero(push)
        forces = [
            (self._near_pairs[pulled], pull[pulled], self.push_weight),
            (self._far_pairs[pushed], push[pushed], -self.push_weight),
        ]
        G_push = gather(X, forces, np.zeros(X.shape, X.dtype), self._map)
        linear = (1 - self.problem.mu) * D_near.sum() + np.vdot(L @ self.problem.penalty, L)
        hinges, smooth_hinges, slopes, n_positive = sums
        return Value(
            objective=linear + self.problem.mu * hinges,
            smooth=linear + self.push_weight * smooth_hinges,
            dual=self.push_weight * slopes,
            triples=n_positive,
            G=self.C + G_push,
            R=X[:0],
            drift=0.0,
        )

    @cached_property
    def _X32(self) -> np.ndarray:
        return self.problem.X.astype(np.float32)
