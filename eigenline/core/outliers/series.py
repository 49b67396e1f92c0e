"""Rows in time order: a small shift shows in the mean of the last few, and a column that wanders may go on doing so."""

import numpy as np
from attrs import frozen
from scipy.special import chdtri

from eigenline.core import Array, Indices, Mask
from eigenline.core.outliers.detector import QuadraticForm
from eigenline.core.outliers.tails import independent_values, upper_limit

WINDOW = 10  # rows whose mean is watched
MEMORY = 100  # rows for which a jump is remembered
HISTORY = MEMORY + WINDOW  # the earlier rows that a verdict can depend on
_LEAST_ROWS, _MOST_COLUMNS = 100, 300
_LATEST = 3  # rows that must still be shifted for the window to flag
_FAR = 2.0  # times its limit: such a row speaks for itself, and would smear into the next ones
_JUMP = 6.0  # times a column's usual step
_SWINGS, _SLOW_SHARE = 4, 0.4  # a column wanders if so many half-waves hold this share of its variance
_SMOOTH = 1 / 300  # a hundredth of a random walk's smoothness earns a column one more standard deviation
_WIDEST = 10.0  # standard deviations
_BLOCKS = 5  # that are held out in turn, to set a limit

_SHARE = 0.25  # of the false alarm rate


@frozen(eq=False)
class Series:
    """Two indices on scaled rows, each 1 at its limit. Both allow for the wandering of columns."""

    row: QuadraticForm
    window: QuadraticForm  # of the mean of the last `WINDOW` rows
    jump: Array  # the change from one row to the next that is no wandering; infinite for a steady column
    pause: float  # a longer time between two rows starts the series again

    @classmethod
    def fit(cls, scaled: Array, times: Array, floor: Array, rate: float) -> "Series | None":
        """Return the indices for all of the reference's scaled rows; None if they are too few or not one series.

        ``floor`` is a least variance.
        """
        (rows, columns), intervals = scaled.shape, np.diff(times)
        if columns > _MOST_COLUMNS or rows < max(_LEAST_ROWS, 5 * columns) or np.mean(intervals > 0) < 0.9:
            return None
        steps = (np.diff(scaled, axis=0) ** 2).mean(0)
        wander = _wander(scaled, steps)
        allowance = np.diag(wander + floor)
        means = _sums(scaled, np.arange(rows), WINDOW)[WINDOW - 1 :] / WINDOW
        # The windows are few, so their covariance borrows a tenth of what independent rows would give them.
        borrowed = 0.1 * scaled.T @ scaled / (rows * WINDOW)
        return cls(
            _index(scaled, allowance, rate / 2),
            _index(means, allowance + borrowed, rate * _SHARE),
            np.where(wander > 0, _JUMP * np.sqrt(steps), np.inf),
            WINDOW * float(np.median(intervals[intervals > 0])),
        )

    def judge(self, scaled: Array, times: Array, alone: Array) -> tuple[Array, Mask, Array]:
        """Return each row's severity, a mask of the rows flagged by their window's mean, and those means.

        ``alone`` is each row's severity when judged by itself.
        """
        rows, intervals = np.arange(len(scaled)), np.diff(times, prepend=np.nan)
        before = rows - np.maximum.accumulate(np.where((intervals > 0) & (intervals <= self.pause), 0, rows))
        severity = alone.copy()
        drifted = np.flatnonzero((alone > 1) & (np.roll(alone, 1) > alone / 2) & self._came_gradually(scaled, before))
        severity[drifted] = np.minimum(alone[drifted], self.row.of(scaled[drifted]))
        near = scaled * (severity < _FAR)[:, None]
        means = _sums(near, before, WINDOW) / WINDOW
        pull = self.window.times(means)
        together = np.einsum("ij,ij->i", pull, means)
        # Once the latest rows are back to normal the episode is over, whatever the window still holds.
        lasting = np.einsum("ij,ij->i", pull, _sums(near, before, _LATEST)) / _LATEST > together / 2
        shifted = (together > 1) & lasting & (severity <= 1)
        return np.where(shifted, together, severity), shifted, means[shifted]

    def _came_gradually(self, scaled: Array, before: Indices) -> Mask:
        """Return a mask of the rows that have a past in which every recent jump of a wandering column was undone."""
        wandering = np.flatnonzero(np.isfinite(self.jump))
        steps, least = np.diff(scaled[:, wandering], axis=0, prepend=0), self.jump[wandering]
        jumps = np.where(np.abs(steps) <= least, 0, steps)
        totals, rows = np.cumsum(jumps, 0), np.arange(len(scaled))
        undone = (np.abs(totals - totals[rows - np.minimum(before, MEMORY)]) <= least).all(1)
        return (before > 0) & undone & bool(len(wandering))


def _wander(scaled: Array, steps: Array) -> Array:
    """Return the variance to add to each column whose reference is a few slow swings, and so has not shown its range.

    It grows with von Neumann's ratio, which is 1 for independent rows and a third of the rows for a random walk.
    ``steps`` is the mean squared change from row to row.
    """
    rows, variance = len(scaled), scaled.var(0)
    cosines = np.cos(np.outer(np.arange(1, _SWINGS + 1), np.arange(rows) + 0.5) * np.pi / rows)
    slow = 2 * ((cosines @ scaled / rows) ** 2).sum(0) > _SLOW_SHARE * variance
    smoothness = np.maximum(2 * variance / np.maximum(steps, 1e-300) - 1, 0) / rows
    return slow * variance * np.minimum(smoothness / _SMOOTH, _WIDEST) ** 2


def _sums(values: Array, before: Indices, length: int) -> Array:
    """Return the sum of each row and those before it, up to ``length`` rows. ``before`` is how many each row has."""
    sums = values.copy()
    for back in range(1, length):
        np.add(sums[back:], values[:-back], out=sums[back:], where=before[back:, None] >= back)
    return sums


def _index(values: Array, allowance: Array, share: float) -> QuadraticForm:
    """Return the Mahalanobis form under a covariance widened by ``allowance``, scaled to be 1 at its held-out limit."""
    blocks, scatter = np.array_split(values, _BLOCKS), values.T @ values
    distances = []
    for block in blocks:
        others = len(values) - len(block)
        centre = (values.sum(0) - block.sum(0)) / others
        covariance = (scatter - block.T @ block) / others - np.outer(centre, centre) + allowance
        distances.append(((block - centre) * np.linalg.solve(covariance, (block - centre).T).T).sum(1))
    held = np.maximum(np.concatenate(distances), 1e-6)
    covariance = scatter / len(values) + allowance
    unit = np.sqrt(np.diag(covariance))
    variances, vectors = np.linalg.eigh(covariance / np.outer(unit, unit))
    freedom = float(np.clip(np.trace(np.linalg.solve(covariance, scatter)) / len(values), 1, None))
    limit = max(upper_limit(held, share, freedom, independent_values(held)), chdtri(freedom, share))
    return QuadraticForm(vectors / unit[:, None], 1 / (np.maximum(variances, 1e-15) * limit), 0.0)
