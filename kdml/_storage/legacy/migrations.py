"""Bring a record of an older format up to today's, whether it came from a file or a pickle.

A stored estimator keeps the behaviour that its parameters had when it was stored. So a parameter
that it lacks gets the value that means what was done then, which may not be today's default. A
fitted one also gets each new member, with the value that was true of its fit.
"""

from numbers import Integral
from typing import Any

from kdml._storage import Record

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
    return record
