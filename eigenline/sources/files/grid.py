"""Tables that are read whole, as text cells: workbook sheets, and any table turned on its side."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from attrs import evolve

from eigenline.errors import InputError
from eigenline.schemas.settings import Reading
from eigenline.sources.columns import decided
from eigenline.sources.columns.names import check_width, unique
from eigenline.sources.files.opening import File
from eigenline.sources.files.workbook import read_sheet
from eigenline.sources.messy.layout import Layout, find_layout
from eigenline.sources.messy.numbers import DecimalEvidence, decimal_evidence_in, looks_numeric
from eigenline.sources.messy.rows import regular_cells
from eigenline.sources.messy.shape import Row
from eigenline.sources.source import HEAD_CELLS, HEAD_ROWS, Cells, ReadOptions, Source
from eigenline.words import quoted


class Grid(Source):
    """A source whose cells are all held in memory, as text."""

    _table: pa.Table
    _places: list[str]
    _notes: Sequence[str]

    def _hold(self, cells: Cells, layout: Layout, notes: Sequence[str] = ()) -> None:
        self.names, self.indexes, self.rows_estimate = layout.names, layout.unnamed, len(cells.table)
        self._table, self._notes = cells.table, [*notes, *cells.notes]
        self._places = [cells.place(row) for row in range(len(cells.table))]

    def head(self) -> Cells:
        """Return the first `HEAD_ROWS` rows."""
        return Cells(self._table.slice(0, HEAD_ROWS), self._places.__getitem__, len(self._table) <= HEAD_ROWS)

    def read(self, part: int, wanted: Sequence[int], plain: Sequence[int]) -> Iterator[Cells]:
        """Yield the whole table at once. It has one part."""
        yield Cells(self._table, self._places.__getitem__, True, self._notes)


class Sheet(Grid):
    """One sheet of an xlsx, xls or ods workbook."""

    def __init__(self, file: File, settings: Reading, earlier: ReadOptions) -> None:
        sheet = read_sheet(file, settings.sheet, earlier.get("sheet"))
        name, values = sheet.name, sheet.values
        self.location, self.where = file.location, f"{file.location}, sheet {quoted(name)}"
        self.facts, self.read_options = [f"sheet {name}"], {"sheet": name}
        texts = (
            [cell for cell in column if isinstance(cell, str) and looks_numeric(cell)]
            for column in zip(*values, strict=True)
        )
        marks = DecimalEvidence.total(decimal_evidence_in(pa.array(column)) for column in texts if column)
        self.settle_decimal(marks, settings.decimal, earlier, point_is_usual=not marks.may_group_thousands)
        rows = [(line, [_as_text(cell, self.decimal) for cell in row]) for line, row in enumerate(values, 1)]
        filled = [numbered for numbered in rows if any(numbered[1])]
        layout = find_layout(
            filled[: max(30, HEAD_CELLS // len(values[0]))] if filled else [], settings, self.where, "row"
        )
        self.facts += layout.notes
        self.read_options |= decided.spellings(layout.names, layout.header)
        data = [numbered for numbered in rows if numbered[0] >= layout.first_line]
        self._hold(regular_cells(data, layout, settings, self.where, last=True), layout, sheet.notes)


class Transposed(Grid):
    """A source whose samples are in columns. Its first column holds the measurements' names, if it is text."""

    def __init__(self, inner: Source, settings: Reading) -> None:
        self.location, self.where, self.decimal = inner.location, inner.where, inner.decimal
        self.facts, self.read_options = [*inner.facts, "transposed"], inner.read_options
        live = [position for position, name in enumerate(inner.names) if name]
        if any(map(pa.types.is_nested, inner.head().table.schema.types)):
            raise InputError(f"{self.where} has lists or records in its cells, so it cannot be transposed.")
        rows: list[Row] = [[inner.names[position]] for position in live]
        for cells in inner.read_all(live):
            for row, position in zip(rows, live, strict=True):
                row += pc.cast(cells.column(position), pa.string()).fill_null("").to_pylist()
            check_width(len(rows[0]), f"{self.where}, transposed,")
        numbered = [(position + 1, row) for position, row in zip(live, rows, strict=True)]
        named = live[0] in inner.indexes or not all(looks_numeric(cell) for cell in rows[0][1:] if cell)
        header = numbered.pop(0)[1] if named else ["id", *(f"row {n}" for n in range(1, len(rows[0])))]
        names = unique(
            [name or f"row {n}" for n, name in enumerate(header)], settings.duplicate_names == "number", self.where
        )
        layout = Layout(names, frozenset({0}), 1, [], True, len(names), [], "column")
        self._hold(evolve(regular_cells(numbered, layout, settings, self.where, last=False), last=True), layout)


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return cell if isinstance(cell, str) else str(cell)
