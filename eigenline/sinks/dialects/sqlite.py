"""Writing to SQLite, in which each value has its own type."""

import secrets
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from eigenline.sinks.dialects.writer import Writer
from eigenline.sources.sql.connection import OUR_MARK, TableName, identifier
from eigenline.sources.sql.sqlite import BATCH_CELLS


class SqliteWriter(Writer):
    """Inserts rows through the standard library."""

    def parameter(self, number: int) -> str:
        """Return a question mark, whatever the number: SQLite binds values in order."""
        return "?"

    def new_table(self, name: str) -> TableName:
        """Return a table of exactly that name in the main schema. A dot in it is no separator."""
        return TableName("main", name)

    def reserve(self, table: TableName) -> None:
        """Do nothing, since a writer has the whole file to itself already."""

    def create(self, table: TableName, keys: Mapping[str, str]) -> None:
        """Create the table with the key columns and an index on them. A comment in its SQL marks it as ours."""
        self.execute(f"CREATE TABLE {table.sql} (/* {OUR_MARK} */ {', '.join(keys)})")
        index = identifier(f"{table.name}_{secrets.token_hex(4)}")  # a table that was renamed keeps its index
        self.execute(f"CREATE INDEX {index} ON {identifier(table.name)} ({', '.join(keys)})")

    def column_types(self, table: TableName) -> dict[str, str]:
        """Return each column's declared type, by name."""
        return dict(self.execute("SELECT name, type FROM pragma_table_info(?)", table.name))

    def insert(self, table: TableName, rows: pa.Table, types: Sequence[str]) -> None:
        """Insert the rows in batches, with dates and times as text. SQLite needs no ``types``."""
        names, placeholders = ", ".join(map(identifier, rows.column_names)), ", ".join("?" * rows.num_columns)
        for batch in rows.to_batches(BATCH_CELLS // rows.num_columns):
            values = zip(*(_storable(column).to_pylist() for column in batch.columns), strict=True)
            self.connection.driver.executemany(f"INSERT INTO {table.sql} ({names}) VALUES ({placeholders})", values)


def _storable(column: pa.Array) -> pa.Array:
    """Return dates and times as the text that SQLite's own functions write."""
    if not pa.types.is_temporal(column.type):
        return column
    return pc.replace_substring_regex(column.cast(pa.string()), r"(\.0+)?Z?$", "", max_replacements=1)
