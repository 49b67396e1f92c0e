"""A table, or the files of an inbox, as one run of rows that each have a mark: their value of `since`, as a number.

Every run reads that one column whole, which is how late rows are found, and the other columns of pending rows alone.
"""

import re
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from attrs import evolve, frozen

from eigenline.core import AnyArray, Array, Mask
from eigenline.core.watch.profile import DAY
from eigenline.datasets import inbox
from eigenline.datasets.store import key_of
from eigenline.errors import InputError, SetupError
from eigenline.schemas.dataset import DataSet
from eigenline.sources.excerpts import Origin, open_file, row_hashes, tables_of
from eigenline.sources.files import File, check_unchanged, find, kind_of, opened
from eigenline.sources.messy import dates
from eigenline.sources.messy.numbers import to_numbers
from eigenline.sources.names import Lookup
from eigenline.sources.profile import ColumnProfile
from eigenline.sources.snapshot import Snapshot
from eigenline.sources.source import HEAD_ROWS, is_text
from eigenline.sources.sql.connection import Condition
from eigenline.sources.sql.database import Database, Secrets
from eigenline.sources.sql.reading import take_snapshot
from eigenline.words import quoted

Piece = tuple[pa.Table, Array, Origin]  # some rows, their marks, and where they are from
_ZONED = re.compile(r"\d:\d\d.*(Z|[+-]\d\d(:?\d\d)?)$")


@frozen
class Scale:
    """How a column's cells become numbers: seconds since 1970 if it is ``dated``."""

    dated: bool = False
    zone: str = ""  # in which its days begin, if its times have one
    order: str = ""  # of day and month
    decimal: str = "."

    @classmethod
    def of(cls, name: str, cells: pa.Array, where: str, dataset: DataSet, decimal: str = ".") -> "Scale":
        head = ColumnProfile(name, cells.drop_null()[:HEAD_ROWS], decimal)
        if head.kind != "date" and not (head.texts and all(map(dates.is_compact_date, head.texts))):
            if head.kind in ("text", "other"):
                raise SetupError(f"{where}, column {quoted(name)} holds neither times nor numbers. Name one that does.")
            return cls(decimal=decimal)
        order, doubtful = dates.order_shown(cells) if is_text(cells.type) else (None, "")
        if doubtful and dataset.dates == "auto":
            raise SetupError(
                f"{where}, column {quoted(name)}: {quoted(doubtful)} can be read in more than one order. "
                "Pass --dates day-first, month-first or year-first."
            )
        zoned = getattr(cells.type, "tz", None) or (is_text(cells.type) and _ZONED.search(head.texts[0]))
        zone = dataset.zone if zoned else ""
        return cls(True, zone, (order or "") if dataset.dates == "auto" else dataset.dates, decimal)

    def marks(self, cells: pa.Array) -> Array:
        """NaN for a cell that has none."""
        if self.dated:
            return dates.to_seconds(cells, self.order or None).copy()  # which may be written to
        values = to_numbers(cells, ColumnProfile("", cells.drop_null()[:HEAD_ROWS], self.decimal).style)[0]
        return np.where(np.isfinite(values), values, np.nan)

    def on_the_wall(self, marks: Array) -> Array:
        if not self.zone:
            return marks
        local = pd.to_datetime(marks // 1, unit="s", utc=True).tz_convert(self.zone).tz_localize(None)
        return np.asarray((local - pd.Timestamp(0, unit="s")) / pd.Timedelta(seconds=1), float)


class Marked(ABC):
    scale: Scale
    marks: Array  # of every row; minus infinity for a row that an earlier file has too
    days: Array  # of every row, by `since` or else by the time column; NaN if neither has dates
    waiting: list[str]

    def __init__(self, dataset: DataSet) -> None:
        self.dataset, self.waiting = dataset, []
        self.names = list(dict.fromkeys(filter(None, [dataset.since, dataset.time])))

    @abstractmethod
    def between(self, first: float, last: float) -> Iterator[Piece]:
        """At least the rows whose marks are from ``first`` to ``last``."""

    def _measure(self, tables: Iterable[pa.Table], where: str, decimal: str = ".") -> tuple[Scale, Array, Array]:
        """The scale, the marks and the days of tables that have the columns `names`."""
        pieces = [table for table in tables if len(table)]
        if not pieces:
            return Scale(), np.empty(0), np.empty(0)
        columns = [column.combine_chunks() for column in pa.concat_tables(pieces).columns]
        clock = scale = Scale.of(self.names[0], columns[0], where, self.dataset, decimal)
        times = marks = scale.marks(columns[0])
        if not scale.dated and len(columns) > 1:
            clock = Scale.of(self.names[1], columns[1], where, self.dataset, decimal)
            times = clock.marks(columns[1])
        return scale, marks, clock.on_the_wall(times) // DAY if clock.dated else np.full(len(marks), np.nan)


def marked(dataset: DataSet, secrets: Secrets, scratch: Path, cache: Path) -> Marked:
    """``scratch`` is for this run's working files, and ``cache`` keeps the marks of files that do not change."""
    return _Table(dataset, secrets, scratch) if dataset.in_a_database else _Files(dataset, scratch, cache)


class _Table(Marked):
    def __init__(self, dataset: DataSet, secrets: Secrets, scratch: Path) -> None:
        super().__init__(dataset)
        self._database, self._scratch = Database(dataset.inbox, secrets), str(scratch)
        self._marks = take_snapshot(self._database, dataset.table, dataset.query, folder=self._scratch, only=self.names)
        self.scale, self.marks, self.days = self._measure(self._marks.batches(), self._marks.where)

    def between(self, first: float, last: float) -> Iterator[Piece]:
        wanted = (self.marks >= first) & (self.marks <= last)
        cells = pa.concat_tables(self._marks.batches()).column(0).filter(wanted)
        ends = pc.min_max(cells).as_py()
        snapshot = self._fetch(Condition(self.names[0], ">=", ends["min"]), Condition(self.names[0], "<=", ends["max"]))
        marks = self._marks_of(snapshot)
        if sum(int(((own >= first) & (own <= last)).sum()) for own in marks) < wanted.sum():
            marks = self._marks_of(snapshot := self._fetch())  # the database sorts these cells in a way of its own
        origin = Origin.of(snapshot)
        origin = evolve(origin, settled={"dates": self.scale.order} if self.scale.order else {})
        return ((table, own, origin) for table, own in zip(snapshot.batches(), marks, strict=True))

    def _fetch(self, *conditions: Condition) -> Snapshot:
        own = self.dataset
        order = own.time if own.lags else ""
        return take_snapshot(self._database, own.table, own.query, conditions, order, self._scratch)

    def _marks_of(self, snapshot: Snapshot) -> list[Array]:
        at = snapshot.names.index(self._marks.names[0])
        return [self.scale.marks(table.column(at).combine_chunks()) for table in snapshot.batches()]


def _has_no_rows(file: File) -> bool:
    """As a log has just after it was rotated."""
    with opened(file.location) as stream:
        return len(stream.read(2**23).strip().splitlines()) < 2 and kind_of(file) == "text"


@frozen(eq=False)
class _File:
    file: File
    location: str  # in the inbox, where ``file`` is a copy
    scale: Scale
    marks: Array
    days: Array


class _Files(Marked):
    def __init__(self, dataset: DataSet, scratch: Path, cache: Path) -> None:
        super().__init__(dataset)
        self._scratch, self._cache, self._cached = scratch, cache, set[Path]()
        found = (self._read(file) for file in inbox.files_of(dataset.inbox))
        self._files = [each for each in found if each and len(each.marks)]
        for path in set(cache.glob("*")) - self._cached:
            path.unlink()
        self._hide_copies()
        self.scale = next((each.scale for each in self._files if np.isfinite(each.marks).any()), Scale())
        self.marks = np.concatenate([np.empty(0), *(each.marks for each in self._files)])
        self.days = np.concatenate([np.empty(0), *(each.days for each in self._files)])

    def between(self, first: float, last: float) -> Iterator[Piece]:
        for each in self._files:
            if ((each.marks >= first) & (each.marks <= last)).any():
                yield from self._pieces(each)

    def _pieces(self, each: _File) -> Iterator[Piece]:
        source, start = open_file(each.file, self.dataset), 0
        settled = source.settled | ({"dates": each.scale.order} if each.scale.order else {})
        origin = evolve(Origin.of(source), location=each.location, where=each.location, settled=settled)
        for table in tables_of(source):
            marks, start = each.marks[start : start + len(table)], start + len(table)
            yield table.slice(0, len(marks)), marks, origin
        check_unchanged([each.file])

    def _read(self, found: File) -> _File | None:
        key = key_of({"file": [found.location, found.version], "settings": self.dataset.model_dump()})
        self._cached.add(cached := self._cache / f"{key}.npz")
        file = self._complete_lines(found) if abs(time.time() - found.modified) < inbox.SETTLE_SECONDS else found
        if not file:
            return None
        with suppress(Exception), np.load(cached) as stored:  # whatever is wrong with it, the file is read again
            scale = Scale(bool(stored["dated"]), *stored["scale"].tolist())
            return _File(file, found.location, scale, stored["marks"], stored["days"])
        if _has_no_rows(file):
            return None
        try:
            source = open_file(file, self.dataset)
            positions = [Lookup(source.names, source.where).require(name, "--since or --time") for name in self.names]
            scale, marks, days = self._measure(tables_of(source, positions), source.where, source.decimal)
        except InputError as error:
            raise SetupError(str(error).replace(file.location, found.location)) from None
        check_unchanged([file])
        if file is found:
            self._cache.mkdir(parents=True, exist_ok=True)
            np.savez(cached, marks=marks, days=days, dated=scale.dated, scale=[scale.zone, scale.order, scale.decimal])
        return _File(file, found.location, scale, marks, days)

    def _complete_lines(self, file: File) -> File | None:
        """A log may never be still for a minute, so a copy is read, without a last line that may be half written."""
        if not file.size:
            return None
        copy = self._scratch / "copies" / (file.location.removeprefix(self.dataset.inbox).strip("/") or file.name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with opened(file.location, unpack=False) as stream, copy.open("w+b") as target:
            if stream.read(2) in (b"\x1f\x8b", b"\xff\xfe", b"\xfe\xff") or kind_of(file) not in ("text", "json"):
                self.waiting.append(file.name)
                return None
            stream.seek(0)
            shutil.copyfileobj(stream, target)
            foot = target.seek(max(target.tell() - 2**23, 0))
            target.truncate(foot + target.read().rfind(b"\n") + 1)
        return find([str(copy)])[0]

    def _hide_copies(self) -> None:
        """Exports may overlap, and a log may be copied. A row counts as often as any one file has it."""
        spans = np.array([(np.fmin.reduce(each.marks), np.fmax.reduce(each.marks)) for each in self._files])
        seen = np.empty(0, np.uint64)
        for at, each in enumerate(self._files):
            others = np.delete(spans, at, 0)
            near = others[(others[:, 0] <= spans[at, 1]) & (others[:, 1] >= spans[at, 0])]
            if len(near):
                shared = (each.marks >= near[:, 0].min()) & (each.marks <= near[:, 1].max())
                rows = self._numbered_hashes(each, shared)
                each.marks[np.flatnonzero(shared)[np.isin(rows, seen)]] = -np.inf
                seen = np.union1d(seen, rows)

    def _numbered_hashes(self, each: _File, wanted: Mask) -> AnyArray:
        """A second copy of a row in one file has another hash than the first."""
        hashes, start = [], 0
        for table, _, _ in self._pieces(each):
            hashes.append(row_hashes(table.filter(wanted[start : start + len(table)])))
            start += len(table)
        found = pd.Series(np.concatenate(hashes))
        return found.to_numpy() + found.groupby(found).cumcount().to_numpy(np.uint64)
