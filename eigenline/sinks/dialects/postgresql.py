"""Writing to PostgreSQL, whose columns have one type each."""

import hashlib
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from eigenline.sinks.dialects.writer import Writer
from eigenline.sources.sql.connection import OUR_MARK, TableName, identifier

_WRITTEN_AS = {
    "boolean": pa.bool_(),
    "bigint": pa.int64(),
    "double precision": pa.float64(),
    "date": pa.date32(),
    "timestamp with time zone": pa.timestamp("us", "UTC"),
    "text": pa.string(),
}
_WHOLE = {"smallint", "integer", "bigint"}
_NUMBERS = {*_WHOLE, "real", "double precision", "numeric"}
_TIMES = {"date", "timestamp without time zone", "timestamp with time zone"}
_SYSTEM_COLUMNS = {"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}
_LONGEST_NAME = 63  # bytes
_WRITERS_LOCK = 0x65696765  # "eige": the first key of our advisory locks


class PostgresWriter(Writer):
    """Sends Arrow batches by binary COPY."""

    def parameter(self, number: int) -> str:
        """Return the placeholder $1, $2 and so on."""
        return f"${number}"

    def new_table(self, name: str) -> TableName:
        """Return the table for NAME or SCHEMA.NAME, by default in the current schema, shortened to fit."""
        schema, dot, rest = name.partition(".")
        if not dot:
            schema, rest = self.execute("SELECT coalesce(current_schema()::text, 'public')")[0][0], name
        return TableName(schema, _shortened(rest))

    def reserve(self, table: TableName) -> None:
        """Wait for an advisory lock on the table's name, which is held until the transaction ends."""
        self.execute(f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK}, hashtext($1))::text", table.sql.lower())

    def create(self, table: TableName, keys: Mapping[str, str]) -> None:
        """Create the table with the key columns, an index on them, and the comment that marks it as ours."""
        self.execute(f"CREATE TABLE {table.sql} ({', '.join(map(' '.join, keys.items()))})")
        self.execute(f"CREATE INDEX ON {table.sql} ({', '.join(keys)})")
        self.execute(f"COMMENT ON TABLE {table.sql} IS '{OUR_MARK}'")

    def column_name(self, name: str) -> str:
        """Return a name that PostgreSQL takes: no system column's, without NUL, and of at most 63 bytes."""
        return f"{name} (input)" if name in _SYSTEM_COLUMNS else _shortened(name.replace("\0", "\ufffd"))

    def column_types(self, table: TableName) -> dict[str, str]:
        """Return each column's type, by name and in the table's order."""
        found = self.execute(
            "SELECT attname::text, format_type(atttypid, -1) FROM pg_attribute "
            "WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
            table.sql,
        )
        return dict(found)

    def type_for(self, kind: pa.DataType) -> str:
        """Return the PostgreSQL type for an Arrow type, which is text for any that has no counterpart."""
        tests = (
            pa.types.is_boolean,
            pa.types.is_integer,
            pa.types.is_floating,
            pa.types.is_date,
            pa.types.is_timestamp,
        )
        return next((name for name, test in zip(_WRITTEN_AS, tests, strict=False) if test(kind)), "text")

    def widen(self, table: TableName, column: str, present: str, coming: str) -> str:
        """Alter the column if its type cannot hold the ``coming`` one, and return the type that it then has."""
        wider = _holding_both(present, coming)
        if wider != present:
            self.execute(f"ALTER TABLE {table.sql} ALTER {identifier(column)} TYPE {wider}")
        return wider

    def insert(self, table: TableName, rows: pa.Table, types: Sequence[str]) -> None:
        """Copy the rows in, by way of a temporary table if the columns' ``types`` need converting."""
        held, columns = {}, {}
        for name, column, kind in zip(rows.column_names, rows.columns, types, strict=True):
            if not pa.types.is_null(column.type):
                held[name], sent = kind, "text" if kind == "text" else self.type_for(column.type)
                column = column.cast(pa.int64() if sent == "boolean" and kind in _NUMBERS else _WRITTEN_AS[sent])
                columns[name] = pc.replace_substring(column, "\0", "\ufffd") if sent == "text" else column
        if all(self.type_for(columns[name].type) == kind for name, kind in held.items()):
            self.connection.cursor.adbc_ingest(table.name, pa.table(columns), "append", db_schema_name=table.schema)
            return
        # Somebody has chosen other types. Binary COPY converts nothing, so the server does that from a second table.
        self.connection.cursor.adbc_ingest("eigenline_arriving", pa.table(columns), "replace", temporary=True)
        converted = ", ".join(f"{identifier(name)}::{kind}" for name, kind in held.items())
        self.execute(
            f"INSERT INTO {table.sql} ({', '.join(map(identifier, held))}) "
            f"SELECT {converted} FROM pg_temp.eigenline_arriving"
        )


def _holding_both(present: str, coming: str) -> str:
    """Return the type that a column needs for values of the type ``coming``: its present one wherever that will do."""
    if present in _WHOLE and coming == "double precision":
        return "numeric"
    if present == "date" and coming in _TIMES:
        return coming
    for family in (_NUMBERS, _TIMES, {"boolean"}):
        if present in family:
            return present if coming in family or (coming == "boolean" and family is _NUMBERS) else "text"
    return present


def _shortened(name: str) -> str:
    """Return a name of at most 63 bytes. PostgreSQL would cut a longer one short, and so make one of two."""
    if len(whole := name.encode()) <= _LONGEST_NAME:
        return name
    return f"{whole[: _LONGEST_NAME - 9].decode(errors='ignore')}_{hashlib.sha256(whole).hexdigest()[:8]}"
