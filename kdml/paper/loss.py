"""The LMNN loss and its gradients (equations 4, 25 and 27 to 33; chapters 3 and 4).

With D_ij the squared distance between rows i and j under M = L'L, the loss is

    E(M) = (1 - mu) sum_ij eta_ij D_ij  +  mu sum_ijl eta_ij [1 + D_ij - D_il]+.

Here eta_ij is 1 if j is a target of i, l runs over the rows of other classes than i's, and the
hinge [z]+ is max(z, 0). The first term, the pull, is linear in M: it is trace(C M). The second is
the push. While no hinge switches on or off, it is linear in the distances, with a slope for each
pair: positive for a target, negative for an impostor. Call R[i] the sum of slope * (x_i - x_j) over
the pairs that row i is in. Then the push's gradient in M is X'R, and in row i it is 2 M R[i].

`push_all` looks at every triple. The estimators give `Loss` a faster sum with the same answer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from kdml.paper.metric import row_blocks
from kdml.paper.problem import Problem

SHARP = 1e-12  # a corner that is rounded over this width is the hinge itself
_WHITE = 1e-12  # a C that differs so little from I, as after whitening, need not be multiplied by


def hinge(z: Any, width: float) -> tuple[Any, Any]:
    """Return [z]+ with its corner rounded over ``width``, and its slope, for a number or array."""
    slope = np.minimum(np.maximum(z / width + 0.5, 0.0), 1.0)
    return slope * (z + (1 - slope) * width / 2), slope


def pull_matrix(problem: Problem) -> np.ndarray:
    """Return C, for which trace(C M) is 1 - mu times equation 27, plus the penalty."""
    X = problem.X
    i, j = problem.target_pairs()
    root_weight = np.sqrt((1 - problem.mu) * problem.targets.data)
    C = problem.penalty.copy()
    for pairs in row_blocks(len(i), X.shape[1]):
        differences = X[i[pairs]] - X[j[pairs]]
        differences *= root_weight[pairs, None]
        C += differences.T @ differences
    return C


class Push(NamedTuple):
    """The push term at one L, before it is multiplied by mu."""

    exact: float  # equation 28
    smooth: float  # the same with the hinges' corners rounded
    slopes: float  # the sum of the hinges' slopes
    n_active: float  # how many hinges are positive (equation 32)
    G: np.ndarray  # (d, d) the gradient of `smooth` in M
    R: np.ndarray  # (n, d) the forces on the rows


PushSum = Callable[[Problem, np.ndarray, float], Push]


def push_all(problem: Problem, L: np.ndarray, width: float = SHARP) -> Push:
    """Sum equation 28 over every triple, for a block of target pairs (i, j) at a time."""
    X = problem.X - np.median(problem.X, axis=0)  # an offset would cost digits
    Z = X @ L.T
    anchors, targets = problem.target_pairs()
    exact = smooth = slopes = n_active = 0.0
    R = np.zeros_like(X)
    for pairs in row_blocks(len(anchors), len(X)):
        i = anchors[pairs]
        to_target = np.arange(len(i)), targets[pairs]
        D = cdist(Z[i], Z, "sqeuclidean")
        z = 1 + D[to_target][:, None] - D  # a row for each (i, j), and a column for each l
        weight = problem.triple_weights(pairs)
        rounded, slope = hinge(z, width)
        exact += np.vdot(weight, z.clip(0))
        smooth += np.vdot(weight, rounded)
        slopes += np.vdot(weight, slope)
        n_active += np.vdot(weight, z > 0)

        # Each hinge falls with D_il and rises with D_ij, so each row of dE/dD adds up to zero.
        dE_dD = -weight * slope
        dE_dD[to_target] -= dE_dD.sum(axis=1)
        np.subtract.at(R, i, dE_dD @ X)
        R += dE_dD.sum(axis=0)[:, None] * X - dE_dD.T @ X[i]
    G = X.T @ R
    return Push(exact, smooth, slopes, n_active, (G + G.T) / 2, R)


@dataclass
class Value:
    """The two terms of the loss at one L, and what follows from them."""

    pull: float
    push: Push
    mu: float
    C: np.ndarray  # (d, d) the pull's gradient in M
    LC: np.ndarray  # (r, d) half of its gradient in L

    @property
    def objective(self) -> float:
        """Equations 4 and 29."""
        return self.pull + self.mu * self.push.exact

    @property
    def smooth(self) -> float:
        """The same with the hinges' corners rounded."""
        return self.pull + self.mu * self.push.smooth

    @property
    def G(self) -> np.ndarray:
        """The gradient (d, d) of `smooth` in M. The gradient in L is 2 L G."""
        return self.C + self.mu * self.push.G

    @property
    def dual(self) -> float:
        """The total weight that the hinges' slopes give the triples, for `lower_bound`."""
        return self.mu * self.push.slopes


class Loss:
    """Equation 4 as a function of L: the pull, plus mu times the push (equation 28).

    Parameters
    ----------
    problem : Problem
    push : callable
        `push_all`, or a faster sum with the same arguments and answer.
    C : ndarray, optional
        The `pull_matrix`, if it is known.

    Examples
    --------
    >>> from kdml.paper import make_problem
    >>> problem = make_problem(np.array([[0.0], [1], [2], [4]]), np.array([0, 0, 1, 1]), k=1)
    >>> print(f"{Loss(problem)(np.eye(1)).objective:.1f}")
    8.0
    """

    def __init__(
        self, problem: Problem, push: PushSum = push_all, C: np.ndarray | None = None
    ) -> None:
        self.problem = problem
        self.push = push
        self.C = pull_matrix(problem) if C is None else C
        self._is_white = np.allclose(self.C, np.eye(self.C.shape[-1]), rtol=0, atol=_WHITE)

    def __call__(self, L: np.ndarray, width: float = SHARP) -> Value:
        """Evaluate the loss at L (r, d), with the hinges' corners rounded over ``width``."""
        LC = L if self._is_white else L @ self.C
        push = self.push(self.problem, L, width)
        return Value(np.vdot(LC, L), push, self.problem.mu, self.C, LC)


def objective(problem: Problem, L: np.ndarray, push: PushSum = push_all) -> float:
    """Return the loss at M = L'L, plus the penalty (equations 4, 25 and 29).

    L has shape (r, d), and the other arguments are those of `Loss`. The rows are mapped first,
    because C holds squares, and so has only half of the digits that a badly scaled table needs.
    """
    return float(Loss(problem.mapped(L), push)(np.eye(len(L))).objective)


def row_gradient(problem: Problem, L: np.ndarray, push: PushSum = push_all) -> np.ndarray:
    """Return dE/dx for each row of ``problem.X``, of shape (n, d) (equations 30, 31 and 33).

    The copies of a row move as one. The arguments are those of `objective`.
    """
    X = problem.X - np.median(problem.X, axis=0)
    eta = problem.targets + problem.targets.T  # a pair pulls on both of its rows
    R_pull = eta.sum(axis=1)[:, None] * X - eta @ X
    R = (1 - problem.mu) * R_pull + problem.mu * push(problem, L, SHARP).R
    return 2 * R @ L.T @ L


def count_active(problem: Problem, L: np.ndarray, push: PushSum = push_all) -> tuple[int, int]:
    """Return how many triples have a positive hinge (equation 32), and how many there are."""
    return round(push(problem, L, SHARP).n_active), round(problem.n_triples())
