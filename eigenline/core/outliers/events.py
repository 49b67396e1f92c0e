"""Columns that mark a rare event, such as a promotion. Scaled, each event is huge, and would set every limit."""

import numpy as np
from attrs import Factory, frozen

from eigenline.core import Array, Indices
from eigenline.core.outliers.detector import Detector
from eigenline.core.sampling import evenly_spaced

_USUAL_SHARE = 0.95  # of the rows, that hold an event column's usual value


@frozen(eq=False)
class RareEvents:
    """The columns that nearly always hold one `usual` value, and the range that each has been seen to take."""

    columns: Indices
    usual: Array
    lowest: Array
    highest: Array
    # For a rare level, a common one that would give it away; otherwise the column itself.
    partners: Indices = Factory(lambda self: self.columns, takes_self=True)

    @classmethod
    def find(cls, values: Array, detector: Detector) -> "RareEvents":
        """Return the rare events of these rows: the columns that vary, but hold one value in 95% of them."""
        middle = np.sort(evenly_spaced(values, 51), axis=0)
        middle = middle[len(middle) // 2]
        share = (values == middle).sum(0) / np.maximum((~np.isnan(values)).sum(0), 1)
        columns = np.flatnonzero((share >= _USUAL_SHARE) & (share < 1))
        lowest, highest = np.fmin.reduce(values[:, columns]), np.fmax.reduce(values[:, columns])
        return cls(columns, middle[columns], lowest, highest, _partners(columns, share, detector))

    def as_gaps(self, values: Array) -> Array:
        """Return the rows with NaN for each event within its known range, and for that event's partner column."""
        if not len(self.columns):
            return values
        cells, masked = values[:, self.columns], values.copy()
        rows, events = np.nonzero((cells != self.usual) & (cells >= self.lowest) & (cells <= self.highest))
        masked[rows, self.columns[events]] = masked[rows, self.partners[events]] = np.nan
        return masked


def _partners(columns: Indices, usual_share: Array, detector: Detector) -> Indices:
    """Return, for each rare column, the commoner one that weighs most in its exact relations, or else itself."""
    spectrum = detector.spectrum
    if spectrum.partial or spectrum.rank in (spectrum.columns, spectrum.rows - 1):
        return columns
    ties = np.abs(spectrum.loadings[columns] @ spectrum.loadings.T) * (usual_share < usual_share[columns, None])
    return np.where(ties.max(1) > 1e-6, ties.argmax(1), columns)
