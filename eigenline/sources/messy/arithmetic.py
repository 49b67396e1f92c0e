"""What a row's numbers say about its being a sum or a statistic of other rows, and not so by chance."""

import numpy as np
from attrs import frozen

from eigenline.core import Array, Mask
from eigenline.sources.columns.codes import ranges_of, widest

ROUNDING = 5e-3  # the share by which a printed total may differ from the sum
SURE_DIGITS = 6  # that agree: a coincidence of about one in a million
_LEAST_FOR_A_MEAN = 8


@frozen(eq=False)
class Tally:
    """Each column's statistics over some rows, gaps aside. Tallies add up, so a file's size does not matter."""

    count: Array
    total: Array
    squares: Array
    ranges: Array

    @classmethod
    @np.errstate(invalid="ignore", over="ignore")  # an infinite cell is reported by itself
    def of(cls, values: Array) -> "Tally":
        """Return the tally of these rows (rows by columns, with NaN for a gap)."""
        gaps = np.isnan(values)
        filled = np.where(gaps, 0, values) if gaps.any() else values
        count = len(values) - (0 if filled is values else gaps.sum(0)) + np.zeros(values.shape[1])
        return cls(count, filled.sum(0), np.einsum("ij,ij->j", filled, filled), ranges_of(values))

    @np.errstate(invalid="ignore", over="ignore")
    def __add__(self, other: "Tally") -> "Tally":
        ranges = widest(self.ranges, other.ranges)
        return Tally(self.count + other.count, self.total + other.total, self.squares + other.squares, ranges)

    @property
    def rows(self) -> int:
        """Return the number of values in the fullest column."""
        return int(self.count.max(initial=0))

    @property
    def mean(self) -> Array:
        """Return each column's mean, or 0 if it has no value."""
        return self.total / np.maximum(self.count, 1)

    @property
    def reach(self) -> Array:
        """Return, for each column, how far its farthest value is from the mean."""
        return np.abs(self.ranges - self.mean).max(0)

    def at_the_mean(self, row: Array) -> Mask:
        """Return a mask of the row's cells that equal their column's mean, up to rounding.

        Where rows differ little any of them is near the mean, so the tolerance also shrinks with their spread.
        """
        return agree(row, self.mean, ROUNDING) & (np.abs(row - self.mean) < self.reach / 100)

    def is_surely_the_mean(self, row: Array) -> bool:
        """Return whether every cell is its column's mean, to more digits than an ordinary row would hit."""
        present = ~np.isnan(row)
        if self.rows < _LEAST_FOR_A_MEAN or not _rounds_to(row, self.mean)[present].all():
            return False
        digits = np.log10(np.maximum(self.reach / _last_place(row), 1))
        return bool(digits[present & (row != 0) & (digits > 1)].sum() >= SURE_DIGITS)

    def is_statistic(self, name: str, row: Array) -> bool:
        """Return whether the row is the named statistic (least, median, most, count, spread) of most columns."""
        (low, high), scatter = self.ranges, self.squares - self.total * self.mean
        spread, biased = np.sqrt(scatter / (self.count - 1)), np.sqrt(scatter / self.count)
        spreads = [spread, spread**2, spread / self.count**0.5, biased, high - low, 100 * spread / self.mean]
        median = np.clip(row, self.mean - biased, self.mean + biased)  # it lies within a deviation of the mean
        known = {"least": [low], "median": [median], "most": [high], "count": [self.count], "spread": spreads}[name]
        return any(_rounds_to(row, expected).sum() >= max(0.8 * (~np.isnan(row)).sum(), 1) for expected in known)


def agree(found: Array, expected: Array, tolerance: float) -> np.ndarray:
    """Return a mask of where ``found`` is within a relative ``tolerance`` of ``expected``."""
    return np.abs(found - expected) <= tolerance * np.abs(expected)


def _rounds_to(row: Array, expected: Array) -> Mask:
    return np.abs(row - expected) <= 0.501 * _last_place(row)


def _last_place(row: Array) -> Array:
    """Return the unit of each number's last digit: 0.1 for 59.3, and 1 for any whole number."""
    places = np.maximum(1e-8, 1e-12 * np.abs(row))
    for decimals in range(7, -1, -1):
        places = np.where(row.round(decimals) == row, 10.0**-decimals, places)
    return places
