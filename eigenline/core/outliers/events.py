"""Columns that mark a rare event, such as a promotion. Scaled, each event is huge, and would set every limit."""

import numpy as np
from attrs import Factory, frozen

from eigenline.core import Array, Indices
from eigenline.core.outliers.detector import Detector
from eigenline.core.sampling import evenly_spaced

_USUAL_SHARE = 0.95


@frozen(eq=False)
class RareEvents:
    columns: Indices
    usual: Array
    lowest: Array
    highest: Array
    # For a rare level, a common one that would give it away; otherwise the column itself.
    partners: Indices = Factory(lambda own: own.columns, takes_self=True)

    @classmethod
    def find(cls, values: Array, detector: Detector) -> "RareEvents":
        middle = np.sort(evenly_spaced(values, 51), axis=0)
        middle = middle[len(middle) // 2]
        share = (values == middle).sum(0) / np.maximum((~np.isnan(values)).sum(0), 1)
        columns = np.flatnonzero((share >= _USUAL_SHARE) & (share < 1))
        lowest, highest = np.fmin.reduce(values[:, columns]), np.fmax.reduce(values[:, columns])
        return cls(columns, middle[columns], lowest, highest, _partners(columns, share, detector))

    def as_gaps(self, values: Array) -> Array:
        """The rows with each event that the reference has seen the like of made a missing cell, with its partner."""
        if not len(self.columns):
            return values
        cells, masked = values[:, self.columns], values.copy()
        rows, events = np.nonzero((cells != self.usual) & (cells >= self.lowest) & (cells <= self.highest))
        masked[rows, self.columns[events]] = masked[rows, self.partners[events]] = np.nan
        return masked


def _partners(columns: Indices, usual_share: Array, detector: Detector) -> Indices:
    """For each rare column, the commoner one that weighs most in the exact relations that it is part of."""
    spectrum = detector.spectrum
    if spectrum.partial or spectrum.rank in (spectrum.columns, spectrum.rows - 1):
        return columns
    ties = np.abs(spectrum.loadings[columns] @ spectrum.loadings.T) * (usual_share < usual_share[columns, None])
    return np.where(ties.max(1) > 1e-6, ties.argmax(1), columns)
