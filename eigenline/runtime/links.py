"""Prefect and MLflow each store links to the other, which have to follow when `up` takes other ports."""

import sqlite3
from contextlib import closing, suppress

from eigenline.runtime import home
from eigenline.runtime.environment import HOST

_IN_PREFECT = (("artifact", "data"), ("artifact_collection", "data"), ("log", "message"))
# For the server that moved: how the paths of its pages start, the database that links to it, and in which columns.
_STORED = {
    "mlflow": ("/#/", "prefect", _IN_PREFECT),
    "overview": ("/reports/", "prefect", _IN_PREFECT),
    "prefect": ("/v2/", "mlflow", (("tags", "value"),)),
}


def follow_ports(before: dict[str, int], now: dict[str, int]) -> None:
    """Rewrite the links in the embedded databases. Safe to repeat."""
    for server, (path, other, columns) in _STORED.items():
        database = home.home() / other / f"{other}.db"
        if before[server] == now[server] or not database.exists():
            continue
        ends = {"old": f"http://{HOST}:{before[server]}{path}", "new": f"http://{HOST}:{now[server]}{path}"}
        # A database whose creation was cut short has no links, and its server starts it afresh.
        with suppress(sqlite3.Error), closing(sqlite3.connect(database, timeout=30)) as connection, connection:
            for table, column in columns:
                connection.execute(
                    f"UPDATE {table} SET {column} = replace({column}, :old, :new) WHERE instr({column}, :old)", ends
                )
