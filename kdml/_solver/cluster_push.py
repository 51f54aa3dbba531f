"""The push of multi-metric LMNN, in the form that LMNN's solver takes (chapter 5).

Each cluster measures the pairs on its own sheet (see `sheets.py`), with LMNN's loops and working
set. The margins tie the clusters together, since a row's target and its impostor may lie in
different ones. The certificate holds too, with one matrix C - A for each cluster.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kdml._core.threads import Map
from kdml._solver.blocks import Block
from kdml._solver.kernels import Targets, pair_distances
from kdml._solver.push import FastPush
from kdml._solver.schedule import pair_limit
from kdml._solver.screen import ANCHOR_ROWS
from kdml._solver.search import (
    block_scans,
    long_axes_first,
    margin_drift,
    renew_pairs,
    widest_margins,
)
from kdml._solver.sheets import Sheet, make_sheet, sheet_blocks
from kdml._solver.sums import TILE_ROWS, Forces, gather, push_listed, push_tiles
from kdml.paper.loss import SHARP, Push, pull_matrix
from kdml.paper.problem import Problem

# Each cluster's pull is whitened in turn. A small cluster may feel none along some directions, so
# the whitening adds this share of the pull that an average cluster of its size feels.
_SHARED_PULL = 0.1
# The certificate divides by the pull, so it counts a pull below this, once whitened, as this.
_NO_PULL = 1e-9
_RANK_ROUNDING = 1e-13  # a singular value below this share of the largest is only rounding


class _SheetPush(NamedTuple):
    """One sheet's hinges."""

    sums: np.ndarray  # (4,) as `push_pairs` returns them
    pull: np.ndarray  # the sum of the slopes for each of the anchors' targets
    forces: Forces  # of the listed pairs
    tile_gradient: np.ndarray | float = 0.0  # (d, d) dE/dM of the pairs taken by tiles
    n_active: float = 0.0  # how many of those have a slope


class ClusterPush(FastPush):
    """Equation 28 with a metric for each cluster. ``C`` is the stack of their pull matrices.

    ``hides_pull`` says that some cluster's pull is real but below `_NO_PULL`, as beside a far
    outlier. The best metric may then stretch that direction hugely, and no bound holds.

    It takes a stack L of shape (n_clusters, d, d). Cluster c maps a row x to ``L[c] @
    bases[c].T @ x``.

    Parameters
    ----------
    problem : Problem
        A whitened problem with one group and no penalty.
    cluster : ndarray of shape (n,)
        The cluster of each of its rows, from 0.
    """

    def __init__(self, problem: Problem, cluster: np.ndarray, thread_map: Map = map) -> None:
        super().__init__(problem, thread_map)
        self.n_pairs = int(len(cluster) ** 2 - np.sum(np.bincount(problem.y) ** 2))
        self._members = [np.flatnonzero(cluster == c) for c in range(cluster.max() + 1)]
        self._listed: list[np.ndarray] = []  # each cluster's working set, on its full sheet
        no_pairs = np.empty((0, 2), np.int32)
        self._sheets = [make_sheet(problem, members, no_pairs) for members in self._members]

        pulled = [self._pulled_to(members) for members in self._members]
        pulls, axes = np.linalg.eigh([pull_matrix(part) for part in pulled])
        shares = np.bincount(cluster, problem.count) / problem.count.sum()
        scales = pulls.clip(0) + _SHARED_PULL * shares[:, None]
        self.bases = axes / np.sqrt(scales)[:, None, :]
        identity = np.eye(problem.X.shape[1])
        self.C = np.maximum(pulls / scales, _NO_PULL)[:, None, :] * identity
        least = _NO_PULL * scales
        self.hides_pull = any(map(_has_faint_pull, pulled, pulls < least))

    def refresh(self, L: np.ndarray, width: float = 0, slack: float = 1, stride: int = 1) -> None:
        """List every pair within ``slack`` times a margin, and keep old ones that stay near."""
        _, D_target = self._embed_sheets(self.problem.X, L)
        self._margins = 1 + D_target
        reach = slack * (widest_margins(self._i, D_target, len(self.problem.X)) + width / 2)
        self._listed = self._search(L, reach, slack, stride)
        self.stride = stride
        self.pairs = np.concatenate(self._listed) if self._listed else None
        self._sheets = [
            make_sheet(self.problem, members, self._listed[c] if self._listed else None)
            for c, members in enumerate(self._members)
        ]

    def __call__(self, problem: Problem, L: np.ndarray, width: float = SHARP) -> Push:
        """Sum the hinges on all the sheets. Each has its own R, so that comes back empty."""
        X = self.problem.X if self.pairs is None else self._rows()
        mapped, D_target = self._embed_sheets(X, L)
        reach = widest_margins(self._i, D_target, len(X)) + width / 2
        push = partial(self._push, D_target=D_target, reach=reach, width=width)
        pushes = list(self._map(lambda job: push(*job), zip(self._sheets, mapped, strict=True)))

        target_slopes = np.zeros(len(D_target))
        for sheet, part in zip(self._sheets, pushes, strict=True):
            target_slopes[sheet.anchor_targets] += part.pull

        def gradient(c: int) -> np.ndarray:
            sheet = self._sheets[c]
            rows = X[sheet.rows]
            pulls = (sheet.target_pairs, target_slopes[sheet.member_targets])
            G = gather(rows, rows, [*pushes[c].forces, pulls], np.zeros_like(rows), map)
            return self.bases[c].T @ (G + pushes[c].tile_gradient) @ self.bases[c]

        G = np.array(list(self._map(gradient, range(len(L)))))
        if self.pairs is None:
            self.active_share = sum(part.n_active for part in pushes) * self.stride / self.n_pairs
        self.drift = 0.0 if self.pairs is None else margin_drift(D_target, self._margins)
        sums = np.sum([part.sums for part in pushes], axis=0)
        return Push._make([*sums, G, X[:0]])

    def _pulled_to(self, members: np.ndarray) -> Problem:
        """Return the problem with only the target pairs that end at one of these rows."""
        targets = self.problem.targets.copy()
        targets.data[~np.isin(targets.indices, members)] = 0
        targets.eliminate_zeros()
        return replace(self.problem, targets=targets)

    def _embed_sheets(self, X: np.ndarray, L: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Return each sheet's mapped rows, and each target's distance in its own metric."""
        maps = (self.bases @ L.mT).astype(X.dtype)
        mapped = list(self._map(lambda c: X[self._sheets[c].rows] @ maps[c], range(len(L))))
        D_target = np.empty(len(self._i))
        for sheet, Z in zip(self._sheets, mapped, strict=True):
            D_target[sheet.member_targets] = pair_distances(Z, *sheet.target_pairs.T.copy())
        return mapped, D_target

    def _search(
        self, L: np.ndarray, reach: np.ndarray, slack: float, stride: int
    ) -> list[np.ndarray]:
        """Return each cluster's new working set, or none at all if they would be too long."""
        room = pair_limit(self.n_pairs / stride)
        if self.active_share * self.n_pairs / stride > room:
            return []
        keep_old = self._listed and stride == self.stride
        listed = []
        for c, members in enumerate(self._members):
            rotated, n_axes = long_axes_first(L[c])
            Z = self.problem.X @ (self.bases[c] @ rotated.T)
            blocks = sheet_blocks(self.problem, members, ANCHOR_ROWS)
            # The search looks only at the rows after a block, so turn each block round as well.
            blocks += [Block(anchors, after, before) for anchors, before, after in blocks]
            pairs = renew_pairs(
                block_scans([block for block in blocks if block.n_pairs], stride),
                np.r_[Z, Z[members]],
                n_axes,
                _on_sheet(reach, members),
                self._listed[c] if keep_old else None,
                slack,
                room,
                self._map,
            )
            if pairs is None:
                return []
            listed.append(pairs)
            room -= len(pairs)
        return listed

    def _push(
        self, sheet: Sheet, Z: np.ndarray, D_target: np.ndarray, reach: np.ndarray, width: float
    ) -> _SheetPush:
        """Sum the hinges on one sheet, given its mapped rows and all the rows' margins."""
        eta = self.problem.targets.data
        targets = Targets(sheet.starts, eta[sheet.anchor_targets], D_target[sheet.anchor_targets])
        count = self.stride * self.problem.count[sheet.rows]
        if sheet.impostor_pairs is None:
            X = self.problem.X[sheet.rows]
            blocks = sheet_blocks(self.problem, sheet.members, TILE_ROWS)
            sums, pull, R, n_active = push_tiles(
                X, Z, count, targets, blocks, self.stride, width, map
            )
            return _SheetPush(sums, pull, [], gather(X, X, [], R, map), n_active)
        reach = _on_sheet(reach[sheet.anchors], sheet.members)
        sums, pull, forces = push_listed(Z, sheet.impostor_pairs, count, targets, reach, width, map)
        return _SheetPush(sums, pull, forces)


def _has_faint_pull(problem: Problem, is_weak: np.ndarray) -> bool:
    """Tell whether targets differ, beyond rounding, in more directions than are not weak (d,)."""
    i, j = problem.target_pairs()
    differences = problem.X[i] - problem.X[j]
    if not (is_weak.any() and differences.any()):
        return False
    spreads = np.linalg.svd(differences, compute_uv=False)
    rank = np.count_nonzero(spreads > _RANK_ROUNDING * spreads[0])
    return bool(rank > np.count_nonzero(~is_weak))


def _on_sheet(reach: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Extend the anchors' reach over a sheet's members, which have no margin there."""
    return np.r_[reach, np.full(len(members), -np.inf)]
