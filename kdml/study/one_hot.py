"""How the paper's baselines see a table: a 0/1 column for each level, and numbers as they are."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from kdml._storage.recorded import Recorded
from kdml._table import Schema, silence_table_warnings
from kdml._table.checks import looks_like_id


class OneHot(Recorded, ColumnTransformer):
    """A ColumnTransformer that first reads any table into numbers and categories, as KDML does."""

    _stored = ("schema_",)

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> np.ndarray:
        with silence_table_warnings():
            self.schema_ = Schema.infer(X)
        typed = self._typed(X)
        self.ids_ = [
            name
            for name, levels in typed.select_dtypes("category").items()
            if looks_like_id(levels.nunique(), levels.count())
        ]
        return super().fit_transform(typed.drop(columns=self.ids_), y, **params)

    def transform(self, X: Any, **params: Any) -> np.ndarray:
        return super().transform(self._typed(X).drop(columns=self.ids_), **params)

    def _typed(self, X: Any) -> pd.DataFrame:
        with silence_table_warnings():
            table = self.schema_.encode(X)
        index = X.index if isinstance(X, pd.DataFrame) else None
        typed = pd.DataFrame(table, index, columns=list(map(str, self.schema_.names)))
        return typed.astype(dict.fromkeys(typed.columns[self.schema_.categorical], "category"))


def one_hot(scale: bool = False) -> OneHot:
    """Return a transformer of tables. `scale` standardises the numerical columns.

    A missing number becomes its column's mean, a missing level is a level of its own, and an
    unseen level is all zeros. A date is a number, and a text column of IDs is left out.
    """
    numbers = make_pipeline(SimpleImputer(), StandardScaler(with_mean=scale, with_std=scale))
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return OneHot(
        [
            ("numbers", numbers, make_column_selector(dtype_include="number")),
            ("levels", levels, make_column_selector(dtype_exclude="number")),
        ]
    )
