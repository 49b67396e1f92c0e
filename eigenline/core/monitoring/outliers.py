"""Find the gross outliers of a reference, which would otherwise stretch the fit until it covers them."""

import numpy as np

from eigenline.core import Array, Mask
from eigenline.core.sampling import evenly_spaced

_LEAST_ROWS = 12
_MOST_SHARE = 0.2
_MOST_COLUMNS_TOGETHER = 300
_CORE_ROWS = 5000


def gross_outliers(values: Array) -> Mask:
    """Rows far beyond the tail of the rest, by a Mahalanobis distance fitted to the most typical three quarters."""
    rows, columns = values.shape
    if rows < _LEAST_ROWS:
        return np.zeros(rows, bool)
    scaled = _robustly_scaled(values)
    distances = (scaled**2).sum(1)
    if columns <= _MOST_COLUMNS_TOGETHER and rows >= 5 * columns:
        gaps = np.isnan(values).any(1)
        together = distances
        for _ in range(3):
            together = _mahalanobis(scaled, np.flatnonzero(together <= np.quantile(together, 0.75)))
        # A gap filled with the median looks odd among correlated columns, and is no outlier.
        gross = np.where(gaps, _beyond_tail(distances), _beyond_tail(together))
    else:
        gross = _beyond_tail(distances)
    return gross if gross.mean() <= _MOST_SHARE else np.zeros(rows, bool)


def _robustly_scaled(values: Array) -> Array:
    """Scaled by the middle 60% of each column, or by all of it where that part is one value."""
    some = evenly_spaced(values, _CORE_ROWS)
    present = ~np.isnan(some)
    ordered = np.sort(some, axis=0)
    low, middle, high = (
        np.take_along_axis(ordered, (np.maximum(present.sum(0) - 1, 0) * share).round().astype(int)[None], 0)[0]
        for share in (0.2, 0.5, 0.8)
    )
    centred = np.nan_to_num(values - middle)
    spread = np.where(high > low, (high - low) / 1.683, np.abs(centred).max(0) / 3)
    return centred / np.where(spread > 0, spread, 1)


def _mahalanobis(scaled: Array, typical: np.ndarray) -> Array:
    core = scaled[evenly_spaced(typical, _CORE_ROWS)]
    centre = core.mean(0)
    covariance = (core - centre).T @ (core - centre) / len(core)
    # A rare value is not an outlier, even where the typical rows never have it.
    covariance += np.diag(np.where(np.diag(covariance) < 0.05, 1.0, 1e-4))
    return (((scaled - centre) @ np.linalg.inv(np.linalg.cholesky(covariance)).T) ** 2).sum(1)


def _beyond_tail(distances: Array) -> Mask:
    """On the log scale, so that a table with naturally heavy tails widens its own fence."""
    logs = np.log(distances + 1e-12)
    middle, upper = np.quantile(logs, [0.5, 0.75])
    return logs > middle + max(8 * (upper - middle), np.log(6))
