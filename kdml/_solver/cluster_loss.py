"""The loss of multi-metric LMNN, in the form that LMNN's solver takes (chapter 5).

Each cluster measures the pairs on its own sheet (see `sheets.py`), with LMNN's loops and working
set. The margins tie the clusters together, since a row's target and its impostor may lie in
different ones. The certificate holds too, with one matrix C - A for each cluster.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from kdml._core.threads import Map
from kdml._solver.impostors import SEARCH_ROWS, Block
from kdml._solver.kernels import Targets, pair_distances
from kdml._solver.schedule import pair_limit
from kdml._solver.sheets import Sheet, make_sheet, sheet_blocks
from kdml._solver.sums import TILE_ROWS, Forces, gather, push_listed, push_tiles
from kdml._solver.value import SHARP, Value
from kdml._solver.working_set import long_axes_first, margin_drift, renew_pairs, widest_margins
from kdml.paper.problem import Problem
from kdml.paper.whitening import pull_matrix

# Each cluster's pull is whitened in turn. A small cluster may feel none along some directions, so
# the whitening adds this share of the pull that an average cluster of its size feels.
_SHARED_PULL = 0.1
# The certificate divides by the pull, so it counts a pull below this, once whitened, as this.
_NO_PULL = 1e-9


class _Push(NamedTuple):
    """One sheet's hinges."""

    sums: np.ndarray  # (4,) as `push_pairs` returns them
    pull: np.ndarray  # the sum of the slopes for each of the anchors' targets
    forces: Forces  # of the listed pairs
    tile_gradient: np.ndarray | float = 0.0  # (d, d) dE/dM of the pairs taken by tiles
    n_active: float = 0.0  # how many of those have a slope


class ClusterLoss:
    """Equation 4 with a metric for each cluster. `HingeLoss` describes its attributes.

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
        self.problem = problem
        self.pairs: np.ndarray | None = None
        self.push_weight = problem.mu
        self.active_share = 0.0
        self.n_pairs = int(len(cluster) ** 2 - np.sum(np.bincount(problem.y) ** 2))
        self._map = thread_map
        self._i, _ = problem.target_pairs()
        self._stride = 1
        self._margins = np.ones(len(self._i))  # 1 + D_ij at the last refresh

        self._members = [np.flatnonzero(cluster == c) for c in range(cluster.max() + 1)]
        self._listed: list[np.ndarray] = []  # each cluster's working set, on its full sheet
        no_pairs = np.empty((0, 2), np.int32)
        self._sheets = [make_sheet(problem, members, no_pairs) for members in self._members]

        pulls, axes = np.linalg.eigh([self._pull_matrix(members) for members in self._members])
        shares = np.bincount(cluster, problem.count) / problem.count.sum()
        scales = pulls.clip(0) + _SHARED_PULL * shares[:, None]
        self.bases = axes / np.sqrt(scales)[:, None, :]
        identity = np.eye(problem.X.shape[1])
        self.C = np.maximum(pulls / scales, _NO_PULL)[:, None, :] * identity
        self._added_pull = self.C - (pulls / scales)[:, None, :] * identity

    def refresh(self, L: np.ndarray, width: float = 0, slack: float = 1, stride: int = 1) -> None:
        """List every pair within ``slack`` times a margin, and keep old ones that stay near."""
        _, D_target = self._embed(self.problem.X, L)
        self._margins = 1 + D_target
        reach = slack * (widest_margins(self._i, D_target, len(self.problem.X)) + width / 2)
        self._listed = self._search(L, reach, slack, stride)
        self._stride = stride
        self.pairs = np.concatenate(self._listed) if self._listed else None
        self._sheets = [
            make_sheet(self.problem, members, self._listed[c] if self._listed else None)
            for c, members in enumerate(self._members)
        ]

    def __call__(self, L: np.ndarray, width: float = SHARP, rough: bool = False) -> Value:
        """Evaluate the loss, with the hinge's slope ramped over ``width`` around its corner."""
        problem = self.problem
        X = self._X32 if rough and self.pairs is not None else problem.X
        mapped, D_target = self._embed(X, L)
        reach = widest_margins(self._i, D_target, len(X)) + width / 2
        push = partial(self._push, D_target=D_target, reach=reach, width=width)
        pushes = list(self._map(lambda job: push(*job), zip(self._sheets, mapped, strict=True)))

        pull_weights = (1 - problem.mu) * problem.targets.data
        target_slopes = pull_weights.copy()
        for sheet, part in zip(self._sheets, pushes, strict=True):
            target_slopes[sheet.anchor_targets] += self.push_weight * part.pull

        def gradient(c: int) -> np.ndarray:
            sheet = self._sheets[c]
            rows = X[sheet.rows]
            pulls = (sheet.target_pairs, target_slopes[sheet.member_targets], 1.0)
            G = gather(rows, [*pushes[c].forces, pulls], np.zeros_like(rows), map)
            return self.bases[c].T @ (G + pushes[c].tile_gradient) @ self.bases[c]

        G = np.array(list(self._map(gradient, range(len(L)))))
        if self.pairs is None:
            self.active_share = sum(part.n_active for part in pushes) * self._stride / self.n_pairs
        linear = pull_weights @ D_target
        hinges, smooth_hinges, slopes, n_positive = np.sum([part.sums for part in pushes], axis=0)
        return Value(
            objective=linear + problem.mu * hinges,
            smooth=linear + self.push_weight * smooth_hinges,
            dual=self.push_weight * slopes,
            triples=n_positive,
            G=G + self._added_pull,
            R=np.empty(0, X.dtype),  # each sheet has its own, and the solver reads only the dtype
            drift=0.0 if self.pairs is None else margin_drift(D_target, self._margins),
        )

    @cached_property
    def _X32(self) -> np.ndarray:
        return self.problem.X.astype(np.float32)

    def _pull_matrix(self, members: np.ndarray) -> np.ndarray:
        """Return the pull matrix of the target pairs that end at one of these rows."""
        targets = self.problem.targets.copy()
        targets.data[~np.isin(targets.indices, members)] = 0
        targets.eliminate_zeros()
        return pull_matrix(replace(self.problem, targets=targets), self._map)

    def _embed(self, X: np.ndarray, L: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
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
        keep_old = self._listed and stride == self._stride
        listed = []
        for c, members in enumerate(self._members):
            # A pull that is the same in all directions keeps the free ones in the search.
            rotated, n_axes = long_axes_first(L[c], np.eye(len(L[c])))
            Z = self.problem.X @ (self.bases[c] @ rotated.T)
            blocks = sheet_blocks(self.problem, members, SEARCH_ROWS)
            # The search looks only at the rows after a block, so turn each block round as well.
            blocks += [Block(anchors, after, before) for anchors, before, after in blocks]
            pairs = renew_pairs(
                [block for block in blocks if block.n_pairs],
                np.r_[Z, Z[members]],
                n_axes,
                _on_sheet(reach, members),
                self._listed[c] if keep_old else None,
                slack,
                stride,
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
    ) -> _Push:
        """Sum the hinges on one sheet, given its mapped rows and all the rows' margins."""
        eta = self.problem.targets.data
        targets = Targets(sheet.starts, eta[sheet.anchor_targets], D_target[sheet.anchor_targets])
        count = self._stride * self.problem.count[sheet.rows]
        if sheet.impostor_pairs is None:
            X = self.problem.X[sheet.rows]
            blocks = sheet_blocks(self.problem, sheet.members, TILE_ROWS)
            sums, pull, R, n_active = push_tiles(
                X, Z, count, targets, blocks, self._stride, width, map
            )
            return _Push(sums, pull, [], gather(X, [], -self.push_weight * R, map), n_active)
        reach = _on_sheet(reach[sheet.anchors], sheet.members)
        sums, pull, active = push_listed(Z, sheet.impostor_pairs, count, targets, reach, width, map)
        return _Push(sums, pull, [(pairs, slopes, -self.push_weight) for pairs, slopes in active])


def _on_sheet(reach: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Extend the anchors' reach over a sheet's members, which have no margin there."""
    return np.r_[reach, np.full(len(members), -np.inf)]
