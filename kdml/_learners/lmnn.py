"""The LMNN estimator (equation 4; chapters 3, 12 and 14)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kdml._learners.base import LinearMetric, require_numbers
from kdml._learners.checks import check_parameters
from kdml._learners.constraints import check_triplets
from kdml._learners.fitting import fit_to_classes, fit_to_triplets, solve_as_given
from kdml._solver.passes import Callback
from kdml._solver.run import Run
from kdml._table import check_table, check_training
from kdml.paper.solving import MAX_ITER


class LMNN(LinearMetric):
    """Large margin nearest neighbour: a Mahalanobis metric, with a proof of its quality.

    Minimises equation 4: ``1 - mu`` times the squared distances from each row to its targets,
    plus ``mu`` times the amounts by which rows of other classes invade a margin of 1 around them.
    That optimum overfits, so by default it also chooses the columns' units, a penalty and a
    shrinkage. ``LMNN(penalty=0)`` is the published method. It takes numerical columns without
    gaps; `KDML` takes any table. Without classes, use `fit_triplets`.

    Parameters
    ----------
    n_neighbors : int, default=3
        Targets for each row: the nearest of its own class, by Euclidean distance. A class too
        small to supply them gets fewer, and a warning.
    mu : float, default=0.5
        Weight of the push term, between 0 and 1.
    n_components : int or None, default=None
        Width of the output; None keeps the input's. A narrower map is refined to a local optimum.
    solver : {"lbfgs", "subgradient", "sdp"}, default="lbfgs"
        The fast solver, a preconditioned form of the papers' solver, or the exact one (small
        data; needs cvxpy).
    penalty : "auto" or float, default="auto"
        Adds ``penalty * trace(M)`` to the objective. "auto" chooses it, and the columns' units.
        With a number, the columns are taken as they are given.
    tol : float, default=0.01
        Stop once `gap_` is this small. The exact solver always runs to the end.
    max_iter : int, default=5000
        Most steps in a pass. If the last pass reaches them, it gives a ``ConvergenceWarning``.
    verbose : bool, default=False
        Show progress on standard error.
    n_passes : int, default=1
        How often to solve equation 4. Each pass after the first chooses its targets under the
        metric of the one before.
    shrinkage : "auto" or float, default="auto"
        From 0 to 1: a cautious metric's share in a blend with the learned one, each scaled to the
        same total variance on the training rows. It keeps directions that LMNN drops. With
        ``penalty="auto"``, that metric plays down the differences between rows and their targets.
        With a number it is the Euclidean one, and "auto" means 0. A narrow map keeps its
        directions, and only their lengths are evened.
    init : {"auto", "pca", "lda", "identity", "random"}, ndarray or None, default=None
        The first L, as in scikit-learn's ``NeighborhoodComponentsAnalysis``. An array has shape
        (n_components, n_features), and sets the width of the output. None is the solver's own
        start, which is usually the fastest. The start changes neither the targets nor, at full
        width, the optimum.
    warm_start : bool, default=False
        Start from the last fit's `components_`, in place of `init` and `n_components`.
    callback : callable or None, default=None
        Called after each step, with the flattened L (before shrinkage) and the steps so far.
    random_state : int, RandomState or None, default=None
        Seeds ``init="random"``. Nothing else is random.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        L, with M = L'L, for X as it is given. On the scaled columns, its rows are M's eigenvectors
        times the roots of their eigenvalues, largest first, so the first two columns of
        `transform` are the paper's 2-D map.
    scale_ : ndarray of shape (n_features,)
        The chosen units: the problem was solved for ``X * scale_``.
    sample_ : ndarray or None
        The positions of the rows that the problem holds, or None if it holds all. With more than
        256 columns, ``penalty="auto"`` keeps to a stratified sample of five million values, or of
        4,000 rows if that is more.
    penalty_, shrinkage_ : float
        The values that were used.
    objective_ : float
        Equation 4 on ``X * scale_``, plus the penalty, over all triples and with the last pass's
        targets. It is taken before any shrinkage, which moves away from the optimum on purpose.
    gap_ : float
        It is proven that no metric has an objective below ``(1 - gap_) * objective_``. So this too
        describes the metric before shrinkage. NaN if the output is narrower than the input.
    converged_ : bool
        Whether `tol` was reached.
    n_iter_ : int
        Steps taken, in all passes.
    history_ : dict of ndarray
        ``seconds``, the best ``objective`` and the best lower ``bound``, at each full evaluation
        of the last pass.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = LMNN().fit(X, y)
    >>> model.gap_ <= 0.01, model.transform(X).shape
    (True, (178, 13))
    """

    def __init__(
        self,
        n_neighbors: int = 3,
        mu: float = 0.5,
        n_components: int | None = None,
        solver: str = "lbfgs",
        *,
        penalty: float | str = "auto",
        tol: float = 0.01,
        max_iter: int = MAX_ITER,
        verbose: bool = False,
        n_passes: int = 1,
        shrinkage: float | str = "auto",
        init: Any = None,
        warm_start: bool = False,
        callback: Callback | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mu = mu
        self.n_components = n_components
        self.solver = solver
        self.penalty = penalty
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose
        self.n_passes = n_passes
        self.shrinkage = shrinkage
        self.init = init
        self.warm_start = warm_start
        self.callback = callback
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the metric from rows X (n_samples, n_features) and their classes y."""
        fit_to_classes(self, check_training(X, y))
        return self

    def fit_triplets(self, X: Any, triplets: ArrayLike) -> Self:
        """Learn the metric from judgements that one row is nearer to a second than to a third.

        It minimises equation 4 over these triplets alone, with the same solvers and proof as
        `fit`. Each distinct pair of an anchor and its nearer row is pulled once, and each triplet
        is pushed as often as it is given. Triplets may contradict each other. They name the
        targets, so `n_neighbors` and `n_passes` play no part.

        With classes, each pull is opposed by many impostors. With few triplets for each pair, the
        pull wins and M shrinks towards zero. So ``penalty="auto"`` counts every triplet as many
        whole times as it takes to reach 20 for each pair. With a number, raise `mu` to 0.9 or
        more; a warning says so if nothing was gained on M = 0.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
        triplets : array-like of shape (n_triplets, 3)
            Positions of three different rows of X: the anchor, the nearer and the farther.

        Examples
        --------
        >>> X = [[0, 0], [0, 5], [1, 0], [1, 5]]
        >>> model = LMNN().fit_triplets(X, [[0, 1, 2], [3, 2, 1]])
        >>> near, far = model.pair_distance([[X[0], X[1]], [X[0], X[2]]])
        >>> bool(near < far / 2)
        True
        """
        schema, table = check_table(X)
        require_numbers(schema, table)
        check_parameters(self, table.shape[1])
        triplets = check_triplets(triplets, len(table))
        fit_to_triplets(self, schema, table, triplets)
        return self

    def solve(self, X: np.ndarray, y: np.ndarray) -> Run:
        """Minimise equation 4 for the criteria of `kdml.paper`, and leave this estimator unfitted.

        X (n_rows, n_features) holds finite numbers and y class codes. Nothing is checked, and
        nothing is chosen: a penalty of "auto" counts as 0.
        """
        return solve_as_given(self, X, y)
