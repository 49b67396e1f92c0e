"""Some rows of a file or a table, set aside on disk as they were written, to be read later as a table of their own."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import Factory, define, frozen

from eigenline.core import AnyArray
from eigenline.schemas.settings import Settings
from eigenline.sources.files import File, kind_of
from eigenline.sources.partitions import with_partitions
from eigenline.sources.snapshot import Snapshot
from eigenline.sources.source import Source, is_text
from eigenline.sources.table import SOURCES


@frozen
class Origin:
    """What some rows came from, as a `Snapshot` says it."""

    location: str
    where: str
    kind: str
    index: Sequence[str] = ()
    codes: Sequence[str] = ()
    settled: Mapping[str, str] = Factory(dict)

    @classmethod
    def of(cls, source: Source | Snapshot) -> "Origin":
        if isinstance(source, Snapshot):
            return cls(source.location, source.where, source.kind, source.index)
        index, codes = ([source.names[at] for at in sorted(own)] for own in (source.indexes, source.partitions))
        return cls(source.location, source.where, source.facts[0], index, codes, source.settled)


@define(eq=False)
class Excerpt:
    """Its pieces may differ in their columns and types, as those of several files do."""

    folder: Path
    known_by: str = ""  # the column whose value says which row a message is about
    origin: Origin | None = None  # of the first piece
    schemas: list[pa.Schema] = Factory(list)
    rows: int = 0

    def add(self, piece: pa.Table, origin: Origin) -> None:
        if len(piece):
            self.folder.mkdir(parents=True, exist_ok=True)
            with pa.ipc.new_file(str(self.folder / f"{len(self.schemas)}.arrow"), piece.schema) as writer:
                writer.write_table(piece)
            self.origin, self.rows = self.origin or origin, self.rows + len(piece)
            self.schemas.append(piece.schema)

    def tables(self) -> Iterator[pa.Table]:
        """The pieces, each with all the columns."""
        kinds: dict[str, set[pa.DataType]] = {}
        for field in (field for schema in self.schemas for field in schema):
            kinds.setdefault(field.name, set()).add(field.type)
        common = {name: _common_type(own - {pa.null()}) for name, own in kinds.items()}
        for number, schema in enumerate(self.schemas):
            with pa.OSFile(str(self.folder / f"{number}.arrow")) as stream:
                piece = pa.ipc.open_file(stream).read_all()
            yield pa.table(
                {
                    name: piece[name].cast(kind, safe=False) if name in schema.names else pa.nulls(len(piece), kind)
                    for name, kind in common.items()
                }
            )

    def snapshot(self, folder: str = "", shared: bool = False) -> Snapshot:
        assert self.origin
        origin, names = self.origin, next(self.tables()).column_names
        batches = (batch for table in self.tables() for batch in table.combine_chunks().to_batches())
        snapshot = Snapshot(names, batches, origin.location, origin.where, origin.kind, origin.index, folder, shared)
        snapshot.settled, snapshot.codes, snapshot.known_by = origin.settled, origin.codes, self.known_by
        return snapshot


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    if len(kinds) < 2:
        return next(iter(kinds), pa.null())
    if all(map(pa.types.is_integer, kinds)):
        return pa.int64()
    return pa.float64() if all(map(_is_number, kinds)) else pa.string()


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def open_file(file: File, settings: Settings) -> Source:
    return with_partitions(SOURCES[kind_of(file)](file, settings, {}))


def tables_of(source: Source, positions: Sequence[int] = ()) -> Iterator[pa.Table]:
    """Those columns or all, by name, with their cells unconverted."""
    wanted = positions or [at for at, name in enumerate(source.names) if name]
    for part in range(len(source.first_rows)):
        for cells in source.read(part, wanted, ()):
            yield pa.table(list(map(cells.column, wanted)), names=[source.names[at] for at in wanted])


def row_hashes(table: pa.Table) -> AnyArray:
    """Of each row's content, whichever width its numbers are stored in."""
    columns = {
        at: column.cast(pa.float64(), safe=False) if _is_number(column.type) else column.cast(pa.string())
        for at, column in enumerate(table.columns)
        if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type) or is_text(column.type)
    }
    hashes = np.zeros(len(table), np.uint64)
    for at, column in columns.items():
        known = column.is_valid().to_numpy()
        hashes += pd.util.hash_array(pd.util.hash_array(column.to_numpy()) + np.uint64(at)) * known
    return hashes


def fingerprint(tables: Iterable[pa.Table], first_rows: int | None = None) -> tuple[int, str]:
    """The number of rows, or of the first few, and a hash of them that does not depend on their order."""
    rows = total = 0
    for table in tables:
        piece = table if first_rows is None else table.slice(0, first_rows - rows)
        rows, total = rows + len(piece), total + int(row_hashes(piece).sum())
        if rows == first_rows:
            break
    return rows, f"{total % 2**64:016x}"
