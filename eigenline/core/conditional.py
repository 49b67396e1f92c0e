"""The distribution of a row's gaps given its other cells, for standardized rows that hold zero in their gaps."""

from collections.abc import Iterator

import numpy as np
from attrs import frozen

from eigenline.core import Array, Indices, Mask

_BATCH_CELLS = 2**17


@frozen(eq=False)
class FullCovariance:
    """A normal distribution with any covariance, given by its inverse."""

    precision: Array

    def fill(self, rows: Array, absent: Mask, weights: Array) -> Array:
        """Put the conditional means into ``rows``. Return the weighted sum of the conditional covariances."""
        width = len(self.precision)
        pull = rows @ self.precision
        total = np.zeros(width * width)
        for members, gaps in _by_number_of_gaps(absent):
            cells = gaps[:, :, None] * width + gaps[:, None, :]
            covariances = np.linalg.inv(self.precision.take(cells))
            rows[members[:, None], gaps] = -np.matvec(covariances, pull[members[:, None], gaps])
            total += np.bincount(cells.ravel(), (covariances * weights[members, None, None]).ravel(), len(total))
        return total.reshape(width, width)


def _by_number_of_gaps(absent: Mask) -> Iterator[tuple[Indices, Indices]]:
    counts = absent.sum(1)
    for count in np.unique(counts[counts > 0]):
        members = np.flatnonzero(counts == count)
        step = max(_BATCH_CELLS // count**2, 1)
        for start in range(0, len(members), step):
            batch = members[start : start + step]
            yield batch, np.nonzero(absent[batch])[1].reshape(-1, count)
