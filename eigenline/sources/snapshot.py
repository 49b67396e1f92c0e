"""Rows that can be had only once, such as a query's, kept on disk so that every pass sees the same."""

import hashlib
import os
import secrets
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
from attrs import Factory, frozen

from eigenline.progress import progress
from eigenline.schemas.settings import Reading
from eigenline.sources.columns.names import Lookup
from eigenline.sources.files.opening import filesystem, is_remote
from eigenline.sources.files.typed import PART_CELLS, Typed, cells_in
from eigenline.sources.source import HEAD_ROWS, Cells, ReadOptions, Source, by_position, places
from eigenline.sources.widening import as_type, common_type
from eigenline.words import quoted


@frozen
class Origin:
    """Where some rows came from. The fields' names are stored with an excerpt."""

    location: str  # for the summary
    where: str  # for messages
    kind: str
    index: Sequence[str] = ()  # the columns that are a key
    codes: Sequence[str] = ()  # those that came from the names of a file's folders
    settled: ReadOptions = Factory(dict)  # the file's `read_options`, under their stored name

    @classmethod
    def of(cls, source: Source) -> "Origin":
        """Return the origin of a file's rows."""
        index, codes = ([source.names[at] for at in sorted(some)] for some in (source.indexes, source.partitions))
        return cls(source.location, source.where, source.facts[0], index, codes, source.read_options)


class _StoredBatch(NamedTuple):
    start: int
    size: int
    rows: int
    schema: pa.Schema


class Snapshot:
    """Arrow batches in a temporary file. A column's type may widen from one batch to the next.

    The file has no name, so that nobody else can open it and it is gone even after a kill. Only if it is ``shared``
    with workers does it get one, and then whoever owns ``folder`` removes it.
    """

    def __init__(
        self,
        names: Sequence[str],
        batches: Iterable[pa.RecordBatch],
        origin: Origin,
        folder: str = "",
        shared: bool = False,
    ) -> None:
        """Write the batches to disk."""
        self.names, self.origin = list(names), origin
        self.types, self._stored = [pa.null()] * len(names), list[_StoredBatch]()
        self._path, self._descriptor, self._content = "", -1, b""
        self.known_by = ""  # a column that is no measurement, and whose value says which row a message is about
        with ExitStack() as until_dropped, ExitStack() as until_written:
            if shared:
                folder = folder or until_dropped.enter_context(tempfile.TemporaryDirectory(prefix="eigenline-"))
                self._path = f"{folder}/{secrets.token_hex(8)}.snapshot"
                system, path = filesystem(self._path)
                system.makedirs(path.rpartition("/")[0], exist_ok=True)
                stream = until_written.enter_context(system.open(path, "wb"))
            else:
                beside = Path(folder) if folder and not is_remote(folder) else Path(tempfile.gettempdir())
                beside.mkdir(parents=True, exist_ok=True)
                stream = until_dropped.enter_context(tempfile.TemporaryFile(dir=beside))
                self._descriptor = stream.fileno()
            self._write(batches, stream)
            weakref.finalize(self, until_dropped.pop_all().close)

    def _write(self, batches: Iterable[pa.RecordBatch], stream: IO[bytes]) -> None:
        start = 0
        for batch in filter(len, batches):
            start += (size := stream.write(batch.serialize()))
            unchanged = self._stored and self._stored[-1].schema == batch.schema
            self._stored.append(
                _StoredBatch(start - size, size, len(batch), self._stored[-1].schema if unchanged else batch.schema)
            )
            self.types = list(map(common_type, zip(self.types, batch.schema.types, strict=True)))
            progress.advance(len(batch))
        stream.flush()

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, with the file's content if it has no name that another process could open."""
        if self._descriptor < 0:
            return vars(self)
        return vars(self) | {"_descriptor": -1, "_content": b"".join(map(self._bytes, self._stored))}

    @property
    def batch_rows(self) -> list[int]:
        """Return the number of rows in each stored batch."""
        return [stored.rows for stored in self._stored]

    @property
    def bytes_before(self) -> list[int]:
        """Return, for each batch, the size of the batches before it."""
        return [stored.start for stored in self._stored]

    @property
    def rows(self) -> int:
        """Return the number of rows in all the batches."""
        return sum(self.batch_rows)

    def batches(self, numbers: Iterable[int] | None = None) -> Iterator[pa.Table]:
        """Yield the batches with these numbers, or all, with each column in its widest type."""
        for stored in self._stored if numbers is None else (self._stored[number] for number in numbers):
            batch = pa.ipc.read_record_batch(pa.py_buffer(self._bytes(stored)), stored.schema)
            yield pa.table(list(map(as_type, batch.columns, self.types)), names=self.names)

    def sha256(self) -> str:
        """Return the SHA-256 of the column names and the stored batches, in hex."""
        digest = hashlib.sha256(repr(self.names).encode())
        for stored in self._stored:
            digest.update(self._bytes(stored))
        return digest.hexdigest()

    def _bytes(self, stored: _StoredBatch) -> Any:
        if self._content:
            return self._content[stored.start : stored.start + stored.size]
        if not self._path:
            return os.pread(self._descriptor, stored.size, stored.start)
        system, path = filesystem(self._path)
        return system.cat_file(path, start=stored.start, end=stored.start + stored.size)


class SnapshotSource(Typed):
    """A snapshot as a source. Its parts are runs of batches."""

    has_exact_rows = True
    _known_by: int | None = None

    def __init__(self, snapshot: Snapshot, settings: Reading, earlier: ReadOptions) -> None:
        self.snapshot, self.location, self.where = snapshot, snapshot.origin.location, snapshot.origin.where
        starts, self._parts = [0, *accumulate(snapshot.batch_rows)], dict[int, list[int]]()
        for number, (start, size) in enumerate(zip(starts, snapshot.bytes_before, strict=False)):
            self._parts.setdefault(cells_in(start, len(snapshot.names), size) // PART_CELLS, []).append(number)
        self.first_rows, self.rows_estimate = [starts[part[0]] for part in self._parts.values()], starts[-1]
        self._describe(snapshot.names, snapshot.origin.kind, settings, earlier, snapshot.origin.index)
        *codes, self._known_by = Lookup(self.names, self.where).find_all([*snapshot.origin.codes, snapshot.known_by])
        self.partitions = frozenset(at for at in (*codes, self._known_by) if at is not None)
        self.primary_key = next((snapshot.names.index(name) for name in snapshot.origin.index), None)

    def head(self) -> Cells:
        """Return the first `HEAD_ROWS` rows, from as many batches as that takes."""
        tables = list[pa.Table]()
        for table in self.snapshot.batches():
            tables.append(by_position(table.columns))
            if sum(map(len, tables)) >= HEAD_ROWS:
                break
        return Cells(pa.concat_tables(tables).slice(0, HEAD_ROWS), places("row", range(1, HEAD_ROWS + 1)))

    def read(self, part: int, wanted: Sequence[int], plain: Sequence[int]) -> Iterator[Cells]:
        """Yield each batch of one part, with every column."""
        first = self.first_rows[part] + 1
        for table in self.snapshot.batches(list(self._parts.values())[part]):
            yield Cells(by_position(table.columns), self._places(table, first))
            first += len(table)

    def _places(self, table: pa.Table, first: int) -> Callable[[int], str]:
        if (at := self._known_by) is None:
            return places("row", range(first, first + len(table)))
        return lambda row: f"the row where {self.names[at]} is {quoted(table.column(at)[row])}"
