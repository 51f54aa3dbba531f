"""Every public estimator keeps scikit-learn's contract, and works inside its tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import kdml

ROUGH = kdml.LMNN(penalty=3, tol=0.3)  # the checks fit hundreds of times, mostly on noise
ESTIMATORS = [
    kdml.DensityFeatures(),
    kdml.EnergyClassifier(ROUGH),
    kdml.ITML(random_state=0),
    kdml.KDML(learner=ROUGH, max_rounds=1, random_state=0),
    kdml.KDMLClassifier(random_state=0),
    kdml.KDMLRegressor(random_state=0),
    ROUGH,
    kdml.MultiMetricLMNN(tol=0.3, random_state=0),
]
TRANSFORMERS = [estimator for estimator in ESTIMATORS if not is_classifier(estimator)]
X, y = (part[::3] for part in load_iris(return_X_y=True, as_frame=True))


def name(estimator):
    return type(estimator).__name__


def answer(model, X):
    return model.predict(X) if is_classifier(model) else model.transform(X)


def test_no_public_estimator_is_left_out():
    public = (getattr(kdml, each) for each in kdml.__all__)
    classes = {
        each for each in public if isinstance(each, type) and issubclass(each, BaseEstimator)
    }
    assert classes == set(map(type, ESTIMATORS))


@pytest.mark.filterwarnings("ignore::UserWarning")
@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=name)
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
    ],
)
def test_checks_of_names_and_output(estimator, check):
    getattr(estimator_checks, check)(name(estimator), clone(estimator))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name)
def test_pickle_clone_and_refit_with_fewer_columns(estimator):
    model = clone(estimator).fit(X, y)
    assert list(model.feature_names_in_) == list(X)
    assert_array_equal(answer(pickle.loads(pickle.dumps(model)), X), answer(model, X))
    assert_array_equal(answer(model, X.iloc[:, ::-1]), answer(model, X))
    with pytest.raises(ValueError, match="lacks the training column.*petal width"):
        answer(model, X.iloc[:, :3])
    fewer = X.to_numpy()[:, 2:]
    fresh = clone(model).fit(fewer, y)
    assert_array_equal(answer(model.fit(fewer, y), fewer), answer(fresh, fewer))
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (kdml.DensityFeatures(), {"step__kind": ["P", "E"]}),
        (kdml.EnergyClassifier(), {"step__margin": [0, 1]}),
        (kdml.KDML(learner=ROUGH, max_rounds=0), {"step__learner__penalty": [1, 3]}),
        (kdml.KDMLClassifier(random_state=0), {"step__class_weight": [None, "balanced"]}),
        (kdml.LMNN(), {"step__n_components": [1, 2]}),
    ],
    ids=name,
)
def test_grid_search(estimator, grid):
    vote = [] if is_classifier(estimator) else [("vote", KNeighborsClassifier(3))]
    search = GridSearchCV(Pipeline([("step", estimator), *vote]), grid, cv=2, error_score="raise")
    assert search.fit(X, y).cv_results_["mean_test_score"].min() > 0.8


@pytest.mark.parametrize("library", [pd, pl], ids=lambda library: library.__name__)
def test_names_pass_through_a_pipeline(library):
    features = make_column_transformer(
        (kdml.DensityFeatures("P"), ["petal width (cm)"]),
        (StandardScaler(), ["sepal width (cm)"]),
        verbose_feature_names_out=False,
    )
    pipeline = make_pipeline(features, kdml.LMNN(n_components=2))
    table = X if library is pd else pl.from_pandas(X)
    Z = pipeline.set_output(transform=library.__name__).fit_transform(table, y)
    assert isinstance(Z, library.DataFrame)
    assert list(Z.columns) == list(pipeline.get_feature_names_out()) == ["lmnn0", "lmnn1"]
    assert list(pipeline[-1].feature_names_in_) == [
        *(f"P({label}|petal width (cm))" for label in range(3)),
        "sepal width (cm)",
    ]
    assert_allclose(np.asarray(Z), pipeline.set_output(transform="default").fit_transform(X, y))


def test_a_classifier_in_a_pipeline_explains_in_names_and_row_labels():
    pipeline = make_pipeline(StandardScaler(), kdml.KDMLClassifier(random_state=0))
    pipeline.set_output(transform="pandas").fit(X, y)
    lines = pipeline[-1].explain(pipeline[:-1].transform(X.loc[[3]]))
    assert set(lines["column"]) == set(X)
    assert set(lines["row"]) == {3}
    assert set(lines["case"]) <= set(X.index)
