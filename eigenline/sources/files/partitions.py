"""Folders named ``region=north``, as Hive, Spark and pandas write them: each is a column of the files inside."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from urllib.parse import unquote

import pyarrow as pa
from attrs import evolve

from eigenline.sources.source import Cells, Source

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Partition(Source):
    """A file with its folders' columns after its own."""

    def __init__(self, inner: Source, values: dict[str, str]) -> None:
        vars(self).update(vars(inner))
        self._inner, self._values, self.hand_made = inner, values, inner.hand_made
        self.names = [*inner.names, *values]
        self.partitions = frozenset(range(len(inner.names), len(self.names)))

    def head(self) -> Cells:
        """Return the file's first rows, with the folders' columns added."""
        return self._extended(self._inner.head())

    def read(self, part: int, wanted: Sequence[int], plain: Sequence[int]) -> Iterator[Cells]:
        """Return the rows of one part of the file, with the folders' columns added."""
        in_file = ([at for at in positions if at not in self.partitions] for positions in (wanted, plain))
        return map(self._extended, self._inner.read(part, *in_file))

    def _extended(self, cells: Cells) -> Cells:
        table = cells.table
        for position, value in enumerate(self._values.values(), len(self._inner.names)):
            cell = pa.scalar(None if value == _NO_VALUE else value, pa.string())
            table = table.append_column(str(position), pa.repeat(cell, len(table)))
        return evolve(cells, table=table)


def with_partitions(source: Source) -> Source:
    """Return the source with a column for each ``name=value`` folder just above it, or as it is if there is none."""
    folders = (re.fullmatch(r"([^=]+)=(.*)", folder) for folder in source.location.split("/")[-2::-1])
    values = {unquote(found[1]): unquote(found[2]) for found in takewhile(bool, folders) if found}
    values = {name: value for name, value in reversed(values.items()) if name not in source.names}
    return Partition(source, values) if values else source
