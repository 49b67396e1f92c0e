"""All that the watch keeps from one night to the next. It does not grow with a stream's age."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
from attrs import evolve, frozen

from eigenline.core import Array
from eigenline.core.watch.baseline import Baseline, Night
from eigenline.core.watch.incidents import Incident, State
from eigenline.core.watch.profile import DAY, NightProfile, shared_rows

NIGHTS = 28
SETTLED = 7  # nights, from which limits are mostly the stream's own
_MOST_SPOILT = 8
_LONGEST = 32 * DAY
_SAME_PERIOD = 0.5  # of the shorter night's span


@frozen(eq=False, slots=False)
class Memory:
    columns: tuple[str, ...]
    nights: tuple[Night, ...] = ()  # oldest first
    incidents: tuple[Incident, ...] = ()
    before_last: tuple[Incident, ...] = ()  # the incidents to return to, should the last night be sent again
    last_incident: int = 0
    counters: tuple[str, ...] = ()  # the columns that are remembered by their increments

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline(self.columns, self.nights, self.incidents)

    def keeps_time(self, tonight: NightProfile) -> bool:
        """Whether times say which night a batch is, unlike a clock that restarts or the dates when stores opened."""
        starts = [night.profile.start for night in self.nights]
        advances = len(set(starts)) > max(len(starts) / 2, 1)
        again = len(starts) == 1 and (starts[0] != tonight.start or shared_rows(self.nights[0].profile, tonight) > 0.3)
        return tonight.end - tonight.start < _LONGEST and (advances or again or not starts)

    def same_period(self, tonight: NightProfile) -> Night | None:
        """The night that covers the same time as this one, and so was its first sending."""

        def overlaps(then: NightProfile) -> bool:
            common = np.minimum(then.end, tonight.end) - np.maximum(then.start, tonight.start)
            shorter = min(then.end - then.start, tonight.end - tonight.start)
            # A file that grows, or a window that slides, shares much with last night's and is a night of its own.
            return bool(common >= _SAME_PERIOD * shorter and tonight.end // DAY <= then.end // DAY)

        return next((night for night in reversed(self.nights) if overlaps(night.profile)), None)

    def place_of(self, tonight: NightProfile, sent_again: bool) -> float:
        """The number of a new night: after the last, unless it is late and belongs between two that are known."""
        numbers = [night.number for night in self.nights]
        later = [at for at, night in enumerate(self.nights) if night.profile.start > tonight.end]
        if self.keeps_time(tonight) and later and later[0]:
            return (numbers[later[0] - 1] + numbers[later[0]]) / 2
        if self.keeps_time(tonight) and later and sent_again:  # its first sending is forgotten already
            return numbers[0] - 1
        return max(numbers, default=0) // 1 + 1

    def without(self, first_sending: Night) -> "Memory":
        nights = tuple(night for night in self.nights if night is not first_sending)
        if first_sending is self.nights[-1]:
            return evolve(self, nights=nights, incidents=self.before_last)
        return evolve(
            self, nights=nights, incidents=tuple(each.without(first_sending.number) for each in self.incidents)
        )

    def with_night(self, night: Night, incidents: Sequence[Incident], before_last: Sequence[Incident]) -> "Memory":
        nights = sorted([*self.nights, night], key=lambda each: each.number)
        if len(nights) > NIGHTS:
            # However long batches keep arriving broken, they never push out the last good ones.
            spoilt = np.flatnonzero(~Baseline(self.columns, nights, incidents).whole)
            del nights[spoilt[0] if len(spoilt) > _MOST_SPOILT else 0]
        remembered = {each.number for each in nights}
        return Memory(
            self.columns,
            tuple(nights),
            tuple(each.within(remembered) for each in incidents if each.is_open or remembered & set(each.nights)),
            tuple(before_last),
            max([self.last_incident, *(each.id for each in incidents)]),
            self.counters,
        )

    def with_columns(self, columns: Sequence[str]) -> "Memory":
        """For other columns. Those that are new have been gaps until now."""
        if tuple(columns) == self.columns:
            return self
        at = np.array([self.baseline.positions.get(name, -1) for name in columns])

        def moved(values: Array) -> Array:
            return np.where(at >= 0, values[..., at], np.nan)

        def of_night(night: Night) -> Night:
            statistics = {name: moved(own) for name, own in night.profile.statistics.items()}
            statistics["gaps"] = np.nan_to_num(statistics["gaps"], nan=1)
            profile = evolve(night.profile, statistics=statistics, sample=moved(night.profile.sample))
            fit = {name: moved(own) if len(own) > 1 else own for name, own in night.fit.items()}
            return evolve(night, profile=profile, fit=fit)

        def kept(incidents: Sequence[Incident]) -> tuple[Incident, ...]:
            return tuple(each for each in incidents if set(each.finding.columns) <= set(columns))

        nights = tuple(map(of_night, self.nights))
        counters = tuple(name for name in self.counters if name in columns)
        incidents = kept(self.incidents), kept(self.before_last)
        return Memory(tuple(columns), nights, *incidents, self.last_incident, counters)

    def accepting(self, ids: Collection[int]) -> "Memory":
        """With these open incidents as the new normal."""

        def accepted(incidents: Sequence[Incident]) -> tuple[Incident, ...]:
            return tuple(
                evolve(each, state=State.ACCEPTED) if each.id in ids and each.is_open else each for each in incidents
            )

        return evolve(self, incidents=accepted(self.incidents), before_last=accepted(self.before_last))
