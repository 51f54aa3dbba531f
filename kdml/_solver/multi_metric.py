"""Solve multi-metric LMNN: learn one metric roughly, then let each cluster change its own copy."""

from dataclasses import replace

import numpy as np

from kdml._core.threads import threads
from kdml._solver.cluster_push import ClusterPush
from kdml._solver.lbfgs import descend
from kdml._solver.push import FastLoss, WorkingSet
from kdml._solver.run import Run
from kdml.paper.metric import psd_root
from kdml.paper.problem import Problem
from kdml.paper.whitening import whiten

# The common metric pays for this share of the rows' scatter, so that no direction is free for it.
_SCATTER_SHARE = 1e-3
# That metric only gives the clusters a start with few impostors, so it is solved roughly.
_START_TOL = 0.1
_START_STEPS = 30
# A cluster may need a direction that the common metric has dropped, and a step on L cannot revive
# one. So each direction gains this share of the common metric's mean eigenvalue.
_REVIVAL = 0.1


def solve(
    problem: Problem, cluster: np.ndarray, tol: float, max_iter: int
) -> tuple[Run, np.ndarray]:
    """Minimise equation 4 over one positive semidefinite M for each cluster.

    Parameters
    ----------
    problem : Problem
    cluster : ndarray of shape (n,)
        The cluster of each of the problem's rows, from 0.
    tol : float
        Stop once the proven gap is this small.
    max_iter : int
        Stop after this many steps.

    Returns
    -------
    run : Run
        Its L has the shape (n_clusters, r, d), where r is the rank of the rows.
    common : ndarray of shape (r, d)
        The single map from which the clusters started.
    """
    if not problem.targets.nnz:  # every class is one row, so any metrics have a loss of 0
        identities = np.tile(np.eye(problem.X.shape[1]), (cluster.max() + 1, 1, 1))
        return Run(problem, identities, objective=0.0, converged=True), identities[0]
    with threads(len(problem.X) * problem.X.size) as thread_map:
        whitened = whiten(problem, _SCATTER_SHARE)
        X = (problem.X - problem.X.mean(axis=0)) @ whitened.basis
        problem = replace(problem, X=X, penalty=np.zeros_like(whitened.problem.penalty))
        penalised = replace(problem, penalty=_SCATTER_SHARE * X.T @ X)
        start = _common_start(
            FastLoss(penalised, WorkingSet(penalised, thread_map)), whitened.start()
        )
        push = ClusterPush(problem, cluster, thread_map)
        loss = FastLoss(problem, push, push.C)
        run = Run(problem, start @ np.linalg.inv(push.bases).mT)
        descend(loss, run.L, run, tol, max_iter)
    run.L = run.L @ push.bases.mT @ whitened.basis.T
    run.discount(1 if push.hides_pull else whitened.blur)
    run.converged = run.gap <= tol
    return run, start @ whitened.basis.T


def _common_start(loss: FastLoss, L: np.ndarray) -> np.ndarray:
    """Descend from L (r, r) to a rough single metric, and return a full-rank L near that."""
    common = Run(loss.problem, L)
    descend(loss, L, common, _START_TOL, _START_STEPS)
    M = common.L.T @ common.L
    return psd_root(M + _REVIVAL * np.trace(M) / len(M) * np.eye(len(M)))
