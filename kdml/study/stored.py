"""The folds of Table 2 and of the wide study, which ship so that nobody need compute them again.

Tables and methods are recognised by their digests. So a fold is found for that very table and
method under any name, and never for another under the same name.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from kdml import datasets
from kdml._table import silence_table_warnings
from kdml.study import protocol, wide
from kdml.study.digest import fingerprint
from kdml.study.scoring import ERROR
from kdml.study.splits import Cell, split
from kdml.study.tables import Table, check_table

FILE = Path(__file__).with_name("table2_folds.csv")


def method_name(model: BaseEstimator) -> str | None:
    """Return the name under which a model's folds are stored, if it is one of Table 2's."""
    return _method_names().get(fingerprint(model).digest)


def wide_name(table: Table) -> str | None:
    """Return the wide study's name for a table, if it is one of that study's."""
    if len(table.y) > wide.MAX_ROWS or not isinstance(table.X, pd.DataFrame):
        return None
    digests = wide.catalogue()["digest"]
    return next(iter(digests.index[digests == wide.digest(table.X, table.y)]), None)


def scores(table: Table, score: str, n_folds: int, n_repeats: int) -> pd.Series:
    """Return the stored scores of a table, by method, repeat and fold. There may be none."""
    name = wide_name(table)
    folds = _read(wide.FOLDS if name else FILE)
    name = name or _paper_names().get(table.content)
    chosen = (folds["dataset"] == name) & (folds["protocol"] == f"{n_folds}-fold")
    folds = folds[chosen & (folds["repeat"] < n_repeats)].set_index(["method", "repeat", "fold"])
    if score not in folds or folds.empty:
        return pd.Series(dtype=float)
    if score != ERROR:
        return folds[score].dropna()
    # Errors get their full precision back, so that equal ones differ by exactly zero.
    splits = folds.index.droplevel("method")
    sizes = {
        key: len(split(Cell("", "", f"{n_folds}-fold", *key), table.y)[1]) for key in {*splits}
    }
    n_test = splits.map(sizes).to_numpy()
    return 100 * (np.round(folds[ERROR] / 100 * n_test) / n_test)


_read = cache(pd.read_csv)


@cache
def _method_names() -> dict[str, str]:
    return {fingerprint(protocol.model(name)).digest: name for name in protocol.BOTH_READINGS}


@cache
def _paper_names() -> dict[str, str]:
    with silence_table_warnings():
        return {check_table(name, datasets.load(name)).content: name for name in protocol.TABLES}
