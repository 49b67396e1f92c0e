"""A batch against the rows that a model was fitted to. Blocks of those rows, of the batch's size, are its past."""

from collections.abc import Collection

import numpy as np
from attrs import evolve

from eigenline.core import Array
from eigenline.watch.batch import Batch
from eigenline.watch.judging import Conclusion, Options, conclude, examine
from eigenline.watch.memory import Arrival, Memory, night_of
from eigenline.watch.metrics import METRICS, Phase
from eigenline.watch.observation import Observation
from eigenline.watch.rows import Flags
from eigenline.watch.tuning import KEPT_ROWS, LEAST_ROWS, RECENT, ROWS_FOR_A_COLUMN, SETTLED
from eigenline.watch.usual import Usual

# A batch may have any size, come at any hour and repeat any rows, and a block has no keys that come again.
_OF_NIGHTS = {"stale", "repeated", "short", "long", "hours", "dropped", "added", "key", "drift", "jump"}
OF_A_BATCH = [name for name, metric in METRICS.items() if metric.kind not in _OF_NIGHTS and name != "peaks together"]
# What rows that are drawn from a model's means and covariances still say.
OF_MOMENTS = ["level", "spread", "residual", "looseness", "worst row", "worst run", "flagged rows"]
_ONE_DAY = "2000-01-01"  # blocks have no rhythm


def against_fitted_rows(
    batch: Batch, flags: Flags, fitted: Batch, distances: Array, metrics: Collection[str]
) -> Conclusion:
    """Return the verdict on a batch. ``flags`` and ``distances`` are the model's, of its rows and the fitted ones."""
    if batch.times is None or fitted.times is None:
        batch, fitted = evolve(batch, times=None), evolve(fitted, times=None)
    count = len(fitted.cells)
    if count < ROWS_FOR_A_COLUMN * len(fitted.names):
        metrics = [name for name in metrics if METRICS[name].phase != Phase.RELATIONS]
    # Of a table that was thinned, a block covers as long a stretch as the batch would.
    size = max(batch.rows * count // fitted.rows, min(batch.rows, KEPT_ROWS))
    size = max(min(size, count // 2), 1)
    starts = np.linspace(0, count - size, np.clip(-(-count // size), SETTLED, RECENT)).astype(int)
    blocks = [evolve(fitted.take(np.arange(start, start + size)), rows=size) for start in starts]
    arrivals = [Arrival(f"{number:02}", "", _ONE_DAY) for number in range(len(blocks) + 1)]
    nights = [
        night_of(block, arrival, block.some_rows(KEPT_ROWS)) for block, arrival in zip(blocks, arrivals, strict=False)
    ]
    usual = Usual(Memory(tuple(nights)), batch.names, tuple(batch.is_measure.tolist()), (), may_have_key=False)
    stretch = max(size, -(-count // len(blocks)) + 1)  # so that every fitted row is a precedent
    for at, (block, start) in enumerate(zip(blocks, starts, strict=True)):
        distance = distances[min(start, max(count - stretch, 0)) :][:stretch]
        of_block = Flags(distances[start : start + size] / flags.limit, distance, np.empty(0), flags.limit)
        keys, values = _measured(Observation(block, arrivals[-1], usual, batch.among(()), of_block), metrics)
        nights[at] = evolve(nights[at], keys=keys, readings=values[:, None])
    # A few rows are judged as rows, by the model's limits. Their columns tell only of a constant that moved.
    muted = np.array(batch.names)[usual.varies | ~batch.is_measure].tolist() if batch.rows < LEAST_ROWS else []
    options = Options(muted=muted, metrics=metrics, of_blocks=True, doubt_factor=RECENT / count)
    examined = examine(Memory(tuple(nights)), batch, arrivals[-1], options)
    return conclude(examined, flags, np.zeros(len(batch.cells)))


def _measured(block: Observation, metrics: Collection[str]) -> tuple[list[tuple[str, str, str]], Array]:
    """Return the keys and the values of these metrics for one block."""
    readings = {name: METRICS[name].measure(block) for name in metrics}
    keys = [(name, *subject) for name, measurement in readings.items() for subject in measurement.subjects]
    return keys, np.concatenate([measurement.values for measurement in readings.values()])
