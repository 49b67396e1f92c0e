"""A night's table through the watch: the one way for `nightly`, `replay` and `Watch`."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np
from attrs import evolve, frozen

from eigenline.core import AnyArray, Array, Indices
from eigenline.core.watch.baseline import Baseline
from eigenline.core.watch.findings import Finding
from eigenline.core.watch.memory import Memory
from eigenline.core.watch.rows import Flags, RowLimits, are_news
from eigenline.core.watch.watch import Arrival, Conclusion, Examined, conclude, examine
from eigenline.errors import InputError, SetupError
from eigenline.model.reference import InputSchema
from eigenline.pipeline.episodes import FlaggedRows, flagged_rows
from eigenline.pipeline.naming import Naming
from eigenline.pipeline.validation import Checked, validate
from eigenline.prepare.stats import TableStats
from eigenline.prepare.watched import WatchedColumns, ids_of
from eigenline.schemas.settings import Settings
from eigenline.sources.block import Block
from eigenline.sources.names import Lookup
from eigenline.sources.table import Piece
from eigenline.sources.visiting import Visitor, each_block


@frozen(eq=False)
class Past:
    """What a night is held against."""

    memory: Memory
    sending: Arrival
    muted: Sequence[str] = ()


@frozen(eq=False)
class WatchedNight:
    columns: WatchedColumns
    examined: Examined
    verdict: Conclusion
    rows: FlaggedRows
    severity: AnyArray  # of every row, in the table's order

    @property
    def earlier_nights(self) -> int:
        return int(self.examined.memory.baseline.whole.sum())

    @property
    def blame(self) -> "RowBlame | None":
        """None on a first night, whose rows are better judged by the model that is fitted to them."""
        return RowBlame(self.columns, self.examined.limits, self.severity) if self.earlier_nights else None

    @property
    def by_column(self) -> list[Finding]:
        """Tonight's findings, with a category's name in place of its levels'."""
        return list(map(self.named, self.verdict.findings))

    def named(self, finding: Finding) -> Finding:
        return evolve(
            finding, columns=tuple(dict.fromkeys(self.columns.origin(name).column for name in finding.columns))
        )

    @property
    def alarm_columns(self) -> list[str]:
        """Most to blame first."""
        return list(dict.fromkeys(name for finding in self.by_column for name in finding.columns))


@frozen(eq=False)
class RowBlame:
    """Says of any block of a watched night which rows are flagged, and why."""

    columns: WatchedColumns
    limits: RowLimits
    severity: AnyArray

    def of(self, block: Block, rows: Indices) -> tuple[Array, Indices, Array, Array]:
        """The severity of these rows of the table; for the flagged ones the columns blamed, observed and expected."""
        flagged = block.take(np.flatnonzero(self.severity[rows] > 1))
        values = self.columns.values(flagged, self.columns.columns.read_names)
        blamed, expected = self.limits.blame(values, self.columns.clock(flagged))
        return self.severity[rows], blamed, np.take_along_axis(values, blamed, 1), expected


class Judged(NamedTuple):
    flags: Flags
    position: AnyArray
    times: Array | None
    worst: tuple[float, str]  # the highest severity that is news, and its row's id


# Calls a function on every block of a night, and gives the results.
OverBlocks = Callable[[Callable[[Block], Judged]], Iterable[Judged]]


def watch_night(
    columns: WatchedColumns, stats: TableStats, past: Past, rate: float, over_blocks: OverBlocks | None = None
) -> WatchedNight:
    """Without ``over_blocks``, the sample in ``stats`` stands for all the rows."""
    muted = columns.of(known_columns(past.muted, columns))
    columns, memory = columns.for_night(stats, past.memory)
    examined = examine(memory, columns.batch(stats), past.sending, muted, rate)
    judge = partial(_judge, columns, stats.names, examined.limits, examined.compared.baseline)
    parts = [judge(stats.sample)] if stats.is_complete or not over_blocks else list(over_blocks(judge))
    position = np.concatenate([part.position for part in parts])
    times = None if parts[0].times is None else np.concatenate([part.times for part in parts if part.times is not None])
    order = np.lexsort((position,) if times is None else (position, times))

    def joined(field: str) -> Any:
        each = [getattr(part.flags, field) for part in parts]
        return None if each[0] is None else np.concatenate(each)[order]

    flags = Flags(*map(joined, ("severity", "distance", "blamed", "high", "ids")))
    verdict = conclude(examined, flags)
    codes = np.where(flags.blamed >= 0, 2 * flags.blamed + flags.high, -1)
    in_order = None if times is None else times[order]
    rows = flagged_rows(columns.origins, flags.severity, flags.severity * verdict.news, codes, in_order)
    if rows.worst:
        rows = evolve(rows, worst=evolve(rows.worst, id=max(part.worst for part in parts)[1]))
    as_read = np.argsort(position[order])
    return WatchedNight(columns, examined, verdict, rows, flags.severity[as_read])


def known_columns(names: Iterable[str], columns: WatchedColumns) -> list[str]:
    """The user's columns that these names mean. One that is no column is refused."""
    own = [*columns.with_late.names, *columns.with_late.excluded]
    try:
        return [own[Lookup(own, "The table").require(name, "to be muted")] for name in names]
    except InputError as error:  # the setting's fault, for which no batch may be rejected
        raise SetupError(str(error)) from None


def _judge(columns: WatchedColumns, read: list[str], limits: RowLimits, baseline: Baseline, block: Block) -> Judged:
    flags = limits.flags(columns.values(block, read), columns.clock(block), ids_of(block))
    news = flags.severity * are_news(flags.distance, flags.ids, baseline)
    worst = (float(news.max()), str(block.side["id"][int(news.argmax())].as_py() or "") if "id" in block.side else "")
    return Judged(flags, block.position, block.times, worst)


def watch_table(checked: Checked, columns: WatchedColumns, past: Past, rate: float, visitor: Visitor) -> WatchedNight:
    def over_blocks(work: Callable[[Block], Judged]) -> list[Judged]:
        return visitor.reduce(partial(_visit, work), add, checked.table.pieces)

    return watch_night(columns, checked.stats, past, rate, over_blocks)


def _visit(work: Callable[[Block], Judged], piece: Piece) -> list[Judged]:
    return [found for _, found in each_block(work, piece.blocks())]


def watched_columns(checked: Checked) -> WatchedColumns:
    return WatchedColumns(checked.columns, Naming(checked).dated)


def for_nights(settings: Settings) -> Settings:
    """A column that empties is the watch's to tell of, and no reason to refuse a night, unless a cap was set."""
    return settings if "max_missing" in settings.model_fields_set else settings.model_copy(update={"max_missing": 1.0})


def with_late_columns(
    origin: Any, settings: Settings, columns: WatchedColumns, settled: dict[str, str], visitor: Visitor
) -> Checked | None:
    """The table with the columns that were empty at first. None if there were none, or they are no numbers now."""
    if columns.late:
        with suppress(InputError):
            form = InputSchema(columns.with_late, settled, columns.with_late.contract)
            return validate(origin, settings.model_copy(update={"max_missing": 1.0}), form, None, visitor)
    return None


@frozen(eq=False)
class Reader:
    """Reads batch after batch as the first was read, where there is no model to remember how."""

    settings: Settings
    first: tuple[InputSchema, WatchedColumns] | None = None

    def read(self, origin: Any) -> tuple["Reader", Checked]:
        """The reader for later batches, and this one."""
        if not self.first:
            checked = validate(origin, self.settings, None, None, Visitor())
            form = InputSchema(checked.columns, checked.table.settled, checked.contract)
            return Reader(self.settings, (form, watched_columns(checked))), checked
        form, columns = self.first
        wider = with_late_columns(origin, self.settings, columns, form.settled, Visitor())
        return self, wider or validate(origin, self.settings, form, None, Visitor())

    def watch(self, checked: Checked, past: Past) -> WatchedNight:
        assert self.first
        return watch_table(checked, self.first[1], past, self.settings.false_alarm_rate, Visitor())
