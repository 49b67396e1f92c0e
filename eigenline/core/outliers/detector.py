"""A row's three distances from a fit, and the columns to blame for them."""

from functools import cached_property

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from eigenline.core import EPSILON, Array, Indices
from eigenline.core.moments import Digest
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import Spectrum, decompose
from eigenline.core.threads import chunks

T2, SPE, RESIDUAL = range(3)
STATISTICS = ("T2", "SPE", "residual")
MOST_BLAMED = 3
_LEAST_VARIANCE = 1e-7  # of the average column's: an exact relation may be off by rounding and still hold
_RIVAL = 0.9  # a column that explains this share of what the best one does is blamed with it
_MOST_REBUILT = 64  # a row with more gaps keeps its fills
_LARGE_FIT = 2e9  # rows times columns squared


@frozen(eq=False)
class Detector:
    """T² within the first k components; SPE and the eigenvalue-scaled residual outside them."""

    scaling: Scaling
    spectrum: Spectrum
    k: int

    @classmethod
    def fit(cls, digest: Digest, standardize: bool, k: int) -> "Detector":
        """Return a detector for the digest's rows, with k components or as many as their rank allows."""
        scaling = Scaling.fit(digest, standardize)
        spectrum = decompose(digest, scaling)
        return cls(scaling, spectrum, min(k, spectrum.rank))

    def refit(self, digest: Digest) -> "Detector":
        """Return a detector with the same k and kind of scaling, fitted to other rows."""
        scaling = self.scaling.refit(digest)
        spectrum = decompose(digest, scaling)
        return Detector(scaling, spectrum, min(self.k, spectrum.rank))

    @property
    def has_residual_space(self) -> bool:
        """Return whether any direction lies outside the k components, so that SPE can be measured."""
        return self.k < self.spectrum.columns

    @property
    def least_variance(self) -> float:
        """Return the floor on a direction's variance, below which variation counts as rounding."""
        varying = self.scaling.coding.shared(self.scaling.spread)[self.scaling.spread > 0]
        return _LEAST_VARIANCE * float(varying.min() ** 2 if len(varying) else 1)

    @property
    def noise(self) -> float:
        """Return the mean variance of the discarded directions."""
        discarded = self.spectrum.total - self.spectrum.eigenvalues[: self.k].sum()
        return max(discarded / max(self.spectrum.columns - self.k, 1), self.least_variance)

    @cached_property
    def weights(self) -> tuple[Array, Array]:
        """Return the three statistics' weights on the squared scores (components by 3), and on the remainder (3).

        The remainder is a row's squared distance from all the components.
        """
        spectrum = self.spectrum
        variances = spectrum.eigenvalues[: spectrum.loadings.shape[1]]
        kept = np.arange(len(variances)) < self.k
        on_scores = np.column_stack([kept / variances, ~kept, ~kept / np.maximum(variances, self.least_variance)])
        unseen = spectrum.columns - len(variances)
        for_want_of_rows = spectrum.partial or len(variances) == spectrum.rows - 1  # and not for an exact relation
        outside = self.noise if for_want_of_rows else self.least_variance
        return on_scores, np.array([0, 1, 1 / outside]) if unseen > 0 else np.zeros(3)

    @cached_property
    def _whitening(self) -> Array:
        """Return the matrix that turns centred rows into scores of unit variance."""
        loadings = self.spectrum.loadings
        return loadings / self.scaling.scale[:, None] / np.sqrt(self.spectrum.eigenvalues[: loadings.shape[1]])

    @cached_property
    def _single(self) -> NDArray[np.float32] | None:
        """Return `_whitening` in single precision, then the directions of exact relations, such as a category's sum.

        None if the fit is small or wide, or would lose over three digits.
        """
        spectrum, scaling, rank = self.spectrum, self.scaling, self.spectrum.loadings.shape[1]
        large = spectrum.rows * spectrum.columns**2 > _LARGE_FIT and 2 * rank > spectrum.columns
        if not large or not scaling.deviation.all() or spectrum.eigenvalues[rank - 1] < 1e-6 * spectrum.eigenvalues[0]:
            return None
        in_range = (np.abs(np.log10(scaling.deviation)) < 20) & (np.abs(scaling.mean.value) < 1e8 * scaling.deviation)
        if not in_range.all():
            return None
        matrix = self._whitening
        if rank < spectrum.columns:
            outside = np.linalg.qr(spectrum.loadings, "complete")[0][:, rank:]
            matrix = np.hstack([matrix, outside / scaling.scale[:, None]])
        return matrix.astype(np.float32)

    def statistics(self, values: Array) -> Array:
        """Return each row's T², SPE and residual (rows by 3)."""
        on_scores, on_outside = self.weights
        variances = self.spectrum.eigenvalues[: len(on_scores)]
        on_squares, result = on_scores * variances[:, None], np.empty((len(values), 3))
        for rows in chunks(*values.shape):
            centred = self.scaling.mean.deviations(values[rows])
            squares = centred @ self._whitening
            squares *= squares
            result[rows] = squares @ on_squares
            if on_outside.any():
                centred *= centred
                outside = centred @ self.scaling.scale**-2.0 - squares @ variances
                result[rows] += np.outer(np.maximum(outside, 0), on_outside)
        return result

    @property
    def estimates(self) -> bool:
        """Return whether `estimate` works in single precision, and so differs from `statistics`."""
        return self._single is not None

    def estimate(self, values: Array) -> Array:
        """Return `statistics` to about five digits, in half the time where the fit is large."""
        if self._single is None:
            return self.statistics(values)
        unit = np.array([1, self.noise, 1])
        on_scores, on_outside = self.weights
        on_squares = np.tile(on_outside / unit, (self.spectrum.columns, 1)).astype(np.float32)
        on_squares[: len(on_scores)] = on_scores * self.spectrum.eigenvalues[: len(on_scores), None] / unit
        mean, result = self.scaling.mean.value, np.empty((len(values), 3))
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in chunks(*values.shape):
                centred = np.subtract(values[rows], mean, out=np.empty_like(values[rows], np.float32))
                squares = centred @ self._single
                squares *= squares
                result[rows] = squares @ on_squares
        result *= unit
        lost = np.flatnonzero(~np.isfinite(result @ np.ones(3)))  # to a gap or an overflow
        result[lost] = self.statistics(values[lost])
        return result

    def relations(self, watched: int) -> "QuadraticForm":
        """Return the inverse covariance, which predicts a column from the others.

        If SPE is the ``watched`` statistic, all the discarded directions are given one variance.
        """
        return self.index(np.array([1, 1 / self.noise, 0] if watched == SPE else [1.0, 0, 1]))

    def index(self, mix: Array) -> "QuadraticForm":
        """Return the sum of the three statistics, weighted by ``mix``, as a quadratic form."""
        on_scores, on_outside = self.weights
        # SPE weighs all that is discarded alike, so the kept loadings are enough, unless rounding would swamp them.
        if mix[SPE] and not mix[RESIDUAL] and self.spectrum.eigenvalues[0] < 1e8 * self.noise:
            return QuadraticForm(
                self.spectrum.loadings[:, : self.k], on_scores[: self.k] @ mix - mix[SPE], float(mix[SPE])
            )
        outside = float(on_outside @ mix)
        return QuadraticForm(self.spectrum.loadings, on_scores @ mix - outside, outside)


@frozen(eq=False)
class QuadraticForm:
    """The quadratic form M = V·diag(weights)·Vᵀ + outside·I on scaled rows, which is never built whole."""

    loadings: Array
    weights: Array
    outside: float

    @cached_property
    def diagonal(self) -> Array:
        """Return the diagonal of M, kept above zero so that it can be divided by."""
        return np.maximum(self.loadings**2 @ self.weights + self.outside, max(EPSILON * self.outside, 1e-300))

    def times(self, scaled: Array) -> Array:
        """Return ``scaled @ M`` (rows by columns)."""
        return (scaled @ self.loadings * self.weights) @ self.loadings.T + self.outside * scaled

    def of(self, scaled: Array) -> Array:
        """Return the form's value, xᵀMx, for each row x."""
        return np.einsum("ij,ij->i", self.times(scaled), scaled)

    def surprises(self, scaled: Array) -> Array:
        """Return how far each cell is from what the rest of its row predicts (rows by columns)."""
        return self.times(scaled) / self.diagonal

    def rebuild(self, scaled: Array, columns: Indices) -> Array:
        """Return the rows with the given cells (as many in each row) moved to where the form is smallest."""
        picked = self.loadings[columns]
        block = (picked * self.weights) @ picked.transpose(0, 2, 1) + self.outside * np.eye(columns.shape[1])
        block += 1e-10 * self.diagonal[columns][:, :, None] * np.eye(columns.shape[1])
        pull = np.take_along_axis(self.times(scaled), columns, 1)
        rebuilt = scaled.copy()
        rebuilt[np.arange(len(scaled))[:, None], columns] -= np.linalg.solve(block, pull[:, :, None])[:, :, 0]
        return rebuilt

    def fill_gaps(self, scaled: Array, missing: np.ndarray) -> Array:
        """Return the rows with missing cells rebuilt, so that no row looks odd for the mean that was put in its gap."""
        filled, gaps = scaled.copy(), missing.sum(1)
        for number in np.unique(gaps[(gaps > 0) & (gaps <= _MOST_REBUILT)]):
            alike = np.flatnonzero(gaps == number)
            for part in chunks(len(alike), max(number * self.loadings.shape[1], 201)):
                rows = alike[part]
                filled[rows] = self.rebuild(scaled[rows], np.nonzero(missing[rows])[1].reshape(-1, number))
        return filled

    def blame(self, scaled: Array, normal: float) -> tuple[Indices, Array]:
        """Return up to three columns to blame for each row (-1 for none), and the scaled value expected in each.

        By reconstruction-based contribution (Alcala and Qin 2009): the column whose repair lowers the index most,
        then more while it stays above ``normal``. Two columns that explain a row equally well are both named.
        """
        rows = np.arange(len(scaled))
        blamed, expected = np.full((len(scaled), MOST_BLAMED), -1), np.full((len(scaled), MOST_BLAMED), np.nan)
        surprise = self.surprises(scaled)
        gains = surprise**2 * self.diagonal
        blamed[:, 0] = gains.argmax(1)
        best, gains[rows, blamed[:, 0]] = gains.max(1), -1
        rival = gains.argmax(1)
        tied = gains[rows, rival] >= _RIVAL * best
        for named in range(1, min(MOST_BLAMED, scaled.shape[1]) + 1):
            rebuilt = self.rebuild(scaled[rows], blamed[rows, :named])
            expected[rows, :named] = np.take_along_axis(rebuilt, blamed[rows, :named], 1)
            if named < min(MOST_BLAMED, scaled.shape[1]):
                pull = self.times(rebuilt)
                still_odd = (pull * rebuilt).sum(1) > normal
                rows, gains = rows[still_odd], pull[still_odd] ** 2 / self.diagonal
                np.put_along_axis(gains, blamed[rows, :named], -1, 1)
                blamed[rows, named] = gains.argmax(1)
        rows = np.flatnonzero(tied & (blamed[:, 1] < 0))
        blamed[rows, 1], expected[rows, 1] = rival[rows], (scaled - surprise)[rows, rival[rows]]
        return blamed, expected
