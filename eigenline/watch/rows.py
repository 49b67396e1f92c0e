"""Flagged rows: those that are far from the PCA of recent nights' rows, or have one cell far from its prediction.

A row is measured from its own night's level, so that what moved the whole night is held against no row.
"""

from functools import cached_property

import numpy as np
from attrs import evolve, frozen
from scipy.special import chdtri

from eigenline.core import AnyArray, Array, Indices, Mask, quantiles
from eigenline.core.outliers.detector import QuadraticForm
from eigenline.core.sampling import evenly_spaced
from eigenline.core.threads import chunks
from eigenline.watch.batch import DAY, HOUR
from eigenline.watch.incidents import Fault
from eigenline.watch.tuning import (
    CELL_MARGIN,
    CLIP,
    ERROR_QUANTILE,
    KEPT_ROWS,
    LEAST_ROWS,
    RELATED_ROWS,
    RIDGE,
    SETTLED,
    STRETCH,
)
from eigenline.watch.usual import Usual, found_in

_HOURS = 24
_LARGEST = 1e12  # deviations, so that no square overflows


@frozen(eq=False)
class Slots:
    """What is usual for a row: that of its key in a snapshot, and otherwise that of its hour."""

    key: int | None
    keys: Array
    centres: Array  # slots by columns. The last slot is for rows with no time, or with a new key
    scales: Array  # NaN in a column that takes no part
    resting: Array  # for each column, a value that counts as a gap

    def of(self, cells: Array, clock: Array | None) -> tuple[Array, Array]:
        """Return the usual value and the scale of each cell."""
        if self.key is not None:
            slots = found_in(self.keys, cells[:, self.key])
            return self.centres[slots], self.scales[slots]
        return self.centres[-1 if clock is None else _hours(clock)], self.scales[-1]

    def scaled(self, cells: Array, clock: Array | None) -> Array:
        """Return each cell's distance from its usual value, in single precision, which is twice as fast. Gaps stay."""
        centre, scale = self.of(cells, clock)
        with np.errstate(over="ignore"):
            scaled: Array = np.multiply(cells - centre, 1 / scale, out=np.empty_like(cells, np.float32))
        for column in np.flatnonzero(~np.isnan(self.resting)):
            scaled[cells[:, column] == self.resting[column], column] = np.nan
        return scaled.clip(-_LARGEST, _LARGEST, out=scaled)


def _hours(clock: Array) -> Indices:
    return np.nan_to_num(clock % DAY // HOUR, nan=_HOURS).astype(np.intp)


def own_level(scaled: Array) -> tuple[Array, Array]:
    """Return how far a night's scaled columns moved and stretched as a whole. A few rows cannot show that."""
    enough, ordered = quantiles.known(scaled) >= LEAST_ROWS, np.sort(scaled, 0)
    low, middle, high = (quantiles.quantile_of_sorted(ordered, share) for share in (1 / 4, 1 / 2, 3 / 4))
    return np.where(enough, middle, 0), np.where(enough, np.maximum((high - low) / STRETCH, 1), 1)


def fit_relations(usual: Usual) -> tuple[Slots, QuadraticForm]:
    """Return what is usual for a row, and the inverse covariance of the rows' distances from that."""
    spiky = quantiles.quantile(usual["reach"], ERROR_QUANTILE) / CLIP  # a column's own spikes are no news
    scale = np.where(usual.varies, np.fmax(usual.deviation, spiky), np.nan)
    if usual.key is None:
        slots = Slots(None, np.empty(0), np.tile(usual.level, (_HOURS + 1, 1)), scale[None], usual.resting)
        nights = [slots.scaled(cells[:KEPT_ROWS], None).astype(float) for _, cells in usual.samples]
    else:
        past, scale[usual.key] = usual.by_key, np.nan
        centres, scales = np.vstack([past.level, usual.level]), np.vstack([past.scale + 0 * scale, scale])
        slots = Slots(usual.key, past.keys, centres, scales, usual.resting)
        nights = [evenly_spaced(errors / scales[:-1], KEPT_ROWS) for errors in past.errors]
    moves = zip(nights, map(own_level, nights), strict=True)
    rows = np.vstack([(scaled - level) / stretch for scaled, (level, stretch) in moves]).clip(-CLIP, CLIP)
    present = ~np.isnan(rows)
    if usual.key is None:
        hours = _hours(np.concatenate([sample.clock[:KEPT_ROWS] for sample, _ in usual.samples]))
        member = (hours == np.arange(_HOURS)[:, None]).astype(float)
        daily = np.zeros(slots.centres.shape)
        daily[:-1] = member @ np.nan_to_num(rows) / (member @ present + LEAST_ROWS)  # an hour of few rows says little
        slots, rows = evolve(slots, centres=slots.centres + daily * scale), rows - daily[hours]
    # A gap counts as a usual value. The column's other cells make up for the variance that it lacks.
    rows = np.nan_to_num(rows) / np.sqrt(np.maximum(present.sum(0), 1))
    _, roots, vectors = np.linalg.svd(np.linalg.qr(rows, mode="r"), full_matrices=False)
    ridge = RIDGE + min(usual.varies.sum() / len(rows), 1)  # few rows make relations look tighter than they are
    return slots, QuadraticForm(vectors.T, 1 / (roots**2 + ridge) - 1 / ridge, 1 / ridge)


@frozen(eq=False)
class Flags:
    """What the rows of a night showed, in time order if they have one."""

    severity: AnyArray  # over 1 for a flagged row
    distance: AnyArray  # squared Mahalanobis
    blamed: AnyArray  # -1, or twice the position of the column most to blame, plus one if that is high
    limit: float = np.inf  # on the distance


@frozen(eq=False, slots=False)
class RowLimits:
    """Judges any number of tonight's rows, block by block."""

    slots: Slots  # at tonight's level, with no usual value in a column that is ignored
    index: QuadraticForm
    distance: float = np.inf
    cells: Array | float = np.inf  # for each column's distance from what the rest of its row predicts

    @cached_property
    def _inverse_covariance(self) -> AnyArray | None:
        """Return the index as one matrix, which is quicker; None if the table is very wide."""
        columns = len(self.index.diagonal)
        return self.index.times(np.eye(columns)).astype(np.float32) if columns <= RELATED_ROWS else None

    def filled(self, scaled: Array) -> Array:
        """Return scaled rows with each gap where the rest of its row would put it."""
        gaps: Mask = np.isnan(scaled)
        if not gaps.any():
            return scaled
        filled, matter = np.where(gaps, 0, scaled), gaps & (self.slots.scales[-1] > 0)
        return self.index.fill_gaps(filled, matter) if matter.any() else filled

    def errors(self, cells: Array, clock: Array | None) -> tuple[Array, Array]:
        """Return each row's squared distance, and each cell's standard errors from what its row predicts."""
        filled = self.filled(self.slots.scaled(cells, clock))
        pull = self.index.times(filled) if self._inverse_covariance is None else (self._inverse_covariance @ filled.T).T
        distance = np.einsum("ij,ij->i", pull, filled).clip(0)
        pull *= (self.index.diagonal**-0.5).astype(pull.dtype)
        return distance, pull

    def flags(self, cells: Array, clock: Array | None) -> Flags:
        """Return the verdicts on some rows."""
        flags = Flags(np.empty(len(cells)), np.empty(len(cells)), np.full(len(cells), -1, np.int32))
        for rows in chunks(*cells.shape):
            flags.distance[rows], errors = self.errors(cells[rows], None if clock is None else clock[rows])
            beyond = np.abs(errors)
            beyond *= np.float32(1 / self.cells)
            flags.severity[rows] = np.maximum(flags.distance[rows] / self.distance, beyond.max(1) ** 2)
            flagged = np.flatnonzero(flags.severity[rows] > 1)
            worst = np.abs(errors[flagged]).argmax(1)
            flags.blamed[rows][flagged] = 2 * worst + (errors[flagged, worst] > 0)
        return flags

    def blame(self, cells: Array, clock: Array | None) -> tuple[Indices, Array]:
        """Return up to three columns for each row (-1 for none), and the value that the rest expects in each."""
        blamed, expected = self.index.blame(self.filled(self.slots.scaled(cells, clock).astype(float)), self.distance)
        centre, scale = (
            np.take_along_axis(np.broadcast_to(figures, cells.shape), blamed, 1)
            for figures in self.slots.of(cells, clock)
        )
        return blamed, expected * scale + centre


def learned_limits(usual: Usual, rate: float) -> tuple[float, Array]:
    """Return the distance that a share ``rate`` of recent rows passed, and the limit for each column's cells."""
    memory = usual.memory
    if 0 < len(usual.pooled) < LEAST_ROWS:
        return np.inf, np.full(len(usual.names), np.inf)
    odd = {
        period for incident in memory.incidents if incident.finding.fault == Fault.ROWS for period in incident.periods
    }
    calm = ~memory.during(odd) & usual.current.any(1)
    samples = [night.sample for night, counts in zip(memory.nights, calm, strict=True) if counts and night.sample]
    distances = np.concatenate([[], *(sample.distances for sample in samples)])
    nights, distance = max(len(samples), 1), float(quantiles.quantile(distances[:, None], 1 - rate)[0])
    normal = float(chdtri(max(usual.varies.sum(), 1), rate))
    has_shown = nights >= SETTLED and quantiles.known(distances) * rate > 1  # how far so rare a row may be
    distance = np.fmax(distance, normal / STRETCH**2 if has_shown else normal)
    rows = max(len(distances) / nights, 1)
    peaks = quantiles.quantile(usual["peak"][calm], max(ERROR_QUANTILE, 1 - rate * rows))
    doubt = 1 + 1 / nights
    return distance * doubt, np.nan_to_num(np.maximum(peaks * CELL_MARGIN * doubt, CLIP), nan=np.inf)
