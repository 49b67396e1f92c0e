"""Files whose columns carry their own types: Parquet, Feather and JSON Lines."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import accumulate, chain, count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eigenline.core.moments import MOST_COLUMNS_FOR_MOMENTS
from eigenline.core.threads import thread_count
from eigenline.errors import InputError
from eigenline.schemas.settings import Reading
from eigenline.sources.block import BLOCK_CELLS
from eigenline.sources.columns import decided
from eigenline.sources.columns.names import unique
from eigenline.sources.files.opening import File, filesystem, is_remote, opened
from eigenline.sources.files.text import chunks_of
from eigenline.sources.messy.numbers import FALSE, TRUE
from eigenline.sources.source import (
    HEAD_ROWS,
    Cells,
    ReadOptions,
    Source,
    by_position,
    decimal_evidence_of,
    is_text,
    places,
)

PART_CELLS = 25_000_000
_WIDE_BLOCK_ROWS = 500
_LEVELS = 4  # features that a text column may be expected to add
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # as pandas saves one


def block_rows(columns: int, texts: int = 0) -> int:
    """Return how many rows to read at a time, for this many columns of which ``texts`` are text.

    Where moments are kept, that is more rows than columns, so that each block can become its moments on a free core.
    """
    if columns > MOST_COLUMNS_FOR_MOMENTS:
        return _WIDE_BLOCK_ROWS
    return max(BLOCK_CELLS // (columns + _LEVELS * texts or 1), 2 * columns)


def cells_in(rows: int, columns: int, size: int) -> int:
    """Return about how many numbers some rows of ``size`` bytes are worth, where one cell may hold a list of them."""
    return max(rows * columns, size // 8)


class Typed(Source):
    """A source whose columns declare their types, so that no header or totals row need be guessed."""

    hand_made = False

    def _describe(
        self,
        names: list[str],
        kind: str,
        settings: Reading,
        earlier: ReadOptions,
        index: Sequence[str] = (),
        categorical: Collection[str] = (),
    ) -> None:
        """Set the names and what the types declare. The ``categorical`` columns are so, though stored as numbers."""
        self.facts, self.read_options = [kind], {}
        unnamed = {name for name in names if not name or _UNNAMED_INDEX.fullmatch(name)}
        self.indexes = frozenset(at for at, name in enumerate(names) if name in unnamed or name in index)
        stand_ins = chain(["index" if "id" in names else "id"], map("index {}".format, count(2)))
        self.names = unique(
            [next(stand_ins) if name in unnamed else name for name in names],
            settings.duplicate_names == "number",
            self.where,
        )
        head = self.head()
        unordered = [*self._digits_typed_as_text(head), *(at for at, name in enumerate(names) if name in categorical)]
        declared = _declared_levels(head.table)
        declared |= {at: [] for at in unordered}
        self.read_options |= decided.stored(decided.LEVELS, {self.names[at]: levels for at, levels in declared.items()})
        self.read_options |= decided.spellings(self.names, names)
        booleans = (int(column.name) for column in head.table.schema if pa.types.is_boolean(column.type))
        self.read_options |= {decided.BOOLEAN + self.names[at]: "" for at in booleans}
        marks = decimal_evidence_of(head)
        self.settle_decimal(marks, settings.decimal, earlier, point_is_usual=not marks.may_group_thousands)

    def _digits_typed_as_text(self, head: Cells) -> list[int]:
        """Return the positions of the text columns that hold only digits, and so were meant as codes.

        A table that types no number as a number, as an imported CSV file does, means nothing by its types.
        """
        types = head.table.schema.types
        if not any(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in types):
            return []
        found = [at for at, kind in enumerate(types) if is_text(kind) and pc.all(_are_digits(head, at)).as_py()]
        for cells in self.read_all(list(found)) if found else ():
            # One stray cell is what makes a column of numbers text.
            found = [at for at in found if not _are_digits(cells, at).false_count]
        return found

    @contextmanager
    def _stream(self) -> Iterator[Any]:
        """Yield the file as a stream for Arrow, and turn a parser's failure into an InputError about damage."""
        try:
            with opened(self.location) as stream:
                if is_remote(self.location) or not hasattr(stream, "raw"):
                    yield stream
                else:
                    with pa.OSFile(filesystem(self.location)[1]) as native:  # read without the interpreter's lock
                        yield native
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if getattr(error, "errno", None) or type(error) in OSError.__subclasses__():  # the disk, not the file
                raise
            raise InputError(f"{self.where} is damaged or cut off ({error}). Save or copy it again.") from error


class Parquet(Typed):
    """A Parquet file. Its parts are runs of row groups."""

    has_exact_rows = True

    def __init__(self, file: File, settings: Reading, earlier: ReadOptions) -> None:
        self.location = self.where = file.location
        with self._stream() as stream:
            parquet = pq.ParquetFile(stream)
            schema = parquet.schema_arrow
            self._stored, index = schema.names, _saved_index(schema)
            groups = list(map(parquet.metadata.row_group, range(parquet.num_row_groups)))
        starts = [0, *accumulate(group.num_rows for group in groups)]
        cells = [
            0,
            *accumulate(
                cells_in(row_group.num_rows, len(self._stored), row_group.total_byte_size) for row_group in groups
            ),
        ]
        self._groups: list[list[int]] = [[]]
        for group in range(len(groups)):
            if cells[group] - cells[(self._groups[-1] or [group])[0]] >= PART_CELLS:
                self._groups.append([])
            self._groups[-1].append(group)
        self.first_rows, self.rows_estimate = (
            [starts[part[0]] if part else 0 for part in self._groups],
            starts[-1],
        )
        self._describe(self._stored, "Parquet", settings, earlier, index, _saved_categories(schema))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_head"}  # which no worker needs

    @cached_property
    def _head(self) -> Cells:
        for cells in self._batches(0, range(len(self._stored)), HEAD_ROWS):
            return cells
        with self._stream() as stream:
            return Cells(by_position(pq.ParquetFile(stream).schema_arrow.empty_table().columns), str)

    def head(self) -> Cells:
        """Return the first `HEAD_ROWS` rows, which are read once and kept."""
        return self._head

    def read(self, part: int, wanted: Sequence[int], plain: Sequence[int]) -> Iterator[Cells]:
        """Return the ``wanted`` columns of one run of row groups, in blocks."""
        if self.rows_estimate <= HEAD_ROWS and self.head_is_whole:  # a wide file costs most in being opened
            return iter([] if part else [self._head])
        return self._batches(part, wanted, block_rows(len(wanted), len(set(wanted) - set(plain))))

    def _batches(self, part: int, wanted: Sequence[int], rows: int) -> Iterator[Cells]:
        repeated = len(set(self._stored)) < len(self._stored)
        positions = range(len(self._stored)) if repeated else sorted(set(wanted))
        columns = None if len(positions) == len(self._stored) else [self._stored[position] for position in positions]
        first = self.first_rows[part] + 1
        with self._stream() as stream:
            # Buffered reads keep one page of each column in memory, not a whole row group.
            parquet = pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**14)
            spare = thread_count() > (1 if rows == HEAD_ROWS else 2)  # in a pass, the blocks keep a second core busy
            for batch in parquet.iter_batches(rows, self._groups[part], columns, use_threads=spare):
                table = pa.Table.from_batches([batch.rename_columns([str(position) for position in positions])])
                yield Cells(table, places("row", range(first, first + len(batch))))
                first += len(batch)


class Feather(Typed):
    """A Feather (Arrow IPC) file, read as one part."""

    def __init__(self, file: File, settings: Reading, earlier: ReadOptions) -> None:
        self.location = self.where = file.location
        with self._stream() as stream:
            reader = pa.ipc.open_file(stream)
            self._schema, batches = reader.schema, reader.num_record_batches
            index = _saved_index(self._schema)
            self.rows_estimate = batches and batches * len(reader.get_batch(0))
        self._describe(self._schema.names, "Feather", settings, earlier, index)

    def head(self) -> Cells:
        """Return up to `HEAD_ROWS` rows of the first record batch."""
        first = next(self.read(0, (), ()), Cells(by_position(self._schema.empty_table().columns), str))
        return Cells(first.table.slice(0, HEAD_ROWS), first.place)

    def read(self, part: int, wanted: Sequence[int], plain: Sequence[int]) -> Iterator[Cells]:
        """Yield each record batch, checked for damage, with every column."""
        first = 1
        with self._stream() as stream:
            reader = pa.ipc.open_file(stream)
            for batch in map(reader.get_batch, range(reader.num_record_batches)):
                batch.validate(full=True)
                yield Cells(by_position(batch.columns), places("row", range(first, first + len(batch))))
                first += len(batch)


class JsonLines(Typed):
    """A file with one JSON object on each line. It is read whole, since a key may first appear on any line."""

    def __init__(self, file: File, settings: Reading, earlier: ReadOptions) -> None:
        self.location = self.where = file.location
        records, self._lines = [], []
        chunks = chunks_of(file.location, settings.encoding or "utf-8", 2**24)
        for number, line in enumerate((line for chunk, _ in chunks for line in chunk.splitlines()), 1):
            if line.strip():
                records.append(self._record(line, number))
                self._lines.append(number)
        names = list(dict.fromkeys(name for record in records for name in record))
        self._table = by_position(arrow_column([record.get(name) for record in records]) for name in names)
        self.rows_estimate = len(records)
        self._describe(names, "JSON Lines", settings, earlier)

    def _record(self, line: bytes, number: int) -> dict[str, Any]:
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{self.where}, line {number} is not one JSON object. Write one record on each line.")
        return record

    def head(self) -> Cells:
        """Return the first `HEAD_ROWS` records."""
        return Cells(self._table.slice(0, HEAD_ROWS), places("line", self._lines))

    def read(self, part: int, wanted: Sequence[int], plain: Sequence[int]) -> Iterator[Cells]:
        """Yield all the records at once."""
        yield Cells(self._table, places("line", self._lines))


def _saved_index(schema: pa.Schema) -> list[str]:
    with suppress(ValueError):  # damaged metadata says nothing
        return list((schema.pandas_metadata or {}).get("index_columns", []))
    return []


def _saved_categories(schema: pa.Schema) -> list[str]:
    """Return the columns that pandas saved as unordered categories of numbers, which only its metadata shows."""
    with suppress(ValueError, KeyError, TypeError):
        return [
            column["name"]
            for column in schema.pandas_metadata["columns"]
            if column["pandas_type"] == "categorical" and not column["metadata"]["ordered"]
            if pa.types.is_integer(kind := schema.field(column["field_name"]).type) or pa.types.is_floating(kind)
        ]
    return []


def _are_digits(cells: Cells, position: int) -> pa.BooleanArray:
    return pc.ascii_is_decimal(cells.column(position))


def _declared_levels(head: pa.Table) -> dict[int, list[str]]:
    """Return the positions of the columns of a category type, each with its levels if they are ordered.

    Numbers in their own order, and yes and no, are left to be the numbers that they would become anyway.
    """
    found = dict[int, list[str]]()
    for at, kind in enumerate(head.schema.types):
        if pa.types.is_dictionary(kind) and (is_text(kind.value_type) or pa.types.is_primitive(kind.value_type)):
            values = head.column(at).combine_chunks().dictionary.drop_null()
            levels = values.cast(pa.string()).to_pylist()
            if {level.lower() for level in levels} <= {*TRUE, *FALSE}:
                continue
            if not kind.ordered:
                found[at] = []
            elif is_text(kind.value_type) or not values.equals(values.sort()):
                found[at] = [level.strip() for level in levels]
    return found


def arrow_column(values: list[Any]) -> pa.Array:
    """Return Python values as an Arrow array: of their own type if they share one, and otherwise as text."""
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError):
        if any(isinstance(value, np.ndarray) for value in values):  # of several precisions
            return arrow_column([value.tolist() if isinstance(value, np.ndarray) else value for value in values])
        return pa.array(
            [None if value is None else str(value).encode(errors="replace") for value in values], pa.string()
        )
