"""What a saved model holds."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from kdml._cases.base import CaseModel
from kdml._cases.model.cells import amount_in_words
from kdml._cli.wording.values import cell_text, row_name
from kdml._io import STYLE_KEY
from kdml._table import Column

_QUANTILES = {
    "lowest": 0,
    "lower quartile": 0.25,
    "median": 0.5,
    "upper quartile": 0.75,
    "highest": 1,
}
_FINDINGS = {"outcome": "Outcomes that look wrong", "duplicate": "Near-duplicates"}
_LEVELS_SHOWN = 6  # about what fits on a line beside the column's name


def facts(model: CaseModel) -> list[str]:
    """Return what there is to say of the model as a whole."""
    style = model.metadata_.get(STYLE_KEY, {})
    n_cases = len(model.casebook_)
    cases = f"{n_cases:,}, all stored in this file"
    if model.n_samples_metric_ < n_cases:
        cases += f" (the distance was learned on {model.n_samples_metric_:,})"
    found = {
        "Target": style.get("target"),
        "ID": style.get("id"),
        "Training rows": cases,
        "Class weights": model.get_params().get("class_weight"),
        "File": "format {format}, written by kdml {kdml}".format(**model.file_info_),
    }
    return [f"{name}: {value}" for name, value in found.items() if value]


def outcomes(model: CaseModel) -> pd.DataFrame:
    """Return the number of cases in each class, or the spread of their amounts."""
    if not is_classifier(model):
        amounts = np.quantile(model.casebook_.outcomes, list(_QUANTILES.values()))
        return pd.DataFrame({"amount": list(_QUANTILES), "value": map(amount_in_words, amounts)})
    sizes = np.bincount(model.casebook_.outcomes, minlength=len(model.classes_))
    lines = [(str(label), f"{size:,}") for label, size in zip(model.classes_, sizes, strict=True)]
    return pd.DataFrame(lines, columns=["class", "rows"])


def columns(model: CaseModel) -> pd.DataFrame:
    """Return each column's kind, number of gaps, and range or levels."""
    lines = []
    for column, encoded in zip(model.schema_.columns, model.casebook_.table.T, strict=True):
        is_gap = np.isnan(encoded)
        values = "" if is_gap.all() else _range_or_levels(column)
        kind = "left out" if column.left_out else column.kind
        lines.append((str(column.name), kind, f"{is_gap.sum():,}", values))
    return pd.DataFrame(lines, columns=["column", "kind", "gaps", "values"])


def _range_or_levels(column: Column) -> str:
    if not column.levels:
        ends = column.decode(np.array([column.low, column.high]))
        return " to ".join(map(cell_text, ends))
    levels = [level for level in column.levels if level != ""]  # `remove` has erased those
    shown = ", ".join(map(cell_text, levels[:_LEVELS_SHOWN]))
    n_others = len(levels) - _LEVELS_SHOWN
    return f"{shown} and {n_others:,} more" if n_others > 0 else shown


def findings(audit: pd.DataFrame, index_name: object) -> Iterator[str]:
    """Yield the result of `audit` as text."""
    for finding, heading in _FINDINGS.items():
        lines = audit[audit["finding"] == finding]
        yield f"{heading}: {len(lines):,}"
        for line in lines.itertuples():
            if finding == "duplicate":
                fact = f"like {row_name(index_name, line.other)}"
            else:
                fact = f"recorded as {cell_text(line.outcome)}"
            name = row_name(index_name, line.case)
            yield f"  {name}, {fact} (score {line.score:.2f}): {line.evidence}"
