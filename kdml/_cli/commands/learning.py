"""``kdml fit`` and ``kdml evaluate``."""

import sys
from argparse import Namespace

import pandas as pd

from kdml._cases.base import CaseModel
from kdml._cases.classifier import KDMLClassifier
from kdml._cases.evaluate.evaluation import Assessment, assess
from kdml._cases.regressor import KDMLRegressor
from kdml._cli import inputs
from kdml._cli.messages import say, working
from kdml._cli.output import show
from kdml._cli.wording import scores as score_words
from kdml._io import STYLE_KEY, TrainingFile
from kdml._io.names import require_column

_FOLDS = 5
_SEED = 0  # fixed, so that a command repeats its answer
_LEARNING_FLAGS = ("task", "ignore", "categorical", "numeric", "balanced", "groups", "time")


def fit(flags: Namespace) -> None:
    table = inputs.training_table(flags)
    model = fitted_model(flags, table.task, table.X, table.y)
    model.metadata_ = {STYLE_KEY: table.style}
    with working("Saving"):
        model.save(flags.output)
    n_rows = len(table.X)
    say(f"Saved {flags.output}. It holds the {n_rows:,} training rows: share it with that in mind.")


def evaluate(flags: Namespace) -> None:
    if flags.model:
        refuse_learning_flags(flags)
        model = inputs.saved_model(flags)
        X, y = inputs.new_cases(flags, model)
        with working("Scoring"):
            scores = assess(X, y, model=model, random_state=_SEED).scores
    else:
        table = inputs.training_table(flags)
        y = table.y
        scores = cross_validate(flags, table).scores
    show(score_words.method(scores, y), "", score_words.errors(scores))
    if score_words.is_of_classes(scores):
        show("", score_words.RECALL, score_words.recall(scores, y))


def refuse_learning_flags(flags: Namespace) -> None:
    """Refuse the flags that shape a new model, as they would do nothing to a saved one."""
    given = [f"--{name}" for name in _LEARNING_FLAGS if getattr(flags, name)]
    if given:
        raise ValueError(f"{flags.model} is already fitted, so leave out {' and '.join(given)}.")


def fitted_model(flags: Namespace, task: str, X: pd.DataFrame, y: pd.Series) -> CaseModel:
    """Return the classifier or the regressor, fitted."""
    verbose = sys.stderr.isatty()
    class_weight = _class_weight(flags, task)
    with working("Learning"):
        if task == "amounts":
            return KDMLRegressor(random_state=_SEED, verbose=verbose).fit(X, y)
        model = KDMLClassifier(random_state=_SEED, class_weight=class_weight, verbose=verbose)
        return model.fit(X, y)


def cross_validate(flags: Namespace, table: TrainingFile) -> Assessment:
    """Cross-validate on a table, with the folds that ``--groups`` or ``--time`` asks for."""
    with working("Cross-validating"):
        return assess(
            table.X,
            table.y,
            task=table.task,
            class_weight=_class_weight(flags, table.task),
            groups=column_or_ids(flags.groups, table.X),
            time=column_or_ids(flags.time, table.X),
            cv=min(_FOLDS, len(table.X)),
            random_state=_SEED,
            verbose=sys.stderr.isatty(),
        )


def column_or_ids(name: str | None, X: pd.DataFrame) -> str | pd.Index | None:
    """Return the column that a flag names, or the rows' IDs if it names the ``--id`` column."""
    if name is None:
        return None
    column = require_column(name, [*X.columns, X.index.name])
    return column if column in X.columns else X.index


def _class_weight(flags: Namespace, task: str) -> str | None:
    if not flags.balanced:
        return None
    if task == "amounts":
        raise ValueError("--balanced weighs classes, and the target was read as amounts (--task).")
    return "balanced"
