"""Fit the vote's few numbers to held-out rows: its tail, and a weight for each distance."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from kdml._cases.learning.targets import Target
from kdml._cases.model.vote import MAX_TAIL
from kdml._core.threads import Map, pieces
from kdml.paper.metric import distance_factors

_MIN_BLOCK_ROWS = 16  # fewer rows at a time would read the voters too often
_FAR = 1e18  # the squared distance at which a row is put from itself
_CACHE_PAIRS = 2**18  # pairs at a time: more leave the cache, and fewer keep threads waiting
_MIN_LOG_WEIGHT = -40  # smaller weights change nothing, and denormal numbers are slow
_PRIOR = 0.1  # on the squared logarithms, which keeps them finite when no row is ever wrong
USUAL_TAIL = 4.0
_TAIL_PRIOR = 1.5  # stronger, since a few hundred rows can make a light tail look safe
_MAX_LOG_CHANGE = 9.0
_SEARCH = {"ftol": 5e-5, "maxfun": 25}
_BINS_PER_LOG = 16  # so a bin of squared distance is 6% wide
_LOWEST_LOG = -12
_N_BINS = 22 * _BINS_PER_LOG
_BINS = np.exp(np.arange(_N_BINS, dtype=np.float32) / _BINS_PER_LOG + _LOWEST_LOG)


class Trial(NamedTuple):
    """Held-out rows and their voters."""

    rows: np.ndarray  # (m,) positions in the table
    weights: np.ndarray  # (m,) how much each row's loss counts
    D2: np.ndarray  # (n_distances, m, n) squared distances to the voters
    offers: np.ndarray  # (m, n) see `targets.py`
    n_voters: np.ndarray | None = None  # (m, n) where each entry stands for several voters


def shares(U: np.ndarray, tail: float) -> tuple[np.ndarray, np.ndarray]:
    """Return weights U^-tail that add up to 1 in each row, and log U less each row's least."""
    log_U = np.log(U)
    log_U -= log_U.min(axis=1, keepdims=True)
    W = log_U * -tail
    np.maximum(W, _MIN_LOG_WEIGHT, out=W)
    np.exp(W, out=W)
    W *= 1 / W.sum(axis=1, keepdims=True)
    return W, log_U


def voting_blocks(
    A: np.ndarray,
    B: np.ndarray,
    tail: float,
    *,
    leave_one_out: bool = False,
    groups: np.ndarray | None = None,
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield a few rows of A at a time, the weights of the voters B, and tail / 2 + their D2.

    With `leave_one_out`, A is the first rows of B, and no row votes on itself. With `groups`, a
    code for each row of B, none votes on its group either.
    """
    for rows, U in squared_distance_blocks(A, B, plus=tail / 2):
        if leave_one_out:
            np.fill_diagonal(U[:, rows], _FAR)
        if groups is not None:
            U[groups[rows, None] == groups] = _FAR
        yield rows, shares(U, tail)[0], U


def squared_distance_blocks(
    A: np.ndarray, B: np.ndarray, plus: float = 0.0
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield a few rows of A at a time, and `plus` more than their squared distances to B."""
    left, right = distance_factors(A, B)
    left[:, -2] += plus  # to A's norms
    right = np.ascontiguousarray(right.T)
    for rows in pieces(0, len(A), max(_MIN_BLOCK_ROWS, _CACHE_PAIRS // len(B))):
        block = left[rows] @ right
        yield rows, np.maximum(block, plus, out=block)


def trial_loss(x: np.ndarray, trial: Trial, target: Target) -> tuple[float, np.ndarray]:
    """Return the rows' summed loss, and its gradient in x = ln (tail, the distances' weights)."""
    tail = float(np.exp(x[0]))
    mix = (np.exp(x[1:]) * 2 / tail).astype(trial.D2.dtype)
    loss = 0.0
    gradient = np.zeros(len(x))
    n_rows, n_voters = trial.offers.shape
    for block in pieces(0, n_rows, 1 + _CACHE_PAIRS // n_voters):
        offers = trial.offers[block]
        parts = trial.D2[:, block].reshape(len(mix), -1)
        U = (np.dot(mix, parts) + 1).reshape(offers.shape)
        W, log_U = shares(U, tail)
        if trial.n_voters is not None:
            W *= trial.n_voters[block]
            W /= W.sum(axis=1, keepdims=True)
        answers = np.einsum("ij,ij->i", W, offers)
        losses, slopes = target.loss(trial.rows[block], answers)
        loss += float(trial.weights[block] @ losses)

        W *= offers - answers[:, None]
        W *= (-tail * trial.weights[block] * slopes).astype(W.dtype)[:, None]  # d loss / d ln U
        by_distance = mix * np.dot(parts, (W / U).ravel())
        gradient += np.r_[np.vdot(W, log_U) - by_distance.sum(), by_distance]
    return loss, gradient


def fit_vote(
    trials: list[Trial],
    target: Target,
    tail: float,
    mix: np.ndarray,
    map_: Map = map,
    *,
    keep_tail: bool = False,
) -> tuple[float, np.ndarray]:
    """Return the tail and the distances' weights of least loss, searching from those given."""
    start = np.log(np.r_[tail, mix])
    centre = np.r_[np.log(USUAL_TAIL), start[1:]]
    priors = np.r_[_TAIL_PRIOR, np.full(len(mix), _PRIOR)]

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        losses, gradients = zip(*map_(lambda t: trial_loss(x, t, target), trials), strict=True)
        moved = x - centre
        return sum(losses) + priors * moved @ moved, sum(gradients) + 2 * priors * moved

    bounds = np.c_[start - _MAX_LOG_CHANGE, start + _MAX_LOG_CHANGE]
    bounds[0] = start[0] if keep_tail else (0, np.log(MAX_TAIL))
    x = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=_SEARCH).x
    return float(np.exp(x[0])), np.exp(x[1:])


def binned(trial: Trial) -> Trial:
    """Gather each row's voters into bins of one distance, so that their number costs nothing."""
    logs = np.log(np.clip(trial.D2[0], _BINS[0], _BINS[-1]))
    bins = (_BINS_PER_LOG * (logs - _LOWEST_LOG) + 0.5).astype(np.intp)
    bins += _N_BINS * np.arange(len(bins))[:, None]
    size = len(bins) * _N_BINS
    n_voters = np.bincount(bins.ravel(), minlength=size).reshape(-1, _N_BINS)
    totals = np.bincount(bins.ravel(), trial.offers.ravel(), size).reshape(-1, _N_BINS)
    D2 = np.where(n_voters > 0, _BINS, _BINS[-1])  # so that no empty bin is the nearest
    offers = (totals / n_voters.clip(1)).astype(np.float32)
    return Trial(trial.rows, trial.weights, D2[None], offers, n_voters.astype(np.float32))
