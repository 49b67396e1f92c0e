"""PostgreSQL through ADBC, which moves Arrow batches by binary COPY."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote, urlencode

import pyarrow as pa
import pyarrow.compute as pc

from eigenline.errors import Interrupted, SetupError
from eigenline.schemas.urls import SECRET_OPTION, WHERE_PASSWORDS_GO, options_of
from eigenline.sources.sql.connection import OUR_MARK, Condition, Connection, TableName, identifier

# Without keepalives, a server that vanishes leaves a night waiting for hours.
_DEFAULTS = {
    "connect_timeout": "20",
    "keepalives_idle": "60",
    "keepalives_interval": "15",
    "application_name": "eigenline",
}
_AS_THEY_ARE = {"boolean", "smallint", "integer", "bigint", "real", "double precision", "numeric", "text", "bytea"}
_FINITE = "CASE WHEN isfinite({0}) THEN {0} END"  # 'infinity' is no date that Arrow has
_SELECTED_AS = {
    **dict.fromkeys((*_AS_THEY_ARE, "time without time zone"), "{0}"),
    **dict.fromkeys(("date", "timestamp without time zone", "timestamp with time zone"), _FINITE),
    "money": "{0}::numeric",
    "interval": "extract(epoch FROM {0})::float8",
}
_WRITTEN_AS = {
    "boolean": pa.bool_(),
    "bigint": pa.int64(),
    "double precision": pa.float64(),
    "date": pa.date32(),
    "timestamp with time zone": pa.timestamp("us", "UTC"),
    "text": pa.string(),
}
_LONGEST_NAME = 63  # bytes
_WRITERS_LOCK = 0x656967656E
# The driver gives no SQLSTATE for a failure at connecting or in mid-stream, so the words have to tell.
_PASSING = re.compile(
    r"terminating connection|closed the connection|connection (refused|reset|timed out|not open)|no connection to"
    r"|could not (receive|send) data|SSL SYSCALL|SSL (error|connection has been closed)|timeout expired|lock timeout"
    r"|unreachable|no route to|temporary failure|the database system is|too many (clients|connections)|connection slots"
    r"|conflict with recovery|deadlock detected|no space left|out of memory|SQLSTATE: (08|40|53|57P)",
    re.IGNORECASE,
)


@contextmanager
def transaction(url: str, password: str, writing: bool) -> Iterator["Postgres"]:
    """Committed if the block ends well. With no ``password``, libpq looks in PGPASSWORD and .pgpass."""
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise SetupError("PostgreSQL needs its driver. Install the sql extra: pip install 'eigenline[sql]'.") from None
    options = _DEFAULTS | options_of(url) | ({"password": password} if password else {})
    options.pop(SECRET_OPTION, None)
    uri, stage = f"{url.partition('?')[0]}?{urlencode(options, quote_via=quote)}", "cannot be opened"
    try:
        with dbapi.connect(uri, autocommit=False) as connection, connection.cursor() as cursor:
            stage, database = f"could not be {'written' if writing else 'read'}", Postgres(cursor)
            if writing:  # two data sets may want to create or alter one table
                database.execute(f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})::text")
            else:
                database.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                database.execute("SET LOCAL synchronize_seqscans = off")  # or a scan may start in the middle
            yield database
            if writing:
                connection.commit()
        return
    except (dbapi.Error, OSError, pa.ArrowInvalid) as error:
        if getattr(error, "errno", None):  # of a disk here
            raise
        said = re.sub(r"(?s)Failed to execute query '.*': ", "", str(error).replace(uri, url))
    raise _explained(f"{url} {stage}", said)  # outside the handler, so that no traceback holds the driver's words


def _explained(what: str, said: str) -> Exception:
    reason = re.split(
        r"(?:ERROR|FATAL):  |, port \d+ failed: |Failed to connect: |\[libpq\] ", said.partition("\n")[0]
    )[-1]
    if _PASSING.search(said) or ("ERROR:  " not in said and what.endswith(("read", "written"))):
        return Interrupted(f"{what}: {reason.rstrip('.')}. Nothing was lost; run again once the server answers.")
    remedy = WHERE_PASSWORDS_GO if "password" in reason else "".join(re.findall(r"(?m)^HINT:  (.*)", said))
    return SetupError(f"{what}: {reason.removeprefix('fe_sendauth: ').rstrip('.')}. {remedy}".strip())


class Postgres(Connection):
    kind = "PostgreSQL"

    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor

    def execute(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        return list(self._cursor.execute(sql, values or None).fetchall())

    def parameter(self, number: int) -> str:
        return f"${number}"

    def tables(self) -> list[TableName]:
        found = self.execute(
            "SELECT nspname::text, relname::text, pg_table_is_visible(c.oid), obj_description(c.oid, 'pg_class') "
            "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p', 'v', 'm', 'f') "
            "AND nspname NOT IN ('pg_catalog', 'information_schema') ORDER BY 3 DESC, 1, 2"
        )
        return [TableName(schema, name, visible, OUR_MARK in (note or "")) for schema, name, visible, note in found]

    def primary_key(self, table: TableName) -> list[str]:
        found = self.execute(
            "SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY(indkey) "
            "WHERE indisprimary AND indrelid = $1::regclass",
            table.sql,
        )
        return [name for (name,) in found]

    def names(self, query: str) -> list[str]:
        return list(self._cursor.execute(f"SELECT * FROM ({query}\n) q LIMIT 0").fetch_arrow_table().column_names)

    def batches(
        self, query: str, conditions: Sequence[tuple[int, Condition]], order: int | None
    ) -> Iterator[pa.RecordBatch]:
        columns = [f"c{at}" for at in range(len(self.names(query)))]
        relation = f"({query}\n) q({', '.join(columns)})"
        # One row of nulls shows the types. COALESCE turns a domain into the type under it.
        asked = ", ".join(f"pg_typeof(COALESCE({column}, NULL))::text" for column in columns)
        ((types,),) = self.execute(
            f"SELECT ARRAY[{asked}] FROM (SELECT) one LEFT JOIN (SELECT * FROM {relation} LIMIT 0) q ON true"
        )
        selected = ", ".join(
            _SELECTED_AS.get(kind, "{0}::text[]" if kind.endswith("[]") else "{0}::text").format(f"q.{column}")
            for column, kind in zip(columns, types, strict=True)
        )
        tests = [self._test(number, at, types[at], each) for number, (at, each) in enumerate(conditions)]
        sql = f"SELECT {selected} FROM {relation} WHERE {' AND '.join(tests) or 'true'}"
        sql += "" if order is None else f" ORDER BY q.c{order}"
        for batch in self._cursor.execute(sql).fetch_record_batch():
            arrays = [
                _as_numbers(own.storage) if kind in ("numeric", "money") else own
                for own, kind in zip(batch.columns, types, strict=True)
            ]
            yield pa.record_batch(arrays, names=columns)

    def _test(self, number: int, position: int, kind: str, condition: Condition) -> str:
        """COPY takes no parameters, and without it the whole result is held. So the value is bound to a setting."""
        if condition.operator == "IS NULL":
            return f"q.c{position} IS NULL"
        setting, kind = f"'eigenline.value{number}'", "bpchar" if kind == "character" else kind
        self.execute(f"SELECT set_config({setting}, $1, true)", str(condition.value))
        return f"q.c{position} {condition.operator} (SELECT current_setting({setting})::{kind})"

    def new_table(self, name: str) -> TableName:
        schema, dot, rest = name.partition(".")
        if not dot:
            schema, rest = self.execute("SELECT coalesce(current_schema()::text, 'public')")[0][0], name
        return TableName(schema, self.column_name(rest))

    def create(self, table: TableName, keys: Mapping[str, str]) -> None:
        self.execute(f"CREATE TABLE {table.sql} ({', '.join(map(' '.join, keys.items()))})")
        self.execute(f"CREATE INDEX ON {table.sql} ({', '.join(keys)})")
        self.execute(f"COMMENT ON TABLE {table.sql} IS '{OUR_MARK}'")

    def column_name(self, name: str) -> str:
        """PostgreSQL would cut a long name short, and so make one of two."""
        if len(whole := name.encode()) <= _LONGEST_NAME:
            return name
        return f"{whole[: _LONGEST_NAME - 9].decode(errors='ignore')}_{hashlib.sha256(whole).hexdigest()[:8]}"

    def column_types(self, table: TableName) -> dict[str, str]:
        found = self.execute(
            "SELECT attname::text, atttypid::regtype::text FROM pg_attribute "
            "WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
            table.sql,
        )
        return dict(found)

    def type_for(self, kind: pa.DataType) -> str:
        tests = (
            pa.types.is_boolean,
            pa.types.is_integer,
            pa.types.is_floating,
            pa.types.is_date,
            pa.types.is_timestamp,
        )
        return next((name for name, test in zip(_WRITTEN_AS, tests, strict=False) if test(kind)), "text")

    def widen(self, table: TableName, column: str, present: str, coming: str) -> str:
        if present not in ("text", coming):
            self.execute(f"ALTER TABLE {table.sql} ALTER {identifier(column)} TYPE text")
        return present if present == coming else "text"

    def insert(self, table: TableName, rows: pa.Table, types: Sequence[str]) -> None:
        schema = pa.schema(zip(rows.column_names, map(_WRITTEN_AS.__getitem__, types), strict=True))
        self._cursor.adbc_ingest(table.name, rows.cast(schema), "append", db_schema_name=table.schema)


def _as_numbers(digits: pa.Array) -> pa.Array:
    """The driver gives ``numeric`` as text. Whole numbers stay exact, since they may be ids."""
    if digits.null_count == len(digits):
        return pa.nulls(len(digits))
    if not pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(digits, "-"))).as_py():
        return digits.cast(pa.float64())
    with suppress(pa.ArrowInvalid):
        return digits.cast(pa.int64())
    return digits
