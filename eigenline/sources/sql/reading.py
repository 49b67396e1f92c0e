"""A table's or a query's rows, read once."""

import difflib
import re
from collections.abc import Sequence
from contextlib import closing
from typing import Any, cast

from eigenline.errors import SetupError, option
from eigenline.sources.columns.names import Lookup
from eigenline.sources.snapshot import Origin, Snapshot
from eigenline.sources.sql.connection import Connection, TableName, identifier
from eigenline.sources.sql.database import Database, find_table
from eigenline.words import listing, quoted

Bound = int | float | str | None  # a value of a column; None for no limit
_FIRST_WORD = re.compile(r"(?:\s|\(|--.*|/\*(?s:.*?)\*/)*+(\w*)")
_FINAL_SEMICOLON = re.compile(r";(?:[\s;]|--[^\n'\"]*+)*+\Z")


def take_snapshot(
    database: Database,
    table: str = "",
    query: str = "",
    within: tuple[str, Bound, Bound] = ("", None, None),
    order_by: str = "",
    folder: str = "",
    shared: bool = False,
) -> Snapshot:
    """Return the rows as of one moment. There may be none.

    ``within`` limits them by a column, its first value and the first beyond.
    ``folder`` and ``shared`` say where they are kept, as for `Snapshot`.
    """
    with database.transaction() as connection:
        sql, key, location, where = relation_of(connection, database, table, query)
        names = connection.names(sql)
        if not names:
            raise SetupError(f"{where} has no columns.")
        lookup = Lookup(names, where)
        column, start, end = within
        if start is not None or end is not None:
            column = names[lookup.require(column, "to select rows by")]
            sql = f"SELECT * {rows_between(connection, sql, column, start, end)}"
        order = lookup.require(order_by, "to sort by") if order_by else None
        with closing(cast(Any, connection.batches(sql, order))) as batches:
            return Snapshot(
                names, batches, Origin(location, where, connection.kind, key if len(key) == 1 else []), folder, shared
            )


def rows_between(connection: Connection, sql: str, column: str, start: Bound, end: Bound) -> str:
    """Return the FROM and WHERE of a query's rows whose ``column`` is from ``start`` up to, but not with, ``end``."""
    limits = [f"{sign} {connection.literal(bound)}" for sign, bound in ((">=", start), ("<", end)) if bound is not None]
    tests = " AND ".join(f"{identifier(column)} {test}" for test in ("IS NOT NULL", *limits))
    return f"FROM ({sql}\n) q WHERE {tests}"


def check_readable(database: Database, table: str, query: str) -> None:
    """Refuse a wrong password, table or query, and fetch no row."""
    with database.transaction() as connection:
        connection.names(relation_of(connection, database, table, query)[0])


def relation_of(connection: Connection, database: Database, table: str, query: str) -> tuple[str, list[str], str, str]:
    """Return the SELECT, its primary key, its location for the summary, and its name for messages."""
    if query:
        sql = _only_a_select(query)
        return sql, [], f"{database.address}#{' '.join(sql.split())}", f"{database.address}, the query"
    found = _require_table(table, connection.tables(), database.address)
    location, where = (
        f"{database.address}#{found.spellings[0]}",
        f"{database.address}, table {quoted(found.spellings[0])}",
    )
    return f"SELECT * FROM {found.sql}", connection.primary_key(found), location, where


def _only_a_select(query: str) -> str:
    """Return the query without a final semicolon, or raise SetupError if it is no SELECT.

    This is only for a clear message: what keeps a query from writing is the read-only transaction.
    """
    if _FIRST_WORD.findall(query)[0].upper() not in ("SELECT", "WITH", "VALUES", "TABLE"):
        raise SetupError(f"{option('query')} takes one SELECT, and the database is only read. This is {quoted(query)}.")
    return _FINAL_SEMICOLON.sub("", query)


def _require_table(name: str, tables: Sequence[TableName], address: str) -> TableName:
    """Return the table of that name, or raise SetupError with a near match or the tables that there are."""
    if found := find_table(name, tables):
        return found
    names = [table.spellings[0] for table in tables]
    close = [table.spellings[0] for table in tables if table.name == name] or difflib.get_close_matches(name, names, 1)
    has = f"It has {listing(map(quoted, names), 12) or 'no tables'}."
    if not name:
        raise SetupError(
            f"{address} is a database. Say what to read with {option('table')} or {option('query')}. {has}"
        )
    raise SetupError(
        f"{address} has no table {quoted(name)}. " + (f"Did you mean {quoted(close[0])}?" if close else has)
    )
