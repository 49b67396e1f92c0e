"""SQLite through the standard library, since ADBC takes a column's first rows for the type of all the rest."""

import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from eigenline.errors import Interrupted, SetupError
from eigenline.sources.files.typed import arrow_column
from eigenline.sources.sql.connection import OUR_MARK, TOO_WIDE, Condition, Connection, TableName, identifier

_BATCH_CELLS = 400_000  # each is a Python object on its way
_WAIT_SECONDS = 60
_PASSING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL)


@contextmanager
def transaction(path: Path, writing: bool) -> Iterator["Sqlite"]:
    """Committed if the block ends well."""
    if not (path.parent.is_dir() if writing else path.is_file()):
        raise SetupError(
            f"{path.parent if writing else path} does not exist. Check the path: sqlite:///a.db is relative, "
            "and sqlite:////data/a.db is absolute."
        )
    uri = f"{path.as_uri()}?mode={'rwc' if writing else 'ro'}"
    try:
        with closing(sqlite3.connect(uri, _WAIT_SECONDS, isolation_level=None, uri=True)) as connection:
            connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield Sqlite(connection)
            connection.execute("COMMIT")
    except sqlite3.Error as error:
        what = f"{path} could not be {'written' if writing else 'read'}: {str(error).rstrip('.')}."
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _PASSING:
            raise Interrupted(f"{what} Nothing was lost; run again.") from error
        raise SetupError(f"{what} {TOO_WIDE}" if writing and "too many columns" in what else what) from error


class Sqlite(Connection):
    kind = "SQLite"

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def execute(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        return self._connection.execute(sql, values).fetchall()

    def parameter(self, number: int) -> str:
        return "?"

    def tables(self) -> list[TableName]:
        found = self.execute("SELECT name, sql FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY 1")
        return [
            TableName("main", name, ours=f"/* {OUR_MARK} */" in sql)
            for name, sql in found
            if not name.startswith("sqlite_")
        ]

    def primary_key(self, table: TableName) -> list[str]:
        return [name for (name,) in self.execute("SELECT name FROM pragma_table_info(?) WHERE pk", table.name)]

    def names(self, query: str) -> list[str]:
        return [column[0] for column in self._connection.execute(f"SELECT * FROM ({query}\n) LIMIT 0").description]

    def batches(
        self, query: str, conditions: Sequence[tuple[int, Condition]], order: int | None
    ) -> Iterator[pa.RecordBatch]:
        names = self.names(query)  # SQLite has numbered any that repeat
        bound = [each.value for _, each in conditions if each.operator != "IS NULL"]
        tests = [
            f"{identifier(names[at])} {each.operator}{' ?' * (each.operator != 'IS NULL')}" for at, each in conditions
        ]
        cursor = self._connection.execute(
            f"SELECT * FROM ({query}\n) WHERE {' AND '.join(tests) or 1}"
            + ("" if order is None else f" ORDER BY {order + 1}"),
            [str(value) if isinstance(value, date) else value for value in bound],
        )
        while rows := cursor.fetchmany(_BATCH_CELLS // len(names)):
            yield pa.record_batch([arrow_column(list(column)) for column in zip(*rows, strict=True)], names=names)

    def new_table(self, name: str) -> TableName:
        return TableName("main", name)

    def reserve(self, table: TableName) -> None:
        """A writer has the whole file to itself already."""

    def create(self, table: TableName, keys: Mapping[str, str]) -> None:
        self.execute(f"CREATE TABLE {table.sql} (/* {OUR_MARK} */ {', '.join(keys)})")
        index = identifier(f"{table.name}_{secrets.token_hex(4)}")  # a table that was renamed keeps its index
        self.execute(f"CREATE INDEX {index} ON {identifier(table.name)} ({', '.join(keys)})")

    def column_name(self, name: str) -> str:
        return name

    def column_types(self, table: TableName) -> dict[str, str]:
        return dict(self.execute("SELECT name, type FROM pragma_table_info(?)", table.name))

    def type_for(self, kind: pa.DataType) -> str:
        """None, since a declared type would turn a later night's id 007 into 7. Each value carries its own."""
        return ""

    def widen(self, table: TableName, column: str, present: str, coming: str) -> str:
        return present

    def insert(self, table: TableName, rows: pa.Table, types: Sequence[str]) -> None:
        names, marks = ", ".join(map(identifier, rows.column_names)), ", ".join("?" * rows.num_columns)
        for batch in rows.to_batches(_BATCH_CELLS // rows.num_columns):
            values = zip(*(_storable(column).to_pylist() for column in batch.columns), strict=True)
            self._connection.executemany(f"INSERT INTO {table.sql} ({names}) VALUES ({marks})", values)


def _storable(column: pa.Array) -> pa.Array:
    """Dates and times as the text that SQLite's own functions write."""
    if not pa.types.is_temporal(column.type):
        return column
    return pc.replace_substring_regex(column.cast(pa.string()), r"(\.0+)?Z?$", "", max_replacements=1)
