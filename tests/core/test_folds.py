"""Stratified folds, with groups and without."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import StratifiedKFold

from kdml._core.folds import make_folds, queued_folds

y = np.arange(90) % 3


def test_the_folds_are_those_of_scikit_learn():
    labels = np.random.default_rng(0).choice(list("cab"), 53)
    theirs = StratifiedKFold(4, shuffle=True, random_state=7).split(labels, labels)
    for fold, (train, test) in zip(
        make_folds(labels, 4, np.random.RandomState(7)), theirs, strict=True
    ):
        assert_array_equal(fold.train, train)
        assert_array_equal(fold.held_out, test)


@pytest.mark.parametrize("split", [queued_folds, lambda y, *others: make_folds(y, 5, *others)])
def test_a_group_stays_in_one_fold(split):
    groups = np.arange(90) % 30
    folds = split(y, np.random.RandomState(0), groups)
    assert_array_equal(np.sort(np.concatenate([held for held, _ in folds])), np.arange(90))
    for held, train in folds:
        assert_array_equal(np.sort(np.r_[held, train]), np.arange(90))
        assert not set(groups[held]) & set(groups[train])
        assert np.bincount(y[held]).tolist() == [6, 6, 6]


def test_a_queue_begins_with_one_row_of_each_group():
    groups = np.arange(90) // 3
    for _, train in queued_folds(y, np.random.RandomState(0), groups):
        assert len(set(groups[train[:24]])) == 24


def test_folds_part_the_rows_and_queue_rare_classes_early():
    codes = np.r_[np.zeros(980, int), np.ones(19, int), 2]
    folds = queued_folds(codes, np.random.RandomState(0))
    for held, train in folds:
        assert_array_equal(np.sort(np.r_[held, train]), np.arange(1000))
        assert (codes[train[:40]] == 1).sum() >= 3  # its share of 40 rows is under 1
    assert_array_equal(np.sort(np.concatenate([held for held, _ in folds])), np.arange(1000))


def test_the_folds_ignore_the_names_of_the_labels():
    folds, renamed = (queued_folds(codes, np.random.RandomState(0)) for codes in (y, 2 - y))
    for a, b in zip(folds, renamed, strict=True):
        assert_array_equal(np.concatenate(a), np.concatenate(b))
