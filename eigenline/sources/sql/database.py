"""A database by its URL."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from eigenline.errors import SetupError
from eigenline.schemas.urls import SECRET_OPTION, is_database, is_sqlite, options_of, sqlite_path, without_secret
from eigenline.sources.sql import postgresql, sqlite
from eigenline.sources.sql.connection import Connection, TableName

Secrets = Callable[[str], str]  # the value of a secret block, by its name


def no_secrets(name: str) -> str:
    raise SetupError(
        f"The secret block {name} is Prefect's, and only the command and the flows talk to that. "
        "From Python, put the password in PGPASSWORD or ~/.pgpass."
    )


class Database:
    """``url`` is safe to store, and means the same from any folder. A plain path is taken for an SQLite file."""

    def __init__(self, location: str, secrets: Secrets = no_secrets) -> None:
        self._secrets, self.path = secrets, None
        if "://" in without_secret(location) and not is_database(location):
            raise SetupError("--table and --query are for a postgresql:// or sqlite:/// URL, and this is neither.")
        if is_sqlite(location) or not is_database(location):
            self.path = sqlite_path(location)
        self.url = f"sqlite:///{self.path}" if self.path else f"postgresql://{location.partition('://')[2]}"

    @property
    def address(self) -> str:
        """The URL without the options that only say how to connect."""
        which = [
            f"{key}={own}" for key, own in options_of(self.url).items() if key in ("host", "port", "dbname", "service")
        ]
        return self.url if self.path else "?".join(filter(None, [self.url.partition("?")[0], "&".join(which)]))

    def transaction(self, writing: bool = False) -> AbstractContextManager[Connection]:
        """Read-only and of one moment, unless ``writing``. A passing fault is `Interrupted`, any other `SetupError`."""
        if self.path:
            return sqlite.transaction(self.path, writing)
        block = options_of(self.url).get(SECRET_OPTION)
        return postgresql.transaction(self.url, self._secrets(block) if block else "", writing)


def find_table(name: str, tables: Sequence[TableName]) -> TableName | None:
    """The table of that name, with or without its schema; in any letter case if that leaves no doubt."""
    exact = [table for table in tables if name in table.spellings]
    alike = [table for table in tables if name.lower() in map(str.lower, table.spellings)]
    return exact[0] if exact else alike[0] if len(alike) == 1 else None
