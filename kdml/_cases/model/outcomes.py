"""Outcomes as a model holds them: class codes or amounts, and whether they can be learned."""

from typing import Any

import numpy as np
import pandas as pd

from kdml._table import encode_amounts, label_codes, list_values

_N_BANDS = 10


def encode_outcomes(classes: np.ndarray | None, y: Any, n_rows: int) -> np.ndarray:
    """Return the outcomes of `n_rows` rows as a `Casebook` with these classes holds them."""
    outcomes = encode_amounts(y) if classes is None else label_codes(classes, y)
    if len(outcomes) != n_rows:
        raise ValueError(f"X has {n_rows} row(s) and y {len(outcomes)} label(s).")
    if classes is not None and (outcomes < 0).any():
        unknown = pd.unique(np.asarray(y, dtype=object).ravel()[outcomes < 0])
        raise ValueError(
            f"y has {list_values(unknown)}, but the model's classes are {list_values(classes)}. "
            "A new class needs a new fit."
        )
    return outcomes


def strata_of(outcomes: np.ndarray) -> np.ndarray:
    """Return codes to stratify by: class codes as they are, and amounts by their decile."""
    if outcomes.dtype.kind != "f":
        return outcomes
    cuts = np.quantile(outcomes, np.arange(1, _N_BANDS) / _N_BANDS)
    return np.searchsorted(cuts, outcomes)


def count_varying(table: np.ndarray) -> int:
    """Return how many columns of an encoded table hold more than one value, gaps aside."""
    return int(np.sum(np.fmin.reduce(table) < np.fmax.reduce(table)))


def can_learn_from(table: np.ndarray, outcomes: np.ndarray) -> bool:
    """Tell whether the outcomes vary, and some column of the encoded table does too."""
    return bool(np.ptp(outcomes) and count_varying(table))
