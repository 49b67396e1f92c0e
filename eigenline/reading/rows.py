"""The rows of a hand-made table that are no data: blank ones, comments, repeated headers, footnotes and totals."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenline.core import Array, Mask
from eigenline.errors import InputError
from eigenline.reading.layout import Layout
from eigenline.reading.numbers import looks_numeric
from eigenline.reading.shape import Numbered, Row, is_comment
from eigenline.reading.source import Cells, is_text, places, strings_table
from eigenline.schemas.settings import Reading
from eigenline.words import count, quoted

_PROSE = re.compile(
    r"[*†©(]|.*[^\W\d]:(\s|$)|(sources?|notes?|generated|exported|end of|출처|자료)\b|(\S+\s+){4}\S", re.I
)
_SUMMARY = re.compile(
    r"((grand|overall) )?(totals?|sum|summe|gesamt|gesamtsumme|somme|totale|totaal|average|avg|mean|"
    r"합 ?계|총 ?계|총합|계|평균|合計|合计|总计)"
    r"( ?\(.*\))?:?",
    re.IGNORECASE,
)
_OTHER_STATISTIC = re.compile(
    r"(s\.?d\.?|std\.? ?(dev)?\.?|stdev|median|min(imum)?|max(imum)?|count|표준편차):?", re.IGNORECASE
)
MOST_SUMMARY_ROWS = 8


def regular_cells(numbered: Sequence[Numbered], layout: Layout, settings: Reading, where: str, last: bool) -> Cells:
    """Rows of any shape as a table with the layout's fields. A row that does not fit is an error."""
    filled = [(line, row) for line, row in numbered if any(map(str.strip, row))]
    rows = [(line, row) for line, row in filled if not _is_aside(row, layout)]
    asides = len(filled) - len(rows)
    notes = [f"{count(asides, 'line')} of comments or repeated headers skipped"] if asides else []
    if empty := sum(
        len(row) > 1 and not any(map(str.strip, row)) and line < filled[-1][0] for line, row in numbered if filled
    ):
        notes.append(f"{count(empty, 'row')} with every cell empty skipped")
    while last and rows and _is_footnote(rows[-1][1], len(rows) > 1 and rows[-1][0] > rows[-2][0] + 1):
        notes.append(f"line {rows.pop()[0]} taken for a footnote")
    width = len(layout.names)
    spare = [position for position, name in enumerate(layout.names) if not name]
    kept, short = [], 0
    for line, row in rows:
        if spare or len(row) > width:
            for position in (*spare, *range(width, len(row))):
                if position < len(row) and row[position].strip():
                    raise InputError(
                        f"{where}, line {line}: field {position + 1} holds {quoted(row[position])}, and the header "
                        "has no column for it. Remove it, name its column, or quote a value that holds the delimiter."
                    )
        if len(row) < layout.needed and not (last and line == rows[-1][0] and summary_label(row)):
            if settings.short_rows == "refuse":
                cause = "the file may be cut off" if last and line == rows[-1][0] else "its values may be misplaced"
                raise InputError(
                    f"{where}, line {line} has {count(len(row), 'field')} where {layout.needed} are expected, so "
                    f"{cause}. Mend it, or pass --short-rows drop or --short-rows fill."
                )
            short += 1
            if settings.short_rows == "drop":
                continue
        kept.append((line, row if len(row) == width else (row + [""] * width)[:width]))
    if short:
        notes.append(f"{count(short, 'short line')} {'dropped' if settings.short_rows == 'drop' else 'filled'}")
    table = strings_table([row for _, row in kept], width)
    return Cells(table, places("line", [line for line, _ in kept]), last, notes)


def is_regular(table: pa.Table, layout: Layout, last: bool) -> bool:
    """Whether a table that the CSV parser accepted surely has none of the rows that `regular_cells` deals with."""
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
    if is_comment(row):  # "#12" with numbers beside it is an id
        return not (layout.named_rows and len(row) >= layout.needed and any(map(looks_numeric, row[1:])))
    return row == layout.header and not all(map(looks_numeric, filter(None, row)))


def _is_footnote(row: Row, after_blank: bool) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    wordy = len(cells) <= max(2, len(row) // 3) and not any(map(looks_numeric, cells))
    return wordy and (after_blank or bool(_PROSE.match(cells[0]) or summary_label(cells)))


def summary_label(row: Sequence[object]) -> str:
    """The cell that calls a row a total or an average, if its first text does."""
    first = next((cell.strip() for cell in row if isinstance(cell, str) and cell.strip()), "")
    return first if _SUMMARY.fullmatch(first) or _OTHER_STATISTIC.fullmatch(first) else ""


@np.errstate(invalid="ignore")  # an infinite cell is reported by itself
def summary_rows(cells: Cells, values: Array, sums: Array, counts: Array, settings: Reading, where: str) -> int:
    """How many rows at the foot are totals or averages. ``sums`` and ``counts`` cover every row of the file."""
    if settings.totals_row != "auto":
        return int(settings.totals_row == "drop")
    foot = [list(row.values()) for row in cells.table.slice(max(len(values) - MOST_SUMMARY_ROWS, 0)).to_pylist()]
    labels = list(
        takewhile(lambda label: label and _occurrences(cells, label) == 1, map(summary_label, reversed(foot)))
    )
    tail = values[-(len(labels) or 1) :]
    present = ~np.isnan(tail)
    total, rows = sums - np.nansum(tail, 0), counts - present.sum(0)
    if not labels:
        adds_up = _agree(tail[0], total, 1e-6) & (total != 0)
        has_name = any(isinstance(cell, str) and cell.strip() and not looks_numeric(cell) for cell in foot[-1])
        enough_rows = rows.max() >= (10 if has_name else 4)
        return int(enough_rows and adds_up.sum() >= 2 and adds_up[present[0]].all())
    agreeing = _agree(tail, total, 5e-3) | _agree(tail, total / np.maximum(rows, 1), 5e-3)
    checkable = [bool(_SUMMARY.fullmatch(label)) for label in reversed(labels)]
    if not any(checkable):  # Max may be a person
        return 0
    if (2 * agreeing.sum(1) >= present.sum(1))[checkable].all():
        return len(labels)
    raise InputError(
        f"{where}, {cells.place(len(values) - 1)} is called {quoted(labels[0])}, but its numbers are not the sums or "
        "means of the rows above. Pass --totals-row drop or --totals-row keep."
    )


def inner_totals(names: pa.Array, values: Array) -> Mask:
    """The rows that are called a subtotal, or called a total and have nearly every column's largest value."""
    rows = np.zeros(len(names), bool)
    called = pc.match_substring_regex(names, r"(?i)^\s*((sub-? ?|grand )?totals?|합계|총계|소계):?\s*$")
    for row in np.flatnonzero(called.fill_null(False).to_numpy(zero_copy_only=False))[:100]:
        largest = (np.abs(values[row]) >= np.fmax.reduce(np.abs(values))).mean()
        rows[row] = largest >= 0.8 or bool(re.match("sub|소", names[row].as_py().strip(), re.IGNORECASE))
    return rows


def _occurrences(cells: Cells, label: str) -> int:
    """A word that other rows have too, such as the rating Average, is a value and no heading."""
    texts = (column for column in cells.table.columns[:50] if is_text(column.type))
    return sum(pc.sum(pc.equal(pc.utf8_trim_whitespace(column), label)).as_py() or 0 for column in texts)


def _agree(found: Array, expected: Array, tolerance: float) -> np.ndarray:
    return np.abs(found - expected) <= tolerance * np.abs(expected)
