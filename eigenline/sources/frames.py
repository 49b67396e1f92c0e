"""A table that is in memory already: a pandas or Polars frame, an Arrow table, or a dense or sparse array."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenline.errors import InputError
from eigenline.schemas.settings import Reading
from eigenline.sources.files.npy import as_lists, name_for_a_matrix
from eigenline.sources.files.typed import PART_CELLS, Typed, arrow_column, block_rows
from eigenline.sources.source import HEAD_ROWS, Cells, ReadOptions, by_position, places
from eigenline.sources.vectors import vectors_in


class Frame(Typed):
    """A table in memory as a source.

    A pandas index that names the rows is read as a column, as it would be after ``to_parquet``.
    """

    has_exact_rows = True

    def __init__(
        self,
        frame: Any,
        settings: Reading,
        earlier: ReadOptions,
        where: str = "The table",
        kind: str = "a frame in memory",
    ) -> None:
        self.location = self.where = where
        if _is_a_matrix(frame) and vectors_in(earlier):  # new rows for a model of one vector
            frame = pa.table({name_for_a_matrix(earlier): as_lists(frame)})
        names, columns = _columns_of(frame)
        self._table = by_position(columns)
        self._slices: dict[tuple[int, int], Cells] = {}  # kept, so that text is encoded once for all the passes
        self.rows_estimate = len(self._table)
        index = names[: len(names) - frame.shape[1]] if isinstance(frame, pd.DataFrame) else []
        self._describe(names, kind, settings, earlier, index)

    def head(self) -> Cells:
        """Return the frame's first `HEAD_ROWS` rows."""
        return self._rows(0, HEAD_ROWS)

    def read(self, part: int, wanted: Sequence[int], plain: Sequence[int]) -> Iterator[Cells]:
        """Return all the rows in slices, with every column. A frame has one part."""
        step = block_rows(len(set(wanted)))
        return (self._rows(start, step) for start in range(0, self.rows_estimate, step))

    def _rows(self, start: int, count: int) -> Cells:
        if (start, count) not in self._slices:
            rows = places("row", range(start + 1, start + count + 1))
            self._slices[start, count] = Cells(self._table.slice(start, count), rows)
        return self._slices[start, count]


class SparseMatrix(Frame):
    """A SciPy sparse matrix, which is read as the dense array would be. Only a block at a time is made dense."""

    def __init__(self, matrix: Any, settings: Reading, earlier: ReadOptions) -> None:
        self.location = self.where = "The table"
        if matrix.ndim != 2 or matrix.dtype.kind not in "fiub":
            raise InputError(
                f"The sparse table has the shape {matrix.shape} and the type {matrix.dtype}. "
                "Give real numbers in rows and columns."
            )
        self._matrix, (self.rows_estimate, columns) = matrix.tocsr(), matrix.shape
        self._describe([f"x{number}" for number in range(columns)], "a sparse matrix", settings, earlier)

    def head(self) -> Cells:
        """Return the first rows, and fewer of a very wide matrix."""
        return self._rows(0, min(HEAD_ROWS, PART_CELLS // max(len(self.names), 1)))

    def _rows(self, start: int, count: int) -> Cells:
        dense = self._matrix[start : start + count].astype(float).toarray("F")
        return Cells(by_position(map(pa.array, dense.T)), places("row", range(start + 1, start + count + 1)))


def _is_a_matrix(frame: Any) -> bool:
    return isinstance(frame, np.ndarray) and frame.ndim == 2 and frame.dtype.kind in "fiub"


def _columns_of(frame: Any) -> tuple[list[str], list[pa.Array | pa.ChunkedArray]]:
    """Return the names and Arrow columns of a frame or array, with a pandas index that names the rows first."""
    if isinstance(frame, np.ndarray) and frame.ndim == 2:
        frame = pd.DataFrame(frame, copy=False).add_prefix("x")
    if isinstance(frame, pd.DataFrame):
        names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame.columns]
        columns = [column for _, column in frame.items()]
        for level, name in reversed(list(enumerate(frame.index.names))):
            values = frame.index.get_level_values(level)
            if not isinstance(values, pd.RangeIndex) and str(name) not in names:
                names.insert(0, "" if name is None else str(name))
                columns.insert(0, pd.Series(values))
        return names, list(map(_from_pandas, columns))
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(
            f"A table is a path, a pandas or Polars frame, or an Arrow table, and this is a {type(frame).__name__}."
        )
    table = pa.table(frame)
    return table.column_names, table.columns


def _from_pandas(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    if column.dtype == np.float64:  # NaN is a gap wherever numbers are read, so no mask need be made
        return pa.array(column.to_numpy())
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind == "O":
        column = column.cat.rename_categories(str)  # such as the intervals of pd.cut, or numbers beside words
    try:
        return pa.array(column)
    except (pa.ArrowException, OverflowError):
        return arrow_column(column.astype(object).where(column.notna(), None).tolist())
