"""A night's table through the watch: the one way for `nightly`, `replay` and `Watch`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np
from attrs import evolve, frozen

from eigenline.core import AnyArray, Array, Indices
from eigenline.errors import InputError, SetupError
from eigenline.model.reference import InputSchema
from eigenline.pipeline.monitor.episodes import FlaggedRows, flagged_rows
from eigenline.pipeline.monitor.watched import WatchedTable, local_times, with_vectors_apart
from eigenline.pipeline.validate.validation import Checked, validate
from eigenline.prepare.columns import Columns, Feature
from eigenline.schemas.dataset import DataSet
from eigenline.schemas.settings import Settings, Watching, holidays_of
from eigenline.sources.block import Block
from eigenline.sources.columns.names import Lookup
from eigenline.sources.columns.roles import BY_OPTION
from eigenline.sources.table import Piece, open_table
from eigenline.sources.vectors import vectors_in
from eigenline.sources.visiting import Visitor, each_block
from eigenline.watch import periods
from eigenline.watch.batch import DAY, Batch
from eigenline.watch.judging import Conclusion, Examined, Options, conclude, examine, learn
from eigenline.watch.memory import Arrival, Memory
from eigenline.watch.rows import Flags, RowLimits
from eigenline.watch.tuning import HISTORY
from eigenline.watch.vectors import Familiar, familiar_rows, with_strangeness


@frozen(eq=False)
class Past:
    """What a night is held against."""

    memory: Memory
    arrival: Arrival | None  # None where nobody tells the watch which night it is
    options: Options
    is_remnant: bool = False  # a few late rows of an earlier night: they are flagged, and nothing else


def options_of(settings: Watching, reference: int = 0) -> Options:
    """Return what the settings say to the watch."""
    holidays = holidays_of(settings.holidays) if settings.holidays else ()
    zone = settings.zone if isinstance(settings, DataSet) else ""
    return Options(settings.false_alarm_rate, settings.mute, holidays, reference, zone)


@frozen(eq=False)
class RowJudge:
    """Flags the rows of any block of a night, and says why."""

    limits: RowLimits
    names: tuple[str, ...]
    readable: Indices  # the columns that a block has as the watch sees them: the model's numbers, but for counters
    dated: bool
    zone: str
    columns: Columns
    familiar: Mapping[str, Familiar]  # by vector
    severity: AnyArray | None = None  # of every row, in the table's order, once they have all been judged
    whole: Batch | None = None  # the night with every column, if it is short enough, and
    order: Indices | None = None  # where each of the table's rows stands in it

    def cells(self, block: Block) -> tuple[Array, Array | None]:
        """Return a block's rows in the watch's columns, with gaps in those that it lacks, and their clock."""
        numbers, vectors = with_vectors_apart(block.values, self.columns)
        cells = numbers = with_strangeness(numbers, self.names, vectors, self.familiar)
        if not len(self.readable) == len(self.names) == cells.shape[1]:
            cells = np.full((len(block), len(self.names)), np.nan)
            cells[:, self.readable] = numbers[:, self.readable]
        return cells, local_times(block, self.zone) if self.dated else None

    def of(self, block: Block, rows: Indices) -> tuple[Array, Indices, Array, Array]:
        """Return the severity of these rows of the table, and the flagged ones' blamed, observed and expected cells."""
        assert self.severity is not None
        flagged = np.flatnonzero(self.severity[rows] > 1)
        cells, clock = self.cells(block.take(flagged))
        if self.whole and self.order is not None:
            cells = self.whole.cells[self.order[rows[flagged]]]
        blamed, expected = self.limits.blame(cells, clock)
        is_vector = np.isin(self.names, list(self.columns.vectors))[blamed]  # which has no single value
        observed, expected = np.where(is_vector, np.nan, [np.take_along_axis(cells, blamed, 1), expected])
        return self.severity[rows], blamed, observed, expected


@frozen(eq=False)
class WatchedNight:
    """A night with the watch's verdict."""

    examined: Examined
    verdict: Conclusion
    rows: FlaggedRows
    judge: RowJudge

    @property
    def batch(self) -> Batch:
        """Return the rows that the columns were judged by."""
        return self.examined.night.batch

    @property
    def earlier_nights(self) -> int:
        """Return how many sound nights it was held against."""
        return int(self.examined.night.usual.sound.any(1).sum())

    @property
    def blame(self) -> RowJudge | None:
        """Return what flags its rows. None on a first night, whose rows are better judged by their own model."""
        return self.judge if self.earlier_nights else None

    @property
    def flagged(self) -> AnyArray:
        """Return whether each row is flagged, in the table's order."""
        assert self.judge.severity is not None
        return self.judge.severity > 1


class _Judged(NamedTuple):
    flags: Flags
    position: AnyArray
    times: Array | None


# Calls a function on every block of a night, and gives the results.
OverBlocks = Callable[[Callable[[Block], _Judged]], Iterable[_Judged]]


def watch_table(checked: Checked, past: Past, visitor: Visitor) -> WatchedNight:
    """Return the verdict on a table that is one night. A first batch of many days is also learned as those days."""

    def over_blocks(work: Callable[[Block], _Judged]) -> list[_Judged]:
        return visitor.reduce(partial(_visit, work), add, checked.table.pieces)

    table = WatchedTable.of(checked, past.options.zone)
    sample = table.sample(visitor)
    batch, memory = table.batch(sample, checked.rows), past.memory
    arrival = past.arrival or periods.arrival_of(batch, memory)
    if not periods.is_history(batch, arrival, memory):
        past = evolve(past, memory=periods.for_a_batch_like(batch, memory), arrival=arrival)
        return watch_night(table, sample, batch, past, over_blocks)
    night = watch_night(table, sample, batch, Past(Memory(), arrival, past.options), over_blocks)
    days = (table.batch(table.thinned(rows), len(rows)) for _, rows in table.periods(DAY, last=HISTORY))
    # Where a data set counts its nights, these days must sort before the counted ones, or each of those would be late.
    prefix = "!" if past.arrival and not past.arrival.date else ""
    memory = learn(memory, ((day, periods.day_of(day, prefix)) for day in days), night.examined.options)
    memory = evolve(memory, history_period=arrival.period, uncut=night.verdict.memory.nights[0])
    return evolve(night, verdict=evolve(night.verdict, memory=memory))


def _visit(work: Callable[[Block], _Judged], piece: Piece) -> list[_Judged]:
    return [found for _, found in each_block(work, piece.blocks())]


def watch_night(table: WatchedTable, sample: Block, batch: Batch, past: Past, over_blocks: OverBlocks) -> WatchedNight:
    """Return the verdict on a night, of which ``batch`` holds the rows of ``sample``."""
    names = [
        *batch.names,
        *(name for night in past.memory.nights for name in night.names),
        *table.checked.columns.excluded,
    ]
    options = evolve(past.options, muted=known_columns(past.options.muted, names))
    excluded = {name for name, reason in table.checked.columns.left_out.items() if reason == BY_OPTION}
    memory = past.memory.without_columns(excluded.difference(batch.names))  # they may go without an alarm
    examined = examine(memory, batch, past.arrival or periods.arrival_of(batch, past.memory), options)
    batch, counters = examined.night.batch, examined.night.usual.counters
    columns, familiar = table.checked.columns, familiar_rows(batch, examined.night.usual)
    readable = np.flatnonzero(batch.among(set(columns.as_given(columns.inputs)) - set(counters)))
    judge = RowJudge(examined.limits, batch.names, readable, batch.dated, table.zone, columns, familiar)
    of_sample = judge.limits.flags(batch.cells, batch.clock)
    is_whole = len(sample) == batch.rows
    parts = [_Judged(of_sample, sample.position, sample.times)] if is_whole else [*over_blocks(partial(_judge, judge))]
    position, times = (_joined([getattr(part, field) for part in parts]) for field in ("position", "times"))
    order = np.lexsort((position,) if times is None else (position, times))
    flags = Flags(*(_joined([getattr(part.flags, field) for part in parts])[order] for field in _OF_FLAGS))
    origins = [Feature(at, name, is_element=name in batch.vectors) for at, name in enumerate(batch.names)]
    rows = flagged_rows(origins, flags.severity, flags.severity, flags.blamed, None if times is None else times[order])
    if rows.worst and "id" in sample.side:
        named = sample.side["id"].filter(sample.position == position[order][flags.severity.argmax()]).to_pylist()
        rows = evolve(rows, worst=evolve(rows.worst, id=str(named[0] or "") if named else ""))
    judge = evolve(judge, severity=flags.severity[np.argsort(position[order], kind="stable")])
    if is_whole:
        judge = evolve(judge, whole=batch, order=np.argsort(sample.position))
    if past.is_remnant:
        verdict = Conclusion((), tuple(incident for incident in past.memory.incidents if incident.is_open), past.memory)
    else:
        verdict = conclude(examined, flags, of_sample.distance)
    return WatchedNight(examined, verdict, rows, judge)


_OF_FLAGS = ("severity", "distance", "blamed")


def _joined(parts: Sequence[AnyArray | None]) -> Any:
    return None if parts[0] is None else np.concatenate([part for part in parts if part is not None])


def _judge(judge: RowJudge, block: Block) -> _Judged:
    return _Judged(judge.limits.flags(*judge.cells(block)), block.position, block.times)


def known_columns(wanted: Iterable[str], names: Iterable[str]) -> list[str]:
    """Return the columns among ``names`` that the user means. One that is no column is refused."""
    distinct = list(dict.fromkeys(names))
    try:
        return [distinct[Lookup(distinct, "The table").require(name, "to be muted")] for name in wanted]
    except InputError as error:  # the setting's fault, for which no batch may be rejected
        raise SetupError(error.message) from None


def for_nights(settings: Settings) -> Settings:
    """Return the settings with no cap on gaps, unless one was set: a column that empties is the watch's to tell of."""
    return settings if "max_missing" in settings.model_fields_set else settings.model_copy(update={"max_missing": 1.0})


@frozen(eq=False)
class Reader:
    """Reads batch after batch as the first was read, where there is no model to remember how."""

    settings: Settings
    form: InputSchema | None = None

    def read(self, origin: Any) -> tuple["Reader", Checked]:
        """Return the reader for later batches, and this batch."""
        form = self.form or _of_a_single_row(origin, self.settings)
        checked = validate(origin, self.settings, form, None, Visitor())
        form = form or InputSchema(checked.columns, checked.table.read_options, checked.contract)
        return Reader(self.settings, evolve(form, latest=checked.table.latest)), checked


def _of_a_single_row(origin: Any, settings: Settings) -> InputSchema | None:
    """Return how to read a first batch of one row, which is too little to choose features from. None for a longer."""
    table = open_table(origin, settings)
    if sum(len(binding.source.head().table) for binding in table.bindings) != 1:
        return None
    columns = Columns(table.roles.numeric, [], {}, table.roles.side, table.roles.excluded, table.lags)
    return InputSchema(evolve(columns, vectors=vectors_in(table.read_options)), table.read_options, table.contract)
