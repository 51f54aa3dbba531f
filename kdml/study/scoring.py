"""What a fitted method is judged by: its error, a measure of retrieval, or any scorer."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.pipeline import Pipeline

from kdml.paper.metric import distance_blocks
from kdml.paper.retrieval import map_at_r, recall_at_k
from kdml.study.knn import KNN

ERROR = "error"  # the one score of which less is better


class Fold(NamedTuple):
    """The training rows and the test rows of one split."""

    X: Any
    y: Any
    X_test: Any
    y_test: Any


class Scoring(NamedTuple):
    """The name of a score's column, and the function that gives it for a fitted model."""

    name: str
    score: Callable[[BaseEstimator, Fold], float]
    needs_space: bool = False


def get_scoring(scoring: str | Callable[..., float]) -> Scoring:
    """Return the `Scoring` that an argument of `kdml.study.compare` stands for."""
    if callable(scoring):
        if inspect.isfunction(scoring) and scoring.__module__.startswith("sklearn.metrics"):
            raise TypeError(f"scoring is a metric. Give make_scorer({scoring.__name__}) instead.")
        return Scoring("score", partial(_by_scorer, scoring))
    if scoring == ERROR:
        return Scoring(ERROR, error)
    if scoring == "map@r":
        return Scoring(scoring, partial(_retrieval, map_at_r), needs_space=True)
    if recall := re.fullmatch(r"recall@([1-9]\d*)", str(scoring)):
        measure = partial(recall_at_k, k=int(recall[1]))
        return Scoring(scoring, partial(_retrieval, measure), needs_space=True)
    if scoring in get_scorer_names():
        return Scoring(scoring, partial(_by_scorer, get_scorer(scoring)))
    raise ValueError(
        "scoring should be 'error', 'recall@K' for a whole number K, 'map@r', or a scikit-learn "
        f"scorer or its name; got {scoring!r}."
    )


def error(model: BaseEstimator, fold: Fold) -> float:
    """Return the % of the test rows that a fitted model gets wrong."""
    labels = np.asarray(fold.y_test)
    predicted = np.reshape(model.predict(fold.X_test), labels.shape)  # some give a column
    return 100 * float(np.mean(predicted != labels))


def has_space(model: BaseEstimator) -> bool:
    """Tell whether a classifier maps rows into one Euclidean space, where they can be ranked."""
    if isinstance(model, Pipeline):
        return has_space(model[-1])
    return isinstance(model, KNN) or hasattr(model, "transform")


def _embed(model: BaseEstimator, X: Any) -> np.ndarray:
    if isinstance(model, Pipeline):
        return _embed(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    Z = X if isinstance(model, KNN) else model.transform(X)
    return np.asarray(Z.toarray() if sparse.issparse(Z) else Z, dtype=float)


def _retrieval(measure: Callable[..., np.ndarray], model: BaseEstimator, fold: Fold) -> float:
    """Return the mean of a measure, in %, as each test row searches the training rows."""
    y = np.asarray(fold.y)
    y_test = np.asarray(fold.y_test)
    blocks = distance_blocks(_embed(model, fold.X_test), _embed(model, fold.X))
    values = [measure(D2, y_test[rows, None] == y) for rows, D2 in blocks]
    return 100 * float(np.concatenate(values).mean())


def _by_scorer(scorer: Callable[..., float], model: BaseEstimator, fold: Fold) -> float:
    return scorer(model, fold.X_test, fold.y_test)
