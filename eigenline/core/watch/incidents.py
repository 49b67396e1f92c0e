"""An incident is a finding from the night it began until it ends, is absorbed as the new normal, or is accepted."""

from collections.abc import Collection, Sequence
from enum import StrEnum

from attrs import evolve, frozen

from eigenline.core.watch.findings import BROKEN, Finding

ABSORBED_AFTER = 3  # nights


class State(StrEnum):
    OPEN = "open"
    ENDED = "ended"
    ABSORBED = "absorbed"
    ACCEPTED = "accepted"


@frozen(eq=False)
class Incident:
    """Findings of one kind that began on one night share an id, and each runs its own course."""

    id: int
    finding: Finding
    since: str  # the name of its first night
    nights: tuple[float, ...]  # the numbers of those of its nights that are still remembered
    length: int = 1  # in nights
    state: State = State.OPEN

    @property
    def is_open(self) -> bool:
        return self.state == State.OPEN

    @property
    def is_normal_now(self) -> bool:
        return self.state in (State.ABSORBED, State.ACCEPTED) and bool(self.nights)

    @property
    def is_broken_data(self) -> bool:
        return self.finding.kind in BROKEN and self.state != State.ACCEPTED

    def after(self, number: float, lasts: bool) -> "Incident":
        """One night later."""
        if not self.is_open:
            return self
        if not lasts:
            return evolve(self, state=State.ENDED)
        longer = evolve(self, nights=(*self.nights, number), length=self.length + 1)
        if longer.length >= ABSORBED_AFTER and not self.is_broken_data:
            return evolve(longer, state=State.ABSORBED)
        return longer

    def covering(self, number: float) -> "Incident":
        return evolve(self, nights=tuple(sorted({*self.nights, number})))

    def without(self, number: float) -> "Incident":
        return self.within(set(self.nights) - {number})

    def within(self, numbers: Collection[float]) -> "Incident":
        return evolve(self, nights=tuple(number for number in self.nights if number in numbers))


def opened(
    findings: Sequence[Finding], last_id: int, name: str, number: float, withdrawn: Sequence[Incident]
) -> list[Incident]:
    """What a night's first sending had found too keeps its id."""
    ids = {each.finding.kind: each.id for each in withdrawn}
    new = [kind for kind in dict.fromkeys(finding.kind for finding in findings) if kind not in ids]
    ids |= {kind: last_id + 1 + at for at, kind in enumerate(new)}
    return [Incident(ids[finding.kind], finding, name, (number,)) for finding in findings]
