"""The papers' estimators come back whole from `save`, and their files of format 2 stay readable."""

import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import NeighborhoodComponentsAnalysis

import kdml

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format2_papers"
BIRDS, SPECIES = kdml.datasets.load("penguins")
NUMBERS = BIRDS.select_dtypes("number").ffill()
ESTIMATORS = {
    "LMNN": (kdml.LMNN(init=np.eye(4)[:2], shrinkage=0.1), NUMBERS),
    "ITML": (kdml.ITML(random_state=0), NUMBERS),
    "MultiMetricLMNN": (kdml.MultiMetricLMNN(), NUMBERS),
    "EnergyClassifier": (kdml.EnergyClassifier(kdml.LMNN(n_neighbors=2)), NUMBERS),
    "DensityFeatures": (kdml.DensityFeatures("E", ["sex"], raw_weight=0.5), BIRDS),
    "KDML": (kdml.KDML(learner=kdml.LMNN(mu=0.4), max_rounds=1, random_state=0), BIRDS),
}


def fitted(name):
    estimator, X = ESTIMATORS[name]
    return clone(estimator).fit(X[::4], SPECIES[::4])


def answers(estimator):
    new = ESTIMATORS[type(estimator).__name__][1][1::30]
    return (getattr(estimator, "predict", None) or estimator.transform)(new)


def assert_same(found, expected):
    """Compare two objects through all their attributes."""
    if isinstance(expected, dict):
        assert found.keys() - {"file_info_"} == expected.keys()
        for name in expected:
            assert_same(found[name], expected[name])
    elif isinstance(expected, list):
        for ours, theirs in zip(found, expected, strict=True):
            assert_same(ours, theirs)
    elif hasattr(expected, "toarray"):
        np.testing.assert_array_equal(found.toarray(), expected.toarray())
    elif hasattr(expected, "__dict__"):
        assert type(found) is type(expected)
        assert_same(*(vars(each) | {"_kept": None} for each in (found, expected)))  # a cache
    else:
        np.testing.assert_array_equal(found, expected, strict=isinstance(expected, np.ndarray))


def test_every_public_estimator_can_be_saved():
    classes = [name for name in kdml.__all__ if hasattr(getattr(kdml, name), "fit")]
    assert set(classes) - {"KDMLClassifier", "KDMLRegressor"} == set(ESTIMATORS)
    assert all(hasattr(getattr(kdml, name), "save") for name in classes)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_comes_back_whole(name, tmp_path):
    estimator = fitted(name)
    estimator.save(tmp_path / "saved.kdml")
    loaded = kdml.load(tmp_path / "saved.kdml")
    assert_same(loaded, estimator)
    np.testing.assert_array_equal(answers(loaded), answers(estimator))
    assert loaded.file_info_ == {"format": 3, "kdml": kdml.__version__}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_file_of_format_2_answers_as_it_did(name):
    expected = json.loads((FIXTURES / "answers.json").read_text(encoding="utf-8"))[name]
    assert answers(kdml.load(FIXTURES / f"{name}.kdml")).ravel().tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    "labels", [[True, False], [-1, 1], ["a", "b"], pd.to_datetime(["2020-01-01", "2021-01-01"])]
)
def test_classes_keep_their_type(labels, tmp_path):
    y = pd.Series(labels).iloc[np.arange(20) // 10]
    estimator = kdml.EnergyClassifier().fit(np.linspace(0, 1, 20)[:, None], y)
    estimator.save(tmp_path / "saved.kdml")
    assert_same(kdml.load(tmp_path / "saved.kdml").classes_, estimator.classes_)


def test_a_metric_from_triplets_is_saved_without_its_callback(tmp_path):
    estimator = kdml.LMNN(callback=lambda L, n_iter: None)
    estimator.fit_triplets([[0, 0], [0, 5], [1, 0], [1, 5]], [[0, 1, 2], [3, 2, 1]])
    estimator.save(tmp_path / "saved.kdml")
    loaded = kdml.load(tmp_path / "saved.kdml")
    assert loaded.callback is None
    np.testing.assert_array_equal(loaded.components_, estimator.components_)


def test_a_refused_or_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "saved.kdml"
    path.write_text("last year's")
    with pytest.raises(NotFittedError):
        kdml.LMNN().save(path)
    foreign = kdml.KDML(learner=NeighborhoodComponentsAnalysis(max_iter=2), max_rounds=0)
    with pytest.raises(ValueError, match="not a NeighborhoodComponentsAnalysis"):
        foreign.fit(BIRDS[::8], SPECIES[::8]).save(path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        fitted("ITML").save(path)
    assert path.read_text() == "last year's" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "old, new",
    [
        ('"type": "LMNN"', '"type": "os.system"'),
        ('"content": "model.problem.y"', '"content": "model.problem.targets.indices"'),
        ('"content": "model.lmnn.components"', '"content": "model.problem.count"'),
    ],
)
def test_parts_that_do_not_fit_together_are_refused(old, new, tmp_path):
    with (
        zipfile.ZipFile(FIXTURES / "EnergyClassifier.kdml") as whole,
        zipfile.ZipFile(tmp_path / "edited.kdml", "w") as edited,
    ):
        assert old.encode() in whole.read("kdml.json")
        for name in whole.namelist():
            edited.writestr(name, whole.read(name).replace(old.encode(), new.encode()))
    with pytest.raises(ValueError, match="damaged"):
        kdml.load(tmp_path / "edited.kdml")
