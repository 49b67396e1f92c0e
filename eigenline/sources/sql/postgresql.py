"""PostgreSQL through ADBC, which moves Arrow batches by binary COPY."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote, urlencode

import pyarrow as pa
import pyarrow.compute as pc

from eigenline.errors import Interrupted, SetupError, option
from eigenline.schemas.urls import SECRET_OPTION, WHERE_PASSWORDS_GO, options_of
from eigenline.sources.sql.connection import OUR_MARK, TOO_WIDE, Connection, TableName

# Without keepalives, a server that vanishes leaves a night waiting for hours.
_DEFAULTS = {
    "connect_timeout": "20",
    "keepalives_idle": "60",
    "keepalives_interval": "15",
    "tcp_user_timeout": "120000",
    "application_name": "eigenline",
    "client_encoding": "UTF8",  # which the driver takes all text to be in
}
# Each holds unless the server, the role or the URL's `options` has a limit of its own.
LIMITS = {"lock_timeout": "30s", "statement_timeout": "1h", "idle_in_transaction_session_timeout": "1h"}
_AS_THEY_ARE = {"boolean", "smallint", "integer", "bigint", "real", "double precision", "numeric", "text", "bytea"}
# Arrow has no date 'infinity'. The years 1 and 9999 stand for it too, and overflow when they are moved to a time zone.
_FINITE = "CASE WHEN {0} >= '0002-01-01' AND {0} < '9999-01-01' THEN {0} END"
_SELECTED_AS = {
    **dict.fromkeys((*_AS_THEY_ARE, "time without time zone"), "{0}"),
    **dict.fromkeys(("date", "timestamp without time zone", "timestamp with time zone"), _FINITE),
    **dict.fromkeys(("smallint[]", "integer[]", "bigint[]", "real[]", "double precision[]"), "{0}"),
    "numeric[]": "{0}::float8[]",
    "money": "{0}::numeric",
    "interval": "extract(epoch FROM {0})::float8",
}
# A table is ours by its comment or, as people write their own comments, by its first two columns and their index.
_HAS_OUR_INDEX = (
    "EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indkey::text = '1 2' AND NOT indisunique "
    "AND pg_get_indexdef(indexrelid) LIKE '% USING btree (dataset, night)')"
)
_REMEDIES = {
    "password": WHERE_PASSWORDS_GO,
    "row is too big|at most 1600 columns": TOO_WIDE,
    "statement timeout": "Add an index, select fewer rows, or allow more with ?options=-c%20statement_timeout=4h.",
    "written.*(read-only transaction|during recovery)": f"Give {option('to')} a writable server, and no replica.",
    "written.*(permission denied|must be owner)": f"Ask for that right, or give {option('to_table')} another name.",
    "written.*schema .* does not exist": f"Create the schema, or give {option('to_table')} another SCHEMA.NAME.",
    "written.*no equivalent in encoding": f"Give {option('to')} a database whose encoding is UTF8.",
}
# The driver gives no SQLSTATE for a failure at connecting or in mid-stream, so the words have to tell.
_PASSING = re.compile(
    r"terminating connection|closed the connection|connection (refused|reset|timed out|not open)|no connection to"
    r"|could not (receive|send) data|SSL SYSCALL|SSL (error|connection has been closed)|timeout expired"
    r"|unreachable|no route to|temporary failure|the database system is|too many (clients|connections)|connection slots"
    r"|conflict with recovery|deadlock detected|no space left|out of memory|SQLSTATE: (08|40|53|57P)",
    re.IGNORECASE,
)


@contextmanager
def transaction(url: str, secrets: Callable[[str], str], writing: bool) -> Iterator["Postgres"]:
    """Yield a connection, and commit if the block ends well. With no secret block, libpq finds the password."""
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise SetupError("PostgreSQL needs its driver. Install the sql extra: pip install 'eigenline[sql]'.") from None
    options = _DEFAULTS | options_of(url)
    if block := options.pop(SECRET_OPTION, ""):
        options["password"] = secrets(block)
    uri, stage = f"{url.partition('?')[0]}?{urlencode(options, quote_via=quote)}", "cannot be opened"
    try:
        with dbapi.connect(uri, autocommit=False) as connection, connection.cursor() as cursor:
            stage, database = f"could not be {'written' if writing else 'read'}", Postgres(cursor)
            level = "READ COMMITTED" if writing else "REPEATABLE READ, READ ONLY"
            database.execute(f"SET TRANSACTION ISOLATION LEVEL {level}")
            for name, limit in LIMITS.items():
                database.execute("SELECT set_config($1, $2, true) WHERE current_setting($1) = '0'", name, limit)
            if not writing:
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
    """Return the error for what the driver ``said``: `Interrupted` if it may pass, and else a `SetupError`."""
    reason = re.split(
        r"(?:ERROR|FATAL):  |, port \d+ failed: |Failed to connect: |\[libpq\] ", said.partition("\n")[0]
    )[-1]
    if "lock timeout" in reason:
        return Interrupted(
            f"{what}: another session keeps the table locked. Nothing was lost; run again once that has ended."
        )
    if _PASSING.search(said) or ("ERROR:  " not in said and what.endswith(("read", "written"))):
        return Interrupted(f"{what}: {reason.rstrip('.')}. Nothing was lost; run again once the server answers.")
    ours = (remedy for words, remedy in _REMEDIES.items() if re.search(words, f"{what.split()[-1]} {reason}"))
    remedy = next(ours, "".join(re.findall(r"(?m)^HINT:  (.*)", said)))
    return SetupError(f"{what}: {reason.removeprefix('fe_sendauth: ').rstrip('.')}. {remedy}".strip())


class Postgres(Connection):
    """A transaction in PostgreSQL."""

    kind = "PostgreSQL"

    def __init__(self, cursor: Any) -> None:
        self.cursor = cursor

    def execute(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        """Run a statement with $1, $2... bound to these values, and return its rows."""
        return list(self.cursor.execute(sql, values or None).fetchall())

    def tables(self) -> list[TableName]:
        """Return the tables and views outside the system schemas, those on the search path first."""
        found = self.execute(
            "SELECT nspname::text, relname::text, pg_table_is_visible(c.oid), "
            f"coalesce(obj_description(c.oid, 'pg_class'), '') LIKE '%{OUR_MARK}%' OR {_HAS_OUR_INDEX} "
            "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p', 'v', 'm', 'f') "
            "AND nspname NOT IN ('pg_catalog', 'information_schema') ORDER BY 3 DESC, 1, 2"
        )
        return [TableName(*row) for row in found]

    def primary_key(self, table: TableName) -> list[str]:
        """Return the names of the columns of the table's primary index."""
        found = self.execute(
            "SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY(indkey) "
            "WHERE indisprimary AND indrelid = $1::regclass",
            table.sql,
        )
        return [name for (name,) in found]

    def names(self, query: str) -> list[str]:
        """Return the names of a query's columns, without fetching a row."""
        return list(self.cursor.execute(f"SELECT * FROM ({query}\n) q LIMIT 0").fetch_arrow_table().column_names)

    def batches(self, query: str, order: int | None = None) -> Iterator[pa.RecordBatch]:
        """Yield a query's rows with columns named c0, c1 and so on. A type that Arrow lacks comes as text."""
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
        sql = f"SELECT {selected} FROM {relation}" + ("" if order is None else f" ORDER BY q.c{order}")
        for batch in self.cursor.execute(sql).fetch_record_batch():
            arrays = [
                _as_numbers(array.storage) if kind in ("numeric", "money") else array
                for array, kind in zip(batch.columns, types, strict=True)
            ]
            yield pa.record_batch(arrays, names=columns)

    def literal(self, value: int | float | str) -> str:
        """Return the value quoted, which PostgreSQL reads as the column's own type. COPY takes no parameters."""
        return "E'" + str(value).replace("'", "''").replace("\\", "\\\\") + "'"

    def checksums(self, names: Sequence[str]) -> list[str]:
        """Return one aggregate, which sums a hash of each whole row."""
        return ["sum(hashtextextended(encode(record_send(q.*), 'base64'), 0))::text"]


def _as_numbers(digits: pa.Array) -> pa.Array:
    """Return a ``numeric`` column, which the driver gives as text, as numbers.

    Whole ones stay exact: they may be ids.
    """
    if digits.null_count == len(digits):
        return pa.nulls(len(digits))
    if not pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(digits, "-"))).as_py():
        return digits.cast(pa.float64())
    with suppress(pa.ArrowInvalid):
        return digits.cast(pa.int64())
    return digits
