"""Scores in a database table, which data sets and runs may share."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from eigenline.errors import SetupError
from eigenline.sinks.folder import Stage
from eigenline.sources.files import files_in, opened
from eigenline.sources.sql.connection import Connection, TableName, identifier
from eigenline.sources.sql.database import Database, find_table
from eigenline.words import quoted

DEFAULT_TABLE = "eigenline_scores"
DATASET, NIGHT = "dataset", "night"
_BATCH_CELLS = 2_000_000
Night = int | date | str | None


def replace_rows(database: Database, table: str, dataset: str, night: Night, scores: Iterable[pa.Table]) -> str:
    """Put ``scores`` in the place of the rows of that ``dataset`` and ``night``, all or nothing. Returns the table.

    The table is created, and gains columns, as needed. A lone run has no night, and its input is its ``dataset``.
    """
    batches = (_with_keys(batch, dataset, night) for batch in scores)
    with database.transaction(writing=True) as connection:
        target = _our_table(connection, table, database.address)
        first = next(batches, None)
        schema = (_with_keys(pa.table({}), dataset, night) if first is None else first).schema
        names, types = _make_room(connection, target, schema)
        of_night = "IS NULL" if night is None else f"= {connection.parameter(2)}"
        of_night += f"::{types[1]}" if night is not None and types[1] else ""
        connection.execute(
            f"DELETE FROM {target.sql} WHERE {DATASET} = {connection.parameter(1)} AND {NIGHT} {of_night}",
            *([dataset] if night is None else [dataset, night if isinstance(night, int) else str(night)]),
        )
        for batch in chain([] if first is None else [first], batches):
            connection.insert(target, batch.rename_columns(names), types)
    return target.name


def check_writable(database: Database, table: str) -> None:
    """Refuse a wrong password or a table of somebody else's before the work is done."""
    if database.path and not database.path.exists() and database.path.parent.is_dir():
        return
    with database.transaction(writing=bool(database.path)) as connection:
        _our_table(connection, table, database.address)


def has_rows_of(database: Database, table: str, dataset: str) -> bool:
    if database.path and not database.path.exists():
        return False
    with database.transaction() as connection:
        target = _our_table(connection, table, database.address)
        of_nights = f"{DATASET} = {connection.parameter(1)} AND {NIGHT} IS NOT NULL"
        return target.ours and bool(
            connection.execute(f"SELECT 1 FROM {target.sql} WHERE {of_nights} LIMIT 1", dataset)
        )


def staged_scores(stage: Stage) -> Iterator[pa.Table]:
    """The scores.parquet of a result that is not published yet."""
    local = stage.folder / "scores.parquet"
    return stored_scores(
        [str(local)] if local.is_file() else [each.location for each in files_in(f"{stage.shared}/{local.name}")]
    )


def stored_scores(files: Sequence[str]) -> Iterator[pa.Table]:
    """Parquet files, some rows at a time."""
    for location in files:
        with opened(location) as stream:
            parquet = pq.ParquetFile(stream, pre_buffer=False)
            for batch in parquet.iter_batches(_BATCH_CELLS // len(parquet.schema_arrow)):
                yield pa.Table.from_batches([batch])


def _with_keys(scores: pa.Table, dataset: str, night: Night) -> pa.Table:
    """A data set's scores may have their night already."""
    scores = scores.drop_columns([NIGHT]) if night is not None and NIGHT in scores.column_names else scores
    keys = [pa.scalar(dataset), pa.scalar(night)]
    columns = [*(pa.repeat(key, len(scores)) for key in keys), *scores.columns]
    return pa.table(columns, names=[DATASET, NIGHT, *scores.column_names])


def _our_table(connection: Connection, name: str, address: str) -> TableName:
    name = name or DEFAULT_TABLE
    tables, new = connection.tables(), connection.new_table(name)
    found = find_table(name, tables) or find_table(new.sql, tables)
    if found and not found.ours:
        raise SetupError(
            f"{address} has a table {quoted(found.name)} that Eigenline did not create, so nothing was written. "
            "Give --to-table a new name."
        )
    return found or new


def _make_room(connection: Connection, table: TableName, schema: pa.Schema) -> tuple[list[str], list[str]]:
    """Create or extend the table, and return the name and the type there of each column. None is ever dropped."""
    if not table.ours:
        night = pa.int64() if pa.types.is_null(schema.types[1]) else schema.types[1]
        connection.create(table, {DATASET: connection.type_for(pa.string()), NIGHT: connection.type_for(night)})
    # Letter case does not tell two columns apart in SQLite.
    present = {name.lower(): (name, kind) for name, kind in connection.column_types(table).items()}
    chosen: dict[str, tuple[str, str]] = {}
    for field in schema:
        name, coming = field.name, connection.type_for(field.type)
        while connection.column_name(name).lower() in chosen:
            name += " (input)"
        name = connection.column_name(name)
        if name.lower() in present:
            name, kind = present[name.lower()]
            fits = pa.types.is_null(field.type)
            chosen[name.lower()] = name, kind if fits else connection.widen(table, name, kind, coming)
        else:
            connection.execute(f"ALTER TABLE {table.sql} ADD {identifier(name)} {coming}")
            chosen[name.lower()] = name, coming
    return [name for name, _ in chosen.values()], [kind for _, kind in chosen.values()]
