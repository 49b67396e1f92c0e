"""One night's way through the watch: ``examine`` its columns, flag its rows, and ``conclude``."""

from collections.abc import Collection, Sequence

import numpy as np
from attrs import evolve, frozen

from eigenline.core import Array, Mask
from eigenline.core.watch import broken, changes, episodes, rows
from eigenline.core.watch.baseline import Baseline, Night
from eigenline.core.watch.comparison import Comparison
from eigenline.core.watch.findings import BROKEN, SPOILS_COLUMN, SPOILS_NIGHT, Finding, Kind
from eigenline.core.watch.incidents import Incident, State, opened
from eigenline.core.watch.lasting import is_undone, lasts
from eigenline.core.watch.memory import Memory
from eigenline.core.watch.profile import Batch, profile_of

_LEEWAY = 3.0  # on limits for a change, when only a part of a night arrived
_SAME_EPISODE = 1.5  # times the strength of last night's


@frozen(eq=False)
class Verdict:
    findings: tuple[Finding, ...]  # what began tonight, the gravest first
    incidents: tuple[Incident, ...]  # those that are open, and those that closed tonight
    memory: Memory  # with tonight in it
    replaced: str = ""  # the name of the night of which this is a second sending

    @property
    def status(self) -> str:
        return "alarm" if self.findings else "ok"

    @property
    def columns(self) -> list[str]:
        """Most to blame first."""
        return list(dict.fromkeys(column for finding in self.findings for column in finding.columns))


@frozen(eq=False)
class Examined:
    """A night whose columns are checked, and whose rows are still to be flagged by ``limits``."""

    memory: Memory  # without a first sending of this night
    name: str
    number: float
    replaced: str
    compared: Comparison
    lasting: tuple[Incident, ...]
    findings: tuple[Finding, ...]
    limits: rows.RowLimits
    rate: float

    @property
    def is_latest(self) -> bool:
        return all(night.number < self.number for night in self.memory.nights)


def examine(
    memory: Memory, batch: Batch, name: str, muted: Collection[str] = (), rate: float = 0.01, replaces: str = ""
) -> Examined:
    """``replaces`` names an earlier sending of this night. One with the same times is known without it."""
    tonight = profile_of(batch)
    first_sending = memory.same_period(tonight) or next((n for n in memory.nights if n.name == replaces != ""), None)
    if first_sending:
        memory = memory.without(first_sending)
    number = first_sending.number if first_sending else _number_for(tonight.end, memory)
    memory = _without_undone(memory, Comparison(batch, tonight, memory.baseline, memory.baseline.among(muted)))
    # The first night has only itself to be held against, which is enough to flag its rows.
    baseline = memory.baseline if memory.baseline.whole.any() else Baseline(memory.columns, [Night(0, "", tonight)], [])
    compared = Comparison(batch, tonight, baseline, baseline.among(muted))
    lasting = [each for each in memory.incidents if each.is_open and lasts(each.finding, compared, muted)]
    findings: list[Finding] = []
    if baseline is memory.baseline:
        compared, findings = _check_columns(compared, [each.finding for each in lasting])
    findings = [each for each in findings if _is_new(each, lasting) and not set(each.columns) & set(muted)]
    limits = rows.row_limits(compared, baseline.among(c for each in findings for c in each.columns), rate)
    replaced = first_sending.name if first_sending else ""
    return Examined(memory, name, number, replaced, compared, tuple(lasting), tuple(findings), limits, rate)


def _without_undone(memory: Memory, compared: Comparison) -> Memory:
    """A return to the level before an absorbed change is no news."""
    undone = [each for each in memory.incidents if each.state == State.ABSORBED and is_undone(each.finding, compared)]
    incidents = tuple(evolve(each, state=State.ENDED) if each in undone else each for each in memory.incidents)
    return evolve(memory, incidents=incidents) if undone else memory


def _number_for(end: float, memory: Memory) -> float:
    """A night's place among the others: after the last, unless it arrives late."""
    earlier = [night.number for night in memory.nights if not night.profile.start > end]
    later = [night.number for night in memory.nights if night.profile.start > end]
    if not later or not earlier:  # a stream that starts over, further back than is remembered, goes by arrival
        return memory.last_number + 1
    return (min(later) + max((number for number in earlier if number < min(later)), default=min(later) - 1)) / 2


def _check_columns(compared: Comparison, known: Sequence[Finding]) -> tuple[Comparison, list[Finding]]:
    """Broken data first. A column that is found broken takes no part in the checks that follow."""
    tonight, baseline = compared.tonight, compared.baseline
    found = [*broken.in_the_batch(tonight, baseline), *broken.empty_or_stuck(tonight, baseline)]

    def without(kinds: Collection[Kind]) -> Comparison:
        ignored = compared.ignored | baseline.among(
            c for each in (*known, *found) if each.kind in kinds for c in each.columns
        )
        return compared if (ignored == compared.ignored).all() else evolve(compared, ignored=ignored)

    for check in (broken.swapped, broken.changed_unit, broken.misjoined):
        compared = without(SPOILS_COLUMN - {Kind.EMPTY})
        found += check(compared)
    compared = without(SPOILS_COLUMN)
    partial = any(each.kind in SPOILS_NIGHT for each in (*known, *found))
    return compared, [*found, *changes.new_categories(compared), *changes.changed(compared, _LEEWAY if partial else 1)]


def _is_new(finding: Finding, lasting: Sequence[Incident]) -> bool:
    """A column can move again while its last move is being absorbed, but what is broken cannot break again."""
    alike = [each.finding for each in lasting if each.finding.kind == finding.kind]
    if finding.kind in BROKEN | {Kind.LONG, Kind.UNSEEN}:
        return not any(set(finding.columns) <= set(each.columns) for each in alike)
    return True


def conclude(night: Examined, flags: rows.Flags) -> Verdict:
    """``flags`` are of all the night's rows, in time order if they have one."""
    memory, compared, findings, lasting = night.memory, night.compared, list(night.findings), list(night.lasting)
    baseline = compared.baseline
    news = rows.are_news(flags.distance, flags.ids, baseline)
    fit = _fit(night, flags, news)
    if baseline is memory.baseline and not findings:
        for found in episodes.episode(fit, flags, news, night.limits, baseline):
            again = [each for each in memory.incidents if each.is_open and _same_episode(each.finding, found)]
            lasting += again
            findings += [] if again else [found]
    findings.sort(key=lambda each: list(Kind).index(each.kind) if each.kind in BROKEN else 100 + 1 / each.strength)

    new = opened(findings, memory.last_incident + 1, night.name, night.number)
    if night.is_latest:
        old = [each.after(night.name, night.number, each in lasting) for each in memory.incidents]
        before_last = memory.incidents
    else:  # a late night says nothing of how things stand now
        old = [each.covering(night.number) if each in lasting else each for each in memory.incidents]
        new, before_last = [each.after(night.name, night.number, lasts=False) for each in new], memory.before_last
    told = [now for now, then in zip(old, memory.incidents, strict=True) if then.is_open] + new
    remembered = Night(night.number, night.name, compared.tonight, fit, rows.outliers_by_id(flags))
    return Verdict(tuple(findings), tuple(told), memory.with_night(remembered, old + new, before_last), night.replaced)


def _same_episode(earlier: Finding, now: Finding) -> bool:
    same = earlier.kind == now.kind and earlier.columns[0] == now.columns[0]
    return same and now.strength < _SAME_EPISODE * earlier.strength


def _fit(night: Examined, flags: rows.Flags, news: Mask) -> dict[str, Array]:
    """How tonight compared with its baseline, which is what later nights' limits are learned from."""
    compared = night.compared
    distance = np.where(news, flags.distance, 0).astype(float)
    fit = {
        "follows": compared.fit["follows"],
        "tail": np.quantile(distance, [1 - night.rate]),
        **episodes.column_peaks(compared, night.limits),
        **episodes.row_peaks(distance, compared.batch.times is not None),
    }
    if compared.baseline is not night.memory.baseline:
        return fit
    most = {f"most {kind}": each.max(keepdims=True) for kind, each in changes.novelties(compared).items()}
    return fit | most | compared.fit | {"shared": np.array([broken.most_shared(compared.tonight, compared.baseline)])}


def judge(
    memory: Memory, batch: Batch, name: str, muted: Collection[str] = (), rate: float = 0.01
) -> tuple[Verdict, rows.Flags]:
    """A night that is all in ``batch``."""
    night = examine(memory, batch, name, muted, rate)
    flags = night.limits.flags(batch.values, batch.clock, batch.ids)
    return conclude(night, flags), flags
