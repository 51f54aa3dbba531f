"""Density features with local bandwidths: our reading of "adaptive local scaling" (chapter 10).

We know the later paper's idea only from its abstract. Local scaling usually means the kernel of
Zelnik-Manor and Perona (2004), exp(-(x - x')^2 / (2 h(x) h(x'))), in which h(x) follows the
distance from x to its k-th neighbour. Here k is the square root of the number of rows, and the
widths are scaled so that their geometric mean is Silverman's. So only their locality is on trial.
"""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin

from kdml.study import protocol as paper


def reach(x: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Return the distance from each x to its k-th nearest training value that differs from it.

    If fewer than k differ, the farthest of them counts. Equal values would give a width of zero.
    """
    distances = np.sort(np.abs(x[:, None] - training), axis=1)
    n_equal = np.sum(distances == 0, axis=1)
    k = round(np.sqrt(len(training)))
    return distances[np.arange(len(x)), np.minimum(n_equal + k, len(training)) - 1]


def local_sums(x: np.ndarray, training: np.ndarray, classes: np.ndarray, h: float) -> np.ndarray:
    """Return equation 20's numerators at x, given the training values and their 0/1 classes."""
    training_reach = reach(training, training)
    scale = h / np.exp(np.log(training_reach).mean())
    widths = scale**2 * np.outer(reach(x, training), training_reach)
    return np.exp(-0.5 * (x[:, None] - training) ** 2 / widths) @ classes


class LocalFeatures(TransformerMixin, BaseEstimator):
    """Table 2's square-root features of a DataFrame, with a bandwidth for each value."""

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        self.features_ = paper.features("S").fit(X, y)
        self.rows_ = X
        self.members_ = (np.asarray(y)[:, None] == self.features_.classes_).astype(float)
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        Phi = self.features_.transform(X).reshape(len(X), X.shape[1], -1)
        prior = self.members_.mean(axis=0)
        for d, h in enumerate(self.features_.bandwidths_):
            training = self.rows_.iloc[:, d]
            if np.isnan(h) or training.nunique() < 2:  # a category or a constant has no bandwidth
                continue
            seen = training.notna().to_numpy()
            x = X.iloc[:, d].to_numpy(float)
            known = ~np.isnan(x)
            sums = local_sums(x[known], training.to_numpy(float)[seen], self.members_[seen], h)
            smoothed = sums + self.features_.smoothing * prior
            Phi[known, d] = np.sqrt(smoothed / smoothed.sum(axis=1, keepdims=True))
        return Phi.reshape(len(X), -1)
