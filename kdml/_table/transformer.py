"""The base of kdml's transformers, which take one row also under `set_output`."""

from functools import wraps
from typing import Any

from sklearn.base import TransformerMixin


class TableTransformerMixin(TransformerMixin):
    """scikit-learn's mixin, for an estimator with a `schema_`.

    `set_output` gives the result the index of X, which for ``table.loc[label]`` holds the columns'
    names. So such a row must become a table before scikit-learn's wrapper of `transform` sees it.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "transform" not in vars(cls):
            return
        wrapped = cls.transform

        @wraps(wrapped)
        def transform(self: Any, X: Any, *args: Any, **options: Any) -> Any:
            if hasattr(self, "schema_"):
                X = self.schema_.row_as_table(X)
            return wrapped(self, X, *args, **options)

        cls.transform = transform
