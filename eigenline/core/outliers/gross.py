"""Find the gross outliers of a reference, which would otherwise stretch the fit until it covers them."""

import numpy as np

from eigenline.core import Array, Mask
from eigenline.core.sampling import evenly_spaced
from eigenline.core.threads import chunks

_LEAST_ROWS = 12
_MOST_SHARE = 0.2
_MOST_COLUMNS_TOGETHER = 300
_CORE_ROWS = 5000
_RIDGE = 0.01  # of a column's variance: a break in a relation is gross only if it is large in the columns' units
_LEAST_TAIL = 10
_COMMON, _IN_CLASSES = 0.01, 0.75  # of the rows: in one class, and in all such
_GAP = 2.5  # times the tail's weight, which is the usual step between its two highest values
_LEAST_GAP = np.log(1.5)
_FAR = 6.0  # times the median distance, which is squared


def gross_outliers(values: Array) -> Mask:
    """Return a mask of the rows that stand apart from the tail, by a Mahalanobis distance fitted to typical rows."""
    rows, columns = values.shape
    if rows < _LEAST_ROWS:
        return np.zeros(rows, bool)
    scaled = _robustly_scaled(values)
    distances = np.einsum("ij,ij->i", scaled, scaled)
    if columns > _MOST_COLUMNS_TOGETHER or rows < 5 * columns:
        return _beyond_tail(distances)
    some, together = evenly_spaced(scaled, _CORE_ROWS), evenly_spaced(distances, _CORE_ROWS)
    for _ in range(2):
        together = _mahalanobis(some, some[together <= np.quantile(together, 0.75)])
    together = _mahalanobis(scaled, some[together <= np.quantile(together, 0.5) * 4])
    # A gap filled with the median looks odd among correlated columns, and is no outlier.
    gaps = np.isnan(values).any(1)
    return _beyond_tail(np.where(gaps, np.minimum(distances, together), together))


def _robustly_scaled(values: Array) -> Array:
    """Return the rows centred on the medians and scaled by robust spreads. Gaps and indicator columns become 0."""
    some = evenly_spaced(values, max(min(_CORE_ROWS, 1_000_000 // values.shape[1]), 100))
    ordered = np.sort(some, axis=0)
    last = np.maximum((~np.isnan(some)).sum(0) - 1, 0)

    def quantile(share: float) -> Array:
        return np.take_along_axis(ordered, (last * share).round().astype(int)[None], 0)[0]

    middle = quantile(0.5)
    spread = (quantile(0.8) - quantile(0.2)) / 1.683
    # Where many rows share a value the middle says little: the unit is at least the usual step away from that value.
    ties = (some == middle).sum(0)
    tied = np.flatnonzero(ties > last / 4)
    steps = np.sort(np.abs(some[:, tied] - middle[tied]), axis=0)
    usual = steps[(ties + last)[tied] // 2, np.arange(len(tied))]
    spread[tied] = np.maximum(usual, (quantile(0.97) - quantile(0.03))[tied] / 3.762)
    # In a column of a few classes, such as income brackets, a class of many rows is no outlier however far it lies.
    many = max(int(_COMMON * len(some)), _LEAST_TAIL)
    common = ordered[many:] == ordered[:-many]
    furthest = np.abs(ordered[many:] - middle).max(0, where=common, initial=0)
    spread = np.where(common.sum(0) > _IN_CLASSES * last, np.maximum(spread, furthest / 2), spread)
    is_indicator = (quantile(0) == 0) & (quantile(1) == 1) & (ties > last / 4)  # with fractions where it was filled
    measured = (spread > 0) & ~is_indicator
    scaled = values - middle
    scaled *= np.divide(1, spread, out=np.zeros_like(spread), where=measured)
    scaled[np.isnan(scaled)] = 0
    return scaled


def _mahalanobis(scaled: Array, core: Array) -> Array:
    """Return each row's squared distance from the ``core`` rows, in their own covariance."""
    centre = core.mean(0)
    centred = core - centre
    covariance = centred.T @ centred / len(core)
    # A rare value is not an outlier, even where the typical rows never have it.
    covariance += np.diag(np.where(np.diag(covariance) < 0.05, 1.0, _RIDGE))
    whitening, distances = np.linalg.inv(np.linalg.cholesky(covariance)).T, np.empty(len(scaled))
    for rows in chunks(*scaled.shape):
        whitened = (scaled[rows] - centre) @ whitening
        distances[rows] = np.einsum("ij,ij->i", whitened, whitened)
    return distances


def _beyond_tail(distances: Array) -> Mask:
    """Return a mask of the rows above the first gap that is too wide for the tail below it.

    A heavy tail thus widens its own fence.

    The tail's weight is Hill's estimate: the mean of its log distances over the lowest of them.
    """
    logs = np.log(distances + 1e-12)
    rising, rows = np.sort(logs), len(logs)
    below = np.arange(rows - int(_MOST_SHARE * rows), rows)
    tail = np.minimum(np.maximum(below // 10, _LEAST_TAIL), below // 2)
    sums = np.append(0, np.cumsum(rising))
    weight = (sums[below] - sums[below - tail]) / tail - rising[below - tail - 1]
    # Gaps narrow further down a tail, so one that has several rows above it need be less wide.
    above = rows - below
    widest = np.maximum(weight * (_GAP + np.log(above)) / np.sqrt(above), _LEAST_GAP)
    apart = (rising[below] - rising[below - 1] > widest) & (rising[below] > np.median(logs) + np.log(_FAR))
    return logs >= rising[below[apart.argmax()]] if apart.any() else np.zeros(rows, bool)
