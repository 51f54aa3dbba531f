"""Split an answer by column (``docs/explanations.md``).

If no column counted, every case would be at distance 0, and the answer would be the *base*: the
class's share of all cases, or their mean amount. Now let the squared distances grow from 0 to
their true size. Each case loses weight, and that moves the answer away from its outcome. We share
that move among the columns, as they share the case's squared distance, and add up over the cases.
This is the Aumann-Shapley value of the vote, and it needs neither sampling nor made-up rows.
"""

import numpy as np
import pandas as pd

from kdml._cases.model.casebook import Casebook
from kdml._cases.model.cells import NewRows
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.trend import Trend
from kdml._cases.model.vote import Vote, winners
from kdml._core.threads import pieces
from kdml.paper.metric import distance_blocks

# The squared distances grow through these shares of their size. The effects add up exactly
# whatever the steps are, and finer ones hardly change the split.
_STEPS = 2.0 ** np.arange(-11, 1)
_MAX_PAIRS = 2**24  # of a new row and a case, held at once
_MAX_CELLS = 2**22  # of the cases' features, held at once
_TINY = 1e-300  # stands for a weight of 0 in a logarithm
_NO_CHANGE = 1e-9  # in a weight's logarithm; dividing by less would magnify rounding errors


def why(fitted: Fitted, new: NewRows) -> pd.DataFrame:
    """Return the lines that `CaseModel.why` describes."""
    casebook = fitted.casebook
    schema = fitted.space.schema
    n_rows, n_columns = new.table.shape
    vectors = fitted.space.embed(new.table)
    base_weights = fitted.vote.weights(np.zeros((1, len(casebook))), casebook)  # all at distance 0

    # `targets` holds the column of the outcome matrix that is explained for each row.
    if casebook.classes is None:
        targets = np.zeros(n_rows, int)
        base = np.full(n_rows, base_weights[0] @ casebook.outcomes)
    else:
        targets = winners(fitted.vote.answers(vectors, casebook), vectors, casebook)
        base = casebook.average(base_weights)[0, targets]

    effects = effects_of_vote(fitted, new.table, targets)
    trend = fitted.space.trend
    if trend is not None:
        if trend.multiplies:  # the vote is on residuals, whose unit is the amount over e^trend
            effects *= np.exp(trend.at(new.table))[:, None]
        effects += _effects_of_adjustment(trend, casebook, base_weights[0], fitted.terms(new.table))

    order = np.argsort(-np.abs(effects), axis=1, kind="stable")
    values = np.take_along_axis(new.cells(schema), order, axis=1)
    lines = {
        "row": new.labels.repeat(n_columns).infer_objects(),
        "column": pd.Series(np.array(schema.names, dtype=object)[order.ravel()]),
        "value": pd.Series(values.ravel(), dtype=object),
        "effect": np.take_along_axis(effects, order, axis=1).ravel(),
        "base": base.repeat(n_columns),
    }
    return pd.DataFrame(lines)


def effects_of_vote(fitted: Fitted, table: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return what `_effects_of_weights` does for encoded rows, however many they are."""
    vectors = fitted.space.embed(table)
    blocks = pieces(0, len(table), max(1, _MAX_PAIRS // len(fitted.casebook)))
    return np.concatenate(
        [_effects_of_weights(fitted, table[rows], vectors[rows], targets[rows]) for rows in blocks]
    )


def _effects_of_adjustment(
    trend: Trend, casebook: Casebook, weights: np.ndarray, new_terms: np.ndarray
) -> np.ndarray:
    """Split by column how the cases' mean amount moves when all are adjusted to a new row.

    Parameters
    ----------
    trend : Trend
    casebook : Casebook
    weights : ndarray of shape (n_cases,)
        Those of the mean: equal, but 0 for a case that does not vote.
    new_terms : ndarray of shape (n_rows, n_columns)
        The trend's terms at the new rows.

    Returns
    -------
    ndarray of shape (n_rows, n_columns)
    """
    terms = trend.by_column(casebook.table)
    mean_terms = weights @ terms
    at_mean_row = trend.restore(weights @ casebook.outcome_matrix[:, 0], mean_terms.sum())
    effects = trend.split(np.full(len(new_terms), at_mean_row), new_terms - mean_terms)
    # Adjusted by percentages, the mean row's amount is not the mean amount. The difference comes
    # from the variance of the columns' terms, so they share it in that proportion.
    variances = weights @ np.square(terms - mean_terms)
    shares = variances / (variances.sum() or 1)
    return effects + (at_mean_row - weights @ casebook.outcomes) * shares


def _effects_of_weights(
    fitted: Fitted, table: np.ndarray, vectors: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return how far each column moves an answer by changing the cases' weights.

    Parameters
    ----------
    fitted : Fitted
    table : ndarray of shape (n_rows, n_columns)
    vectors : ndarray of shape (n_rows, n_dimensions)
    targets : ndarray of shape (n_rows,)
        Which column of the outcome matrix to explain for each row.

    Returns
    -------
    ndarray of shape (n_rows, n_columns)
    """
    space = fitted.space
    casebook = fitted.casebook
    rates = np.empty((len(table), len(casebook)))  # a case's move for each unit of its distance
    for rows, D2 in distance_blocks(vectors, casebook.vectors):
        moves = _moves_by_case(fitted.vote, casebook, D2, targets[rows])
        rates[rows] = np.divide(moves, D2, out=np.zeros(D2.shape), where=D2 > 0)

    # With features f and g = L'L f, a squared distance is the sum over the features of
    # (f - f_case) (g - g_case). Multiplied out, the sum over the cases is three matrix products.
    f = space.features(table)
    g = vectors @ space.components
    by_feature = rates.sum(axis=1, keepdims=True) * f * g
    for cases in pieces(0, len(casebook), max(1, _MAX_CELLS // f.shape[1])):
        f_cases = space.features(casebook.table[cases])
        g_cases = casebook.vectors[cases] @ space.components
        block = rates[:, cases]
        by_feature += block @ (f_cases * g_cases) - f * (block @ g_cases) - g * (block @ f_cases)
    return np.array([np.bincount(space.feature_columns, row, table.shape[1]) for row in by_feature])


def _moves_by_case(
    vote: Vote, casebook: Casebook, D2: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return how far each case (n_rows, n_cases) moves the answer as it recedes to `D2`.

    If the logarithm of a case's kernel changes by a little, the answer moves by that change, times
    the case's weight, times how far its outcome lies from the answer. We add this up over `_STEPS`.
    """
    if casebook.classes is None:
        outcomes = casebook.outcome_matrix.T
    else:
        outcomes = casebook.outcomes == targets[:, None]
    can_vote = vote.case_weights(casebook.outcomes) > 0
    nearest = np.where(can_vote, D2, np.inf).argmin(axis=1)[:, None]
    nearest_D2 = np.take_along_axis(D2, nearest, axis=1)

    def vote_at(step: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the weights at `step` times D2, their logarithms, and those of the kernels.

        The weights are the kernels over their sum. The nearest case's kernel gives that sum back.
        """
        W = vote.weights(step * D2, casebook)
        log_W = np.log(np.maximum(W, _TINY))
        nearest_log_kernel = -vote.tail * np.log1p(2 * step * nearest_D2 / vote.tail)
        return W, log_W, log_W - np.take_along_axis(log_W, nearest, axis=1) + nearest_log_kernel

    moves = np.zeros(D2.shape)
    W, log_W, log_kernel = vote_at(0)
    for step in _STEPS:
        next_W, next_log_W, next_log_kernel = vote_at(step)
        # With the logarithmic mean of a weight's two values, its change is exactly that mean
        # times the change in its logarithm.
        log_change = next_log_W - log_W
        mean_W = np.divide(next_W - W, log_change, out=W, where=np.abs(log_change) > _NO_CHANGE)
        answer = (mean_W * outcomes).sum(axis=1, keepdims=True) / mean_W.sum(axis=1, keepdims=True)
        moves += mean_W * (next_log_kernel - log_kernel) * (outcomes - answer)
        W = next_W
        log_W = next_log_W
        log_kernel = next_log_kernel
    return moves
