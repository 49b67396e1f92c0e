"""A table with one row for each input row, written piece by piece by whoever reads the piece."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from eigenline.core import AnyArray
from eigenline.pipeline.validation import Checked
from eigenline.sinks.folder import Stage, remove
from eigenline.sources.block import FILE_SHIFT, Block
from eigenline.sources.files import filesystem, is_remote
from eigenline.sources.visiting import Visitor

_ROW_GROUP_BYTES = 32_000_000


def distinct_names(ours: Iterable[str], theirs: Iterable[str]) -> list[str]:
    """The user's names, with a mark on any that a column of ours already has."""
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
        self._timed = [self.time_name] if self.time_name and self.time_name != self.id_name else []
        files = [piece.binding.number for piece in checked.table.pieces]
        self._rows_before = np.append(0, np.cumsum(np.bincount(files, checked.rows_by_piece))).astype(np.int64)

    def rows(self, block: Block) -> AnyArray:
        """Each row's index in the table."""
        return self._rows_before[block.position >> FILE_SHIFT] + (block.position & (2**FILE_SHIFT - 1))

    def ids(self, block: Block) -> pa.Array:
        return block.side["id"] if "id" in block.side else pa.array(self.rows(block) + 1)

    def times(self, seconds: AnyArray) -> pa.Array:
        return pa.array(pd.to_datetime((seconds * 1e6).round().astype(np.int64), unit="us") if self.dated else seconds)

    def headings(self, names: Sequence[str], ours: Iterable[str]) -> list[str]:
        """What the id, the given columns and the time are called beside our own columns."""
        taken = [*ours, "rank"]
        if not self._has_ids:
            return distinct_names(taken, [self.id_name, *names, *self._timed])
        *inner, first = distinct_names(taken, [*names, *self._timed, self.id_name])  # an id called PC1 gives way
        return [first, *inner]

    def table(self, block: Block, names: Sequence[str], values: AnyArray, ours: dict[str, Any]) -> pa.Table:
        """The ids, then the given columns, the time and our own columns."""
        times = [self.times(block.beside("time"))] if self._timed else []
        columns = [self.ids(block), *np.ascontiguousarray(values.T), *times, *ours.values()]
        return pa.table(columns, names=[*self.headings(names, ours), *ours])


@contextmanager
def _writing(location: str) -> Iterator[Any]:
    system, path = filesystem(location)
    system.makedirs(path.rpartition("/")[0], exist_ok=True)
    with system.open(path, "wb") if is_remote(location) else pa.OSFile(path, "wb") as stream:
        yield stream


def write_part(tables: Iterable[pa.Table], folder: str) -> str | None:
    """Write a piece's rows under a name of its own, so that a second attempt never meets a first."""
    location, writer = f"{folder}/{secrets.token_hex(8)}.arrow", None
    with ExitStack() as stack:
        for table in tables:
            writer = writer or stack.enter_context(
                pa.ipc.new_stream(stack.enter_context(_writing(location)), table.schema)
            )
            writer.write_table(table)
    return location if writer else None


def scratch_of(stage: Stage, visitor: Visitor) -> str:
    return f"{stage.shared if visitor.distributed else stage.folder}/.parts"


def assemble(
    parts: Sequence[str | None],
    rows: Sequence[int],
    name: str,
    stage: Stage,
    visitor: Visitor,
    ranks: AnyArray | None = None,
) -> None:
    """Join the parts as one Parquet file. On a cluster the workers write a folder of them, which reads the same."""
    ends = np.cumsum(rows)
    jobs = [
        (part, None if ranks is None else ranks[end - size : end])
        for part, size, end in zip(parts, rows, ends, strict=True)
        if part
    ]
    if visitor.distributed:
        visitor.map(_to_parquet, [([job], f"{stage.shared}/{name}/part-{n:06}.parquet") for n, job in enumerate(jobs)])
    else:
        _to_parquet((jobs, str(stage.folder / name)))


def clear_scratch(stage: Stage, visitor: Visitor) -> None:
    remove(scratch_of(stage, visitor))


def _to_parquet(job: tuple[Sequence[tuple[str, AnyArray | None]], str]) -> None:
    parts, destination = job
    writer = None
    with _writing(destination) as stream, ExitStack() as stack:
        for location, ranks in parts:
            start = 0
            for table in _row_groups(location):
                if ranks is not None:
                    table = table.append_column("rank", pa.array(ranks[start : start + len(table)].astype(np.int64)))
                start += len(table)
                # Scores do not compress, and trying takes most of the time.
                options = {"use_dictionary": False, "compression": "none", "write_statistics": False}
                writer = writer or stack.enter_context(pq.ParquetWriter(stream, table.schema, **options))
                writer.write_table(table)


def _row_groups(location: str) -> Iterator[pa.Table]:
    system, path = filesystem(location)
    batches: list[pa.RecordBatch] = []
    with system.open(path, "rb") if is_remote(location) else pa.OSFile(path) as stream:
        for batch in pa.ipc.open_stream(stream):
            batches.append(batch)
            if sum(each.get_total_buffer_size() for each in batches) > _ROW_GROUP_BYTES:
                yield pa.Table.from_batches(batches)
                batches = []
    if batches:
        yield pa.Table.from_batches(batches)
