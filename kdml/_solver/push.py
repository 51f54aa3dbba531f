"""Faster sums of the push term than `kdml.paper.loss.push_all`, with the same answers.

Few impostors are near as a rule, so they are kept in a working set. When many are, a list would
be slow and large, and the same sums are taken over tiles of all pairs instead.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from kdml._core.threads import Map, threads
from kdml._solver.blocks import class_blocks, class_pairs
from kdml._solver.kernels import Targets, push_triplets
from kdml._solver.schedule import pair_limit
from kdml._solver.screen import ANCHOR_ROWS
from kdml._solver.search import (
    LONG_SEARCH,
    block_scans,
    facing_scans,
    long_axes_first,
    margin_drift,
    renew_pairs,
    widest_margins,
)
from kdml._solver.sums import (
    TILE_ROWS,
    Forces,
    distances,
    gather,
    project,
    push_differences,
    push_listed,
    push_tiles,
)
from kdml.paper.loss import SHARP, Loss, Push
from kdml.paper.problem import Problem, TripletProblem

# With a squared norm of this many target distances, products leave a distance only six digits.
_FAR = 1e10
_FACING_STRIDE = 4  # thinner samples of the pairs are too small to repay sorting their rows


class FastPush:
    """The push of one problem, summed over pairs that `refresh` renews. `Loss` can call it.

    Attributes
    ----------
    n_pairs : int
        How many pairs of a row and a possible impostor there are.
    pairs : ndarray of shape (m, 2) or None
        The working set. None stands for all pairs, taken by tiles.
    stride : int
        The last refresh looked at one pair in this many.
    active_share : float
        The share of the pairs that had a slope, when they were last taken by tiles.
    drift : float
        How far distances had moved at the last call, since the last refresh: 0.1 for 10%.
    rough : bool
        Set it to allow float32, which is twice as fast and good for a step, but not for a proof.
    mapped : bool
        Set it to take the forces between the mapped rows, which costs less if L is short. G then
        has the shape of L, and stands for L @ G. That is enough for a step, but not for a proof.
    """

    def __init__(self, problem: Problem, thread_map: Map) -> None:
        self.problem = problem
        self.n_pairs = 0
        self.pairs: np.ndarray | None = None
        self.active_share = 0.0
        self.drift = 0.0
        self.rough = False
        self.mapped = False
        self._map = thread_map
        self._i, self._j = problem.target_pairs()
        self._target_pairs = np.stack([self._i, self._j], axis=1)
        self.stride = 1
        self._margins = np.ones(len(self._i))  # 1 + D_ij at the last refresh

    def refresh(self, L: np.ndarray, width: float = 0, slack: float = 1, stride: int = 1) -> None:
        """Make the working set hold every pair within ``slack`` times a margin.

        ``width`` is that of the hinge's rounded corner. With a ``stride``, only one pair in that
        many need be looked at, and it counts for them all.
        """

    def __call__(self, problem: Problem, L: np.ndarray, width: float = SHARP) -> Push:
        """Sum the hinges of the working set. ``problem`` is the one that it was made for."""
        raise NotImplementedError

    def _rows(self) -> np.ndarray:
        return self._X32 if self.rough else self.problem.X

    @cached_property
    def _X32(self) -> np.ndarray:
        return self.problem.X.astype(np.float32)

    def _embed(self, X: np.ndarray, L: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mapped rows, and each target's distance D_ij."""
        Z = project(X, L.T.astype(X.dtype, copy=False), self._map)
        return Z, distances(Z, self._i, self._j, self._map)


class WorkingSet(FastPush):
    """The push over the triples that classes imply."""

    def __init__(self, problem: Problem, thread_map: Map = map) -> None:
        super().__init__(problem, thread_map)
        self._starts = problem.targets.indptr.astype(np.int64)
        self._blocks = class_blocks(problem, TILE_ROWS)
        self._search_blocks = class_blocks(problem, ANCHOR_ROWS)
        self._class_pairs = class_pairs(problem)
        self.n_pairs = sum(block.n_pairs for block in self._blocks)

    def refresh(self, L: np.ndarray, width: float = 0, slack: float = 1, stride: int = 1) -> None:
        """List every pair within ``slack`` times a margin, and keep old ones that stay near."""
        old = self.pairs if stride == self.stride else None
        self.pairs = None
        self.stride = stride
        limit = pair_limit(self.n_pairs / stride)
        if self.active_share * self.n_pairs / stride > limit:
            return

        n_axes = len(L)
        if slack > 1 and self.n_pairs / stride > LONG_SEARCH:
            L, n_axes = long_axes_first(L)
        Z, D_target = self._embed(self._rows(), L)
        self._margins = 1 + D_target
        reach = slack * (widest_margins(self._i, D_target, len(Z)) + width / 2)
        if self._class_pairs and stride <= _FACING_STRIDE:
            scans = facing_scans(self._class_pairs, Z, reach, stride)
        else:
            scans = block_scans(self._search_blocks, stride)
        self.pairs = renew_pairs(scans, Z, n_axes, reach, old, slack, limit, self._map)

    def __call__(self, problem: Problem, L: np.ndarray, width: float = SHARP) -> Push:
        """Sum the hinges of the working set, or of all pairs if there is none."""
        X = self._rows()
        Z, D_target = self._embed(X, L)
        targets = Targets(self._starts, problem.targets.data, D_target)
        count = self.stride * problem.count
        Y = Z if self.mapped else X
        forces: Forces = []
        if self.pairs is None:
            arguments = Y, Z, count, targets, self._blocks, self.stride, width
            if self._rows_lie_far or _lie_far(Z, 1 + D_target.sum() / max(len(D_target), 1)):
                sums, pull, R, n_active = push_differences(*arguments)
            else:
                sums, pull, R, n_active = push_tiles(*arguments, self._map)
            self.active_share = n_active * self.stride / max(2 * self.n_pairs, 1)
            self.drift = 0.0
        else:
            reach = widest_margins(self._i, D_target, len(Z)) + width / 2
            sums, pull, forces = push_listed(Z, self.pairs, count, targets, reach, width, self._map)
            R = np.zeros(Y.shape, Y.dtype)
            self.drift = margin_drift(D_target, self._margins)
        G = gather(X, Y, [*forces, (self._target_pairs, pull)], R, self._map)
        return Push._make([*sums, G, R])

    @cached_property
    def _rows_lie_far(self) -> bool:
        X = self.problem.X
        D_target = distances(X, self._i, self._j, self._map)
        return bool(D_target.any()) and _lie_far(X, D_target.mean())


def _lie_far(X: np.ndarray, target_distance: float) -> bool:
    return bool(np.einsum("ij,ij->i", X, X).max() > _FAR * target_distance)


class TripletPush(FastPush):
    """The push over given triplets. Its working set is all of them, so it is never stale."""

    def __init__(self, problem: TripletProblem, thread_map: Map = map) -> None:
        super().__init__(problem, thread_map)
        self._triples = problem.given
        self._anchor = self._i[problem.given.pair]
        self._far = problem.given.impostor.astype(np.int32)
        self._far_pairs = np.stack([self._anchor, self._far], axis=1)
        self.pairs = self._far_pairs
        self.n_pairs = len(self._far_pairs)

    def __call__(self, problem: Problem, L: np.ndarray, width: float = SHARP) -> Push:
        """Sum the hinges. R comes back with no rows, as it is large and no solver needs it."""
        X = self._rows()
        Z, D_near = self._embed(X, L)
        D_far = distances(Z, self._anchor, self._far, self._map)
        Y = Z if self.mapped else X
        del Z  # R is as large, so only one of them is held at a time
        pair, _, weight = self._triples
        sums, pull, push = push_triplets(D_near, D_far, pair, weight, width)

        pulled = np.flatnonzero(pull)
        pushed = np.flatnonzero(push)
        forces = [
            (self._target_pairs[pulled], pull[pulled]),
            (self._far_pairs[pushed], -push[pushed]),
        ]
        G = gather(X, Y, forces, np.zeros(Y.shape, Y.dtype), self._map)
        return Push._make([*sums, G, X[:0]])


class FastLoss(Loss):
    """`Loss` itself, known to have a push that a solver can refresh."""

    push: FastPush


def make_push(problem: Problem, thread_map: Map = map) -> FastPush:
    """Return the push of a problem, whether classes imply its triples or they are given."""
    if isinstance(problem, TripletProblem):
        return TripletPush(problem, thread_map)
    return WorkingSet(problem, thread_map)


def push_near(
    problem: Problem, L: np.ndarray, width: float = SHARP, pairs: np.ndarray | None = None
) -> Push:
    """Do as `push_all` does, after a search for the impostors that are near.

    Given ``pairs`` (m, 2) of the problem's rows, it sums only their hinges, and saves the search.
    """
    centred = problem.X - np.median(problem.X, axis=0)  # an offset would cost digits
    problem = replace(problem, X=centred)
    with threads(len(centred) * centred.size) as thread_map:
        push = make_push(problem, thread_map)
        if pairs is None:
            push.refresh(L, width)
        else:
            push.pairs = pairs
        return push(problem, L, width)
