"""Run the two solvers of `kdml.paper` over a working set, and stop on their certificates.

The papers search for impostors after a fixed number of steps. Here the subgradient descent searches
when distances have moved, and on large data its first steps see only a sample of the pairs.
"""

from itertools import islice

import numpy as np

from kdml._solver import lbfgs
from kdml._solver.push import FastLoss, push_near
from kdml._solver.run import Run
from kdml._solver.schedule import is_stale, search_patience, search_slack, warm_up
from kdml.paper import subgradient
from kdml.paper.certificate import MeanCertificate
from kdml.paper.loss import Loss
from kdml.paper.sdp import check_size, sdp_rounds
from kdml.paper.solving import MAX_ITER

_WARM_UP_GAIN = 0.002  # a step on a sample that changes the loss by less has learned all it can
_NEARLY_DONE = 0.9  # search for the proof inside tol, as a search can only raise the loss
_GUESS_TOL = 0.01  # the nearer the exact solver's first guess, the fewer programmes it needs


class _SearchingDescent(subgradient.Descent):
    loss: FastLoss

    @property
    def stale(self) -> bool:
        return is_stale(self.loss.push.drift, search_slack(self.L.shape[1]))

    def refresh(self, stride: int = 1) -> None:
        self.loss.push.refresh(self.L, slack=search_slack(self.L.shape[1]), stride=stride)
        self.restart()


def by_subgradient(loss: FastLoss, L: np.ndarray, run: Run, tol: float, max_iter: int) -> None:
    """Step from L until the gap is proven to be at most ``tol``, or for ``max_iter`` steps."""
    descent = _SearchingDescent(loss, L)
    warm_up(descent, run, loss.push.n_pairs, max_iter, _WARM_UP_GAIN)
    certificate = MeanCertificate(loss.C)
    while True:
        # A bound holds whatever the working set lacks; the objective needs a fresh one.
        descent.refresh()
        run.record(descent.L, descent.value.objective)
        if run.gap <= tol or run.n_iter >= max_iter:
            return
        for _ in range(min(search_patience(loss.push.n_pairs, L.shape[1]), max_iter - run.n_iter)):
            value = descent.value
            rate = descent.step()
            run.count_step(descent.L)
            run.bound = max(run.bound, certificate.add(value, rate))
            best = min(descent.value.objective, run.objective)
            if descent.stale or run.bound >= (1 - _NEARLY_DONE * tol) * best:
                break


def by_sdp(loss: FastLoss, L: np.ndarray, run: Run, tol: float, max_iter: int) -> None:
    """Solve the exact programme, from the default solver's answer. ``tol`` plays no part."""
    check_size(*loss.problem.X.shape)
    guess = Run(loss.problem, L)
    lbfgs.descend(loss, L, guess, _GUESS_TOL, MAX_ITER)
    rounds = sdp_rounds(Loss(loss.problem, push_near, loss.C), guess.L)
    for L, objective, bound in islice(rounds, max_iter):
        run.count_step(L)
        run.record(L, objective, bound)
