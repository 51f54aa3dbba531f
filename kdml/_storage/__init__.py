"""Estimators as records, and records as model files and pickles (``docs/model-file.md``).

A *record* is a dict of plain data: the number of its ``format``, the name of its ``estimator``,
the ``parameters``, and the *members* that hold what `fit` learned. It names no module, so code can
move without breaking what users have stored. Only `legacy` knows older formats.

Every pickle calls ``kdml._storage.restore``, so that one name must never change.
"""

import pkgutil
from typing import Any

# Raise this when a record's members, or what they mean, change; and add a step to
# `legacy.migrations`.
FORMAT = 3

Record = dict[str, Any]

ESTIMATORS = (
    "DensityFeatures",
    "EnergyClassifier",
    "ITML",
    "KDML",
    "KDMLClassifier",
    "KDMLRegressor",
    "LMNN",
    "MultiMetricLMNN",
)
# Where the class of each record is found. The last three are pickled, but have no model file.
HOMES = {name: f"kdml:{name}" for name in ESTIMATORS} | {
    "KNN": "kdml.study.knn:KNN",
    "LearnedDistance": "kdml._learners.base:LearnedDistance",
    "OneHot": "kdml.study.one_hot:OneHot",
}


def find_class(name: str) -> Any:
    """Return today's class for the ``estimator`` of a record."""
    return pkgutil.resolve_name(HOMES[name])


def restore(record: Record, subclass: type | None = None) -> Any:
    """Build the object that a record describes, as an instance of a user's `subclass` if given."""
    cls: Any = subclass or find_class(record["estimator"])
    restored = cls.__new__(cls)
    restored.__restore__(record)
    return restored
