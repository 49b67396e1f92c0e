"""The rows of a hand-made table that are no data: blank ones, comments, repeated headers and footnotes."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenline.errors import InputError, option
from eigenline.schemas.settings import Reading
from eigenline.sources.messy.layout import Layout
from eigenline.sources.messy.numbers import looks_like_amount, looks_numeric
from eigenline.sources.messy.shape import Numbered, Row, is_comment
from eigenline.sources.messy.totals import summary_label
from eigenline.sources.source import Cells, is_text, places, strings_table
from eigenline.words import count, quoted

_PROSE = re.compile(
    r"[*†©(]|.*[^\W\d]:(\s|$)|(\S+\s+){4}\S"
    r"|(sources?|notes?|generated|exported|end of|page \d+|confidential|출처|자료)\b",
    re.I,
)


def regular_cells(numbered: Sequence[Numbered], layout: Layout, settings: Reading, where: str, last: bool) -> Cells:
    """Return the data rows as a table with the layout's fields. Raises InputError for a row that does not fit."""
    filled = [(line, row) for line, row in numbered if any(map(str.strip, row))]
    rows = [(line, row) for line, row in filled if not _is_aside(row, layout)]
    asides = len(filled) - len(rows)
    notes = [f"{count(asides, layout.word)} of comments or repeated headers skipped"] if asides else []
    if empty := sum(
        len(row) > 1 and not any(map(str.strip, row)) and line < filled[-1][0] for line, row in numbered if filled
    ):
        notes.append(f"{count(empty, 'row')} with every cell empty skipped")
    for _ in range(_footnotes(rows) if last else 0):
        notes.append(f"{layout.word} {rows.pop()[0]} taken for a footnote")
    width = len(layout.names)
    spare = [position for position, name in enumerate(layout.names) if not name]
    kept, short = [], 0
    for line, row in rows:
        if spare or len(row) > width:
            for position in (*spare, *range(width, len(row))):
                if position < len(row) and row[position].strip():
                    raise InputError(
                        f"{where}, {layout.word} {line}: field {position + 1} holds {quoted(row[position])}, "
                        "and the header has no column for it. Remove it, name its column, "
                        "or quote a value that holds the delimiter."
                    )
        if len(row) < layout.needed and not (last and line == rows[-1][0] and summary_label(row)):
            if settings.short_rows == "refuse":
                cause = "the file may be cut off" if last and line == rows[-1][0] else "its values may be misplaced"
                raise InputError(
                    f"{where}, {layout.word} {line} has {count(len(row), 'field')} where {layout.needed} are "
                    f"expected, so {cause}. Mend it, or use {option('short_rows', 'drop')} or "
                    f"{option('short_rows', 'fill')}."
                )
            short += 1
            if settings.short_rows == "drop":
                continue
        kept.append((line, row if len(row) == width else (row + [""] * width)[:width]))
    if short:
        notes.append(f"{count(short, 'short line')} {'dropped' if settings.short_rows == 'drop' else 'filled'}")
    table = strings_table([row for _, row in kept], width)
    return Cells(table, places(layout.word, [line for line, _ in kept]), last, notes)


def is_regular(table: pa.Table, layout: Layout, last: bool) -> bool:
    """Return whether a table from the CSV parser surely has none of the rows that `regular_cells` deals with."""
    if any(table.column(position).null_count < len(table) for position, name in enumerate(layout.names) if not name):
        return False
    numeric = [column for column in table.columns[:50] if not is_text(column.type)]
    if not numeric and any(
        pc.any(pc.equal(column, name)).as_py() for column, name in zip(table.columns[:2], layout.header, strict=False)
    ):
        return False  # the header may be repeated
    if not numeric and (last or pc.any(pc.starts_with(table.column(0), "#")).as_py()):
        return False  # a footnote or a comment may hold the delimiter
    witnesses = numeric or table.columns[1:50]
    without_value = np.ones(len(table), bool)
    for column in witnesses:
        without_value &= column.is_null().to_numpy(zero_copy_only=False) if column.null_count else False
        if not without_value.any():
            return True
    return False


def _is_aside(row: Row, layout: Layout) -> bool:
    if row[1:] == layout.header[1:] and (is_comment(row) or row[:1] == layout.header[:1]) and len(row) > 1:
        return not all(map(looks_numeric, filter(None, row)))
    if not is_comment(row) or len(row) < layout.needed:
        return is_comment(row)
    # "#12" or "#ff0000" with a whole row beside it is a value.
    is_filled = 2 * sum(bool(cell.strip()) for cell in row) > layout.needed and " " not in row[0].strip()
    return not (is_filled or (layout.named_rows and any(map(looks_numeric, row[1:]))))


def _footnotes(rows: Sequence[Numbered]) -> int:
    """Return how many rows at the foot are notes: words alone, after a gap or from a line that reads as a note."""
    found = 0
    for at in reversed(range(len(rows))):
        line, row = rows[at]
        cells = [cell.strip() for cell in row if cell.strip()]
        if len(cells) > max(2, len(row) // 3) or any(map(looks_like_amount, cells)) or _is_like_the_rest(cells, rows):
            break
        if (at and line > rows[at - 1][0] + 1) or _PROSE.match(cells[0]) or summary_label(cells):
            found = len(rows) - at
    return found


def _is_like_the_rest(cells: Row, rows: Sequence[Numbered]) -> bool:
    """Return whether a last row is data because the table is all words, and it is as full as the first."""
    first = [cell for cell in rows[0][1] if cell.strip()]
    return len(cells) >= len(first) and not any(map(looks_like_amount, first))
