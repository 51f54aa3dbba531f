"""The LMNN loss and its gradient (equations 4, 25 and 27 to 33; chapters 3 and 4).

The loss is linear in the squared distances of pairs, with a slope for each: positive for a
target, negative for an impostor. Call R[i] the sum of slope * (x_i - x_j) over the pairs that
row i is in. Then dE/dM = X'R, dE/dL = 2 L X'R, and dE/dx_i = 2 M R[i], which is (31) and (33).

Few impostors are near as a rule, so they are kept in a working set. When many are, a list would
be slow and large, and the same sums are taken over tiles of all pairs instead.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from kdml._core.threads import Map, threads
from kdml._solver.impostors import SEARCH_ROWS, class_blocks
from kdml._solver.kernels import Targets
from kdml._solver.schedule import pair_limit
from kdml._solver.sums import TILE_ROWS, Forces, distances, gather, push_listed, push_tiles
from kdml._solver.triplets import TripletLoss, TripletProblem
from kdml._solver.value import SHARP, HingeLoss, Value
from kdml._solver.working_set import (
    LONG_SEARCH,
    long_axes_first,
    margin_drift,
    renew_pairs,
    widest_margins,
)
from kdml.paper.problem import Problem
from kdml.paper.whitening import project, pull_matrix


class Loss:
    """Equation 4, with the push term (equation 28) over a working set that `refresh` renews.

    `HingeLoss` describes its attributes and arguments.
    """

    def __init__(self, problem: Problem, thread_map: Map = map) -> None:
        self.problem = problem
        self.pairs: np.ndarray | None = None
        self.push_weight = problem.mu
        self.active_share = 0.0
        self._map = thread_map
        self._i, self._j = problem.target_pairs()
        self._target_pairs = np.stack([self._i, self._j], axis=1)
        self._starts = problem.targets.indptr.astype(np.int64)
        self._blocks = class_blocks(problem, TILE_ROWS)
        self._search_blocks = class_blocks(problem, SEARCH_ROWS)
        self.n_pairs = sum(block.n_pairs for block in self._blocks)
        self._stride = 1
        self._margins = np.ones(len(self._i))  # 1 + D_ij at the last refresh

    @cached_property
    def C(self) -> np.ndarray:
        """The matrix for which trace(C M) is the pull term plus the penalty."""
        return pull_matrix(self.problem, self._map)

    def refresh(self, L: np.ndarray, width: float = 0, slack: float = 1, stride: int = 1) -> None:
        """List every pair within ``slack`` times a margin, and keep old ones that stay near."""
        old = self.pairs if stride == self._stride else None
        self.pairs = None
        self._stride = stride
        limit = pair_limit(self.n_pairs / stride)
        if self.active_share * self.n_pairs / stride > limit:
            return

        n_axes = len(L)
        if slack > 1 and self.n_pairs / stride > LONG_SEARCH:
            L, n_axes = long_axes_first(L, self.C)
        Z, D_target, widest_margin = self._embed(self.problem.X, L)
        self._margins = 1 + D_target
        reach = slack * (widest_margin + width / 2)
        self.pairs = renew_pairs(
            self._search_blocks, Z, n_axes, reach, old, slack, stride, limit, self._map
        )

    def __call__(self, L: np.ndarray, width: float = SHARP, rough: bool = False) -> Value:
        """Evaluate the loss, with the hinge's slope ramped over ``width`` around its corner."""
        problem = self.problem
        X = self._X32 if rough and self.pairs is not None else problem.X
        Z, D_target, widest_margin = self._embed(X, L)
        targets = Targets(self._starts, problem.targets.data, D_target)
        count = self._stride * problem.count
        forces: Forces = []
        if self.pairs is None:
            sums, pull, R, n_active = push_tiles(
                X, Z, count, targets, self._blocks, self._stride, width, self._map
            )
            R *= -self.push_weight
            self.active_share = n_active * self._stride / max(2 * self.n_pairs, 1)
            drift = 0.0
        else:
            reach = widest_margin + width / 2
            sums, pull, pushes = push_listed(Z, self.pairs, count, targets, reach, width, self._map)
            R = np.zeros(X.shape, X.dtype)
            forces += [(active, slopes, -self.push_weight) for active, slopes in pushes]
            drift = margin_drift(D_target, self._margins)

        pull_weights = (1 - problem.mu) * targets.eta
        forces.append((self._target_pairs, pull_weights + self.push_weight * pull, 1.0))
        linear = pull_weights @ D_target + np.vdot(L @ problem.penalty, L)
        hinges, smooth_hinges, slopes, n_positive = sums
        return Value(
            objective=linear + problem.mu * hinges,
            smooth=linear + self.push_weight * smooth_hinges,
            dual=self.push_weight * slopes,
            triples=n_positive,
            G=gather(X, forces, R, self._map) + problem.penalty,
            R=R,
            drift=drift,
        )

    @cached_property
    def _X32(self) -> np.ndarray:
        return self.problem.X.astype(np.float32)

    def _embed(self, X: np.ndarray, L: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the mapped rows, each target's distance D_ij, and each row's largest 1 + D_ij."""
        Z = project(X, L.T.astype(X.dtype, copy=False), self._map)
        D_target = distances(Z, self._i, self._j, self._map)
        return Z, D_target, widest_margins(self._i, D_target, len(Z))


def make_loss(problem: Problem, thread_map: Map = map) -> HingeLoss:
    """Return the loss of a problem, whether classes imply its triples or they are given."""
    if isinstance(problem, TripletProblem):
        return TripletLoss(problem, thread_map)
    return Loss(problem, thread_map)


def _value(problem: Problem, L: np.ndarray, impostors: np.ndarray | None = None) -> Value:
    centred = problem.X - np.median(problem.X, axis=0)  # an offset would cost digits
    with threads(len(centred) * centred.size) as thread_map:
        loss = make_loss(replace(problem, X=centred), thread_map)
        if impostors is None:
            loss.refresh(L)
        else:
            loss.pairs = impostors
        return loss(L)


def objective(problem: Problem, L: np.ndarray, impostors: np.ndarray | None = None) -> float:
    """Return the loss at M = L'L, plus the penalty (equations 4, 25 and 29).

    E(M) = (1 - mu) sum_ij eta_ij D_ij + mu sum_ijl eta_ij [1 + D_ij - D_il]+.

    Parameters
    ----------
    problem : Problem
    L : ndarray of shape (r, d)
    impostors : ndarray of shape (m, 2), optional
        Pairs of the problem's rows, such as a `Solution` holds. Only their hinges are summed,
        which saves the search (section 4.2). By default all triples count.
    """
    return float(_value(problem, L, impostors).objective)


def row_gradient(
    problem: Problem, L: np.ndarray, impostors: np.ndarray | None = None
) -> np.ndarray:
    """Return dE/dx for each row of ``problem.X``, of shape (n, d) (equations 30, 31 and 33).

    The copies of a row move as one. The arguments are those of `objective`.
    """
    return 2 * _value(problem, L, impostors).R @ L.T @ L


def count_active(problem: Problem, L: np.ndarray) -> tuple[int, int]:
    """Return how many triples have a positive hinge (equation 32), and how many there are."""
    class_sizes = np.bincount(problem.y, problem.count)
    n_others = problem.count.sum() - class_sizes[problem.y]
    n_triples = problem.targets.sum(axis=1) @ n_others
    return round(_value(problem, L).triples), round(n_triples)
