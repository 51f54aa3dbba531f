"""The paper's settings, and our choices where it is silent. Chapter 6 gives the reasons.

Every setting is spelled out, so that a better default never moves a reproduced number.
"""

from sklearn.pipeline import Pipeline, make_pipeline

from kdml._core.parameters import check_choice
from kdml._learners.features import DensityFeatures
from kdml._learners.itml import ITML
from kdml._learners.kdml import KDML
from kdml._learners.lmnn import LMNN
from kdml._learners.multi_metric import MultiMetricLMNN
from kdml.study.knn import KNN
from kdml.study.one_hot import one_hot

TABLES = ("glass", "wine", "contraceptive", "heart", "hayes_roth", "balance_scale", "car")
RIVALS = ("Euclidean", "ITML", "LMNN", "MM-LMNN")
# Algorithm 1 has two readings (chapter 4). Its listing judges the bandwidths by the training loss,
# and one sentence of its text by a held-out loss. The paper's names stand for the first.
TRAINING = ("KDML_P", "KDML_S", "KDML_E")
HELD_OUT = tuple(f"{name} (held-out loss)" for name in TRAINING)
METHODS = (*RIVALS, *TRAINING)
BOTH_READINGS = (*METHODS, *HELD_OUT)
PROTOCOLS = ("5-fold", "10-fold")  # as the printed standard deviations suggest, and as stated
REPEATS = 3  # of the five folds
K = 3  # voters, and targets
MU = 0.5
ROUNDS = 5  # of Algorithm 1, at most
SEED = 0  # of ITML's pairs, of k-means and of Algorithm 1's validation split


def lmnn() -> LMNN:
    """Return plain equation 4, solved to within 1% of its optimum."""
    return LMNN(
        K,
        MU,
        n_components=None,
        solver="lbfgs",
        penalty=0.0,
        tol=0.01,
        max_iter=5000,
        n_passes=1,
        shrinkage=0.0,
        init=None,
    )


def features(kind: str) -> DensityFeatures:
    """Return the features at Silverman's bandwidths. One row of smoothing settles ln 0."""
    return DensityFeatures(kind, bandwidths=None, smoothing=1.0, ranks=False, raw_weight=0.0)


def kdml(kind: str, criterion: str = "training") -> KDML:
    """Return Algorithm 1. ``set_params(max_rounds=0)`` keeps Silverman's bandwidths."""
    settings = features(kind).get_params()
    del settings["bandwidths"]
    return KDML(
        **settings,
        learner=lmnn(),
        criterion=criterion,
        max_rounds=ROUNDS,
        max_samples=40_000,
        random_state=SEED,
    )


def itml() -> ITML:
    """Return ITML, with five random pairs for each row or its authors' number if that is more."""
    return ITML(gamma=1.0, n_pairs=None, tol=1e-4, max_iter=1000, random_state=SEED, shrinkage=0.0)


def mm_lmnn() -> MultiMetricLMNN:
    """Return MM-LMNN with a metric for each k-means cluster, as the paper describes it."""
    return MultiMetricLMNN(
        K, MU, "kmeans", n_clusters=None, tol=0.01, max_iter=1000, random_state=SEED, shrinkage=0.0
    )


def model(method: str) -> Pipeline:
    """Return a column of Table 2, as an unfitted classifier of tables."""
    if method not in BOTH_READINGS:
        choices = ", ".join(BOTH_READINGS)
        raise ValueError(f"Table 2 has no method {method!r}. Choose from: {choices}.")
    match method:
        case "Euclidean":
            return make_pipeline(one_hot(), KNN(K))
        case "ITML":
            return make_pipeline(one_hot(), itml(), KNN(K))
        case "LMNN":
            return make_pipeline(one_hot(), lmnn(), KNN(K))
        case "MM-LMNN":
            return make_pipeline(one_hot(), mm_lmnn())
    kind = method.removeprefix("KDML_")[0]
    criterion = "held_out" if method in HELD_OUT else "training"
    return make_pipeline(kdml(kind, criterion), KNN(K))


def methods(criterion: str = "training") -> dict[str, Pipeline]:
    """Return the seven columns of Table 2, by name, as unfitted classifiers of tables.

    Parameters
    ----------
    criterion : {"training", "held_out"}, default="training"
        The loss by which Algorithm 1 judges the bandwidths, as in `kdml.KDML`. With "held_out" the
        three KDML columns are named "KDML_P (held-out loss)" and so on, so
        ``methods() | methods("held_out")`` has both readings.

    Examples
    --------
    >>> list(methods())
    ['Euclidean', 'ITML', 'LMNN', 'MM-LMNN', 'KDML_P', 'KDML_S', 'KDML_E']
    """
    readings = {"training": TRAINING, "held_out": HELD_OUT}
    check_choice("criterion", criterion, readings)
    return {name: model(name) for name in (*RIVALS, *readings[criterion])}
