"""What the papers' estimators store, in a model file and in a pickle (``docs/model-file.md``)."""

import os
from typing import Any

from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from kdml._storage import Record
from kdml._storage.packing import record_for_file, write_record
from kdml._storage.recorded import Recorded
from kdml.paper.counts import ColumnCounts
from kdml.paper.densities import Densities
from kdml.paper.feature_maps import FeatureMap
from kdml.paper.problem import Problem

_SOLVED = ("components_", "objective_", "gap_", "converged_", "n_iter_", "scale_", "shrinkage_")
# Each estimator's fitted attributes, besides ``schema_``. Stored data depends on these names, so
# a new or a changed one needs a line in `kdml._storage.legacy.migrations`.
ATTRIBUTES = {
    "LMNN": (*_SOLVED, "history_", "penalty_", "sample_"),
    "ITML": (*_SOLVED, "pairs_", "same_", "bounds_"),
    "MultiMetricLMNN": (*_SOLVED, "classes_", "rows_", "codes_", "clusters_"),
    "DensityFeatures": ("classes_", "feature_map_", "bandwidths_"),
    "KDML": (
        "features_",
        "learner_",
        "bandwidths_",
        "n_samples_metric_",
        "n_features_out_",
        "history_",
    ),
    "EnergyClassifier": ("classes_", "lmnn_", "problem_"),
}
_COLUMN_FIELDS = ("values", "nodes", "counts", "categorical", "ranks", "binned")
_PROBLEM_FIELDS = ("X", "y", "count", "first", "mu", "penalty", "group")
_MATRIX_FIELDS = ("data", "indices", "indptr")


class Saveable(Recorded, BaseEstimator):
    """An estimator of the papers, which `kdml.load` can open again."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator to a file that `kdml.load` reads.

        There is no pickle in the file, and every later release opens it. If writing fails, a file
        already at `path` stays whole. A ``callback`` or a ``RandomState`` is saved as None. A dict
        of JSON values in ``metadata_`` is saved too.

        The file of a classifier holds its training rows. That of `KDML` or `DensityFeatures` holds
        each column's values, with their classes.
        """
        check_is_fitted(self)
        write_record(path, record_for_file(self))

    @property
    def _stored(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("schema_", *ATTRIBUTES[self._record_name()])

    def _members(self) -> Record:
        members = super()._members()
        if "feature_map" in members:
            members["feature_map"] = _pack_feature_map(members["feature_map"])
        if "problem" in members:
            members["problem"] = _pack_problem(members["problem"])
        return members

    def _set_members(self, record: Record) -> None:
        record = dict(record)
        if "feature_map" in record:
            record["feature_map"] = _unpack_feature_map(record["feature_map"])
        if "problem" in record:
            record["problem"] = _unpack_problem(record["problem"])
        super()._set_members(record)


def _fields(part: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(part, name) for name in names}


def _pack_feature_map(phi: Any) -> Record:
    densities = _fields(phi.densities, ("prior", "smoothing"))
    densities["columns"] = [_fields(column, _COLUMN_FIELDS) for column in phi.densities.columns]
    return {"densities": densities, "kind": phi.kind, "raw_weight": phi.raw_weight}


def _unpack_feature_map(packed: Record) -> Any:
    stored = packed["densities"]
    columns = [ColumnCounts(**column) for column in stored["columns"]]
    densities = Densities.from_counts(stored["prior"], columns, stored["smoothing"])
    return FeatureMap(densities, packed["kind"], packed["raw_weight"])


def _pack_problem(problem: Problem) -> Record:
    return _fields(problem, _PROBLEM_FIELDS) | {"targets": _fields(problem.targets, _MATRIX_FIELDS)}


def _unpack_problem(packed: Record) -> Problem:
    """Rebuild a problem, and check the positions that compiled code follows without checking."""
    n_rows = len(packed["X"])
    matrix = tuple(packed["targets"][name] for name in _MATRIX_FIELDS)
    targets = csr_array(matrix, shape=(n_rows, n_rows))
    targets.check_format(full_check=True)
    problem = Problem(**(packed | {"targets": targets}))
    has_all_rows = len(problem.y) == len(problem.count) == n_rows
    if not (has_all_rows and 0 <= problem.y.min() <= problem.y.max() <= problem.count.sum()):
        raise ValueError("The training rows and their targets do not fit together.")
    return problem
