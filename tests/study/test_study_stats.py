"""Splits and paired comparisons, against worked examples."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ttest_1samp
from sklearn.neighbors import KNeighborsClassifier

from kdml import datasets
from kdml.study import stats
from kdml.study.splits import Cell, cells, held_out_error, parse_protocol, split


def folds_of(errors, protocol="2-fold"):
    """Two repeats of two folds, from {(dataset, method): four errors}."""
    rows = [
        Cell(*key, protocol, *divmod(number, 2))._asdict() | {"error": error}
        for key, values in errors.items()
        for number, error in enumerate(values)
    ]
    return pd.DataFrame(rows)


def test_folds_partition_the_rows_and_ignore_the_method():
    y = datasets.load("glass")[1]
    tests = []
    for cell in cells(["glass"], ["a"], ["10-fold"]):
        train, test = split(cell, y)
        assert sorted([*train, *test]) == list(range(len(y)))
        assert_array_equal(test, split(cell._replace(method="b"), y)[1])
        assert set(test) != set(split(cell._replace(repeat=1), y)[1])
        tests += list(test)
    assert sorted(tests) == list(range(len(y)))


def test_a_hold_out_split_is_stratified():
    y = np.repeat([0, 1], [80, 20])
    assert np.bincount(y[split(Cell("", "", "70/30"), y)[1]]).tolist() == [24, 6]


def test_error_is_measured_on_rows_that_the_model_has_not_seen():
    assert held_out_error(KNeighborsClassifier(1), Cell("wine", "")) > 10


@pytest.mark.parametrize("protocol", ["1-fold", "ten", "100/0"])
def test_a_bad_protocol_is_refused(protocol):
    with pytest.raises(ValueError, match=protocol):
        parse_protocol(protocol)


def test_corrected_t_by_hand():
    # Mean 3 and variance 2.5 * (1/5 + 1/4); Student's 97.5% point at 4 degrees is 2.7764.
    found = stats.corrected_t([1, 2, 3, 4, 5], test_share=0.2)
    half = 2.7764 * np.sqrt(1.125)
    assert_allclose(found[:3], [3, 3 - half, 3 + half], atol=1e-3)
    assert found.p == pytest.approx(0.0474, abs=1e-4)


def test_without_overlap_it_is_the_plain_t_test():
    d = np.random.default_rng(0).normal(size=12)
    assert stats.corrected_t(d, 0).p == pytest.approx(ttest_1samp(d, 0).pvalue)


def test_equal_methods_do_not_differ():
    assert stats.corrected_t([0, 0, 0], 0.2) == (0, 0, 0, 1)


def test_summary_takes_the_sd_within_a_repeat():
    row = stats.summarise(folds_of({("t", "a"): [1, 3, 11, 13]})).iloc[0]
    assert_allclose([row["mean"], row["sd"]], [7, np.sqrt(2)])


def test_comparison_pairs_the_folds_in_any_order():
    a, b = np.array([11, 22, 33, 46]), np.array([10, 20, 30, 40])
    folds = folds_of({("t", "a"): a, ("t", "b"): b, ("u", "a"): a + 2, ("u", "b"): b})
    folds = folds.sample(frac=1, random_state=0)
    assert_allclose(
        stats.difference_by_table(folds, "a", "b").loc["t"], stats.corrected_t(a - b, 0.5)
    )
    # Each table has variance 14/3 * (1/4 + 1); Student's point at 3 + 3 degrees is 2.4469.
    mean = stats.mean_difference(folds, "a", "b")
    assert_allclose([mean.difference, mean.high - 4], [4, 2.4469 * np.sqrt(35 / 12)], atol=1e-3)


def test_comparison_refuses_what_is_not_paired():
    errors = {("t", "a"): [1, 2, 3, 4], ("t", "b"): [1, 2, 3, 5]}
    with pytest.raises(ValueError, match="same folds"):
        stats.difference_by_table(folds_of(errors).iloc[1:], "a", "b")
    with pytest.raises(ValueError, match="mix the protocols"):
        stats.difference_by_table(
            pd.concat([folds_of(errors), folds_of(errors, "5-fold")]), "a", "b"
        )
    with pytest.raises(ValueError, match="no folds of"):
        stats.difference_by_table(folds_of(errors), "a", "c")
