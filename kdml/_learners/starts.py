"""The maps from which a fit can be told to start, under the names of scikit-learn's NCA."""

from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils import check_array, check_random_state

from kdml._core.linalg import principal_axes

NAMED_STARTS = ("auto", "pca", "lda", "identity", "random")


def named_start(
    name: str, X: np.ndarray, y: np.ndarray | None, height: int, random_state: Any
) -> np.ndarray:
    """Return a first L of shape (height, n_features).

    Parameters
    ----------
    name : str
        One of `NAMED_STARTS`.
    X : ndarray of shape (n_rows, n_features)
    y : ndarray of shape (n_rows,) or None
        Class codes, if there are classes.
    """
    n_rows, width = X.shape
    if name == "auto":
        if y is not None and height <= y.max():
            name = "lda"
        elif height < min(width, n_rows):
            name = "pca"
        else:
            name = "identity"

    if name == "identity":
        return np.eye(height, width)
    if name == "random":
        return check_random_state(random_state).standard_normal((height, width))
    scatters, axes = principal_axes(X - X.mean(axis=0), keep_null=True)
    principal = axes.T
    if name == "pca":
        return principal[:height]
    if y is None:
        raise ValueError("init='lda' needs classes, and triplets have none. Use 'pca' or None.")
    if len(np.unique(np.c_[X, y], axis=0)) == y.max() + 1:
        raise ValueError("init='lda' needs rows that differ within a class. Use 'pca' or None.")
    discriminants = LinearDiscriminantAnalysis().fit(X, y).scalings_.T
    # There is one fewer of them than classes. Rows of zeros after them would stay zero.
    return np.r_[discriminants, principal / np.sqrt(scatters[0] / (n_rows - 1))][:height]


def check_start(init: Any, n_features: int, n_components: int | None) -> None:
    """Raise a ValueError unless a user's own first L is finite and suits the input and output."""
    if np.ndim(init) != 2:
        names = ", ".join(map(repr, NAMED_STARTS))
        raise ValueError(f"init should be None, a matrix, or one of {names}; got {init!r}.")
    height, width = check_array(init, dtype=float, input_name="init").shape
    if width != n_features:
        raise ValueError(f"init has {width} column(s), but X has {n_features} feature(s).")
    if height > width:
        raise ValueError(f"init has {height} rows, which is more than its {width} column(s).")
    if n_components not in (None, height):
        raise ValueError(f"init has {height} row(s), but n_components is {n_components}.")
