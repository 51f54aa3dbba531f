"""What an LMNN solver returns, and how a caller follows its progress."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

from kdml.paper.problem import Problem

_PERFECT = 1e-6  # the margin is 1, so an objective below this is a perfect fit and rounding


@dataclass
class Solution:
    """The best map that a solver has scored so far, and the best bound that it has proven."""

    L: np.ndarray  # M = L'L
    objective: float = np.inf  # equation 4 at L, over all triples
    bound: float = 0.0  # no M has a lower objective
    converged: bool = False
    n_iter: int = 0
    problem: Problem = field(init=False, repr=False)  # what was solved; the solver sets it
    impostors: np.ndarray | None = None  # (m, 2) its rows in the last working set, if listed
    history: list[tuple[float, float, float]] = field(default_factory=list)
    started: float = field(default_factory=perf_counter)
    on_record: Callable[["Solution"], None] | None = None  # called at each entry of the history
    on_step: Callable[[np.ndarray], object] | None = None  # called with the L of each step
    to_table: Callable[[np.ndarray], np.ndarray] = np.copy  # from the solver's coordinates

    @property
    def gap(self) -> float:
        """The share of the objective that may still lie above the optimum."""
        if self.objective > _PERFECT:
            return max(0.0, 1 - self.bound / self.objective)
        return 0.0

    def count_step(self, L: np.ndarray) -> None:
        """Note that the solver has taken a step, which led to L."""
        self.n_iter += 1
        if self.on_step:
            self.on_step(self.to_table(L))

    def record(self, L: np.ndarray, objective: float) -> None:
        """Keep L if its exact objective is the lowest; log (seconds, objective, bound)."""
        if objective < self.objective:
            self.L = L
            self.objective = objective
        self.history.append((perf_counter() - self.started, self.objective, self.bound))
        if self.on_record:
            self.on_record(self)
