"""Tables that are read whole, as text cells: workbook sheets, and any table turned on its side."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from attrs import evolve

from eigenline.errors import InputError
from eigenline.schemas.settings import Reading
from eigenline.sources.files import File, opened
from eigenline.sources.messy.layout import Layout, find_layout
from eigenline.sources.messy.numbers import Marks, looks_numeric, marks_in
from eigenline.sources.messy.rows import regular_cells
from eigenline.sources.messy.shape import Row
from eigenline.sources.names import check_width, folded, unique
from eigenline.sources.source import HEAD_ROWS, Cells, Settled, Source
from eigenline.words import listing, quoted, size

LARGEST_WORKBOOK = 1_000_000_000  # bytes, unpacked
MOST_SHEET_CELLS = 50_000_000


class Grid(Source):
    _table: pa.Table
    _places: list[str]
    _notes: Sequence[str]

    def _hold(self, cells: Cells, layout: Layout, word: str) -> None:
        self.names, self.indexes, self.rows_estimate = layout.names, layout.unnamed, len(cells.table)
        self._table, self._notes = cells.table, [note.replace("line", word) for note in cells.notes]
        self._places = [cells.place(row).replace("line", word) for row in range(len(cells.table))]

    def head(self) -> Cells:
        return Cells(self._table.slice(0, HEAD_ROWS), self._places.__getitem__, len(self._table) <= HEAD_ROWS)

    def read(self, part: int, wanted: Sequence[int], plain: Sequence[int]) -> Iterator[Cells]:
        yield Cells(self._table, self._places.__getitem__, True, self._notes)


class Sheet(Grid):
    """One sheet of an xlsx, xls or ods workbook."""

    def __init__(self, file: File, settings: Reading, earlier: Settled) -> None:
        name, values = _read_sheet(file, settings.sheet, earlier.get("sheet"))
        self.location, self.where = file.location, f"{file.location}, sheet {quoted(name)}"
        self.facts, self.settled = [f"sheet {name}"], {"sheet": name}
        texts = (
            [cell for cell in column if isinstance(cell, str) and looks_numeric(cell)]
            for column in zip(*values, strict=True)
        )
        marks = Marks.total(marks_in(pa.array(column)) for column in texts if column)
        self.settle_decimal(marks, settings.decimal, earlier, point_is_usual=not marks.may_group_thousands)
        rows = [(line, [_as_text(cell, self.decimal) for cell in row]) for line, row in enumerate(values, 1)]
        filled = [numbered for numbered in rows if any(numbered[1])]
        layout = find_layout(filled[:200], settings, self.where)
        self.facts += [note.replace("line", "row") for note in layout.notes]
        data = [numbered for numbered in rows if numbered[0] >= layout.first_line]
        self._hold(regular_cells(data, layout, settings, self.where, last=True), layout, "row")


class Transposed(Grid):
    """A source whose samples are in columns. Its first column holds the measurements' names, if it is text."""

    def __init__(self, inner: Source, settings: Reading) -> None:
        self.location, self.where, self.decimal = inner.location, inner.where, inner.decimal
        self.facts, self.settled = [*inner.facts, "transposed"], inner.settled
        live = [position for position, name in enumerate(inner.names) if name]
        rows: list[Row] = [[inner.names[position]] for position in live]
        for part in range(len(inner.first_rows)):
            for cells in inner.read(part, live, ()):
                for row, position in zip(rows, live, strict=True):
                    row += pc.cast(cells.column(position), pa.string()).fill_null("").to_pylist()
                check_width(len(rows[0]), f"{self.where}, transposed,")
        numbered = [(position + 1, row) for position, row in zip(live, rows, strict=True)]
        named = live[0] in inner.indexes or not all(looks_numeric(cell) for cell in rows[0][1:] if cell)
        header = numbered.pop(0)[1] if named else ["id", *(f"row {n}" for n in range(1, len(rows[0])))]
        names = unique(
            [name or f"row {n}" for n, name in enumerate(header)], settings.duplicate_names == "number", self.where
        )
        layout = Layout(names, frozenset({0}), 1, [], True, len(names), [])
        self._hold(
            evolve(regular_cells(numbered, layout, settings, self.where, last=False), last=True), layout, "column"
        )


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return cell if isinstance(cell, str) else str(cell)


def _read_sheet(file: File, asked: str, earlier: str | None) -> tuple[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with opened(file.location) as stream:
        content = io.BytesIO(stream.read(LARGEST_WORKBOOK + 1 if file.size <= LARGEST_WORKBOOK else 0))
        _check_size(content, file)
    try:
        book = CalamineWorkbook.from_filelike(content)
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in sheets]
        if asked:
            wanted = [name for name in names if folded(name) == folded(asked)]
            wanted = wanted or [name for number, name in enumerate(names, 1) if str(number) == asked]
            if not wanted:
                raise InputError(
                    f"{file.location} has no sheet {quoted(asked)} (--sheet). It has {listing(map(quoted, names))}."
                )
        else:
            wanted = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        contents = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in wanted
        }
    except InputError:
        raise
    except BaseException as error:
        # The library reports some damage as a Rust panic, which is no Exception.
        if not isinstance(error, CalamineError | OSError | ValueError) and type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"{file.location} cannot be read as a workbook ({error}). Save it again as xlsx, with no password."
        ) from error
    tables = [name for name, values in contents.items() if _holds_data(values)]
    if len(tables) > 1 and earlier not in tables:
        raise InputError(
            f"{file.location} has data on the sheets {listing(map(quoted, tables))}. Pass --sheet with one."
        )
    chosen = (
        earlier
        if earlier in tables
        else tables[0]
        if tables
        else max(contents, key=lambda name: len(contents[name]), default="")
    )
    return chosen, contents.get(chosen, [])


def _holds_data(values: list[list[Any]]) -> bool:
    """Two rows with two numbers each, which a sheet of notes does not have."""
    return sum(sum(looks_numeric(str(cell)) for cell in row[:300] if cell != "") > 1 for row in values[:200]) > 1


def _check_size(content: io.BytesIO, file: File) -> None:
    """Refuse from the archive's directory and each sheet's stated range, before anything is unpacked."""
    unpacked, cells = max(file.size, content.getbuffer().nbytes), 0
    if content.getbuffer()[:2] == b"PK":
        with zipfile.ZipFile(content) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            for name in (name for name in archive.namelist() if re.match(r"xl/worksheets/[^/]+\.xml", name)):
                try:
                    with archive.open(name) as sheet:
                        corner = re.search(rb'<dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,9})"', sheet.read(4096))
                except (NotImplementedError, RuntimeError, ValueError) as error:
                    raise zipfile.BadZipFile(error) from error
                if corner:
                    columns = sum((letter - 64) * 26**power for power, letter in enumerate(corner[1][::-1]))
                    cells = max(cells, columns * int(corner[2]))
    content.seek(0)
    if unpacked > LARGEST_WORKBOOK:
        raise InputError(
            f"{file.location} unpacks to {size(unpacked)}, past the limit of {size(LARGEST_WORKBOOK)} for a workbook. "
            "Save the table as CSV or Parquet."
        )
    if cells > MOST_SHEET_CELLS:
        raise InputError(
            f"{file.location} has a sheet that spans {cells:,} cells, past the limit of {MOST_SHEET_CELLS:,}. "
            "Delete stray cells far from the table, or save it as CSV."
        )
