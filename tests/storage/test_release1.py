"""What release 1.0 stored opens and answers as it did.

The files in ``fixtures/release1`` were written by that release (commit aad2e3a). Never remake them.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import kdml
from kdml._cli.main import main

FOLDER = Path(__file__).parents[1] / "fixtures" / "release1"
ANSWERS = json.loads((FOLDER / "answers.json").read_text(encoding="utf-8"))


def table_for(name):
    """Return the table whose even rows trained the pickled estimator."""
    if name in ("LMNN", "EnergyClassifier"):
        X, y = kdml.datasets.load("wine")
        return X.iloc[:, :6], y
    return kdml.datasets.load("penguins")


def unpickle(name):
    return pickle.loads((FOLDER / f"{name}.pkl").read_bytes())


def assert_same_columns(found, expected):
    """Compare the columns that the release wrote. A later release may add others."""
    pd.testing.assert_frame_equal(
        found[list(expected)], expected, check_dtype=False, rtol=1e-5, atol=2e-6
    )


@pytest.mark.parametrize("pickled_again", [False, True])
@pytest.mark.parametrize("name", ANSWERS)
def test_a_pickle_answers_as_it_did(name, pickled_again):
    estimator = unpickle(name)
    if pickled_again:
        estimator = pickle.loads(pickle.dumps(estimator))
    assert type(estimator) is getattr(kdml, name)
    new = table_for(name)[0][1::12]
    for method, expected in ANSWERS[name].items():
        arguments = [] if method == "get_feature_names_out" else [new]
        found = getattr(estimator, method)(*arguments)
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9)
        else:
            assert found.tolist() == expected


@pytest.mark.parametrize("name", ANSWERS)
def test_a_pickle_has_every_parameter_of_today_and_fits_again(name):
    estimator = unpickle(name)
    assert estimator.get_params(deep=False).keys() == type(estimator)().get_params(False).keys()
    X, y = table_for(name)
    assert clone(estimator).fit(X[::2], y[::2]).n_features_in_ == X.shape[1]
    assert estimator.fit(X.iloc[::2, :4], y[::2]).n_features_in_ == 4


def test_a_pickled_classifier_shows_the_same_cases():
    model = unpickle("KDMLClassifier")
    new = table_for("KDMLClassifier")[0][1::12]
    assert_same_columns(model.similar(new, k=3), pd.read_csv(FOLDER / "KDMLClassifier_similar.csv"))
    numbers = ["row", "case", "column", "part", "alone", "usual", "pull"]
    expected = pd.read_csv(FOLDER / "KDMLClassifier_explain.csv", usecols=numbers)
    assert_same_columns(model.explain(new[:3]), expected)


@pytest.mark.parametrize("command", ["predict", "similar"])
@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_a_model_from_the_command_line_answers_as_it_did(form, command, tmp_path):
    words = [command, FOLDER / f"from_{form}.kdml", FOLDER / f"loans_new.{form}"]
    words += ["-o", tmp_path / "answers.csv"]
    if command == "similar":
        words += ["-k", "2"]
    assert main([str(word) for word in words]) == 0
    found = pd.read_csv(tmp_path / "answers.csv")
    expected = pd.read_csv(FOLDER / f"from_{form}_{command}.csv")
    assert set(expected) <= set(found)
    assert_same_columns(found, expected.drop(columns=["close", "apart"], errors="ignore"))
