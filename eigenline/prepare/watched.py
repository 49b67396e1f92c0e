"""The columns as the watch sees them: numbers in their own units, and a 0/1 column for each level of a category.

They do not depend on a model, so a promotion or a transform leaves the watch as it was.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import Factory, evolve, frozen

from eigenline.core import AnyArray, Array
from eigenline.core.sampling import scramble
from eigenline.core.watch.memory import Memory
from eigenline.core.watch.profile import Batch
from eigenline.prepare.categories import MISSING, UNSEEN, Category
from eigenline.prepare.columns import Columns, Feature
from eigenline.prepare.counters import Increments, with_counters
from eigenline.prepare.stats import TableStats
from eigenline.sources.block import Block


@frozen(eq=False)
class WatchedColumns:
    columns: Columns
    dated: bool
    increments: Mapping[int, Increments] = Factory(dict)  # tonight's, by the position of each counter

    @cached_property
    def late(self) -> list[str]:
        """Those that were empty in the first batch. No model has them, but they may well come back."""
        return self.columns.empty

    @cached_property
    def with_late(self) -> Columns:
        excluded = {name: reason for name, reason in self.columns.excluded.items() if name not in self.late}
        return evolve(self.columns, inputs=[*self.columns.inputs, *self.late], excluded=excluded)

    @cached_property
    def _layout(self) -> dict[str, Feature]:
        return evolve(self.with_late, lags=0, transforms={}, telling_gaps=()).layout

    @cached_property
    def names(self) -> list[str]:
        return list(self._layout)

    @cached_property
    def origins(self) -> list[Feature]:
        return list(self._layout.values())

    def origin(self, name: str) -> Feature:
        return self._layout[name]

    def of(self, columns: Iterable[str]) -> list[str]:
        """The names that come from these columns of the user's."""
        wanted = set(columns)
        return [name for name, origin in self._layout.items() if origin.column in wanted]

    def values(self, block: Block, read: list[str]) -> Array:
        """``read`` names the block's columns. One that it lacks is all gaps."""
        numbers = block.values
        if read != self.with_late.inputs:
            at = pd.Index(read).get_indexer(pd.Index(self.with_late.inputs))
            numbers = np.where(at >= 0, numbers[:, at], np.nan)
        if self.increments:
            numbers = numbers.copy()
            for column, each in self.increments.items():
                numbers[:, column] = each.at(block.beside("time"), numbers[:, column])
        levels = [_indicators(each, block) for each in self.columns.categories]
        return np.hstack([numbers, *levels]) if levels else numbers

    def for_night(self, stats: TableStats, memory: Memory) -> tuple["WatchedColumns", Memory]:
        """These columns with tonight's increments in place of each counter's readings, and the memory to match."""
        memory, sample = memory.with_columns(self.names), stats.sample
        if "time" not in sample.side:
            return self, memory
        times, readings = sample.beside("time"), self.values(sample, stats.names)[:, : len(self.with_late.inputs)]
        memory, sampled = with_counters(memory, times, readings), len(sample) / stats.digest.count
        positions = map(self.names.index, memory.counters)
        return evolve(self, increments={at: Increments.of(times, readings[:, at], sampled) for at in positions}), memory

    @property
    def counters(self) -> list[str]:
        return [self.names[at] for at in self.increments]

    def clock(self, block: Block) -> Array | None:
        return block.times if self.dated else None

    def batch(self, stats: TableStats) -> Batch:
        sample, rows = stats.sample, stats.digest.count
        seen = dict(zip(stats.names, stats.digest.observed, strict=True))
        gaps, unseen = [1 - seen.get(name, 0) / rows for name in self.with_late.inputs], np.zeros(len(self.names))
        for category in self.columns.categories:
            tally = stats.tallies.get(category.name, {None: rows})
            share = {code: sum(n for text, n in tally.items() if category.code(text) == code) / rows for code in _ODD}
            unseen[len(gaps)] = share[UNSEEN]
            gaps += [share[MISSING]] * len(category.feature_names)
        times = sample.times
        return Batch(self.values(sample, stats.names), rows, times, self.dated, ids_of(sample), np.array(gaps), unseen)


_ODD = (MISSING, UNSEEN)


def ids_of(block: Block) -> AnyArray | None:
    """A hash of each row's id, small enough to be stored as any number."""
    if "id" not in block.side:
        return None
    text = block.side["id"].cast(pa.string()).fill_null("").to_numpy(zero_copy_only=False)
    return (scramble(pd.util.hash_array(text, categorize=False)) * 2.0**52).astype(np.int64)


def _indicators(category: Category, block: Block) -> Array:
    text = block.text.get(category.name, pa.nulls(len(block), pa.string()))
    if category.steps is not None:
        return category.encode(text)
    codes = category.codes(text)[:, None]
    return np.where(codes == MISSING, np.nan, codes == np.arange(len(category.levels)))
