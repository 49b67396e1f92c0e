"""Where the table is among a file's first rows: titles, the header, a row of units, and the data."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from attrs import frozen

from eigenline.errors import InputError
from eigenline.reading.names import check_width, unique
from eigenline.reading.numbers import is_missing, looks_numeric
from eigenline.schemas.settings import Reading
from eigenline.words import count

Row = list[str]
Numbered = tuple[int, Row]  # the line on which a row starts, and its fields

_PROBED_COLUMNS = 300
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°℃µμ²³/$€].*|units?:?|단위|[kmcnMG]?(m|g|l|L|s|W|V|A|Hz|Pa|J|N|Wh|bar|cal)"
    r"|sec|min|h|hr|rpm|ppm|ppb|psi|deg ?[CF]?|[CFK]|pts?|points|USD|EUR|KRW|years?|days?|count|-"
)


@frozen
class Layout:
    """One name for each field of a data row. A field with no name and no content has the name ``""``."""

    names: list[str]
    unnamed: frozenset[int]  # fields whose names were made up
    first_line: int  # of the data
    header: Row
    named_rows: bool  # whether the first field is text, so that it may start as a comment does
    needed: int  # fields, below which a row is short
    notes: list[str]


def is_comment(row: Row) -> bool:
    first = row[0].lstrip() if row else ""
    return first.startswith(("#", "//")) and not is_missing(first)


def find_layout(numbered: Sequence[Numbered], settings: Reading, where: str) -> Layout:
    rows = [(line, row) for line, row in numbered if any(map(str.strip, row))]
    if not rows:
        raise InputError(f"{where} is empty. It needs a header and rows of numbers.")
    check_width(max(len(row) for _, row in rows), where)
    shape = _Shape([row for _, row in rows])
    at = _header_position(rows, shape, settings, where)
    header = [] if at is None else list(rows[at][1])
    start = shape.first_data if at is None else at + 1
    notes = [f"{count(above, 'line')} above the table skipped"] if (above := start - bool(header)) else []
    if at is None:
        notes.append("no header, so the columns are numbered")
    elif is_comment(header) and header[0].strip() != "#":
        header[0] = header[0].lstrip("#/ ")
    elif header[0] == "#" and len(header) > shape.width:
        del header[0]
    while at is not None and not settings.transpose and start < min(at + 3, len(rows) - 1) and shape.is_units(start):
        notes.append(f"line {rows[start][0]} taken for units")
        start += 1
    if start >= len(rows):
        raise InputError(f"{where} has a header and no rows. It needs rows of numbers.")
    data = [row for _, row in rows[start:] if not is_comment(row) or len(row) == shape.width] or [rows[start][1]]
    original = list(header)
    if header and _has_row_names(header, data, shape):
        header.insert(0, "")
        notes.append("the header is one field short, so the first field names the rows")
    names, unnamed = _names(header or [""] * shape.width, data, settings, where, headed=bool(header))
    needed = max(position for position, name in enumerate(names) if name) + 1
    fields = max(len(names), Counter(map(len, data)).most_common(1)[0][0])
    return Layout(
        names + [""] * (fields - len(names)), unnamed, rows[start][0], original, 0 in shape.textual, needed, notes
    )


class _Shape:
    """Which cells of the first rows are numbers (n), other text (t), missing (m) or empty ( )."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self.kinds = ["".join(map(_kind, row[:_PROBED_COLUMNS])) for row in rows]
        data = [at for at, kinds in enumerate(self.kinds) if "n" in kinds and not _is_remark(rows[at], kinds)]
        data = data or list(range(len(rows)))
        self.width = max(Counter(len(rows[at]) for at in data).items(), key=lambda found: (found[1], found[0]))[0]
        usual = [self.kinds[at] for at in data if len(rows[at]) == self.width]
        columns = ["".join(column) for column in zip(*usual, strict=True)]
        self.numeric = [at for at, column in enumerate(columns) if column.count("n") >= max(column.count("t"), 1)]
        self.textual = [at for at, column in enumerate(columns) if column.count("t") > column.count("n")]
        self.first_data = next((at for at in data if self._is_data(at)), data[0] if self.numeric else 0)

    def among_numeric(self, at: int) -> str:
        kinds = self.kinds[at].ljust(min(self.width, _PROBED_COLUMNS))
        return "".join(kinds[column] for column in self.numeric)

    def _is_data(self, at: int) -> bool:
        kinds = self.among_numeric(at)
        return bool(kinds) and "t" not in kinds and kinds.count("n") + kinds.count("m") > 0.55 * len(kinds)

    def could_be_header(self, at: int) -> bool:
        kinds = self.kinds[at]
        wordy = "t" in self.among_numeric(at) or kinds.count("t") > len(self.textual)
        return wordy and len(kinds) - kinds.count(" ") > 0.55 * len(self.numeric)

    def is_units(self, at: int) -> bool:
        kinds, row = self.among_numeric(at), self.rows[at]
        if {cell.strip() for cell in row} <= {"", "-"} and self.textual:  # no units, and no name either
            return True
        if "t" not in kinds or "n" in self.kinds[at] or is_comment(row):
            return False
        cells = [row[column].strip() for column, kind in zip(self.numeric, kinds, strict=True) if kind == "t"]
        known = sum(bool(_UNIT.fullmatch(cell)) for cell in cells)
        nameless = all(not row[c].strip() or _UNIT.fullmatch(row[c].strip()) for c in self.textual if c < len(row))
        return 2 * known >= len(cells) or (nameless and len(set(cells)) > 1)


def _kind(cell: str) -> str:
    return " " if not cell.strip() else "m" if is_missing(cell) else "n" if looks_numeric(cell) else "t"


def _is_remark(row: Row, kinds: str) -> bool:
    return is_comment(row) and 2 * kinds.count("n") < len(kinds) - 1


def _header_position(rows: list[Numbered], shape: _Shape, settings: Reading, where: str) -> int | None:
    if settings.header == "none":
        return None
    if settings.header != "auto":
        for at, (line, _) in enumerate(rows):
            if line == int(settings.header):
                return at
        raise InputError(f"{where}: line {settings.header} (--header) is empty or past the start of the table.")
    if not shape.numeric:
        return next(at for at, (_, row) in enumerate(rows) if len(row) == shape.width)

    def merit(at: int) -> tuple[bool, bool, int, int, int]:
        row = rows[at][1]
        words = {cell for cell in map(str.strip, row[:_PROBED_COLUMNS]) if cell and not looks_numeric(cell)}
        whole = len(row) >= shape.width - 1 and not row[0].rstrip().endswith(":")
        remark = is_comment(row) and row[0].strip() != "#"
        blank_lines_above = rows[at][0] - at  # of equal rows, the one that starts the last paragraph
        return whole, not remark, min(len(words), shape.width), blank_lines_above, at if remark else -at

    candidates = [at for at in range(max(shape.first_data, 1)) if shape.could_be_header(at)]
    best = max(candidates, key=merit, default=None)
    if best is not None and best - 1 in candidates and shape.is_units(best) and merit(best - 1)[:2] == (True, True):
        filled = [len(kinds) - kinds.count(" ") for kinds in shape.kinds[best - 1 : best + 1]]
        best -= filled[0] >= filled[1]
    if best is not None and merit(best)[0] and not (is_comment(rows[best][1]) and len(rows[best][1]) > shape.width + 1):
        return best
    if _numbers_name_columns(shape, rows[shape.first_data][0], where):
        return shape.first_data
    return best if best is not None and not is_comment(rows[best][1]) else None


def _numbers_name_columns(shape: _Shape, line: int, where: str) -> bool:
    """Whether the first row of numbers is a header of years, wavelengths or column numbers."""
    first, *rest = shape.rows[shape.first_data :]
    columns = [column for column in shape.numeric if column < len(first) and first[column].strip()]
    try:
        top = np.array([float(first[column].replace(",", ".")) for column in columns])
    except ValueError:
        return False
    body = np.array([[_number(row[column]) for column in columns] for row in rest if len(row) > columns[-1]])
    steps = np.diff(top)
    if len(top) < 2 or not len(body) or not ((steps > 0).all() or (steps < 0).all()):
        return False
    low, high = np.fmin.reduce(body), np.fmax.reduce(body)
    apart = ((top > 2 * high - low) | (top < 2 * low - high)).mean() > 0.7 and len(body) > 2
    whole, even = (top % 1 == 0).all(), np.allclose(steps, steps[0], rtol=0.05)
    years = whole and top.min() >= 1800 and top.max() <= 2100 and (apart or not ((body >= 1700) & (body <= 2200)).all())
    numbered = whole and top[0] in (0, 1) and (steps == 1).all()
    fractions = bool((body % 1 > 0).mean() > 0.5)
    no_corner = not first[0].strip() and all(row[0].strip() for row in rest)
    if years or no_corner or (numbered and fractions) or (len(top) > 3 and (apart or (even and whole and fractions))):
        return True
    if numbered and len(top) > 2 and (shape.textual or top[0] == 0 or len(top) > 4):
        raise InputError(
            f"{where}, line {line}: the numbers {', '.join(first[c] for c in columns[:3])}, ... could be column names "
            f"or data. Pass --header {line} or --header none."
        )
    return False


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".")) if "n" not in cell.lower() else np.nan
    except ValueError:
        return np.nan


def _has_row_names(header: Row, data: list[Row], shape: _Shape) -> bool:
    """Tell a header one field short, as R writes it, from data rows with a trailing delimiter or a field too many."""
    longer = [row for row in data if len(row) == len(header) + 1]
    if 2 * sum(bool(row[-1].strip()) for row in longer) <= len(data):
        return False
    if 0 in shape.textual:
        return True
    steps = np.diff([_number(row[0]) for row in longer])
    return bool(len(steps) and ((steps == 1).all() or (len(steps) > 4 and ((steps > 0) & (steps % 1 == 0)).all())))


def _names(
    header: Row, data: list[Row], settings: Reading, where: str, headed: bool
) -> tuple[list[str], frozenset[int]]:
    names = unique(header, settings.duplicate_names == "number", where)
    taken, unnamed, leading = set(names), set(), True
    for position, name in enumerate(names):
        if re.fullmatch(r"Unnamed: \d+", name):  # pandas' own name for such a column, saved again
            name = names[position] = ""
        if not name and any(position < len(row) and row[position].strip() for row in data):
            is_index = leading and headed
            names[position] = "id" if is_index and "id" not in taken else f"column {position + 1}"
            while names[position] in taken:
                names[position] += "'"
            unnamed |= {position} if is_index else set()
        leading = leading and not names[position]
    if not any(names):
        raise InputError(f"{where} has no named column with anything in it. Pass --header with the header's line.")
    return names, frozenset(unnamed)
