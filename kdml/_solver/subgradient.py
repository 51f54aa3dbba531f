"""Projected subgradient descent on M, over the hinge loss itself (chapters 8 and 12).

Weinberger and Saul (2009) repeat ``M <- P(M - rate * G)``, where G is a subgradient over a working
set of impostors and P sets M's negative eigenvalues to zero. This is their method, changed so:

- It is preconditioned. The pull term is whitened, and at each search for impostors the
  coordinates are changed again so that M's long axes take longer steps.
- Each step adds a share of the last one (Polyak's heavy ball).
- A step that raises the loss is not taken back, and the step's length has a floor.
- It searches for impostors when distances have moved, not after a fixed number of steps. On
  large data the first steps see only a sample of the pairs.
- It stops on a certificate. One subgradient proves little, but the mean of many proves much.

The constants below change only the time that a fit takes: the certificate decides when it is done.
"""

from functools import partial

import numpy as np

from kdml._solver.schedule import is_stale, search_patience, search_slack, warm_up_strides
from kdml._solver.solution import Solution
from kdml._solver.solving import psd_root, solve_with
from kdml._solver.value import HingeLoss, Value
from kdml.paper.certificate import lower_bound

# A step's length is a share of M's. The papers lengthen it after a fall and halve it after a rise.
_FIRST_STEP = 0.1
_AFTER_FALL = 1.01
_AFTER_RISE = 0.5
# Halving alone stalls at a corner of the loss. A floor that falls as 1 / sqrt(t) does not.
_STEP_FLOOR = 0.05
# Near M = 0, a step in proportion to M would go nowhere. So M's size counts as at least this share
# of its size at the last step.
_SIZE_KEPT = 0.5
_MOMENTUM = 0.8  # less is slower on tables of few rows, and more overshoots on large ones
_STRETCH = 0.25  # an axis with eigenvalue v is stretched by (1 + v / mean) to this power
_FORGETTING = 8  # step t weighs about t to this power in the mean, so the rough early ones fade
_WARM_UP_STEPS = 8  # on each sample of the pairs, which is only a rough guide
_NEARLY_DONE = 0.9  # search for the proof inside tol, as a search can only raise the loss
_TINY = 1e-300  # keeps a divisor from zero


class Descent:
    """The state of the descent: M and the M before it, the loss at M, and the step's length."""

    def __init__(self, loss: HingeLoss, L: np.ndarray) -> None:
        self.loss = loss
        self.L = L
        self.value: Value
        self._M = L.T @ L
        self._last_M = self._M
        self._size = 0.0
        self._step = _FIRST_STEP
        self._n_steps = 0
        self._slack = search_slack(L.shape[1])
        # Steps are taken on N, where M = B N B' for this basis B.
        self._basis = np.eye(L.shape[1])
        self._inverse = self._basis

    @property
    def stale(self) -> bool:
        """Whether distances have moved so far that the working set may lack active pairs."""
        return is_stale(self.value.drift, self._slack)

    def refresh(self, stride: int = 1) -> None:
        """Search for impostors, and choose the basis anew. Without a stride, `value` is exact."""
        self.loss.refresh(self.L, slack=self._slack, stride=stride)
        self.value = self.loss(self.L)
        values, axes = np.linalg.eigh(self._M)
        stretch = (1 + values.clip(0) / max(values.mean(), _TINY)) ** _STRETCH
        self._basis = axes * stretch
        self._inverse = (axes / stretch).T

    def step(self) -> float:
        """Step against the subgradient, project, and evaluate the loss. Return the step's rate."""
        N = self._inverse @ self._M @ self._inverse.T
        last_N = self._inverse @ self._last_M @ self._inverse.T
        G = self._basis.T @ self.value.G @ self._basis
        if N.any():  # or a stay at M = 0 would shrink the rates, which weigh the certificate's mean
            self._size = max(float(np.linalg.norm(N)), _SIZE_KEPT * self._size)
        rate = self._step * self._size / max(float(np.linalg.norm(G)), _TINY)
        self.L = psd_root(N - rate * G + _MOMENTUM * (N - last_N)) @ self._basis.T
        self._last_M = self._M
        self._M = self.L.T @ self.L

        before = self.value.objective
        self.value = self.loss(self.L)
        self._n_steps += 1
        self._step *= _AFTER_FALL if self.value.objective < before else _AFTER_RISE
        self._step = max(self._step, _STEP_FLOOR / np.sqrt(1 + self._n_steps))
        return float(rate)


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


def _warm_up(descent: Descent, solution: Solution, max_iter: int) -> None:
    """On large data, first descend on an even sample of the pairs, then on denser ones."""
    for stride in warm_up_strides(descent.loss.n_pairs, descent.L.size):
        for number in range(min(_WARM_UP_STEPS, max_iter - solution.n_iter)):
            if number == 0 or descent.stale:
                descent.refresh(stride)
            descent.step()
            solution.count_step(descent.L)


def descend(loss: HingeLoss, L: np.ndarray, solution: Solution, tol: float, max_iter: int) -> None:
    """Step from L until the gap is proven to be at most ``tol``, or for ``max_iter`` steps."""
    descent = Descent(loss, L)
    _warm_up(descent, solution, max_iter)
    certificate = MeanCertificate(loss.C)
    while True:
        # A bound holds whatever the working set lacks; the objective needs a fresh one.
        descent.refresh()
        solution.record(descent.L, descent.value.objective)
        if solution.gap <= tol or solution.n_iter >= max_iter:
            return
        for _ in range(min(search_patience(loss.n_pairs), max_iter - solution.n_iter)):
            value = descent.value
            rate = descent.step()
            solution.count_step(descent.L)
            solution.bound = max(solution.bound, certificate.add(value, rate))
            best = min(descent.value.objective, solution.objective)
            if descent.stale or solution.bound >= (1 - _NEARLY_DONE * tol) * best:
                break


solve = partial(solve_with, descend)
