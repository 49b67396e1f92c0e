"""CSV and its relatives, streamed in chunks. A clean chunk goes straight through Arrow's parser."""

import copy
import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from eigenline.core.threads import in_parallel
from eigenline.schemas.settings import Reading
from eigenline.sources.columns import decided
from eigenline.sources.files.cuts import Cut, Stretch, cuts_of, spans
from eigenline.sources.files.opening import File, is_packed
from eigenline.sources.files.text import START_BYTES, chunks_of, encoding_of, is_utf8
from eigenline.sources.messy.dialect import DELIMITERS, RUNS, best_delimiter, single_gaps, split
from eigenline.sources.messy.layout import find_layout
from eigenline.sources.messy.numbers import MISSING, DecimalEvidence
from eigenline.sources.messy.rows import is_regular, regular_cells
from eigenline.sources.messy.shape import Numbered, is_comment
from eigenline.sources.source import HEAD_CELLS, HEAD_ROWS, Cells, ReadOptions, Source, decimal_evidence_of

CHUNK_BYTES = 4_000_000


class Delimited(Source):
    """A delimited text file. Opening it works out its encoding, delimiter, header and decimal mark."""

    def __init__(self, file: File, settings: Reading, earlier: ReadOptions) -> None:
        self.location = self.where = file.location
        self._settings, self._size, self._starts = settings, file.size, [Cut(0, 1)]
        self._encoding = settings.encoding or encoding_of(file.location, earlier.get("encoding"))
        chunk, last = next(self._texts(START_BYTES), (b"", True))
        start = chunk.decode()
        declared = re.match(r'"?sep=(.)"?[,;\t]*\r?\n', start, re.IGNORECASE)
        self._delimiter = settings.delimiter if settings.delimiter != "auto" else best_delimiter(start)
        if declared:
            self._delimiter = next((name for name, mark in DELIMITERS.items() if mark == declared[1]), self._delimiter)
        first, whole = self._first_rows(start, skip=bool(declared))
        self._layout = layout = find_layout(first, settings, self.where)
        self.names, self.indexes = layout.names, layout.unnamed
        self._chunk_bytes = max(CHUNK_BYTES, CHUNK_BYTES * len(layout.names) // 1000)
        data = [(line, row) for line, row in first if line >= layout.first_line]
        lenient = settings.model_copy(update={"short_rows": "fill"})  # a short row is reported when it is read
        self._head = regular_cells(data, layout, lenient, self.where, last and whole)
        self.rows_estimate = file.size * max(start.count("\n"), 1) // max(len(start), 1)
        encoding = self._encoding.replace("_", "-")
        self.facts = [f"{self._delimiter}-separated text in {encoding}", *layout.notes]
        self.read_options = {} if encoding.startswith("utf") else {"encoding": self._encoding}
        self.read_options |= decided.spellings(layout.names, layout.header)
        marks = self._marks()
        customary = self._delimiter == "comma" or (self._delimiter != "semicolon" and not marks.may_group_thousands)
        self.settle_decimal(marks, settings.decimal, earlier, point_is_usual=customary)

    def head(self) -> Cells:
        """Return the data rows that were read to find the layout, as text."""
        return self._head

    def read(self, part: int, wanted: Sequence[int], plain: Sequence[int]) -> Iterator[Cells]:
        """Return one part's rows chunk by chunk, parsed on all cores, with the ``plain`` columns as numbers."""
        return in_parallel(lambda body: self._parse(*body, plain), self._bodies(part))

    def stretches(self) -> list[tuple[str, str, range]]:
        """Return the jobs for `cuts.survey`; none if the file is small, compressed or not in UTF-8."""
        jobs = [(self.location, DELIMITERS[self._delimiter], span) for span in spans(self._size)]
        return jobs if jobs and is_utf8(self._encoding) and not is_packed(self.location) else []

    def cut(self, surveyed: Sequence[Stretch]) -> "Delimited":
        """Return the same file, divided into parts at the surveyed cuts.

        Their rows are not counted yet, so each is placed as if every line were one.
        """
        parted, first = copy.copy(self), self._layout.first_line
        parted._starts = [Cut(0, 1), *(cut for cut in cuts_of(surveyed, self._size) if cut.line > first)]
        parted.first_rows = [max(cut.line - first, 0) for cut in parted._starts]
        return parted

    def _bodies(self, part: int = 0) -> Iterator[tuple[memoryview, int, bool]]:
        """Yield the chunks below the header, each with its first line's number and whether it is the last."""
        line, span = self._starts[part].line, (cut.offset for cut in self._starts[part : part + 2])
        for chunk, last in self._texts(self._chunk_bytes, *span):
            start = 0
            while line < self._layout.first_line and start < len(chunk):
                start, line = chunk.find(b"\n", start) + 1 or len(chunk), line + 1
            body = memoryview(chunk)[start:]
            yield body, line, last
            line += int(np.count_nonzero(np.frombuffer(body, np.uint8) == ord("\n")))

    def _parse(self, body: memoryview, line: int, last: bool, plain: Sequence[int]) -> Cells:
        """Return a chunk's cells: from Arrow's parser if the chunk is regular, and otherwise row by row."""

        def rows() -> Iterator[Numbered]:
            return self._split(str(body, "utf-8"), line)

        table = self._by_arrow(body, plain)
        if table is None and plain:  # some cell needs more work than the parser gives it
            table = self._by_arrow(body, ())
        if table is None or not is_regular(table, self._layout, last):
            return regular_cells(list(rows()), self._layout, self._settings, self.where, last)
        lines: list[int] = []

        def place(row: int) -> str:
            lines.extend(() if lines else (number for number, fields in rows() if fields))
            return f"line {lines[row]}"

        return Cells(table, place, last)

    def _by_arrow(self, body: memoryview, plain: Sequence[int]) -> pa.Table | None:
        """Return a chunk as Arrow's parser reads it, or None if it fails or cannot be trusted."""
        if self._delimiter in RUNS:
            body = memoryview(single_gaps(str(body, "utf-8"), self._delimiter).encode())
        names = [str(position) for position in range(len(self.names))]
        types = dict.fromkeys(names, pa.string()) | {str(position): pa.float64() for position in plain}
        quoted = b'"' in body.obj  # type: ignore[operator]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(body),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=max(2**20, 1000 * len(names))
                ),
                pyarrow.csv.ParseOptions(delimiter=DELIMITERS[self._delimiter], newlines_in_values=quoted),
                pyarrow.csv.ConvertOptions(column_types=types, null_values=MISSING, decimal_point=self.decimal),
            )
        except pa.ArrowInvalid:
            return None
        if quoted and len(table) < bytes(body).count(b"\n") - 1:
            return None  # a line break inside quotes, or a quote that swallowed lines: the careful path can tell
        return _empty_as_null(table) if len(table) else None

    def _split(self, text: str, first_line: int) -> Iterator[Numbered]:
        return split(text, self._delimiter, first_line, self.where)

    def _texts(self, chunk_bytes: int, *span: int) -> Iterator[tuple[bytes, bool]]:
        return chunks_of(self.location, self._encoding, chunk_bytes, *span)

    def _first_rows(self, start: str, skip: bool) -> tuple[list[Numbered], bool]:
        """Return enough rows to show the layout and the columns' kinds, and whether ``start`` has no more."""
        rows: list[Numbered] = []
        cells = full = 0
        for numbered in islice(self._split(start, 1), 1 if skip else 0, None):
            if full == HEAD_ROWS or (cells > HEAD_CELLS and full > 30):
                return rows, False
            rows.append(numbered)
            if not is_comment(numbered[1]):  # a preamble may be of any length
                cells, full = cells + len(numbered[1]), full + 1
        return rows, True

    def _marks(self) -> DecimalEvidence:
        marks = decimal_evidence_of(self.head())
        if self._settings.decimal == "auto" and (marks.doubtful or self._delimiter != "comma"):
            bodies = takewhile(lambda _: marks.decimal is None, self._bodies() if marks.decimal is None else ())
            for body in (body for body in bodies if re.search(rb"[.,][0-9]", body[0])):
                marks = DecimalEvidence.total([marks, decimal_evidence_of(self._parse(*body, ()))])
        return marks


def _empty_as_null(table: pa.Table) -> pa.Table:
    if all(kind != pa.string() for kind in table.schema.types):
        return table
    columns = [
        pc.if_else(pc.equal(column, ""), None, column) if column.type == pa.string() else column
        for column in table.columns
    ]
    return pa.Table.from_arrays(columns, table.column_names)
