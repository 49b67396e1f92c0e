"""Scores in a database table, which data sets and runs may share."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eigenline.errors import SetupError, option
from eigenline.progress import progress
from eigenline.sinks.dialects.postgresql import PostgresWriter
from eigenline.sinks.dialects.sqlite import SqliteWriter
from eigenline.sinks.dialects.writer import Writer
from eigenline.sources.files.opening import find, opened
from eigenline.sources.sql.connection import Connection, TableName, identifier
from eigenline.sources.sql.database import Database, find_table
from eigenline.words import quoted

WRITERS: dict[str, type[Writer]] = {"postgresql": PostgresWriter, "sqlite": SqliteWriter}
DEFAULT_TABLE = "eigenline_scores"
DATASET, NIGHT = "dataset", "night"
_BATCH_CELLS = 2_000_000
Night = int | date | str | None


def replace_rows(
    database: Database, table: str, dataset: str, night: Night, scores: Iterable[pa.Table], zone: str = "UTC"
) -> str:
    """Put ``scores`` in the place of the rows of that ``dataset`` and ``night``, all or nothing. Returns the table.

    The table is created, and gains columns, as needed. A lone run has no night, and its input is its ``dataset``.
    Times are written in UTC, and those of the scores are in ``zone``.
    """
    scores = (_in_utc(batch, zone) for batch in scores)
    with database.transaction(writing=True) as connection:
        return _replace(database, connection, table, dataset, night, scores)


def _replace(
    database: Database, connection: Connection, table: str, dataset: str, night: Night, scores: Iterable[pa.Table]
) -> str:
    writer = WRITERS[database.scheme](connection)
    writer.reserve(_our_table(writer, table, database.address))
    target = _our_table(writer, table, database.address)  # again, since another writer may have been creating it
    batches = (_with_keys(batch, dataset, night) for batch in scores)
    first = next(batches, _with_keys(pa.table({}), dataset, night))
    names, types = _make_room(writer, target, first.schema)
    of_night = "IS NULL" if night is None else f"= {writer.parameter(2)}"
    of_night += f"::{types[1]}" if night is not None and types[1] else ""
    writer.execute(
        f"DELETE FROM {target.sql} WHERE {DATASET} = {writer.parameter(1)} AND {NIGHT} {of_night}",
        *([dataset] if night is None else [dataset, night if isinstance(night, int) else str(night)]),
    )
    for batch in chain([first], batches):
        writer.insert(target, batch.rename_columns(names), types)
        progress.advance(len(batch))
    return target.name


class _TakenBack(Exception):
    """Ends a transaction without a commit."""


def check_writable(database: Database, table: str) -> None:
    """Raise whatever writing would, before the work is done: this writes no rows, and takes the transaction back."""
    if database.path and not database.path.exists() and os.access(database.path.parent, os.W_OK):
        return
    with suppress(_TakenBack), database.transaction(writing=True) as connection:
        _replace(database, connection, table, "", None, [])
        raise _TakenBack


def nights_of(database: Database, table: str, dataset: str) -> set[str]:
    """Return the nights of which the table has rows for this data set, as text. It reads one index entry of each."""
    if database.path and not database.path.exists():
        return set()
    with database.transaction() as connection:
        writer = WRITERS[database.scheme](connection)
        target = _our_table(writer, table, database.address)
        if not target.ours:
            return set()
        least_of = f"SELECT min({NIGHT}) FROM {target.sql} WHERE {DATASET} ="
        least = f"{least_of} {writer.parameter(1)}"
        following = f"{least_of} {writer.parameter(2)} AND {NIGHT} > found.value"
        found = writer.execute(
            f"WITH RECURSIVE found(value) AS (SELECT ({least}) UNION ALL SELECT ({following}) FROM found "
            "WHERE value IS NOT NULL) SELECT CAST(value AS text) FROM found WHERE value IS NOT NULL",
            dataset,
            dataset,
        )
        return {night for (night,) in found}


def stored_scores(files: Sequence[str]) -> Iterator[pa.Table]:
    """Yield the rows of some Parquet files, in tables of a bounded size."""
    for location in files:
        with opened(location) as stream:
            parquet = pq.ParquetFile(stream, pre_buffer=False)
            for batch in parquet.iter_batches(_BATCH_CELLS // len(parquet.schema_arrow)):
                yield pa.Table.from_batches([batch])


def scores_of(result: str) -> Iterator[pa.Table]:
    """Return a result folder's scores, some rows at a time. Raises `Unreadable` at once if they are gone."""
    return stored_scores([file.location for file in find([f"{result}/scores.parquet"])])


def _in_utc(scores: pa.Table, zone: str) -> pa.Table:
    """Return the scores with their times in UTC. An hour that the clock repeats is taken for its first pass."""
    for at, field in enumerate(scores.schema):
        if zone != "UTC" and pa.types.is_timestamp(field.type) and not field.type.tz:
            times = pc.assume_timezone(scores.column(at), zone, ambiguous="earliest", nonexistent="latest")
            scores = scores.set_column(at, field.name, times.cast(pa.timestamp(field.type.unit, "UTC")))
    return scores


def _with_keys(scores: pa.Table, dataset: str, night: Night) -> pa.Table:
    """Return the scores with `dataset` and `night` as their first columns, replacing a `night` that they have."""
    scores = scores.drop_columns([NIGHT]) if night is not None and NIGHT in scores.column_names else scores
    keys = [pa.scalar(dataset), pa.scalar(night)]
    columns = [*(pa.repeat(key, len(scores)) for key in keys), *scores.columns]
    return pa.table(columns, names=[DATASET, NIGHT, *scores.column_names])


def _our_table(writer: Writer, name: str, address: str) -> TableName:
    """Return the table of that name, which may be yet to create. One that Eigenline did not create is refused."""
    name = name or DEFAULT_TABLE
    tables, new = writer.connection.tables(), writer.new_table(name)
    found = find_table(name, tables) or find_table(new.sql, tables)
    if found and not found.ours:
        raise SetupError(
            f"{address} has a table {quoted(found.name)} that Eigenline did not create, so nothing was written. Give "
            f"{option('to_table')} a new name."
        )
    return found or new


def _make_room(writer: Writer, table: TableName, schema: pa.Schema) -> tuple[list[str], list[str]]:
    """Create or extend the table, and return the name and the type there of each column. None is ever dropped."""
    if not table.ours:
        night = pa.int64() if pa.types.is_null(schema.types[1]) else schema.types[1]
        writer.create(table, {DATASET: writer.type_for(pa.string()), NIGHT: writer.type_for(night)})
    # Letter case does not tell two columns apart in SQLite.
    present = {name.lower(): (name, kind) for name, kind in writer.column_types(table).items()}
    chosen: dict[str, tuple[str, str]] = {}
    for field in schema:
        name, coming = field.name, writer.type_for(field.type)
        while writer.column_name(name).lower() in chosen:
            name += " (input)"
        name = writer.column_name(name)
        if name.lower() in present:
            name, kind = present[name.lower()]
            fits = pa.types.is_null(field.type)
            chosen[name.lower()] = name, kind if fits else writer.widen(table, name, kind, coming)
        else:
            writer.execute(f"ALTER TABLE {table.sql} ADD {identifier(name)} {coming}")
            chosen[name.lower()] = name, coming
    return [name for name, _ in chosen.values()], [kind for _, kind in chosen.values()]
