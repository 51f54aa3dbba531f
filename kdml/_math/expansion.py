"""The classifier's features: each column becomes its densities, its value and waves of its rank.

- Densities: phi_S (equation 8), on the few contrasts between classes along which it varies.
- Value: a number standardised after its extremes are clipped, or an indicator for each level.
- Waves: cos(k pi u) / k of a number's rank u. Their squared differences add up to roughly a
  multiple of |u - u'|, so one far column costs less than it would squared.

A gap or an unseen level gets the class frequencies and the mean of the other features.
"""

from dataclasses import dataclass

import numpy as np

from .density import Densities
from .relevance import principal_axes

DENSITY, VALUE, WAVE = range(3)
_WAVES = np.arange(1, 5)
_LEVELS = 32  # of each categorical column, this many of the commonest levels get an indicator
_CONTRASTS = 12
_FAINT = 0.02  # a contrast with under this share of the first one's variance is dropped


@dataclass
class Expansion:
    """What training fixes about the features. With `Densities`, it maps any encoded rows."""

    bandwidths: np.ndarray  # (D,) in ranks; NaN for a categorical column
    limits: np.ndarray  # (D, 4) where a number is clipped, then its mean and standard deviation
    layout: np.ndarray  # (F, 3) each feature's column, its kind, and its contrast, level or k
    contrasts: np.ndarray  # (any, C)

    @classmethod
    def fit(cls, densities: Densities, X: np.ndarray) -> "Expansion":
        """Lay out the features of the training table X. A constant column gets none."""
        h, limits = densities.silverman(), np.zeros((X.shape[1], 4))
        layout: list[tuple[int, int, int]] = []
        contrasts: list[np.ndarray] = []
        variance = 0.0
        for d, column in enumerate(densities.columns):
            if len(column.values) < 2:
                continue
            rows = column.counts.sum(axis=1)
            S = np.sqrt(densities.estimate(d, column.values, h[d]))
            S = (S - rows @ S / rows.sum()) * np.sqrt(rows / len(X))[:, None]
            spread, axes = principal_axes(S, _CONTRASTS)
            keep = spread > max(_FAINT * spread.max(initial=0), 1e-12)
            trust = (
                _trust(column.counts, densities.prior)
                if len(rows) > _LEVELS and column.categorical
                else 1.0
            )
            variance += trust**2 * spread[keep].sum()
            for axis in axes.T[keep] if trust else []:
                layout.append((d, DENSITY, len(contrasts)))
                contrasts.append(trust * axis)
            if column.categorical:
                common = np.argsort(-rows, kind="stable")[:_LEVELS]
                layout += [(d, VALUE, int(level)) for level in column.values[np.sort(common)]]
            else:
                limits[d] = _limits(X[:, d])
                layout += [(d, VALUE, 0), *((d, WAVE, k) for k in _WAVES)]
        # One scale for all densities: a column that says little about the class stays small.
        scale = np.sqrt(len({d for d, *_ in layout}) / variance) if variance else 1.0
        matrix = scale * np.array(contrasts).reshape(-1, len(densities.prior))
        return cls(h, limits, np.array(layout).reshape(-1, 3), matrix)

    def features(self, densities: Densities, X: np.ndarray) -> np.ndarray:
        """Return the features (m, F) of encoded rows. `densities` may come from fewer rows."""
        out = np.empty((len(self.layout), len(X)))
        blocks, starts = np.unique(self.layout[:, :2], axis=0, return_index=True)
        for (d, kind), a, b in zip(blocks, starts, [*starts[1:], len(out)], strict=True):
            column, which = densities.columns[d], self.layout[a:b, 2, None]
            x, rows = np.ascontiguousarray(X[:, d]), column.counts.sum(axis=1)
            shares = rows / max(rows.sum(), 1)
            if kind == DENSITY:
                P = densities.estimate(d, x, self.bandwidths[d])
                out[a:b] = self.contrasts[which[:, 0]] @ np.sqrt(P).T
            elif kind == WAVE:
                mean = np.cos(np.pi * which * column.nodes) @ shares[:, None]
                waves = np.cos(np.pi * which * column.position(x))
                out[a:b] = np.where(np.isnan(x), mean, waves) * 1.2 / which
            elif column.categorical:
                mean = (which == column.values) @ shares[:, None]
                out[a:b] = 1.4 * np.where(np.isin(x, column.values), which == x, mean)
            else:
                low, high, centre, sd = self.limits[d]
                out[a:b] = np.nan_to_num(np.clip(x, low, high) - centre) / sd
        return out.T


def _limits(x: np.ndarray) -> tuple[float, float, float, float]:
    """Clip half a width beyond the middle 96% of the values, and never beyond their range."""
    x = np.sort(x[~np.isnan(x)])
    skip = min(-(-len(x) // 50), (len(x) - 1) // 4)
    low, high = x[skip], x[-1 - skip]
    margin = (high - low) / 2 or np.inf
    low, high = max(low - margin, x[0]), min(high + margin, x[-1])
    unit = (np.clip(x, low, high) - low) / (high - low)  # squares of the values could overflow
    return low, high, low + unit.mean() * (high - low), unit.std() * (high - low)


def _trust(counts: np.ndarray, prior: np.ndarray) -> float:
    """Return how much of a many-levelled column's skill is left when each row is left out.

    Skill is the probability that rows give their own class, above the prior's. An ID has none
    left, and without this its densities would hand every training row its own label.
    """
    level, chance = counts.sum(axis=1, keepdims=True), (counts @ prior).sum()
    counted = (counts * (counts + prior) / (level + 1)).sum() - chance
    left_out = (counts * (counts - 1 + prior) / level).sum() - chance
    return float(np.clip(left_out / counted, 0, 1)) if min(left_out, counted) > 1e-6 else 0.0
