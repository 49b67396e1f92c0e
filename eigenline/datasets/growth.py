"""A file or a table that holds all that it held last time, and more. Only what it gained is a night."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from attrs import evolve

from eigenline.datasets.batch import Batch
from eigenline.errors import InputError
from eigenline.formats.ledger import Ledger, Night
from eigenline.schemas.dataset import DataSet
from eigenline.sources.excerpts import Excerpt, Origin, fingerprint, open_file, tables_of
from eigenline.sources.files import File, find, kind_of, opened
from eigenline.words import count

_CHUNK_BYTES = 2**22


def of_file(batch: Batch, file: File, dataset: DataSet, ledger: Ledger, scratch: Path, is_alone: bool) -> Batch:
    """A text file is known by its first bytes. Any other is written anew each time, and is known by its first rows."""
    if batch.date or dataset.transpose:
        return batch
    earlier = _last_of_name(ledger, batch.title)
    with suppress(InputError, FileNotFoundError):  # its night says why
        if kind_of(file) in ("text", "json"):
            batch = evolve(batch, extent=(file.size, batch.key))
            if earlier and (start := _start_of(file, earlier, scratch)):
                source, known = open_file(file, dataset), sum(map(len, tables_of(open_file(start, dataset), [])))
                return _rows_after(known, batch, earlier, tables_of(source), Origin.of(source), scratch)
        elif is_alone or any(night.batch == batch.title or not night.is_whole for night in ledger.accepted):
            source = open_file(file, dataset)
            return of_rows(batch, lambda: tables_of(source), Origin.of(source), ledger, scratch)
    return batch


def of_rows(
    batch: Batch, tables: Callable[[], Iterable[pa.Table]], origin: Origin, ledger: Ledger, scratch: Path
) -> Batch:
    batch = evolve(batch, extent=batch.extent or fingerprint(tables()))
    earlier = _last_of_name(ledger, batch.title)
    if earlier and earlier.extent and fingerprint(tables(), earlier.extent[0]) == earlier.extent:
        return _rows_after(earlier.extent[0], batch, earlier, tables(), origin, scratch)
    return batch


def _last_of_name(ledger: Ledger, title: str) -> Night | None:
    """None where names come once, and one that comes again is a short delivery that is sent again in full."""
    own = [night for night in ledger.accepted if night.batch == title]
    rolls = len(own) > 1 or len(own) == len(ledger.accepted) or not all(night.is_whole for night in ledger.accepted)
    return own[-1] if own and rolls and not own[-1].again else None


def _start_of(file: File, earlier: Night, scratch: Path) -> File | None:
    """A copy of the file's first bytes, if those are the earlier night's whole file, and end with a row."""
    left, digest = earlier.extent or (0, "")
    if not 0 < left < file.size:
        return None
    (copy := scratch / f"start-{earlier.number}").parent.mkdir(parents=True, exist_ok=True)
    found, edge = hashlib.sha256(), b""
    with opened(file.location, unpack=False) as stream, copy.open("wb") as target:
        while chunk := stream.read(min(left, _CHUNK_BYTES)):
            found.update(chunk)
            left, edge = left - target.write(chunk), chunk[-2:]
        edge += stream.read(1)
    return find([str(copy)])[0] if found.hexdigest() == digest and set(edge) & set(b"\r\n") else None


def _rows_after(
    known: int, batch: Batch, earlier: Night, tables: Iterable[pa.Table], origin: Origin, scratch: Path
) -> Batch:
    rows, left = Excerpt(scratch / batch.key), known
    for table in tables:
        rows.add(table.slice(min(left, len(table))), evolve(origin, where=f"{origin.where}, among its new rows"))
        left -= min(left, len(table))
    note = (
        f"{batch.title} has grown since night {earlier.number}. Its first {count(known, 'row')} had been handled, and "
        "this night has the rest."
    )
    return evolve(batch, rows=rows, is_whole=False, notes=[note]) if rows.rows else batch
