"""The default LMNN solver: L-BFGS on L, over a smoothed hinge (chapter 12).

It minimises, over matrices L that are square unless `wide` shortens them,

    trace(C L'L) + mu sum_ijl eta_ij hinge_w(1 + D_ij - D_il),

where the slope of hinge_w rises from 0 to 1 over a width w. It stops on the certificate. The
distance to the bound has two parts: the smoothing's bias, and the rest, which more steps remove.
The width is halved whenever the bias starts to matter.

SciPy's L-BFGS cannot keep its memory while the working set and the smoothing change under it,
and takes no preconditioner, so the two-loop recursion is written out here. The constants below
change only the time that a fit takes: the certificate decides when it is done.
"""

from collections import deque
from functools import partial

import numpy as np

from kdml._solver import wide
from kdml._solver.schedule import (
    WORTH_LISTING,
    is_stale,
    search_patience,
    search_slack,
    warm_up_strides,
)
from kdml._solver.solution import Solution
from kdml._solver.solving import solve_with
from kdml._solver.value import HingeLoss, Value
from kdml.paper.certificate import lower_bound
from kdml.paper.whitening import class_axes

_TINY = 1e-300  # keeps a divisor from zero

# A step.
_MEMORY = 15  # the past steps from which the curvature is estimated
_MIN_CURVATURE = 1e-10  # a step at a smaller cosine to the gradient's change would spoil that
_FIRST_STEP = 0.25  # as a share of L's length, while nothing is known of the curvature
_LONGEST_STEP = 0.5  # as a share of L's length, so that no step passes through L = 0
_ARMIJO = 1e-4  # the customary share of the promised fall that a step must deliver
_BACKTRACK = (0.1, 0.5)  # the customary limits on the factor that shortens a refused step
_MAX_TRIALS = 12  # by then the step is under a thousandth of its first length

# Steps in float32.
_ROUGH_SIZE = 1e5  # in a table of fewer numbers it saves no time
_ROUGH_COORDINATE = 300  # larger mapped coordinates leave too few digits for a margin of 1
_ROUGH_RESOLUTION = 1e-6  # it cannot tell losses apart that differ by a smaller share

# The searches.
_MIN_PATIENCE = 2  # steps; a descent that strays halves the steps between searches, down to this
_NEARLY_DONE = 0.98  # search for the proof just inside tol, as a search can only raise the loss

# The hinge.
_BIAS_OF_TOL = 0.6  # sharpen once the bias alone would use this much of the tolerance,
_BIAS_OF_REST = 0.1  # unless it is still below this share of what steps can remove
_NARROWEST = 1e-9  # a narrower ramp is lost in rounding
# The best weights for the bound add up to the optimum, so none exceeds it. Where the classes lie
# far apart, a hinge of this multiple of the objective thus keeps the optimum and is less of a wall.
_PUSH_CAP = 4

# The start.
_WIDE = 50  # of more directions than this, most are noise
_WARM_UP_STEPS = 6  # on each sample of the pairs, which is only a rough guide
_WARMED_WIDTH = 0.5  # the ramp's width once the first rough steps are taken
_WIDTHS_TRIED = 6  # on a given start: 1 to 1/32, the range in which ordinary fits end
_NEAR_GAP = 0.5  # a given start within this proven gap is better than the samples would make it


class Descent:
    """The state of L-BFGS: the current L, its loss, the ramp's width and the last few steps.

    L is one matrix, or a stack of them if the loss has several metrics.
    """

    def __init__(self, loss: HingeLoss, L: np.ndarray) -> None:
        self.loss = loss
        self.L = L
        self.width = 1.0
        self.value: Value
        # Each step s, the change y in the gradient, and their inner product.
        self._memory: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
        self._slack = search_slack(L.shape[-1])
        X = loss.problem.X
        largest_coordinate = max(X.max(), -X.min()) * np.abs(L).max()
        self._rough = X.size > _ROUGH_SIZE and largest_coordinate < _ROUGH_COORDINATE

    @property
    def stale(self) -> bool:
        """Whether distances have moved so far that the working set may lack active pairs."""
        return is_stale(self.value.drift, self._slack)

    def refresh(self, stride: int = 1) -> None:
        """Search for impostors. Without a stride, `value` is then exact over all triples."""
        self.loss.refresh(self.L, self.width, self._slack, stride)
        self.value = self.loss(self.L, self.width, self._rough and stride > 1)

    def sharpen(self) -> None:
        """Halve the width over which the hinge is smoothed."""
        self.width /= 2
        self.value = self.loss(self.L, self.width, self._rough)

    def lengthen(self) -> None:
        """Give a short L more rows. The remembered steps no longer fit it."""
        self.L = wide.lengthen(self.L, self.value.G)
        self._memory.clear()

    def step(self) -> bool:
        """Take one step that satisfies Armijo's rule. Return whether there was one."""
        gradient = 2 * self.L @ self.value.G
        if not gradient.any():
            return False
        s = self._direction(gradient)
        for _ in range(_MAX_TRIALS):
            trial = self.loss(self.L + s, self.width, self._rough)
            promised = np.vdot(gradient, s)
            change = trial.smooth - self.value.smooth
            if change <= _ARMIJO * promised < 0:
                self.L = self.L + s
                self.value = trial
                y = 2 * self.L @ trial.G - gradient
                sy = np.vdot(s, y)
                if sy > _MIN_CURVATURE * np.linalg.norm(s) * np.linalg.norm(y):
                    self._memory.append((s, y, sy))
                return True
            if abs(change) <= _ROUGH_RESOLUTION * trial.smooth:
                self._rough = False
            lowest_of_parabola = 0.5 * promised / min(promised - change, -_TINY)
            s = s * np.clip(lowest_of_parabola, *_BACKTRACK)
        self._memory.clear()
        return False

    def _direction(self, gradient: np.ndarray) -> np.ndarray:
        """Return the quasi-Newton step, by the two-loop recursion."""
        # Long rows of L curve the loss more than short ones, so they get shorter steps.
        gram = self.L @ self.L.mT
        height = gram.shape[-1]
        trace = np.trace(gram, axis1=-2, axis2=-1)[..., None, None]
        preconditioner = np.linalg.inv(gram * (height / trace) + np.eye(height))
        length = np.linalg.norm(self.L)

        q = gradient.copy()
        alphas = []
        for s, y, sy in reversed(self._memory):
            alphas.append(np.vdot(s, q) / sy)
            q -= alphas[-1] * y
        q = preconditioner @ q
        if self._memory:
            _, y, sy = self._memory[-1]
            q *= sy / np.vdot(y, preconditioner @ y)
        else:
            q *= _FIRST_STEP * length / np.linalg.norm(q)
        for (s, y, sy), alpha in zip(self._memory, reversed(alphas), strict=True):
            q += (alpha - np.vdot(y, q) / sy) * s
        return -q * min(1, _LONGEST_STEP * length / np.linalg.norm(q))


def _favour_class_axes(loss: HingeLoss, L: np.ndarray) -> np.ndarray:
    """Give half of the first M to the directions in which the class means differ.

    On a wide table this saves a third of the steps.
    """
    variances, axes = class_axes(loss.problem, loss.problem.X)
    spreads = np.sqrt(variances)
    shares = spreads / max(spreads.sum(), _TINY) + 1 / len(L)
    return np.linalg.norm(L) / 2 * np.sqrt(shares)[:, None] * axes.T


def _warm_up(descent: Descent, solution: Solution, max_iter: int) -> None:
    """On large data, first descend on an even sample of the pairs, then on denser ones."""
    for stride in warm_up_strides(descent.loss.n_pairs, descent.L.size):
        descent.refresh(stride)
        for _ in range(min(_WARM_UP_STEPS, max_iter - solution.n_iter)):
            if descent.stale:
                descent.refresh(stride)
            descent.step()
            solution.count_step(descent.L)
        descent.width = _WARMED_WIDTH


def _resume(descent: Descent, solution: Solution) -> None:
    """Give the ramp the width that proves most about a given start.

    A wide ramp would first lead away from a start that is nearly optimal.
    """
    descent.refresh()
    bounds: list[float] = []
    for _ in range(_WIDTHS_TRIED):
        value = descent.loss(descent.L, descent.width / 2 ** len(bounds))
        bounds.append(lower_bound(value.dual, value.G, descent.loss.C))
    solution.bound = max(bounds)
    if solution.gap < _NEAR_GAP:
        descent.width /= 2 ** np.argmax(bounds)


def _bias_matters(descent: Descent, bound: float, tol: float) -> bool:
    """Tell whether the smoothing, more than a lack of steps, keeps the loss above the bound."""
    value = descent.value
    bias = value.objective - value.dual - np.vdot(descent.L @ value.G, descent.L)
    rest = value.objective - bound - bias
    return bias > max(_BIAS_OF_TOL * tol * value.objective, _BIAS_OF_REST * rest)


def descend(loss: HingeLoss, L: np.ndarray, solution: Solution, tol: float, max_iter: int) -> None:
    """Step from L until the gap is proven to be at most ``tol``, or for ``max_iter`` steps.

    If ``solution`` has a history, L is a start that the caller chose.
    """
    start_is_given = bool(solution.history)
    if not start_is_given and L.ndim == 2 and len(L) > _WIDE and loss.problem.y.any():
        L = _favour_class_axes(loss, L)
        if wide.is_wide(loss.problem.X):
            L = wide.shorten(L, loss.problem.X)
    descent = Descent(loss, L)
    if start_is_given:
        _resume(descent, solution)
    if not start_is_given or solution.gap >= _NEAR_GAP:
        _warm_up(descent, solution, max_iter)
    patience = search_patience(loss.n_pairs)
    steps_since_search = 0
    must_search = True
    while True:
        if must_search or steps_since_search >= patience or descent.stale:
            loss.push_weight = min(loss.problem.mu, _PUSH_CAP * solution.objective)
            descent.refresh()
            if descent.value.objective > (1 + tol) * solution.objective:  # it strayed
                patience = max(patience // 2, _MIN_PATIENCE)
            steps_since_search = 0

        # A bound holds whatever the working set lacks; the objective needs a fresh one.
        value = descent.value
        exact = steps_since_search == 0 or loss.pairs is None
        is_short = descent.L.shape[-2] < descent.L.shape[-1]
        if not is_short or steps_since_search % wide.BOUND_STEPS == 0:
            bound = max(lower_bound(value.dual, value.G, loss.C), solution.bound)
            if value.R.dtype == np.float64:  # float32 proves nothing
                solution.bound = bound
        out_of_steps = solution.n_iter >= max_iter
        if exact:
            solution.record(descent.L, value.objective)
            if solution.gap <= tol or out_of_steps:
                return
        else:
            best = min(value.objective, solution.objective)
            must_search = out_of_steps or best * (1 - _NEARLY_DONE * tol) <= bound
            if must_search:
                continue

        if _bias_matters(descent, bound, tol) and descent.width > _NARROWEST:
            descent.sharpen()
        moved = descent.step()
        solution.count_step(descent.L)
        steps_since_search += 1
        must_search = not moved or (loss.pairs is None and loss.active_share < WORTH_LISTING)
        if is_short and solution.n_iter % wide.GROWTH_STEPS == 0:
            descent.lengthen()
            must_search = True


solve = partial(solve_with, descend)
