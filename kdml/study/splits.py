"""The cells of an experiment, and the rows that each one trains and tests on."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.model_selection import train_test_split

from kdml import datasets
from kdml._core.folds import make_folds
from kdml.study.scoring import Fold, error


class Cell(NamedTuple):
    """One method on one split of one table. `repeat` seeds the split."""

    dataset: str
    method: str
    protocol: str = "5-fold"
    repeat: int = 0
    fold: int = 0


def parse_protocol(protocol: str) -> tuple[int, float]:
    """Return the number of folds, and the share of the rows that each one tests on.

    >>> parse_protocol("5-fold"), parse_protocol("70/30")
    ((5, 0.2), (1, 0.3))
    """
    folds = re.fullmatch(r"([2-9]|[1-9]\d+)-fold", protocol)
    if folds:
        n_folds = int(folds[1])
        return n_folds, 1 / n_folds
    parts = re.fullmatch(r"([1-9]\d*)/([1-9]\d*)", protocol)
    if parts:
        train, test = map(int, parts.groups())
        return 1, test / (train + test)
    raise ValueError(f"A protocol looks like '5-fold' or '70/30', not {protocol!r}.")


def cells(
    tables: Iterable[str],
    methods: Iterable[str],
    protocols: Iterable[str] = ("5-fold",),
    repeats: int = 1,
) -> list[Cell]:
    """Return every method on every split of every table."""
    return [
        Cell(table, method, protocol, repeat, fold)
        for protocol, table, method, repeat in product(protocols, tables, methods, range(repeats))
        for fold in range(parse_protocol(protocol)[0])
    ]


def split(cell: Cell, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the training and test rows: stratified, and blind to the method."""
    n_folds, share = parse_protocol(cell.protocol)
    rows = np.arange(len(np.asarray(y)))
    if n_folds == 1:
        train, test = train_test_split(rows, test_size=share, stratify=y, random_state=cell.repeat)
        return np.sort(train), np.sort(test)
    fold = make_folds(np.asarray(y), n_folds, np.random.RandomState(cell.repeat))[cell.fold]
    return fold.train, fold.held_out


_load = cache(datasets.load)


def load_fold(cell: Cell) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame, pd.Series]:
    """Return ``X_train, y_train, X_test, y_test`` of a packaged table."""
    X, y = _load(cell.dataset)
    train, test = split(cell, y)
    return X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test]


def two_rows(cell: Cell) -> float:
    """Return the error, in %, of two of the cell's test rows: a tolerance for `Grid.check`."""
    *_, y_test = load_fold(cell)
    return 100 * 2 / len(y_test) + 1e-6  # a little more, for the rounding of stored errors


def held_out_error(model: BaseEstimator, cell: Cell) -> float:
    """Fit `model` on the cell's training rows, and return its error on the others, in %."""
    return error_rate(model, *load_fold(cell))


def error_rate(
    model: BaseEstimator, X: ArrayLike, y: ArrayLike, X_test: ArrayLike, y_test: ArrayLike
) -> float:
    """Fit `model` on X and y, and return the % of the test rows that it gets wrong."""
    model.fit(X, y)
    return error(model, Fold(X, y, X_test, y_test))
