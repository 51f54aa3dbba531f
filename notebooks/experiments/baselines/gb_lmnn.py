"""Gradient-boosted LMNN (Kedem, Tyree, Weinberger, Sha and Lanckriet, 2012; chapter 5)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.validation import check_is_fitted, validate_data

from experiments.baselines.pairwise import (
    choose_anchors,
    margin_loss,
    pull_back,
    squared_distances,
)
from kdml import LMNN
from kdml._table import encode_labels
from kdml.paper.targets import target_weights

_TARGETS = 3  # as in Table 2
_FIRST_STEP = 0.005
_MAX_HALVINGS = 12  # a tree that no step this short can use is left out


class BoostedLMNN(TransformerMixin, BaseEstimator):
    """LMNN's map plus a sum of regression trees, each fitted to the loss's downhill direction.

    Each tree sees the loss of `max_anchors` rows, drawn afresh. Its step starts at twice the
    last one, and is halved until that loss falls. ``losses_`` has the loss before each tree.
    """

    def __init__(
        self,
        n_trees: int = 40,
        max_depth: int = 4,
        max_anchors: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.n_trees = n_trees
        self.max_depth = max_depth
        self.max_anchors = max_anchors
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows = validate_data(self, X, dtype=np.float64)
        _, codes = encode_labels(y)
        rng = np.random.default_rng(self.random_state)
        eta = target_weights(rows, codes, _TARGETS)
        linear = LMNN(_TARGETS, penalty=0).fit(rows, codes)
        Z = linear.transform(rows)
        Z -= Z.mean(axis=0)

        trees = []
        losses = []
        step = _FIRST_STEP
        for _ in range(self.n_trees):
            anchors = choose_anchors(len(rows), self.max_anchors, rng)
            before, W = margin_loss(squared_distances(Z, anchors), anchors, codes, eta)
            losses.append(before)
            tree = DecisionTreeRegressor(max_depth=self.max_depth, random_state=self.random_state)
            tree.fit(rows, -pull_back(W, Z, anchors))
            direction = tree.predict(rows).reshape(Z.shape)
            for trial in 2 * step / 2.0 ** np.arange(_MAX_HALVINGS):
                moved = Z + trial * direction
                after, _ = margin_loss(squared_distances(moved, anchors), anchors, codes, eta)
                if after < before:
                    Z = moved
                    step = trial
                    trees.append((step, tree))
                    break

        self.linear_ = linear
        self.trees_ = trees
        self.losses_ = losses
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        Z = self.linear_.transform(rows)
        return Z + sum(step * tree.predict(rows).reshape(Z.shape) for step, tree in self.trees_)
