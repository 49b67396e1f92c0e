"""Centring and scaling, with the divisor n-1."""

from collections.abc import Sequence

import numpy as np
from attrs import Factory, evolve, frozen

from eigenline.core import Array, Indices, Mask
from eigenline.core.moments import Digest, Mean
from eigenline.core.threads import chunks, in_parallel, shares

CONSTANT_TOLERANCE = 1e-14  # of the mean: a few dozen rounding steps


def is_constant(digest: Digest) -> Mask:
    """Return a mask of the columns whose only variation is rounding."""
    return np.sqrt(digest.variance) <= CONSTANT_TOLERANCE * np.abs(digest.mean.value)


@frozen(eq=False)
class Coding:
    """The columns that stand for a user's column together, and so are not each given unit variance."""

    indicators: Indices = Factory(lambda: np.empty(0, np.intp))  # of a category's levels, weighted as in FAMD
    pairs: Indices = Factory(lambda: np.empty((0, 2), np.intp))  # a sine and a cosine, which share one unit
    vectors: Sequence[Indices] = ()  # the elements of each, which share one unit

    def shared(self, deviation: Array) -> Array:
        """Return each column's deviation, with the root mean square of a vector's for each element that varies."""
        shared = deviation.copy()
        for elements in self.vectors:
            varying = elements[deviation[elements] > 0]
            shared[varying] = np.linalg.norm(deviation[varying]) / np.sqrt(max(len(varying), 1))
        return shared

    def linear(self, columns: int) -> Mask:
        """Return a mask of the columns that are neither indicators nor angles, so that more and less mean something."""
        return ~np.isin(np.arange(columns), np.append(self.indicators, self.pairs))


@frozen(eq=False)
class Scaling:
    """Turns rows into what PCA decomposes: ``(x - mean) / scale``, with missing cells at zero."""

    mean: Mean
    scale: Array
    deviation: Array  # each column's standard deviation; 0 for a constant
    standardize: bool = True
    coding: Coding = Factory(Coding)

    @classmethod
    def fit(cls, digest: Digest, standardize: bool = True, coding: Coding | None = None) -> "Scaling":
        """Return the scaling for the digest's rows. A constant column gets the scale 1."""
        deviation, coding = np.where(is_constant(digest), 0.0, np.sqrt(digest.variance)), coding or Coding()
        scale = coding.shared(deviation) if standardize else np.ones_like(deviation)
        shares = np.maximum(digest.mean.value[coding.indicators], 0)
        scale[coding.indicators] = np.sqrt(shares * digest.count / max(digest.count - 1, 1))
        scale[coding.pairs] = np.linalg.norm(deviation[coding.pairs], axis=1, keepdims=True)
        return cls(digest.mean, np.where(deviation > 0, scale, 1.0), deviation, standardize, coding)

    def refit(self, digest: Digest) -> "Scaling":
        """Return the same kind of scaling, fitted to other rows. A column that is constant in them keeps its scale."""
        other = Scaling.fit(digest, self.standardize, self.coding)
        return evolve(other, scale=np.where(other.deviation > 0, other.scale, self.scale))

    @property
    def spread(self) -> Array:
        """Return each column's standard deviation after scaling."""
        return self.deviation / self.scale

    def apply(self, values: Array) -> Array:
        """Return the rows centred and scaled, with missing cells at zero."""
        scaled = self.mean.deviations(values)
        scaled /= self.scale
        return scaled

    def undo(self, scaled: Array) -> Array:
        """Return scaled rows in their original units."""
        return scaled * self.scale + self.mean.value

    def project(self, values: Array, weights: Array) -> Array:
        """Return ``apply(values) @ weights``, without making a scaled copy of the table."""
        per_unit = weights / self.scale[:, None]
        # Centring after the product loses as many digits as the mean is larger than the spread.
        centre_first = bool((np.abs(self.mean.value) > 1e3 * self.deviation)[per_unit.any(1)].any())
        centre = self.mean.value @ per_unit
        result = np.empty((len(values), weights.shape[1]))

        def fill(share: slice) -> None:
            source, target = values[share], result[share]
            for rows in chunks(*source.shape):
                if not centre_first:
                    np.subtract(source[rows] @ per_unit, centre, out=target[rows])
                if centre_first or np.isnan(target[rows].sum()):
                    target[rows] = self.mean.deviations(source[rows]) @ per_unit

        list(in_parallel(fill, shares(*values.shape)))
        return result
