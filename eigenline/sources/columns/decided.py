"""What is decided about a column once, and kept in a table's ``read_options`` and so in its model.

Each key is a subject and a column's name, such as ``codes of age``. A later file is read by what is stored here.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from eigenline.sources.columns.codes import codes_beyond

BOOLEAN = "Booleans in "  # a column of that type
CODES = "codes of "  # the numbers that stand for a missing value
LENGTH = "length of "  # of the lists in a column that is read as a vector
LEVELS = "levels of "  # of a declared category, lowest first; none if they are in no order
NA_IS_A_LEVEL = "NA is a level of "
SPELLING = "spelling of "  # the source's own for a name from which spaces or line breaks were trimmed
TEXT = "text in "  # a column that all its rows show to be text, though its first ones do not
_RANGE = "range of "  # format 2 kept this in place of the codes


def stored(subject: str, by_column: Mapping[str, Sequence[object]]) -> dict[str, str]:
    """Return the entries of ``read_options`` that hold a list for each of these columns."""
    return {subject + name: json.dumps(list(values), ensure_ascii=False) for name, values in by_column.items()}


def recalled(subject: str, read_options: Mapping[str, str]) -> dict[str, list[Any]]:
    """Return the list that `stored` kept for each column."""
    return {
        key.removeprefix(subject): json.loads(text) for key, text in read_options.items() if key.startswith(subject)
    }


def spellings(names: Sequence[str], header: Sequence[str]) -> dict[str, str]:
    """Return the entries of ``read_options`` for the names that were trimmed from those in a source's ``header``."""
    given = {tuple(cell.split()): cell for cell in sorted(set(header) - set(names))}
    return {SPELLING + name: given[tuple(name.split())] for name in names if name and tuple(name.split()) in given}


def about_columns(read_options: Mapping[str, str]) -> dict[str, str]:
    """Return the entries that every later file inherits."""
    return {key: text for key, text in read_options.items() if key.startswith((CODES, LEVELS, NA_IS_A_LEVEL))}


def with_codes_for_ranges(read_options: Mapping[str, str]) -> dict[str, str]:
    """Return the ``read_options`` of a model of format 2, which took any code far outside its range for a gap."""
    codes = {}
    for key in (key for key in read_options if key.startswith(_RANGE)):
        low, high = map(float, read_options[key].split())
        codes[key.removeprefix(_RANGE)] = codes_beyond(low, high, low.is_integer() and high.is_integer())
    return {key: text for key, text in read_options.items() if not key.startswith(_RANGE)} | stored(CODES, codes)
