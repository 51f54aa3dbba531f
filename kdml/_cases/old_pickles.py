"""Read the state of a classifier that release 1.0 pickled, as a flat set of attributes."""

from typing import Any

from kdml._cases.model.casebook import Casebook
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.space import Space
from kdml._cases.model.vote import Vote
from kdml._cases.released_features import ReleasedFeatures


def take_fitted(state: dict[str, Any]) -> Fitted | None:
    """Take release 1.0's private attributes out of `state`, and return the model that they make.

    Returns None for an unfitted model, and for a state of today's form.
    """
    if "_embedding" not in state:
        return None
    del state["_owners"]
    expansion = ReleasedFeatures(
        state.pop("_densities"),
        state["bandwidths_"],
        state.pop("_limits"),
        state.pop("_layout"),
        state.pop("_contrasts"),
    )
    space = Space(state["schema_"], expansion, state["components_"], state["bandwidths_"])
    casebook = Casebook.of(
        space, state.pop("_table"), state.pop("_index"), state.pop("_codes"), state["classes_"]
    )
    del state["_embedding"]
    vote = Vote(state.pop("_tail"), state.pop("_class_weight"))
    return Fitted(space, casebook, vote, state["n_samples_metric_"])
