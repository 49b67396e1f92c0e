"""The statistics that the reference's rows would have had as new rows.

``values`` are the rows as they were fitted, and ``judged`` the same with their gaps and rare events rebuilt.
"""

import numpy as np

from eigenline.core import Array, Indices
from eigenline.core.moments import digest, merge
from eigenline.core.outliers.detector import RESIDUAL, SPE, T2, Detector
from eigenline.core.sampling import evenly_spaced

_PROBES, _NEIGHBOURS, _MOST_COLUMNS = 300, 8, 300  # rows examined; the neighbour compared with the first
_MOST_PAIRS = 1_000_000  # of a probe and a row. With many rows the margin is small, and few probes will do
_BY_CHANCE, _MOST_KINSHIP = 1.1, 3.0  # the ratio of neighbours' distances that chance gives; the cap on its excess
_MARGIN = 9.0  # for each unit of kinship and of mean leverage, as AR(1) rows of 5 to 30 columns need


def one_by_one(detector: Detector, judged: Array) -> Array:
    """Return each row's statistics (rows by 3) had it been left out of the fit.

    A row's leverage gives these without a refit, in any row order.
    """
    rows, statistics = detector.spectrum.rows, detector.statistics(judged)
    t2, spe, residual = statistics.T

    def left(distance: Array) -> Array:
        """Return one less the leverage."""
        return np.maximum(1 - 1 / rows - distance / (rows - 1), 1 / rows**2)

    on_kept, on_all = left(t2), left(t2 + residual)
    held = np.empty_like(statistics)
    held[:, T2] = t2 / on_kept
    held[:, SPE] = (spe + _narrower_scales(detector, judged)) / on_kept**2
    if detector.spectrum.rank < rows - 1:
        held[:, RESIDUAL] = np.maximum((t2 + residual) / on_all - held[:, T2], residual)
    else:
        held[:, RESIDUAL] = _residual_of_wide(detector, judged)
    return held


def autocorrelation_margin(detector: Detector, values: Array) -> float:
    """Return the factor, 1 or more, by which leave-one-out limits must widen because rows resemble their neighbours.

    A row that is left out has still been seen through them.

    The rows of a series lie along a thread, in whatever order they come: a row's eighth neighbour is several times as
    far away as its first. The same ratio among the rows opposite to it is what chance gives.
    """
    spectrum, (rows, columns) = detector.spectrum, values.shape
    if columns > _MOST_COLUMNS or not 2 * max(columns, _NEIGHBOURS) < rows <= spectrum.rows < 500 * columns:
        return 1.0
    whitened = detector.scaling.project(values, spectrum.loadings / np.sqrt(spectrum.eigenvalues[: spectrum.rank]))
    lengths = np.maximum(np.linalg.norm(whitened, axis=1), 1e-150)
    directions = whitened / lengths[:, None]
    probes = directions[evenly_spaced(np.argsort(lengths), min(_PROBES, _MOST_PAIRS // rows))]
    cosines = np.vstack([_ends(probes[start : start + 32] @ directions.T) for start in range(0, len(probes), 32)])
    angles = np.median(np.abs([1, 1, -1, -1] - cosines[:, [-2, -1 - _NEIGHBOURS, 0, _NEIGHBOURS - 1]]), axis=0) + 1e-9
    kinship = np.clip(angles[1] / angles[0] * angles[2] / angles[3] - _BY_CHANCE, 0, _MOST_KINSHIP)
    if not kinship:
        return 1.0
    # Rows that share a level are close too, and new rows will be as close to them.
    measured = ((np.diff(np.sort(values, axis=0), axis=0) > 0).sum(0) >= _NEIGHBOURS).sum()
    return float(1 + _MARGIN * kinship * measured / spectrum.rows)


def _ends(cosines: Array) -> Array:
    """Return the few least and the few greatest values of each row, in rising order."""
    cosines.partition(_NEIGHBOURS, axis=1)
    cosines[:, _NEIGHBOURS:].partition(-1 - _NEIGHBOURS, axis=1)
    return np.sort(np.hstack([cosines[:, :_NEIGHBOURS], cosines[:, -1 - _NEIGHBOURS :]]), axis=1)


def _narrower_scales(detector: Detector, values: Array) -> Array:
    """Return what each row's SPE gains when it no longer widens its columns' scales. This matters in a short table."""
    scaling, spectrum = detector.scaling, detector.spectrum
    if spectrum.rows > 1000 or not scaling.standardize or not detector.has_residual_space:
        return np.zeros(len(values))
    scaled, kept = scaling.apply(values), spectrum.loadings[:, : detector.k]
    wider = np.square(scaled)
    wider *= -spectrum.rows / (spectrum.rows - 1) ** 2 / np.maximum(scaling.spread, 1e-150) ** 2
    wider += 1
    wider[wider <= 1e-9] = 1  # a column that varies in this row alone says nothing about how far new rows lie
    wider *= (spectrum.rows - 1) / max(spectrum.rows - 2, 1)
    np.divide(scaled, np.sqrt(wider, out=wider), out=wider)
    gain = np.einsum("ij,ij->i", wider, wider) - np.einsum("ij,ij->i", scaled, scaled)
    return np.maximum(gain - ((wider @ kept) ** 2).sum(1) + ((scaled @ kept) ** 2).sum(1), 0)


def _residual_of_wide(detector: Detector, values: Array) -> Array:
    """Return each row's held-out residual in a table with no more rows than dimensions.

    Each row then has a dimension to itself, so it is regressed on the other rows.
    """
    spectrum = detector.spectrum
    variances = spectrum.eigenvalues[: spectrum.loadings.shape[1]]
    whitened = detector.scaling.project(values, spectrum.loadings) ** 2 / variances
    first, second = (np.maximum(whitened @ variances**-power, 1e-300) for power in (1.0, 2.0))
    inside = np.maximum((spectrum.rows - 1) * ((spectrum.rows - 1) * second / first**2 - 1) - detector.k, 0)
    return inside + (spectrum.rows - 1) ** 2 / first / detector.noise


def in_blocks(detector: Detector, values: Array, judged: Array, blocks: Indices) -> Array:
    """Return the rows' statistics, each under a fit to the other blocks.

    ``blocks`` has each row's block number.
    """
    members = [np.flatnonzero(blocks == block) for block in np.unique(blocks)]
    digests = [digest(values[rows]) for rows in members]
    statistics, columns = np.empty((len(values), 3)), values.shape[1]
    for block, rows in enumerate(members):
        other = detector.refit(merge(digests[:block] + digests[block + 1 :]))
        # A column that varies in this block alone says nothing about how far new rows lie.
        statistics[rows] = other.statistics(np.where(other.scaling.deviation > 0, judged[rows], np.nan))
        if other.spectrum.rows > 2 * columns:  # a fit to fewer rows than the final one misses by more
            statistics[rows, RESIDUAL] *= (1 - columns / other.spectrum.rows) / (1 - columns / detector.spectrum.rows)
    return statistics
