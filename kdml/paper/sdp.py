"""The exact LMNN solver: the semidefinite programme, through cvxpy (chapter 3).

With H_t = (x_i - x_l)(x_i - x_l)' - (x_i - x_j)(x_i - x_j)' for the triple t = (i, j, l), it solves

    minimise    trace(C M) + mu sum_t eta_ij xi_t
    subject to  trace(H_t M) >= 1 - xi_t,  xi_t >= 0,  M positive semidefinite.

Most triples never come near their margin, so the programme starts with those that a first
guess leaves violated, and gains newly violated ones until its answer violates no other. That
answer is then the optimum of the whole programme, however good or bad the first guess was.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from kdml.paper.certificate import lower_bound
from kdml.paper.loss import Loss
from kdml.paper.metric import psd_root

# Past these sizes, one programme takes many minutes.
MAX_ROWS = 1000
MAX_RANK = 60
MAX_COEFFICIENTS = 20_000_000  # triples times entries of M

_NEAR = 0.2  # triples this close to their margin join with the violated ones, which saves rounds
_SATISFIED = 1e-7  # a smaller violation is within the accuracy of cvxpy's solver
_ADVICE = "Use the default solver, which proves its own distance from the optimum."


def check_size(n_rows: int, rank: int = 0) -> None:
    """Raise a ValueError if a programme on this many distinct rows, of this rank, is too large."""
    if n_rows > MAX_ROWS or rank > MAX_RANK:
        found = f"{n_rows:,} rows" if n_rows > MAX_ROWS else f"rank {rank}"
        raise ValueError(
            f"solver='sdp' takes up to {MAX_ROWS} distinct rows of rank {MAX_RANK}, and X has "
            f"{found}. {_ADVICE}"
        )


def sdp_rounds(loss: Loss, L: np.ndarray) -> Iterator[tuple[np.ndarray, float, float]]:
    """Solve growing programmes from a first guess L, until one holds every violated triple.

    After each programme, yield its L, the loss there and a bound on the optimum. The pull matrix
    must be positive definite, as it is after `whiten`.
    """
    problem = loss.problem
    X = problem.X
    n_rows, rank = X.shape
    check_size(n_rows, rank)
    anchors, targets = problem.target_pairs()
    weight = problem.triple_weights(slice(None))
    pair, l = np.nonzero(weight)
    i = anchors[pair]
    j = targets[pair]
    listed = np.zeros(len(l), dtype=bool)
    while True:
        Z = X @ L.T
        D2 = cdist(Z, Z, "sqeuclidean")
        violation = np.where(listed, -np.inf, 1 + D2[i, j] - D2[i, l])
        if listed.any() and violation.max() < _SATISFIED:
            return
        listed |= violation >= min(-_NEAR, violation.max())
        t = np.flatnonzero(listed)
        if len(t) * rank**2 > MAX_COEFFICIENTS:
            raise ValueError(f"solver='sdp' would need over {len(t):,} constraints. {_ADVICE}")

        far = X[i[t]] - X[l[t]]
        near = X[i[t]] - X[j[t]]
        H = np.einsum("ta,tb->tab", far, far) - np.einsum("ta,tb->tab", near, near)
        cost = problem.mu * weight[pair[t], l[t]]
        M, weights = _solve_programme(loss.C, H, cost, unit=problem.targets.nnz / rank)
        L = psd_root(M)
        G = loss.C - np.tensordot(weights, H, 1)
        yield L, loss(L).objective, lower_bound(weights.sum(), G, loss.C)


def _solve_programme(
    C: np.ndarray, H: np.ndarray, cost: np.ndarray, unit: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the optimal M for m triples, and the dual weight of each.

    Parameters
    ----------
    C : ndarray of shape (r, r)
    H : ndarray of shape (m, r, r)
    cost : ndarray of shape (m,)
        The price of each triple's slack.
    unit : float
        The variable is M / unit, which keeps the programme's numbers near 1.
    """
    try:
        import cvxpy as cp
    except ImportError as error:
        raise ImportError("solver='sdp' needs cvxpy: pip install cvxpy") from error
    N = cp.Variable(C.shape, PSD=True)
    xi = cp.Variable(len(H), nonneg=True)
    margins = unit * H.reshape(len(H), -1) @ cp.vec(N, order="C") >= 1 - xi
    programme = cp.Problem(cp.Minimize(unit * cp.trace(C @ N) + cost @ xi), [margins])
    # These are the steps of `programme.solve`, less its warning of an inaccurate answer: the
    # certificate judges the accuracy, and a warning filter would act on every thread.
    data, chain, inverse = programme.get_problem_data(cp.CLARABEL, solver_opts={})
    answer = chain.invert(chain.solve_via_data(programme, data), inverse)
    if answer.status not in cp.settings.SOLUTION_PRESENT:
        raise RuntimeError(f"cvxpy ended with status {answer.status!r}. {_ADVICE}")
    programme.unpack(answer)
    return unit * np.asarray(N.value), np.clip(margins.dual_value, 0, cost)
