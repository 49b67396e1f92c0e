"""Meters that only rise, such as kWh. Their level is new on every night, so their increments are watched."""

import numpy as np
from attrs import evolve

from eigenline.core import Array
from eigenline.watch.batch import Batch
from eigenline.watch.memory import Memory
from eigenline.watch.tuning import LEAST_ROWS


def with_increments(batch: Batch, memory: Memory) -> tuple[Batch, tuple[str, ...], Array]:
    """Return the batch with each counter's gains in place of its readings, the counters, and tonight's votes.

    A night votes 1 for a column that only rose, -1 for one that fell, and 0 otherwise. The majority decides.
    """
    votes = np.zeros(len(batch.names))
    if batch.times is None or np.count_nonzero(waits := np.diff(batch.times)) <= len(batch.times) / 3:
        return batch, (), votes  # no order, or several series whose rows share their times
    readings = batch.numbers
    gains = np.diff(readings, axis=0)
    is_reset = (readings[1:] >= 0) & (readings[1:] < readings[:-1] / 2)
    votes[(gains > 0).sum(0) > LEAST_ROWS] = 1
    starts_anew = 2 * readings[0] < np.nansum(gains.clip(0), 0)  # as a clock or a day's running total does
    votes[((gains < 0) & ~is_reset).any(0) | (is_reset.sum(0) > 1) | (starts_anew & (votes > 0))] = -1
    is_counter = (votes + np.nansum(memory.statistics(batch.names)["rising"], 0) > 0) & batch.is_measure
    if not is_counter.any():
        return batch, (), votes
    # A gain is per usual time step, so a hole in the log is no spike. What was gained across a reset is unknown.
    steps = np.where(waits > 0, waits, np.nan) / np.median(waits[waits > 0]) * batch.rows / len(batch.cells)
    cells = batch.cells.copy()
    cells[1:, is_counter] = np.where(is_reset, np.nan, gains / steps[:, None])[:, is_counter]
    cells[0, is_counter] = np.nan
    return evolve(batch, cells=cells, as_read=batch.cells), tuple(np.array(batch.names)[is_counter].tolist()), votes
