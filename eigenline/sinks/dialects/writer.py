"""What writing needs of a database, whichever it is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from eigenline.sources.sql.connection import TableName


class Writer(ABC):
    """Changes tables within one transaction. The defaults suit a database in which each value has its own type."""

    def __init__(self, connection: Any) -> None:
        self.connection, self.execute = connection, connection.execute

    @abstractmethod
    def parameter(self, number: int) -> str:
        """Return what stands for the bound value of that number, from 1."""

    @abstractmethod
    def new_table(self, name: str) -> TableName:
        """Return what a table that does not exist yet would be."""

    @abstractmethod
    def reserve(self, table: TableName) -> None:
        """Wait for our other writers of this table, which may not exist yet, and keep them out until the end."""

    @abstractmethod
    def create(self, table: TableName, keys: Mapping[str, str]) -> None:
        """Create a table that `Connection.tables` will know as ours, with these columns and types, and their index."""

    @abstractmethod
    def column_types(self, table: TableName) -> dict[str, str]:
        """Return the type of each column, by its name."""

    @abstractmethod
    def insert(self, table: TableName, rows: pa.Table, types: Sequence[str]) -> None:
        """Append rows to the columns of their names, which are of those ``types``."""

    def column_name(self, name: str) -> str:
        """Return a name as the database can hold it."""
        return name

    def type_for(self, kind: pa.DataType) -> str:
        """Return the type to declare for such values. In SQLite any would turn a later night's id 007 into 7."""
        return ""

    def widen(self, table: TableName, column: str, present: str, coming: str) -> str:
        """Let a column hold both types, and return the type that it then has."""
        return present
