"""Where the table is among a file's first rows: titles, the header, a row of units, and the data."""

import re
from collections import Counter
from collections.abc import Sequence

from attrs import frozen

from eigenline.errors import InputError, option
from eigenline.schemas.settings import Reading
from eigenline.sources.columns.names import check_width, unique
from eigenline.sources.messy.header import has_row_names, header_position, two_levels
from eigenline.sources.messy.shape import Numbered, Row, Shape, is_comment
from eigenline.words import count


@frozen
class Layout:
    """Where a file's table starts, and what its fields are called.

    One name for each field of a data row. A field with no name and no content has the name ``""``.
    """

    names: list[str]
    unnamed: frozenset[int]  # fields whose names were made up
    first_line: int  # of the data
    header: Row
    named_rows: bool  # whether the first field is text, so that it may start as a comment does
    needed: int  # fields, below which a row is short
    notes: list[str]
    word: str  # for a row of the file in messages: line, row or column


def find_layout(numbered: Sequence[Numbered], settings: Reading, where: str, word: str = "line") -> Layout:
    """Return the layout of a file from its first rows, each given with its line number."""
    rows = [(line, row) for line, row in numbered if any(map(str.strip, row))]
    if not rows:
        raise InputError(f"{where} is empty. It needs a header and rows of numbers.")
    check_width(max(len(row) for _, row in rows), where)
    shape = Shape([row for _, row in rows])
    at = header_position(rows, shape, settings.header, where)
    header = [] if at is None else list(rows[at][1])
    start = shape.first_data if at is None else at + 1
    above, notes = start - 1 if header else start, []
    if at is None:
        notes.append("no header, so the columns are numbered")
    elif is_comment(header) and header[0].strip() != "#":
        header[0] = header[0].lstrip("#/ ")
    elif header[0] == "#" and len(header) > shape.width:
        del header[0]
    if at is not None and shape.numeric and (levels := two_levels(shape, at)):
        header, above, start = levels
        notes.append("a header of two rows, joined")
    if above:
        notes.insert(0, f"{count(above, word)} above the table skipped")
    while at is not None and not settings.transpose and start < min(at + 3, len(rows) - 1):
        if not ((units := shape.is_units(start)) or shape.describes_columns(start)):
            break
        notes.append(f"{word} {rows[start][0]} taken for {'units' if units else 'a part of the header'}")
        start += 1
    if start >= len(rows):
        raise InputError(f"{where} has a header and no rows. It needs rows of numbers.")
    data = [row for _, row in rows[start:] if not is_comment(row) or len(row) == shape.width] or [rows[start][1]]
    original = list(header)
    if header and has_row_names(header, data, shape):
        header.insert(0, "")
        notes.append("the header is one field short, so the first field names the rows")
    names, unnamed = _names(header or [""] * shape.width, data, settings, where, headed=bool(header))
    needed = max(position for position, name in enumerate(names) if name) + 1
    fields = max(len(names), Counter(map(len, data)).most_common(1)[0][0])
    return Layout(
        names + [""] * (fields - len(names)), unnamed, rows[start][0], original, 0 in shape.textual, needed, notes, word
    )


def _names(
    header: Row, data: list[Row], settings: Reading, where: str, headed: bool
) -> tuple[list[str], frozenset[int]]:
    """Return a distinct name for each field, and the positions of any unnamed index column at the left."""
    names = unique(header, settings.duplicate_names == "number", where)
    taken, unnamed, leading = set(names), set(), True
    for position, name in enumerate(names):
        # Pandas' own name for such a column, saved again. Behind a newer index, the old one stays known by it.
        if re.fullmatch(r"Unnamed: \d+", name) and (leading or name != "Unnamed: 0"):
            name = names[position] = ""
        if not name and any(position < len(row) and row[position].strip() for row in data):
            is_index = leading and headed
            names[position] = "id" if is_index and "id" not in taken else f"column {position + 1}"
            while names[position] in taken:
                names[position] += "'"
            unnamed |= {position} if is_index else set()
        leading = leading and not names[position]
    if not any(names):
        raise InputError(f"{where} has no named column with anything in it. Give {option('header')} the header's line.")
    return names, frozenset(unnamed)
