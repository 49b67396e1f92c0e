"""A detector with its limits: a row's verdict depends on this, that row, and in a series the rows before it."""

from functools import cached_property

import numpy as np
from attrs import frozen

from eigenline.core import Array, Indices, Mask
from eigenline.core.outliers.detector import MOST_BLAMED, T2, Detector, QuadraticForm
from eigenline.core.outliers.events import RareEvents
from eigenline.core.outliers.levels import blame_with_levels
from eigenline.core.outliers.series import Series
from eigenline.core.threads import chunks

_NORMAL_INDEX = 1.5  # both statistics at three quarters of their limits


@frozen(eq=False)
class ReferenceNoise:
    """How the reference's rows behave, which says how much a night may differ by chance."""

    serial: Array  # how strongly each column's rows follow each other
    kurtosis: Array
    repeats: Array  # the chance that a column has the value of the row before
    surprise: Array  # the root mean square of each column's distance from what the others predict
    burst: float  # the highest severity that several rows in a row kept up
    peak: float  # the highest severity of one row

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
        return mix_of(self.limits, self.watched)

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


def mix_of(limits: Array, watched: int) -> Array:
    """Return weights for the three statistics: one over the limit for T² and the ``watched`` one, else 0."""
    return np.isin(range(3), (T2, watched)) / limits


def severity_of(statistics: Array, mix: Array) -> Array:
    """Return each row's largest watched statistic, as a multiple of its limit."""
    return np.maximum.reduce([statistics[:, column] * mix[column] for column in np.flatnonzero(mix)])


def highest_run(severity: Array, length: int) -> float:
    """Return the highest severity that ``length`` consecutive rows all reach."""
    if len(severity) < length:
        return 0.0
    end = len(severity) - length + 1
    return float(np.minimum.reduce([severity[start : end + start] for start in range(length)]).max())
