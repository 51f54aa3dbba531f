"""The paper's experiments are the ones that the notebooks describe."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from experiments import ablation, circles, results, table2
from kdml import datasets
from kdml.study import protocol as paper
from kdml.study.splits import Cell


def test_table2_has_each_printed_cell_under_both_protocols():
    printed = results.read_printed("kdml_table2")
    ours = results.read_table("table2")
    assert list(ours) == ["protocol", "dataset", "method", "mean", "sd"]
    expected = {(p, *c) for p in ("10-fold", "5-fold") for c in printed.to_numpy()[:, :2]}
    assert len(expected) == 98
    assert set(map(tuple, ours.to_numpy()[:, :3])) >= expected
    assert len(table2.GRID.read()) == (49 + 21) * 3 * 5 + 49 * 10


def test_no_default_reaches_the_papers_method():
    model = paper.kdml("E")
    assert (model.kind, model.ranks, model.raw_weight) == ("E", False, 0)
    assert (model.learner.penalty, model.learner.mu, model.learner.n_neighbors) == (0, 0.5, 3)


@pytest.mark.parametrize("model", [paper.model, ablation.model])
def test_an_unknown_method_is_named(model):
    with pytest.raises(ValueError, match="'KDML_Q'.*Choose from"):
        model("KDML_Q")


def test_a_solver_cut_short_is_recorded_and_other_warnings_pass():
    class Noisy(DummyClassifier):
        def fit(self, X, y):
            warnings.warn("something else", stacklevel=1)
            return super().fit(X, y)

    cell = Cell("wine", "ITML")
    assert table2.score(paper.model("ITML").set_params(itml__max_iter=1), cell)["unconverged"]
    with pytest.warns(UserWarning, match="something else"):
        assert table2.score(Noisy(), cell) == pytest.approx(
            {"error": 100 * 22 / 36, "unconverged": 0}
        )


def test_the_ablation_reuses_folds_only_where_no_column_is_numerical():
    counts = {
        name: datasets.load(name)[0].select_dtypes("number").shape[1] for name in paper.TABLES
    }
    assert set(ablation.CATEGORICAL) == {name for name, count in counts.items() if not count}
    sizes = (
        ablation.read().query("method != @ablation.BORROWED").groupby(["dataset", "method"]).size()
    )
    assert sizes.tolist() == [15] * 7 * len(paper.BOTH_READINGS + ablation.METHODS)


@pytest.mark.parametrize("method", paper.HELD_OUT)
def test_the_two_readings_are_one_fit_without_numerical_columns(method):
    cell = Cell("hayes_roth", method)
    assert table2.twin(cell).method in paper.TRAINING
    assert table2.compute(cell) == table2.compute(table2.twin(cell))


def test_circle_errors_equal_scikit_learns():
    X, y, X_test, y_test = circles.draw("scattered", 0)
    assert_allclose(np.linalg.norm(X_test, axis=1), 1 + 0.05 * y_test)
    knn = KNeighborsClassifier(3).fit(X, y)
    right = knn.score(X_test, y_test), cross_val_score(knn, X, y, cv=LeaveOneOut()).mean()
    assert_allclose(circles.errors(X, y, X_test, y_test), 100 * (1 - np.array(right)))


def test_a_round_refitted_is_the_model_that_algorithm_1_returns():
    sample = circles.draw("interleaved", 0)
    model = circles.learn("KDML_P", sample, 0)
    again = circles.refit("P", model.bandwidths_, sample)
    assert_allclose(again[-1].objective_, model.learner_.objective_, rtol=0.011)
