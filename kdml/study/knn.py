"""A plain k-nearest-neighbour classifier that follows kdml's one tie rule."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from kdml._core.parameters import check_number
from kdml._storage.recorded import Recorded
from kdml.paper.metric import distance_blocks
from kdml.paper.ties import knn_predict, neighbor_shares


class KNN(ClassifierMixin, Recorded, BaseEstimator):
    """Euclidean k-NN. Unlike scikit-learn's, its answers do not depend on the order of the rows.

    Rows that tie for the last places share them. Between classes that draw, the one with the
    nearest row wins. This is the vote that `compare` puts after a transformer.

    Parameters
    ----------
    n_neighbors : int, default=3

    Examples
    --------
    >>> knn = KNN(n_neighbors=2).fit([[0], [1], [-1]], ["a", "a", "b"])
    >>> knn.predict_proba([[0]])
    array([[0.75, 0.25]])
    """

    def __init__(self, n_neighbors: int = 3) -> None:
        self.n_neighbors = n_neighbors

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Keep the rows X (n_samples, n_features) and their classes y."""
        check_number("n_neighbors", self.n_neighbors, 1, whole=True)
        rows, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.rows_ = rows
        self.classes_, self.codes_ = np.unique(y, return_inverse=True)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class that holds most of each row's places."""
        queries = self._queries(X)
        return self.classes_[knn_predict(self.rows_, self.codes_, queries, self.n_neighbors)]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each class's share of each row's places, in the order of `classes_`."""
        blocks = distance_blocks(self._queries(X), self.rows_)
        members = self.codes_[:, None] == np.arange(len(self.classes_))
        votes = np.concatenate(
            [neighbor_shares(D2, self.n_neighbors) @ members for _, D2 in blocks]
        )
        return votes / votes.sum(axis=1, keepdims=True)

    def _queries(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)
