"""A proven lower bound on the LMNN optimum (chapter 12).

Write the loss as <C, M> + mu sum_t [1 - <H_t, M>]+, over the triples t. For any weights
0 <= a_t <= mu, each term is at least a_t (1 - <H_t, M>), and so

    E(M) >= sum_t a_t + <C - A, M>,    with A = sum_t a_t H_t.

If C - A is positive semidefinite, the last term is never negative, and sum_t a_t bounds every
E(M). If it is not, dividing the weights by the top generalised eigenvalue of (A, C) makes it so.
The slopes of the hinges are such weights, and for them C - A is the gradient G. A triple that a
solver has not looked at has a_t = 0, so the bound holds whichever triples it has seen.
"""

import numpy as np
from scipy.linalg import eigh

from kdml.paper.loss import Value

_FORGETTING = 8  # step t weighs about t to this power in the mean, so the rough early ones fade
_TINY = 1e-300  # keeps a divisor from zero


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


class MeanCertificate:
    """The bound that the triples' weights prove when they are averaged over the steps.

    A step gives each triple the weight 0 or mu. The bound needs only the weights' sum and the G
    that they make, and both are linear in the weights, so it is enough to average these two.
    """

    def __init__(self, C: np.ndarray) -> None:
        self._C = C
        self._n_steps = 0
        self._sum_of_rates = 0.0
        self._sum_of_duals = 0.0
        self._sum_of_G = np.zeros_like(C)

    def add(self, value: Value, rate: float) -> float:
        """Take in the subgradient of a step that had this rate, and return the new bound."""
        keep = self._n_steps / (self._n_steps + _FORGETTING)
        self._n_steps += 1
        self._sum_of_rates = keep * self._sum_of_rates + rate
        self._sum_of_duals = keep * self._sum_of_duals + rate * value.dual
        self._sum_of_G = keep * self._sum_of_G + rate * value.G
        total = max(self._sum_of_rates, _TINY)
        return lower_bound(self._sum_of_duals / total, self._sum_of_G / total, self._C)
