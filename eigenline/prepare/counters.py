"""Meters that only rise, such as kWh. Their level is new on every night, so their increments are watched."""

import numpy as np
from attrs import evolve, frozen

from eigenline.core import Array, Mask
from eigenline.core.watch.memory import SETTLED, Memory

_LEAST_RISES, _RISING_SHARE = 12, 0.1
_RESET = 0.5  # of the reading before, or less
_FALLING_SHARE, _CLIMBING_NIGHTS = 0.05, 2


@frozen(eq=False)
class Increments:
    """What one counter gained from row to row, by the time of the later row."""

    times: Array
    gains: Array

    @classmethod
    def of(cls, times: Array, readings: Array, sampled: float) -> "Increments":
        """``readings`` are in time order, and the share ``sampled`` of the night's. A gain is per usual time step.

        So a hole in the log is no spike. What was gained across a reset is unknown.
        """
        times, readings = _readings(times, readings)
        if len(times) < 2:
            return cls(np.zeros(1), np.full(1, np.nan))
        waits, gains = np.diff(times), np.diff(readings)
        step = np.median(waits) if sampled == 1 else waits.mean() * sampled
        return cls(times, np.append(np.nan, np.where(_are_resets(readings), np.nan, gains * step / waits)))

    def at(self, times: Array, readings: Array) -> Array:
        """A row that was not sampled has the gain of its stretch. The first row's is unknown."""
        gains = self.gains[np.searchsorted(self.times, times).clip(max=len(self.times) - 1)]
        return np.where(np.isnan(readings), np.nan, gains)


def with_counters(memory: Memory, times: Array, values: Array) -> Memory:
    """The memory with the counters that this night shows. ``values`` has its first columns, in time order.

    A column is one if it only rises tonight, and has either never varied before or climbed from night to night. If it
    falls or starts again from near zero in its first week as one, it was none. Either way its past is forgotten.
    """
    if np.count_nonzero(np.diff(times)) < len(times) / 3:  # several series, whose rows share their times
        return memory
    low, high, distinct = (
        np.array([night.profile[name] for night in memory.nights]).reshape(-1, len(memory.columns))
        for name in ("low", "high", "distinct")
    )
    climbed = (low[1:] > high[:-1])[-_CLIMBING_NIGHTS:].sum(0) == _CLIMBING_NIGHTS
    found, mistaken, nights_varied = list[str](), list[str](), (distinct > 1).sum(0)
    for at, name in enumerate(memory.columns[: values.shape[1]]):
        if name in memory.counters:
            if 0 < nights_varied[at] < SETTLED and _is_no_meter(_readings(times, values[:, at])[1]):
                mistaken.append(name)
        elif (climbed[at] or not nights_varied[at]) and _only_rises(_readings(times, values[:, at])[1]):
            found.append(name)
    if not found and not mistaken:
        return memory
    others = [name for name in memory.columns if name not in (*found, *mistaken)]
    afresh = memory.with_columns(others).with_columns(memory.columns)
    return evolve(afresh, counters=(*afresh.counters, *found))


def _readings(times: Array, readings: Array) -> tuple[Array, Array]:
    """Without gaps, and one for each time."""
    known = np.isfinite(readings)
    times, first = np.unique(times[known], return_index=True)
    return times, readings[known][first]


def _are_resets(readings: Array) -> Mask:
    return (readings[1:] >= 0) & (readings[1:] < _RESET * readings[:-1])


def _only_rises(readings: Array) -> bool:
    steps = np.diff(readings)
    return bool((steps >= 0).all() and (steps > 0).sum() >= max(_LEAST_RISES, _RISING_SHARE * len(steps)))


def _is_no_meter(readings: Array) -> bool:
    falls = (np.diff(readings) < 0).sum()
    return bool(falls > max(_FALLING_SHARE * len(readings), 1)) or _starts_anew(readings)


def _starts_anew(readings: Array) -> bool:
    """As a clock or a day's running total does, whose readings are as steady from night to night as any column."""
    return bool((readings[:1] < np.diff(readings).clip(0).sum() / 2).any())
