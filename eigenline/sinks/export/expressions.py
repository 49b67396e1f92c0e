"""SQL for one cell, written so that SQLite and PostgreSQL read it alike. NULL stands for "no score can be given"."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from eigenline.core import Array
from eigenline.prepare.categories import Category, level_key
from eigenline.prepare.transforms import Log, Power, Rank
from eigenline.schemas.contract import LARGEST_VALUE
from eigenline.sources.messy.numbers import FALSE, TRUE

_TERMS_IN_A_BRACKET = 50  # SQLite refuses an expression that is 1,000 deep, and a + b + c is 3 deep
_KNOTS_IN_A_BRANCH = 70
_SPACES = " \t\n\r\xa0"  # which the reader, too, trims from a level
_LARGEST_POWER, _LEAST_EXPONENT = 1e50, -700  # PostgreSQL stops a query at an overflow or an underflow


def number(value: float) -> str:
    """Return a literal with every digit. A negative one has brackets, since two minus signs start a comment."""
    return f"({float(value)!r})" if np.signbit(value) else repr(float(value))


def text(value: str) -> str:
    """Return a literal that means this text whether or not the database takes a backslash for an escape."""
    literal = "'" + value.replace("'", "''").replace("\\", "\\\\") + "'"
    return rf"replace({literal}, '\\', substr('\\', 1, 1))" if "\\" in value else literal


def as_double(cell: str) -> str:
    """Return the cell as a floating-point number, so that whole numbers are not divided as such."""
    return f"CAST({cell} AS DOUBLE PRECISION)"


def total(terms: Sequence[str]) -> str:
    """Return the sum of any number of terms."""
    starts = range(0, len(terms), _TERMS_IN_A_BRACKET)
    return "\n    + ".join("(" + "\n    + ".join(terms[at : at + _TERMS_IN_A_BRACKET]) + ")" for at in starts)


def choice(cell: str, branches: Iterable[tuple[str, str]], otherwise: str = "") -> str:
    """Return a CASE on the values of ``cell`` or, if that is empty, on conditions."""
    whens = (f"WHEN {condition} THEN {result}" for condition, result in branches)
    return " ".join(filter(None, ["CASE", cell, *whens, otherwise and f"ELSE {otherwise}", "END"]))


def measured(cell: str, codes: Iterable[float]) -> str:
    """Return the cell's number: NULL for a missing code, NaN, an infinity, or text, which SQLite would read as 0."""
    conditions = [f"{cell} BETWEEN {as_double(number(-LARGEST_VALUE))} AND {as_double(number(LARGEST_VALUE))}"]
    for code in map(np.float32, codes):  # the reader, too, knows a code in single precision
        conditions.append(f"abs({as_double(cell)} - {number(float(code))}) > {number(abs(np.spacing(code)) / 2)}")
    return choice("", [(" AND ".join(conditions), as_double(cell))])


def yes_or_no(cell: str) -> str:
    """Return 1 or 0 for a cell that is a Boolean, such a word, or such a number."""
    answers = dict.fromkeys((*TRUE, "1", "1.0"), "1") | dict.fromkeys((*FALSE, "0", "0.0"), "0")
    return as_double(
        choice(f"lower(trim(CAST({cell} AS TEXT)))", zip(map(text, answers), answers.values(), strict=True))
    )


def level(cell: str, category: Category, no_value: Iterable[str]) -> tuple[str, Array]:
    """Return the number of the cell's level, and the features (levels by features) that those numbers stand for.

    A spelling counts if the fit stored it, or if it differs from one in case, outer spaces, underscores or a final
    mark. Any other is NULL: SQL cannot tell a new level from one that the reader would match.
    """
    spellings = [spelling for spelling in (*category.levels, *category.rare) if "\0" not in spelling]
    keys = {level_key(spelling): category.code(level_key(spelling)) for spelling in spellings}
    keys |= {f"{key}.0": code for key, code in keys.items() if key.removeprefix("-").isdecimal()}
    exact = {spelling: str(category.code(spelling)) for spelling in spellings}
    exact |= {spelling: "NULL" for spelling in sorted(no_value) if level_key(spelling) in keys}
    trimmed = f"trim(CAST({cell} AS TEXT), {text(_SPACES)})"
    folded = f"rtrim(replace(lower({trimmed}), '_', ' '), '.,;! ')"
    loosely = choice(folded, ((text(key), str(code)) for key, code in keys.items() if key))
    features = category.encode(pa.array([*category.levels, *category.rare[:1]]))
    return choice(trimmed, ((text(spelling), code) for spelling, code in exact.items()), loosely), features


def logarithm(cell: str, transform: Log, column: int) -> str:
    """Return `Log` of a cell of the transform's ``column``."""
    lowest, bend = np.append(transform.parameters[:, column], 1.0)[:2]
    if lowest > 0:
        return choice("", [(f"{cell} > 0", f"ln({cell})"), (f"{cell} <= 0", number(math.log(lowest / 2)))])
    return f"asinh({cell} / {number(bend)})"


def power(cell: str, transform: Power, column: int) -> str:
    """Return `Power` of a cell of the transform's ``column``."""
    positive, bend = np.append(transform.parameters[:, column], 1.0)[:2]
    logged = f"ln(1 + abs({cell}) / {number(bend)})"

    def box_cox(exponent: float) -> str:
        if exponent == 0:
            return logged
        if exponent > 0:
            edge, limit = math.log1p(_LARGEST_POWER * exponent) / exponent, _LARGEST_POWER
        else:
            edge, limit = _LEAST_EXPONENT / exponent, -1 / exponent
        curve = f"(exp({number(exponent)} * {logged}) - 1) / {number(exponent)}"
        return choice("", [(f"{logged} > {number(edge)}", number(limit))], curve)

    return choice("", [(f"{cell} >= 0", box_cox(positive)), (f"{cell} < 0", f"-{box_cox(2 - positive)}")])


def rank(cell: str, transform: Rank, column: int) -> str:
    """Return `Rank` of a cell of the transform's ``column``: straight lines between its knots, found in two steps."""
    knots, shares = transform.knots[column]

    def constant(value: float) -> str:
        """Return a number as SQL that is no bare constant.

        SQLite compares each bare constant with all the others, which for thousands takes minutes.
        """
        return f"coalesce({number(value)}, {cell})"

    lines = [
        (f"{cell} < {constant(end)}", f"{constant(share)} + {constant(slope)} * ({cell} - {constant(start)})")
        for start, end, share, slope in zip(knots, knots[1:], shares, np.diff(shares) / np.diff(knots), strict=False)
    ]
    groups = (lines[at : at + _KNOTS_IN_A_BRANCH] for at in range(0, len(lines), _KNOTS_IN_A_BRANCH))
    ends = [
        (f"{cell} <= {number(knots[0])}", number(shares[0])),
        (f"{cell} >= {number(knots[-1])}", number(shares[-1])),
    ]
    return choice("", [*ends, *((group[-1][0], "\n    " + choice("", group)) for group in groups)])


def time_order(cell: str) -> tuple[str, str]:
    """Return what to sort times by, and the condition that this puts every row of the table in its place.

    A time may be a number or a date, and either may be stored as text.
    """
    written = f"CAST({cell} AS TEXT)"
    has_only_digits = f"ltrim(ltrim({written}, '-'), '0123456789.') = '' AND {written} NOT LIKE '%.%.%'"
    is_number = f"{has_only_digits} AND ltrim({written}, '-.') <> '' AND {written} NOT LIKE '--%'"
    is_day = f"{written} LIKE '____-__-__%' AND substr({written}, 10, 1) NOT IN (' ', 'T')"
    is_date = f"({written} LIKE '____-__' OR ({is_day}))"
    has_offset = f"(replace({written}, '+', '-') LIKE '%:%-__:__' AND {written} NOT LIKE '%+00:00')"
    sorts = choice("", [(f"({is_number}) OR ({is_date} AND NOT {has_offset})", "1")], "0")
    return f"{choice('', [(is_number, as_double(written))])}, {cell}", f"min({sorts}) OVER () = 1"
