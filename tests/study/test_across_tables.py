"""Comparisons whose unit is the table: the last line of `versus`, and ranks."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ttest_rel

from kdml import study
from kdml.study import stats


def folds_of(means):
    """Two folds that lie a little to each side of the means, which have a row for each table."""
    rows = [
        (f"table {table}", "abcdefgh"[method], 0, fold, mean + (fold - 0.5) * 0.01 * method)
        for (table, method), mean in np.ndenumerate(means)
        for fold in range(2)
    ]
    return pd.DataFrame(rows, columns=["dataset", "method", "repeat", "fold", "error"])


def test_all_tables_is_a_t_test_of_the_tables_however_steady_their_folds():
    means = np.array([[20, 12], [30, 33], [10, 9], [25, 25], [40, 36]])
    lines = study.versus(folds_of(means), "a")
    expected = ttest_rel(means[:, 1], means[:, 0])
    assert lines["p"][0] < 0.01
    assert expected.pvalue > 0.2
    last = lines.iloc[-1]
    assert last["dataset"] == "all tables"
    found = last[["difference", "low", "high", "p"]].astype(float)
    assert_allclose(found, [-2, *expected.confidence_interval(), expected.pvalue])
    assert_allclose(stats.across_tables(folds_of(means), "b", "a"), found)
    assert (last["wins"], last["losses"]) == (3, 1)


def test_ranks_by_hand_and_demsars_critical_difference():
    # Demšar (2006) finds 1.25 for four methods on 14 tables.
    means = np.array([[4, 1, 2, 3]] * 7 + [[5, 2, 2, 3]] * 7)
    ranked = study.ranks(folds_of(means))
    assert ranked["method"].tolist() == ["b", "c", "d", "a"]
    assert_allclose(ranked["rank"], [1.25, 1.75, 3, 4])
    assert_allclose(ranked["mean"], [1.5, 2, 3, 4.5])
    assert_allclose(ranked["critical_difference"], 1.25, atol=0.005)
    assert ranked["level_with"].tolist() == [["c"], ["b", "d"], ["c", "a"], ["d"]]

    figure = study.plot(ranked)
    (bars,) = figure.axes[0].child_axes
    joined = [segment[:, 1].round().tolist() for segment in bars.collections[0].get_segments()]
    assert joined == [[0, 1], [1, 2], [2, 3]]
    plt.close(figure)


def test_many_tables_are_drawn_as_ranks():
    figure = study.plot(folds_of(np.array([[2, 1]] * 20)))
    (ax,) = figure.axes
    assert_allclose(ax.lines[0].get_xdata(), [1, 2])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "a"]
    plt.close(figure)


def test_ranks_need_every_method_on_every_table():
    with pytest.raises(ValueError, match="'b' has no score on the table 'table 2'"):
        study.ranks(folds_of(np.ones((3, 2)))[:-2])
    with pytest.raises(ValueError, match="two methods or more"):
        study.ranks(folds_of(np.ones((3, 1))))
