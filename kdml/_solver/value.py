"""What a solver needs of a loss, whether it is over classes, triplets or several metrics."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kdml.paper.problem import Problem

SHARP = 1e-12  # a ramp this narrow is the hinge itself


@dataclass
class Value:
    """The loss at one L. Each figure covers the working set."""

    objective: float  # equation 4
    smooth: float  # the same with the hinge's corner rounded off
    dual: float  # mu times the sum of the hinges' slopes
    triples: float  # how many hinges are positive
    G: np.ndarray  # (d, d) d smooth / dM
    R: np.ndarray  # (n, d) the sum of slope * (x_i - x_j) over the pairs that row i is in
    drift: float  # how far distances have moved since the last refresh: about 0.1 for 10%


class HingeLoss(Protocol):
    """A pull term that is linear in M, plus hinges over a working set."""

    problem: Problem
    n_pairs: int  # of a row and a possible impostor
    pairs: np.ndarray | None  # (m, 2) the working set; None stands for all pairs, taken by tiles
    push_weight: float  # of the hinges, in all but the exact objective; at most mu
    active_share: float  # of the pairs, when they were last taken by tiles

    @property
    def C(self) -> np.ndarray:
        """The matrix for which trace(C M) is the pull term plus the penalty."""

    def refresh(self, L: np.ndarray, width: float = 0, slack: float = 1, stride: int = 1) -> None:
        """Make the working set hold every pair within ``slack`` times a margin.

        ``width`` is that of the hinge's ramp. With a ``stride``, only one pair in that many need
        be looked at, and it counts for them all.
        """

    def __call__(self, L: np.ndarray, width: float = SHARP, rough: bool = False) -> Value:
        """Evaluate the loss, with the hinge's slope ramped over ``width`` around its corner.

        ``rough`` allows float32, which is twice as fast and good for a step but not for a proof.
        """
