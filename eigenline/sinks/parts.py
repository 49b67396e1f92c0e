"""A table with one row for each input row, written piece by piece by whoever reads the piece."""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from attrs import evolve, frozen

from eigenline.core import AnyArray
from eigenline.sinks.folder import Stage, remove
from eigenline.sources.files.opening import as_os_errors, filesystem, is_remote
from eigenline.sources.visiting import Visitor

_ROW_GROUP_BYTES = 32_000_000


@frozen
class Spooled:
    """A run of numbers in a spool's file. It can be sliced and sent anywhere, and NumPy reads it when it needs to."""

    location: str
    kind: np.dtype[Any]
    span: range

    def __len__(self) -> int:
        return len(self.span)

    def __getitem__(self, rows: slice) -> "Spooled":
        return evolve(self, span=self.span[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> AnyArray:
        system, path = filesystem(self.location)
        start, stop = (self.kind.itemsize * at for at in (self.span.start, self.span.stop))
        return np.asarray(
            np.frombuffer(system.cat_file(path, start=start, end=stop) if self else b"", self.kind), dtype
        )


Numbers: TypeAlias = AnyArray | Spooled
Part: TypeAlias = str | pa.Table | None  # where a piece's rows are, or the rows themselves; None if it has none
Ranks: TypeAlias = Sequence[Mapping[str, Numbers]]  # for each piece, by column name; 0 for a row that has none


@frozen
class Spool:
    """Where rows wait for their ranks: in a hidden folder of the result, or with no folder in memory."""

    folder: str = ""

    @classmethod
    def in_stage(cls, stage: Stage, visitor: Visitor) -> "Spool":
        """Return a spool in the stage's hidden folder, where a cluster's workers can reach it."""
        return cls(f"{stage.shared if visitor.distributed else stage.folder}/.parts")

    def keep(self, tables: Iterable[pa.Table]) -> Part:
        """Store one piece's tables, and return the `Part` by which to read them back.

        Each call makes a new file, so that a second attempt never meets a first.
        """
        if not self.folder:
            return pa.concat_tables(held) if (held := list(tables)) else None
        location, writer = f"{self.folder}/{secrets.token_hex(8)}.arrow", None
        with ExitStack() as stack:
            for table in tables:
                writer = writer or stack.enter_context(
                    pa.ipc.new_stream(stack.enter_context(_writing(location)), table.schema)
                )
                writer.write_table(table)
        return location if writer else None

    def put(self, numbers: AnyArray) -> Numbers:
        """Store an array, and return a `Spooled` that reads it back; in memory, return the array itself."""
        if not self.folder or not len(numbers):
            return numbers
        with _writing(location := f"{self.folder}/{secrets.token_hex(8)}.numbers") as stream:
            stream.write(np.ascontiguousarray(numbers).view(np.uint8).data)
        return Spooled(location, numbers.dtype, range(len(numbers)))

    def clear(self) -> None:
        """Delete the spool's folder, if it has one."""
        if self.folder:
            remove(self.folder)


def as_table(parts: Sequence[Part], ranks: Ranks) -> pa.Table:
    """Return the parts that a spool holds in memory as one table with their ranks, as scores.parquet would read."""
    return pa.concat_tables(
        _with_ranks(part, part_ranks, 0) for part, part_ranks in zip(parts, ranks, strict=True) if part is not None
    )


def _with_ranks(table: pa.Table, ranks: Mapping[str, Numbers], start: int) -> pa.Table:
    table = table.rename_columns([f"{name} (input)" if name in ranks else name for name in table.column_names])
    for name, numbers in ranks.items():
        places = np.asarray(numbers[start : start + len(table)], np.int64)
        table = table.append_column(name, pa.array(places, mask=None if places.all() else places == 0))
    return table


@contextmanager
def _writing(location: str) -> Iterator[Any]:
    system, path = filesystem(location)
    system.makedirs(path.rpartition("/")[0], exist_ok=True)
    with as_os_errors(location), system.open(path, "wb") if is_remote(location) else pa.OSFile(path, "wb") as stream:
        yield stream


def assemble(
    parts: Sequence[Part],
    name: str,
    stage: Stage,
    visitor: Visitor,
    ranks: Ranks | None = None,
) -> None:
    """Join the parts as one Parquet file. On a cluster the workers write a folder of them, which reads the same."""
    jobs = [(part, part_ranks) for part, part_ranks in zip(parts, ranks or [{}] * len(parts), strict=True) if part]
    if visitor.distributed:
        visitor.map(_to_parquet, [([job], f"{stage.shared}/{name}/part-{n:06}.parquet") for n, job in enumerate(jobs)])
    else:
        _to_parquet((jobs, str(stage.folder / name)))


def _to_parquet(job: tuple[Sequence[tuple[Part, Mapping[str, Numbers]]], str]) -> None:
    """Write some spooled parts, with their ranks, as one Parquet file. The job is (parts, destination)."""
    parts, destination = job
    writer = None
    with _writing(destination) as stream, ExitStack() as stack:
        for location, ranks in parts:
            start = 0
            for table in row_groups(location):
                table = _with_ranks(table, ranks, start)
                start += len(table)
                # Scores do not compress, and trying takes most of the time.
                options = {"use_dictionary": False, "compression": "none", "write_statistics": False}
                writer = writer or stack.enter_context(pq.ParquetWriter(stream, table.schema, **options))
                writer.write_table(table)


def row_groups(location: str | pa.Table) -> Iterator[pa.Table]:
    """Yield a spooled part's rows as tables of about one Parquet row group each."""
    if isinstance(location, pa.Table):
        yield location
        return
    system, path = filesystem(location)
    batches: list[pa.RecordBatch] = []
    with as_os_errors(location), system.open(path, "rb") if is_remote(location) else pa.OSFile(path) as stream:
        for batch in pa.ipc.open_stream(stream):
            batches.append(batch)
            if sum(held.get_total_buffer_size() for held in batches) > _ROW_GROUP_BYTES:
                yield pa.Table.from_batches(batches)
                batches = []
    if batches:
        yield pa.Table.from_batches(batches)
