"""The stages of the case models' learner, one by one, for the guide to check theirs by.

The package keeps these stages private. Here they take the chapters' arrays, in which a map L has
the shape (n_dimensions, n_features), as everywhere in the book.
"""

import numpy as np
import pandas as pd

from kdml._cases.learning import linear, relevance
from kdml._cases.learning.basis import Kind, column_bases
from kdml._cases.learning.descent import Descent, Model, batch_gradient
from kdml._cases.learning.features import Features, fold_features
from kdml._cases.learning.targets import Amounts, Classes, Target
from kdml._cases.learning.vote_fit import USUAL_TAIL, Trial, fit_vote
from kdml._cases.model.curves import Curves, Knots

_ALL_CELLS = 2**25  # more than a chapter's table has, so that no row is left out


class Expansion:
    """The features that the package makes of a numeric `table`, whose rows have classes y.

    Attributes
    ----------
    kinds : ndarray of shape (n_features,)
        "density", "value", "ramp", "level" or "gap".
    columns : ndarray of shape (n_features,)
        The position of the column that each feature comes from.
    """

    def __init__(self, table: np.ndarray, is_categorical: np.ndarray, y: np.ndarray) -> None:
        bases = column_bases(table, is_categorical, y.max() + 1)
        knots = Knots(tuple(basis.knots for basis in bases), is_categorical)
        found: Features = fold_features(bases, knots, table, y, _ALL_CELLS, tuple(Kind))
        self._curves: Curves = found.curves
        self.kinds = np.array([Kind(kind).name.lower() for kind in found.kinds])
        self.columns = found.curves.feature_columns

    def __call__(self, table: np.ndarray) -> np.ndarray:
        """Return the features (n_rows, n_features) of any rows."""
        return self._curves.features(table)


def ridge(Z: np.ndarray, Y: np.ndarray, groupings: list[np.ndarray]) -> linear.Ridge:
    """Return the ridge coefficients (n_features, n_outcomes), and their prior variances."""
    return linear.ridge(Z, Y, [pd.factorize(grouping)[0] for grouping in groupings])


def logistic(Z: np.ndarray, Y: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the linear score of class indicators Y, as a map."""
    return linear.logistic(Z, Y, variances).T


def slope_maps(Z: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the two maps that come from slopes: a weight for each feature, and directions."""
    weights, directions = relevance.relevance_maps(Z, Y)
    return np.diag(weights), directions.T


def blend(
    D2: np.ndarray, y_held: np.ndarray, y_voters: np.ndarray, start: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the best tail and weights for squared distances D2 (n_maps, n_held, n_voters)."""
    offers = 1.0 * (y_held[:, None] == y_voters)
    trial = Trial(np.arange(len(y_held)), np.ones(len(y_held)), D2, offers)
    return fit_vote([trial], Classes(y_held), USUAL_TAIL, start)


def gradient(
    Z: np.ndarray,
    y: np.ndarray,
    n_queries: int,
    L: np.ndarray,
    tail: float,
    trend: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a batch's gradients in L and in the trend. With a trend, y holds amounts."""
    target: Target = Classes(y)
    if trend is not None:
        target = Amounts(np.zeros(len(y), int), y, y, unit=1.0, multiplies=False)
    model = Model(L.T, np.zeros(Z.shape[1]) if trend is None else trend)
    found = batch_gradient(Z, np.arange(len(Z)), n_queries, model, target, tail)
    return found.L.T, found.trend


def descend(
    Z: np.ndarray,
    y: np.ndarray,
    columns: np.ndarray,
    L: np.ndarray,
    score: np.ndarray,
    tail: float,
    n_steps: int,
) -> np.ndarray:
    """Return the map after some steps from L and `score`, with batches drawn from seed 0."""
    start = Model(L.T, np.zeros(Z.shape[1]))
    random = np.random.default_rng(0)
    descent = Descent(Z, np.arange(len(Z)), columns, start, score.T, Classes(y), tail, random)
    descent.advance(n_steps)
    return descent.model().L.T
