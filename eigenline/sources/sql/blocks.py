"""A table in blocks of one column's values, each with a checksum that the database works out by itself."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from attrs import frozen

from eigenline.errors import option
from eigenline.sources.columns.names import Lookup
from eigenline.sources.sql.connection import Connection, identifier
from eigenline.sources.sql.database import Database
from eigenline.sources.sql.reading import Bound, relation_of, rows_between


@contextmanager
def blocks_of(database: Database, table: str, query: str, column: str) -> Iterator["Blocks"]:
    """Yield the table or query as of one moment."""
    with database.transaction() as connection:
        sql, _, _, where = relation_of(connection, database, table, query)
        names = connection.names(sql)
        yield Blocks(connection, sql, names, names[Lookup(names, where).require(column, option("since"))], where)


@frozen
class Blocks:
    """A table or query in an open transaction, and the column that divides it."""

    connection: Connection
    sql: str
    names: list[str]
    column: str
    where: str

    def head(self, rows: int, start: Bound = None) -> pa.Array:
        """Return some of the column's values, from ``start`` on."""
        values = self._values(f"SELECT {identifier(self.column)} {self._between(start, None)} LIMIT {rows}")
        return pa.array(values)

    def bounds(self, start: Bound, rows: int) -> list[int | float | str]:
        """Return the values above ``start`` at which blocks of about that many rows begin, in the database's order."""
        column = identifier(self.column)
        numbered = f"SELECT {column} AS v, row_number() OVER (ORDER BY {column}) AS n {self._between(start, None)}"
        above = "" if start is None else f" AND v > {self.connection.literal(start)}"
        values = self._values(f"SELECT DISTINCT v FROM ({numbered}) r WHERE n > 1 AND (n - 1) % {rows} = 0{above}", 0)
        return [value if isinstance(value, int | float) else str(value) for value in values if value is not None]

    def checksum(self, start: Bound, end: Bound) -> str:
        """Return text that changes when any row from ``start`` up to ``end`` does. No row leaves the database."""
        rows, sums = self._between(start, end), self.connection.checksums(self.names)
        found = [self.connection.execute(f"SELECT count(*), {some} {rows}") for some in sums]
        return hashlib.sha256(repr([self.names, found]).encode()).hexdigest()[:16]

    def without_value(self) -> int:
        """Return how many rows are in no block, because the column is empty there."""
        query = f"SELECT count(*) FROM ({self.sql}\n) q WHERE {identifier(self.column)} IS NULL"
        return int(self.connection.execute(query)[0][0])

    def _values(self, query: str, order: int | None = None) -> list[object]:
        pieces = [batch.column(0).to_pylist() for batch in self.connection.batches(query, order)]
        return [value for piece in pieces for value in piece]

    def _between(self, start: Bound, end: Bound) -> str:
        return rows_between(self.connection, self.sql, self.column, start, end)
