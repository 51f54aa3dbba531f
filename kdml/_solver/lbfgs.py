"""The default LMNN solver: L-BFGS on L, over a smoothed hinge (chapter 12).

Over matrices L that are square unless `wide` shortens them, it descends a guide that stays close
to equation 4:

    (1 - relief) trace(C L'L) + mu sum_ijl eta_ij hinge_w(1 + D_ij - D_il).

The slope of hinge_w rises from 0 to 1 over a width w, which is halved whenever the smoothing's
bias starts to keep the loss from its bound. The relief serves the certificate. That needs
C - A to be positive semidefinite, which at the optimum is only just so. Near the guide's optimum,
C - A exceeds relief * C, so the bound holds well before the gradient vanishes. The price is a bound
that is lower by relief times the pull, and the relief is set to make that a part of the tolerance.

SciPy's L-BFGS cannot keep its memory while the working set and the smoothing change under it,
and takes no preconditioner, so the two-loop recursion is written out here. The constants below
change only the time that a fit takes: the certificate decides when it is done.
"""

from collections import deque
from dataclasses import replace

import numpy as np

from kdml._solver import wide
from kdml._solver.push import FastLoss
from kdml._solver.run import Run
from kdml._solver.schedule import (
    WORTH_LISTING,
    affordable_slack,
    is_stale,
    narrowed_slack,
    search_patience,
    search_slack,
    warm_up,
)
from kdml.paper.certificate import lower_bound
from kdml.paper.loss import Value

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
_ROUGH_RESOLUTION = 3e-8  # it cannot tell losses apart that differ by a smaller share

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

_RELIEF_OF_TOL = 0.3  # the share of the tolerance that the relief may cost the bound

# Steps on M, for a short L.
_SLOW = 0.25  # one is due if the steps between two bounds close so little of the gap
_FIRST_M_STEP = 0.1  # the gradient's multiple that is tried, over M's mean eigenvalue
_M_STEP_RANGE = (0.05, 10)  # the multiples of that which a parabola is trusted to choose among

# The start.
_WARM_UP_GAIN = 0.005  # a step on a sample that lowers the loss by less has learned all it can
_WARMED_WIDTH = 0.5  # the ramp's width once the first rough steps are taken
_WIDTHS_TRIED = 6  # on a given start: 1 to 1/32, the range in which ordinary fits end
_NEAR_GAP = 0.5  # a given start within this proven gap is better than the samples would make it


class Descent:
    """The state of L-BFGS: the current L, its loss, the ramp's width and the last few steps.

    L is one matrix, or a stack of them if the loss has several metrics.
    """

    def __init__(self, loss: FastLoss, L: np.ndarray, tol: float = 0.0) -> None:
        self.loss = loss
        self.L = L
        self.width = 1.0
        self.push_weight = loss.problem.mu
        self.wants_bound = False  # whether a short L's next value must have the whole gradient
        self.value: Value
        self._tol = tol
        self._relief = 0.0
        self._gradient: np.ndarray  # of the guide, in L
        # Each step s, the change y in the gradient, and their inner product.
        self._memory: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
        self._slack = search_slack(L.shape[-1])
        X = loss.problem.X
        largest_coordinate = max(X.max(), -X.min()) * np.abs(L).max()
        self._rough = X.size > _ROUGH_SIZE and largest_coordinate < _ROUGH_COORDINATE

    @property
    def stale(self) -> bool:
        """Whether distances have moved so far that the working set may lack active pairs."""
        return is_stale(self.loss.push.drift, self._slack)

    def refresh(self, stride: int = 1) -> None:
        """Search for impostors. Without a stride, `value` is then exact over all triples."""
        push = self.loss.push
        if push.pairs is not None:
            n_listed = len(push.pairs) * push.stride / stride
            self._slack = affordable_slack(self._slack, n_listed, self.L.shape[-1])
        push.rough = self._rough and stride > 1
        push.refresh(self.L, self.width, self._slack, stride)
        self.evaluate(exact=stride == 1)

    def evaluate(self, exact: bool = False) -> None:
        """Set `value` at the present L and width. Unless ``exact``, it may serve only steps."""
        self.value = self._value_at(self.L, exact)
        pull = max(self.value.pull, _TINY)
        self._relief = _RELIEF_OF_TOL * self._tol * self.value.objective / pull
        self._gradient = self._gradient_at(self.L, self.value)

    def sharpen(self) -> None:
        """Halve the width over which the hinge is smoothed."""
        self.width /= 2
        push = self.loss.push
        self._slack = narrowed_slack(self._slack, push.pairs, push.n_pairs, self.L.shape[-1])
        self.evaluate()

    def bound(self) -> float:
        """Return the bound that the hinges' slopes give. It is a proof only if they are exact."""
        weighted = replace(self.value, mu=self.push_weight)
        return lower_bound(weighted.dual, weighted.G, weighted.C)

    def bias(self) -> float:
        """Return how far the smoothing and the cap on the push's weight keep the bound down."""
        value = self.value
        guide_pull = (1 - self._relief) * value.pull
        tangents = self.push_weight * value.push.slopes + np.vdot(self._gradient, self.L) / 2
        return value.mu * value.push.exact - (tangents - guide_pull)

    def step_on_M(self) -> None:
        """Add to M a multiple of the gradient's negative part, and give L the rank of the sum."""
        G = (1 - self._relief) * self.value.C + self.push_weight * self.value.push.G
        rows = wide.downhill_rows(G, 2 * len(self.L))
        if not len(rows):
            return
        self.wants_bound = False
        multiple = _FIRST_M_STEP * np.sum(self.L**2) / len(self.L)
        promised = multiple * np.vdot(rows @ G, rows)
        trial = self._value_at(np.r_[self.L, np.sqrt(multiple) * rows])
        change = self._guide(trial) - self._guide(self.value)
        multiple *= np.clip(_lowest_of_parabola(promised, change), *_M_STEP_RANGE)

        longer = np.r_[self.L, np.sqrt(multiple) * rows]
        U = wide.compression(longer)
        U_old = U[:, : len(self.L)]  # the remembered steps did not move the new rows
        self._memory = deque([(U_old @ s, U_old @ y, sy) for s, y, sy in self._memory], _MEMORY)
        self.L = U @ longer
        self.evaluate()

    def step(self) -> bool:
        """Take one step that satisfies Armijo's rule. Return whether there was one."""
        gradient = self._gradient
        if not gradient.any():
            return False
        s = self._direction(gradient)
        for _ in range(_MAX_TRIALS):
            trial = self._value_at(self.L + s)
            promised = np.vdot(gradient, s)
            change = self._guide(trial) - self._guide(self.value)
            if change <= _ARMIJO * promised < 0:
                self.L = self.L + s
                self.value = trial
                self._gradient = self._gradient_at(self.L, trial)
                y = self._gradient - gradient
                sy = np.vdot(s, y)
                if sy > _MIN_CURVATURE * np.linalg.norm(s) * np.linalg.norm(y):
                    self._memory.append((s, y, sy))
                return True
            if abs(change) <= _ROUGH_RESOLUTION * trial.smooth:
                self._rough = False
            s = s * np.clip(_lowest_of_parabola(promised, change), *_BACKTRACK)
        self._memory.clear()
        return False

    def _value_at(self, L: np.ndarray, exact: bool = False) -> Value:
        self.loss.push.rough = self._rough and not exact
        self.loss.push.mapped = wide.is_short(L) and not self.wants_bound
        return self.loss(L, self.width)

    def _guide(self, value: Value) -> float:
        return (1 - self._relief) * value.pull + self.push_weight * value.push.smooth

    def _gradient_at(self, L: np.ndarray, value: Value) -> np.ndarray:
        LG = value.push.G if self.loss.push.mapped else L @ value.push.G
        return 2 * ((1 - self._relief) * value.LC + self.push_weight * LG)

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


def _lowest_of_parabola(promised: float, change: float) -> float:
    """Return the best multiple of a step, given the change that its slope promised and the true."""
    return 0.5 * promised / min(promised - change, -_TINY)


def _resume(descent: Descent, run: Run) -> None:
    """Give the ramp the width that proves most about a given start.

    A wide ramp would first lead away from a start that is nearly optimal.
    """
    descent.refresh()
    widths = descent.width / 2 ** np.arange(_WIDTHS_TRIED)
    bounds = []
    for descent.width in widths:
        descent.evaluate(exact=True)
        bounds.append(descent.bound())
    run.bound = max(bounds)
    descent.width = widths[np.argmax(bounds) if run.gap < _NEAR_GAP else 0]


def _bias_matters(descent: Descent, bound: float, tol: float) -> bool:
    """Tell whether the smoothing, more than a lack of steps, keeps the loss above the bound."""
    objective = descent.value.objective
    bias = descent.bias()
    rest = objective - bound - bias
    return bias > max(_BIAS_OF_TOL * tol * objective, _BIAS_OF_REST * rest)


def _start(loss: FastLoss, L: np.ndarray, run: Run, tol: float, max_iter: int) -> Descent:
    """Return a descent that is ready for its first search among all pairs."""
    start_is_given = bool(run.history)
    if not start_is_given and L.ndim == 2:
        L = wide.first_map(loss.problem, L)
    descent = Descent(loss, L, tol)
    if start_is_given:
        _resume(descent, run)
    if not start_is_given or run.gap >= _NEAR_GAP:
        warm_up(descent, run, loss.push.n_pairs, max_iter, _WARM_UP_GAIN)
        if run.n_iter:
            descent.width = _WARMED_WIDTH
    return descent


def descend(loss: FastLoss, L: np.ndarray, run: Run, tol: float, max_iter: int) -> None:
    """Step from L until the gap is proven to be at most ``tol``, or for ``max_iter`` steps.

    If ``run`` has a history, L is a start that the caller chose.
    """
    descent = _start(loss, L, run, tol, max_iter)
    push = loss.push
    patience = search_patience(push.n_pairs, L.shape[-1])
    steps_since_search = 0
    must_search = True
    loss_at_last_bound = np.inf
    bound = run.bound
    while True:
        if must_search or steps_since_search >= patience or descent.stale:
            descent.push_weight = min(loss.problem.mu, _PUSH_CAP * run.objective)
            descent.refresh()
            if descent.value.objective > (1 + tol) * run.objective:  # it strayed
                patience = max(patience // 2, _MIN_PATIENCE)
            steps_since_search = 0

        # A bound holds whatever the working set lacks; the objective needs a fresh one.
        objective = descent.value.objective
        is_precise = descent.value.push.R.dtype == np.float64  # float32 proves nothing
        if not push.mapped:
            bound = max(descent.bound(), run.bound)
            if is_precise:
                run.bound = bound
        out_of_steps = run.n_iter >= max_iter
        if is_precise and (steps_since_search == 0 or push.pairs is None):
            run.record(descent.L, objective)
            if run.gap <= tol or out_of_steps:
                return
        else:
            best = min(objective, run.objective)
            must_search = out_of_steps or best * (1 - _NEARLY_DONE * tol) <= bound
            if must_search:
                descent.wants_bound = True
                continue

        if wide.is_short(descent.L) and not push.mapped:
            if loss_at_last_bound - objective < _SLOW * (objective - bound):
                descent.step_on_M()
            loss_at_last_bound = objective
        descent.wants_bound = (run.n_iter + 1) % wide.steps_between_bounds(descent.L) == 0
        if _bias_matters(descent, bound, tol) and descent.width > _NARROWEST:
            descent.sharpen()
        moved = descent.step()
        run.count_step(descent.L)
        steps_since_search += 1
        must_search = not moved or (push.pairs is None and push.active_share < WORTH_LISTING)
