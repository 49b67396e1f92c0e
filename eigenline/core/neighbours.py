"""How many of a row's nearest neighbours are still its nearest after a reduction."""

from bisect import bisect_left

import numpy as np
from attrs import frozen

from eigenline.core import AnyArray, Array, Indices, Mask
from eigenline.core.sampling import evenly_spaced

NEAREST = 10
_PAIRS = 8_000_000  # of rows whose distance is measured. In a longer table only some rows look for their neighbours
_ROUNDING = 2e-6  # of a row's squared size, within which two neighbours are equally near
_LOOK_BACK = 4  # components


@frozen(eq=False)
class Neighbours:
    """The ten nearest rows, by straight-line distance, of some or all of a table's rows."""

    asking: Indices  # the rows whose neighbours are known
    is_near: Mask  # those rows by all rows. A row that ties with the tenth nearest is near too

    @classmethod
    def of(cls, rows: Array) -> "Neighbours":
        """Return the neighbours among these rows, of which there must be more than ten."""
        asking = evenly_spaced(np.arange(len(rows)), _PAIRS // len(rows))
        distances, sizes = _distances(rows, asking)
        tenth = np.partition(distances, NEAREST - 1)[:, [NEAREST - 1]]
        return cls(asking, distances <= tenth + _ROUNDING * (sizes[:, None] + np.abs(tenth)))

    def share_kept(self, scores: Array) -> float:
        """Return the share of the ten nearest by the same rows' ``scores`` that were among the ten nearest before."""
        nearest = np.argpartition(_distances(scores, self.asking)[0], NEAREST - 1)[:, :NEAREST]
        return float(np.take_along_axis(self.is_near, nearest, 1).mean())

    def fewest_components(self, scores: Array, share: float) -> int:
        """Return the fewest leading columns of ``scores`` that keep this share of the neighbours, or else all."""

        def is_enough(k: int) -> bool:
            return self.share_kept(scores[:, :k]) >= share

        found = bisect_left(range(scores.shape[1]), True, 1, key=is_enough)
        # One more component now and then loses a neighbour, so a slightly smaller k may be enough as well.
        return next(filter(is_enough, range(max(found - _LOOK_BACK, 1), found - 1)), found)


def _distances(rows: Array, asking: Indices) -> tuple[AnyArray, AnyArray]:
    """Return the ``asking`` rows' squared distances to all others, less their own squared sizes; and those sizes."""
    # Single precision is three times as fast. About the median, no wild row costs the others their digits.
    centred = rows - np.median(rows[asking], 0)
    points = np.divide(centred, max(centred.max(), -centred.min()) or 1, out=np.empty_like(rows, np.float32))
    distances, sizes = (-2 * points[asking]) @ points.T, np.einsum("ij,ij->i", points, points)
    distances += sizes
    distances[np.arange(len(asking)), asking] = np.inf
    return distances, sizes[asking]
