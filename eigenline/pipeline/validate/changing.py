"""Turn a checked table into its changes: find the row before each row, however the table is sorted or cut."""

from functools import partial
from operator import add

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from attrs import evolve

from eigenline.core import Array, Indices
from eigenline.core.moments import MOST_COLUMNS_FOR_MOMENTS
from eigenline.core.timeline import Timeline, is_panel
from eigenline.errors import InputError, SetupError, option
from eigenline.prepare.columns import Columns
from eigenline.sources.block import BLOCK_CELLS
from eigenline.sources.changes import CHANGES, Changes
from eigenline.sources.table import Piece, Table
from eigenline.sources.visiting import Visitor
from eigenline.words import quoted, size

_KEYS = ["(series)", "(time)"]


def as_changes(table: Table, columns: Columns, earlier: pd.DataFrame | None, visitor: Visitor) -> tuple[Table, Columns]:
    """Return the table that reads as changes, and its columns, which now say whether it is a panel.

    ``earlier`` is the ``latest`` of the night before, or None where nothing can come before the table.
    """
    _check_usable(table, columns)
    by_piece = visitor.reduce(_keys, add, table.pieces)
    keys, starts = pd.concat(by_piece, ignore_index=True), np.cumsum([0, *map(len, by_piece)])
    if columns.is_panel is None:
        columns = evolve(columns, is_panel="id" in columns.side and is_panel(keys[_KEYS[0]].nunique(), len(keys)))
    if not columns.is_panel:
        keys[_KEYS[0]] = ""
    lent, rows = _before_these(earlier, keys).reindex(columns=columns.inputs), len(keys)
    keys = pd.concat([keys, lent.index.to_frame(index=False)], ignore_index=True) if len(lent) else keys
    timeline = Timeline(keys[_KEYS[1]].to_numpy(), pd.factorize(keys[_KEYS[0]])[0])
    _refuse_ties(table, columns, keys, timeline)
    before = np.full(len(keys), -1)  # the rows of ``earlier`` are numbered after the table's
    before[timeline.steps[1]] = timeline.steps[0]
    before, last = before[:rows], np.setdiff1d(timeline.order, timeline.steps[0], assume_unique=True)
    if earlier is None and (before < 0).all():
        raise InputError(
            f"{table.where}: no row has one before it in time, so there is no change to take. "
            "Include the rows of at least one earlier time."
        )
    above = np.arange(rows) - before
    reach = max(BLOCK_CELLS // len(columns.inputs), 2 * timeline.series_count)
    above[(above < 0) | (above > reach) | (before < np.repeat(starts[:-1], np.diff(starts)))] = 0
    wanted = np.union1d(before[(above == 0) & (before >= 0)], last)
    held = np.vstack(
        [*_read(table, wanted[wanted < rows], starts, visitor), lent.to_numpy()[wanted[wanted >= rows] - rows]]
    )
    kinds = {kind: np.flatnonzero([columns.changes.get(name) == kind for name in columns.inputs]) for kind in CHANGES}
    first_rows = int((before < 0).sum())

    def changes_of(piece: slice) -> Changes:
        is_held = (above[piece] == 0) & (before[piece] >= 0)
        rows_before = np.vstack([held[wanted.searchsorted(before[piece][is_held])], np.full(held.shape[1], np.nan)])
        return Changes(kinds, above[piece], rows_before, np.where(is_held, is_held.cumsum() - 1, -1), first_rows > 0)

    changes = [changes_of(piece) for piece in map(slice, starts[:-1], starts[1:])]
    latest = pd.DataFrame(held[wanted.searchsorted(last)], pd.MultiIndex.from_frame(keys.iloc[last]), columns.inputs)
    return evolve(table, changes=changes, first_rows=first_rows, latest=latest), columns


def _check_usable(table: Table, columns: Columns) -> None:
    for role in ("time", "id") if columns.is_panel else ("time",):
        if role not in table.roles.side:
            raise InputError(f"{table.where} lacks the {role} column of the fit, which its changes need. Add it.")
    if len(columns.inputs) > MOST_COLUMNS_FOR_MOMENTS:
        raise InputError(f"Changes can be taken of up to {MOST_COLUMNS_FOR_MOMENTS:,} columns. Use fewer.")


def _keys(piece: Piece) -> list[pd.DataFrame]:
    """Return the id and the time of each of a piece's rows."""
    ids, times = [pa.array([], pa.string())], [np.empty(0)]
    for block in piece.blocks():
        ids.append(block.side.get("id", pa.nulls(len(block))).cast(pa.string()).fill_null(""))
        times.append(block.beside("time"))
    return [pd.DataFrame(dict(zip(_KEYS, (pa.concat_arrays(ids).to_pandas(), np.concatenate(times)), strict=True)))]


def _before_these(earlier: pd.DataFrame | None, keys: pd.DataFrame) -> pd.DataFrame:
    """Return those of the earlier rows that are older than all that the table has of their series."""
    if earlier is None or earlier.empty:
        return pd.DataFrame()
    series, times = map(earlier.index.get_level_values, _KEYS)
    begins = keys.groupby(_KEYS[0])[_KEYS[1]].min().reindex(series, fill_value=np.inf)
    return earlier[times < begins.to_numpy()]


def _refuse_ties(table: Table, columns: Columns, keys: pd.DataFrame, timeline: Timeline) -> None:
    if not len(timeline.ties):
        return
    series, time = keys.iloc[timeline.ties[0]]
    when = pd.Timestamp(time, unit="s") if table.bindings[0].side_kinds["time"] == "date" else f"{time:.15g}"
    whose = f" of {quoted(series)}" if columns.is_panel else ""
    remedy = "Keep one of them"
    if not columns.is_panel:
        remedy += f", or if they are of different series, name the column of those in {option('id')}"
    raise InputError(
        f"{table.where}, column {quoted(columns.side['time'])}: more than one row{whose} has the time "
        f"{str(when).removesuffix(' 00:00:00')}, so none is the row before the other. {remedy}."
    )


def _read(table: Table, rows: Indices, starts: Indices, visitor: Visitor) -> list[Array]:
    """Return the numbers of some rows, which are given by their rising positions in the table."""
    if (needed := 3 * 8 * len(rows) * len(table.columns)) > psutil.virtual_memory().available:
        raise SetupError(
            f"{table.where} is not in time order, and its changes would need about {size(needed)} of memory. "
            "Sort it by time, oldest first."
        )
    shifts = np.array([piece.first_position for piece in table.pieces]) - starts[:-1]
    positions = rows + shifts[starts.searchsorted(rows, "right") - 1]
    return visitor.reduce(partial(_values_at, positions), add, table.pieces)


def _values_at(positions: Indices, piece: Piece) -> list[Array]:
    ranges = ((block, *positions.searchsorted([block.position[0], block.position[-1] + 1])) for block in piece.blocks())
    return [block.values[positions[start:end] - block.position[0]] for block, start, end in ranges]
