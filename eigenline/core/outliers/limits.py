"""Set a monitor's limits, from rows that the fit did not see wherever there are enough of them."""

import numpy as np
from attrs import evolve
from scipy.special import fdtri, ndtri

from eigenline.core import Array, Indices
from eigenline.core.lags import serial_correlation
from eigenline.core.moments import Rows, digest
from eigenline.core.outliers import held_out
from eigenline.core.outliers.detector import RESIDUAL, SPE, T2, Detector
from eigenline.core.outliers.events import RareEvents
from eigenline.core.outliers.gross import gross_outliers
from eigenline.core.outliers.monitor import Monitor, ReferenceNoise
from eigenline.core.outliers.series import Series
from eigenline.core.outliers.tails import independent_values, upper_limit

SMALL_TABLE = 100  # rows, under which the textbook's limits may stand
_LEAST_ROWS = 10  # to hold any out
_ROWS_FOR_EACH_COLUMN = 4  # with fewer, the discarded eigenvalues are too poorly known to divide by
_LEAST_NIGHTS = 3
_SERIAL, _STRONGLY_SERIAL = 0.5, 0.7  # lag-1 correlations: of a column, and of the noise
_MEMORIES_IN_A_BLOCK = 8  # a held-out block is this many times as long as the noise's memory
_ROWS_FOR_TEXTBOOK = 8  # for each column
_AGREEMENT = 1.5  # held-out limits up to this many times the textbook's bear them out


def calibrate(
    detector: Detector,
    sample: Array,
    head: Array,
    rate: float,
    nights: Indices | None = None,
    times: Array | None = None,
) -> Monitor:
    """Return a monitor whose limits flag about ``rate`` of new rows like ``sample``, which is from ``detector``'s fit.

    ``head`` is consecutive rows, and ``nights`` is where each sampled row is from. With ``times`` the sample is in
    their order; without them its order plays no part in the limits.
    """
    complete, gross = len(sample) == detector.spectrum.rows, gross_outliers(sample)
    clean = sample[~gross] if gross.any() else sample
    variance = Rows((clean,)).variance
    # An outlier that the sample missed still shows in the whole table's variance.
    if gross.any() or (detector.scaling.deviation**2 > 4 * variance)[variance > 0].any():
        refitted = detector.refit(digest(clean))
        detector = refitted if refitted.k else detector
    (rows, columns), events = clean.shape, RareEvents.find(clean, detector)
    watched = SPE if rows < max(_ROWS_FOR_EACH_COLUMN * columns, _LEAST_ROWS) else RESIDUAL
    judged = _as_judged(clean, events, detector, watched)
    share = rate / 2 if detector.has_residual_space else rate
    serial = serial_correlation(head)

    limits = textbook_limits(detector, share)
    method, blocks = _plan(detector, head, serial, rows, None if nights is None else nights[~gross], times is not None)
    if blocks is not None:
        both = (held_out.in_blocks(detector, clean, judged, blocks), detector.statistics(judged))
        limits = np.maximum(*(_upper_limits(detector, measured, share, serial=True) for measured in both))
    elif method != "textbook":
        margin = held_out.autocorrelation_margin(detector, clean)
        found = margin * _upper_limits(detector, held_out.one_by_one(detector, judged), share, serial=False)
        if _ROWS_FOR_TEXTBOOK * columns <= rows < SMALL_TABLE and (found <= _AGREEMENT * limits)[[T2, SPE]].all():
            method, watched = "textbook", SPE
        else:
            limits = found
    monitor = Monitor(detector, limits, watched, method, rate, int(gross.sum()), ReferenceNoise(serial), events)
    if times is None or not complete:
        return monitor
    floor = np.full(columns, detector.least_variance)
    return evolve(monitor, series=Series.fit(detector.scaling.apply(judged), times[~gross], floor, rate))


def _as_judged(values: Array, events: RareEvents, detector: Detector, watched: int) -> Array:
    """Return the rows with their gaps and rare events rebuilt, as a new row's will be."""
    masked = events.as_gaps(values)
    gappy = np.flatnonzero(np.isnan(masked.sum(1)))
    if not len(gappy):
        return values
    scaling, judged = detector.scaling, values.copy()
    judged[gappy] = scaling.undo(
        detector.relations(watched).fill_gaps(scaling.apply(masked[gappy]), np.isnan(masked[gappy]))
    )
    return judged


def _upper_limits(detector: Detector, statistics: Array, share: float, serial: bool) -> Array:
    """Return the limit of each of the three statistics that ``share`` of rows like these would exceed."""
    discarded = detector.spectrum.eigenvalues[detector.k : detector.spectrum.rank]
    # Satterthwaite's degrees of freedom for SPE, less the spread that few rows alone give to eigenvalues.
    uneven = (discarded**2).sum() / (discarded.sum() ** 2 or 1) - 1 / max(detector.spectrum.rows - detector.k - 1, 1)
    freedoms = (detector.k, 1 / max(uneven, 1 / detector.spectrum.columns), len(discarded))
    limits = np.full(3, np.inf)
    for kind in (T2, SPE, RESIDUAL) if detector.has_residual_space else (T2,):
        floor = _floors(detector)[kind]
        values = np.maximum(statistics[:, kind], floor / 100)
        independent = independent_values(values) if serial else None
        limits[kind] = max(upper_limit(values, share, max(freedoms[kind], 1), independent), floor)
    return limits


def textbook_limits(detector: Detector, share: float) -> Array:
    """Return the limits for T², SPE and the residual that ``share`` of new, normal rows would exceed.

    They are Hotelling's F limit for T² and the residual, and Jackson and Mudholkar's for SPE.
    """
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
    """Return the lowest allowed limits.

    Where columns are exactly dependent, limits would otherwise measure rounding.
    """
    return np.array([1e-6, 8 * detector.least_variance, 8])


def _plan(
    detector: Detector, head: Array, serial: Array, rows: int, nights: Indices | None, timed: bool
) -> tuple[str, Indices | None]:
    """Return the name of the way to hold rows out, and each row's block number if they go in blocks."""
    blocks = 10 if len(serial) <= 300 else 4
    if rows < _LEAST_ROWS:
        return "textbook", None
    if nights is not None and len(distinct := np.unique(nights)) >= _LEAST_NIGHTS:
        return "held-out nights", np.searchsorted(distinct, nights) * min(blocks, len(distinct)) // len(distinct)
    if timed and np.mean(serial > _SERIAL) > 0.1:
        # A block that is short beside the memory of the noise has been seen through its neighbours.
        noise = np.median(serial_correlation(detector.relations(SPE).surprises(detector.scaling.apply(head))))
        if noise > _STRONGLY_SERIAL:
            blocks = int(np.clip(rows * (1 - noise) / _MEMORIES_IN_A_BLOCK, 3, blocks))
    elif 2 * detector.k < detector.spectrum.rows:  # with more, one row moves the components too far for its leverage
        return "held-out rows", None
    return "held-out blocks", np.arange(rows) * blocks // rows
