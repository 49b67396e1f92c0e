"""A file or a table that holds all that it held last time, and more. Only what it gained is a night."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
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


def of_file(
    batch: Batch, file: File, dataset: DataSet, ledger: Ledger, scratch: Path, pending: Sequence[Batch]
) -> Batch:
    """A text file is known by its first bytes, under any name: a log is renamed, and an export may hold all before it.

    Any other file is written anew each time, and is known by its name and first rows.
    """
    if dataset.transpose:
        return batch
    with suppress(InputError, FileNotFoundError):  # its night says why
        if kind_of(file) in ("text", "json"):
            others = [(night.batch, night.extent) for night in ledger.accepted[-1:]]
            others += [(each.title, each.extent) for each in pending[: pending.index(batch)][-1:]]
            own = None if batch.date else _last_of_name(ledger, batch.title)
            known = [each for each in others if each[0] != batch.title] + ([(own.batch, own.extent)] if own else [])
            batch = evolve(batch, extent=(file.size, batch.key))
            for title, extent in sorted(known, key=lambda each: each[1] or (), reverse=True):
                if extent and _starts_with(file, *extent):
                    source, rows = open_file(file, dataset), _rows_in(file, extent[0], dataset, scratch)
                    return _rows_after(rows, batch, title, tables_of(source), Origin.of(source), scratch)
        elif not batch.date and _may_grow(batch, ledger, pending):
            source = open_file(file, dataset)
            return of_rows(batch, lambda: tables_of(source), Origin.of(source), ledger, scratch)
    return batch


def of_rows(
    batch: Batch, tables: Callable[[], Iterable[pa.Table]], origin: Origin, ledger: Ledger, scratch: Path
) -> Batch:
    batch = evolve(batch, extent=batch.extent or fingerprint(tables()))
    earlier = _last_of_name(ledger, batch.title)
    if earlier and earlier.extent and fingerprint(tables(), earlier.extent[0]) == earlier.extent:
        return _rows_after(earlier.extent[0], batch, earlier.batch, tables(), origin, scratch)
    return batch


def _may_grow(batch: Batch, ledger: Ledger, pending: Sequence[Batch]) -> bool:
    """Whether it is worth one more pass over its rows."""
    is_alone = len(pending) == 1 and not ledger.accepted
    return is_alone or any(night.batch == batch.title or not night.is_whole for night in ledger.accepted)


def _last_of_name(ledger: Ledger, title: str) -> Night | None:
    """None where names come once, and one that comes again is a short delivery that is sent again in full."""
    own = [night for night in ledger.accepted if night.batch == title]
    rolls = len(own) > 1 or len(own) == len(ledger.accepted) or not all(night.is_whole for night in ledger.accepted)
    return own[-1] if own and rolls and not own[-1].again else None


def _starts_with(file: File, size: int, digest: str) -> bool:
    """Whether its first bytes have that hash, and end with a row."""
    if size >= file.size:
        return False
    found = hashlib.sha256()
    for chunk in _first_bytes(file, size):
        found.update(chunk)
    with opened(file.location, unpack=False) as stream:
        stream.seek(max(size - 2, 0))
        return found.hexdigest() == digest and bool(set(stream.read(3)) & set(b"\r\n"))


def _rows_in(file: File, size: int, dataset: DataSet, scratch: Path) -> int:
    """How many rows its first bytes hold."""
    scratch.mkdir(exist_ok=True)
    with (copy := scratch / "start").open("wb") as target:
        target.writelines(_first_bytes(file, size))
    return sum(map(len, tables_of(open_file(find([str(copy)])[0], dataset))))


def _first_bytes(file: File, size: int) -> Iterator[bytes]:
    with opened(file.location, unpack=False) as stream:
        while chunk := stream.read(min(size, _CHUNK_BYTES)):
            size -= len(chunk)
            yield chunk


def _rows_after(
    known: int, batch: Batch, earlier: str, tables: Iterable[pa.Table], origin: Origin, scratch: Path
) -> Batch:
    rows, left = Excerpt(scratch / batch.key), known
    for table in tables:
        rows.add(table.slice(min(left, len(table))), evolve(origin, where=f"{origin.where}, among its new rows"))
        left -= min(left, len(table))
    note = f"Its first {count(known, 'row')} had been handled, as {earlier} had them before. This night has the rest."
    return evolve(batch, rows=rows, is_whole=False, notes=[note]) if rows.rows else batch
