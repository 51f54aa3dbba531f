"""The linear score: the best that a sum of one curve for each column can do (the guide).

On a noisy table few rows are needed to find that sum, and many to find anything more. For classes
it is one of the candidate distances. For amounts it is also the trend that adjusts the cases.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

_MAX_FEATURES = 1000  # time grows with their cube, so a wide table keeps the most correlated
_EVIDENCE_ROUNDS = 6
_DAMPING = 0.8  # of each round's step, since several factors of a variance move at once
_MAX_STEP = 100.0  # by which a round may change all the variances
_MIN_NOISE = 1e-6  # as a share of the outcomes' variance, for outcomes that are fitted exactly
_MIN_PENALTY = 1e-9  # of a feature's sum of squares, or equal features make the system singular
_LOGISTIC_PENALTY = 0.5  # well-separated classes want larger weights than least squares expects
_LOGISTIC_STEPS = 30


class Ridge(NamedTuple):
    """A ridge regression."""

    coefficients: np.ndarray  # (n_features, n_outcomes)
    variances: np.ndarray  # (n_features,) 1 over each feature's penalty; 0 if it is left out


def ridge(X: np.ndarray, Y: np.ndarray, groupings: list[np.ndarray]) -> Ridge:
    """Fit ridge regression with the penalties that make the outcomes most probable.

    A coefficient's prior variance is a product of one factor for each grouping: its column's and
    its kind's. So a column of noise is shrunk away, and ramps are used only if the table bends.
    The factors follow the fixed-point rule of MacKay (1992), each drawn toward 1 with the weight
    of one coefficient.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_features)
    Y : ndarray of shape (n_rows, n_outcomes)
    groupings : list of ndarrays of shape (n_features,)
        Each gives every feature a group's number.
    """
    found = Ridge(np.zeros((X.shape[1], Y.shape[1])), np.zeros(X.shape[1]))
    X = X - X.mean(axis=0)
    Y = (Y - Y.mean(axis=0)).astype(X.dtype)
    XY = (X.T @ Y).astype(float)
    spread = np.einsum("ij,ij->j", X, X).astype(float)
    explained = np.square(XY).sum(axis=1) / np.maximum(spread, _MIN_NOISE)
    if not explained.any():
        return found
    kept = np.sort(np.argsort(-explained, kind="stable")[:_MAX_FEATURES])
    X = X[:, kept].astype(float)
    XY = XY[kept]
    gram = X.T @ X
    total = np.square(Y, dtype=float).sum()
    groups = [grouping[kept] for grouping in groupings]
    factors = [np.ones(group.max() + 1) for group in groups]

    variances = np.full(len(kept), len(X) / max(np.trace(gram), _MIN_NOISE))
    largest = 1 / (_MIN_PENALTY * np.maximum(gram.diagonal(), _MIN_NOISE))
    for round_number in range(_EVIDENCE_ROUNDS + 1):
        scale = np.sqrt(variances)[:, None]
        inverse = np.linalg.inv(scale * gram * scale.T + np.eye(len(kept)))
        standardised = inverse @ (scale * XY)
        if round_number == _EVIDENCE_ROUNDS:
            break
        # At the best variances, a group's coefficients are as large as they are well determined.
        noise = max(total - np.vdot(scale * standardised, XY), _MIN_NOISE * total) / len(X)
        size = np.square(standardised).sum(axis=1) / noise
        determined = np.maximum(1 - inverse.diagonal(), _MIN_NOISE)
        change = np.full(
            len(kept), np.clip(size.sum() / determined.sum(), 1 / _MAX_STEP, _MAX_STEP)
        )
        for factor, group in zip(factors, groups, strict=True):
            wanted = np.bincount(group, size / change) + 1 / factor
            step = (wanted / (np.bincount(group, determined) + 1)) ** _DAMPING
            factor *= step
            change *= step[group]
        variances = np.minimum(variances * change, largest)

    found.coefficients[kept] = scale * standardised
    found.variances[kept] = variances
    return found


def logistic(X: np.ndarray, Y: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the coefficients (n_features, n_classes) of a penalised multinomial regression.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_features)
    Y : ndarray of shape (n_rows, n_classes)
        Class indicators.
    variances : ndarray of shape (n_features,)
        From `ridge` on the same indicators.
    """
    coefficients = np.zeros((X.shape[1], Y.shape[1]))
    kept = np.flatnonzero(variances)
    if not len(kept):
        return coefficients
    # Near the class frequencies, the log loss is least squares times this curvature.
    curvature = Y.var(axis=0).sum() / (Y.shape[1] - 1)
    scale = np.sqrt(variances[kept] / (_LOGISTIC_PENALTY * curvature))
    scaled = (X[:, kept] - X[:, kept].mean(axis=0)) * scale
    offset = np.log((Y.sum(axis=0) + 1) / len(Y))[:, None]

    # In these coordinates the loss curves about equally in all directions, so few steps suffice.
    values, axes = np.linalg.eigh(scaled.T @ scaled)
    penalties = 1 / (curvature * values.clip(0) + 1)
    change = axes * np.sqrt(penalties)
    intercept = np.full(len(X), 1 / np.sqrt(curvature * len(X)))
    design = np.vstack([(scaled @ change).T, intercept], dtype=np.float32)
    penalties = np.r_[penalties, 0]
    truth = np.ascontiguousarray(Y.T, np.float32)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        B = flat.reshape(len(truth), -1)
        scores = B.astype(np.float32) @ design + offset.astype(np.float32)
        scores -= scores.max(axis=0)
        odds = np.exp(scores)
        total = odds.sum(axis=0)
        loss = np.log(total).sum(dtype=float) - (scores * truth).sum(dtype=float)
        gradient = (odds / total - truth) @ design.T + penalties * B
        return loss + np.vdot(penalties * B, B) / 2, gradient.ravel()

    start = np.zeros(len(truth) * len(design))
    options = {"maxiter": _LOGISTIC_STEPS, "ftol": 1e-5}
    best = minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
    coefficients[kept] = scale[:, None] * (change @ best.reshape(len(truth), -1)[:, :-1].T)
    return coefficients
