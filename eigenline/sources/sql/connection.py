"""What reading needs of a database, whichever it is. `sinks/dialects/` adds what writing needs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from attrs import frozen

from eigenline.errors import option

OUR_MARK = "Scores written by Eigenline"
TOO_WIDE = (
    f"A row of the table cannot hold so many scores. Pass a smaller {option('k')}, or read them from scores.parquet."
)


def identifier(name: str) -> str:
    """Return a name as SQL that can mean nothing else."""
    return '"' + name.replace('"', '""') + '"'


@frozen
class TableName:
    """A table or view, and whether Eigenline created it."""

    schema: str
    name: str
    visible: bool = True  # without its schema
    ours: bool = False

    @property
    def sql(self) -> str:
        """Return the full name, quoted."""
        return f"{identifier(self.schema)}.{identifier(self.name)}"

    @property
    def spellings(self) -> list[str]:
        """Return what a user may call it, the usual way first."""
        alone = [self.name, identifier(self.name)] if self.visible else []
        return [*alone, f"{self.schema}.{self.name}", f"{self.schema}.{identifier(self.name)}", self.sql]


class Connection(ABC):
    """One transaction."""

    kind: str  # the database's name, for people

    @abstractmethod
    def execute(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        """Run a statement with these values bound, and return its rows."""

    @abstractmethod
    def tables(self) -> list[TableName]:
        """Return the tables and views."""

    @abstractmethod
    def primary_key(self, table: TableName) -> list[str]:
        """Return the names of the columns in the table's primary key."""

    @abstractmethod
    def names(self, query: str) -> list[str]:
        """Return the names of a query's columns."""

    @abstractmethod
    def batches(self, query: str, order: int | None = None) -> Iterator[pa.RecordBatch]:
        """Yield a query's rows. The column to sort by is given by its position, as names may repeat."""

    @abstractmethod
    def literal(self, value: int | float | str) -> str:
        """Return a value as SQL that can be compared with the column that it came from."""

    @abstractmethod
    def checksums(self, names: Sequence[str]) -> list[str]:
        """Return lists of aggregates, one list to a query, that change when any row of the relation ``q`` does."""
