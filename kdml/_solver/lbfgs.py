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
from kdml._solver.schedule import WORTH_LISTING, is_stale, search_patience, search_slack, warm_up
from kdml.paper.certificate import lower_bound
from kdml.paper.loss import Value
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

_RELIEF_OF_TOL = 0.3  # the share of the tolerance that the relief may cost the bound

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

    def __init__(self, loss: FastLoss, L: np.ndarray, tol: float = 0.0) -> None:
        self.loss = loss
        self.L = L
        self.width = 1.0
        self.push_weight = loss.problem.mu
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
        self.loss.push.refresh(self.L, self.width, self._slack, stride)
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

    def lengthen(self) -> None:
        """Give a short L more rows. The remembered steps no longer fit it."""
        self.evaluate(exact=True)
        self.L = wide.lengthen(self.L, self.value.G)
        self._memory.clear()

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
            lowest_of_parabola = 0.5 * promised / min(promised - change, -_TINY)
            s = s * np.clip(lowest_of_parabola, *_BACKTRACK)
        self._memory.clear()
        return False

    def _value_at(self, L: np.ndarray, exact: bool = False) -> Value:
        self.loss.push.rough = self._rough and not exact
        self.loss.push.mapped = L.shape[-2] < L.shape[-1] and not exact
        return self.loss(L, self.width)

    def _guide(self, value: Value) -> float:
        return (1 - self._relief) * value.pull + self.push_weight * value.push.smooth

    def _gradient_at(self, L: np.ndarray, value: Value) -> np.ndarray:
        pull_weight = 1 - self._relief
        if self.loss.push.mapped:  # its G has been multiplied by L already
            return 2 * (pull_weight * L @ value.C + self.push_weight * value.push.G)
        return 2 * L @ (pull_weight * value.C + self.push_weight * value.push.G)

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


def _favour_class_axes(loss: FastLoss, L: np.ndarray) -> np.ndarray:
    """Give half of the first M to the directions in which the class means differ.

    On a wide table this saves a third of the steps.
    """
    variances, axes = class_axes(loss.problem, loss.problem.X)
    spreads = np.sqrt(variances)
    shares = spreads / max(spreads.sum(), _TINY) + 1 / len(L)
    return np.linalg.norm(L) / 2 * np.sqrt(shares)[:, None] * axes.T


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


def descend(loss: FastLoss, L: np.ndarray, run: Run, tol: float, max_iter: int) -> None:
    """Step from L until the gap is proven to be at most ``tol``, or for ``max_iter`` steps.

    If ``run`` has a history, L is a start that the caller chose.
    """
    start_is_given = bool(run.history)
    if not start_is_given and L.ndim == 2 and len(L) > _WIDE and loss.problem.y.any():
        L = _favour_class_axes(loss, L)
        if wide.is_wide(loss.problem.X):
            L = wide.shorten(L, loss.problem.X)
    descent = Descent(loss, L, tol)
    if start_is_given:
        _resume(descent, run)
    if not start_is_given or run.gap >= _NEAR_GAP:
        warm_up(descent, run, loss.push.n_pairs, _WARM_UP_STEPS, max_iter)
        if run.n_iter:
            descent.width = _WARMED_WIDTH
    patience = search_patience(loss.push.n_pairs)
    steps_since_search = 0
    must_search = True
    while True:
        if must_search or steps_since_search >= patience or descent.stale:
            descent.push_weight = min(loss.problem.mu, _PUSH_CAP * run.objective)
            descent.refresh()
            if descent.value.objective > (1 + tol) * run.objective:  # it strayed
                patience = max(patience // 2, _MIN_PATIENCE)
            steps_since_search = 0

        # A bound holds whatever the working set lacks; the objective needs a fresh one.
        value = descent.value
        exact = steps_since_search == 0 or loss.push.pairs is None
        is_short = descent.L.shape[-2] < descent.L.shape[-1]
        if is_short and steps_since_search % wide.BOUND_STEPS == 0 and loss.push.mapped:
            descent.evaluate(exact=True)
            value = descent.value
        if not loss.push.mapped:
            bound = max(descent.bound(), run.bound)
            if value.push.R.dtype == np.float64:  # float32 proves nothing
                run.bound = bound
        exact = exact and value.push.R.dtype == np.float64
        out_of_steps = run.n_iter >= max_iter
        if exact:
            run.record(descent.L, value.objective)
            if run.gap <= tol or out_of_steps:
                return
        else:
            best = min(value.objective, run.objective)
            must_search = out_of_steps or best * (1 - _NEARLY_DONE * tol) <= bound
            if must_search:
                continue

        if _bias_matters(descent, bound, tol) and descent.width > _NARROWEST:
            descent.sharpen()
        moved = descent.step()
        run.count_step(descent.L)
        steps_since_search += 1
        must_search = not moved or (
            loss.push.pairs is None and loss.push.active_share < WORTH_LISTING
        )
        if is_short and run.n_iter % wide.GROWTH_STEPS == 0:
            descent.lengthen()
            must_search = True
