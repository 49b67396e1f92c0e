"""Which of a file's first rows names the columns."""

import re
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from eigenline.core import Array
from eigenline.errors import InputError, option
from eigenline.sources.messy.shape import Numbered, Row, Shape, is_comment


class _Merit(NamedTuple):
    """How much a row looks like the header, the weightiest sign first."""

    spans_the_table: bool
    is_no_remark: bool
    distinct_words: int
    blank_lines_above: int  # of equal rows, the one that starts the last paragraph
    place: int  # then the first row, or the last remark


def header_position(rows: list[Numbered], shape: Shape, asked: str, where: str) -> int | None:
    """Return the header's index among ``rows``, or None if there is none. ``asked`` is the value of --header."""
    if asked == "none":
        return None
    if asked != "auto":
        for at, (line, _) in enumerate(rows):
            if line == int(asked):
                return at
        raise InputError(f"{where}: line {asked} ({option('header')}) is empty or past the start of the table.")
    if not shape.numeric:
        return _header_of_words(rows, shape)

    best = _best_row_of_words(rows, shape)
    commented = best is not None and is_comment(rows[best][1])
    if best is not None and _merit(rows, shape, best).spans_the_table:
        is_prose = commented and len(rows[best][1]) > shape.width + 1
        if not is_prose:
            return best
    if _numbers_name_columns(shape, rows[shape.first_data][0], where):
        return shape.first_data
    return None if commented else best


def _header_of_words(rows: list[Numbered], shape: Shape) -> int:
    """Return the header's index in a table without numbers: the first row that spans it and is no title."""
    fullest = max(map(shape.filled, range(len(rows))))
    spanning = (at for at, (_, row) in enumerate(rows) if len(row) >= shape.width - 1 and not is_comment(row))
    return next((at for at in spanning if shape.filled(at) >= max(min(2, fullest), fullest / 2)), 0)


def two_levels(shape: Shape, at: int) -> tuple[Row, int, int] | None:
    """Return the joined names of a two-row header, its first row, and the row after it; else None.

    A header has two rows if the one above or below tells its repeated names apart.
    """
    if _is_unique(shape.rows[at]):
        return None
    for upper in (row for row in (at - 1, at) if 0 <= row < shape.first_data - 1):
        above, below = ([cell.strip() for cell in row] for row in shape.rows[upper : upper + 2])
        for column in range(1, len(above)):  # a merged cell is saved in its first column alone
            above[column] = above[column] or above[column - 1]
        names = [" ".join(filter(None, dict.fromkeys(pair))) for pair in zip_longest(above, below, fillvalue="")]
        if _is_unique(names) and not _is_unique(above) and "n" not in shape.kinds[upper + 1]:
            start = upper + 2
            if not names[0] and shape.kinds[start].strip() == "t":  # pandas puts the index's name on a line of its own
                names[0], start = shape.rows[start][0], start + 1
            return names, upper, start
    return None


def _is_unique(header: Row) -> bool:
    names = list(filter(None, map(str.strip, header)))
    return len(set(names)) == len(names)


def has_row_names(header: Row, data: list[Row], shape: Shape) -> bool:
    """Return whether the header is one field short because the first field names the rows, as R writes it.

    Data rows with a trailing delimiter, or with a field too many, do not count.
    """
    longer = [row for row in data if len(row) == len(header) + 1]
    if 2 * sum(bool(row[-1].strip()) for row in longer) <= len(data):
        return False
    if 0 in shape.textual:
        return True
    steps = np.diff([_number(row[0]) for row in longer])
    counts_rows = len(steps) > 0 and (steps == 1).all()
    counts_with_gaps = len(steps) > 4 and ((steps > 0) & (steps % 1 == 0)).all()
    return bool(counts_rows or counts_with_gaps)


def _merit(rows: list[Numbered], shape: Shape, at: int) -> _Merit:
    line, row = rows[at]
    remark = is_comment(row) and row[0].strip() != "#"
    return _Merit(
        spans_the_table=len(row) >= shape.width - 1 and not row[0].rstrip().endswith(":"),
        is_no_remark=not remark,
        distinct_words=min(shape.distinct_words(at), shape.width),
        blank_lines_above=line - at,
        place=at if remark else -at,
    )


def _best_row_of_words(rows: list[Numbered], shape: Shape) -> int | None:
    """Return the index of the row above the data that is most like a header, or None if none could be one."""
    merits = {at: _merit(rows, shape, at) for at in range(max(shape.first_data, 1)) if shape.could_be_header(at)}
    if not merits:
        return None
    best = max(merits, key=merits.__getitem__)
    # A row of units can hold more distinct words than the header above it.
    above = merits.get(best - 1)
    under_a_header = above and above.spans_the_table and above.is_no_remark
    if under_a_header and shape.is_units(best) and shape.filled(best - 1) >= shape.filled(best):
        return best - 1
    return best


def _numbers_name_columns(shape: Shape, line: int, where: str) -> bool:
    """Return whether the first row of numbers is a header: years, an axis such as wavelengths, or 1, 2, 3."""
    first, *rest = shape.rows[shape.first_data :]
    columns = [column for column in shape.numeric if column < len(first) and first[column].strip()]
    try:
        top = np.array([float(first[column].replace(",", ".")) for column in columns])
    except ValueError:
        return False
    body = np.array([[_number(row[column]) for column in columns] for row in rest if len(row) > columns[-1]])
    if len(set(top)) < max(len(top), 2) or not len(body):
        return False

    low, high = np.fmin.reduce(body), np.fmax.reduce(body)
    unlike_the_body = len(body) > 2 and ((top > 2 * high - low) | (top < 2 * low - high)).mean() > 0.7
    fractions = (body % 1 > 0).mean()
    body_could_be_years = not unlike_the_body and ((body >= 1700) & (body <= 2200)).all()
    steps, whole, ordered = np.diff(top), (top % 1 == 0).all(), _is_ordered(top)
    evenly_spaced = np.allclose(steps, steps[0], rtol=0.05)

    years = whole and top.min() >= 1800 and top.max() <= 2100 and not body_could_be_years
    if years and (ordered or unlike_the_body):
        return True
    round_steps = whole and fractions > (0.5 if evenly_spaced else 0.8)
    alone_in_order = len(top) > 8 and len(body) > 2 and not any(map(_is_ordered, body))
    axis = len(top) > 3 and (unlike_the_body or round_steps or alone_in_order)
    numbered = whole and top[0] in (0, 1) and (steps == 1).all()
    empty_corner = not first[0].strip() and all(row[0].strip() for row in rest)
    titled = 0 in shape.textual and _titles(first[0], [row[0] for row in rest])
    if ordered and (axis or empty_corner or (titled and len(top) > 3) or (numbered and fractions > 0.5)):
        return True
    if titled or (numbered and len(top) > 2 and (shape.textual or top[0] == 0 or len(top) > 4)):
        raise InputError(
            f"{where}, line {line}: the numbers {', '.join(first[c] for c in columns[:3])}, ... could be column names "
            f"or data. Use {option('header', line)} or {option('header', 'none')}."
        )
    return False


def _is_ordered(row: Array) -> bool:
    steps = np.diff(row)
    return bool((steps > 0).all() or (steps < 0).all())


def _titles(corner: str, names: list[str]) -> bool:
    """Return whether the row names follow a pattern, such as S01, S02, ..., which the cell above them breaks."""
    corner_stem, *stems = (re.split(r"[\d\s]", name.strip())[0] for name in (corner, *names))
    return len(set(names)) >= 5 and len(set(stems)) == 1 and (corner_stem != stems[0] or corner_stem == corner.strip())


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".")) if "n" not in cell.lower() else np.nan
    except ValueError:
        return np.nan
