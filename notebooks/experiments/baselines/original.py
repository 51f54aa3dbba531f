"""The habits of the Matlab LMNN package, on which the paper's authors built (chapter 6).

They are those of a public copy of its version 2.3. The paper does not say which version it used.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from kdml._solver.push import WorkingSet
from kdml._solver.schedule import is_stale
from kdml.paper.loss import Loss
from kdml.paper.problem import Problem
from kdml.study.protocol import MU, K

N_STEPS = 1000
FIRST_RATE = 1e-7
GROWTH = 1.01  # of the rate, after a step that lowers the loss. Any other step halves it.
# The list of impostors reaches this multiple of each margin, and is renewed this often at least.
_SLACK = 1.3
_STEPS_A_SEARCH = 25


def first_nearest(D2: np.ndarray) -> np.ndarray:
    """Return the K nearest columns for each row of D2. Among equals, the earlier ones win."""
    return np.argsort(D2, axis=1, kind="stable")[:, :K]


def vote(D2: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Let exactly three rows vote. If all three differ, the first of them wins."""
    first, second, third = y[first_nearest(D2)].T
    return np.where(second == third, second, first)


def nearest_targets(X: np.ndarray, y: np.ndarray) -> Problem:
    """Set up equation 4 with exactly K targets for each row: the first nearest of its class."""
    order = np.argsort(y, kind="stable")  # a problem has the rows of each class side by side
    X = np.ascontiguousarray(X[order], dtype=float)
    y = y[order]
    n, d = X.shape
    D2 = np.where(y == y[:, None], cdist(X, X, "sqeuclidean"), np.inf)
    np.fill_diagonal(D2, np.inf)
    i = np.repeat(np.arange(n), K)
    j = first_nearest(D2).ravel()
    targets = csr_array((np.ones(n * K), (i, j)), shape=(n, n))
    return Problem(X, y, np.ones(n), order, targets, MU, np.zeros((d, d)), np.zeros(n, dtype=int))


def small_steps(problem: Problem, n_steps: int = N_STEPS) -> np.ndarray:
    """Return the L that this many gradient steps reach from the identity."""
    push = WorkingSet(problem)
    loss = Loss(problem, push)
    L = np.eye(problem.X.shape[1])
    rate = FIRST_RATE
    stale = True
    for step in range(n_steps):
        if stale or step % _STEPS_A_SEARCH == 0:
            push.refresh(L, slack=_SLACK)
            now = loss(L)
        trial = L - rate * 2 * L @ now.G
        then = loss(trial)
        if then.objective <= now.objective:
            L = trial
            now = then
            rate *= GROWTH
        else:
            rate /= 2
        stale = is_stale(push.drift, _SLACK)
    return L


def lmnn(X: np.ndarray, y: np.ndarray) -> tuple[Problem, np.ndarray]:
    """Run LMNN as that package does, and return its problem and its L."""
    problem = nearest_targets(X, y)
    return problem, small_steps(problem)
