"""Filling gaps from the rest of their row, under a normal model of the columns."""

import numpy as np
from attrs import frozen

from eigenline.core import Array, Mask
from eigenline.core.gaps.conditional import FullCovariance, GapLayout, LowRankCovariance
from eigenline.core.gaps.incomplete import clear_factors, fit_full, fit_low_rank, representative_rows, with_ridge
from eigenline.core.scaling import CONSTANT_TOLERANCE, Scaling
from eigenline.core.spectrum import Spectrum
from eigenline.core.threads import in_parallel, shares

_MOST_ROWS, _MOST_COLUMNS_IN_FULL = 20_000, 400
_CHUNK_CELLS = 1_000_000


@frozen(eq=False)
class Imputer:
    """A normal model of the columns, and the range that each fill keeps to.

    The standardized columns' covariance is the inverse of ``precision``, of which ``ridge`` on the diagonal is
    regularization. For a wide table ``precision`` is empty, and it is ``loadings @ loadings.T + ridge * I``.
    """

    mean: Array
    deviation: Array  # 0 for a column that is constant or empty
    lowest: Array
    highest: Array
    precision: Array
    loadings: Array
    ridge: float

    @classmethod
    def fit(cls, sample: Array, lowest: Array, highest: Array, weights: Array | None = None) -> "Imputer":
        """Return the model of rows with NaN for gaps. Each column's fills keep between ``lowest`` and ``highest``."""
        weights = np.ones(len(sample)) if weights is None else weights
        chosen = representative_rows(np.isnan(sample), np.flatnonzero(weights > 0), _MOST_ROWS)
        if len(chosen) < len(sample):
            sample, weights = sample[chosen], weights[chosen]
        weights = weights * len(weights) / weights.sum()
        lowest, highest = (np.where(np.isfinite(end), end, 0.0) for end in (lowest, highest))
        rows, mean, deviation = _centred(sample, weights, (lowest + highest) / 2)
        varying, width = np.flatnonzero(deviation), len(mean)
        if len(varying) < width:
            rows, sample = rows[:, varying], sample[:, varying]
        rows /= deviation[varying]
        precision, loadings = np.zeros((0, 0)), np.zeros((width, 0))
        if not len(varying):
            return cls(mean, deviation, lowest, highest, precision, loadings, 1.0)
        if _suits_full(len(rows), deviation):
            shift, full = fit_full(rows, np.isnan(sample), weights)
            precision, ridge = _with_constants(full, deviation), full.ridge
        else:
            shift, factors = fit_low_rank(rows, np.isnan(sample), weights)
            loadings, ridge = np.zeros((width, factors.loadings.shape[1])), factors.noise
            loadings[varying] = factors.loadings
        mean[varying] += shift * deviation[varying]
        return cls(mean, deviation, lowest, highest, precision, loadings, ridge)

    @classmethod
    def of_spectrum(cls, spectrum: Spectrum, scaling: Scaling, lowest: Array, highest: Array) -> "Imputer":
        """Return what `fit` gives for a table with no gap, from the decomposition of its standardized columns."""
        count, width = spectrum.rows, int(np.count_nonzero(scaling.deviation))
        known = scaling.mean.value, scaling.deviation, lowest, highest
        if not spectrum.rank:
            return cls(*known, np.zeros((0, 0)), spectrum.loadings, 1.0)
        if _suits_full(count, scaling.deviation):
            root = spectrum.loadings[scaling.deviation > 0] * np.sqrt(spectrum.eigenvalues[: spectrum.rank])
            full = with_ridge(root @ root.T, min(count, _MOST_ROWS))
            return cls(*known, _with_constants(full, scaling.deviation), spectrum.loadings[:, :0].copy(), full.ridge)
        unlisted = max(min(count - 1, width) - len(spectrum.eigenvalues), 0)
        rest = np.full(unlisted, (spectrum.total - spectrum.eigenvalues.sum()) / max(unlisted, 1))
        values = np.append(spectrum.eigenvalues, rest)
        rank, noise = clear_factors(values, count, width, most=spectrum.loadings.shape[1])
        loadings = spectrum.loadings[:, :rank] * np.sqrt(values[:rank])
        return cls(*known, np.zeros((0, 0)), loadings, noise)

    def fill(self, values: Array) -> Array:
        """Return the rows with each gap at its conditional mean, within the range; ``values`` itself if none."""
        return self._filled(values, None)[0]

    def complete(self, values: Array, weights: Array | None = None) -> tuple[Array, Array]:
        """Return the filled rows, and the weighted sum of their conditional covariances, which their scatter lacks."""
        filled, unseen = self._filled(values, np.ones(len(values)) if weights is None else weights)
        return filled, unseen * np.outer(self.deviation, self.deviation)

    def doubt(self, absent: Mask, weights: Array) -> Array:
        """Return for each row the standard deviation that its gaps leave in a weighted sum of its cells."""
        return np.sqrt(np.maximum(self._covariance.variances(absent, weights * self.deviation), 0))

    @property
    def _covariance(self) -> FullCovariance | LowRankCovariance:
        if self.precision.size:
            return FullCovariance(self.precision, self.ridge)
        return LowRankCovariance(self.loadings, self.ridge)

    def _filled(self, values: Array, weights: Array | None) -> tuple[Array, Array | float]:
        """Return the filled rows, and with ``weights`` what the fills are unsure of, in standard units."""
        if not np.isnan(values @ np.ones(len(self.mean))).any():
            return values, 0.0
        filled = values.copy("C")  # a row's cells side by side, since its gaps are filled from them
        step = max(_CHUNK_CELLS // len(self.mean), 512)

        def fill_share(share: slice) -> Array | float:
            runs = (slice(start, min(start + step, share.stop)) for start in range(share.start, share.stop, step))
            return sum(self._fill_in_place(filled[run], None if weights is None else weights[run]) for run in runs)

        return filled, sum(in_parallel(fill_share, shares(*values.shape)))

    def _fill_in_place(self, values: Array, weights: Array | None) -> Array | float:
        """Fill the gaps of these rows, and return what the fills are unsure of."""
        gaps = GapLayout.of(np.isnan(values))
        rows = values - self.mean
        rows *= 1 / np.where(self.deviation > 0, self.deviation, np.inf)
        rows.put(gaps.places, 0)
        unseen: Array | float
        if isinstance(model := self._covariance, FullCovariance):
            means, unseen = model.condition(rows, gaps, weights)
        else:
            means = model.means(rows, gaps.absent).take(gaps.places)
            unseen = 0.0 if weights is None else model.covariance(gaps.absent, weights)
        fills = means * self.deviation[gaps.columns] + self.mean[gaps.columns]
        values.put(gaps.places, np.clip(fills, self.lowest[gaps.columns], self.highest[gaps.columns]))
        return unseen


def _suits_full(rows: int, deviation: Array) -> bool:
    return len(deviation) <= _MOST_COLUMNS_IN_FULL and bool(np.count_nonzero(deviation) <= 2 * rows)


def _with_constants(of_varying: FullCovariance, deviation: Array) -> Array:
    """Return the precision matrix of all the columns, with the identity for constant ones."""
    precision = np.eye(len(deviation))
    precision[np.ix_(deviation > 0, deviation > 0)] = of_varying.precision
    return precision


def _centred(sample: Array, weights: Array, fallback: Array) -> tuple[Array, Array, Array]:
    """Return the centred rows with zero in their gaps, and each column's mean and deviation where observed."""
    origin = np.fmin.reduce(sample, axis=0, initial=np.nan)  # subtracting a value first keeps large offsets harmless
    origin = np.where(np.isnan(origin), fallback, origin)
    rows = np.subtract(sample, origin, order="C")
    absent = np.isnan(rows)
    places = np.flatnonzero(absent)
    observed = np.maximum(weights @ ~absent, 1e-300) if len(places) else max(len(rows), 1)
    rows.put(places, 0)
    offset = weights @ rows / observed
    rows -= offset
    rows.put(places, 0)
    mean, deviation = origin + offset, np.sqrt(np.einsum("i,ij,ij->j", weights, rows, rows) / observed)
    return rows, mean, np.where(deviation > CONSTANT_TOLERANCE * np.abs(mean), deviation, 0.0)
