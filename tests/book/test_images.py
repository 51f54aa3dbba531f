"""The image sets."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from experiments import images


def test_deskewing_stands_a_slanted_stroke_upright_in_the_middle():
    slanted, upright = np.zeros((2, 11, 11))
    slanted[np.arange(1, 6), np.arange(2, 7)] = 1
    upright[3:8, 5] = 1
    assert_allclose(images.deskew(slanted), upright, atol=1e-12)


def test_each_person_gives_seven_training_faces_and_three_others():
    split = images.face_pixels(seed=3)
    assert_array_equal(np.bincount(split.y_train), [7] * 40)
    assert_array_equal(np.bincount(split.y_test), [3] * 40)
    assert len(np.unique(np.vstack([split.X_train, split.X_test]), axis=0)) == 400


def test_the_projection_does_not_see_test_rows():
    X, y = np.random.default_rng(0).normal(size=(30, 5)), np.zeros(30)
    near, far = (images.project(images.Split(X, y, X + shift, y), 2) for shift in (0, 100))
    assert_array_equal(near.X_train, far.X_train)
    assert_allclose(near.X_test, near.X_train)
