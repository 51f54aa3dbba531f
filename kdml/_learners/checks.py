"""Check an LMNN's parameters, and warn of training data that it cannot use in full."""

import numpy as np
from sklearn.base import BaseEstimator

from kdml._core.parameters import check_choice, check_number
from kdml._learners.starts import NAMED_STARTS, check_start
from kdml._learners.tuning import check_auto_or_number
from kdml._solver.kernels import pair_distances
from kdml._solver.run import Run
from kdml._solver.solve import SOLVERS
from kdml._table import list_values, warn
from kdml.exceptions import TableWarning

MAX_COLUMNS = 4096  # the widest common embeddings; time grows with the cube of the columns


def check_parameters(lmnn: BaseEstimator, n_features: int) -> None:
    """Raise a ValueError unless an LMNN's parameters suit an input of this width."""
    check_number("n_neighbors", lmnn.n_neighbors, 1, whole=True)
    check_number("mu", lmnn.mu, 0, 1)
    if lmnn.mu in (0, 1):
        raise ValueError(f"mu={lmnn.mu} leaves only one of the two terms; use 0 < mu < 1.")
    if lmnn.n_components is not None:
        name = f"With {n_features} feature(s), n_components"
        check_number(name, lmnn.n_components, 1, n_features, whole=True)
    check_choice("solver", lmnn.solver, SOLVERS)
    check_auto_or_number("penalty", lmnn.penalty)
    check_number("tol", lmnn.tol, 0, 1)
    check_number("max_iter", lmnn.max_iter, 1, whole=True)
    check_number("n_passes", lmnn.n_passes, 1, whole=True)
    check_auto_or_number("shrinkage", lmnn.shrinkage, 1)
    if not isinstance(lmnn.warm_start, bool | np.bool_):
        raise ValueError(f"warm_start should be True or False; got {lmnn.warm_start!r}.")
    if isinstance(lmnn.init, str):
        check_choice("init", lmnn.init, NAMED_STARTS)
    elif lmnn.init is not None:
        check_start(lmnn.init, n_features, lmnn.n_components)
    if not (lmnn.callback is None or callable(lmnn.callback)):
        raise ValueError(f"callback should be a function or None; got {lmnn.callback!r}.")
    check_width("LMNN", n_features)


def check_width(owner: str, n_features: int) -> None:
    """Refuse more columns than a learner of a full matrix takes."""
    if n_features > MAX_COLUMNS:
        raise ValueError(
            f"{owner} takes up to {MAX_COLUMNS:,} features, and got {n_features:,}. "
            "Reduce them first, with PCA for example."
        )


def warn_if_collapsed(
    lmnn: BaseEstimator, solution: Run, X: np.ndarray, triplets: np.ndarray
) -> None:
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
