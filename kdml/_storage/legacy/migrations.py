"""Bring a record of an older format up to today's, whether it came from a file or a pickle.

A stored estimator keeps the behaviour that its parameters had when it was stored. So a parameter
that it lacks gets the value that means what was done then, which may not be today's default. A
fitted one also gets each new member, with the value that was true of its fit.
"""

from numbers import Integral
from typing import Any

import numpy as np

from kdml._storage import Record, find_class

# The parameters that some record of format 2 lacks, with the values that mean what it did.
_ABSENT_IN_FORMAT_2: dict[str, dict[str, Any]] = {
    "ITML": {"shrinkage": 0.0},
    "KDML": {"criterion": "held_out", "n_neighbors": None},
    "LMNN": {
        "n_passes": 1,
        "shrinkage": 0.0,
        "init": None,
        "warm_start": False,
        "callback": None,
        "random_state": None,
    },
}
_NO_CAP = 10_000  # in format 2, a case model with this `max_samples` or more learned from all rows


def migrate(record: Record) -> Record:
    """Return a record in today's format. The estimators inside it have been migrated already."""
    if record["format"] == 2:
        record = _from_format_2(record)
    return record


def _from_format_2(old: Record) -> Record:
    estimator = old["estimator"]
    parameters = _ABSENT_IN_FORMAT_2.get(estimator, {}) | old["parameters"]
    record = old | {"format": 3, "parameters": parameters}
    if estimator in ("KDMLClassifier", "KDMLRegressor"):
        max_samples = parameters.get("max_samples")
        if isinstance(max_samples, Integral) and int(max_samples) >= _NO_CAP:
            parameters["max_samples"] = None
    if estimator == "EnergyClassifier" and parameters["lmnn"] is None:
        parameters["lmnn"] = find_class("LMNN")(penalty=0.0, shrinkage=0.0)
    if estimator == "KDML" and parameters["learner"] is None:
        # The default's penalty depended on the table, so only a fitted learner can tell it.
        penalty = getattr(record.get("learner"), "penalty_", None)
        if penalty is not None:
            parameters["learner"] = find_class("LMNN")(penalty=penalty, shrinkage=0.0)
    if "components" in record and estimator in ("LMNN", "ITML", "MultiMetricLMNN"):
        record |= _untuned(record)
    return record


def _untuned(record: Record) -> Record:
    """Return the settings that a learner of format 2 used, which chose no units."""
    parameters = record["parameters"]
    n_features = record["components"].shape[-1]
    used = {"scale": np.ones(n_features), "shrinkage": parameters["shrinkage"]}
    if record["estimator"] == "LMNN":
        used |= {"penalty": parameters["penalty"], "sample": None}
    if record["estimator"] == "MultiMetricLMNN":
        sizes = np.bincount(record["clusters"])
        if parameters["shrinkage"] == "auto":  # a half for under four rows a feature
            used["shrinkage"] = np.where(sizes < 4 * n_features, 0.5, 0.0)
        else:
            used["shrinkage"] = np.full(len(sizes), float(parameters["shrinkage"]))
    return used
