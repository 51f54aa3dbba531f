"""`Casebook`: the past cases that a model answers from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kdml._cases.model.space import Space
from kdml._core.threads import one_blas_thread

_SAMPLE_SIZE = 1000  # what is usual among the cases is measured on at most this many


@dataclass(frozen=True)
class Casebook:
    """The cases, in the order in which they came.

    Attributes
    ----------
    table : ndarray of shape (n_cases, n_columns)
        The encoded rows.
    labels : Index of length n_cases
        The user's row labels.
    outcomes : ndarray of shape (n_cases,)
        Each case's position in `classes`, or its amount.
    classes : ndarray of shape (n_classes,), or None for amounts
    vectors : ndarray of shape (n_cases, n_dimensions)
        Where the cases lie in the model's `Space`.
    residuals : ndarray of shape (n_cases,), or None for classes
        Each amount, with the space's trend at its case taken out.
    """

    table: np.ndarray
    labels: pd.Index
    outcomes: np.ndarray
    classes: np.ndarray | None
    vectors: np.ndarray
    residuals: np.ndarray | None

    @classmethod
    def of(
        cls,
        space: Space,
        table: np.ndarray,
        labels: pd.Index,
        outcomes: np.ndarray,
        classes: np.ndarray | None,
    ) -> "Casebook":
        """Place cases in a space. The arguments are as the attributes."""
        with one_blas_thread:  # so that `fit` and `load` give the same bits
            vectors = space.embed(table)
            residuals = None
            if space.trend is not None:
                residuals = space.trend.remove(outcomes, space.trend.at(table))
        return cls(table, labels, outcomes, classes, vectors, residuals)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def outcome_matrix(self) -> np.ndarray:
        """The Y for which the vote gives ``weights @ Y``: class indicators, or the residuals."""
        if self.classes is None:
            return np.asarray(self.residuals)[:, None]
        return np.eye(len(self.classes))[self.outcomes]

    def average(self, weights: np.ndarray) -> np.ndarray:
        """Return ``weights @ outcome_matrix`` for weights (n_rows, n_cases), in little memory."""
        if self.classes is None:
            return weights @ self.outcome_matrix
        return np.array([np.bincount(self.outcomes, row, len(self.classes)) for row in weights])

    def named(self, outcomes: np.ndarray) -> np.ndarray:
        """Return outcomes as the user wrote them: class codes become classes, amounts stay."""
        return outcomes if self.classes is None else self.classes[outcomes]

    def sample(self, size: int = _SAMPLE_SIZE) -> np.ndarray:
        """Return the positions of a fixed random sample of the cases, in a random order."""
        return np.random.RandomState(0).permutation(len(self))[:size]

    @cached_property
    def sampled_columns(self) -> pd.DataFrame:
        """The encoded rows of `sample`. pandas' summaries of them skip the gaps."""
        return pd.DataFrame(self.table[self.sample()])

    @cached_property
    def memo(self) -> dict[str, Any]:
        """What was worked out from these cases and is worth keeping. Any edit starts a new one."""
        return {}

    def take(self, positions: np.ndarray) -> "Casebook":
        """Return the book of these cases alone."""
        return replace(
            self,
            table=self.table[positions],
            labels=self.labels[positions],
            outcomes=self.outcomes[positions],
            vectors=self.vectors[positions],
            residuals=None if self.residuals is None else self.residuals[positions],
        )

    def extended(self, other: "Casebook") -> "Casebook":
        """Return the book with another's cases after its own."""
        return replace(
            self,
            table=np.concatenate([self.table, other.table]),
            labels=self.labels.append(other.labels).set_names(self.labels.names),
            outcomes=np.concatenate([self.outcomes, other.outcomes]),
            vectors=np.concatenate([self.vectors, other.vectors]),
            residuals=None if self.residuals is None else np.r_[self.residuals, other.residuals],
        )
