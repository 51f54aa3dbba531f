"""A model's answers, with how sure and how unusual each is."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from kdml._cases.base import CaseModel
from kdml._cases.model.cells import amount_in_words, share_in_words

MARKED_BELOW = 0.01  # a p-value. One ordinary row in a hundred is marked too.


def table(model: CaseModel, new: pd.DataFrame, coverage: float | None) -> pd.DataFrame:
    """Return ``kdml predict``'s columns. Those of release 1.0 come first, and keep their order."""
    answers = pd.DataFrame({"prediction": model.predict(new)})
    if is_classifier(model):
        names = [f"p_{label}" for label in model.classes_]
        answers = answers.join(pd.DataFrame(model.predict_proba(new), columns=names))
    unusual = model.unusual(new)
    answers["unusual"] = marks(unusual)
    answers["unusual_p"] = unusual["p_value"].to_numpy()
    if coverage is None:
        return answers
    if is_classifier(model):
        answers["possible"] = [
            " | ".join(names) for names in possible_classes(model, new, coverage)
        ]
    else:
        answers[["low", "high"]] = model.predict_interval(new, coverage)
    return answers


def marks(unusual: pd.DataFrame) -> list[str]:
    """Return the columns at fault in each row that `unusual` marks, and "" for an ordinary row."""
    texts = []
    for p_value, columns in zip(unusual["p_value"], unusual["columns"], strict=True):
        at_fault = ", ".join(map(str, columns)) or "the row as a whole"
        texts.append(at_fault if p_value < MARKED_BELOW else "")
    return texts


def possible_classes(model: CaseModel, new: pd.DataFrame, coverage: float) -> list[list[str]]:
    """Return the classes in each row's conformal set."""
    names = np.array([str(label) for label in model.classes_])
    return [names[is_possible].tolist() for is_possible in model.predict_set(new, coverage)]


def brief(model: CaseModel, new: pd.DataFrame) -> pd.DataFrame:
    """Return each row's ``prediction`` and, for classes, its ``probability``, indexed as `new`."""
    answers = pd.DataFrame({"prediction": model.predict(new)}, index=new.index)
    if is_classifier(model):
        answers["probability"] = model.predict_proba(new).max(axis=1)
    return answers


def as_text(answer: pd.Series | dict[Any, Any]) -> str:
    """Return a line of `brief` as "Yes (72%)" or "212,400"."""
    if "probability" in answer:
        return f"{answer['prediction']} ({share_in_words(answer['probability'])})"
    return amount_in_words(answer["prediction"])
