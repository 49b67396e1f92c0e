"""Set a monitor's limits, from rows that the fit did not see wherever there are enough of them."""

import numpy as np
from scipy.special import chdtri, fdtri, ndtri

from eigenline.core import Array, Indices
from eigenline.core.lags import serial_correlation
from eigenline.core.moments import digest, merge
from eigenline.core.monitoring.detector import RESIDUAL, SPE, Detector
from eigenline.core.monitoring.events import RareEvents
from eigenline.core.monitoring.monitor import Baseline, Monitor, highest_run, longest_repeat, mix_of, severity_of
from eigenline.core.monitoring.outliers import gross_outliers
from eigenline.core.sampling import evenly_spaced

BURST_ROWS = 5
SMALL_TABLE = 100
_ROWS_FOR_EACH_COLUMN = 4  # with fewer, the discarded eigenvalues are too poorly known to divide by
_LEAST_NIGHTS = 3
_STRONGLY_SERIAL = 0.7
_MEMORIES_IN_A_BLOCK = 8


def calibrate(
    detector: Detector, sample: Array, head: Array, rate: float, standardize: bool, nights: Indices | None = None
) -> Monitor:
    """``sample`` is in table order, ``head`` is consecutive rows, and ``nights`` is where each sampled row is from."""
    gross = gross_outliers(sample)
    clean = sample[~gross] if gross.any() else sample
    summary = digest(clean)
    # An outlier that the sample missed still shows in the whole table's variance.
    if gross.any() or (detector.scaling.deviation**2 > 4 * summary.variance)[summary.variance > 0].any():
        refitted = Detector.fit(summary, standardize, detector.k)
        if refitted.k:
            detector = refitted
    (rows, columns), events = clean.shape, RareEvents.find(clean)
    share = rate / 2 if detector.has_residual_space else rate
    # Of the noise, since a table that is merely sorted has serial columns too.
    serial = float(np.median(serial_correlation(detector.relations(SPE).surprises(detector.scaling.apply(head)))))
    textbook = rows < 10 or (2 * columns < rows < SMALL_TABLE and not (rows >= 50 and serial > _STRONGLY_SERIAL))
    watched = SPE if textbook or rows < _ROWS_FOR_EACH_COLUMN * columns else RESIDUAL
    limits, seen = textbook_limits(detector, share), detector.statistics(clean)
    if textbook:
        method, statistics = "textbook", seen
        surprises = detector.relations(watched).surprises(detector.scaling.apply(clean)) * rows / max(rows - columns, 1)
    else:
        method, block_of_row = _blocks(rows, columns, serial, None if nights is None else nights[~gross])
        statistics, surprises = _held_out(clean, block_of_row, detector, standardize, watched)
        complete = ~np.isnan(events.as_gaps(clean)).any(1)
        usable = complete if complete.sum() >= max(min(SMALL_TABLE, 0.7 * rows), rows / 10) else np.ones(rows, bool)
        # A limit estimated from few independent rows is too low more often than it is too high.
        centred = statistics[usable] - statistics[usable].mean(0)
        persistence = np.clip((centred[1:] * centred[:-1]).sum(0) / ((centred**2).sum(0) + 1e-300), 0, 0.99)
        shares = share / (1 + 60 * (1 + persistence) / (1 - persistence) / usable.sum())
        found = np.maximum(_upper_limits(statistics[usable], shares), _upper_limits(seen[usable], shares))
        limits = np.where(np.isfinite(limits), np.maximum(found, _floors(detector)), np.inf)
        statistics = statistics[usable]

    severity = severity_of(statistics, mix_of(limits, watched))
    squares = detector.scaling.apply(clean) ** 2
    baseline = Baseline(
        serial=serial_correlation(head),
        kurtosis=np.maximum((squares**2).mean(0) / np.maximum(squares.mean(0) ** 2, 1e-300), 3),
        repeats=_repeats(head, sample),
        surprise=np.sqrt((surprises**2).mean(0)),
        burst=highest_run(severity, BURST_ROWS),
        peak=highest_run(severity, 1),
    )
    return Monitor(detector, limits, watched, method, rate, int(gross.sum()), baseline, events)


def _repeats(head: Array, sample: Array) -> Array:
    """The highest of three estimates: from the first rows, from rows all over, and from the commonest value."""
    spaced = evenly_spaced(sample, len(head))
    following = (((rows[1:] == rows[:-1]).sum(0) + 0.5) / len(rows) for rows in (head, spaced))
    return np.maximum.reduce([*following, (longest_repeat(np.sort(spaced, 0)) / len(spaced)) ** 2])


def textbook_limits(detector: Detector, share: float) -> Array:
    """Hotelling's F limit for a new row's T² and residual, and Jackson and Mudholkar's for SPE."""
    spectrum, k = detector.spectrum, detector.k
    rows, discarded = spectrum.rows, spectrum.eigenvalues[k : spectrum.rank]

    def hotelling(dimensions: int) -> float:
        free = max(rows - dimensions, 1)
        return float(dimensions * (rows**2 - 1) / (rows * free) * fdtri(dimensions, free, 1 - share))

    if not detector.has_residual_space:
        return np.array([hotelling(k), np.inf, np.inf])
    spe = 0.0
    if len(discarded):
        first, second, third = (((discarded / discarded[0]) ** power).sum() for power in (1, 2, 3))
        h = max(1 - 2 * first * third / (3 * second**2), 1e-3)
        base = ndtri(1 - share) * np.sqrt(2 * second) * h / first + 1 + second * h * (h - 1) / first**2
        spe = discarded[0] * first * base ** (1 / h)
    return np.maximum([hotelling(k), spe, hotelling(len(discarded)) if len(discarded) else 0], _floors(detector))


def _floors(detector: Detector) -> Array:
    """Where the columns are exactly dependent, the limits would otherwise measure rounding."""
    return np.array([1e-6, 8 * detector.least_variance, 8])


def _blocks(rows: int, columns: int, serial: float, nights: Indices | None) -> tuple[str, Indices]:
    most = 10 if columns <= 300 else 5
    if nights is not None and len(distinct := np.unique(nights)) >= _LEAST_NIGHTS:
        return "held-out nights", np.searchsorted(distinct, nights) * min(most, len(distinct)) // len(distinct)
    # A block that is short beside the series' memory has been seen through its neighbours.
    blocks = int(np.clip(rows * (1 - serial) / _MEMORIES_IN_A_BLOCK, 3, most)) if serial > _STRONGLY_SERIAL else most
    return "held-out blocks", np.arange(rows) * blocks // rows


def _held_out(
    values: Array, block_of_row: Indices, final: Detector, standardize: bool, watched: int
) -> tuple[Array, Array]:
    """Each block's statistics and surprises under a fit to the other blocks."""
    members = [np.flatnonzero(block_of_row == block) for block in range(block_of_row.max() + 1)]
    digests = [digest(values[rows]) for rows in members]
    statistics, surprises = np.empty((len(values), 3)), np.empty_like(values)
    columns = values.shape[1]
    for block, rows in enumerate(members):
        detector = Detector.fit(merge(digests[:block] + digests[block + 1 :]), standardize, final.k)
        # A column that varies in this block alone says nothing about how far new rows lie.
        held = np.where(detector.scaling.deviation > 0, values[rows], np.nan)
        statistics[rows] = detector.statistics(held)
        surprises[rows] = detector.relations(watched).surprises(detector.scaling.apply(held))
        if detector.spectrum.rows > 2 * columns:  # a fit to fewer rows than the final one misses by more
            statistics[rows, RESIDUAL] *= (1 - columns / detector.spectrum.rows) / (1 - columns / final.spectrum.rows)
    return statistics, surprises


def _upper_limits(statistics: Array, shares: Array) -> Array:
    """The observed quantile, or that of a chi-square with the same mean and variance where that is higher."""
    capped = np.minimum(statistics, np.quantile(statistics, 0.99, axis=0))
    mean, variance = np.maximum(capped.mean(0), 1e-150), np.maximum(capped.var(0), 1e-300)
    fitted = variance / (2 * mean) * chdtri(np.clip(2 * mean**2 / variance, 0.1, 1e9), shares)
    return np.maximum(np.diag(np.quantile(statistics, 1 - shares, axis=0)), fitted)
