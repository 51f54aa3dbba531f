"""A solver's run: its best answer so far, and how a caller follows its progress."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

from kdml.paper.solving import Solution

_HARMFUL_BLUR = 1e-4  # a share that users' tolerances can notice
_ROUNDING_ADVICE = (
    "Some values lie so far from the others, or some columns are so nearly equal, that rounding "
    "spoils the proof. Look for placeholders such as 999999999, and for copied columns."
)


@dataclass
class Run(Solution):
    """A `Solution`, with the steps that led to it."""

    converged: bool = False
    advice: str = "Raise max_iter or tol."  # for a user whose run did not converge
    n_iter: int = 0
    history: list[tuple[float, float, float]] = field(default_factory=list)
    started: float = field(default_factory=perf_counter)
    on_record: Callable[["Run"], None] | None = None  # called at each entry of the history
    on_step: Callable[[np.ndarray], object] | None = None  # called with the L of each step
    to_table: Callable[[np.ndarray], np.ndarray] = np.copy  # from the solver's coordinates

    def count_step(self, L: np.ndarray) -> None:
        """Note that the solver has taken a step, which led to L."""
        self.n_iter += 1
        if self.on_step:
            self.on_step(self.to_table(L))

    def record(self, L: np.ndarray, objective: float, bound: float = 0.0) -> None:
        """Keep L if its exact objective is the lowest; log (seconds, objective, bound)."""
        super().record(L, objective, bound)
        self.history.append((perf_counter() - self.started, self.objective, self.bound))
        if self.on_record:
            self.on_record(self)

    def discount(self, share: float) -> None:
        """Lower every bound so far by a share of itself, for what rounding may have changed."""
        if share > _HARMFUL_BLUR:
            self.advice = _ROUNDING_ADVICE
        self.bound *= 1 - share
        self.history = [(time, loss, (1 - share) * bound) for time, loss, bound in self.history]
