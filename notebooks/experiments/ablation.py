"""Which part of KDML matters, on Table 2's five-fold splits (chapter 9)."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

from experiments import results, table2
from experiments.baselines.random_targets import RandomTargetLMNN
from experiments.baselines.vdm import ValueDifference
from experiments.drawing import MAPS, in_words
from experiments.grid import Grid
from kdml.study import protocol as paper
from kdml.study import stats
from kdml.study.knn import KNN
from kdml.study.one_hot import one_hot
from kdml.study.splits import Cell, cells

PROTOCOL = "5-fold"
PASSES = ", 3 passes"
FIXED = ("Silverman_P", "Silverman_S", "Silverman_E")
IN_PASSES = tuple(name + PASSES for name in ("LMNN", "Standardised+LMNN", "Silverman_E"))
RANDOM = "LMNN, random targets"
METHODS = (
    *("Standardised", "Standardised+LMNN", "Features_P", "Features_S", "Features_E"),
    *(*FIXED, "Silverman_S+raw", "VDM", "Target+NCA", "Forest", RANDOM, *IN_PASSES),
)
BORROWED = "LMNN, targets from the features"  # runs on the categorical tables only
# With no numerical column there is nothing to standardise and no bandwidth to learn, so on those
# tables each method on the left is the one on the right under another name.
CATEGORICAL = table2.CATEGORICAL
TWINS = {
    "Standardised": "Euclidean",
    "Standardised+LMNN": "LMNN",
    "Standardised+LMNN" + PASSES: "LMNN" + PASSES,
    **dict(zip(FIXED, paper.TRAINING, strict=True)),
}
# Too faint to matter when the targets are chosen. LMNN can stretch the codes as far as it likes.
_FAINT = 1e-3


_PARTS = {
    "Standardised+LMNN": "LMNN, standardised",
    "Standardised": "Euclidean, standardised",
    "Silverman_S+raw": "LMNN on square roots and raw columns",
    "VDM": "Value difference metric",
    "Target+NCA": "NCA on target codes",
    "Forest": "Random forest",
    "Standardised+NCA": "NCA, standardised",
    "Features_S+NCA": "NCA on square roots",
    **{f"Features_{kind}+LMNN": f"LMNN on {words}" for kind, words in MAPS.items()},
    **{f"Features_{kind}": f"Euclidean on {words}" for kind, words in MAPS.items()},
    **{f"Silverman_{kind}": f"LMNN on {words}" for kind, words in MAPS.items()},
}


def label(method: str) -> str:
    """Return in words a method of this grid, of Table 2 or of the wide study."""
    name = method.removesuffix(PASSES)
    return _PARTS.get(name, in_words(name)) + method.removeprefix(name)


class _WholeTargetEncoder(TargetEncoder):
    """Encode the training rows with all their labels, as the density features do."""

    def fit_transform(self, X: Any, y: Any) -> np.ndarray:
        return self.fit(X, y).transform(X)


def model(method: str) -> Pipeline:
    """Return one of `METHODS`, as an unfitted classifier of DataFrames."""
    lmnn = paper.lmnn().set_params(n_passes=3 if method.endswith(PASSES) else 1)
    steps: list[Any]
    match method.removesuffix(PASSES).split("_"):
        case ["Standardised"]:
            steps = [one_hot(scale=True)]
        case ["LMNN"]:
            steps = [one_hot(), lmnn]
        case ["LMNN, random targets"]:
            steps = [one_hot(), RandomTargetLMNN()]
        case ["Standardised+LMNN"]:
            steps = [one_hot(scale=True), lmnn]
        case ["Features", kind]:
            steps = [paper.features(kind)]
        case ["Silverman", "S+raw"]:
            steps = [paper.kdml("S").set_params(max_rounds=0, raw_weight=1.0)]
        case ["Silverman", kind]:
            steps = [paper.kdml(kind).set_params(learner=lmnn, max_rounds=0)]
        case ["LMNN, targets from the features"]:
            parts = [("features", paper.features("E")), ("codes", one_hot())]
            steps = [FeatureUnion(parts, transformer_weights={"codes": _FAINT}), lmnn]
        case ["VDM"]:
            steps = [ValueDifference(n_bins=5)]
        case ["Target+NCA"]:
            levels = _WholeTargetEncoder(), make_column_selector(dtype_exclude="number")
            nca = NeighborhoodComponentsAnalysis(max_iter=50, random_state=paper.SEED)
            steps = [
                make_column_transformer(levels, remainder="passthrough"),
                StandardScaler(),
                nca,
            ]
        case ["Forest"]:
            return make_pipeline(one_hot(), RandomForestClassifier(100, random_state=paper.SEED))
        case _:
            raise ValueError(f"There is no method {method!r}. Choose from: {', '.join(METHODS)}.")
    return make_pipeline(*steps, KNN(paper.K))


def compute(cell: Cell) -> dict[str, float]:
    return table2.score(model(cell.method), cell)


GRID = Grid(
    "ablation",
    compute,
    [
        cell
        for cell in cells(paper.TABLES, METHODS, [PROTOCOL], paper.REPEATS)
        if cell.dataset not in CATEGORICAL or cell.method not in TWINS
    ]
    + cells(CATEGORICAL, [BORROWED], [PROTOCOL], paper.REPEATS),
)


def read() -> pd.DataFrame:
    """Return the folds of this grid's methods and of Table 2's, with the twins filled in."""
    folds = pd.concat([table2.GRID.read(), GRID.read()])
    folds = folds[folds["protocol"] == PROTOCOL]
    categorical = folds[folds["dataset"].isin(CATEGORICAL)]
    twins = [
        categorical[categorical["method"] == known].assign(method=name)
        for name, known in TWINS.items()
    ]
    return pd.concat([folds, *twins], ignore_index=True)


def main() -> None:
    GRID.run()
    results.write_table("ablation", stats.summarise(read()), "%.2f")
