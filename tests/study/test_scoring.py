"""Scores other than the error, and the public vote."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from kdml import datasets, study

WINE = {"wine": datasets.load("wine")}


def compare(methods, scoring, tables=WINE):
    return study.compare(methods, tables, 3, 1, scoring=scoring, progress=False)


def by_scikit_learn(k, scoring):
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(k))
    cv = StratifiedKFold(3, shuffle=True, random_state=0)
    return cross_val_score(model, *WINE["wine"], cv=cv, scoring=scoring)


def test_recall_at_1_is_the_accuracy_of_the_nearest_training_row():
    folds = compare({"scaled": StandardScaler()}, "recall@1")
    assert list(folds) == ["dataset", "method", "repeat", "fold", "recall@1"]
    assert_allclose(folds["recall@1"], 100 * by_scikit_learn(1, "accuracy"))


@pytest.mark.parametrize(
    ("scoring", "column"),
    [("roc_auc_ovr", "roc_auc_ovr"), (make_scorer(f1_score, average="macro"), "score")],
)
def test_a_scorer_gives_scikit_learns_scores(scoring, column):
    folds = compare({"m": make_pipeline(StandardScaler(), study.KNN(1))}, scoring)
    assert_allclose(folds[column], by_scikit_learn(1, scoring))


def test_more_is_better_for_every_score_but_the_error():
    folds = compare({"raw": FunctionTransformer(), "scaled": StandardScaler()}, "map@r")
    assert study.ranks(folds)["method"].tolist() == ["scaled", "raw"]
    line = study.versus(folds, "raw").iloc[0]
    assert line["difference"] > 10
    assert (line["wins"], line["losses"]) == (3, 0)
    assert_allclose(study.summarise(folds)["mean"], folds.groupby("method")["map@r"].mean())


def test_stored_errors_do_not_stand_in_for_another_score():
    methods = {"Euclidean": study.methods()["Euclidean"], "nothing": FunctionTransformer()}
    tables = {"heart": datasets.load("heart")}
    folds = study.compare(methods, tables, 5, 1, scoring="recall@10", progress=False)
    assert folds["recall@10"].min() > 90
    assert (study.versus(folds, "Euclidean")["difference"] == 0).all()


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ("recall@0", "scoring should be"),
        ("MAP", "scoring should be"),
        (None, "scoring should be"),
        (f1_score, r"make_scorer\(f1_score\)"),
        ("map@r", "'guess' has no transform"),
    ],
)
def test_a_scoring_that_cannot_work_is_refused_before_any_fit(scoring, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare({"guess": DummyClassifier()}, scoring)


def test_the_vote_does_not_depend_on_the_order_of_the_rows():
    X = np.array([[0], [1], [-1], [1], [5]])
    y = np.array(["a", "b", "a", "b", "c"])
    for order in ([0, 1, 2, 3, 4], [4, 3, 1, 2, 0]):
        knn = clone(study.KNN(2)).fit(X[order], y[order])
        assert_allclose(knn.predict_proba([[0]]), [[2 / 3, 1 / 3, 0]])
        assert knn.predict([[0]]) == ["a"]
    with pytest.raises(ValueError, match="n_neighbors"):
        study.KNN(0).fit(X, y)
