"""The simple models that `evaluate` sets beside a case model."""

import numpy as np
from sklearn import config_context
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from kdml._core.threads import lock_of, one_library_thread

NAMES = ("random forest", "scaled kNN")
_MAX_LEVELS = 100  # this many of a column's commonest levels get an indicator
_N_NEIGHBOURS = 5


def baseline_answers(
    train: np.ndarray,
    outcomes: np.ndarray,
    test: np.ndarray,
    categorical: np.ndarray,
    class_weight: np.ndarray | None,
    seed: int,
) -> dict[str, np.ndarray]:
    """Fit each baseline, and return its class shares (n_test, n_classes) or amounts (n_test, 1).

    Parameters
    ----------
    train : ndarray of shape (n_train, n_columns)
        An encoded table.
    outcomes : ndarray of shape (n_train,)
        Class codes, or amounts.
    test : ndarray of shape (n_test, n_columns)
    categorical : ndarray of bool, of shape (n_columns,)
    class_weight : ndarray of shape (n_classes,), or None for amounts
    seed : int
    """
    k = min(_N_NEIGHBOURS, len(train))
    answers = {}
    # scikit-learn's forests set the warning filters aside and put them back. Two at once can leave
    # the wrong ones in place for the whole process.
    one_at_a_time = lock_of(baseline_answers)
    with one_at_a_time, one_library_thread(), config_context(transform_output="default"):
        encoder = _encoder(categorical)
        X_train = encoder.fit_transform(train)
        X_test = encoder.transform(test)
        if class_weight is None:
            regressors = (RandomForestRegressor(random_state=seed), KNeighborsRegressor(k))
            for name, model in zip(NAMES, regressors, strict=True):
                answers[name] = model.fit(X_train, outcomes).predict(X_test)[:, None]
            return answers

        weights = {int(code): float(class_weight[code]) for code in np.unique(outcomes)}
        forest = RandomForestClassifier(class_weight=weights, random_state=seed)
        for name, model in zip(NAMES, (forest, KNeighborsClassifier(k)), strict=True):
            model.fit(X_train, outcomes)
            answers[name] = np.zeros((len(test), len(class_weight)))
            answers[name][:, model.classes_] = model.predict_proba(X_test)
        return answers


def _encoder(categorical: np.ndarray) -> ColumnTransformer:
    """Standardise numbers, with the median in their gaps, and give each level an indicator."""
    filled = SimpleImputer(strategy="median", keep_empty_features=True)
    levels = OneHotEncoder(handle_unknown="ignore", max_categories=_MAX_LEVELS, sparse_output=False)
    numbers = make_pipeline(filled, StandardScaler())
    return ColumnTransformer([("numbers", numbers, ~categorical), ("levels", levels, categorical)])
