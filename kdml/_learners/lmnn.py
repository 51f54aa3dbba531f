"""The LMNN estimator (equation 4; chapters 3, 12 and 14)."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from kdml._core.parameters import check_choice, check_number
from kdml._learners.base import LinearMetric, require_numbers
from kdml._learners.constraints import check_triplets
from kdml._learners.starts import NAMED_STARTS, check_start, named_start
from kdml._solver.kernels import pair_distances
from kdml._solver.nearest import nearest_classmates
from kdml._solver.passes import Callback, solve_in_passes
from kdml._solver.run import Run
from kdml._solver.solve import SOLVERS
from kdml._table import Schema, check_table, check_training, list_values, set_schema, warn
from kdml.exceptions import TableWarning
from kdml.paper.metric import blend_with_euclidean
from kdml.paper.problem import Problem, distinct_rows, make_problem, make_triplet_problem
from kdml.paper.sdp import check_size
from kdml.paper.solving import MAX_ITER

# Time grows with the square of the rows, and with the cube of the columns.
MAX_ROWS = 200_000
MAX_COLUMNS = 4000


class LMNN(LinearMetric):
    """Large margin nearest neighbour: a Mahalanobis metric, with a proof of its quality.

    Minimises equation 4: ``1 - mu`` times the squared distances from each row to its targets,
    plus ``mu`` times the amounts by which rows of other classes invade a margin of 1 around them.
    It takes numerical columns without gaps; `KDML` takes any table. Without classes, use
    `fit_triplets`.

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
    penalty : float, default=0.0
        Adds ``penalty * trace(M)`` to the objective.
    tol : float, default=0.01
        Stop once `gap_` is this small. The exact solver always runs to the end.
    max_iter : int, default=5000
        Most steps in a pass. If the last pass reaches them, it gives a ``ConvergenceWarning``.
    verbose : bool, default=False
        Show progress on standard error.
    n_passes : int, default=1
        How often to solve equation 4. Each pass after the first chooses its targets under the
        metric of the one before.
    shrinkage : float, default=0.0
        From 0 to 1: the Euclidean metric's share in a blend with the learned one, each scaled to
        the same total variance on the training rows. It keeps directions that LMNN drops, which
        a search among classes that it has not seen may need. A narrow map keeps its directions,
        and only their lengths are evened.
    init : {"auto", "pca", "lda", "identity", "random"}, ndarray or None, default=None
        The first L, as in scikit-learn's ``NeighborhoodComponentsAnalysis``. An array has shape
        (n_components, n_features), and sets the width of the output. None is the solver's own
        start, which is usually the fastest. The start changes neither the targets nor, at full
        width, the optimum.
    warm_start : bool, default=False
        Start from the last fit's `components_`, in place of `init` and `n_components`.
    callback : callable or None, default=None
        Called after each step, with the flattened L and the number of steps so far.
    random_state : int, RandomState or None, default=None
        Seeds ``init="random"``. Nothing else is random.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        L, with M = L'L. Its rows are M's eigenvectors times the roots of their eigenvalues,
        largest first, so the first two columns of `transform` are the paper's 2-D map.
    objective_ : float
        Equation 4 (plus the penalty) over all triples, with the last pass's targets. It is taken
        at the learned metric before any `shrinkage`, which moves away from the optimum on purpose.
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
        penalty: float = 0.0,
        tol: float = 0.01,
        max_iter: int = MAX_ITER,
        verbose: bool = False,
        n_passes: int = 1,
        shrinkage: float = 0.0,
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
        training = check_training(X, y)
        require_numbers(training.schema, training.table)
        check_parameters(self, training.table.shape[1])
        warn_of_small_classes(training.classes, training.codes, self.n_neighbors)
        start = self._warm_start(training.table)
        solution = learn_metric(self, training.table, training.codes, start)
        store_solution(self, solution, training.schema, training.table)
        return self

    def fit_triplets(self, X: Any, triplets: ArrayLike) -> Self:
        """Learn the metric from judgements that one row is nearer to a second than to a third.

        It minimises equation 4 over these triplets alone, with the same solvers and proof as
        `fit`. Each distinct pair of an anchor and its nearer row is pulled once, and each triplet
        is pushed as often as it is given. Triplets may contradict each other. They name the
        targets, so `n_neighbors` and `n_passes` play no part.

        With classes, each pull is opposed by many impostors. With about one triplet for each pair,
        and above all if the nearer rows are not close, the pull wins and M shrinks towards zero.
        Then raise `mu` to 0.9 or more; a warning says so if nothing was gained on M = 0.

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
        >>> print(f"{near:.1f} {far:.1f}")
        0.0 1.0
        """
        schema, table = check_table(X)
        require_numbers(schema, table)
        check_parameters(self, table.shape[1])
        triplets = check_triplets(triplets, len(table))
        start = self._warm_start(table)
        if start is None:
            start = _initial_map(self, table, None)
        problem = make_triplet_problem(table, triplets, self.mu, self.penalty)
        solution = _solve(self, lambda _: problem, 1, start, table.shape[1])
        _warn_if_collapsed(self, solution, table, triplets)
        store_solution(self, solution, schema, table)
        return self

    def solve(self, X: np.ndarray, y: np.ndarray) -> Run:
        """Minimise equation 4 for the criteria of `kdml.paper`, and leave this estimator unfitted.

        X (n_rows, n_features) holds finite numbers and y class codes. Nothing is checked.
        """
        return learn_metric(self, X, y)

    def _warm_start(self, X: np.ndarray) -> np.ndarray | None:
        if not (self.warm_start and hasattr(self, "components_")):
            return None
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} feature(s), but warm_start continues a fit to "
                f"{self.n_features_in_}. Set warm_start=False to start afresh."
            )
        return self.components_


def learn_metric(lmnn: LMNN, X: np.ndarray, y: np.ndarray, start: np.ndarray | None = None) -> Run:
    """Minimise equation 4 with an LMNN's checked settings, leaving that estimator as it is.

    Parameters
    ----------
    lmnn : LMNN
    X : ndarray of shape (n_rows, n_features)
        Finite numbers.
    y : ndarray of shape (n_rows,)
        Class codes.
    start : ndarray of shape (n_components, n_features), optional
        The first L, in place of the estimator's `init`.

    Returns
    -------
    Run
        Of the last pass. Its L has the form of `LMNN.components_`, before any shrinkage.
    """
    if start is None:
        start = _initial_map(lmnn, X, y)
    if lmnn.solver == "sdp":  # refuse before the search for targets
        check_size(len(distinct_rows(X, y)[0]))
    settings = lmnn.n_neighbors, lmnn.mu, lmnn.penalty, MAX_ROWS
    problem_under = partial(make_problem, X, y, *settings, search=nearest_classmates)
    return _solve(lmnn, problem_under, lmnn.n_passes, start, X.shape[1])


def _initial_map(lmnn: LMNN, X: np.ndarray, y: np.ndarray | None) -> np.ndarray | None:
    if lmnn.init is None:
        return None
    if isinstance(lmnn.init, str):
        return named_start(lmnn.init, X, y, lmnn.n_components or X.shape[1], lmnn.random_state)
    return np.asarray(lmnn.init, dtype=float)


def _solve(
    lmnn: LMNN,
    problem_under: Callable[[np.ndarray | None], Problem],
    n_passes: int,
    start: np.ndarray | None,
    n_features: int,
) -> Run:
    return solve_in_passes(
        problem_under,
        n_passes,
        start,
        height=(lmnn.n_components or n_features) if start is None else len(start),
        solver=lmnn.solver,
        tol=lmnn.tol,
        max_iter=lmnn.max_iter,
        callback=lmnn.callback,
        verbose=lmnn.verbose,
    )


def store_solution(lmnn: LMNN, solution: Run, schema: Schema, table: np.ndarray) -> None:
    """End a fit to the encoded ``table``: warn if it fell short, and set the fitted attributes."""
    L = solution.L
    height, width = L.shape
    if not solution.converged:
        gap = f", at most {solution.gap:.3%} above the optimum" if height == width else ""
        warnings.warn(
            f"LMNN stopped after {solution.n_iter} steps{gap}, before it reached "
            f"tol={lmnn.tol}. Raise max_iter or tol.",
            ConvergenceWarning,
            stacklevel=3,
        )
    if lmnn.shrinkage:
        L = blend_with_euclidean(L, table, lmnn.shrinkage)
    seconds, objective, bound = np.array(solution.history).T

    set_schema(lmnn, schema)
    lmnn.components_ = L
    lmnn.objective_ = float(solution.objective)
    lmnn.gap_ = float(solution.gap) if height == width else np.nan
    lmnn.converged_ = bool(solution.converged)
    lmnn.n_iter_ = max(solution.n_iter, 1)
    lmnn.history_ = {"seconds": seconds, "objective": objective, "bound": bound}


def check_parameters(lmnn: LMNN, n_features: int) -> None:
    """Raise a ValueError unless an LMNN's parameters suit an input of this width."""
    check_number("n_neighbors", lmnn.n_neighbors, 1, whole=True)
    check_number("mu", lmnn.mu, 0, 1)
    if lmnn.mu in (0, 1):
        raise ValueError(f"mu={lmnn.mu} leaves only one of the two terms; use 0 < mu < 1.")
    if lmnn.n_components is not None:
        name = f"With {n_features} feature(s), n_components"
        check_number(name, lmnn.n_components, 1, n_features, whole=True)
    check_choice("solver", lmnn.solver, SOLVERS)
    check_number("penalty", lmnn.penalty, 0)
    check_number("tol", lmnn.tol, 0, 1)
    check_number("max_iter", lmnn.max_iter, 1, whole=True)
    check_number("n_passes", lmnn.n_passes, 1, whole=True)
    check_number("shrinkage", lmnn.shrinkage, 0, 1)
    if not isinstance(lmnn.warm_start, bool | np.bool_):
        raise ValueError(f"warm_start should be True or False; got {lmnn.warm_start!r}.")
    if isinstance(lmnn.init, str):
        check_choice("init", lmnn.init, NAMED_STARTS)
    elif lmnn.init is not None:
        check_start(lmnn.init, n_features, lmnn.n_components)
    if not (lmnn.callback is None or callable(lmnn.callback)):
        raise ValueError(f"callback should be a function or None; got {lmnn.callback!r}.")
    if n_features > MAX_COLUMNS:
        raise ValueError(
            f"LMNN takes up to {MAX_COLUMNS:,} features, and got {n_features:,}. "
            "Reduce them first, with PCA for example."
        )


def _warn_if_collapsed(lmnn: LMNN, solution: Run, X: np.ndarray, triplets: np.ndarray) -> None:
    """Warn if M = 0 is as good as the answer, although the triplets have something to teach."""
    loss_at_zero = lmnn.mu * len(triplets)
    if not solution.converged or solution.objective < (1 - lmnn.tol) * loss_at_zero:
        return
    Z = X @ solution.L.T
    anchor, nearer, farther = triplets.T.astype(np.int32, order="C")
    agrees = pair_distances(Z, anchor, nearer) < pair_distances(Z, anchor, farther)
    if agrees.mean() > 0.5:
        finding = (
            f"With mu={lmnn.mu}, the pull outweighs these triplets, so the metric has shrunk to "
            f"nearly zero. It agrees with {agrees.mean():.0%} of them."
        )
        warn(TableWarning(finding, f"Raise mu, to {1 - (1 - lmnn.mu) / 10:g} for example."))


def warn_of_small_classes(classes: np.ndarray, codes: np.ndarray, k: int) -> None:
    """Name the classes whose rows cannot each have k targets, given each row's class code."""
    small = classes[np.bincount(codes) <= k]
    if len(small):
        finding = (
            f"With n_neighbors={k}, a class needs {k + 1} rows, and these have fewer: "
            f"{list_values(small.tolist())}. Their rows get fewer target neighbours, and a lone "
            "row gets none."
        )
        warn(TableWarning(finding, "Lower n_neighbors, or add rows of these classes."))
