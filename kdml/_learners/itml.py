"""Information-theoretic metric learning (Davis et al., 2007), derived in chapter 5."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from kdml._core.parameters import check_number
from kdml._core.threads import one_blas_thread
from kdml._learners.base import LinearMetric, require_numbers
from kdml._learners.checks import check_width
from kdml._learners.constraints import check_pairs, draw_pairs
from kdml._learners.tuning import (
    CLASS_RIDGE,
    MATCH_RIDGE,
    SHRINKAGE,
    check_auto_or_number,
    is_auto,
    shrink,
)
from kdml._learners.units import scale_for_classes, scale_for_pairs
from kdml._solver.kernels import pair_distances
from kdml._solver.sweep import project_in_turn
from kdml._table import Schema, check_table, check_training, set_schema
from kdml.paper.bregman import bregman_projections
from kdml.paper.metric import blend_with_euclidean, principal_rows

_ROWS_PER_CLASS = 4  # smaller classes, as in face or product matching, count as matched pairs
_BOUND_PERCENTILES = (5, 95)
# Rows whose squared distance is below this share of a far pair's are equal but for rounding.
_EQUAL_ROWS = 1e-20


class ITML(LinearMetric):
    """Information-theoretic metric learning: a Mahalanobis metric from pairs of rows.

    M is the precision matrix of the Gaussian in equation 5. It stays as close to the identity as
    it can while similar pairs come within one bound and dissimilar pairs go beyond another. So
    the columns' units matter, and by default it chooses them as `LMNN` does. It takes up to 4,096
    numerical columns, without gaps.

    Parameters
    ----------
    gamma : float, default=1.0
        The price of moving a pair's bound. A larger one trusts the pairs more, and takes longer.
    n_pairs : int or None, default=None
        How many random pairs `fit` draws. None draws five for each row, or 40 C (C - 1) for C
        classes if that is more, up to 100,000. If ``shrinkage="auto"``, or if under 2% of random
        pairs would be similar, half are drawn within classes. None then draws 20 for each row up to
        20,000, or five for each row if that is more.
    tol : float, default=1e-4
        Stop once `gap_` is this small.
    max_iter : int, default=1000
        Most sweeps over the pairs. A fit that reaches them gives a ``ConvergenceWarning``.
    random_state : int, RandomState or None, default=None
        Seeds the pairs that `fit` draws. `fit_pairs` does not use it.
    shrinkage : "auto" or float, default="auto"
        "auto" chooses the units, and blends the metric with a cautious one, as `LMNN` does. A
        number takes the columns as they are given, and is the Euclidean metric's share in the
        blend. 0 is the method of ITML's authors.

    Attributes
    ----------
    components_ : ndarray of shape (n_features, n_features)
        L, with M = L'L, in the form of `LMNN.components_`.
    scale_ : ndarray of shape (n_features,)
        The chosen units: the problem was solved for ``X * scale_``.
    shrinkage_ : float
        The value that was used.
    pairs_ : ndarray of shape (n_pairs, 2)
        The row positions of the pairs that were used. A pair of equal rows says nothing about
        the metric, and is left out.
    same_ : ndarray of shape (n_pairs,)
        Whether each pair is similar.
    bounds_ : ndarray of shape (n_pairs,)
        The 5th percentile of the pairs' squared Euclidean distances for a similar pair, and the
        95th for a dissimilar one.
    objective_ : float
        The objective on ``X * scale_``, before any shrinkage.
    gap_ : float
        It is proven that no metric has an objective below ``(1 - gap_) * objective_``.
    converged_ : bool
        Whether `tol` was reached.
    n_iter_ : int
        Sweeps made.

    Examples
    --------
    The similar pairs differ in the second column, so it is the first that ends up counting.

    >>> X = [[0, 0], [0, 3], [1, 0], [1, 3]]
    >>> pairs = [[0, 1], [2, 3], [0, 2], [1, 3]]
    >>> model = ITML(shrinkage=0).fit_pairs(X, pairs, [True, True, False, False])
    >>> model.get_mahalanobis_matrix().diagonal().round(1).tolist()
    [2.5, 0.2]
    """

    def __init__(
        self,
        gamma: float = 1.0,
        n_pairs: int | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: int | np.random.RandomState | None = None,
        *,
        shrinkage: float | str = "auto",
    ) -> None:
        self.gamma = gamma
        self.n_pairs = n_pairs
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.shrinkage = shrinkage

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the metric from random pairs of rows, which are similar if they share a class.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        """
        training = check_training(X, y)
        table = training.table
        codes = training.codes
        self._check(training.schema, table)
        auto = is_auto(self.shrinkage)
        pairs = draw_pairs(codes, self.n_pairs, auto, check_random_state(self.random_state))
        same = codes[pairs[:, 0]] == codes[pairs[:, 1]]
        if len(table) < _ROWS_PER_CLASS * len(training.classes):
            return self._learn_from_matches(training.schema, table, pairs, same)
        scale = scale_for_classes(table, codes) if auto else np.ones(table.shape[1])
        return self._learn(training.schema, table, scale, pairs, same, CLASS_RIDGE)

    def fit_pairs(self, X: Any, pairs: ArrayLike, same: ArrayLike) -> Self:
        """Learn the metric from pairs that are known to belong together or apart.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        pairs : array-like of shape (n_pairs, 2)
            Row positions in X. A pair may be repeated, and may be contradicted.
        same : array-like of shape (n_pairs,)
            True where the two rows belong together. Matched pairs alone are enough.
        """
        schema, table = check_table(X)
        self._check(schema, table)
        return self._learn_from_matches(schema, table, *check_pairs(pairs, same, len(table)))

    def _learn_from_matches(
        self, schema: Schema, table: np.ndarray, pairs: np.ndarray, same: np.ndarray
    ) -> Self:
        auto = is_auto(self.shrinkage)
        scale = scale_for_pairs(table, pairs[same]) if auto else np.ones(table.shape[1])
        return self._learn(schema, table, scale, pairs, same, MATCH_RIDGE)

    def _check(self, schema: Schema, table: np.ndarray) -> None:
        check_number("gamma", self.gamma, 0)
        if self.gamma == 0:
            raise ValueError("gamma=0 lets every bound move for free; use a positive gamma.")
        if self.n_pairs is not None:
            check_number("n_pairs", self.n_pairs, 1, whole=True)
        check_auto_or_number("shrinkage", self.shrinkage, 1)
        check_number("tol", self.tol, 0, 1)
        check_number("max_iter", self.max_iter, 1, whole=True)
        require_numbers(schema, table, "ITML")
        check_width("ITML", table.shape[1])

    def _learn(
        self,
        schema: Schema,
        table: np.ndarray,
        scale: np.ndarray,
        pairs: np.ndarray,
        same: np.ndarray,
        ridge: float,
    ) -> Self:
        X = table * scale
        d2 = pair_distances(X, pairs[:, 0], pairs[:, 1])
        apart = d2 > _EQUAL_ROWS * np.percentile(d2, _BOUND_PERCENTILES[1])
        if not apart.any():
            raise ValueError(f"None of ITML's {len(pairs)} pair(s) has two different rows.")
        pairs = pairs[apart]
        same = same[apart]
        near, far = np.percentile(d2[apart], _BOUND_PERCENTILES)
        bounds = np.where(same, float(near), float(far))
        with one_blas_thread:
            found = bregman_projections(
                X, pairs, same, bounds, self.gamma, self.tol, self.max_iter, project_in_turn
            )
        if is_auto(self.shrinkage):
            shrinkage = SHRINKAGE
            components = shrink(found.L, X, pairs[same], ridge, shrinkage)
        else:
            shrinkage = float(self.shrinkage)
            components = principal_rows(found.L, len(found.L))
            if shrinkage:
                components = blend_with_euclidean(components, X, shrinkage)
        converged = found.gap <= self.tol
        if not converged:
            warnings.warn(
                f"ITML stopped after {found.n_iter} sweep(s), at most {found.gap:.3%} above the "
                f"optimum, before it reached tol={self.tol}. Raise max_iter or tol, lower gamma, "
                "or standardise the columns.",
                ConvergenceWarning,
                stacklevel=3,
            )

        self.components_ = components * scale
        self.scale_ = scale
        self.shrinkage_ = shrinkage
        self.pairs_ = pairs
        self.same_ = same
        self.bounds_ = bounds
        self.objective_ = found.objective
        self.gap_ = found.gap
        self.converged_ = converged
        self.n_iter_ = max(found.n_iter, 1)
        set_schema(self, schema)
        return self
