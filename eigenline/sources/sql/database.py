"""A database by its URL."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from eigenline.errors import SetupError, option
from eigenline.schemas.urls import (
    is_database,
    options_of,
    scheme_of,
    sqlite_path,
    without_secret,
)
from eigenline.sources.sql import postgresql, sqlite
from eigenline.sources.sql.connection import Connection, TableName

Secrets = Callable[[str], str]  # the value of a secret block, by its name
TRANSACTIONS: dict[str, Callable[[str, Secrets, bool], AbstractContextManager[Connection]]] = {
    "postgresql": postgresql.transaction,
    "sqlite": sqlite.transaction,
}


def no_secrets(name: str) -> str:
    """Refuse to look up a secret, where Prefect is not at hand."""
    raise SetupError(
        f"The secret block {name} is Prefect's, and only the command and the flows talk to that. "
        "From Python, put the password in PGPASSWORD or ~/.pgpass."
    )


class Database:
    """A database, by its URL or the path of an SQLite file. ``url`` is safe to store, and holds from any folder."""

    def __init__(self, location: str, secrets: Secrets = no_secrets) -> None:
        self._secrets, self.scheme = secrets, scheme_of(location) or "sqlite"
        if "://" in without_secret(location) and not is_database(location):
            raise SetupError(
                f"{option('table')} and {option('query')} are for a postgresql:// or sqlite:/// URL, and "
                "this is neither."
            )
        self.path = sqlite_path(location) if self.scheme == "sqlite" else None
        self.url = f"sqlite:///{self.path}" if self.path else f"{self.scheme}://{location.partition('://')[2]}"

    @property
    def address(self) -> str:
        """Return the URL without the options that only say how to connect."""
        which = [
            f"{key}={value}"
            for key, value in options_of(self.url).items()
            if key in ("host", "port", "dbname", "service")
        ]
        return self.url if self.path else "?".join(filter(None, [self.url.partition("?")[0], "&".join(which)]))

    def transaction(self, writing: bool = False) -> AbstractContextManager[Connection]:
        """Return a transaction, which is read-only and of one moment unless ``writing``.

        A passing fault in it is `Interrupted`, and any other a `SetupError`.
        """
        return TRANSACTIONS[self.scheme](self.url, self._secrets, writing)


def find_table(name: str, tables: Sequence[TableName]) -> TableName | None:
    """Return the table of that name, with or without its schema; in any letter case if that leaves no doubt."""
    exact = [table for table in tables if name in table.spellings]
    alike = [table for table in tables if name.lower() in map(str.lower, table.spellings)]
    return exact[0] if exact else alike[0] if len(alike) == 1 else None
