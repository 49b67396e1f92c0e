"""Columns that mark a rare event, such as a promotion. Scaled, each event is huge, and would set every limit."""

import numpy as np
from attrs import frozen

from eigenline.core import Array, Indices
from eigenline.core.sampling import evenly_spaced

_USUAL_SHARE = 0.95


@frozen(eq=False)
class RareEvents:
    columns: Indices
    usual: Array
    lowest: Array
    highest: Array

    @classmethod
    def find(cls, values: Array) -> "RareEvents":
        middle = np.sort(evenly_spaced(values, 101), axis=0)
        middle = middle[len(middle) // 2]
        share = (values == middle).sum(0) / np.maximum((~np.isnan(values)).sum(0), 1)
        columns = np.flatnonzero((share >= _USUAL_SHARE) & (share < 1))
        return cls(columns, middle[columns], np.fmin.reduce(values[:, columns]), np.fmax.reduce(values[:, columns]))

    def as_gaps(self, values: Array) -> Array:
        """The rows with each event that the reference has seen the like of made a missing cell."""
        if not len(self.columns):
            return values
        cells, masked = values[:, self.columns], values.copy()
        known = (cells != self.usual) & (cells >= self.lowest) & (cells <= self.highest)
        masked[:, self.columns] = np.where(known, np.nan, cells)
        return masked
