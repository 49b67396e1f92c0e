"""A night reduced to a few numbers for each column, and a few rows."""

import numpy as np
from attrs import frozen

from eigenline.core import AnyArray, Array, Mask, robust
from eigenline.core.sampling import row_hashes, sample_positions, scramble

DAY = 86400.0
LEAST_ROWS = 10  # for a spread, a run or a correlation to be measured
_KEPT_ROWS, _LEAST_KEPT_ROWS, _KEPT_CELLS = 300, 32, 40_000
_SKETCH = 64
_DIGITS = 6  # that single precision keeps


@frozen(eq=False)
class Batch:
    """A night's rows, or an even sample of them with the counts of the whole. The rows are in time order, if any."""

    values: Array
    rows: int
    times: Array | None = None  # seconds since 1970 if ``dated``, else any number that orders the rows
    dated: bool = False
    ids: AnyArray | None = None  # hashes
    gaps: Array | None = None  # each column's share in the whole night
    unseen: Array | None = None  # the share of rows with a new category, at the first indicator of its column

    @property
    def clock(self) -> Array | None:
        return self.times if self.dated else None


@frozen(eq=False)
class NightProfile:
    rows: int
    in_order: bool  # whether the rows have times
    start: float  # the first and last time, or NaN
    end: float
    repeated: float  # the share of rows that copy another, time and id included
    sketch: Array  # the smallest hashes of the rows' values, by which a later night is known for the same
    statistics: dict[str, Array]  # one number for each column
    sample: Array
    clock: Array  # the sample's times, or NaN

    def __getitem__(self, statistic: str) -> Array:
        return self.statistics[statistic]

    @property
    def day(self) -> float:
        return (self.start + self.end) / 2 / DAY


def profile_of(batch: Batch) -> NightProfile:
    values, (rows, columns) = batch.values, batch.values.shape
    hashes = _row_hashes(values)
    beside = [np.asarray(each, float) for each in (batch.times, batch.ids) if each is not None]
    whole = _row_hashes(np.column_stack([hashes, *beside]))
    ordered = np.sort(hashes)
    copy_number = np.arange(rows) - np.searchsorted(ordered, ordered)
    # Rows with no order are picked by their values, so that shuffling them changes nothing.
    order = np.arange(rows) if batch.times is not None else np.argsort(hashes, kind="stable")
    kept = order[sample_positions(rows, int(np.clip(_KEPT_CELLS // columns, _LEAST_KEPT_ROWS, _KEPT_ROWS)))]
    clock = np.full(rows, np.nan) if batch.clock is None else batch.clock
    return NightProfile(
        rows=batch.rows,
        in_order=batch.times is not None,
        start=float(np.fmin.reduce(clock)),
        end=float(np.fmax.reduce(clock)),
        repeated=1 - len(np.unique(whole)) / rows,
        sketch=np.sort(_row_hashes(np.column_stack([ordered, copy_number])))[:_SKETCH],
        statistics=_statistics(batch),
        sample=values[kept],
        clock=clock[kept],
    )


def shared_rows(first: NightProfile, second: NightProfile) -> float:
    """The share of two nights' rows that both have, whatever their times."""
    either = np.union1d(first.sketch, second.sketch)[:_SKETCH]
    return float((np.intersect1d(first.sketch, second.sketch, assume_unique=True) <= either[-1]).sum() / len(either))


def _statistics(batch: Batch) -> dict[str, Array]:
    values, ordered = batch.values, np.sort(batch.values, 0)
    present = robust.known(values)
    lowest, low, q1, q3, high, highest = (robust.quantile_of_sorted(ordered, q) for q in (0, 0.05, 0.25, 0.75, 0.95, 1))
    indicator = ((ordered == 0) | (ordered == 1)).sum(0) == present
    rank = np.arange(len(values))[:, None]
    middle = (rank >= present // 4) & (rank < present - present // 4)
    level = robust.mean(np.where(middle | indicator, ordered, np.nan))
    calm = np.where(indicator, values, values.clip(low, high))
    enough = np.where(present >= LEAST_ROWS, 1, np.nan)
    in_order = batch.times is not None
    longest, repeated_value = robust.longest_run(_gaps_last(values) if in_order else ordered)
    is_new = np.diff(ordered, axis=0, prepend=-np.inf) > 0
    return {
        "level": level,
        "deviation": np.sqrt(robust.mean((calm - robust.mean(calm)) ** 2)),
        "size": (np.abs(q1) + np.abs(q3)) / 2,
        "low": low,
        "high": high,
        "reach": np.maximum(highest - level, level - lowest),
        "gaps": 1 - present / len(values) if batch.gaps is None else batch.gaps,
        "run": longest / np.maximum(present, 1) * enough,
        "run_value": repeated_value,
        "distinct": is_new.sum(0).astype(float),
        "serial": robust.correlation(calm[1:], calm[:-1]) * enough if in_order else np.zeros(len(level)),
        "last_digit": _last_digit(ordered, is_new),
        "indicator": np.where(present > 0, indicator, np.nan),
        "unseen": np.zeros(len(level)) if batch.unseen is None else batch.unseen,
    }


def _gaps_last(values: Array) -> Array:
    gaps = np.isnan(values)
    return np.take_along_axis(values, np.argsort(gaps, axis=0, kind="stable"), 0) if gaps.any() else values


def _last_digit(ordered: Array, is_new: Mask) -> Array:
    """The largest power of ten that divides a column's values. NaN if they are too few, or are not rounded."""
    some = np.take_along_axis(ordered, np.argsort(~is_new, axis=0, kind="stable")[:32], 0)
    size = np.fmax.reduce(np.abs(some))
    first = np.floor(np.log10(np.where(size > 0, size, np.nan)))
    found = np.full(len(size), np.nan)
    for digit in range(_DIGITS - 1, -1, -1):
        steps = some / 10.0 ** (first - digit)
        rounded = ~(np.abs(steps - steps.round()) > 2e-7 * np.abs(steps)).any(0)
        found[rounded] = first[rounded] - digit
    return np.where(is_new.sum(0) >= 6, found, np.nan)


def _row_hashes(values: Array) -> Array:
    return scramble(row_hashes(values))
