"""Multi-metric LMNN (Weinberger and Saul, 2009, section 5.2; chapter 5)."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from kdml._core.parameters import check_choice, check_number
from kdml._core.threads import one_library_thread, pieces
from kdml._learners.base import require_numbers
from kdml._learners.checks import check_parameters, warn_of_small_classes
from kdml._learners.fitting import MAX_ROWS
from kdml._learners.lmnn import LMNN
from kdml._learners.records import Saveable
from kdml._learners.tuning import check_auto_or_number, in_scaled_units, is_auto
from kdml._solver import multi_metric
from kdml._solver.nearest import nearest_classmates
from kdml._table import accuracy, check_training, query_table, set_schema, silence_table_warnings
from kdml.paper.metric import distance_blocks, principal_rows
from kdml.paper.problem import Problem, make_problem
from kdml.paper.ties import majority_vote

_KMEANS_STARTS = 3  # one start often merges two clumps
# With few rows for each feature, a cluster's targets look far tighter along some directions than
# they are, and its metric relies on that. So the common metric's share counts as this many rows
# for each feature, beside the cluster's own, and is never below the least.
_ROWS_A_FEATURE = 20
_LEAST_SHRINKAGE = 0.5
_QUERY_BLOCK = 128  # queries whose distances to all the rows are held at once
# For each cluster the solver holds up to one copy of the rows, and about this many copies of L.
_COPIES_OF_L = 40
_MAX_BYTES = 4e9


class MultiMetricLMNN(ClassifierMixin, Saveable):
    """Nearest neighbours under several learned metrics, one for each cluster of the training rows.

    Each training row j belongs to a fixed cluster c(j), and each cluster has its own matrix M.
    The squared distance from any point to row j is measured in the metric of that row::

        d(x, x_j) = (x - x_j)' M_c(j) (x - x_j)

    With this distance in equation 4, the loss is convex in all the matrices together, and it is
    minimised with a proof, as in `LMNN`. No single map gives these distances, so there is no
    ``transform``. It takes numerical columns without gaps.

    Parameters
    ----------
    n_neighbors : int, default=3
        The number of targets for each row, and of voters.
    mu : float, default=0.5
        Weight of the push term, between 0 and 1.
    clusters : {"kmeans", "class"}, default="kmeans"
        The KDML paper names k-means. Weinberger and Saul's experiments use the classes.
    n_clusters : int or None, default=None
        For k-means. None takes as many as there are classes.
    tol : float, default=0.01
        Stop once `gap_` is this small.
    max_iter : int, default=1000
        Most steps to take. A fit that reaches them gives a ``ConvergenceWarning``. The proof
        comes slowly when the clusters have few rows for their number of features.
    random_state : int, RandomState or None, default=None
        Seeds k-means.
    shrinkage : "auto" or float, default="auto"
        The share of each cluster's M that is replaced, after the fit, by one metric for all the
        rows. 0 gives the published loss, which overfits small clusters. "auto" takes the units
        and the common metric of a default `LMNN`, whose share runs from a half in a large cluster
        to nearly all in a small one. A number takes the columns as they are given.

    Attributes
    ----------
    components_ : ndarray of shape (n_clusters, n_features, n_features)
        Each cluster's L, with M = L'L.
    classes_ : ndarray of shape (n_classes,)
    rows_ : ndarray of shape (n_samples, n_features)
        The training rows, in their given order.
    codes_, clusters_ : ndarray of shape (n_samples,)
        Each row's position in `classes_`, and in `components_`.
    scale_ : ndarray of shape (n_features,)
        The chosen units: the clusters and the metrics were found for ``X * scale_``.
    shrinkage_ : ndarray of shape (n_clusters,)
        The shares that were used.
    objective_ : float
        The loss on ``X * scale_`` over all triples, before any shrinkage.
    gap_ : float
        It is proven that no metrics have a loss below ``(1 - gap_) * objective_``.
    converged_ : bool
        Whether `tol` was reached.
    n_iter_ : int
        Steps taken from the start, which is a rough single metric.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = MultiMetricLMNN(clusters="class").fit(X, y)
    >>> model.components_.shape, model.gap_ <= 0.01
    ((3, 13, 13), True)
    """

    def __init__(
        self,
        n_neighbors: int = 3,
        mu: float = 0.5,
        clusters: str = "kmeans",
        n_clusters: int | None = None,
        tol: float = 0.01,
        max_iter: int = 1000,
        random_state: int | np.random.RandomState | None = None,
        *,
        shrinkage: float | str = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mu = mu
        self.clusters = clusters
        self.n_clusters = n_clusters
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.shrinkage = shrinkage

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the metrics from rows X (n_samples, n_features) and their classes y."""
        training = check_training(X, y)
        rows = training.table
        require_numbers(training.schema, rows, "MultiMetricLMNN")
        n_clusters = self._check_parameters(rows, len(training.classes))
        warn_of_small_classes(training.classes, training.codes, self.n_neighbors)

        single = None
        scale = np.ones(rows.shape[1])
        if is_auto(self.shrinkage):
            with silence_table_warnings():  # they have been given already
                single = LMNN(self.n_neighbors, self.mu).fit(rows, training.codes)
            scale = single.scale_
        scaled = rows * scale
        problem = make_problem(
            scaled,
            training.codes,
            self.n_neighbors,
            self.mu,
            max_rows=MAX_ROWS,
            search=nearest_classmates,
        )
        if self.clusters == "class":
            clusters = training.codes
        else:
            clusters = self._find_clusters(problem, scaled, n_clusters)
        solution, common = multi_metric.solve(
            problem, clusters[problem.first], self.tol, self.max_iter
        )
        maps = solution.L
        if single is None:
            shares = np.full(len(maps), self.shrinkage, dtype=float)
        else:
            common = in_scaled_units(single.components_, scale)
            maps = _level(maps, common, problem.X)
            common_rows = _ROWS_A_FEATURE * np.count_nonzero(scale)
            shares = (common_rows / (common_rows + np.bincount(clusters))).clip(_LEAST_SHRINKAGE)
        if not solution.converged:
            warnings.warn(
                f"MultiMetricLMNN stopped after {solution.n_iter} steps, at most "
                f"{solution.gap:.3%} above the optimum, before it reached tol={self.tol}. "
                f"{solution.advice}",
                ConvergenceWarning,
                stacklevel=2,
            )

        set_schema(self, training.schema)
        self.components_ = _blend(maps, common, shares) * scale
        self.scale_ = scale
        self.shrinkage_ = shares
        self.classes_ = training.classes
        self.rows_ = rows
        self.codes_ = training.codes
        self.clusters_ = clusters
        self.objective_ = float(solution.objective)
        self.gap_ = float(solution.gap)
        self.converged_ = bool(solution.converged)
        self.n_iter_ = max(solution.n_iter, 1)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class that most of each row's nearest training rows have."""
        queries = query_table(self, X)
        require_numbers(self.schema_, queries, "MultiMetricLMNN")
        centre = np.median(self.rows_, axis=0)  # an offset would cost digits
        members = [np.flatnonzero(self.clusters_ == c) for c in range(len(self.components_))]
        mapped = [(self.rows_[members[c]] - centre) @ L.T for c, L in enumerate(self.components_)]

        codes = np.empty(len(queries), dtype=int)
        for block in pieces(0, len(queries), _QUERY_BLOCK):
            centred = queries[block] - centre
            D2 = np.empty((len(centred), len(self.rows_)))
            for c, L in enumerate(self.components_):
                for part, distances in distance_blocks(centred @ L.T, mapped[c]):
                    D2[part, members[c]] = distances
            codes[block] = majority_vote(D2, self.codes_, self.n_neighbors)
        return self.classes_[codes]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the rows whose class is predicted rightly."""
        return accuracy(self, X, y, sample_weight)

    def _check_parameters(self, rows: np.ndarray, n_classes: int) -> int:
        """Check the parameters against the training rows, and return the number of clusters."""
        n_rows, n_features = rows.shape
        shared = LMNN(self.n_neighbors, self.mu, tol=self.tol, max_iter=self.max_iter)
        check_parameters(shared, n_features)
        check_choice("clusters", self.clusters, ("kmeans", "class"))
        check_auto_or_number("shrinkage", self.shrinkage, 1)
        n_clusters = n_classes
        if self.clusters == "kmeans" and self.n_clusters is not None:
            name = f"With {n_rows} sample(s), n_clusters"
            check_number(name, self.n_clusters, 1, n_rows, whole=True)
            n_clusters = self.n_clusters
        n_bytes = rows.itemsize * n_clusters * n_features * (n_rows + _COPIES_OF_L * n_features)
        if n_bytes > _MAX_BYTES:
            raise ValueError(
                f"{n_clusters:,} metrics for {n_rows:,} rows of {n_features:,} features may need "
                f"{n_bytes / 1e9:.1f} GB, and the limit is {_MAX_BYTES / 1e9:.0f}. Reduce the "
                "features, with PCA for example, or use clusters='kmeans' and fewer n_clusters."
            )
        return n_clusters

    def _find_clusters(self, problem: Problem, rows: np.ndarray, n_clusters: int) -> np.ndarray:
        """Return the k-means cluster of each of the training rows, numbered from 0."""
        # The problem's rows stand in an order of their own, so the table's order does not matter.
        n_distinct = len(np.unique(problem.X, axis=0))
        kmeans = KMeans(
            min(n_clusters, n_distinct), n_init=_KMEANS_STARTS, random_state=self.random_state
        )
        centre = np.median(problem.X, axis=0)
        with one_library_thread():
            kmeans.fit(problem.X - centre, sample_weight=problem.count)
            _, clusters = np.unique(kmeans.predict(rows - centre), return_inverse=True)
        return clusters


def _level(maps: np.ndarray, common: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Scale the maps (m, r, d) by one factor, so that none spreads rows X more than ``common``.

    The spread is the median length, which an outlier does not move.
    """
    centred = X - np.median(X, axis=0)
    spreads = [np.median(np.linalg.norm(centred @ L.T, axis=1)) for L in (common, *maps)]
    return maps * spreads[0] / (max(spreads[1:]) or 1)


def _blend(maps: np.ndarray, common: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Blend each cluster's map (m, r, d) with its share (m,) of the common one."""
    components = []
    for L, share in zip(maps, shares, strict=True):
        stacked = np.r_[np.sqrt(1 - share) * L, np.sqrt(share) * common]  # their Ms add up
        components.append(principal_rows(stacked, common.shape[1]))
    return np.array(components)
