"""The cells of one sheet of an xlsx, xls or ods workbook, as a person sees them."""

import io
import re
import zipfile
import zlib
from itertools import islice
from typing import Any
from xml.etree import ElementTree

from attrs import frozen

from eigenline.errors import InputError, option
from eigenline.sources.columns.names import folded
from eigenline.sources.files.opening import File, opened
from eigenline.sources.messy.numbers import looks_numeric
from eigenline.words import count, listing, quoted, size

LARGEST_WORKBOOK = 1_000_000_000  # bytes, unpacked
MOST_SHEET_CELLS = 50_000_000
_FORMULA = re.compile(rb'<c r="(\w+)"([^<>]*)><f\b(?:[^<>]*/>|[^<]*</f>)(?:<v>([^<]*))?')


@frozen
class Contents:
    """One sheet's name, its cells row by row, and remarks on how it was read."""

    name: str
    values: list[list[Any]]  # a cell that is merged over several rows stands in each
    notes: list[str]


def read_sheet(file: File, asked: str, earlier: str | None) -> Contents:
    """Return the sheet that is ``asked`` for, or else the one with data, or else that of an ``earlier`` file."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with opened(file.location) as stream:
        content = io.BytesIO(stream.read(LARGEST_WORKBOOK + 1 if file.size <= LARGEST_WORKBOOK else 0))
        _check_size(content, file)
    try:
        book = CalamineWorkbook.from_filelike(content)
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in sheets]
        wanted = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        if asked:
            wanted = [name for name in names if folded(name) == folded(asked)]
            wanted = wanted or [name for number, name in enumerate(names, 1) if str(number) == asked]
        if not wanted:
            raise InputError(
                f"{file.location} has no sheet {quoted(asked)} ({option('sheet')}). It has "
                f"{listing(map(quoted, names))}."
            )
        contents = {name: _values(book, name) for name in wanted}
        tables = [name for name, values in contents.items() if _holds_data(values)]
        if len(tables) > 1 and earlier not in tables:
            raise InputError(
                f"{file.location} has data on the sheets {listing(map(quoted, tables))}. Give {option('sheet')} one."
            )
        chosen = max(contents, key=lambda name: (name in tables, name == earlier, len(contents[name])))
        return Contents(chosen, contents[chosen], _inspect(content, chosen, file))
    except InputError:
        raise
    except BaseException as error:
        damage = (CalamineError, OSError, ValueError, KeyError, ElementTree.ParseError, zipfile.BadZipFile, zlib.error)
        # The library reports some damage as a Rust panic, which is no Exception.
        if not isinstance(error, damage) and type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"{file.location} cannot be read as a workbook ({error}). Save it again as xlsx, with no password."
        ) from error


def _values(book: Any, name: str) -> list[list[Any]]:
    """Return a sheet's cells row by row, with a cell that is merged over several rows repeated in each."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges or []
    except MergedCellsNotSupported:  # ods
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    values: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in merged:
        for row in values[top + 1 : bottom + 1]:
            row[left : left + 1] = values[top][left : left + 1]
    return values


def _holds_data(values: list[list[Any]]) -> bool:
    """Return whether a sheet has two rows with two numbers each, which a sheet of notes does not."""
    numeric = (row for row in values if sum(looks_numeric(str(cell)) for cell in row if cell != "") > 1)
    return len(list(islice(numeric, 2))) == 2


def _inspect(content: io.BytesIO, name: str, file: File) -> list[str]:
    """Return a note on an xlsx sheet's hidden rows, if any. Raises InputError for formulas with no stored result."""
    if content.getbuffer()[:2] != b"PK" or "xl/workbook.xml" not in (archive := zipfile.ZipFile(content)).namelist():
        return []
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    entries = [sheet.attrib for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == name]
    link = {value for attributes in entries for key, value in attributes.items() if key.endswith("}id")}
    targets = (relation.get("Target", "") for relation in links if relation.get("Id") in link)
    xml = b"".join(archive.read(path[1:] if path.startswith("/") else f"xl/{path}") for path in targets)
    formulas = _FORMULA.findall(xml) if b"<f" in xml else []
    stale = [cell for cell, attributes, value in formulas if not value and b't="str"' not in attributes]
    if book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None and all(value == b"0" for *_, value in formulas):
        stale = [cell for cell, *_ in formulas]  # XlsxWriter stores 0 for every result
    if stale:
        raise InputError(
            f"{file.location}, sheet {quoted(name)} has {count(len(stale), 'formula')} with no stored result, first in "
            f"cell {stale[0].decode()}. Open it in a spreadsheet program, recalculate, and save it."
        )
    hidden = len(re.findall(rb'<row [^<>]*hidden="(?:1|true)"', xml))
    return [f"{count(hidden, 'hidden row')} read like the others"] if hidden else []


def _check_size(content: io.BytesIO, file: File) -> None:
    """Refuse a workbook that is too large, by its directory and its sheets' stated ranges, before unpacking it."""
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
