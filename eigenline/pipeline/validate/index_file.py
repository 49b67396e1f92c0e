"""The file that declares a composite index: a row for each indicator, read as any other table is."""

import difflib
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from attrs import frozen

from eigenline.core import Array
from eigenline.core.ranking.composite import Level
from eigenline.errors import InputError, SetupError
from eigenline.model.index import Structure
from eigenline.schemas.settings import Settings
from eigenline.sources.columns.names import Lookup, folded
from eigenline.sources.files.opening import absolute, find, kind_of
from eigenline.sources.table import SOURCES
from eigenline.words import listing, quoted

MOST_INDICATORS = 1000
_HEADINGS = ("indicator", "pillar", "subindex", "direction", "weight", "pillar_weight", "subindex_weight")
_DIRECTIONS = {
    **dict.fromkeys(("1", "+1", "1.0", "1,0", "+", "higher", "higherisbetter", "positive", "up"), 1.0),
    **dict.fromkeys(("-1", "-1.0", "-1,0", "-", "lower", "lowerisbetter", "negative", "down", "reversed"), -1.0),
}
_NUMBER = r"(\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"


@frozen
class _Line:
    where: str  # the file and the line
    cells: dict[str, str]  # by heading, for those that the file has

    def fault(self, heading: str, problem: str) -> SetupError:
        return SetupError(f"{self.where}, column {quoted(heading)}: {problem}")


def read_structure(location: str, columns: Sequence[str], table: str) -> Structure:
    """Return the index that a file declares, with each indicator spelled as among the table's ``columns``.

    A fault in it is no fault of the table, so it is a `SetupError`.
    """
    try:
        lines = _lines(location)
    except InputError as error:
        raise SetupError(f"The index file cannot be used. {error.message}") from None
    if not 2 <= len(lines) <= MOST_INDICATORS:
        raise SetupError(
            f"{location}: an index takes 2 to {MOST_INDICATORS:,} indicators, and this has {len(lines):,}."
        )
    pillars, pillar_of = _groups(lines, "pillar")
    subindices, subindex_of = _groups(lines, "subindex")
    for line, pillar, subindex in zip(lines, pillar_of, subindex_of, strict=True):
        if subindex != (first := subindex_of[pillar_of == pillar][0]):
            raise line.fault(
                "subindex", f"{quoted(pillars[pillar])} is in {quoted(subindices[first])} above. Keep one."
            )
    above = subindex_of[np.unique(pillar_of, return_index=True)[1]]
    levels = [
        _level(lines, "weight", np.arange(len(lines)), pillar_of),
        _level(lines, "pillar_weight", pillar_of, above),
        _level(lines, "subindex_weight", subindex_of, np.zeros(len(subindices), np.intp)),
    ]
    nested = "subindex" in lines[0].cells
    directions = np.array([_direction(line) for line in lines])
    return Structure(
        _indicators(lines, columns, table),
        directions,
        pillars,
        subindices if nested else [],
        levels[: 3 if nested else 2],
    )


def _lines(location: str) -> list[_Line]:
    """Return the file's lines that declare an indicator, without blank ones and a totals line."""
    file, *others = find([absolute(location)])
    if others:
        raise InputError(f"{location} is a folder. Name one file.")
    source = SOURCES[kind_of(file)](file, Settings(totals_row="keep", short_rows="fill"), {})
    at, lines = _positions(source.names, source.where), []
    for cells in source.read_all(list(at.values())):
        columns = [cells.column(place).cast(pa.string()).fill_null("").to_pylist() for place in at.values()]
        for number, row in enumerate(zip(*columns, strict=True)):
            by_heading = dict(zip(at, map(str.strip, row), strict=True))
            if any(by_heading.values()) and (
                by_heading.get("pillar") or folded(by_heading["indicator"]) not in ("total", "sum")
            ):
                lines.append(_Line(f"{source.where}, {cells.place(number)}", by_heading))
        if len(lines) > MOST_INDICATORS:
            return lines
    return lines


def _positions(names: Sequence[str], where: str) -> dict[str, int]:
    """Return the position of each heading that the file has.

    Other columns are the user's own, unless one looks like a heading that is absent.
    """
    keys = [re.sub(r"[\W_]", "", folded(name)) for name in names]
    at = {
        heading: position
        for heading in _HEADINGS
        for position, key in reversed(list(enumerate(keys)))
        if key.removesuffix("s") == heading.replace("_", "")
    }
    absent = {heading.replace("_", ""): heading for heading in _HEADINGS if heading not in at}
    for position, key in enumerate(keys):
        if position not in at.values() and (meant := difflib.get_close_matches(key, absent, 1, 0.8)):
            raise InputError(
                f"{where}: is the column {quoted(names[position])} meant to be {absent[meant[0]]}? Rename it."
            )
    needed = ["indicator", *(name for name in ("pillar", "subindex") if f"{name}_weight" in at)]
    if lacking := [name for name in needed + (["pillar"] if "subindex" in at else []) if name not in at]:
        raise InputError(
            f"{where} has no column {quoted(lacking[0])}; it has {listing(map(quoted, filter(None, names)))}. "
            f"The headings are {listing(_HEADINGS)}."
        )
    return at


def _indicators(lines: Sequence[_Line], columns: Sequence[str], table: str) -> list[str]:
    """Return each line's indicator as the table spells it. One that is unknown or listed twice is refused."""
    lookup, names = Lookup(columns, table), list[str]()
    for line in lines:
        try:
            name = columns[lookup.require(line.cells["indicator"], "an indicator")]
        except InputError as error:
            raise line.fault("indicator", error.message) from None
        if name in names:
            raise line.fault("indicator", f"{quoted(name)} is listed twice. Keep one line for it.")
        names.append(name)
    return names


def _groups(lines: Sequence[_Line], heading: str) -> tuple[list[str], np.ndarray]:
    """Return the distinct names under a heading, and each line's number among them.

    An empty cell is the one above it, as merged cells are saved.
    """
    names: dict[str, str] = {}
    codes, name = [], ""
    for line in lines:
        if not (name := line.cells.get(heading, "all") or name):
            raise line.fault(heading, f"it is empty. Name the {heading}.")
        names.setdefault(folded(name), name)
        codes.append(list(names).index(folded(name)))
    return list(names.values()), np.array(codes, np.intp)


def _direction(line: _Line) -> float:
    text = line.cells.get("direction", "1")
    key = re.sub(r"(?<=[a-z])[-_]|(?<=[.,]0)0+$", "", re.sub("[\u2212\u2013]", "-", folded(text)))
    if key not in _DIRECTIONS:
        raise line.fault("direction", f"{quoted(text)} is no direction. Give 1 if more is better, and -1 if less is.")
    return _DIRECTIONS[key]


def _level(lines: Sequence[_Line], heading: str, member_of: np.ndarray, groups: np.ndarray) -> Level:
    """Return one level of the index, with the weights under this heading.

    A member's weight stands on any of its lines, and is the same wherever it does.
    """
    weights: Array = np.full(len(groups), np.nan)
    for line, member in zip(lines, member_of, strict=True):
        if text := line.cells.get(heading, "1"):
            weight = _weight(line, heading, text)
            if abs(weight - weights[member]) > 1e-9 * weight:
                raise line.fault(
                    heading, f"{quoted(text)} differs from the {weights[member]:g} above. Make them agree."
                )
            weights[member] = weight
    for line, member in zip(lines, member_of, strict=True):
        if np.isnan(weights[member]):
            raise line.fault(heading, "it is empty. Give a weight, or delete the column for equal weights.")
        if weights[groups == groups[member]].sum() == 0:
            raise line.fault(heading, "this weight and those beside it are all 0. Raise one, or delete their lines.")
    return Level(groups, weights)


def _weight(line: _Line, heading: str, text: str) -> float:
    """Return the number in a cell such as 2, 0.25, 25% or 1/3.

    A weight is small, so a comma in it is a decimal mark.
    """
    plain = folded(text).replace(",", ".").replace("\u2044", "/")
    if re.fullmatch(f"{_NUMBER}(%|/{_NUMBER})?", plain):
        above, _, below = plain.replace("%", "/100").partition("/")
        if float(below or 1) and float(above) < 1e100:
            return float(above) / float(below or 1)
    raise line.fault(heading, f"{quoted(text)} is no weight. Give a number of 0 or more, such as 2, 0.25, 25% or 1/3.")
