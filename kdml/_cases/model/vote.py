"""`Vote`: from distances to the cases' weights, and from those to an answer (the guide).

A case at squared distance s votes with weight (1 + 2 s / tail)^-tail: a Gaussian when `tail` is
large, a power of the distance when it is small. Equally far cases get equal weights, so the vote
has no k-th place to tie for. n cases never prove that a chance is 0, so one more vote in n is
spread over them all.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from kdml._cases.model.casebook import Casebook
from kdml._cases.model.wild import within
from kdml._core.threads import pieces, threads
from kdml.paper.metric import distance_blocks, distance_factors
from kdml.paper.ties import TIE, majority_vote

MAX_TAIL = 32  # nearly a Gaussian already, and its weights do not underflow
_MIN_LOG_WEIGHT = -60  # smaller weights change nothing, and denormal numbers are slow
_BLOCK_ROWS = 1024  # a thread takes this many rows against so many cases at a time
_BLOCK_CASES = 2048
_THIN_ROWS = 4
_TILE_PAIRS = 2**17  # a tile then stays in the processor's cache
_DENSE_CLASSES = 16  # the indicators of more classes are kept sparse
_PAIR_WORK = 50  # a pair's kernel costs as much as this many multiplications


@dataclass(frozen=True)
class Vote:
    """How much each case counts toward an answer.

    Attributes
    ----------
    tail : float
        How fast a vote fades with distance.
    class_weight : ndarray of shape (n_classes,), or None for amounts
        What the votes of each class's cases are multiplied by.
    amount_range : (float, float)
        A case whose amount lies outside it is wild, and has no vote.
    """

    tail: float
    class_weight: np.ndarray | None = None
    amount_range: tuple[float, float] = (-np.inf, np.inf)

    def weights(self, D2: np.ndarray, casebook: Casebook) -> np.ndarray:
        """Return each case's share of the vote, from squared distances (n_rows, n_cases).

        A case at an infinite distance is left out altogether.
        """
        W = _relative_kernel(D2, self.tail)
        W += W.sum(axis=1, keepdims=True) / len(casebook) ** 2
        W *= self.case_weights(casebook.outcomes)
        W[np.isinf(D2)] = 0
        W /= W.sum(axis=1, keepdims=True)
        return W

    def answers(self, vectors: np.ndarray, casebook: Casebook) -> np.ndarray:
        """Return `weights` times the casebook's outcome matrix, without forming the weights."""
        if casebook.classes is not None:
            return self.shares(vectors, casebook.vectors, casebook.outcomes)
        residuals = casebook.outcome_matrix[:, 0]
        return self.moments(vectors, casebook.vectors, casebook.outcomes, residuals)[0][:, None]

    def least_amount(self, amounts: np.ndarray) -> float:
        """Return where adjustments stop: at 0 if none of these `amounts` that votes is negative."""
        return -np.inf if within(amounts[amounts < 0], self.amount_range).any() else 0.0

    def shares(self, vectors: np.ndarray, cases: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return each class's share of the vote, with shape (n_rows, n_classes).

        Parameters
        ----------
        vectors : ndarray of shape (n_rows, n_dimensions)
        cases : ndarray of shape (n_cases, n_dimensions)
        codes : ndarray of shape (n_cases,)
        """
        assert self.class_weight is not None
        n_cases = len(codes)
        n_classes = len(self.class_weight)
        if n_classes <= _DENSE_CLASSES:
            Y = np.eye(n_classes).take(codes, axis=0)
        else:
            entries = (np.ones(n_cases), codes, np.arange(n_cases + 1))
            Y = sparse.csr_array(entries, (n_cases, n_classes))
        sums = kernel_sums(vectors, cases, Y, self.tail)
        sizes = np.bincount(codes, minlength=n_classes)
        sums += sums.sum(axis=1, keepdims=True) * (sizes / n_cases**2)
        sums *= self.class_weight
        return sums / sums.sum(axis=1, keepdims=True)

    def moments(
        self, vectors: np.ndarray, cases: np.ndarray, amounts: np.ndarray, residuals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted mean and standard deviation (n_rows,) of the cases' residuals.

        Parameters
        ----------
        vectors : ndarray of shape (n_rows, n_dimensions)
        cases : ndarray of shape (n_cases, n_dimensions)
        amounts, residuals : ndarrays of shape (n_cases,)
        """
        votes = self.case_weights(amounts)
        centre = np.average(residuals, weights=votes)
        centred = votes * (residuals - centre)
        unit = np.abs(centred).max() or 1.0  # so that the squares neither overflow nor cancel
        Y = np.c_[np.ones(len(votes)), votes, centred / unit, np.square(centred / unit)]
        sums = kernel_sums(vectors, cases, Y, self.tail)
        sums += sums[:, :1] * (Y.sum(axis=0) / len(Y) ** 2)
        _, total, first, second = sums.T
        mean = first / total
        return centre + unit * mean, unit * np.sqrt(np.maximum(second / total - mean**2, 0))

    def case_weights(self, outcomes: np.ndarray) -> np.ndarray:
        """Return what each case's vote is multiplied by: its class's weight, or 0 if it is wild."""
        if self.class_weight is not None:
            return self.class_weight[outcomes]
        return within(outcomes, self.amount_range).astype(float)


def kernel_sums(
    A: np.ndarray, B: np.ndarray, Y: np.ndarray | sparse.csr_array, tail: float
) -> np.ndarray:
    """Return the sum over all cases j of kernel(|A_i - B_j|^2) Y_j, up to a factor in each row.

    No case is skipped. The pairs are cut into blocks, which are shared among the threads.

    Parameters
    ----------
    A : ndarray of shape (n_rows, n_dimensions)
    B : ndarray of shape (n_cases, n_dimensions)
    Y : array of shape (n_cases, k)
    """
    if tail != int(tail) or tail > MAX_TAIL:  # only models of release 1.0 have such a tail
        blocks = [_relative_kernel(D2, tail) @ Y for _, D2 in distance_blocks(A, B)]
        return np.concatenate(blocks)

    def sums_of(block: tuple[slice, slice]) -> np.ndarray:
        rows, cases = block
        return _tiled_sums(A[rows], B[cases], Y[cases], int(tail))

    blocks = list(product(pieces(0, len(A), _BLOCK_ROWS), pieces(0, len(B), _BLOCK_CASES)))
    sums = np.zeros((len(A), Y.shape[1]))
    with threads(work=len(A) * len(B) * (A.shape[1] + _PAIR_WORK)) as map_:
        for (rows, _), part in zip(blocks, map_(sums_of, blocks), strict=True):
            sums[rows] += part
    return sums


def _tiled_sums(
    A: np.ndarray, B: np.ndarray, Y: np.ndarray | sparse.csr_array, tail: int
) -> np.ndarray:
    """Do as `kernel_sums` does, on one thread and a tile of cases at a time."""
    # The kernel is U^-tail, where U = 1 + 2 D2 / tail is one product.
    right, left = distance_factors(A, B)
    right[:, -2] += tail / 2  # to A's norms
    right = np.ascontiguousarray(right.T * (2 / tail))
    sums = np.zeros((Y.shape[1], len(A)))
    for cases in pieces(0, len(B), _TILE_PAIRS // len(A)):
        U = left[cases] @ right
        sums += _product(Y[cases].T, _power(np.reciprocal(U, out=U), tail))
    return sums.T


def _product(Y: np.ndarray | sparse.csc_array, W: np.ndarray) -> np.ndarray:
    """Return Y @ W. BLAS is twice as quick if a thin Y is taken a row at a time."""
    if Y.shape[0] > _THIN_ROWS:
        return Y @ W
    return np.array([row @ W for row in np.ascontiguousarray(Y)])


def _power(X: np.ndarray, exponent: int) -> np.ndarray:
    """Return X to a whole power by repeated squaring, which may overwrite X."""
    while exponent % 2 == 0:
        X *= X
        exponent //= 2
    if exponent > 1:
        X *= _power(X * X, exponent // 2)
    return X


def _relative_kernel(D2: np.ndarray, tail: float) -> np.ndarray:
    """Return the kernel over each row's largest, so that no row underflows."""
    W = np.log(D2 + tail / 2)
    W -= W.min(axis=1, keepdims=True)
    W *= -tail
    np.maximum(W, _MIN_LOG_WEIGHT, out=W)
    return np.exp(W, out=W)


def winners(shares: np.ndarray, vectors: np.ndarray, casebook: Casebook) -> np.ndarray:
    """Return the code of each row's winning class. A draw goes to the class with nearer cases.

    Parameters
    ----------
    shares : ndarray of shape (n_rows, n_classes)
        What `Vote.answers` gave for `vectors`.
    vectors : ndarray of shape (n_rows, n_dimensions)
    casebook : Casebook
    """
    winner = shares.argmax(axis=1)
    is_leading = shares >= shares.max(axis=1, keepdims=True) - TIE
    draws = np.flatnonzero(is_leading.sum(axis=1) > 1)
    if len(draws):
        for rows, D2 in distance_blocks(vectors[draws], casebook.vectors):
            drawn = draws[rows]
            D2[~is_leading[drawn][:, casebook.outcomes]] = np.inf
            winner[drawn] = majority_vote(D2, casebook.outcomes, 1)
    return winner
