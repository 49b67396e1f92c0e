"""Splitting lines into fields, and finding what separates them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from eigenline.errors import InputError
from eigenline.sources.files.text import LONGEST_LINE
from eigenline.sources.messy.numbers import digits_if_number, looks_numeric
from eigenline.sources.messy.shape import Numbered, Row

DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "aligned": "\t", "space": " "}
RUNS = {"aligned": r"[ \t]*\t[ \t]*| {2,}", "space": r"[ \t]+"}

csv.field_size_limit(LONGEST_LINE)


def split(text: str, delimiter: str, first_line: int, where: str) -> Iterator[Numbered]:
    """Yield each row as (the line on which it starts, its fields). Raises InputError for a quote left open."""
    reader, line = _reader(text, delimiter), first_line
    try:
        for row in reader:
            if reader.line_num - (line - first_line) > 1 and _swallows_lines(row, delimiter):
                raise csv.Error("a quote is opened and not closed")
            yield line, row
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"{where}, line {line}: {error}. Check the quotes on that line.") from error


def single_gaps(text: str, delimiter: str) -> str:
    """Return text that is aligned by blanks with each run of them, outside quotes, made one delimiter."""
    trimmed = re.sub(r"(?m)^[ \t]+|[ \t]+$", "", text)
    if '"' not in text:
        return re.sub(RUNS[delimiter], DELIMITERS[delimiter], trimmed)
    return re.sub(f'("[^"\n]*")|{RUNS[delimiter]}', lambda found: found[1] or DELIMITERS[delimiter], trimmed)


def _reader(text: str, delimiter: str) -> Any:
    lines = io.StringIO(single_gaps(text, delimiter) if delimiter in RUNS else text)
    return csv.reader(lines, delimiter=DELIMITERS[delimiter], skipinitialspace=delimiter != "space")


def _swallows_lines(row: Row, delimiter: str) -> bool:
    """Return whether a field with line breaks is really rows of numbers behind a stray quote."""
    for field in row:
        for line in field.split("\n")[1:]:
            pieces = line.split(DELIMITERS[delimiter])
            if len(pieces) > 1 and 2 * sum(map(looks_numeric, pieces)) >= len(pieces):
                return True
    return False


def best_delimiter(start: str) -> str:
    """Return the name of the delimiter that gives rows of one width with the most digits in numeric cells.

    A general sniffer takes the commas of 3,5 or of "Korea,South" for delimiters; a numeric table says better.
    """
    lines = [found[0][:1000] for found in islice(re.finditer(r"(?m)^(?!#).*\S.*", start), 80)] or [start[:1000]]
    merits: dict[str, tuple[bool, int, float]] = {}
    for name in (name for name, mark in DELIMITERS.items() if name in RUNS or mark in start):
        try:
            rows = [row for row in _reader("\n".join(lines), name) if row]
        except csv.Error:
            continue
        numeric = [row for row in rows if any(map(looks_numeric, row))] or rows
        widths = Counter(min(len(row), 100) for row in numeric).most_common(1)
        if widths and widths[0][0] > 1:
            even = [row for row in numeric if min(len(row), 100) == widths[0][0]]
            digits = sum(digits_if_number(cell) for row in even for cell in row[:20])
            fitting = sum(min(len(row), 100) == widths[0][0] for row in rows) / len(rows)
            merits[name] = (digits > 0, digits, fitting)
            padded = name == "tab" and any(re.search(r"\S {2,}\d", row[0]) for row in rows)
            headed = any(min(len(row), 100) == widths[0][0] for row in rows if row not in numeric)
            if name not in RUNS and len(rows) > 2 and len(set(map(len, rows[len(rows) // 4 :]))) == 1 and not digits:
                return name  # a table of words, or of numbers with units
            is_deliberate = name in ("tab", "semicolon", "pipe") or (name == "comma" and headed)
            if is_deliberate and digits and len(even) >= 0.9 * len(numeric) and not padded:
                return name  # before the space in "lot 12" can be taken for one
    return max(merits, key=merits.__getitem__, default="comma")
