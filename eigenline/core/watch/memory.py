"""All that the watch keeps from one night to the next. It does not grow with a stream's age."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
from attrs import evolve, frozen

from eigenline.core.watch.baseline import Baseline, Night
from eigenline.core.watch.incidents import Incident, State
from eigenline.core.watch.profile import DAY, Profile

NIGHTS = 28
SETTLED = 7  # nights, from which limits are mostly the stream's own
_MOST_SPOILT = 8
_SAME_PERIOD = 0.5  # of the shorter night's span


@frozen(eq=False, slots=False)
class Memory:
    columns: tuple[str, ...]
    nights: tuple[Night, ...] = ()  # oldest first
    incidents: tuple[Incident, ...] = ()
    before_last: tuple[Incident, ...] = ()  # the incidents to return to, should the last night be sent again
    last_number: float = 0
    last_incident: int = 0

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline(self.columns, self.nights, self.incidents)

    def same_period(self, tonight: Profile) -> Night | None:
        """The night that covers the same time as this one, and so was its first sending."""

        def overlaps(then: Profile) -> bool:
            common = min(then.end, tonight.end) - max(then.start, tonight.start)
            shorter = min(then.end - then.start, tonight.end - tonight.start)
            # A file that grows, or a window that slides, shares much with last night's and is a night of its own.
            return common >= _SAME_PERIOD * shorter and tonight.end // DAY <= then.end // DAY

        dated = [night for night in self.nights if np.isfinite(night.profile.start + tonight.start)]
        return next((night for night in reversed(dated) if overlaps(night.profile)), None)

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
            max(self.last_number, night.number),
            max([self.last_incident, *(each.id for each in incidents)]),
        )

    def accepting(self, ids: Collection[int]) -> "Memory":
        """With these open incidents as the new normal."""

        def accepted(incidents: Sequence[Incident]) -> tuple[Incident, ...]:
            return tuple(
                evolve(each, state=State.ACCEPTED) if each.id in ids and each.is_open else each for each in incidents
            )

        return evolve(self, incidents=accepted(self.incidents), before_last=accepted(self.before_last))
