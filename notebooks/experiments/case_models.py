"""The case models against CatBoost, LightGBM and a forest. The guide reads the results."""

import time
import warnings
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import gmean, ttest_1samp
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from experiments.drawing import COLOURS, MARKERS
from experiments.grid import Grid
from experiments.outside_tables import TABLES, load_split
from kdml import KDMLClassifier, KDMLRegressor, TableWarning
from kdml._cases.learning.basis import Kind
from kdml._cases.learning.fold_model import Recipe
from kdml.study.one_hot import one_hot
from kdml.study.splits import Cell

METHODS = ("kdml", "CatBoost", "CatBoost, stopped early", "LightGBM", "Forest")
ABLATIONS = {
    "No densities": Recipe(kinds=tuple(kind for kind in Kind if kind != Kind.DENSITY)),
    "No linear score": Recipe(score=False),
    "No slopes": Recipe(relevance=False),
    "No descent": Recipe(descent=False),
}
_MIN_PROBABILITY = 1e-3  # or a forest's one confident mistake would make its log loss infinite
# CatBoost's 1,000 trees overfit a noisy table, so it also runs with a fifth of the rows held out.
_EARLY_STOP = {"eval_fraction": 0.2, "early_stopping_rounds": 50}


def model(method: str, task: str, X: pd.DataFrame) -> Any:
    """Return an unfitted model for tables like X, at its defaults and on one thread."""
    is_classifier = task == "classes"
    if method.startswith("CatBoost"):
        import catboost  # slow to import, and the chapters do not need it

        booster = catboost.CatBoostClassifier if is_classifier else catboost.CatBoostRegressor
        settings: dict[str, Any] = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
        if method != "CatBoost":
            settings |= _EARLY_STOP
        text = list(X.select_dtypes("category"))
        return make_pipeline(
            FunctionTransformer(_gaps_as_text), booster(cat_features=text, **settings)
        )
    if method == "LightGBM":
        import lightgbm

        booster = lightgbm.LGBMClassifier if is_classifier else lightgbm.LGBMRegressor
        return booster(verbose=-1, n_jobs=1)
    if method == "Forest":
        forest = RandomForestClassifier if is_classifier else RandomForestRegressor
        return make_pipeline(one_hot(), forest(random_state=0))

    whole: Any = KDMLClassifier if is_classifier else KDMLRegressor
    if method == "kdml":
        return whole(random_state=0)

    class Ablated(whole):
        _recipe = ABLATIONS[method]

    return Ablated(random_state=0)


def _gaps_as_text(X: pd.DataFrame) -> pd.DataFrame:
    """CatBoost refuses a gap in a category."""
    text = X.select_dtypes("category").astype(object).fillna("gap").astype(str)
    return X.assign(**text)


def compute(cell: Cell) -> dict[str, float]:
    """Return the log loss and the error in %, or the RMSE and the mean absolute error."""
    X, y, X_test, y_test = load_split(cell.dataset)
    task = TABLES[cell.dataset].task
    fitted = model(cell.method, task, X)
    with warnings.catch_warnings(action="ignore", category=TableWarning):  # of unseen levels
        began = time.process_time()
        fitted.fit(X, y)
        facts = {"rows": len(X), "columns": X.shape[1], "seconds": time.process_time() - began}
        answers = fitted.predict_proba(X_test) if task == "classes" else fitted.predict(X_test)
    if task == "classes":
        right = answers[np.arange(len(y_test)), y_test]
        loss = -np.log(right.clip(_MIN_PROBABILITY)).mean()
        return facts | {"loss": loss, "error": 100 * np.mean(answers.argmax(axis=1) != y_test)}
    misses = answers - y_test
    return facts | {"loss": np.sqrt(np.mean(misses**2)), "error": np.abs(misses).mean()}


_SHORT = [name for name, about in TABLES.items() if about.size == "short"]
GRID = Grid(
    "case_models",
    compute,
    [Cell(name, method, "one split") for name in TABLES for method in METHODS]
    + [Cell(name, method, "one split") for name in _SHORT for method in ABLATIONS],
)


def comparison(task: str) -> pd.DataFrame:
    """Return each table's size and its losses over CatBoost's, and then their geometric mean."""
    rivals = [method for method in METHODS if method != "CatBoost"]
    ratios = _ratios(task, rivals, "CatBoost")
    sizes = GRID.read().groupby("dataset")[["rows", "columns"]].first()
    sizes = sizes.reindex(ratios.index).map(lambda n: "" if pd.isna(n) else f"{n:.0f}")
    return sizes.join(ratios)


def over_all_tables(task: str) -> pd.DataFrame:
    """Return kdml's loss over each rival's: the geometric mean, its 95% interval, and the wins.

    The interval takes the tables as the sample, so it speaks of other tables like these.
    """
    lines = {}
    for rival in METHODS[1:]:
        logs = np.log(_ratios(task, ["kdml"], rival)["kdml"].drop("Geometric mean"))
        low, high = np.exp(ttest_1samp(logs, 0).confidence_interval())
        wins = f"{np.sum(logs < 0)} of {len(logs)}"
        lines[rival] = {"ratio": np.exp(logs.mean()), "low": low, "high": high, "kdml wins": wins}
    return pd.DataFrame.from_dict(lines, orient="index")


def ablation(task: str) -> pd.DataFrame:
    """Return the loss without each ingredient over the whole model's, on the short tables."""
    return _ratios(task, list(ABLATIONS), "kdml")


def draw(task: str) -> Figure:
    """Draw `comparison` as a dot for each table and model."""
    ratios = comparison(task).drop(columns=["rows", "columns"])
    figure, ax = plt.subplots(figsize=(7, 4.8), layout="constrained")
    rows = np.arange(len(ratios))
    for k, method in enumerate(ratios):
        shift = 0.16 * (k - 1.5)  # or equal losses would hide one another
        ax.plot(ratios[method], rows + shift, MARKERS[k], color=COLOURS[k], ms=5, label=method)
    ax.set_yticks(rows, ratios.index)
    ax.axvline(1, color="grey", linewidth=1)
    ax.grid(axis="y", color="0.92")
    ax.invert_yaxis()
    ax.set_xlabel(
        f"{'log loss' if task == 'classes' else 'RMSE'} over that of CatBoost at its defaults"
    )
    figure.legend(loc="outside upper right", ncols=len(ratios.columns))
    return figure


def _ratios(task: str, methods: list[str], baseline: str) -> pd.DataFrame:
    loss = GRID.read().pivot(index="dataset", columns="method", values="loss")
    names = [name for name, about in TABLES.items() if about.task == task]
    ratios = loss[methods].div(loss[baseline], axis=0).loc[names].dropna()
    ratios.loc["Geometric mean"] = gmean(ratios)
    return ratios.rename_axis(index=None, columns=None)


def main() -> None:
    GRID.run()
