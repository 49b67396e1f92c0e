"""What recent nights had in common, without their broken data."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
from attrs import frozen

from eigenline.core import AnyArray, Array, Indices, Mask, quantiles
from eigenline.watch.incidents import Fault, Incident, Key, State
from eigenline.watch.memory import Memory, Sample, picked, spoilt_periods
from eigenline.watch.tuning import CLIP, FEW_VALUES, FLOOR, KEPT_ROWS, LEAST_ROWS, RETURNING, SETTLED

SPREAD_PER_MEDIAN_ERROR = 1.48  # in a normal distribution
ROUNDING = 1e-9  # of a number's size


@frozen(eq=False)
class Seen:
    """The values that recent nights had, sorted by their tags."""

    tags: AnyArray
    columns: Indices
    values: Array
    shares: Array  # of the rows, on average
    lowest: Array  # on any night that had the value
    highest: Array
    nights: Array  # the share of the nights that had the value, if one more had lacked it


@frozen(eq=False)
class KeyPast:
    """The keys of a snapshot in order, and arrays of keys by columns."""

    keys: Array
    level: Array
    last: Array  # last night's values
    scale: Array
    errors: Array  # for each recent night, its values less the level of the nights before it


@frozen(eq=False, slots=False)
class Usual:
    """The past of tonight's columns. Its arrays have the columns in the order of ``names``."""

    memory: Memory
    names: tuple[str, ...]
    measures: tuple[bool, ...]
    counters: tuple[str, ...]
    may_have_key: bool = True

    @cached_property
    def _positions(self) -> list[Indices]:
        return [night.positions(self.names) for night in self.memory.nights]

    @cached_property
    def comparable(self) -> Mask:
        """Return nights by columns: where a column was there, and was measured as it is tonight."""
        was_there = np.array(self._positions).reshape(-1, len(self.names)) >= 0
        return was_there & ~self.measured_otherwise(self.names)

    def measured_otherwise(self, names: Sequence[str] | AnyArray) -> Mask:
        """Return nights by these columns: where a column was a meter and is none tonight, or the other way round."""
        found = np.zeros((len(self.memory.nights), len(names)), bool)
        for at, night in enumerate(self.memory.nights):
            if differing := set(night.counters) ^ set(self.counters):
                found[at] = np.isin(names, list(differing))
        return found

    @cached_property
    def sound(self) -> Mask:
        """Return nights by columns: where the data was comparable, and not broken."""
        sound = self.comparable & ~self.memory.during(spoilt_periods(self.memory.incidents))[:, None]
        for incident in self.memory.incidents:
            if incident.is_broken_data:
                nights, columns = self.memory.during(incident.periods), np.isin(self.names, incident.finding.columns)
                sound[np.ix_(nights, columns)] = False
        return sound

    @cached_property
    def current(self) -> Mask:
        """Return nights by columns: where the data was sound and recent, and no later break has been accepted."""
        current = self.sound & np.array([night.sample is not None for night in self.memory.nights], bool)[:, None]
        periods = np.array([night.arrival.period for night in self.memory.nights], str)
        for incident in self._accepted_breaks:
            current[np.ix_(periods < incident.periods[0], np.isin(self.names, incident.finding.columns))] = False
        return current

    @cached_property
    def _accepted_breaks(self) -> list[Incident]:
        """Return the accepted incidents after which a column's past no longer says how it relates to others."""
        accepted = (incident for incident in self.memory.incidents if incident.state == State.ACCEPTED)
        return [
            incident
            for incident in accepted
            if incident.finding.fault == Fault.COLUMN and incident.finding.kind != "empty"
        ]

    @cached_property
    def is_relearning(self) -> bool:
        """Return whether a column's past was set aside so recently that its relations are not yet known again."""
        recent = {night.arrival.period for night in self.memory.nights[-SETTLED:]}
        return any(incident.periods[0] in recent for incident in self._accepted_breaks)

    def as_measured(self, statistic: str) -> Array:
        """Return nights by columns of one of `Batch.statistics`, with NaN where it is not comparable."""
        return np.where(self.comparable, self._statistics[statistic], np.nan)

    @cached_property
    def _statistics(self) -> Mapping[str, Array]:
        return self.memory.statistics(self.names)

    def __getitem__(self, statistic: str) -> Array:
        """Return the same, with NaN wherever the data is not `current`."""
        return np.where(self.current, self.as_measured(statistic), np.nan)

    def values_of(self, keys: Sequence[Key]) -> Array:
        """Return nights by keys of the metrics' past values, with NaN where a night lacks one."""
        positions, table = self._metrics
        return table[:, [positions.get(key, -1) for key in keys]]

    @cached_property
    def _metrics(self) -> tuple[dict[Key, int], Array]:
        nights = self.memory.nights
        positions = {key: at for at, key in enumerate(dict.fromkeys(chain.from_iterable(past.keys for past in nights)))}
        table = np.full((len(nights), len(positions) + 1), np.nan)
        for at, night in enumerate(nights):
            table[at, list(map(positions.__getitem__, night.keys))] = night.readings[:, 0]
        return positions, table

    @cached_property
    def presence(self) -> tuple[list[str], Array]:
        """Return tonight's columns and then those that are gone, and nights by those: 1 where it came, else 0."""
        nights = self.memory.nights
        names = tuple(dict.fromkeys(chain(self.names, *(night.names for night in nights))))
        past = [
            np.where(earlier.positions(names) >= 0, 1, 0 if earlier.has_every_column else np.nan) for earlier in nights
        ]
        return list(names), np.reshape(past, (-1, len(names)))

    @cached_property
    def samples(self) -> list[tuple[Sample, Array]]:
        """Return each recent night's sample, with its cells in tonight's columns."""
        return self._samples(even_if_broken=np.zeros(len(self.names), bool))

    def _samples(self, even_if_broken: Mask) -> list[tuple[Sample, Array]]:
        return [
            (night.sample, picked(night.sample.cells, np.where(current | even_if_broken, positions, -1)))
            for night, positions, current in zip(self.memory.nights, self._positions, self.current, strict=True)
            if night.sample and current.any()
        ]

    @cached_property
    def pooled(self) -> Array:
        """Return the sampled rows of recent nights."""
        return np.vstack([np.empty((0, len(self.names))), *(cells for _, cells in self.samples)])

    @cached_property
    def level(self) -> Array:
        """Return each column's usual level."""
        return quantiles.median(self["level"])

    @cached_property
    def deviation(self) -> Array:
        """Return the rows' standard deviation, between the nights as well as within them."""
        within, between = (
            quantiles.mean(quantiles.winsorized(self["deviation"], 1 / SETTLED)),
            self["level"] - self.level,
        )
        deviation = np.hypot(within, SPREAD_PER_MEDIAN_ERROR * quantiles.median(np.abs(between)))
        rare_events = np.fmax.reduce(self["reach"] + np.abs(between), initial=0) / CLIP
        deviation = np.where(self.has_many_values, deviation, np.fmax(deviation, rare_events))
        return np.maximum(deviation, np.maximum(ROUNDING * np.abs(self.level), ROUNDING**8))

    @cached_property
    def has_many_values(self) -> Mask:
        """Return which columns take many values on most nights. The others are set points, rare events and the like."""
        return (quantiles.quantile(self["distinct"], 1 / 4) > FEW_VALUES) & (
            quantiles.quantile(self["deviation"], 1 / 4) > 0
        )

    @cached_property
    def varies(self) -> Mask:
        """Return which columns are measures that have had more than one value."""
        return self.deviation > np.maximum(2 * ROUNDING * np.abs(self.level), ROUNDING**8)

    @cached_property
    def seen(self) -> Seen:
        """Return the values of recent nights. Those from before an accepted break are known, but not expected."""
        found: list[tuple[AnyArray, ...]] = [(np.empty(0, np.uint64), np.empty(0, np.intp), *np.empty((3, 0)))]
        for night, positions, sound, current in zip(
            self.memory.nights, self._positions, self.sound, self.current, strict=True
        ):
            if night.sample:
                values, moved = night.sample.values, np.full(len(night.names), -1)
                moved[positions[sound]] = np.flatnonzero(sound)
                columns = moved[values.columns]
                parts = (values.tags(night.names), columns, values.values, values.shares, current[columns])
                found.append(tuple(part[columns >= 0] for part in parts))
        tags, columns, cells, shares, counts = map(np.concatenate, zip(*found, strict=True))
        tags, first, which = np.unique(tags, return_index=True, return_inverse=True)
        nights, lowest, highest = self.current.sum(0)[columns[first]], np.ones(len(tags)), np.zeros(len(tags))
        np.minimum.at(lowest, which, shares)
        np.maximum.at(highest, which, shares)
        mean_shares = np.bincount(which, shares * counts) / np.maximum(nights, 1)
        return Seen(
            tags, columns[first], cells[first], mean_shares, lowest, highest, np.bincount(which, counts) / (nights + 1)
        )

    @cached_property
    def texts(self) -> dict[float, str]:
        """Return the text of the values that recent nights kept, by hash."""
        return {value: text for sample, _ in self.samples for value, text in sample.texts.items()}

    @cached_property
    def key(self) -> int | None:
        """Return the column that names the rows of a snapshot: each value comes once a night, and comes again."""
        is_whole = ~(self.pooled[-KEPT_ROWS:] % 1 > 0).any(0) | ~np.array(self.measures)
        for column in sorted(np.flatnonzero(is_whole & self.may_have_key), key=self.measures.__getitem__):
            nights = [cells[:, column] for _, cells in self.samples if not np.isnan(cells[:, column]).all()][-2:]
            if len(nights) < 2 or len(np.unique(last := nights[-1])) < max(len(last), 2):
                continue
            may_be_a_code = len(last) >= LEAST_ROWS and np.isin(last, nights[0]).all()
            if np.isin(last, nights[0]).mean() >= RETURNING and (may_be_a_code or not self.measures[column]):
                return int(column)
        return None

    @cached_property
    def by_key(self) -> KeyPast:
        """Return the past of each key of a snapshot."""
        assert self.key is not None
        # While some keys are gone or renamed, the others still name their rows.
        samples = self._samples(even_if_broken=np.arange(len(self.names)) == self.key)
        nights = [cells[~np.isnan(cells[:, self.key])] for _, cells in samples[-2 * SETTLED :]]
        keys = np.unique(np.concatenate([cells[:, self.key] for cells in nights]))
        table = np.full((len(nights), len(keys), len(self.names)), np.nan)
        for at, cells in enumerate(nights):
            table[at, np.searchsorted(keys, cells[:, self.key])] = cells
        levels = np.array([quantiles.median(table[: end + 1][-SETTLED:]) for end in range(len(table))])
        errors = table[1:] - levels[:-1]
        scale = np.fmax(quantiles.spread(errors), FLOOR * np.abs(levels[-1]))
        # A few nights may show too little of a key's swings, so none is held more tightly than the middling keys.
        floor = np.fmax(quantiles.mean(quantiles.winsorized(scale, 1 / 4)), FLOOR * self.deviation)
        return KeyPast(keys, levels[-1], table[-1], np.fmax(scale, floor), errors)

    @cached_property
    def resting(self) -> Array:
        """Return the value far from its level on which each column has spent most of a night, such as a pump's 0."""
        seen, found = self.seen, np.full(len(self.names), np.nan)
        reach = CLIP * quantiles.quantile(self["deviation"], 3 / 4)
        is_far = np.abs(seen.values - self.level[seen.columns]) > reach[seen.columns]
        rests = is_far & (seen.highest > 1 / 2)
        found[seen.columns[rests]] = seen.values[rests]
        return found


def found_in(ordered: AnyArray, wanted: AnyArray) -> Indices:
    """Return the position of each wanted value in a sorted array, with -1 where it is absent."""
    at = np.searchsorted(ordered, wanted)
    return np.where(np.append(ordered, ordered.dtype.type(0))[at] == wanted, np.where(at < len(ordered), at, -1), -1)
