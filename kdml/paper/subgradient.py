"""Projected subgradient descent on M, over the hinge loss itself (chapters 3 and 12).

Weinberger and Saul (2009) repeat ``M <- P(M - rate * G)``, where G is a subgradient and P sets M's
negative eigenvalues to zero. This is their method, changed so:

- It is preconditioned. The pull term is whitened, and every few steps the coordinates are changed
  again so that M's long axes take longer steps.
- Each step adds a share of the last one (Polyak's heavy ball).
- A step that raises the loss is not taken back, and the step's length has a floor.
- It gives a certificate. One subgradient proves little, but the mean of many proves much.

The constants below change only the time that a fit takes: the certificate decides when it is done.
"""

from collections.abc import Iterator

import numpy as np

from kdml.paper.certificate import MeanCertificate
from kdml.paper.loss import Loss, Value
from kdml.paper.metric import psd_root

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
_STRETCH_STEPS = 15  # M's axes move slowly, so they are found anew once in this many steps
_TINY = 1e-300  # keeps a divisor from zero


class Descent:
    """The state of the descent: M and the M before it, the loss at M, and the step's length."""

    def __init__(self, loss: Loss, L: np.ndarray) -> None:
        self.loss = loss
        self.L = L
        self.value: Value
        self._M = L.T @ L
        self._last_M = self._M
        self._size = 0.0
        self._step = _FIRST_STEP
        self._n_steps = 0
        # Steps are taken on N, where M = B N B' for this basis B.
        self._basis = np.eye(L.shape[1])
        self._inverse = self._basis

    def restart(self) -> None:
        """Evaluate the loss at M, and choose the basis: at the start, and then at intervals."""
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


def subgradient_steps(loss: Loss, L: np.ndarray) -> Iterator[tuple[np.ndarray, float, float]]:
    """Descend from L for ever. After each step, yield L, its loss and a bound on the optimum.

    The pull matrix must be positive definite, as it is after `whiten`.
    """
    descent = Descent(loss, L)
    certificate = MeanCertificate(loss.C)
    while True:
        descent.restart()
        for _ in range(_STRETCH_STEPS):
            before = descent.value
            rate = descent.step()
            yield descent.L, descent.value.objective, certificate.add(before, rate)
