"""Which night a batch is where nobody says so."""

import numpy as np
from attrs import evolve

from eigenline.watch.batch import DAY, Batch
from eigenline.watch.memory import Arrival, Memory, Night
from eigenline.watch.tuning import LONGEST_DAY, LONGEST_NIGHT


def day_of(batch: Batch, prefix: str = "") -> Arrival:
    """Return the arrival of a batch of dated rows, as the day on which its middle row falls."""
    assert batch.clock is not None
    day = str(np.datetime64(int(np.median(batch.clock) // DAY), "D"))
    return Arrival(prefix + day, day, day)


def arrival_of(batch: Batch, memory: Memory) -> Arrival:
    """Return which night a batch is: by its rows' own times, and otherwise the next in the order of arrival."""
    if not _keeps_time(batch, memory):
        before, _, number = (memory.nights[-1].arrival.period if memory.nights else "").partition("#")
        return Arrival(f"{before}#{int(number or 0) + 1:06}", f"night {int(number or 0) + 1}")
    for night in reversed(memory.nights):
        if _covers_the_same_time(batch, night):
            return night.arrival
    arrival = day_of(batch)
    if any(night.arrival.date == arrival.date for night in memory.nights):  # the day has had another batch
        clock = str(np.datetime64(int(batch.span[0]), "s")).replace("T", " ")
        return Arrival(f"{arrival.date} {clock}", clock.removesuffix(":00"), arrival.date)
    return arrival


def _keeps_time(batch: Batch, memory: Memory) -> bool:
    """Return whether the rows' times say which night it is, unlike a clock that restarts or days of opening."""
    start, end = batch.span
    starts = [night.span[0] for night in memory.nights]
    is_corrected = len(starts) == 1 and np.isin(batch.sketch, memory.nights[0].sketch).any()
    restarts = start in starts and len(set(starts)) <= max(len(starts) / 2, 1) and not is_corrected
    return end - start < LONGEST_NIGHT * DAY and not restarts


def _covers_the_same_time(batch: Batch, night: Night) -> bool:
    (start, end), (earlier_start, earlier_end) = batch.span, night.span
    common = np.minimum(end, earlier_end) - np.maximum(start, earlier_start)
    # A file that grows, or a window that slides, shares much with last night's and is a night of its own.
    return bool(2 * common >= min(end - start, earlier_end - earlier_start) and end // DAY <= earlier_end // DAY)


def is_history(batch: Batch, arrival: Arrival, memory: Memory) -> bool:
    """Return whether a batch is a first one of several days, which the watch learns day by day."""
    is_first = not memory.nights or arrival.period == memory.history_period
    return is_first and batch.span[1] - batch.span[0] > LONGEST_DAY * DAY


def for_a_batch_like(batch: Batch, memory: Memory) -> Memory:
    """Return the memory with its first batch as one night after all, if the second covers about as long a time."""
    if memory.uncut and 2 * np.ptp(batch.span) > max(np.ptp(memory.uncut.span), 2 * LONGEST_DAY * DAY):
        return evolve(memory, nights=(memory.uncut,), incidents=(), anchors={}, history_period="")
    return memory
