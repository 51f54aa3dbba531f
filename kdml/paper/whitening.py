"""Coordinates in which an LMNN problem is well conditioned (chapter 3).

The pull term is trace(C M), with C the scatter of the target differences. A change of coordinates
leaves the optimum where it is, so the solvers work where C = I.

Directions in which C is zero are of two kinds. If no row varies along one, it is dropped. If
rows do vary along it, it is *free*: stretching it costs no pull, so rows that differ along it can
be moved out of each other's way for nothing. The rows therefore fall into groups with equal free
coordinates, only impostors within a group matter, and the free directions are added at the end.

A bound that is proven in the new coordinates holds for the table only if the change lost nothing.
So `Whitened.blur` says how much rounding may have changed, and the bound is lowered by that share.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dpotrf
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from kdml._core.linalg import principal_axes
from kdml._core.threads import pieces
from kdml.paper.loss import pull_matrix
from kdml.paper.metric import pair_distances, psd_root
from kdml.paper.problem import Problem

_EPSILON = np.finfo(float).eps
_ROUNDING = 64 * _EPSILON  # values that differ by a smaller share differ only by rounding
_NULL = 1e-12  # a spread below this share of the largest cannot be measured, and counts as zero
_WELL_CONDITIONED = 1e-7  # an eigenvalue above this share of the largest keeps nine digits
_QR_ROWS = 4096  # longer blocks would add up more rounding
_NO_SPREAD = 1e-9  # whitened rows with less scatter than this along a direction do not vary there
_LEAST_WEIGHT = 0.002  # of a free direction that tells no classes apart; the best one's is 1
_CLEARANCE = 1.01  # groups are put a little beyond the margin, so that rounding leaves no hinge
_MIN_PULL = 1e-3  # stands in for the total weight of the targets when there are none
_START_DISTANCE = 2  # a target's mean squared distance at the start, comparable to the margin
_CENTRE_ROWS = 64  # the median of so few rows is central enough to save the digits


@dataclass
class Whitened:
    """A problem in the coordinates ``(X - centre) @ basis``, and the way back."""

    problem: Problem
    basis: np.ndarray  # (d, r)
    dual_basis: np.ndarray  # (d, r) basis.T @ dual_basis = I, so a table's L becomes L @ this
    free: np.ndarray  # (d, f) the free directions
    group_positions: np.ndarray  # (n_groups, f) each group's coordinates along them
    blur: float  # the share by which rounding may have moved the optimum; 1 if nothing is known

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
        margins = 1 + pair_distances(self.problem.X @ L.T, i, j)
        widest_margin = np.ones(len(self.group_positions))
        np.maximum.at(widest_margin, self.problem.group[i], margins)
        to_nearest_group, _ = KDTree(self.group_positions).query(self.group_positions, k=[2])
        stretch = np.max(widest_margin / to_nearest_group[:, 0] ** 2)
        return np.r_[L @ self.basis.T, np.sqrt(_CLEARANCE * stretch) * self.free.T]


def whiten(problem: Problem, scatter_share: float = 0.0) -> Whitened:
    """Move a problem to coordinates in which C = I.

    With a ``scatter_share``, it is C plus that share of the rows' scatter that becomes I. Then no
    direction is free.
    """
    X = problem.X - np.median(problem.X[:: max(1, len(problem.X) // _CENTRE_ROWS)], axis=0)
    total_weight = max((1 - problem.mu) * problem.targets.data.sum(), _MIN_PULL)
    more_rows = np.sqrt(scatter_share) * (X - X.mean(axis=0)) if scatter_share else X[:0]
    size = np.abs(problem.X).max(axis=0)
    spreads, axes, dual_axes = pull_axes(problem, total_weight, more_rows)

    pulled = spreads > np.maximum(_NULL * spreads.max(initial=1), _ROUNDING * size @ np.abs(axes))
    lengths = np.sqrt(total_weight) * spreads[pulled]
    basis = axes[:, pulled] / lengths
    dual_basis = dual_axes[:, pulled] * lengths
    W = X @ basis
    free, group, is_exact = _free_groups(problem, X, axes[:, ~pulled], basis, W)
    rounding = _EPSILON * np.abs(X).max(axis=0) @ np.abs(basis)
    blur = min(1, np.sqrt(total_weight) * np.linalg.norm(rounding)) if is_exact else 1

    if problem.penalty.any():  # the penalty hides the directions in which no row varies
        varying = _varying_directions(W)
        if varying is not None:
            basis = basis @ varying
            dual_basis = dual_basis @ varying
            W = W @ varying
    whitened = replace(problem, X=W, penalty=basis.T @ problem.penalty @ basis)
    if not group.any():
        return Whitened(whitened, basis, dual_basis, free[:, :0], np.zeros((1, 0)), blur)

    # Any wide enough stretch is optimal. Favour the directions in which the classes' means differ.
    values, vectors = principal_axes(class_means(problem, X @ free), keep_null=True)
    free = free @ vectors * np.sqrt(values / (values[-1] or 1) + _LEAST_WEIGHT)
    _, member = np.unique(group, return_index=True)
    return Whitened(whitened.grouped(group), basis, dual_basis, free, X[member] @ free, blur)


def pull_axes(
    problem: Problem, total_weight: float, more_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Diagonalise C plus the scatter of ``more_rows`` (m, d), within the columns that vary.

    Returns
    -------
    spreads : ndarray of shape (r,)
        The root mean square of the target differences along each axis.
    axes, dual_axes : ndarray of shape (d, r)
        The axes, and their dual basis: ``axes.T @ dual_axes`` is I.
    """
    X = problem.X
    size = np.abs(X).max(axis=0)
    extent = np.ptp(X, axis=0)
    varies = extent > _ROUNDING * size
    C = (pull_matrix(problem) + more_rows.T @ more_rows) / total_weight

    # Scale the columns first, so that their units don't decide which directions are null.
    column_spreads = np.sqrt(np.diag(C))
    unit = np.where(column_spreads > _NULL * size, column_spreads, extent)[varies]
    values, vectors = np.linalg.eigh(C[np.ix_(varies, varies)] / unit / unit[:, None])
    spreads = np.sqrt(values.clip(0))
    if values.min(initial=1) < _WELL_CONDITIONED * values.max(initial=1):
        # C holds squares, and so only half of the digits. The differences themselves have them all.
        root = _pull_root(problem, more_rows)[:, varies] / unit / np.sqrt(total_weight)
        vectors, spreads, _ = np.linalg.svd(root.T, full_matrices=False)

    axes = np.zeros((len(varies), len(unit)))
    dual_axes = np.zeros_like(axes)
    axes[varies] = vectors / unit[:, None]
    dual_axes[varies] = vectors * unit[:, None]
    return spreads, axes, dual_axes


def _pull_root(problem: Problem, more_rows: np.ndarray) -> np.ndarray:
    """Return a square R with R'R = C plus the scatter of ``more_rows``, without squaring."""
    i, j = problem.target_pairs()
    root_weight = np.sqrt((1 - problem.mu) * problem.targets.data)
    root = np.linalg.qr(np.r_[psd_root(problem.penalty), more_rows], mode="r")
    for pairs in pieces(0, len(i), _QR_ROWS):
        differences = root_weight[pairs, None] * (problem.X[i[pairs]] - problem.X[j[pairs]])
        root = np.linalg.qr(np.r_[root, differences], mode="r")
    return np.asarray(root)


def _varying_directions(W: np.ndarray) -> np.ndarray | None:
    """Return the directions (r, m) in which whitened rows W (n, r) vary, or None for all."""
    scatter = W.T @ W
    least = _NO_SPREAD - _ROUNDING * np.trace(scatter)  # what rounding could hide is kept
    _, failed = dpotrf(scatter - least * np.eye(len(scatter)))  # far faster than the eigenvalues
    if not failed:
        return None
    values, vectors = np.linalg.eigh(scatter)
    return vectors[:, values > least]


def _free_groups(
    problem: Problem, X: np.ndarray, null: np.ndarray, basis: np.ndarray, W: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Group the rows that agree along the directions ``null`` (d, f), in which no pull was found.

    X (n, d) holds the centred rows, and W is ``X @ basis``.

    Returns
    -------
    free : ndarray of shape (d, f)
        The same directions, more exactly.
    group : ndarray of shape (n,)
    is_exact : bool
        Whether all targets agree along them, but for rounding. If not, a real pull was lost, as
        beside a value that is 1e15 times the others.
    """
    if not null.size:
        return null, np.zeros(len(X), dtype=int), True
    i, j = problem.target_pairs()
    F = X @ null
    weight = (1 - problem.mu) * problem.targets.data[:, None]
    free = null - basis @ ((W[i] - W[j]).T @ (weight * (F[i] - F[j])))  # take out what is pulled
    F = X @ free

    # Allow for each row's rounding, and for the directions' own, judged by the columns' medians.
    magnitude = np.abs(problem.X)
    usual = np.array([np.median(x[x > 0]) if x.any() else 0 for x in magnitude.T])
    usual = usual * (1 + np.linalg.norm(W, axis=1, keepdims=True))
    noise = _ROUNDING * (magnitude + usual) @ np.abs(free)
    mismatch = np.abs(F[i] - F[j])
    is_exact = bool(np.all(mismatch <= noise[i] + noise[j]))

    order = np.argsort(F, axis=0)
    gaps = np.diff(np.take_along_axis(F, order, 0), axis=0)
    noise = np.take_along_axis(noise, order, 0) + mismatch.max(axis=0, initial=0)
    levels = np.zeros(F.shape, dtype=int)
    np.put_along_axis(levels, order[1:], np.cumsum(gaps > noise[1:] + noise[:-1], axis=0), 0)
    if not levels.any():
        return free, levels[:, 0], is_exact
    return free, np.unique(levels, axis=0, return_inverse=True)[1], is_exact


def class_means(problem: Problem, X: np.ndarray) -> np.ndarray:
    """Return the centred class means of X (n, r), weighted so that A'A is their covariance."""
    members = csr_array((problem.count, (problem.y, np.arange(len(X)))))
    sizes = members.sum(axis=1)[:, None]
    sums = members @ X
    centred = sums - sizes * sums.sum(axis=0) / sizes.sum()
    return centred / np.sqrt(sizes.clip(1) * sizes.sum())
