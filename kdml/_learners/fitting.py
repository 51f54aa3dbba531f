"""The steps of an `LMNN`'s fit: choose the settings, solve equation 4, shrink, and store."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from kdml._learners.base import require_numbers
from kdml._learners.checks import check_parameters, warn_if_collapsed, warn_of_small_classes
from kdml._learners.starts import named_start
from kdml._learners.tuning import (
    CLASS_RIDGE,
    MATCH_RIDGE,
    Tuning,
    in_scaled_units,
    is_auto,
    shrink,
    tune_for_classes,
    tune_for_triplets,
)
from kdml._solver.nearest import nearest_classmates
from kdml._solver.passes import Callback, solve_in_passes
from kdml._solver.run import Run
from kdml._table import Schema, TrainingTable, set_schema
from kdml.paper.metric import blend_with_euclidean
from kdml.paper.problem import Problem, distinct_rows, make_problem, make_triplet_problem
from kdml.paper.sdp import check_size

MAX_ROWS = 200_000  # time grows with the square of the rows


def fit_to_classes(lmnn: BaseEstimator, training: TrainingTable) -> Run:
    """Fit an LMNN to a checked table, and return its last pass's run, on the scaled columns."""
    X = training.table
    y = training.codes
    require_numbers(training.schema, X)
    check_parameters(lmnn, X.shape[1])
    warn_of_small_classes(training.classes, y, lmnn.n_neighbors)
    tuning = _tune(lmnn, X, partial(tune_for_classes, X, y))
    if tuning.sample is not None:
        X = X[tuning.sample]
        y = np.unique(y[tuning.sample], return_inverse=True)[1]
    run = _solve_for_classes(lmnn, X * tuning.scale if is_auto(lmnn.penalty) else X, y, tuning)
    _store(lmnn, run, tuning, CLASS_RIDGE, training.schema, X)
    return run


def fit_to_triplets(
    lmnn: BaseEstimator, schema: Schema, table: np.ndarray, triplets: np.ndarray
) -> None:
    """Fit an LMNN to an encoded table (n, d), and checked triplets (m, 3) of its positions."""
    tuning = _tune(lmnn, table, partial(tune_for_triplets, table, triplets))
    scaled = table * tuning.scale
    problem = make_triplet_problem(scaled, triplets, lmnn.mu, tuning.penalty)
    repeated = problem.given._replace(weight=tuning.repeats * problem.given.weight)
    problem = replace(problem, given=repeated)
    run = _solve(lmnn, lambda _: problem, 1, _start(lmnn, scaled, None, tuning), tuning)
    if not is_auto(lmnn.penalty):
        warn_if_collapsed(lmnn, run, table, triplets)
    _store(lmnn, run, tuning, MATCH_RIDGE, schema, table)


def solve_as_given(lmnn: BaseEstimator, X: np.ndarray, y: np.ndarray) -> Run:
    """Minimise equation 4 on the columns of X as they are, and leave the estimator as it is."""
    return _solve_for_classes(lmnn, X, y, _untuned(lmnn, X))


def _untuned(lmnn: BaseEstimator, X: np.ndarray) -> Tuning:
    penalty = 0.0 if is_auto(lmnn.penalty) else float(lmnn.penalty)
    return Tuning(np.ones(X.shape[1]), penalty, shrinkage=0.0)


def _tune(lmnn: BaseEstimator, X: np.ndarray, choose: Callable[[], Tuning]) -> Tuning:
    """Return the settings for a fit to X. What the user has set is never chosen."""
    tuning = choose() if is_auto(lmnn.penalty) else _untuned(lmnn, X)
    return tuning if is_auto(lmnn.shrinkage) else tuning._replace(shrinkage=float(lmnn.shrinkage))


def _start(
    lmnn: BaseEstimator, X: np.ndarray, y: np.ndarray | None, tuning: Tuning
) -> np.ndarray | None:
    """Return the first L for the scaled rows X, or None for the solver's own."""
    if lmnn.warm_start and hasattr(lmnn, "components_"):
        if X.shape[1] != lmnn.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} feature(s), but warm_start continues a fit to "
                f"{lmnn.n_features_in_}. Set warm_start=False to start afresh."
            )
        return in_scaled_units(lmnn.components_, tuning.scale)
    if lmnn.init is None:
        return None
    if isinstance(lmnn.init, str):
        return named_start(lmnn.init, X, y, lmnn.n_components or X.shape[1], lmnn.random_state)
    return in_scaled_units(np.asarray(lmnn.init, dtype=float), tuning.scale)


def _solve_for_classes(lmnn: BaseEstimator, X: np.ndarray, y: np.ndarray, tuning: Tuning) -> Run:
    if lmnn.solver == "sdp":  # refuse before the search for targets
        check_size(len(distinct_rows(X, y)[0]))
    settings = lmnn.n_neighbors, lmnn.mu, tuning.penalty, MAX_ROWS
    problem_under = partial(make_problem, X, y, *settings, search=nearest_classmates)
    return _solve(lmnn, problem_under, lmnn.n_passes, _start(lmnn, X, y, tuning), tuning)


def _solve(
    lmnn: BaseEstimator,
    problem_under: Callable[[np.ndarray | None], Problem],
    n_passes: int,
    start: np.ndarray | None,
    tuning: Tuning,
) -> Run:
    width = len(tuning.scale)

    def in_given_units(callback: Callback, L: np.ndarray, n_steps: int) -> object:
        return callback((L.reshape(-1, width) * tuning.scale).ravel(), n_steps)

    return solve_in_passes(
        problem_under,
        n_passes,
        start,
        height=(lmnn.n_components or width) if start is None else len(start),
        solver=lmnn.solver,
        tol=lmnn.tol,
        max_iter=lmnn.max_iter,
        callback=None if lmnn.callback is None else partial(in_given_units, lmnn.callback),
        verbose=lmnn.verbose,
    )


def _store(
    lmnn: BaseEstimator, run: Run, tuning: Tuning, ridge: float, schema: Schema, table: np.ndarray
) -> None:
    """End a fit to the encoded ``table``: warn if it fell short, shrink, and set the attributes."""
    L = run.L
    height, width = L.shape
    if not run.converged:
        gap = f", at most {run.gap:.3%} above the optimum" if height == width else ""
        warnings.warn(
            f"LMNN stopped after {run.n_iter} steps{gap}, before it reached "
            f"tol={lmnn.tol}. {run.advice}",
            ConvergenceWarning,
            stacklevel=4,
        )
    if is_auto(lmnn.penalty):
        pairs = np.column_stack(run.problem.target_pairs())
        L = shrink(L, run.problem.X, pairs, ridge, tuning.shrinkage, run.problem.targets.data)
    elif tuning.shrinkage:
        L = blend_with_euclidean(L, table, tuning.shrinkage)
    seconds, objective, bound = np.array(run.history).T

    set_schema(lmnn, schema)
    lmnn.components_ = L * tuning.scale
    lmnn.scale_ = tuning.scale
    lmnn.sample_ = tuning.sample
    lmnn.penalty_ = tuning.penalty
    lmnn.shrinkage_ = tuning.shrinkage
    lmnn.objective_ = float(run.objective)
    lmnn.gap_ = float(run.gap) if height == width else np.nan
    lmnn.converged_ = bool(run.converged)
    lmnn.n_iter_ = max(run.n_iter, 1)
    lmnn.history_ = {"seconds": seconds, "objective": objective, "bound": bound}
