"""The state in a pickle of release 1.0 or 1.1, as a record of format 2.

Those releases pickled an estimator's attributes as they were, inner objects and all. Only the
attributes of such an object are read here, since its class may have changed or gone.
"""

from typing import Any

import numpy as np

from kdml._storage import ESTIMATORS, Record
from kdml._storage.legacy.released_features import density_members

State = dict[str, Any]

_RENAMED_IN_1_1 = {"_n_features_out": "n_features_out_", "_problem": "problem_"}
_SOLVED = ("components", "objective", "gap", "converged", "n_iter")
# The members that were attributes of plain data, or estimators.
_PLAIN_MEMBERS = {
    "LMNN": (*_SOLVED, "history"),
    "ITML": (*_SOLVED, "pairs", "same", "bounds"),
    "MultiMetricLMNN": (*_SOLVED, "classes", "rows", "codes", "clusters"),
    "DensityFeatures": ("classes", "bandwidths"),
    "KDML": ("features", "learner", "bandwidths", "n_samples_metric", "n_features_out", "history"),
    "EnergyClassifier": ("classes", "lmnn"),
    "KDMLClassifier": ("components", "bandwidths", "n_samples_metric", "classes"),
    "KDMLRegressor": ("components", "bandwidths", "n_samples_metric"),
}


def upgrade_pickle(estimator: str, parameters: State, state: State) -> tuple[Record, State]:
    """Return the record of an estimator's old `state`, and the attributes that are not in it."""
    record: Record = {"format": 2, "estimator": estimator, "parameters": parameters}
    rest = {
        _RENAMED_IN_1_1.get(name, name): state[name] for name in state if name not in parameters
    }
    if estimator not in ESTIMATORS or "schema_" not in rest:
        return record, rest

    schema = rest.pop("schema_")
    columns = [_fields(column, "name kind levels low high") for column in schema.columns]
    record["schema"] = {"columns": columns, "named": schema.named}
    for name in _PLAIN_MEMBERS[estimator]:
        if f"{name}_" in rest:
            record[name] = rest.pop(f"{name}_")

    if estimator == "DensityFeatures":
        record["feature_map"] = _take_feature_map(rest, parameters)
    elif estimator == "EnergyClassifier":
        record["problem"] = _take_problem(rest)
    elif "_embedding" in rest:
        record |= _take_first_classifier(rest)
    elif "space_" in rest:
        record |= _take_space(rest) | _take_cases(rest) | _take_calibration(rest)
    return record, rest


def _fields(part: object, names: str) -> State:
    return {name: vars(part)[name] for name in names.split()}


def _take_feature_map(state: State, parameters: State) -> Record:
    if "_densities" in state:  # release 1.0
        phi = parameters | {"densities": state.pop("_densities")}
    else:
        phi = _fields(state.pop("feature_map_"), "densities kind raw_weight")
    densities = _fields(phi["densities"], "prior smoothing")
    densities["columns"] = [
        _fields(column, "values nodes counts categorical ranks binned")
        for column in phi["densities"].columns
    ]
    return {"densities": densities, "kind": phi["kind"], "raw_weight": phi["raw_weight"]}


def _take_problem(state: State) -> Record:
    problem = _fields(state.pop("problem_"), "X y count first targets mu penalty group")
    return problem | {"targets": _fields(problem["targets"], "data indices indptr")}


def _take_first_classifier(state: State) -> Record:
    """Take the members of release 1.0's classifier, which were private attributes."""
    del state["_embedding"], state["_owners"]
    names = ("table", "codes", "class_weight", "tail", "limits", "layout", "contrasts")
    members = {name: state.pop(f"_{name}") for name in names}
    members["row_labels"] = state.pop("_index")
    return members | density_members(state.pop("_densities"))


def _take_space(state: State) -> Record:
    space = state.pop("space_")
    expansion = space.expansion
    if "densities" in vars(expansion):  # fitted by release 1.0, and pickled again by 1.1
        return _fields(expansion, "limits layout contrasts") | density_members(expansion.densities)
    members = {
        "knots": np.concatenate(expansion.knots.values),
        "knot_counts": np.array([len(values) for values in expansion.knots.values]),
        "feature_counts": np.array([block.shape[1] for block in expansion.blocks]),
        "curves": np.concatenate([block.ravel() for block in expansion.blocks]),
    }
    if space.trend is not None:
        members |= {"trend": space.trend.curve, "trend_multiplies": space.trend.multiplies}
    return members


def _take_cases(state: State) -> Record:
    casebook = state.pop("casebook_")
    vote = state.pop("vote_")
    members = {
        "table": casebook.table,
        "row_labels": casebook.labels,
        "classes": casebook.classes,
        "tail": vote.tail,
    }
    if casebook.classes is None:
        return members | {"amounts": casebook.outcomes, "amount_range": np.array(vote.amount_range)}
    return members | {"codes": casebook.outcomes, "class_weight": vote.class_weight}


def _take_calibration(state: State) -> Record:
    calibration = state.pop("calibration_")
    if calibration is None:
        return {}
    return {
        "calibration_scores": calibration.scores,
        "calibration_weights": calibration.weights,
        "spread_floor": calibration.spread_floor,
    }
