"""A proven lower bound on the LMNN optimum (chapter 3).

Write the loss as <C, M> + mu sum_t [1 - <H_t, M>]+, over the triples t. For any weights
0 <= a_t <= mu, each term is at least a_t (1 - <H_t, M>), and so

    E(M) >= sum_t a_t + <C - A, M>,    with A = sum_t a_t H_t.

If C - A is positive semidefinite, the last term is never negative, and sum_t a_t bounds every
E(M). If it is not, dividing the weights by the top generalised eigenvalue of (A, C) makes it so.
The slopes of the hinges are such weights, and for them C - A is the gradient G. A triple that is
missing from the working set has a_t = 0, so the bound holds whatever the set contains.
"""

import numpy as np
from scipy.linalg import eigh


def lower_bound(total: float, G: np.ndarray, C: np.ndarray) -> float:
    """Return a number below which equation 4 cannot fall, whatever the metric.

    Parameters
    ----------
    total : float
        The sum of the weights a_t.
    G : ndarray of shape (d, d)
        C - A, for those weights.
    C : ndarray of shape (d, d)
        The pull matrix, which must be positive definite. For several metrics, G and C are stacks.
    """
    if G.size == 0:
        return float(total)
    square = (-1, *G.shape[-2:])
    least = min(
        eigh(G_c, C_c, eigvals_only=True, subset_by_index=(0, 0), check_finite=False)[0]
        for G_c, C_c in zip(G.reshape(square), C.reshape(square), strict=True)
    )
    top_of_A = 1 - least
    return float(total / max(1, top_of_A))
