"""The target y: class labels as codes, or amounts as floats."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import column_or_1d

from kdml._table.measures import to_floats
from kdml._table.spelling import UNSEEN, level_key, match_loosely
from kdml._table.wording import list_values


def check_order(X: Any, y: Any, name: str = "y") -> None:
    """Refuse a pandas `y` whose row labels pair it with other rows of X than its positions do.

    Either pairing can be the one that was meant: X may have lost its labels on the way.
    """
    if not isinstance(X, pd.DataFrame) or not isinstance(y, pd.Series | pd.DataFrame):
        return
    if len(X) != len(y) or X.index.equals(y.index):
        return
    ours = X.index.to_flat_index()
    theirs = y.index.to_flat_index()
    is_shared = theirs.isin(ours)
    numbers = pd.RangeIndex(len(X))
    if not is_shared.all() and (ours.equals(numbers) or theirs.equals(numbers)):
        return  # one side was numbered afresh, so the labels that they share mean nothing
    if (is_shared & (ours.to_numpy(object) != theirs.to_numpy(object))).any():
        raise ValueError(
            f"X and {name} have the same row labels in another order. To pair them by their index, "
            f"pass {name}.loc[X.index]; to pair them by position, pass {name}.to_numpy()."
        )


def encode_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, in the caller's own labels, and each row's code 0..C-1."""
    codes, classes = pd.factorize(_as_vector(y), sort=True)
    _refuse_missing(codes, classes)
    if types.infer_dtype(classes) in ("mixed", "mixed-integer"):
        raise ValueError(
            f"Unknown label type: y mixes types ({list_values(classes)}). Make them all text."
        )
    if classes.dtype == object and not isinstance(classes[0], str):
        classes = np.array(classes.tolist())
    if classes.dtype.kind in "fc" and not _are_whole(classes):
        raise ValueError(
            f"Unknown label type: y is continuous or infinite ({list_values(classes)}), and "
            "classes are needed. KDMLRegressor predicts amounts; otherwise cut y into bands, or "
            "convert it to text if these values are classes."
        )
    if len(classes) == 1:
        raise ValueError(f"y has only one class ({list_values(classes)}); at least two are needed.")
    return classes, codes


def label_codes(classes: np.ndarray, y: Any) -> np.ndarray:
    """Return each label's position among the `classes`, and -1 for a gap or any other label.

    Labels are compared as levels are, so 8, 8.0 and "8" are one. That lets a model which was
    fitted on a file, and so has text for classes, take the same labels from pandas.
    """
    positions, labels = pd.factorize(_as_vector(y))
    known = {level_key(label): code for code, label in enumerate(classes)}
    # Classes that are equal as levels may still be two, so an equal label comes first.
    equal = {label: code for code, label in enumerate(classes.tolist())}
    near = match_loosely(labels, classes.tolist())
    codes = [
        equal.get(label, known.get(level_key(label), near_code))
        for label, near_code in zip(labels, near, strict=True)
    ]
    return np.array([*codes, UNSEEN])[positions]


def accuracy(estimator: ClassifierMixin, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Do a classifier's `score`, for every kind of label that `fit` takes."""
    check_order(X, y)
    answers = estimator.predict(X)
    _refuse_missing(*pd.factorize(_as_vector(y)))
    predicted = label_codes(estimator.classes_, answers)
    true = label_codes(estimator.classes_, y)
    return float(accuracy_score(true, predicted, sample_weight=sample_weight))


def encode_amounts(y: Any) -> np.ndarray:
    """Return a target of amounts as finite floats. Numbers that are held as text are read."""
    vector = _as_vector(y)
    if vector.dtype.kind == "c":
        raise ValueError("Complex data not supported: y should hold real amounts.")
    if vector.dtype.kind in "biuf":
        amounts = vector.astype(float)
    else:
        positions, distinct = pd.factorize(vector)
        _refuse_missing(positions, distinct)
        numbers = to_floats(pd.Index(distinct), "number")
        if np.isnan(numbers).any():
            raise ValueError(
                f"y should hold amounts as plain numbers, but has "
                f"{list_values(distinct[np.isnan(numbers)])}. Convert it, or use KDMLClassifier "
                "if these are classes."
            )
        amounts = numbers[positions]
    for what, found in (("missing (NaN)", np.isnan(amounts)), ("infinite", np.isinf(amounts))):
        if found.any():
            raise ValueError(
                f"y has {found.sum()} {what} amount(s), the first at row position "
                f"{found.argmax()}. Drop those rows, or give them an amount."
            )
    return amounts


def _refuse_missing(positions: np.ndarray, distinct: np.ndarray) -> None:
    """Refuse a target with gaps. The arguments are what `pandas.factorize` made of it."""
    blanks = [position for position, value in enumerate(distinct) if not level_key(value)]
    missing = np.isin(positions, [-1, *blanks])
    if missing.any():
        raise ValueError(
            f"y has {missing.sum()} missing label(s) (NaN, None or blank), the first at row "
            f"position {missing.argmax()}. Drop those rows, or give them a value."
        )


def _as_vector(y: Any) -> np.ndarray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise TypeError(f"y should be the labels, not a name: pass X.pop({y!r}).")
    # As objects, or NumPy would turn a NaN among words into the word "nan".
    vector = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if vector.ndim != 1:
        vector = column_or_1d(vector, warn=True)
    if len(vector) == 0:
        raise ValueError("y has no rows.")
    return vector if vector.dtype.isnative else vector.astype(vector.dtype.newbyteorder("="))


def _are_whole(numbers: np.ndarray) -> bool:
    return bool(np.all(np.isfinite(numbers) & (numbers == numbers.round())))
