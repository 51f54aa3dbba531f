"""A plain k-nearest-neighbour classifier that follows kdml's one tie rule."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from kdml._storage.recorded import Recorded
from kdml.paper.ties import knn_predict


class KNN(ClassifierMixin, Recorded, BaseEstimator):
    """Euclidean k-NN. Unlike scikit-learn's, its answers do not depend on the order of the rows."""

    def __init__(self, n_neighbors: int = 3) -> None:
        self.n_neighbors = n_neighbors

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.rows_, y = validate_data(self, X, y, dtype=np.float64)
        self.classes_, self.codes_ = np.unique(y, return_inverse=True)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        queries = validate_data(self, X, dtype=np.float64, reset=False)
        return self.classes_[knn_predict(self.rows_, self.codes_, queries, self.n_neighbors)]
