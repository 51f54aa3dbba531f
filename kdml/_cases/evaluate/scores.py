"""The figures that `evaluate` reports, from answers to rows that a model had not seen."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import binomtest, norm
from sklearn.metrics import roc_auc_score

_LEAST_PROBABILITY = 1e-3  # or one confident mistake would make a log loss infinite
_Z_95 = norm.ppf(0.975)


@dataclass(frozen=True)
class Assessment:
    """Every model's scores, and the case model's answer to each row that was tested.

    Attributes
    ----------
    scores : DataFrame
        What `evaluate` returns.
    classes : ndarray of shape (n_classes,), or None for amounts
    truth : ndarray of shape (n_rows,)
        Class codes, or amounts.
    answers : ndarray of shape (n_rows, n_classes) or (n_rows, 1)
    errors : ndarray of shape (n_rows,)
        1 for a wrong class and 0 for the right one, or the size of an amount's error.
    doubt : ndarray of shape (n_rows,)
        The vote against the predicted class, or the spread of the cases' amounts.
    """

    scores: pd.DataFrame
    classes: np.ndarray | None
    truth: np.ndarray
    answers: np.ndarray
    errors: np.ndarray
    doubt: np.ndarray


def class_scores(
    shares: np.ndarray,
    predicted: np.ndarray,
    truth: np.ndarray,
    classes: np.ndarray,
    groups: np.ndarray,
) -> dict[str, float]:
    """Return a model's line for classes.

    Parameters
    ----------
    shares : ndarray of shape (n_rows, n_classes)
    predicted, truth : ndarray of shape (n_rows,)
        Positions in `classes`.
    classes : ndarray of shape (n_classes,)
    groups : ndarray of shape (n_rows,)
        Codes from 0. Rows of one group may err together.
    """
    is_wrong = predicted != truth
    n_rows = round(_independent_rows(is_wrong, groups))
    low, high = binomtest(round(is_wrong.mean() * n_rows), n_rows).proportion_ci(method="wilson")
    line = {"error": is_wrong.mean(), "low": low, "high": high}
    for code, label in enumerate(classes):
        mistakes = is_wrong[truth == code]
        line[f"recall {label}"] = 1 - mistakes.mean() if len(mistakes) else np.nan
    right_shares = shares[np.arange(len(truth)), truth]
    line["log_loss"] = -np.log(right_shares.clip(_LEAST_PROBABILITY)).mean()
    tested = np.unique(truth)
    areas = [roc_auc_score(truth == code, shares[:, code]) for code in tested if len(tested) > 1]
    line["auc"] = np.mean(areas) if areas else np.nan
    return line


def amount_scores(predicted: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    """Return a model's line for amounts (n_rows,), in `groups` as for classes."""
    squares = np.square(predicted - truth)
    margin = _Z_95 * squares.std() / np.sqrt(_independent_rows(squares, groups))
    return {
        "rmse": np.sqrt(squares.mean()),
        "low": np.sqrt(max(squares.mean() - margin, 0)),
        "high": np.sqrt(squares.mean() + margin),
        "mae": np.abs(predicted - truth).mean(),
    }


def _independent_rows(losses: np.ndarray, groups: np.ndarray) -> float:
    """Return how many independent rows would measure the mean of these losses as well."""
    centred = losses - losses.mean()
    of_groups = np.square(np.bincount(groups, centred)).sum()
    if not of_groups:
        return len(np.unique(groups))
    return max(1.0, len(losses) * min(1.0, np.square(centred).sum() / of_groups))
