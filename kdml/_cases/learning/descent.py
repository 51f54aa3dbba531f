"""Improve a linear map by gradient descent on the vote's own loss (notebook guide/classifier).

A step draws a batch of rows, and lets them vote on some of themselves, each leaving itself out.
That is neighbourhood components analysis (Goldberger and others, 2004) in batches, so its cost
does not depend on the length of the table, and every row can teach it something.
"""

from typing import NamedTuple

import numpy as np

from kdml._cases.learning.targets import Amounts, Target
from kdml._cases.learning.vote_fit import voting_blocks

BATCH_ROWS = 1024
# More rows can teach more before they are overfitted. So a step then draws more of them, asks more
# of those, and turns the directions faster. Each grows in proportion to the rows, within limits.
_VOTERS = (BATCH_ROWS, 2048)
_QUERIES = (128, 256)
_DIRECTION_RATES = (0.01, 0.1)
_ROWS_A_VOTER = 6
_ROWS_A_QUERY = 32
_RATE_A_ROW = 6e-6
_SIZE_FLOOR = 0.25  # of the mean squared size, so that a neglected feature can still come back
_MOMENTUM = 0.9
_SQUARES_MEMORY = 0.99
_TINY = 1e-8


class Model(NamedTuple):
    """What a fold learns about its features."""

    L: np.ndarray  # (n_features, n_dimensions)
    trend: np.ndarray  # (n_features,) the coefficients of g; 0 for classes


class _Parameters(NamedTuple):
    """L is the directions with their rows scaled, and beside them the linear score, scaled.

    The scales are logarithms, and move fastest. There are few of them, so they overfit late, and
    they can take a feature or a whole column out of the distance.
    """

    directions: np.ndarray  # (n_features, n_directions)
    feature_scales: np.ndarray  # (n_features,)
    column_scales: np.ndarray  # (n_columns,)
    score_scale: np.ndarray  # (1,)
    trend: np.ndarray  # (n_features,)


_RATES = (0.03, 0.02, 0.01, 0.002)  # Adam's, for the parameters after the directions


class Descent:
    """Adam's steps on one fold, which can be taken a few at a time.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_features)
    rows : ndarray of shape (n_rows,)
        The positions in `target` of the rows of X.
    feature_columns : ndarray of shape (n_features,)
    start : Model
        Its map is the directions alone.
    score : ndarray of shape (n_features, n_scores)
        More dimensions, which are only scaled.
    groups : ndarray, optional
        A code for each row of `target`. No row votes on another of its group.
    """

    def __init__(
        self,
        X: np.ndarray,
        rows: np.ndarray,
        feature_columns: np.ndarray,
        start: Model,
        score: np.ndarray,
        target: Target,
        tail: float,
        random: np.random.Generator,
        groups: np.ndarray | None = None,
    ) -> None:
        self._X = X
        self._rows = rows
        self._columns = feature_columns
        self._score = score
        self._target = target
        self._tail = tail
        self._random = random
        self._groups = groups
        self._n_steps = 0

        # A feature's row of the map is its size times a direction, so it moves in proportion.
        squares = np.square(start.L).sum(axis=1) / max(start.L.shape[1], 1)
        sizes = np.sqrt(squares + _SIZE_FLOOR * squares.mean()) + _TINY
        self._now = _Parameters(
            start.L / sizes[:, None],
            np.log(sizes),
            np.zeros(feature_columns.max() + 1, X.dtype),
            np.zeros(1, X.dtype),
            start.trend.copy(),
        )
        self._mean = _Parameters(*(value.copy() for value in self._now))
        self._momenta = [np.zeros_like(value) for value in self._now]
        self._squares = [np.zeros_like(value) for value in self._now]
        self._rates = [float(np.clip(_RATE_A_ROW * len(X), *_DIRECTION_RATES)), *_RATES]
        if isinstance(target, Amounts):  # the trend moves in units of its own error
            self._rates[-1] *= float(np.std(target.linear[rows] - X @ start.trend))

    def model(self) -> Model:
        """Return the mean of the recent steps' models, which is steadier than the last."""
        return Model(self._map(self._mean), self._mean.trend.copy())

    def advance(self, n_steps: int) -> None:
        """Take more steps."""
        n_rows = len(self._X)
        size = min(n_rows, int(np.clip(n_rows // _ROWS_A_VOTER, *_VOTERS)))
        n_queries = min(size, int(np.clip(n_rows // _ROWS_A_QUERY, *_QUERIES)))
        for _ in range(n_steps if n_rows > 1 else 0):
            batch = self._random.choice(n_rows, size, replace=False)
            model = Model(self._map(self._now), self._now.trend)
            gradient = batch_gradient(
                self._X[batch],
                self._rows[batch],
                n_queries,
                model,
                self._target,
                self._tail,
                self._groups,
            )
            self._step(self._chain(model, gradient))

    def _scales(self, at: _Parameters) -> np.ndarray:
        return np.exp(at.feature_scales + at.column_scales[self._columns])[:, None]

    def _map(self, at: _Parameters) -> np.ndarray:
        return np.hstack([at.directions * self._scales(at), self._score * np.exp(at.score_scale)])

    def _chain(self, model: Model, gradient: Model) -> _Parameters:
        """Turn the gradient in the model into the gradient in its parameters."""
        n_directions = self._now.directions.shape[1]
        by_log_scale = gradient.L * model.L
        by_feature = by_log_scale[:, :n_directions].sum(axis=1)
        return _Parameters(
            gradient.L[:, :n_directions] * self._scales(self._now),
            by_feature,
            np.bincount(self._columns, by_feature),
            by_log_scale[:, n_directions:].sum(),
            gradient.trend,
        )

    def _step(self, gradients: _Parameters) -> None:
        self._n_steps += 1
        t = self._n_steps
        for k, gradient in enumerate(gradients):
            momentum = self._momenta[k]
            square = self._squares[k]
            value = self._now[k]
            mean = self._mean[k]
            momentum += (1 - _MOMENTUM) * (gradient - momentum)
            square += (1 - _SQUARES_MEMORY) * (gradient * gradient - square)
            size = np.sqrt(square / (1 - _SQUARES_MEMORY**t)) + _TINY
            value -= self._rates[k] / (1 - _MOMENTUM**t) * momentum / size
            mean += 4 / (t + 3) * (value - mean)  # weighs step t by about t cubed


def batch_gradient(
    X: np.ndarray,
    rows: np.ndarray,
    n_queries: int,
    model: Model,
    target: Target,
    tail: float,
    groups: np.ndarray | None = None,
) -> Model:
    """Return the gradient of the first `n_queries` rows' loss, when all the other rows vote.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_features)
    rows : ndarray of shape (n_rows,)
        The positions in `target` of the rows of X.
    groups : ndarray, optional
        As in `Descent`.
    """
    Z = X @ model.L
    g = X @ model.trend
    by_Z = np.zeros_like(Z)
    by_g = np.zeros_like(g)
    total_pull = np.zeros_like(g)
    own = None if groups is None else groups[rows]
    for queries, W, U in voting_blocks(Z[:n_queries], Z, tail, leave_one_out=True, groups=own):
        offers = target.offers(rows[queries], g[queries], rows, g)
        answers = np.einsum("ij,ij->i", W, offers)
        _, slopes = target.loss(rows[queries], answers)
        if isinstance(target, Amounts):  # an offer rises with its query's g, and falls with its own
            rises = W * offers if target.multiplies else W
            by_g -= slopes @ rises
            by_g[queries] += slopes * rises.sum(axis=1)

        # A voter whose offer would lower the loss is pulled toward the query, and any other pushed.
        pull = offers
        pull -= answers[:, None]
        pull *= W
        pull /= U
        pull *= (-2 * tail * slopes)[:, None]
        by_Z[queries] += pull.sum(axis=1)[:, None] * Z[queries] - pull @ Z
        by_Z -= pull.T @ Z[queries]
        total_pull += pull.sum(axis=0)
    by_Z += total_pull[:, None] * Z
    return Model(X.T @ by_Z, by_g @ X)
