"""Transforms of numeric columns. To add one, subclass `Transform` and name it in `TRANSFORMS`."""

import warnings
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Self

import numpy as np
from attrs import frozen

from eigenline.core import Array, Indices
from eigenline.core.sampling import evenly_spaced

_MOST_KNOTS = 5000
_SMALL = 0.05  # the share of a column's positive values that lie below its bend


@frozen(eq=False)
class Transform(ABC):
    """One kind of transform, fitted to some of a block's columns. Its methods take and give those columns alone."""

    columns: Indices
    parameters: Array  # any number of rows, and one column for each of ``columns``

    @classmethod
    def fit(cls, columns: Indices, sample: Array) -> Self:
        """Return the transform fitted to these columns of the sample."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # a fold may hold no value of a column
            return cls(columns, cls._learn(sample[:, columns]))

    @staticmethod
    def _learn(sample: Array) -> Array:
        return sample[:0]

    @abstractmethod
    def apply(self, values: Array) -> Array:
        """Return the values transformed, in the same shape. A gap stays a gap."""

    def undo(self, values: Array) -> Array:
        """Return transformed values in the user's units, or as they are if a column alone cannot say those."""
        return values

    @property
    def _bend(self) -> Array | float:
        """Return each column's size at which the transform stops being straight: the parameters' second row."""
        return self.parameters[1] if len(self.parameters) > 1 else 1.0


def _bends(sample: Array) -> Array:
    """Return a size for each column that follows its unit: a small value's or, with both signs, an average one's."""
    sizes = np.where(sample == 0, np.nan, np.abs(sample))
    bends = np.where((sample < 0).any(0), np.nanmean(sizes, 0), np.nanquantile(sizes, _SMALL, 0, method="lower"))
    return np.nan_to_num(bends, nan=1.0)


class Log(Transform):
    """The logarithm. A column with zeros or negative values takes asinh, which is the same far from zero.

    The parameters are the lowest value and the size at which asinh bends. A model of format 2 bends at 1.
    """

    @staticmethod
    def _learn(sample: Array) -> Array:
        return np.array([np.nanmin(sample, 0), _bends(sample)])

    def apply(self, values: Array) -> Array:
        """Return the logarithm, or asinh in a column that had zeros or negative values."""
        lowest = self.parameters[0]
        with np.errstate(all="ignore"):  # a later value that has no logarithm counts as half the lowest
            logs = np.log(np.where(values <= 0, lowest / 2, values))
            return np.where(lowest > 0, logs, np.arcsinh(values / self._bend))

    def undo(self, values: Array) -> Array:
        """Return the exponential, or sinh in a column that took asinh."""
        return np.where(self.parameters[0] > 0, np.exp(values), np.sinh(values) * self._bend)


class Rank(Transform):
    """The share of the fitted rows that lie below, ties counting half. Correlations are then Spearman's."""

    @staticmethod
    def _learn(sample: Array) -> Array:
        ordered = np.sort(sample, 0)
        return np.vstack([evenly_spaced(ordered[:-1], _MOST_KNOTS), ordered[-1:]])

    @cached_property
    def knots(self) -> list[tuple[Array, Array]]:
        """Return each column's distinct values, and the share of the rows that lie below each."""
        tallies = (np.unique(column[~np.isnan(column)], return_counts=True) for column in self.parameters.T)
        return [
            (at, (size.cumsum() - size / 2) / size.sum()) if len(at) else (np.zeros(1),) * 2 for at, size in tallies
        ]

    def apply(self, values: Array) -> Array:
        """Return each value's share of the fitted rows below it, interpolated between the stored values."""
        return np.column_stack([np.interp(column, *knots) for column, knots in zip(values.T, self.knots, strict=True)])

    def undo(self, values: Array) -> Array:
        """Return the fitted values at these shares."""
        return np.column_stack(
            [np.interp(column, *knots[::-1]) for column, knots in zip(values.T, self.knots, strict=True)]
        )


class Power(Transform):
    """Yeo and Johnson's, with the power that makes each column most nearly normal.

    The parameters are that power and the size at which it bends, as for `Log`.
    """

    @staticmethod
    def _learn(sample: Array) -> Array:
        from scipy.stats import yeojohnson_normmax

        bends = _bends(sample)
        present = (column[~np.isnan(column)] for column in (sample / bends).T)
        powers = [yeojohnson_normmax(column) if len(column) and np.ptp(column) else 1.0 for column in present]
        return np.array([np.round(powers, 3), bends])  # the further digits show only where the search stopped

    def apply(self, values: Array) -> Array:
        """Return the Yeo-Johnson transform of each column, capped so that it cannot overflow."""
        from scipy.special import boxcox1p

        return np.sign(values) * np.minimum(boxcox1p(np.abs(values) / self._bend, self._powers(values)), 1e50)

    def undo(self, values: Array) -> Array:
        """Return the inverse Yeo-Johnson transform of each column."""
        from scipy.special import inv_boxcox1p

        return np.sign(values) * inv_boxcox1p(np.abs(values), self._powers(values)) * self._bend

    def _powers(self, values: Array) -> Array:
        return np.where(values < 0, 2 - self.parameters[0], self.parameters[0])


class Snv(Transform):
    """The standard normal variate of a spectrum: each row less its own mean, over its own standard deviation."""

    def apply(self, values: Array) -> Array:
        """Return each row standardized across its own cells, skipping gaps."""
        cells = (~np.isnan(values)).sum(1, keepdims=True)
        centred = values - np.nansum(values, 1, keepdims=True) / np.maximum(cells, 1)
        spread = np.sqrt(np.nansum(centred**2, 1, keepdims=True) / np.maximum(cells - 1, 1))
        return centred / np.where(spread > 0, spread, 1)


class Counts(Transform):
    """log(1 + count), once each row has been brought to the same total. A later negative count is taken for 0.

    The first parameter, the same for every column, is that total: the median of the fitted rows that count anything.
    The second is the column's usual share of a total, from which that of a row with gaps is estimated.
    """

    @staticmethod
    def _learn(sample: Array) -> Array:
        means = np.nansum(sample, 0) / np.maximum(np.isfinite(sample).sum(0), 1)
        shares = means / (means.sum() or 1)
        totals = _totals(sample, shares)
        return np.array([np.full(len(shares), np.median(totals[totals > 0]) if totals.any() else 1.0), shares])

    def apply(self, values: Array) -> Array:
        """Return the logarithms of the rows' counts at the fitted total."""
        counts = np.maximum(values, 0)
        totals = _totals(counts, self.parameters[1])[:, None]
        return np.log1p(counts * self.parameters[0] / np.where(totals > 0, totals, 1))

    def undo(self, values: Array) -> Array:
        """Return the counts of a row that has the fitted total."""
        return np.expm1(values)


def _totals(counts: Array, shares: Array) -> Array:
    """Return each row's total, with its gaps at their usual ``shares`` of it."""
    seen = 1 - np.isnan(counts) @ shares
    return np.nansum(counts, 1) / np.where(seen > 1e-9, seen, 1)


TRANSFORMS: dict[str, type[Transform]] = {"log": Log, "rank": Rank, "power": Power, "snv": Snv, "counts": Counts}
CIRCLE = "circle"  # degrees become a sine and a cosine. Nothing is fitted, and `Columns` lays out the two
