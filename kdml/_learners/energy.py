"""The minimum-loss classifier of the LMNN talk (chapter 8)."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, clone

from kdml._core.parameters import check_choice, check_number
from kdml._learners.base import require_numbers
from kdml._learners.fitting import MAX_ROWS, fit_to_classes
from kdml._learners.lmnn import LMNN
from kdml._learners.records import Saveable
from kdml._learners.tuning import in_scaled_units, is_auto
from kdml._learners.units import fence
from kdml._solver.kernels import sum_intrusions
from kdml._solver.nearest import nearest_classmates
from kdml._table import accuracy, check_training, query_table, set_schema
from kdml.paper.energy import energies
from kdml.paper.metric import pair_distances
from kdml.paper.problem import Problem, make_problem


class EnergyClassifier(ClassifierMixin, Saveable):
    """Learn an LMNN metric, and give each query the label that adds least to its loss.

    A query's energy for a class is what equation 4 gains if the query joins the training rows
    under that label (Weinberger and Saul, 2009, equation 15). The columns must be numbers without
    gaps; for any other table, put `DensityFeatures` before it in a pipeline.

    Parameters
    ----------
    lmnn : LMNN or None, default=None
        The metric's settings; None stands for ``LMNN()``. Its `n_neighbors` and `mu` are the
        energy's too. The published method is ``EnergyClassifier(LMNN(penalty=0))``.
    targets : {"input", "learned"}, default="input"
        Whether a query's targets are its nearest rows by the Euclidean distance (in LMNN's units),
        as in the paper, or by the learned one, as in the authors' code.
    margin : float, default=1.0
        The margin between a query's targets and its impostors: 1 in the paper, 0 in the authors'
        code.

    Attributes
    ----------
    lmnn_ : LMNN
        The fitted metric.
    problem_ : Problem
        The training rows, times ``lmnn_.scale_``, and the targets of LMNN's last pass. With
        ``penalty="auto"``, it lacks any row that lies far from all the others of its class.
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> X = [[0, 0], [0, 4], [0, 8], [1, 2], [1, 6], [1, 10]]
    >>> y = ["left", "left", "left", "right", "right", "right"]
    >>> EnergyClassifier(LMNN(n_neighbors=1)).fit(X, y).predict([[0.1, 6]]).tolist()
    ['left']
    """

    def __init__(
        self, lmnn: LMNN | None = None, *, targets: str = "input", margin: float = 1.0
    ) -> None:
        self.lmnn = lmnn
        self.targets = targets
        self.margin = margin

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the metric from X (n_rows, n_columns), and keep the rows with their targets."""
        check_choice("targets", self.targets, ("input", "learned"))
        check_number("margin", self.margin, 0)
        if not (self.lmnn is None or isinstance(self.lmnn, LMNN)):
            raise TypeError(
                f"lmnn should be an LMNN, as in LMNN(n_neighbors=5); got {self.lmnn!r}."
            )
        training = check_training(X, y)
        lmnn = LMNN() if self.lmnn is None else clone(self.lmnn)
        problem = fit_to_classes(lmnn, training).problem
        if lmnn.sample_ is not None:  # the metric came from a sample, but every row votes
            problem = _problem(lmnn, training.table * lmnn.scale_, training.codes)
        if is_auto(lmnn.penalty):
            problem = _without_strays(lmnn, problem)

        self.problem_ = problem
        self.classes_ = training.classes
        self.lmnn_ = lmnn
        set_schema(self, training.schema)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of lowest energy. Between equals, the one with the nearest row wins."""
        codes = np.concatenate([winner for _, winner in self._energies(X)])
        return self.classes_[codes]

    def decision_function(self, X: Any) -> np.ndarray:
        """Return minus the energies, of shape (n_rows, n_classes).

        With two classes, return the first's energy less the second's, of shape (n_rows,).
        """
        E = np.vstack([block for block, _ in self._energies(X)])
        if len(self.classes_) == 2:
            return E[:, 0] - E[:, 1]
        return -E

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the rows of X whose predicted class is that in y."""
        return accuracy(self, X, y, sample_weight)

    def _energies(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        queries = query_table(self, X)
        require_numbers(self.schema_, queries)
        return energies(
            self.problem_,
            in_scaled_units(self.lmnn_.components_, self.lmnn_.scale_),
            queries * self.lmnn_.scale_,
            self.lmnn_.n_neighbors,
            learned_targets=self.targets == "learned",
            margin=self.margin,
            intrusions=sum_intrusions,
        )


def _problem(lmnn: LMNN, rows: np.ndarray, y: np.ndarray) -> Problem:
    """Set up a fitted LMNN's problem on other rows, which are in its units."""
    settings = lmnn.n_neighbors, lmnn.mu, lmnn.penalty_, MAX_ROWS
    return make_problem(rows, y, *settings, search=nearest_classmates)


def _without_strays(lmnn: LMNN, problem: Problem) -> Problem:
    """Leave out the rows whose targets are far more distant than is usual in their class.

    Every query would invade such a row's margin, and could escape that charge only by taking its
    class. So one placeholder value would decide all the answers.
    """
    Z = problem.mapped(in_scaled_units(lmnn.components_, lmnn.scale_)).X
    i, j = problem.target_pairs()
    reach = np.zeros(len(Z))
    np.maximum.at(reach, i, np.sqrt(1 + pair_distances(Z, i, j)))
    limits = np.array([fence(reach[problem.y == c]) for c in range(problem.y.max() + 1)])
    is_stray = reach > limits[problem.y]
    if not is_stray.any():
        return problem
    kept = np.repeat(np.arange(len(Z)), problem.count.astype(int) * ~is_stray)
    return _problem(lmnn, problem.X[kept], problem.y[kept])
