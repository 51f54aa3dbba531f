"""`FoldModel`: a whole model made from one fold's training rows, and tried on its held-out rows."""

from typing import NamedTuple

import numpy as np

from kdml._cases.learning.basis import ColumnBasis, Kind
from kdml._cases.learning.descent import BATCH_ROWS, Descent, Model
from kdml._cases.learning.features import fold_features
from kdml._cases.learning.relevance import apply_map, normalise, relevance_maps, squared_distances
from kdml._cases.learning.targets import Amounts, Target
from kdml._cases.learning.vote_fit import Trial, binned, squared_distance_blocks, voting_blocks
from kdml._cases.model.calibrating import Placed
from kdml._cases.model.curves import Knots
from kdml._core.folds import Fold
from kdml._core.linalg import principal_axes

_MAX_CELLS = 2**25  # 128 MB of training features
_MAX_SCORE_CELLS = 2**23  # of those, how many the linear score is fitted to
_MAX_SCORE_ROWS = 20_000
_N_DIRECTIONS = 32
_N_SCORES = 16
_TRIAL_ROWS = 400


class Recipe(NamedTuple):
    """The ingredients of the distance. The book's ablation leaves some out."""

    kinds: tuple[Kind, ...] = tuple(Kind)
    score: bool = True
    relevance: bool = True
    descent: bool = True


class FoldModel:
    """The stages of one fold, in the order in which `learning.py` calls them.

    Parameters
    ----------
    table : ndarray of shape (n_rows, n_columns)
        All the encoded rows.
    strata : ndarray of shape (n_rows,)
    fold : Fold
        Its rows are queued, so that the first few of them are always a fair sample.
    """

    model: Model

    def __init__(
        self,
        table: np.ndarray,
        strata: np.ndarray,
        fold: Fold,
        bases: list[ColumnBasis],
        knots: Knots,
        recipe: Recipe,
    ) -> None:
        self.held_out = fold.held_out
        self._table = table
        self._recipe = recipe
        self._features = fold_features(
            bases, knots, table[fold.train], strata[fold.train], _MAX_CELLS, recipe.kinds
        )
        self._X = self._features.train
        self.train = fold.train[: len(self._X)]
        # Rare classes come early in the queue. These weights give each class its share again.
        held = strata[self.held_out]
        self.weights = np.bincount(strata)[held] / np.bincount(held)[held]
        self.weights /= self.weights.mean()

    def fit_score(self, target: Target, groups: np.ndarray | None = None) -> np.ndarray:
        """Return the linear score's coefficients (n_features, n_scores).

        With `groups`, a code for each row of the table, it is fitted to one row of each.
        """
        features = self._features
        linear = features.is_linear
        n_rows = min(_MAX_SCORE_ROWS, _MAX_SCORE_CELLS // max(linear.sum(), 1))
        if groups is not None:  # those rows lead the queue
            n_rows = min(n_rows, len(np.unique(groups[self.train])))
        X = self._X[:n_rows, linear]
        groupings = [features.kinds[linear], features.curves.feature_columns[linear]]
        fitted = target.score(X, self.train[:n_rows], groupings)
        if fitted.shape[1] > _N_SCORES:
            fitted = fitted @ principal_axes(X @ fitted, _N_SCORES)[1]
        score = np.zeros((len(linear), fitted.shape[1]), np.float32)
        score[linear] = fitted * self._recipe.score
        return score

    def trend_answers(self, target: Amounts, score: np.ndarray) -> np.ndarray:
        """Return the held-out rows' answers if all the training rows voted equally."""
        g_held = self._exact_features(self.held_out) @ score[:, 0]
        voters = slice(BATCH_ROWS)
        g_voters = self._X[voters] @ score[:, 0]
        return target.offers(self.held_out, g_held, self.train[voters], g_voters).mean(axis=1)

    def propose(self, target: Target, score: np.ndarray, n_rows: int) -> Trial:
        """Learn the candidate distances on `n_rows` rows, and measure held-out rows by each."""
        X = self._X[:n_rows]
        held = self.held_out[:_TRIAL_ROWS]
        voters = self.train[:BATCH_ROWS]
        A = self._exact_features(held)
        B = self._exact_features(voters)
        self._sample = np.r_[A, B]

        responses = [target.response(self.train[:n_rows])]
        self._trend = np.zeros(len(score), np.float32)
        if isinstance(target, Amounts):  # cases should be alike in what the trend misses, too
            self._trend = score[:, 0]
            responses.append(responses[0] - X @ score)
        self._candidates = [normalise(self._sample, np.ones(len(score), np.float32))]
        for Y in responses if self._recipe.relevance else []:
            self._candidates += relevance_maps(X, Y)
        self._candidates.append(normalise(X, score))

        D2 = [squared_distances(apply_map(A, L), apply_map(B, L)) for L in self._candidates]
        offers = target.offers(held, A @ self._trend, voters, B @ self._trend)
        return Trial(held, np.ones(len(held)), np.array(D2), offers)

    def blend(
        self, target: Target, mix: np.ndarray, tail: float, seed: int, groups: np.ndarray | None
    ) -> None:
        """Start the descent from the candidates' squared distances, weighted by `mix`."""
        *maps, score = (L * float(w) ** 0.5 for L, w in zip(self._candidates, mix, strict=True))
        weights = np.sqrt(sum(np.square(L) for L in maps if L.ndim == 1))
        directions = np.hstack([score[:, :0], *(L for L in maps if L.ndim == 2)])
        # Keep the axes along which the blend spreads the rows most.
        Z = np.c_[self._sample * weights, self._sample @ directions]
        _, axes = principal_axes(Z - Z.mean(axis=0), _N_DIRECTIONS)
        L = weights[:, None] * axes[: len(weights)] + directions @ axes[len(weights) :]

        columns = self._features.curves.feature_columns
        start = Model(L, self._trend)
        random = np.random.default_rng(seed)
        self.descent = Descent(
            self._X, self.train, columns, start, score, target, tail, random, groups
        )
        self.model = self.descent.model()

    def curves(self, model: Model) -> np.ndarray:
        """Return a model's vector and then its trend at each node: (n_nodes, n_dimensions + 1)."""
        return self._features.curves.mapped(np.c_[model.L, model.trend])

    def place(self, model: Model, row_sets: list[np.ndarray], dtype: type = float) -> list[Placed]:
        """Return each set of the table's rows under a model."""
        curves = self.curves(model)
        knots = self._features.curves.knots
        values: list[np.ndarray] = [
            knots.look_up(self._table[rows], curves).astype(dtype) for rows in row_sets
        ]
        return [Placed(r, v[:, :-1], v[:, -1]) for r, v in zip(row_sets, values, strict=True)]

    def held_out_loss(self, model: Model, target: Target, tail: float, voters: np.ndarray) -> float:
        """Return the held-out rows' summed loss when `voters` vote."""
        held, others = self.place(model, [self.held_out, voters], np.float32)
        loss = 0.0
        for rows, W, _ in voting_blocks(held.vectors, others.vectors, tail):
            offers = target.offers(held.rows[rows], held.g[rows], voters, others.g)
            losses, _ = target.loss(held.rows[rows], np.einsum("ij,ij->i", W, offers))
            loss += float(self.weights[rows] @ losses)
        return loss

    def trial(self, target: Target, voters: np.ndarray) -> Trial:
        """Return the vote of `voters` on the first held-out rows, in bins of distance."""
        held, others = self.place(self.model, [self.held_out[:_TRIAL_ROWS], voters], np.float32)
        blocks = []
        for rows, D2 in squared_distance_blocks(held.vectors, others.vectors):
            offers = target.offers(held.rows[rows], held.g[rows], voters, others.g)
            blocks.append(binned(Trial(held.rows[rows], self.weights[rows], D2[None], offers)))
        rows_, weights, D2s, offers_, n_voters = zip(*blocks, strict=True)
        return Trial(
            np.concatenate(rows_),
            np.concatenate(weights),
            np.concatenate(D2s, axis=1),
            np.concatenate(offers_),
            np.concatenate(n_voters),
        )

    def _exact_features(self, rows: np.ndarray) -> np.ndarray:
        """Return rows' features as a prediction would compute them."""
        return self._features.curves.features(self._table[rows]).astype(np.float32)
