"""A detector with its limits: a row's verdict depends on this, that row, and in a series the rows before it."""

from functools import cached_property

import numpy as np
from attrs import frozen

from eigenline.core import Array, Indices, Mask
from eigenline.core.outliers.detector import MOST_BLAMED, T2, Detector, QuadraticForm
from eigenline.core.outliers.events import RareEvents
from eigenline.core.outliers.series import Series
from eigenline.core.scaling import Scaling
from eigenline.core.threads import chunks

_NORMAL_INDEX = 1.5  # both statistics at three quarters of their limits


@frozen(eq=False)
class ReferenceNoise:
    """How the reference's rows behave, which says how much a night may differ by chance."""

    serial: Array  # how strongly each column's rows follow each other

    @property
    def persistence(self) -> Array:
        """Return, for each column, how many rows are worth one independent row when measuring a spread."""
        return (1 + self.serial**2) / (1 - self.serial**2)


@frozen(eq=False)
class RowFlags:
    """For each row its statistics and severity; for the flagged ones, in order, the columns to blame."""

    statistics: Array
    severity: Array  # the larger of the two watched statistics, as a multiple of its limit
    blamed: Indices
    expected: Array  # in original units

    @property
    def flagged(self) -> Mask:
        """Return a mask of the rows that are over their limit."""
        return self.severity > 1


@frozen(eq=False)
class Monitor:
    """A detector with calibrated limits, which flags rows and names the columns to blame."""

    detector: Detector
    limits: Array  # for T², SPE and the residual; infinite where there is nothing to measure
    watched: int  # which of SPE and the residual flags rows, beside T²
    method: str  # "held-out rows", "held-out blocks", "held-out nights" or "textbook"
    rate: float
    set_aside: int  # gross outliers left out of the fit
    baseline: ReferenceNoise
    events: RareEvents
    series: Series | None = None

    @cached_property
    def mix(self) -> Array:
        """Return the weights that make each of the two watched statistics 1 at its limit."""
        return np.isin(range(3), (T2, self.watched)) / self.limits

    @cached_property
    def index(self) -> QuadraticForm:
        """Return the sum of the watched statistics, each over its limit, as the quadratic form that assigns blame."""
        return self.detector.index(self.mix)

    def measure(self, values: Array, filled: Array | None = None) -> tuple[Array, Array]:
        """Return each row's statistics (rows by 3) and severity, ignoring the rows before it.

        Gaps count as ``filled``, or else as the mean.

        A row over a limit is measured again with its gaps rebuilt, so that no fill gets it flagged.
        """
        detector, filled = self.detector, values if filled is None else filled
        statistics = detector.estimate(filled)
        severity = severity_of(statistics, self.mix)
        if detector.estimates:  # no flag may hang on single precision
            close = np.flatnonzero(np.abs(severity - 1) < 0.01)
            statistics[close] = detector.statistics(filled[close])
            severity[close] = severity_of(statistics[close], self.mix)
        over = np.flatnonzero(severity > 1)
        gappy = over[np.isnan(self.events.as_gaps(values[over])).any(1)]
        if len(gappy):
            statistics[gappy] = detector.statistics(detector.scaling.undo(self.scaled(values[gappy])))
            severity[gappy] = severity_of(statistics[gappy], self.mix)
        return statistics, severity

    def judge(
        self, values: Array, times: Array | None = None, earlier: int = 0, filled: Array | None = None
    ) -> RowFlags:
        """Return the flags for ``values[earlier:]``.

        With ``times``, the last `HISTORY` rows before a row have a say.
        """
        statistics, severity = self.measure(values, filled)
        shifted, means = np.zeros(len(values), bool), values[:0]
        if self.series and times is not None:
            severity, shifted, means = self.series.judge(self.scaled(values), times, severity)
        flagged = earlier + np.flatnonzero(severity[earlier:] > 1)
        blamed, expected = np.empty((len(flagged), MOST_BLAMED), np.intp), np.empty((len(flagged), MOST_BLAMED))
        together = shifted[flagged]
        alone, scaling = np.flatnonzero(~together), self.detector.scaling
        for part in chunks(len(alone), values.shape[1]):
            rows = alone[part]
            scaled = self.scaled(values[flagged[rows]])
            blamed[rows], expected[rows] = blame_with_levels(self.index, scaling, scaled, _NORMAL_INDEX)
        if self.series and together.any():
            blamed[together], expected[together] = self.series.window.blame(means[-together.sum() :], 1.0)
        expected = expected * scaling.scale[blamed] + scaling.mean.value[blamed]
        return RowFlags(statistics[earlier:], severity[earlier:], blamed, expected)

    def scaled(self, values: Array) -> Array:
        """Return the rows scaled, with their gaps and their rare events rebuilt from the other cells."""
        values = self.events.as_gaps(values)
        return self.index.fill_gaps(self.detector.scaling.apply(values), np.isnan(values))


def severity_of(statistics: Array, mix: Array) -> Array:
    """Return each row's largest watched statistic, as a multiple of its limit."""
    return np.maximum.reduce([statistics[:, column] * mix[column] for column in np.flatnonzero(mix)])


def blame_with_levels(index: QuadraticForm, scaling: Scaling, scaled: Array, normal: float) -> tuple[Indices, Array]:
    """Return the blamed columns and their expected values, as `QuadraticForm.blame` does.

    If changing a row's level mends it better than changing any one column, the level that it has is named first.
    """
    blamed, expected = index.blame(scaled, normal)
    levels = scaling.coding.indicators
    if not len(levels):
        return blamed, expected
    pull, steps = index.times(scaled), 1 / scaling.scale[levels]
    picked = index.loadings[levels] * steps[:, None]
    form = (picked * index.weights) @ picked.T + np.diag(index.outside * steps**2)
    slopes, present = pull[:, levels] * steps, scaling.undo(scaled)[:, levels] > 0.99
    best = (pull**2 / index.diagonal).max(1)
    wrong, right = np.full((2, len(scaled)), -1)
    for level in np.flatnonzero(present.any(0)):
        rows = np.flatnonzero(present[:, level])
        # A level of another category would break both sums, and gain nothing.
        gains = 2 * (slopes[rows, level, None] - slopes[rows] + form[level]) - form[level, level] - np.diag(form)
        better = gains.max(1) > best[rows]
        rows, gains = rows[better], gains[better]
        best[rows], wrong[rows], right[rows] = gains.max(1), level, gains.argmax(1)

    rows = np.flatnonzero(wrong >= 0)
    mended, positions = scaled[rows], np.arange(len(rows))
    mended[positions, levels[wrong[rows]]] -= steps[wrong[rows]]
    mended[positions, levels[right[rows]]] += steps[right[rows]]
    further, their_values = index.blame(mended, normal)
    still_odd = (index.of(mended) > normal)[:, None]
    blamed[rows] = np.column_stack([levels[wrong[rows]], np.where(still_odd, further[:, :-1], -1)])
    expected[rows, 0] = mended[positions, levels[wrong[rows]]]
    expected[rows, 1:] = np.where(still_odd, their_values[:, :-1], np.nan)
    return blamed, expected
