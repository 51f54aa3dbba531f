"""Column importance: how much worse held-out rows are predicted when a column is shuffled.

On the rows that made its densities, a column of many levels looks informative whatever it holds.
So no row is judged by densities or by a vote that it took part in.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from .._math.neighbors import distance_blocks
from .._math.sampling import stratified_sample
from .columns import few
from .table import query_table

_FOLDS = 5
_TRIALS = 2000  # about this many shuffled rows are predicted for each column
_MAX_SHUFFLES = 8


def column_importance(model: Any, X: Any, y: Any) -> pd.DataFrame:
    """Return the table that `KDMLClassifier.column_importance` describes."""
    random = np.random.RandomState(0)
    if X is None and y is None:
        table, codes = model._table, model._codes
    else:
        table, codes = _held_out(model, X, y)
    rows = stratified_sample(codes, _TRIALS, random)
    shuffles = min(_MAX_SHUFFLES, _TRIALS // len(rows))
    donors = np.array([random.permutation(rows) for _ in range(shuffles)])
    judges = _folds(model, rows, random) if X is None else [(model, np.arange(len(rows)))]

    rises = np.empty((len(rows), table.shape[1], 2))
    for judge, held in judges:
        rises[held] = _rises(judge, table[rows[held]], codes[rows[held]], table[donors[:, held]])
    # The sample favours rare classes a little; weights restore each class's share.
    weights = np.bincount(codes)[codes[rows]] / np.bincount(codes[rows])[codes[rows]] / len(codes)
    brier, error = np.einsum("i,ids->sd", weights, rises)
    sd = np.sqrt(np.square(weights) @ np.square(rises[..., 0] - brier))
    result = pd.DataFrame(
        {"importance": brier, "sd": sd, "error_rise": error},
        index=pd.Index(model.schema_.names, name="column"),
    )
    return result.sort_values("importance", ascending=False, kind="stable")


def _held_out(model: Any, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    if X is None or y is None:
        raise ValueError("Pass both X and y, held out of training, or neither.")
    table, labels = query_table(model, X), np.asarray(y, dtype=object).ravel()
    if len(labels) != len(table) or len(table) < 2:
        raise ValueError(
            f"X has {len(table)} row(s) and y {len(labels)} label(s); shuffling needs two rows or "
            "more, each with a label."
        )
    codes = pd.Index(model.classes_, dtype=object).get_indexer(pd.Index(labels, dtype=object))
    if (codes < 0).any():
        raise ValueError(
            f"y has {few(pd.unique(labels[codes < 0]))}, but the classes are {few(model.classes_)}."
        )
    return table, codes


def _folds(
    model: Any, rows: np.ndarray, random: np.random.RandomState
) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield the model without a fold of the training rows, and that fold's positions in `rows`."""
    order = np.lexsort((random.permutation(len(rows)), model._codes[rows]))
    for fold in range(min(_FOLDS, len(rows))):
        held, judge = order[fold::_FOLDS], copy(model)
        for name in model._ROW_STORED:
            setattr(judge, name, np.delete(getattr(model, name), rows[held], axis=0))
        judge._assemble()
        yield judge, held


def _rises(model: Any, table: np.ndarray, codes: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """Return each row's mean rise in both losses (m, D, 2), given its donors (shuffles, m, D)."""
    features = model._features(table)
    Z = features @ model.components_.T
    changes = np.array([model._features(donor) - features for donor in donors])
    before, rises = _losses(model, Z, codes), []
    for d in range(table.shape[1]):
        block = model._owners == d
        moved = Z + changes[..., block] @ model.components_[:, block].T
        after = _losses(model, np.concatenate(moved), np.tile(codes, len(donors)))
        rises.append(after.reshape(len(donors), -1, 2).mean(axis=0) - before)
    return np.stack(rises, axis=1)


def _losses(model: Any, Z: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return each embedded row's Brier score, and whether its answer is wrong: (m, 2)."""
    one_hot = np.eye(len(model.classes_))
    votes = one_hot[model._codes]
    blocks = distance_blocks(Z, model._embedding)
    P = np.concatenate([model._vote_weights(D2) @ votes for _, D2 in blocks])
    return np.c_[np.square(P - one_hot[codes]).sum(axis=1), P.argmax(axis=1) != codes]
