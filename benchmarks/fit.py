"""Time one package's LMNN on one table. This runs inside that package's environment."""

import sys
import types
import warnings
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from benchmarks.evaluate import MU, K
from benchmarks.process import Child
from benchmarks.timing import needs_repeat

# A Watch is shown each iterate. A Fit returns L, and whatever the package claims about it.
Watch = Callable[[np.ndarray], None]
Fit = Callable[..., tuple[np.ndarray, dict[str, float]]]

EQUATION_4 = "penalty=0"
OWN_SETTINGS: dict[str, dict[str, Any]] = {
    EQUATION_4: {"penalty": 0},
    "tuned": {"penalty": 0, "tol": 1e-3},
    "default": {},
}
_OWN_REPEATS = 3  # the first also shows its iterates, and may load compiled code
_WARM_UP_ROWS = 300
_LADDER_STEPS = [2**power for power in range(17)]


def kdml_fit(settings: str, watch: Watch, is_watching: Callable[[], bool]) -> Fit:
    from kdml import LMNN

    def fit(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
        model = LMNN(n_neighbors=K, mu=MU, **OWN_SETTINGS[settings])
        if settings == "default":  # it solves another problem, so only its answer is scored
            return model.fit(X, y).components_, {}
        if is_watching():  # each call of it costs an SVD
            model.set_params(callback=lambda L, _: watch(L))
        model.fit(X, y)
        return model.components_, {"gap": model.gap_, "claimed": model.objective_}

    return fit


def metric_learn_fit(tuned: bool, start: np.ndarray, watch: Watch) -> Fit:
    from metric_learn import LMNN

    class Watched(LMNN):
        """It has no callback, but it accepts exactly the steps that do not raise its loss."""

        lowest = np.inf

        def _loss_grad(self, X: np.ndarray, L: np.ndarray, *rest: Any) -> Any:
            gradient, loss, n_active = super()._loss_grad(X, L, *rest)
            if loss <= self.lowest:
                self.lowest = loss
                watch(L)
            return gradient, loss, n_active

    settings = {"init": start, "learn_rate": 1e-4, "max_iter": 100_000} if tuned else {}
    settings |= {"n_neighbors": K, "regularization": 1 - MU, "random_state": 0}
    return lambda X, y: (Watched(**settings).fit(X, y).components_, {})


def pylmnn_fit(tuned: bool, start: np.ndarray, watch: Watch) -> Fit:
    # Its optional parameter search imports GPyOpt, which the fit does not need.
    stub = types.ModuleType("pylmnn.bayesopt")
    vars(stub)["find_hyperparams"] = None
    sys.modules[stub.__name__] = stub
    from pylmnn import LargeMarginNearestNeighbor

    # Past `max_impostors` it draws a new sample at each evaluation, which derails its line search.
    settings = {"init": start, "max_iter": 1000, "max_impostors": 10**7} if tuned else {}
    settings |= {"n_neighbors": K, "weight_push_loss": MU, "random_state": 0, "n_jobs": -1}
    model = LargeMarginNearestNeighbor(callback=lambda L, _: watch(L), **settings)
    return lambda X, y: (model.fit(X, y).components_, {})


def mlpack_fit(tuned: bool, start: np.ndarray, watch: Watch) -> Fit:
    from mlpack import lmnn

    def fit(X: np.ndarray, y: np.ndarray, steps: int = 0) -> tuple[np.ndarray, dict[str, float]]:
        settings: dict[str, Any] = {"optimizer": "lbfgs", "normalize": True} if tuned else {}
        if steps:
            settings["max_iterations" if tuned else "passes"] = steps
        answer = lmnn(input_=X, labels=y, k=K, regularization=MU, seed=1, **settings)
        # The Python binding hands back L transposed: its transformed_data is X @ output.
        return answer["output"].T, {}

    return fit


PEER_FITS = {
    "metric-learn": metric_learn_fit,
    "PyLMNN": pylmnn_fit,
    "mlpack": mlpack_fit,
}


class Stopwatch:
    """Send maps to the parent process, each with the seconds since its fit began."""

    def __init__(self, child: Child) -> None:
        self.child = child
        self.watching = False
        self.began = perf_counter()

    def start(self, watching: bool) -> None:
        """Start the clock, and say whether this fit's iterates are wanted."""
        self.watching = watching
        self.began = perf_counter()

    def send(self, kind: str, L: np.ndarray, **claims: float) -> float:
        """Send L, and return its time."""
        seconds = perf_counter() - self.began
        self.child.report(kind=kind, seconds=seconds, L=L.astype(float).tobytes(), **claims)
        return seconds

    def watch(self, L: np.ndarray) -> None:
        """Send an iterate, if it is wanted."""
        if self.watching:
            self.send("iterate", L)


def main() -> None:
    """Report the first fit's iterates, and the end of each repeated fit."""
    warnings.simplefilter("ignore")
    child = Child()
    request = child.request
    with np.load(request["path"]) as file:
        X = file["X"]
        y = file["y"]
        start = file["start"]
    stopwatch = Stopwatch(child)
    is_own = request["package"] == "kdml"
    if is_own:
        fit = kdml_fit(request["settings"], stopwatch.watch, lambda: stopwatch.watching)
    else:
        fit = PEER_FITS[request["package"]](request["settings"] == "tuned", start, stopwatch.watch)
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    child.report(kind="blas", kernel=" ".join(sorted(kernels)))
    if is_own:  # compile, or load numba's cache, off the clock
        rows = np.argsort(y, kind="stable")[:: max(1, len(y) // _WARM_UP_ROWS)]
        fit(X[rows], y[rows])

    if request.get("ladder"):  # Fits from scratch with 1, 2, 4... steps stand in for iterates.
        child.limit(request["cap"])
        for n_steps in _LADDER_STEPS:
            stopwatch.start(watching=False)
            L, _ = fit(X.copy(), y.copy(), n_steps)
            stopwatch.send("iterate", L)
        return

    seconds: list[float] = []
    while needs_repeat(seconds, _OWN_REPEATS if is_own else 1):
        copies = (X.copy(), y.copy())
        child.limit(request["cap"])
        stopwatch.start(watching=not seconds)
        L, claims = fit(*copies)
        child.limit(0)
        seconds.append(stopwatch.send("fit", L, **claims))
    child.finish()


if __name__ == "__main__":
    main()
