"""What rows and columns are called in the tables that go out."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenline.core import AnyArray
from eigenline.pipeline.validate.validation import Checked
from eigenline.sources.block import Block

_DAY = 86_400  # seconds


def distinct_names(ours: Iterable[str], theirs: Iterable[str]) -> list[str]:
    """Return the user's names, with " (input)" added to any that a column of ours already has."""
    taken, names = set(ours), []
    for name in theirs:
        while name in taken:
            name += " (input)"
        taken.add(name)
        names.append(name)
    return names


class Naming:
    """How rows are called in every output: by the id column, or by their number in the table."""

    def __init__(self, checked: Checked) -> None:
        self.id_name = checked.columns.side.get("id", "row")
        self.time_name = checked.columns.side.get("time")
        self.dated = checked.table.bindings[0].side_kinds.get("time") == "date"
        self._has_ids = "id" in checked.columns.side
        times = checked.lines.sample.times if self.dated and not self._has_ids else None
        self.by_date = times is not None and len(np.unique(times)) == len(times)  # whether a date names each row
        self._date_format = "%Y-%m-%d %H:%M:%S" if times is None or (times % _DAY).any() else "%Y-%m-%d"
        self._timed = [self.time_name] if self.time_name and self.time_name != self.id_name else []
        period = checked.columns.side.get("period")
        self._periodic = [period] if period and period not in (self.id_name, self.time_name) else []
        self._starts = np.array([piece.first_position for piece in checked.table.pieces], np.int64)
        self._shifts = np.cumsum([0, *checked.rows_by_piece[:-1]]) - self._starts

    def rows(self, block: Block) -> AnyArray:
        """Return each row's index in the whole table, from 0."""
        return block.position + self._shifts[np.searchsorted(self._starts, block.position, "right") - 1]

    def ids(self, block: Block) -> pa.Array:
        """Return the rows' ids, or their numbers from 1 if the table has no id column."""
        return block.side["id"] if "id" in block.side else pa.array(self.rows(block) + 1)

    def labels(self, block: Block) -> pa.Array:
        """Return what a reader knows the rows by: their ids or, where a date tells them apart, that."""
        if not self.by_date:
            return self.ids(block)
        return pa.array(self.times(block.beside("time")).to_pandas().dt.strftime(self._date_format), pa.string())

    def times(self, seconds: AnyArray) -> pa.Array:
        """Return times in seconds as timestamps if the time column holds dates, and otherwise as numbers."""
        return pa.array(pd.to_datetime((seconds * 1e6).round().astype(np.int64), unit="us") if self.dated else seconds)

    def headings(self, names: Sequence[str], ours: Iterable[str]) -> list[str]:
        """Return the names of the id, the given columns, the time and the period, made distinct from ``ours``."""
        taken = [*ours, "rank"]
        if not self._has_ids:
            return distinct_names(taken, [self.id_name, *names, *self._timed, *self._periodic])
        *inner, first = distinct_names(
            taken, [*names, *self._timed, *self._periodic, self.id_name]
        )  # an id called PC1 gives way
        return [first, *inner]

    def table(self, block: Block, names: Sequence[str], values: AnyArray, ours: dict[str, Any]) -> pa.Table:
        """Return an output table: the ids, then the given columns, the time, the period and our own columns."""
        times = [self.times(block.beside("time"))] if self._timed else []
        times += [block.side["period"]] if self._periodic else []
        columns = [self.ids(block), *np.ascontiguousarray(values.T), *times, *ours.values()]
        return pa.table(columns, names=[*self.headings(names, ours), *ours])
