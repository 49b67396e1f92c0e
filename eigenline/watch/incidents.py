"""An incident is a finding from the night it began until it ends, is absorbed as the new normal, or is accepted."""

from collections.abc import Sequence
from enum import StrEnum

from attrs import evolve, frozen

from eigenline.watch.tuning import ABSORBED_AFTER


class Fault(StrEnum):
    """What a finding means, which decides the life of its incident. The gravest comes first."""

    NIGHT = "broken night"  # stays open, and the night teaches nothing
    COLUMN = "broken column"  # stays open, and the column teaches nothing
    CHANGE = "change"  # is absorbed if it lasts
    ROWS = "odd rows"  # the same, but it says nothing against the rest of its columns
    REFERENCE = "old reference"  # stays open until there is a new one

    @property
    def is_broken_data(self) -> bool:
        """Return whether the data is at fault, and not the world that it measures."""
        return self in (Fault.NIGHT, Fault.COLUMN)


class State(StrEnum):
    """Where an incident stands."""

    OPEN = "open"
    ENDED = "ended"
    ABSORBED = "absorbed"
    ACCEPTED = "accepted"


# A metric's name, its column and its level. The last two are empty where the metric has none.
Key = tuple[str, str, str]


@frozen
class Finding:
    """A metric that broke the rule."""

    key: Key
    kind: str  # the metric's, or that of a cause which is sure
    fault: Fault
    columns: tuple[str, ...]  # to blame; none if it is the whole night's
    observed: float  # the metric
    usual: float  # its forecast
    strength: float = 1.0  # as a multiple of what it takes to alarm
    sigmas: float = 0.0  # how far the column's level moved, in the deviations of its rows
    names: tuple[str, ...] = ()  # the levels, keys or other columns that the sentence names
    figures: tuple[float, ...] = ()  # the value and the usual one of what it names
    words: str = ""  # its sentence, if that is all that is known of it


@frozen(eq=False)
class Incident:
    """Findings of one kind that began on one night share an id, and each runs its own course."""

    id: int
    finding: Finding
    since: str  # the name of its first night
    periods: tuple[str, ...]  # of its nights
    state: State = State.OPEN
    closed_on: str = ""  # the period of the night that closed it

    @property
    def is_open(self) -> bool:
        """Return whether it still goes on."""
        return self.state == State.OPEN

    @property
    def is_normal_now(self) -> bool:
        """Return whether what it found has become the normal state."""
        return self.state in (State.ABSORBED, State.ACCEPTED)

    @property
    def is_broken_data(self) -> bool:
        """Return whether its nights must teach nothing."""
        return self.finding.fault.is_broken_data and not self.is_normal_now

    def covering(self, period: str) -> "Incident":
        """Return the incident with one more night."""
        return evolve(self, periods=tuple(sorted({*self.periods, period})))

    def after(self, period: str, lasts: bool) -> "Incident":
        """Return the incident after the newest night."""
        if not self.is_open:
            return self
        if not lasts:
            return evolve(self, state=State.ENDED, closed_on=period)
        longer = self.covering(period)
        if len(longer.periods) >= ABSORBED_AFTER and self.finding.fault in (Fault.CHANGE, Fault.ROWS):
            return evolve(longer, state=State.ABSORBED, closed_on=period)
        return longer

    def without(self, period: str, is_newest: bool) -> "Incident":
        """Return the incident as if a night had never come. What was accepted stays so."""
        if self.state == State.ACCEPTED:
            return self
        state = State.OPEN if is_newest and self.closed_on == period else self.state
        return evolve(self, periods=tuple(other for other in self.periods if other != period), state=state)


def opened(
    findings: Sequence[Finding], last_id: int, name: str, period: str, withdrawn: Sequence[Incident]
) -> list[Incident]:
    """Return an incident for each finding. What the night's first sending had found too keeps its id."""
    ids = {incident.finding.kind: incident.id for incident in withdrawn}
    new_kinds = [kind for kind in dict.fromkeys(finding.kind for finding in findings) if kind not in ids]
    ids |= {kind: number for number, kind in enumerate(new_kinds, last_id + 1)}
    return [Incident(ids[finding.kind], finding, name, (period,)) for finding in findings]
