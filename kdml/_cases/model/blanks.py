"""Conformal thresholds for rows with blanks (``docs/explanations.md``).

A row that lacks a column which matters is harder than most of the rows that `fit` scored. So we
blank the same columns in a sample of the cases, let the other cases answer those, and score them.
If the usual threshold holds too few of these scores, the row gets theirs. A level that the model
has not seen says as little as a blank, and is treated in the same way.
"""

import numpy as np

from kdml._cases.model.calibrating import Placed, answer_as_new
from kdml._cases.model.conformal import MIN_SCORES, Calibration, least_bound
from kdml._cases.model.fitted import Fitted
from kdml._cases.model.outcomes import strata_of
from kdml._cases.model.repeats import find_repeats
from kdml._core.sampling import stratified_sample
from kdml._table import UNSEEN

_MAX_VOTERS = 3000
_MAX_ASKED = 400  # shared among the classes
_ENOUGH_ASKED = 60  # if so many cases really have the blanks, no others are given them
_N_LEADING = 4  # columns whose blanks are copied exactly
_NO_WEIGHT = 2.0**-14  # blanks with less of the columns' whole weight change no answer
_TOO_MANY_MISSES = 1.3  # times as many as the coverage allows; fewer could be the sample's luck
_KNOWN = 0.0  # in a pattern of blanks; the other entries are NaN and UNSEEN


def thresholds_by_row(fitted: Fitted, table: np.ndarray, coverage: float) -> np.ndarray:
    """Return the conformal thresholds of encoded rows: (n_rows, n_classes), or (n_rows, 1)."""
    calibration = fitted.calibration
    assert calibration is not None
    classes = fitted.casebook.classes
    usual = calibration.thresholds(coverage, 1 if classes is None else len(classes))
    thresholds = np.tile(usual, (len(table), 1))
    is_blank = np.isnan(table) | (fitted.space.schema.categorical & (table == UNSEEN))
    rows = np.flatnonzero(is_blank.any(axis=1))
    if len(rows) and calibration.classes is not None:
        memo = fitted.casebook.memo
        if "blanks" not in memo:
            memo["blanks"] = _Trials(fitted, calibration)
        patterns = memo["blanks"].simplified(np.where(is_blank[rows], table[rows], _KNOWN))
        for row, pattern in zip(rows, patterns, strict=True):
            thresholds[row] = memo["blanks"].thresholds(pattern, usual, coverage)
    return thresholds


class _Trials:
    """A sample of a model's cases, on which each pattern of blanks is tried once."""

    def __init__(self, fitted: Fitted, calibration: Calibration) -> None:
        self._space = fitted.space
        self._vote = fitted.vote
        self._calibration = calibration
        self._found: dict[tuple[bytes, float], np.ndarray] = {}

        casebook = fitted.without_wild_cases().casebook
        random = np.random.RandomState(0)
        rows = stratified_sample(strata_of(casebook.outcomes), _MAX_VOTERS, random)
        self._cases = cases = casebook.take(random.permutation(rows))
        categorical = self._space.schema.categorical
        groups = find_repeats(cases.table, categorical, cases.labels, cases.outcomes).groups
        self._groups = np.arange(len(cases)) if groups is None else groups
        self._voters = Placed(np.arange(len(cases)), *self._space.place(cases.table))
        self._weights = self._column_weights(cases.table[:_MAX_ASKED])

    def simplified(self, patterns: np.ndarray) -> np.ndarray:
        """Return patterns (n_rows, n_columns) that are as hard as these, and of far fewer kinds.

        Several blanks outside the leading columns count by their weight, rounded up to a power of
        2. About that weight is then given to blanks in the lightest columns.
        """
        patterns = np.where(self._weights > 0, patterns, _KNOWN)
        minor = np.argsort(self._weights, kind="stable")[:-_N_LEADING]
        minor = minor[self._weights[minor] > 0]
        weights = self._weights[minor]
        is_blank = patterns[:, minor] != _KNOWN
        lost = is_blank @ weights
        rounded = 2 ** np.ceil(np.log2(lost.clip(_NO_WEIGHT))) * (lost > _NO_WEIGHT)
        stand_ins = np.where(weights.cumsum() - weights / 2 < rounded[:, None], np.nan, _KNOWN)
        has_several = is_blank.sum(axis=1, keepdims=True) > 1
        patterns[:, minor] = np.where(has_several, stand_ins, patterns[:, minor])
        return patterns

    def thresholds(self, pattern: np.ndarray, usual: np.ndarray, coverage: float) -> np.ndarray:
        """Return the `usual` thresholds, raised where rows with these blanks need more."""
        key = (pattern.tobytes(), coverage)
        if key not in self._found:
            can_try = (pattern != _KNOWN).any() and self._groups.max() > 0
            self._found[key] = self._raised(pattern, usual, coverage) if can_try else usual
        return self._found[key]

    def _raised(self, pattern: np.ndarray, usual: np.ndarray, coverage: float) -> np.ndarray:
        outcomes = self._cases.outcomes
        strata = np.zeros(len(outcomes), int) if self._cases.classes is None else outcomes
        rows = self._rows_to_ask(pattern, strata)
        blanked = np.where(pattern == _KNOWN, self._cases.table[rows], pattern)
        asked = Placed(rows, *self._space.place(blanked))
        trend = self._space.trend
        answered = answer_as_new(self._vote, trend, outcomes, self._groups, asked, self._voters)
        scores = self._calibration.score(*answered)

        raised = usual.copy()
        for code in np.flatnonzero(np.bincount(strata) >= MIN_SCORES):
            own = np.sort(scores[strata[rows] == code])
            if np.mean(own > usual[code]) > _TOO_MANY_MISSES * (1 - coverage):
                raised[code] = least_bound(own, coverage)
        return raised

    def _rows_to_ask(self, pattern: np.ndarray, strata: np.ndarray) -> np.ndarray:
        """Return some cases of each stratum, and first those that really have the gaps."""
        n_to_blank = (~np.isnan(self._cases.table[:, np.isnan(pattern)])).sum(axis=1)
        codes = np.unique(strata)
        quota = max(_MAX_ASKED // len(codes), _ENOUGH_ASKED)
        rows = []
        for code in codes:
            members = np.flatnonzero(strata == code)
            most = np.sort(n_to_blank[members])[:_ENOUGH_ASKED][-1]
            members = members[np.argsort(n_to_blank[members], kind="stable")]
            rows.append(members[n_to_blank[members] <= most][:quota])
        return np.concatenate(rows)

    def _column_weights(self, table: np.ndarray) -> np.ndarray:
        """Return each column's rough share in moving the answers.

        That is its share of the vectors' variance. For amounts the vectors only move the
        residuals, and the variance of the column's term in the trend is added.
        """
        space = self._space
        features = space.features(table)
        of_column = space.feature_columns == np.arange(table.shape[1])[:, None]
        moves = (features[:, own] @ space.components[:, own].T for own in of_column)
        weights = np.array([move.var(axis=0).sum() for move in moves])
        if space.trend is not None:
            residuals = self._cases.outcome_matrix
            size = np.abs(residuals).mean() or 1.0
            terms = space.trend.by_column(table) / (1.0 if space.trend.multiplies else size)
            weights = terms.var(axis=0) + (residuals / size).var() * weights / (weights.sum() or 1)
        return weights / (weights.sum() or 1)
