"""What release 1.1 stored opens whole, and answers as it did.

The files in ``fixtures/release2`` were written by that release (commit a07622f), from every fourth
penguin. Never remake them.
"""

import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import kdml

FOLDER = Path(__file__).parents[1] / "fixtures" / "release2"
STORED = json.loads((FOLDER / "answers.json").read_text(encoding="utf-8"))
FILES = sorted(path.name for path in FOLDER.glob("*.*") if "names" in STORED.get(path.stem, ()))

BIRDS, _ = kdml.datasets.load("penguins")
DAYS = pd.to_timedelta(np.arange(len(BIRDS)) * 37 % 344 * 3, unit="D")
TABLES = {
    "numbers": BIRDS.select_dtypes("number").ffill(),
    "birds": BIRDS,
    "dated": BIRDS.assign(seen=pd.Timestamp("2020-01-01") + DAYS),
    "no mass": BIRDS.assign(seen=pd.Timestamp("2020-01-01") + DAYS).drop(columns="body_mass_g"),
}
FOR_ALL_ROWS = ("transform", "predict", "predict_proba")
# The only attributes that 2.0 dropped. Both were copies of parts that the answers still depend on.
RETIRED = dict.fromkeys([kdml.KDMLClassifier, kdml.KDMLRegressor], {"bandwidths_", "components_"})


def reopen(name):
    path = FOLDER / name
    return kdml.load(path) if path.suffix == ".kdml" else pickle.loads(path.read_bytes())


def assert_same(found, expected):
    if isinstance(expected, dict):  # the numbers of a table, to which a release may add columns
        found = found[expected["columns"]].astype(float)
        expected = np.array(expected["data"], dtype=float)
    if np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8)
    else:
        assert np.asarray(found).tolist() == expected


def assert_answers(estimator, stored):
    new = TABLES[stored["table"]][1::30]
    for method, expected in stored["answers"].items():
        assert_same(
            getattr(estimator, method)(new if method in FOR_ALL_ROWS else new[:3]), expected
        )


@pytest.mark.parametrize("name", FILES)
def test_a_stored_estimator_is_whole_and_answers_as_it_did(name):
    stored = STORED[Path(name).stem]
    estimator = reopen(name)
    for copy in (estimator, pickle.loads(pickle.dumps(estimator))):
        assert type(copy) is getattr(kdml, name.split(".")[0].split("_")[0])
        assert_answers(copy, stored)
        retired = RETIRED.get(type(copy), set())
        assert {each for each in stored["names"] if not hasattr(copy, each)} == retired
        for attribute, expected in stored["attributes"].items():
            if attribute not in retired:
                assert_same(getattr(copy, attribute), expected)


def test_a_pipeline_from_joblib_answers_as_it_did():
    assert_answers(joblib.load(FOLDER / "Pipeline.joblib"), STORED["Pipeline"])


def test_a_method_of_the_study_answers_as_it_did():
    pipeline, expected = reopen("study_method.pkl")
    assert pipeline.predict(BIRDS[1::30]).tolist() == expected


def test_a_pickled_metric_measures_as_it_did():
    rows = TABLES["numbers"].to_numpy()
    expected = STORED["get_metric"]["answers"]["rows 0 and 1"]
    assert reopen("get_metric.pkl")(rows[0], rows[1]) == pytest.approx(expected)


def test_unfitted_estimators_have_every_parameter_of_today():
    estimators = reopen("unfitted.pkl")
    assert len(estimators) == 8
    for name, estimator in estimators.items():
        assert type(estimator) is getattr(kdml, name)
        assert estimator.get_params(deep=False).keys() == type(estimator)().get_params(False).keys()
