"""What reading and writing need of a database, whichever it is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import pyarrow as pa
from attrs import field, frozen, validators

OUR_MARK = "Scores written by Eigenline"
TOO_WIDE = "A row of the table cannot hold so many scores. Pass a smaller --k, or read them from scores.parquet."


def identifier(name: str) -> str:
    """A name as SQL that can mean nothing else."""
    return '"' + name.replace('"', '""') + '"'


@frozen
class TableName:
    schema: str
    name: str
    visible: bool = True  # without its schema
    ours: bool = False

    @property
    def sql(self) -> str:
        return f"{identifier(self.schema)}.{identifier(self.name)}"

    @property
    def spellings(self) -> list[str]:
        """What a user may call it, the usual way first."""
        alone = [self.name, identifier(self.name)] if self.visible else []
        return [*alone, f"{self.schema}.{self.name}", f"{self.schema}.{identifier(self.name)}", self.sql]


@frozen
class Condition:
    """A limit on the rows that are read. The value is bound, and compared as the column's own type."""

    column: str
    operator: Literal["<", "<=", "=", ">=", ">", "IS NULL"] = field(
        validator=validators.in_(("<", "<=", "=", ">=", ">", "IS NULL"))
    )
    value: Any = None


class Connection(ABC):
    """One transaction."""

    kind: str

    @abstractmethod
    def execute(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        """Run a statement, with `parameter` standing for each value."""

    @abstractmethod
    def parameter(self, number: int) -> str: ...

    @abstractmethod
    def tables(self) -> list[TableName]:
        """The tables and views."""

    @abstractmethod
    def primary_key(self, table: TableName) -> list[str]: ...

    @abstractmethod
    def names(self, query: str) -> list[str]:
        """Of a query's columns."""

    @abstractmethod
    def batches(
        self, query: str, conditions: Sequence[tuple[int, Condition]], order: int | None
    ) -> Iterator[pa.RecordBatch]:
        """A query's rows that meet the conditions. Columns are given by position, as their names may repeat."""

    @abstractmethod
    def new_table(self, name: str) -> TableName:
        """What a table that does not exist yet would be."""

    @abstractmethod
    def reserve(self, table: TableName) -> None:
        """Wait for our other writers of this table, which may not exist yet, and keep them out until the end."""

    @abstractmethod
    def create(self, table: TableName, keys: Mapping[str, str]) -> None:
        """Create a table that `tables` will know as ours, with these columns and types, and an index on them."""

    @abstractmethod
    def column_name(self, name: str) -> str:
        """A name as the database can hold it."""

    @abstractmethod
    def column_types(self, table: TableName) -> dict[str, str]: ...

    @abstractmethod
    def type_for(self, kind: pa.DataType) -> str: ...

    @abstractmethod
    def widen(self, table: TableName, column: str, present: str, coming: str) -> str:
        """Let a column hold both types, and return the type that it then has."""

    @abstractmethod
    def insert(self, table: TableName, rows: pa.Table, types: Sequence[str]) -> None:
        """Append rows to the columns of their names, which are of those ``types``."""
