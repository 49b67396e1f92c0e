"""All that the watch keeps from one night to the next. It does not grow with a stream's age."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from attrs import Factory, evolve, frozen

from eigenline.core import AnyArray, Array, Indices, Mask
from eigenline.watch.batch import Batch, Values
from eigenline.watch.incidents import Fault, Incident, Key, State
from eigenline.watch.tuning import HISTORY, KEPT_CELLS, LEAST_ROWS, RECENT, SETTLED


@frozen
class Arrival:
    """Which night a batch is. Periods sort as text, and a night replaces an earlier one of the same period."""

    period: str
    name: str
    date: str = ""  # the ISO day, if it is known


@frozen(eq=False)
class Sample:
    """Some rows of a recent night, and its commonest values."""

    cells: Array
    clock: Array  # the rows' times, or NaN
    distances: Array  # of those rows, from the nights before
    values: Values
    texts: Mapping[float, str]  # of the values that a sentence may have to name
    vectors: Mapping[str, AnyArray] = Factory(dict)  # the same rows' numbers


@frozen(eq=False)
class Night:
    """A night as the watch remembers it."""

    arrival: Arrival
    rows: int
    span: tuple[float, float]  # its first and last time, or NaN
    names: tuple[str, ...]
    statistics: Mapping[str, Array]  # for each column: gaps, level, low, high, deviation and others
    sketch: Array
    sample: Sample | None  # dropped once the night is no longer recent
    keys: Sequence[Key] = ()
    readings: Array = Factory(lambda: np.empty((0, 3)))  # for each key: the value, and the ends of the expected band
    counters: tuple[str, ...] = ()  # the columns that were measured by their increments
    is_holiday: bool = False
    has_every_column: bool = True

    def positions(self, names: Sequence[str]) -> Indices:
        """Return where this night had these columns, with -1 for one that it lacked."""
        if names == self.names:
            return np.arange(len(names))
        position = {name: at for at, name in enumerate(self.names)}
        return np.array([position.get(name, -1) for name in names], np.intp)

    def without_columns(self, unwanted: Collection[str]) -> "Night":
        """Return the night as if it had never had these columns."""
        names = tuple(name for name in self.names if name not in unwanted)
        kept, sample = self.positions(names), self.sample
        if sample:
            values, stays = sample.values, np.isin(sample.values.columns, kept)
            values = Values(kept.searchsorted(values.columns[stays]), values.values[stays], values.shares[stays])
            sample = evolve(sample, cells=sample.cells[:, kept], values=values)
        statistics = {name: figures[kept] for name, figures in self.statistics.items()}
        return evolve(self, names=names, statistics=statistics, sample=sample)


def picked(values: Array, positions: Indices) -> Array:
    """Return these positions of the last axis, with NaN for -1."""
    return np.concatenate([values, np.full((*values.shape[:-1], 1), np.nan)], -1)[..., positions]


@frozen(eq=False)
class Memory:
    """The nights and the incidents of one series."""

    nights: tuple[Night, ...] = ()  # oldest first
    incidents: tuple[Incident, ...] = ()
    last_incident: int = 0
    reference: int = 0  # the number of the data set's reference
    anchors: Mapping[str, float] = Factory(dict)  # each column's level when that reference was new
    history_period: str = ""  # of a first batch that was learned as days
    uncut: Night | None = None  # that batch as one night, in case the next is as long

    def without(self, period: str) -> "Memory":
        """Return the memory as if that night had never come. An incident of that night alone is left with none."""
        if all(night.arrival.period != period for night in self.nights):
            return self
        is_newest = self.nights[-1].arrival.period == period
        return evolve(
            self,
            nights=tuple(night for night in self.nights if night.arrival.period != period),
            incidents=tuple(incident.without(period, is_newest) for incident in self.incidents),
        )

    def without_columns(self, unwanted: set[str]) -> "Memory":
        """Return the memory as if no night had had these columns, so that none misses them."""
        if not any(unwanted.intersection(night.names) for night in self.nights):
            return self
        return evolve(self, nights=tuple(night.without_columns(unwanted) for night in self.nights))

    def with_night(self, night: Night, incidents: Sequence[Incident]) -> "Memory":
        """Return the memory with one more night, less what has grown too old."""
        nights = sorted([*self.nights, night], key=lambda past: past.arrival.period)
        needed = _before_broken_data(nights, incidents)
        if len(nights) > HISTORY + len(needed):
            nights.remove(next(past for past in nights if past.arrival.period not in needed))
        cells = 0
        for age, past in enumerate(reversed(nights)):
            is_recent = cells <= KEPT_CELLS and (age < RECENT or past.rows < LEAST_ROWS)
            if past.sample and not is_recent and past.arrival.period not in needed:
                nights[-1 - age] = evolve(past, sample=None)
            cells += (
                sum(array.size for array in (past.sample.cells, *past.sample.vectors.values())) if past.sample else 0
            )
        remembered = {past.arrival.period for past in nights}
        kept = tuple(
            incident for incident in incidents if incident.is_open or remembered.intersection(incident.periods)
        )
        last_incident = max([self.last_incident, *(incident.id for incident in incidents)])
        return evolve(self, nights=tuple(nights), incidents=kept, last_incident=last_incident, uncut=None)

    def accepting(self, ids: Collection[int]) -> "Memory":
        """Return the memory with these open incidents as the new normal."""
        incidents = (
            evolve(incident, state=State.ACCEPTED) if incident.id in ids and incident.is_open else incident
            for incident in self.incidents
        )
        return evolve(self, incidents=tuple(incidents))

    def history(self, key: Key) -> Array:
        """Return nights by one metric's value and the two ends of the band that was expected of it."""
        found = [night.readings[night.keys.index(key)] if key in night.keys else [np.nan] * 3 for night in self.nights]
        return np.array(found).reshape(-1, 3)

    def statistics(self, columns: Sequence[str]) -> Mapping[str, Array]:
        """Return nights by columns of each of `Batch.statistics`, as it was measured."""
        if not self.nights:
            return defaultdict(lambda: np.empty((0, len(columns))))
        names = list(self.nights[-1].statistics)
        tables = [
            picked(np.array([night.statistics[name] for name in names]), night.positions(columns))
            for night in self.nights
        ]
        return dict(zip(names, np.stack(tables, 1), strict=True))

    def during(self, periods: Collection[str]) -> Mask:
        """Return which nights have one of these periods."""
        return np.array([night.arrival.period in periods for night in self.nights], bool)


def _before_broken_data(nights: Sequence[Night], incidents: Sequence[Incident]) -> set[str]:
    """Return the periods of the last nights before each open break, which are kept however long it lasts."""
    periods = [night.arrival.period for night in nights]
    starts = {
        bisect_left(periods, incident.periods[0])
        for incident in incidents
        if incident.is_open and incident.is_broken_data
    }
    return {period for start in starts for period in periods[:start][-SETTLED:]}


def spoilt_periods(incidents: Sequence[Incident]) -> set[str]:
    """Return the periods of the nights that were broken as a whole."""
    spoilt = (known for known in incidents if known.is_broken_data and known.finding.fault == Fault.NIGHT)
    return {period for incident in spoilt for period in incident.periods}


def night_of(batch: Batch, arrival: Arrival, rows: Indices) -> Night:
    """Return what a night shows by itself, with these of its rows as the sample."""
    clock = np.full(len(rows), np.nan) if batch.clock is None else batch.clock[rows]
    sample = Sample(
        batch.cells[rows], clock, np.full(len(rows), np.nan), batch.values, batch.texts, batch.vectors_at(rows)
    )
    facts = (batch.rows, batch.span, batch.names, batch.statistics, batch.sketch)
    return Night(arrival, *facts, sample, has_every_column=batch.has_every_column)
