"""The PCA of recent nights' rows, which says what each cell should be, given its hour and the rest of its row."""

import numpy as np
from attrs import frozen

from eigenline.core import Array, Indices, Mask, robust
from eigenline.core.monitoring.detector import QuadraticForm
from eigenline.core.watch.profile import DAY

_HOURS = 24
_LEAST_IN_HOUR = 5
_CLIP = 5.0  # so that an episode in the baseline bends no component
_RIDGE = 0.01  # of a column's variance: no relation is trusted to hold more tightly
_ROWS_FOR_COMPONENT = 5
_PARTNERS = 2


@frozen(eq=False)
class Relations:
    centre: Array
    scale: Array  # NaN for a column that takes no part
    daily: Array  # each hour's usual distance from the centre, scaled; then a row of zeros, for rows with no time
    index: QuadraticForm

    @classmethod
    def fit(cls, values: Array, clock: Array, centre: Array, scale: Array) -> "Relations":
        scaled = ((values - centre) / scale).clip(-_CLIP, _CLIP)
        hours = _hours(clock)
        daily = _daily_rhythm(scaled, hours)
        rest = scaled - daily[hours]
        index = _precision(np.nan_to_num(rest), np.zeros(len(scale)))
        if (gaps := np.isnan(rest) & (scale > 0)).any():
            # Filled cells fit too well, so a column with many is given back the error that they lack.
            missing = gaps.mean(0)
            lacking = missing / (1.05 - missing) / index.diagonal
            index = _precision(index.fill_gaps(np.nan_to_num(rest), gaps), lacking)
        return cls(centre, scale, daily, index)

    def scaled(self, values: Array, clock: Array | None) -> Array:
        """Each cell's distance from what is usual at its hour. Gaps stay."""
        return ((values - self.centre) / self.scale - self.usual_at(clock)).clip(-1e12, 1e12)

    def usual_at(self, clock: Array | None) -> Array:
        return self.daily[-1 if clock is None else _hours(clock)]

    def filled(self, scaled: Array) -> Array:
        """With each gap where the rest of its row would put it."""
        gaps: Mask = np.isnan(scaled)
        return self.index.fill_gaps(np.where(gaps, 0, scaled), gaps & (self.scale > 0))

    def surprises(self, scaled: Array) -> Array:
        """How far each cell is from what the rest of its row predicts. Gaps stay."""
        return self.index.surprises(self.filled(scaled)) + 0 * scaled

    def partners(self, column: int) -> list[int]:
        """The columns that do most to predict this one."""
        weights = np.abs(self.index.times(np.eye(1, len(self.scale), column))[0]) / self.index.diagonal[column]
        weights[column] = 0
        best = np.argsort(-weights, kind="stable")[:_PARTNERS]
        return [int(at) for at in best if weights[at] > max(weights.max() / 2, 0.05)]


def _hours(clock: Array) -> Indices:
    return np.where(clock == clock, clock % DAY // (DAY / _HOURS), _HOURS).astype(np.intp)


def _daily_rhythm(scaled: Array, hours: Indices) -> Array:
    """The mean of each hour, shrunk by as much as chance accounts for."""
    member, present = (hours == np.arange(_HOURS)[:, None]).astype(float), scaled == scaled
    counts = member @ present
    means = np.where(counts >= _LEAST_IN_HOUR, robust.ratio(member @ np.where(present, scaled, 0), counts), np.nan)
    overall = robust.mean(scaled)
    between = robust.mean((means - overall) ** 2)
    chance = robust.mean((scaled - overall) ** 2) * robust.mean(robust.ratio(1 + 0 * means, counts))
    trust = (1 - robust.ratio(2 * chance, between)).clip(0, 1)
    return np.nan_to_num(overall) + np.vstack([np.nan_to_num((means - overall) * trust), np.zeros(len(overall))])


def _precision(rows: Array, more_variance: Array) -> QuadraticForm:
    """The inverse covariance. Components that the rows are too few to tell apart share one variance."""
    count, columns = rows.shape
    scatter = rows.T @ rows + count * np.diag(more_variance) if columns <= count else rows @ rows.T
    variances, vectors = np.linalg.eigh(scatter / count)
    variances, vectors = variances[::-1].clip(0), vectors[:, ::-1]
    if count >= _ROWS_FOR_COMPONENT * columns:
        return QuadraticForm(vectors, 1 / (variances + _RIDGE), 0.0)
    noise = variances.mean() * len(variances) / columns
    k = min(int((variances > noise * (1 + np.sqrt(columns / count)) ** 2).sum()), count // _ROWS_FOR_COMPONENT)
    loadings = vectors[:, :k] if columns <= count else rows.T @ vectors[:, :k] / np.sqrt(count * variances[:k])
    outside = 1 / (variances[k:].sum() / max(columns - k, 1) + _RIDGE)
    return QuadraticForm(loadings, 1 / (variances[:k] + _RIDGE) - outside, outside)
