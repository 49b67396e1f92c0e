"""SQLite through the standard library, since ADBC takes a column's first rows for the type of all the rest."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import pyarrow as pa

from eigenline.errors import Interrupted, SetupError
from eigenline.schemas.urls import sqlite_path
from eigenline.sources.files.typed import arrow_column
from eigenline.sources.sql.connection import OUR_MARK, TOO_WIDE, Connection, TableName, identifier

BATCH_CELLS = 400_000  # each is a Python object on its way
_COLUMNS_AT_ONCE = 400  # SQLite takes 2,000 aggregates in one query
_WAIT_SECONDS = 60
_PASSING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL)


@contextmanager
def transaction(url: str, secrets: object, writing: bool) -> Iterator["Sqlite"]:
    """Yield a connection, and commit if the block ends well."""
    path = sqlite_path(url)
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
    """A transaction in an SQLite file."""

    kind = "SQLite"

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.driver = connection

    def execute(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        """Run a statement with its question marks bound to these values, and return its rows."""
        return self.driver.execute(sql, values).fetchall()

    def tables(self) -> list[TableName]:
        """Return the file's tables and views by name, without SQLite's own."""
        found = self.execute("SELECT name, sql FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY 1")
        return [
            TableName("main", name, ours=f"/* {OUR_MARK} */" in sql)
            for name, sql in found
            if not name.startswith("sqlite_")
        ]

    def primary_key(self, table: TableName) -> list[str]:
        """Return the names of the columns that the table declares as its primary key."""
        return [name for (name,) in self.execute("SELECT name FROM pragma_table_info(?) WHERE pk", table.name)]

    def names(self, query: str) -> list[str]:
        """Return the names of a query's columns, without fetching a row."""
        return [column[0] for column in self.driver.execute(f"SELECT * FROM ({query}\n) LIMIT 0").description]

    def batches(self, query: str, order: int | None = None) -> Iterator[pa.RecordBatch]:
        """Yield a query's rows in batches, in each of which a column has whatever type holds its cells."""
        names = self.names(query)  # SQLite has numbered any that repeat
        cursor = self.driver.execute(f"SELECT * FROM ({query}\n)" + ("" if order is None else f" ORDER BY {order + 1}"))
        while rows := cursor.fetchmany(BATCH_CELLS // len(names)):
            yield pa.record_batch([arrow_column(list(column)) for column in zip(*rows, strict=True)], names=names)

    def literal(self, value: int | float | str) -> str:
        """Return the value in the type in which it was stored, as SQLite compares by that."""
        return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)

    def checksums(self, names: Sequence[str]) -> list[str]:
        """Return sums, as SQLite has no hash. A product with the column before shows values swapped between rows."""
        columns = [identifier(name) for name in names]
        sums = [
            f"count({column}), total({column}), total({column} * {other}), "
            f"group_concat(CASE WHEN {column} >= '' THEN {column} END)"
            for column, other in zip(columns, [columns[-1], *columns], strict=False)
        ]
        return [", ".join(sums[at : at + _COLUMNS_AT_ONCE]) for at in range(0, len(sums), _COLUMNS_AT_ONCE)]
