"""Coordinates in which an LMNN problem is well conditioned (chapter 3).

The pull term is trace(C M), with C the scatter of the target differences. A change of coordinates
leaves the optimum where it is, so the solvers work where C = I.

Directions in which C is zero are of two kinds. If no row varies along one, it is dropped. If
rows do vary along it, it is *free*: stretching it costs no pull, so rows that differ along it can
be moved out of each other's way for nothing. The rows therefore fall into groups with equal free
coordinates, only impostors within a group matter, and the free directions are added at the end.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from kdml.paper.loss import pull_matrix
from kdml.paper.metric import distance_blocks
from kdml.paper.problem import Problem

_NULL = 1e-12  # rounding blurs 1e-15 of a scale, so what is below this share of it counts as zero
_CONSTANT = 1e-14  # a column that varies by a smaller share of its values varies only by rounding
_NO_SPREAD = 1e-9  # whitened rows with less scatter than this along a direction do not vary there
_APART = 1e-3  # along a null direction, rows differ if by this share of a target's distance
_LEAST_WEIGHT = 0.002  # of a free direction that tells no classes apart; the best one's is 1
_CLEARANCE = 1.01  # groups are put a little beyond the margin, so that rounding leaves no hinge
_MIN_PULL = 1e-3  # stands in for the total weight of the targets when there are none
_START_DISTANCE = 2  # a target's mean squared distance at the start, comparable to the margin
_CENTRE_ROWS = 64  # the median of so few rows is central enough to save the digits


def class_axes(problem: Problem, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues and eigenvectors of the covariance of the class means of X (n, r)."""
    members = csr_array((problem.count, (problem.y, np.arange(len(X)))))
    sizes = members.sum(axis=1)[:, None]
    sums = members @ X
    weighted_means = (sums - sizes * sums.sum(axis=0) / sizes.sum()) / np.sqrt(sizes.clip(1))
    values, vectors = np.linalg.eigh(weighted_means.T @ weighted_means / sizes.sum())
    return values.clip(0), vectors


@dataclass
class Whitened:
    """A problem in the coordinates ``(X - centre) @ basis``, and the way back."""

    problem: Problem
    basis: np.ndarray  # (d, r)
    dual_basis: np.ndarray  # (d, r) basis.T @ dual_basis = I, so a table's L becomes L @ this
    free: np.ndarray  # (d, f) the free directions
    group_positions: np.ndarray  # (n_groups, f) each group's coordinates along them

    @property
    def has_free_directions(self) -> bool:
        """Whether the rows fall into groups that can be moved apart for nothing."""
        return len(self.group_positions) > 1

    @property
    def is_trivial(self) -> bool:
        """Whether there is nothing to pull or nothing to push, so that M = 0 is optimal here."""
        return not (self.basis.size and self.problem.has_triples())

    def start(self) -> np.ndarray:
        """Return the multiple of I under which a target is at squared distance 2 on average."""
        r = self.basis.shape[1]
        pull = _START_DISTANCE * (1 - self.problem.mu) * self.problem.targets.data.sum()
        return np.sqrt(pull / max(r, 1)) * np.eye(r)

    def restore(self, L: np.ndarray) -> np.ndarray:
        """Return L in the table's coordinates, with the groups a margin apart."""
        if not self.has_free_directions:
            return L @ self.basis.T
        i, j = self.problem.target_pairs()
        Z = self.problem.X @ L.T
        margins = 1 + np.square(Z[i] - Z[j]).sum(axis=1)
        widest_margin = np.ones(len(self.group_positions))
        np.maximum.at(widest_margin, self.problem.group[i], margins)
        stretch = 0.0
        for groups, D2 in distance_blocks(self.group_positions, self.group_positions):
            np.fill_diagonal(D2[:, groups], np.inf)
            to_nearest_group = D2.min(axis=1).clip(_LEAST_WEIGHT * _APART**2)
            stretch = max(stretch, (widest_margin[groups] / to_nearest_group).max())
        return np.r_[L @ self.basis.T, np.sqrt(_CLEARANCE * stretch) * self.free.T]


def whiten(problem: Problem) -> Whitened:
    """Move a problem to coordinates in which C = I."""
    X = problem.X - np.median(problem.X[:: max(1, len(problem.X) // _CENTRE_ROWS)], axis=0)
    total_weight = max((1 - problem.mu) * problem.targets.data.sum(), _MIN_PULL)
    mean_C = pull_matrix(problem) / total_weight

    # Scale the columns first, so that their units don't decide which directions are null.
    extent = np.maximum(X.max(axis=0), -X.min(axis=0))
    varies = extent > _CONSTANT * np.abs(problem.X[0])
    target_spread = np.sqrt(np.diag(mean_C))
    unit = np.where(target_spread > _NULL * extent, target_spread, extent)
    scale = np.divide(1, unit, out=np.zeros_like(unit), where=varies)
    values, vectors = np.linalg.eigh(scale[:, None] * mean_C * scale)
    vectors *= scale[:, None]
    pulled = values > _NULL * max(values[-1], 1)
    basis = vectors[:, pulled] / np.sqrt(total_weight * values[pulled])
    free = vectors[:, ~pulled]

    W = X @ basis
    if problem.penalty.any():  # the penalty hides the directions in which no row varies
        values, vectors = np.linalg.eigh(W.T @ W)
        vectors = vectors[:, values > _NO_SPREAD]
        basis = basis @ vectors
        W = W @ vectors
    whitened = replace(problem, X=W, penalty=basis.T @ problem.penalty @ basis)
    dual_basis = total_weight * mean_C @ basis

    F = X @ free
    if not (np.ptp(F, axis=0) > _APART).any():
        return Whitened(whitened, basis, dual_basis, free[:, :0], F[:1, :0])
    member, group = _free_groups(F)
    # Any wide enough stretch is optimal. Favour the directions in which the classes' means differ.
    values, vectors = class_axes(problem, F)
    vectors *= np.sqrt(values / max(values[-1], _APART**2) + _LEAST_WEIGHT)
    return Whitened(whitened.grouped(group), basis, dual_basis, free @ vectors, F[member] @ vectors)


def _free_groups(F: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group rows with equal free coordinates F (n, f); return a row of each, and each row's."""
    order = np.argsort(F, axis=0)
    jumps = np.diff(np.take_along_axis(F, order, 0), axis=0, prepend=-np.inf) > _APART
    levels = np.take_along_axis(jumps.cumsum(axis=0), np.argsort(order, axis=0), 0)
    _, member, group = np.unique(levels, axis=0, return_index=True, return_inverse=True)
    return member, group
