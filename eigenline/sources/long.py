"""Long tables, with one row for each value, such as (time, sensor, value): made wide as by tidyr's pivot_wider."""

import json
from bisect import bisect_right
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import accumulate

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.compute as pc

from eigenline.core import AnyArray
from eigenline.errors import InputError, SetupError, option
from eigenline.schemas.settings import Settings
from eigenline.sources.columns.names import Lookup, check_width, folded
from eigenline.sources.columns.profile import ColumnProfile
from eigenline.sources.columns.roles import SIDE_ROLES, Roles
from eigenline.sources.frames import Frame
from eigenline.sources.messy import dates
from eigenline.sources.source import HEAD_ROWS, Cells, ReadOptions, Source, is_text
from eigenline.sources.widening import as_one_column
from eigenline.words import count, listing, quoted, size

_KEYS = "keys of the long table"
_BYTES_A_CELL = 40  # of a long table, while it is turned


def codes_of(column: pa.Array | pa.ChunkedArray) -> AnyArray:
    """Return each cell's number among the distinct values, in order of appearance. A gap counts as one of them."""
    whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_null(whole.type) or pa.types.is_nested(whole.type):
        return np.zeros(len(whole), np.int32)
    if pa.types.is_integer(whole.type) and not whole.null_count and (np.diff(whole.to_numpy()) > 0).all():
        return np.arange(len(whole))  # a serial number, which is slow to hash
    return whole.dictionary_encode(null_encoding="encode").indices.to_numpy()


def combined(columns: Sequence[AnyArray], rows: int) -> AnyArray:
    """Return one code for each row, which rows share if their codes agree in all these columns."""
    columns = sorted((column for column in columns if column.any()), key=np.max, reverse=True)
    codes = columns[0] if columns else np.zeros(rows, np.int32)
    for column in columns[1:] if codes.max() < rows - 1 else ():
        codes = pd.factorize(codes.astype(np.int64) * (int(column.max()) + 1) + column)[0]
    return codes


def cells_filled(rows: AnyArray, names: AnyArray) -> int:
    """Return the number of distinct (row, name) pairs, which is how many cells of the wide table get a value."""
    height, width = int(rows.max()) + 1, int(names.max()) + 1
    if height == len(rows):
        return height
    pairs = rows.astype(np.int64) * width + names
    return int(np.count_nonzero(np.bincount(pairs))) if height * width < 4 * len(rows) else len(pd.unique(pairs))


def row_key(others: Mapping[str, AnyArray], names: AnyArray, needed: Collection[str] = ()) -> list[str]:
    """Return the fewest columns that say which row of the wide table a value belongs in.

    tidyr takes them all, so that a unit or a serial number gives every value a row of its own. Here a column is let
    go if few values clash without it, beside the rows that it would split.
    """

    def rows_and_cells(key: Sequence[str]) -> tuple[int, int]:
        rows = combined([others[name] for name in key], len(names))
        return int(rows.max()) + 1, cells_filled(rows, names)

    key, by_levels = list(others), sorted(others, key=lambda name: others[name].max())
    for name in reversed(by_levels):
        if name not in needed and len(key) > 1:
            fewer = [other for other in key if other != name]
            (rows, cells), (fewer_rows, fewer_cells) = rows_and_cells(key), rows_and_cells(fewer)
            key = fewer if 2 * (cells - fewer_cells) < max(rows - fewer_rows, 1) else key
    return key


def is_long(source: Source, settings: Settings) -> bool:
    """Return whether a source has the names or values column. A model fitted to a long table takes wide ones too."""
    return any(
        at is not None
        for at in Lookup(source.names, source.where).find_all([settings.names_from, settings.values_from])
    )


class _Rows:
    """All the rows of some long files, and where each came from."""

    def __init__(self, sources: Sequence[Source], where: str) -> None:
        names = [name for name in sources[0].names if name]
        _check_fits(sum(source.rows_estimate for source in sources) * len(names) * _BYTES_A_CELL, where)
        pieces: dict[str, list[pa.Array]] = {name: [] for name in names}
        self._places, sizes, self.notes = list[tuple[str, Callable[[int], str]]](), [], list[str]()
        for source in sources:
            lookup = Lookup(source.names, source.where)
            positions = [lookup.require(name, f"which {sources[0].where} has") for name in names]
            for cells in source.read_all(positions):
                for name, position in zip(names, positions, strict=True):
                    pieces[name].append(cells.column(position))
                self._places.append((f"{source.where}, " if len(sources) > 1 else "", cells.place))
                sizes.append(len(cells.table))
                self.notes += cells.notes
        if not sum(sizes):
            raise InputError(f"{where} has no rows. PCA needs at least two rows.")
        self._starts = [0, *accumulate(sizes)]
        self.columns = {name: _joined(pieces.pop(name)) for name in names}

    def place(self, row: int) -> str:
        block = bisect_right(self._starts, row) - 1
        return self._places[block][0] + self._places[block][1](int(row) - self._starts[block])


def _joined(pieces: list[pa.Array]) -> pa.Array:
    """Return one column from files that may disagree on its type. Text is trimmed, and null if that leaves nothing."""
    if not is_text((column := as_one_column(pieces)).type):
        return column.combine_chunks()
    text = pc.utf8_trim_whitespace(column.cast(pa.large_string()).combine_chunks())
    return pc.if_else(pc.equal(text, ""), None, text)


def _check_fits(needed: int, where: str) -> None:
    if needed > (available := psutil.virtual_memory().available):
        raise SetupError(
            f"{where} needs about {size(needed)} of memory to be made wide, and {size(available)} is free. "
            "Read fewer rows at a time, or make it wide where it is stored."
        )


class Widened(Frame):
    """Long files as one wide table, in memory. A column that is ``expected`` and has no row is all gaps."""

    def __init__(
        self, sources: Sequence[Source], settings: Settings, earlier: ReadOptions, expected: Roles | None
    ) -> None:
        first = sources[0]
        where = first.where + (f" and {len(sources) - 1} more" if len(sources) > 1 else "")
        lookup, long = Lookup(first.names, first.where), _Rows(sources, where)
        names_from = first.names[lookup.require(settings.names_from, option("names_from"))]
        values_from = first.names[lookup.require(settings.values_from, option("values_from"))]
        names, values = long.columns.pop(names_from).cast(pa.large_string()), long.columns.pop(values_from)
        if (nameless := pc.index(pc.and_(names.is_null(), values.is_valid()), True).as_py()) >= 0:
            raise InputError(f"{where}, {long.place(nameless)} has a value and no {quoted(names_from)}. Add it.")
        origin = np.flatnonzero(names.is_valid().to_numpy(zero_copy_only=False))
        if not len(origin):
            raise InputError(
                f"{where}: the column {quoted(names_from)} ({option('names_from')}) is empty. Choose another."
            )
        names = names.drop_null().dictionary_encode()
        column_of, headings = names.indices.to_numpy(), names.dictionary.to_pylist()
        check_width(len(headings), f"{where}, made wide,")

        def among(wanted: Sequence[str]) -> set[str]:
            return {first.names[at] for at in lookup.find_all(list(filter(None, wanted))) if at is not None}

        named = [
            *(getattr(settings, role) for role in SIDE_ROLES),
            *settings.include,
            *json.loads(earlier.get(_KEYS, "[]")),
        ]
        excluded = among(settings.exclude)
        others = {
            name: codes_of(cells.take(origin) if len(origin) < len(cells) else cells)
            for name, cells in long.columns.items()
            if name not in excluded
        }
        key = row_key(others, column_of, among([*named, *(expected.side.values() if expected else ())]))
        row_of = combined([others[name] for name in key], len(origin))
        row_of = _apart_in_the_repeated_hour(row_of, column_of, [long.columns[name] for name in key], origin)
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(row_of), prepend=-1))
        self._key = {name: long.columns[name].take(origin[firsts]) for name in key}
        if len(firsts) > 0.9 * len(origin) > 2 * len(headings) > 2 and not expected:
            raise InputError(
                f"{where}: hardly two rows have the same {listing(map(quoted, key))}, so each value would get a row "
                f"of its own. Round times to a common step, or give {option('exclude')} a column that does not "
                "name the rows."
            )
        _check_fits(len(firsts) * len(headings) * 24, where)
        cell_of = np.full((len(headings), len(firsts)), -1)
        cell_of[column_of, row_of] = origin
        if len(lost := np.flatnonzero(cell_of[column_of, row_of] != origin)):
            column, row = column_of[lost[0]], row_of[lost[0]]
            one, other = long.place(origin[lost[0]]), long.place(cell_of[column, row])
            raise InputError(
                f"{where}: {'two rows' if one == other else f'{one} and {other} both'} hold "
                f"{names_from} {quoted(headings[column])} for {self._place(row)} ({count(len(lost), 'such duplicate')} "
                "in all). Remove or average the duplicates, or add the column that tells them apart."
            )

        varying = [name for name, codes in others.items() if (codes != codes[firsts][row_of]).any()]
        beside = {name: cells.take(origin[firsts]) for name, cells in long.columns.items() if name not in varying}
        if taken := beside.keys() & set(headings):
            raise InputError(f"{where}: {quoted(min(taken))} is both a column and a {names_from}. Rename one.")
        wide = {name: values.take(pa.array(at, mask=at < 0)) for name, at in zip(headings, cell_of, strict=True)}
        if expected:
            there, columns = set(map(folded, [*beside, *wide])), [*expected.numeric, *expected.text]
            absent = [name for name in columns if folded(name) not in there]
            if len(absent) < len(columns):  # otherwise it is another table, and is refused for what it lacks
                wide |= dict.fromkeys(absent, pa.nulls(len(firsts), pa.float64()))
        self._notes = long.notes
        self._notes += [f"left out for differing within a row of the wide table: {listing(varying)}"] if varying else []
        shown = {name: shown_value for source in reversed(sources) for name, shown_value in source.read_options.items()}
        read_as = settings.model_copy(update={"decimal": _common_decimal(sources)})
        super().__init__(pa.table(beside | wide), read_as, earlier, where)
        made = f"long, with a column for each {names_from} and a row for each {listing(key) or 'table'}"
        self.facts, self.read_options = [*first.facts, made], shown | {_KEYS: json.dumps(key)}
        # What names a row is no measurement of it.
        numbers = {
            name for name in key if ColumnProfile(name, self._key[name][:HEAD_ROWS], self.decimal).kind == "number"
        }
        keys = frozenset(at for at, name in enumerate(self.names) if name in numbers)
        self.indexes, self.partitions = (keys, frozenset()) if len(key) == 1 else (frozenset(), keys)

    def _place(self, row: int) -> str:
        return listing(f"{name} {quoted(cells[row])}" for name, cells in self._key.items()) or "the one row"

    def _rows(self, start: int, count: int) -> Cells:
        return Cells(self._table.slice(start, count), lambda row: self._place(start + row), notes=self._notes)


def _apart_in_the_repeated_hour(
    row_of: AnyArray, column_of: AnyArray, key: Sequence[pa.Array], origin: AnyArray
) -> AnyArray:
    """Return each value's wide row, with new rows for local times that come twice when the clocks go back."""
    if cells_filled(row_of, column_of) == len(row_of):
        return row_of
    repeats = pd.DataFrame({"row": row_of, "column": column_of}).duplicated().to_numpy()
    for cells in (column.cast(pa.string()) if is_text(column.type) else column for column in key):
        if ColumnProfile("", cells[:HEAD_ROWS]).kind == "date" and not pa.types.is_time(cells.type):
            order = dates.order_shown(cells)[0] if is_text(cells.type) else None
            second = dates.second_passes(dates.to_seconds(cells.take(origin), order), repeats)
            return pd.factorize(2 * row_of.astype(np.int64) + second)[0]
    return row_of


def _common_decimal(sources: Sequence[Source]) -> str:
    marks = {source.read_options["decimal"]: source.where for source in sources if "decimal" in source.read_options}
    if len(marks) > 1:
        raise InputError(f"{marks['comma']} has decimal commas, and {marks['point']} points. Save them alike.")
    return next(iter(marks), "point")
