"""The savings on tables with hundreds of features change neither the optimum nor the search."""

import numpy as np
import pytest

from kdml import KDML, LMNN
from kdml._solver import wide
from kdml.paper import knn_predict


@pytest.mark.parametrize("first_height", [4, 16])
def test_a_short_map_reaches_the_optimum_of_a_square_one(first_height, monkeypatch):
    rng = np.random.default_rng(0)
    y = np.arange(150) % 5
    X = rng.normal(size=(150, 60)) + rng.normal(size=(5, 60))[y] / 3
    square = LMNN(penalty=5).fit(X, y)

    monkeypatch.setattr(wide, "_MIN_DIRECTIONS", 50)
    monkeypatch.setattr(wide, "_FIRST_HEIGHT", first_height)
    heights = []

    def count_rows(L, _):
        heights.append(np.count_nonzero(L.reshape(60, 60).any(axis=1)))

    short = LMNN(penalty=5, callback=count_rows).fit(X, y)
    assert heights[0] == first_height < heights[-1]
    assert short.components_.shape == (60, 60)
    assert short.gap_ <= 0.01
    assert short.objective_ == pytest.approx(square.objective_, rel=0.01)


def test_among_ninety_columns_the_search_finds_the_two_that_need_narrow_kernels():
    X = np.random.default_rng(0).random((900, 90))
    y = np.sin(6 * np.pi * X[:, 0]) + np.sin(8 * np.pi * X[:, 1]) > 0
    model = KDML(max_rounds=3, random_state=0).fit(X[:500], y[:500])
    assert set(np.argsort(model.bandwidths_)[:2]) == {0, 1}

    def error(fitted):
        Z = fitted.transform(X)
        return np.mean(knn_predict(Z[:500], y[:500].astype(int), Z[500:], 3) != y[500:])

    assert error(model) < error(KDML(max_rounds=0).fit(X[:500], y[:500])) / 2
