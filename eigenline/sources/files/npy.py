"""NumPy's ``.npy`` files. Each row of the matrix is one vector, and nothing is ever unpickled."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from eigenline.core import AnyArray
from eigenline.errors import InputError
from eigenline.schemas.settings import Reading
from eigenline.sources.columns.names import check_width
from eigenline.sources.files.opening import File, opened
from eigenline.sources.files.typed import PART_CELLS, Typed, block_rows
from eigenline.sources.source import HEAD_ROWS, Cells, ReadOptions, by_position, places
from eigenline.sources.vectors import vectors_in


def as_lists(matrix: AnyArray) -> pa.Array:
    """Return the rows of a matrix of numbers as a column of lists."""
    numbers = np.ascontiguousarray(matrix, np.result_type(matrix.dtype.type, np.float32)).ravel()
    return pa.FixedSizeListArray.from_arrays(numbers, matrix.shape[1])


def name_for_a_matrix(earlier: ReadOptions) -> str:
    """Return what to call the vector of a bare matrix: as the model calls its only one, or else ``x``."""
    known = list(vectors_in(earlier))
    return known[0] if len(known) == 1 else "x"


class Npy(Typed):
    """A matrix in a ``.npy`` file, as one column of lists. Its parts are runs of rows."""

    has_exact_rows = True

    def __init__(self, file: File, settings: Reading, earlier: ReadOptions) -> None:
        self.location = self.where = file.location
        with opened(self.location) as stream:
            shape, self._by_column, self._type = self._header(stream)
            self._start = stream.tell()
        if self._type.kind not in "fiub" or self._type.itemsize > 8:
            held = "Python objects, which are never unpickled" if self._type.hasobject else f"the type {self._type}"
            raise InputError(f"{self.where} holds {held}. Save a matrix of numbers, as np.stack(rows).astype(float).")
        if len(shape) != 2 or min(shape) < 1:
            raise InputError(
                f"{self.where} has the shape {shape}, and a table has rows and columns. "
                "Save a matrix with one row for each observation."
            )
        if settings.transpose:
            shape, self._by_column = shape[::-1], not self._by_column
        self.rows_estimate, self._length = shape
        check_width(self._length, self.where)
        self.first_rows = range(0, self.rows_estimate, PART_CELLS // self._length)
        self._describe([name_for_a_matrix(earlier)], "NumPy", settings, earlier)

    def _header(self, stream: BinaryIO) -> tuple[tuple[int, ...], bool, np.dtype]:
        """Return the shape, whether the numbers are stored column by column, and their type."""
        try:
            if np.lib.format.read_magic(stream) == (1, 0):
                return np.lib.format.read_array_header_1_0(stream)
            return np.lib.format.read_array_header_2_0(stream)
        except ValueError as error:
            raise self._damaged() from error

    def head(self) -> Cells:
        """Return the first rows."""
        return next(self._blocks(0, HEAD_ROWS, HEAD_ROWS))

    def read(self, part: int, wanted: Sequence[int], plain: Sequence[int]) -> Iterator[Cells]:
        """Yield the rows of one part, block by block."""
        first = self.first_rows[part]
        return self._blocks(first, first + PART_CELLS // self._length, block_rows(self._length))

    def _blocks(self, first: int, end: int, step: int) -> Iterator[Cells]:
        end, length = min(end, self.rows_estimate), self._length
        with opened(self.location) as stream:
            if self._by_column:  # the whole part at once, so that the file is only ever read forwards
                starts = range(first, length * self.rows_estimate, self.rows_estimate)
                part = np.array([self._numbers(stream, start, end - first) for start in starts]).T
            for row in range(first, end, step):
                rows = min(step, end - row)
                if self._by_column:
                    matrix = part[row - first :][:rows]
                else:
                    matrix = self._numbers(stream, row * length, rows * length).reshape(rows, length)
                yield Cells(by_position([as_lists(matrix)]), places("row", range(row + 1, row + rows + 1)))

    def _numbers(self, stream: BinaryIO, first: int, count: int) -> AnyArray:
        stream.seek(self._start + first * self._type.itemsize)
        content = stream.read(count * self._type.itemsize)
        if len(content) < count * self._type.itemsize:
            raise self._damaged()
        return np.frombuffer(content, self._type)

    def _damaged(self) -> InputError:
        return InputError(f"{self.where} is damaged or cut off. Save or copy it again.")
