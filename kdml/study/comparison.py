"""Cross-validate methods on tables, all on the same folds."""

import os
import uuid
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.utils import Tags, get_tags

from kdml import datasets
from kdml._core.parameters import check_number
from kdml._table import silence_table_warnings
from kdml.study import protocol, runner, stored
from kdml.study.knn import KNN
from kdml.study.one_hot import one_hot
from kdml.study.parcel import Parcel
from kdml.study.runner import Failure, Task
from kdml.study.scoring import Fold, Scoring, get_scoring, has_space
from kdml.study.splits import Cell, cells, split
from kdml.study.tables import Table, check_table


def compare(
    methods: Mapping[str, BaseEstimator],
    tables: Mapping[str, tuple[Any, Any]] | None = None,
    n_folds: int = 5,
    n_repeats: int | None = None,
    cache: str | os.PathLike[str] | None = None,
    *,
    scoring: str | Callable[..., float] = "error",
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Cross-validate each method on each table, on the stratified folds of Table 2.

    The folds of Table 2's own methods, on its own tables or on `wide_tables`, are looked up and
    not computed. On `wide_tables`, with the default folds, the result also holds all the methods
    of the wide study, so that `versus`, `ranks` and `plot` set yours beside them. One of those
    whose name you have given to another method gets the suffix " (wide study)".

    Parameters
    ----------
    methods : dict of name to estimator
        Each is a classifier or a transformer, and is cloned for every fold. A transformer gets
        the paper's 3-NN after it, in which rows that are equally near share a vote. If a table
        has categories or gaps, a method gets the one-hot codes that the paper's baselines get,
        unless it reads tables itself: that is, unless its first step is a ``ColumnTransformer``
        or has scikit-learn's input tag ``categorical`` or ``string``, as `kdml.KDML` has.
    tables : dict of name to (X, y), or None
        None stands for the paper's seven tables.
    n_folds : int, default=5
    n_repeats : int or None
        The cross-validation is repeated with the seeds 0, 1, and so on. None stands for 3, as in
        Table 2, but for 1 on a table of the wide study.
    cache : path or None
        A folder in which each fold is kept as it finishes. A fold is used again only if the
        table, the method's parameters and code, and the libraries' versions are the same.
    scoring : str or scorer, default="error"
        "error", "recall@K" for a whole number K, "map@r", or a scikit-learn scorer or its name.
        For recall and MAP@R, each test row searches the training rows for those of its class, by
        the Euclidean distance after the method's ``transform``. The wide study has stored "error",
        "recall@1", "recall@10" and "map@r".
    n_jobs : int or None
        As in joblib. Inside ``joblib.parallel_config(backend="dask")`` the folds run on Dask.
    progress : bool, default=True
        Show a progress bar on standard error.

    Returns
    -------
    DataFrame
        The columns ``dataset, method, repeat, fold`` and the score, named as `scoring` is, or
        ``score`` for a scorer. Error, recall and MAP@R are in %. Only for ``error`` is less better.

    Raises
    ------
    RuntimeError
        If a method fails. The message names it, the table and the fold. All other folds are run
        first: they are in the error's attribute ``folds``, and in `cache`.
    """
    check_number("n_folds", n_folds, 2, whole=True)
    if n_repeats is not None:
        check_number("n_repeats", n_repeats, 1, whole=True)
    score = get_scoring(scoring)
    if tables is None:
        tables = {name: datasets.load(name) for name in protocol.TABLES}
    _check_dict("methods", methods, "{'mine': estimator}")
    _check_dict("tables", tables, "{'mine': (X, y)}")
    models = {name: _as_classifier(name, method, score) for name, method in methods.items()}
    checked = {name: check_table(name, pair) for name, pair in tables.items()}
    for name, table in checked.items():
        if n_folds > len(table.y):
            raise ValueError(f"The table {name!r} has {len(table.y)} rows, too few for {n_folds=}.")

    parcels = _pack(models, score, cached=cache is not None)
    stored_names = {name: stored.method_name(model) for name, model in models.items()}
    scores: dict[Cell, float | None] = {}
    tasks = []
    for name, table in checked.items():
        is_wide = stored.wide_name(table) is not None
        repeats = n_repeats or (1 if is_wide else protocol.REPEATS)
        known = stored.scores(table, score.name, n_folds, repeats)
        for cell in cells([name], models, [f"{n_folds}-fold"], repeats):
            scores[cell] = known.get((stored_names[cell.method], cell.repeat, cell.fold))
            if scores[cell] is None:
                tasks.append(_task(parcels[cell.method], table, cell))
        if is_wide and repeats == 1:
            for (method, repeat, fold), value in known.items():
                if stored_names.get(method) != method:
                    label = f"{method} (wide study)" if method in models else method
                    scores[Cell(name, label, f"{n_folds}-fold", repeat, fold)] = value

    failures = {}
    for cell, outcome in runner.run(tasks, cache, n_jobs, label="compare" if progress else None):
        if isinstance(outcome, Failure):
            failures[cell] = outcome
        else:
            scores[cell] = outcome["score"]
    finished = [(*cell, value) for cell, value in scores.items() if value is not None]
    folds = pd.DataFrame(finished, columns=[*Cell._fields, score.name]).drop(columns="protocol")
    if failures:
        raise runner.FoldError([failures[cell] for cell in scores if cell in failures], folds)
    return folds


def _pack(models: dict[str, BaseEstimator], score: Scoring, cached: bool) -> dict[str, Parcel]:
    """Return each model with its scoring, ready for a worker."""
    run = uuid.uuid4()
    parcels = {name: Parcel((model, score), run) for name, model in models.items()}
    for name, parcel in parcels.items():
        if cached and not parcel.fingerprint.complete:
            warnings.warn(
                f"The folds of {name!r} are not cached, because an edit could go unseen. Its code "
                "looks other code up by name, as with globals() or import_module, or holds "
                "something that cannot be pickled.",
                stacklevel=3,
            )
    return parcels


def _task(parcel: Parcel, table: Table, cell: Cell) -> Task:
    digest, own_code, complete = parcel.fingerprint
    key = str(cell._replace(dataset=table.digest, method=digest)) if complete else None
    return Task(cell, partial(_score, parcel, table, cell), key, own_code)


def _check_dict(name: str, value: object, example: str) -> None:
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} should be a dict such as {example}, not a {type(value).__name__}.")
    if not value:
        raise ValueError(f"{name} is empty. Give a dict such as {example}.")


def _as_classifier(name: str, method: BaseEstimator, score: Scoring) -> BaseEstimator:
    """Return an unfitted copy of a method, with the vote after it if it is a transformer."""
    if isinstance(method, type):
        raise TypeError(f"The method {name!r} is a class. Give an instance: {method.__name__}().")
    tags = _tags(method)
    kind = tags.estimator_type if tags else None
    method = clone(method, safe=False)
    if hasattr(method, "transform") and kind != "classifier":
        return make_pipeline(method, KNN(protocol.K))
    if hasattr(method, "predict") and kind in ("classifier", None):
        if score.needs_space and not has_space(method):
            raise TypeError(
                f"The method {name!r} has no transform, so {score.name} has no distance to rank "
                "the rows by. Leave it out, or give the transformer without its classifier."
            )
        return method
    raise TypeError(f"The method {name!r} is neither a classifier nor a transformer: {method!r}.")


def _reads_tables(method: BaseEstimator) -> bool:
    """Tell whether a method's first step takes categories as they are."""
    if isinstance(method, Pipeline):
        return _reads_tables(method.steps[0][1])
    if isinstance(method, FeatureUnion):
        return all(_reads_tables(part) for _, part in method.transformer_list)
    if hasattr(method, "estimator"):  # a search over parameters, for example
        return _reads_tables(method.estimator)
    tags = _tags(method)
    declared = tags is not None and (tags.input_tags.categorical or tags.input_tags.string)
    return declared or isinstance(method, ColumnTransformer)


def _tags(method: BaseEstimator) -> Tags | None:
    """Return scikit-learn's tags, which a class that does not inherit from its own may lack."""
    try:
        return get_tags(method)
    except AttributeError:
        return None


def _score(parcel: Parcel, table: Table, cell: Cell) -> dict[str, float]:
    model, scoring = parcel.open()
    model = clone(model, safe=False)
    if not table.only_numbers and not _reads_tables(model):
        model = make_pipeline(one_hot().set_output(transform="pandas"), model)
    train, test = split(cell, table.y)
    fold = Fold(*table.take(train), *table.take(test))
    # `check_table` has warned about the whole table, so each fold need not.
    with silence_table_warnings():
        model.fit(fold.X, fold.y)
        return {"score": scoring.score(model, fold)}
