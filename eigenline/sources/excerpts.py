"""Some rows of a file or a table, set aside on disk as they were written, to be read later as a table of their own."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
from attrs import asdict, evolve, frozen

from eigenline.core import AnyArray
from eigenline.schemas.settings import Settings
from eigenline.sources.columns.names import Lookup
from eigenline.sources.files.opening import File, kind_of
from eigenline.sources.files.partitions import with_partitions
from eigenline.sources.snapshot import Origin, Snapshot
from eigenline.sources.source import ReadOptions, Source
from eigenline.sources.table import SOURCES
from eigenline.sources.widening import as_type, common_type

_PACKED = pa.ipc.IpcWriteOptions(compression="lz4")
_ORIGIN = b"eigenline.origin"


@frozen
class Excerpt:
    """A folder of numbered Arrow files, each with its origin. They may differ in their columns and types."""

    folder: Path

    @property
    def files(self) -> list[Path]:
        """Return the paths of the pieces, in the order in which they were added."""
        return sorted(self.folder.glob("*.arrow"))

    @property
    def cursor_values(self) -> AnyArray:
        """Return each row's time or serial number, or 0 where there is no such column."""
        return self.load("marks")

    @property
    def hashes(self) -> AnyArray:
        """Return a hash of each row's cells."""
        return self.load("hashes")

    @property
    def locations(self) -> set[str]:
        """Return the files or the table that the rows came from."""
        return {_origin_in(schema).location for schema in _schemas([self])}

    def load(self, name: str) -> AnyArray:
        """Return a saved array, or an empty one if it is missing or damaged."""
        try:
            return np.asarray(np.load(self.folder / f"{name}.npy"))
        except (OSError, ValueError, EOFError):
            return np.empty(0, np.uint64)

    def add(self, piece: pa.Table, origin: Origin) -> None:
        """Append some rows."""
        if len(piece):
            self.folder.mkdir(parents=True, exist_ok=True)
            piece = piece.replace_schema_metadata({_ORIGIN: json.dumps(asdict(origin))})
            path = self.folder / f"{len(self.files):06}.arrow"
            with pa.ipc.new_file(str(path), piece.schema, options=_PACKED) as writer:
                writer.write_table(piece)

    def pieces(self) -> Iterator[tuple[pa.Table, Origin]]:
        """Yield each piece as it was added."""
        for path in self.files:
            with pa.OSFile(str(path)) as stream:
                piece = pa.ipc.open_file(stream).read_all()
            yield piece, _origin_in(piece.schema)


def joined(excerpts: Sequence[Excerpt]) -> Iterator[pa.Table]:
    """Yield the pieces of all the excerpts, each with every column, in a type that holds all its cells."""
    kinds: dict[str, set[pa.DataType]] = {}
    headings: dict[tuple[str, ...], list[str]] = {}
    for schema in _schemas(excerpts):
        if (names := tuple(schema.names)) not in headings:
            known = list(kinds)
            found = Lookup(known, _origin_in(schema).where).find_all(names)
            headings[names] = [name if at is None else known[at] for name, at in zip(names, found, strict=True)]
        for name, kind in zip(headings[names], schema.types, strict=True):
            kinds.setdefault(name, set()).add(kind)
    common = {name: common_type(seen) for name, seen in kinds.items()}
    for excerpt in excerpts:
        for piece, _ in excerpt.pieces():
            cells = dict(zip(headings[tuple(piece.column_names)], piece.columns, strict=True))
            yield pa.table(
                {
                    name: as_type(cells[name], kind) if name in cells else pa.nulls(len(piece), kind)
                    for name, kind in common.items()
                }
            )


def snapshot_of(excerpts: Sequence[Excerpt], tables: Iterable[pa.Table], folder: str, shared: bool) -> Snapshot:
    """Return ``tables``, which hold the rows of the excerpts, as one table that the pipeline can read."""
    origins = [_origin_in(schema) for schema in _schemas(excerpts)]
    origin = evolve(origins[-1], where=" or ".join(dict.fromkeys(origin.where for origin in origins)))
    batches = (batch for table in tables for batch in table.combine_chunks().to_batches())
    return Snapshot(next(joined(excerpts)).column_names, batches, origin, folder, shared)


def with_columns(rows: Snapshot, names: Sequence[str], folder: str, shared: bool) -> Snapshot:
    """Return the rows with an empty column for each of the names that they lack."""
    found = Lookup(rows.names, rows.origin.where).find_all(names)
    if not (lacking := [name for name, at in zip(names, found, strict=True) if at is None]):
        return rows
    wider = [*rows.names, *lacking]
    batches = (
        pa.record_batch([*batch.columns, *(pa.nulls(len(batch), pa.float64()) for _ in lacking)], names=wider)
        for table in rows.batches()
        for batch in table.to_batches()
    )
    snapshot = Snapshot(wider, batches, rows.origin, folder, shared)
    snapshot.known_by = rows.known_by
    return snapshot


def _schemas(excerpts: Sequence[Excerpt]) -> Iterator[pa.Schema]:
    for path in (path for excerpt in excerpts for path in excerpt.files):
        with pa.OSFile(str(path)) as stream:
            yield pa.ipc.open_file(stream).schema


def is_readable(excerpt: Excerpt) -> bool:
    """Return whether the excerpt has pieces, none of which is cut off."""
    with suppress(OSError, pa.ArrowInvalid):
        return bool(list(_schemas([excerpt])))
    return False


def _origin_in(schema: pa.Schema) -> Origin:
    return Origin(**json.loads(schema.metadata[_ORIGIN]))


def open_file(file: File, settings: Settings, earlier: ReadOptions) -> Source:
    """Return a file's reader. ``earlier`` is what other files showed, such as their decimal mark."""
    return with_partitions(SOURCES[kind_of(file)](file, settings, earlier))


def tables_of(source: Source) -> Iterator[pa.Table]:
    """Yield all of a file's columns by name, with their cells unconverted."""
    wanted = [at for at, name in enumerate(source.names) if name]
    for cells in source.read_all(wanted):
        yield pa.table(list(map(cells.column, wanted)), names=[source.names[at] for at in wanted])
