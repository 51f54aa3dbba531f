"""`evaluate`: how well a case model predicts rows that it has not seen, beside three baselines."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from sklearn.utils import check_random_state
from tqdm import tqdm

from kdml._cases.base import CaseModel, fitted_parts
from kdml._cases.classifier import class_weights
from kdml._cases.evaluate import splitting
from kdml._cases.evaluate.held_out import answer_fold, answer_test_rows, summarise
from kdml._cases.evaluate.scores import Assessment
from kdml._cases.model.outcomes import encode_outcomes, strata_of
from kdml._cases.model.repeats import find_repeats
from kdml._cases.model.wild import check_tame, tame_range
from kdml._core.folds import make_folds
from kdml._core.parameters import check_choice, check_number
from kdml._core.sampling import stratified_sample
from kdml._table import (
    Schema,
    as_frame,
    check_amounts,
    check_order,
    check_training,
    infer_task,
    query_table,
    silence_table_warnings,
)


def evaluate(
    X: Any,
    y: Any,
    *,
    categorical: Any = "auto",
    class_weight: Any = None,
    cv: int = 5,
    max_rows: int = 20_000,
    random_state: Any = 0,
    verbose: bool = False,
    task: str | None = None,
    groups: Any = None,
    time: Any = None,
    model: CaseModel | None = None,
) -> pd.DataFrame:
    """Score a case model, a random forest, scaled 5-NN and a constant answer on unseen rows.

    All four see the same folds, and a row is predicted only by models that were fitted without it.
    Rows that share a label of the index, or that repeat another's cells or traits, stay in one
    fold, so the scores are those of new customers. Pass `groups` to say yourself which rows belong
    together, and `time` if you will predict later rows from earlier ones.

    Parameters
    ----------
    X : DataFrame or array-like of shape (n_rows, n_columns)
    y : array-like of shape (n_rows,)
    categorical, class_weight
        See `KDMLClassifier`. The forest gets the same class weights.
    cv : int, default=5
        The number of folds.
    max_rows : int, default=20000
        A longer table is judged on a stratified sample of this size.
    random_state : int, RandomState or None, default=0
        Seeds the sample, the folds and the models.
    verbose : bool, default=False
        Show progress on standard error.
    task : "classes", "amounts" or None, default=None
        With None, numbers are amounts, unless they are whole and either few (up to 20, which
        recur) or shown by the columns to be codes in no order. All else is classes.
    groups : column name or array-like of shape (n_rows,), optional
        The rows of a group stay in one fold. A column that is named here is not predicted from.
    time : column name or array-like of shape (n_rows,), optional
        Dates or numbers. They are cut into ``cv + 1`` periods, and each but the first is predicted
        from those before it.
    model : KDMLClassifier or KDMLRegressor, optional
        A fitted model to score on all of X and y, in place of folds. The baselines are fitted to
        at most `max_rows` of its cases.

    Returns
    -------
    DataFrame
        A line for each model. For classes: the share of wrong answers ``error``, its 95% Wilson
        interval from ``low`` to ``high``, ``recall CLASS`` for each class, ``log_loss`` (with
        probabilities kept above 0.001), and ``auc``, the mean over the classes of each one's
        against the rest. For amounts: ``rmse``, its 95% interval, and ``mae``. An interval covers
        the luck of which rows or groups were tested, not of which were trained on.
        ``attrs`` holds the numbers of tested ``rows`` and of ``folds``, and the kind of ``split``:
        "random", "repeats" if some were found, "groups", "time" or "test".

    Examples
    --------
    >>> from kdml import datasets
    >>> scores = evaluate(*datasets.load("penguins"), cv=2)
    >>> list(scores.index)
    ['KDML', 'random forest', 'scaled kNN', 'majority class']
    >>> bool(scores.loc["KDML", "high"] < scores.loc["majority class", "low"])
    True
    """
    return assess(
        X,
        y,
        categorical=categorical,
        class_weight=class_weight,
        cv=cv,
        max_rows=max_rows,
        random_state=random_state,
        verbose=verbose,
        task=task,
        groups=groups,
        time=time,
        model=model,
    ).scores


def assess(
    X: Any,
    y: Any,
    *,
    categorical: Any = "auto",
    class_weight: Any = None,
    cv: int = 5,
    max_rows: int = 20_000,
    random_state: Any = 0,
    verbose: bool = False,
    task: str | None = None,
    groups: Any = None,
    time: Any = None,
    model: CaseModel | None = None,
) -> Assessment:
    """Do as `evaluate` does, and also return the case model's answers, which the charts draw."""
    given = {"groups": groups, "time": time, "model": model}
    splits = [name for name, value in given.items() if value is not None]
    if len(splits) > 1:
        raise ValueError(f"Pass one of groups, time and model; got {' and '.join(splits)}.")
    random = check_random_state(random_state)
    seed = random.randint(2**31 - 1)
    for name, values in {"y": y, "groups": groups, "time": time}.items():
        check_order(X, values, name)
    if model is not None:
        return _assess_fitted(model, X, y, max_rows, seed)

    task = task or infer_task(y, X)
    check_choice("task", task, ("classes", "amounts"))
    if task == "amounts" and class_weight is not None:
        raise ValueError("class_weight is for classes, and y holds amounts.")
    X = as_frame(X)
    with silence_table_warnings():
        whole = Schema.infer(X, categorical)
    # As a mask, the user's list of categorical columns survives the loss of a column of groups.
    is_categorical = whole.categorical & (not isinstance(categorical, str))
    keys = None  # each row's group or time
    if time is not None:
        keys = splitting.times(time, X, whole)
    elif groups is not None:
        keys = splitting.group_codes(groups, X, whole)
        if not types.is_list_like(groups):
            kept = np.arange(X.shape[1]) != whole.position(groups)
            X = X.iloc[:, kept]
            is_categorical = is_categorical[kept]

    schema, table, outcomes, classes = _check(X, y, is_categorical, task)
    min_rows = 2 if classes is None else 2 * len(classes)
    check_number("max_rows", max_rows, min_rows, whole=True)
    rows = np.arange(len(outcomes))
    if classes is None:  # one slip would outweigh all the other errors, and mislead the baselines
        limits = tame_range(outcomes, table, schema.categorical)
        rows = rows[check_tame(outcomes, X.index, limits, "no model is judged on them")]
    rows = rows[stratified_sample(strata_of(outcomes[rows]), max_rows, random)]
    check_number("cv", cv, 2, len(rows), whole=True)
    strata = strata_of(outcomes[rows])
    labels = X.index  # a fold's own fit looks for repeats in these
    split = splits[0] if splits else "random"
    repeats = find_repeats(table[rows], schema.categorical, labels[rows], outcomes[rows]).groups
    if keys is None:
        if repeats is not None:
            split = "repeats"
            cv = min(cv, repeats.max() + 1)
        folds = make_folds(strata, cv, random, repeats)
    elif time is None:
        labels = pd.Index(keys)
        repeats = keys[rows]
        folds = splitting.folds_by_group(repeats, strata, cv, random)
    else:
        folds = splitting.folds_by_time(keys[rows], cv)

    tests = []
    for fold in tqdm(folds, desc="Folds", leave=None, disable=not verbose):
        train = rows[fold.train]
        test = rows[fold.held_out]
        weights = None if classes is None else class_weights(class_weight, classes, outcomes[train])
        # The user has had the whole table's warnings. Those of a fold are not their doing.
        with silence_table_warnings():
            cases = (table[train], labels[train], outcomes[train])
            answers = answer_fold(schema, *cases, table[test], outcomes[test], weights, seed)
        tests.append(answers)
    tested = np.concatenate([fold.held_out for fold in folds])
    return summarise(tests, classes, split, None if repeats is None else repeats[tested])


def _check(
    X: pd.DataFrame, y: Any, categorical: np.ndarray, task: str
) -> tuple[Schema, np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the schema, encoded table, outcomes and classes, as a `Casebook` would hold them."""
    if task == "amounts":
        checked = check_amounts(X, y, categorical, leave_out=True)
        return checked.schema, checked.table, checked.amounts, None
    training = check_training(X, y, categorical, leave_out=True)
    return training.schema, training.table, training.codes, training.classes


def _assess_fitted(model: CaseModel, X: Any, y: Any, max_rows: int, seed: int) -> Assessment:
    """Score a model that the user fitted, on all of X and y."""
    if not isinstance(model, CaseModel):
        raise TypeError(
            f"model should be a fitted KDMLClassifier or KDMLRegressor; got {type(model).__name__}."
            " Open a model file with kdml.load."
        )
    fitted = fitted_parts(model)
    classes = fitted.casebook.classes
    check_number("max_rows", max_rows, 2, whole=True)
    table = query_table(model, X)
    truth = encode_outcomes(classes, y, len(table))
    labels = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(table))
    repeats = find_repeats(table, fitted.space.schema.categorical, labels, truth).groups
    answers = answer_test_rows(fitted, table, truth, max_rows, seed)
    return summarise([answers], classes, "test", repeats)
