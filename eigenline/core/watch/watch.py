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
from eigenline.core.watch.profile import Batch, NightProfile, profile_of

_LEEWAY = 3.0  # on limits for a change, when only a part of a night arrived
_WEEKEND = 3  # nights
_GIANT = 8.0  # deviations
_SAME_EPISODE = 1.5  # times the strength of last night's


@frozen
class Arrival:
    """What is known of a batch apart from its rows. Where those have dates, the dates say more."""

    arrival: int
    name: str
    replaces: int | None = None  # the arrival of an earlier sending of the same night


@frozen(eq=False)
class Conclusion:
    findings: tuple[Finding, ...]  # what began tonight, the gravest first
    incidents: tuple[Incident, ...]  # those that are open, and those that closed tonight
    memory: Memory  # with tonight in it
    replaced: Night | None  # the night of which this is a second sending
    news: Mask  # the rows that are not far out on every night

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
    by_date: bool  # whether its rows' dates say which night it is
    arrival: int
    number: float
    replaced: Night | None
    withdrawn: tuple[Incident, ...]  # those that the first sending opened
    compared: Comparison
    lasting: Sequence[Incident]
    findings: Sequence[Finding]
    limits: rows.RowLimits
    rate: float

    @property
    def is_latest(self) -> bool:
        return all(night.number < self.number for night in self.memory.nights)


def examine(memory: Memory, batch: Batch, sending: Arrival, muted: Collection[str], rate: float) -> Examined:
    """``rate`` is the share of an ordinary night's rows that may be flagged."""
    tonight = profile_of(batch)
    first_sending = next((night for night in memory.nights if night.arrival == sending.replaces), None)
    if timed := memory.keeps_time(tonight):
        first_sending = memory.same_period(tonight)
    number, withdrawn = memory.place_of(tonight, sending.replaces is not None), tuple[Incident, ...]()
    if first_sending:
        number = first_sending.number
        withdrawn = tuple(each for each in memory.incidents if each.nights == (number,) and each.length == 1)
        memory = memory.without(first_sending)
    name = _date_of(tonight, memory) if timed else sending.name
    memory = _in_hindsight(memory, Comparison(batch, tonight, memory.baseline, memory.baseline.among(muted)))
    baseline = memory.baseline if memory.baseline.whole.any() else _by_itself(batch, tonight, memory)
    compared = Comparison(batch, tonight, baseline, baseline.among(muted))
    lasting = [each for each in memory.incidents if each.is_open and lasts(each.finding, compared, muted)]
    findings: list[Finding] = []
    if baseline is memory.baseline:
        compared, findings = _check_columns(compared, [each.finding for each in lasting])
    findings = [each for each in _not_yet_open(findings, lasting) if not set(each.columns) & set(muted)]
    limits = rows.row_limits(compared, baseline.among(c for each in findings for c in each.columns), rate)
    return Examined(
        memory,
        name,
        timed,
        sending.arrival,
        number,
        first_sending,
        withdrawn,
        compared,
        lasting,
        findings,
        limits,
        rate,
    )


def _date_of(tonight: NightProfile, memory: Memory) -> str:
    """With the hour, if the day has had another batch."""
    day = str(np.datetime64(int(tonight.day // 1), "D"))
    taken = any(night.name == day for night in memory.nights)
    return str(np.datetime64(int(tonight.start // 60), "m")).replace("T", " ") if taken else day


def _by_itself(batch: Batch, tonight: NightProfile, memory: Memory) -> Baseline:
    """A first night has only itself to be held against. Its giants, if they have ids, are taken to be standing."""
    gross = (np.abs(batch.values - tonight["level"]) > _GIANT * tonight["deviation"]) & (tonight["deviation"] > 0)
    giants = {} if batch.ids is None else dict.fromkeys(batch.ids[gross.any(1)].tolist(), np.inf)
    return Baseline(memory.columns, [Night(0, "", 0, tonight, outliers=giants)], [])


def _in_hindsight(memory: Memory, compared: Comparison) -> Memory:
    """An absorbed change that is undone was no new level, and few rows on the same weekday again were no fault."""
    weekday = {night.number for night, alike in zip(memory.nights, compared.week, strict=True) if alike}
    incidents = []
    for each in memory.incidents:
        if each.state == State.ABSORBED and is_undone(each.finding, compared):
            each = evolve(each, state=State.ENDED)
        again = each.state == State.ENDED and each.finding.kind == Kind.SHORT and weekday & set(each.nights)
        if not (again and each.length <= _WEEKEND and lasts(each.finding, compared, ())):
            incidents.append(each)
    return memory if tuple(incidents) == memory.incidents else evolve(memory, incidents=tuple(incidents))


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
    if any(each.kind in SPOILS_NIGHT for each in known):  # such nights are in no baseline to show what is usual
        return compared, found
    partial = any(each.kind in SPOILS_NIGHT for each in found)
    return compared, [*found, *changes.new_categories(compared), *changes.changed(compared, _LEEWAY if partial else 1)]


def _not_yet_open(findings: Sequence[Finding], lasting: Sequence[Incident]) -> list[Finding]:
    """A column can move again while its last move is being absorbed, but what is broken cannot break again."""

    def subjects(finding: Finding) -> set[tuple[Kind, str]]:
        return {(finding.kind, name) for name in finding.columns or ("",)}

    once = BROKEN | {Kind.LONG, Kind.UNSEEN}
    known = {subject for each in lasting if each.finding.kind in once for subject in subjects(each.finding)}
    return [finding for finding in findings if not subjects(finding) <= known]


def conclude(night: Examined, flags: rows.Flags) -> Conclusion:
    """``flags`` are of all the night's rows, in time order if they have one."""
    memory, compared, findings, lasting = night.memory, night.compared, list(night.findings), set(night.lasting)
    baseline = compared.baseline
    news = rows.are_news(flags.distance, flags.ids, baseline)
    fit = _fit(night, flags, news)
    if baseline is memory.baseline and not findings and not any(each.finding.kind in SPOILS_NIGHT for each in lasting):
        for found in episodes.episode(fit, flags, news, night.limits, baseline):
            again = [each for each in memory.incidents if each.is_open and _same_episode(each.finding, found)]
            again *= _same_row(flags, news, baseline)
            lasting.update(again)
            findings += [] if again else [found]
    findings.sort(key=lambda each: list(Kind).index(each.kind) if each.kind in BROKEN else 100 + 1 / each.strength)

    new = opened(findings, memory.last_incident, night.name, night.number, night.withdrawn)
    if night.is_latest:
        old = [each.after(night.number, each in lasting) for each in memory.incidents]
        before_last = memory.incidents
    else:  # a late night says nothing of how things stand now
        old = [each.covering(night.number) if each in lasting else each for each in memory.incidents]
        new, before_last = [each.after(night.number, lasts=False) for each in new], memory.before_last
    told = [now for now, then in zip(old, memory.incidents, strict=True) if then.is_open] + new
    gone = [each for each in night.withdrawn if each.is_open and each.id not in {own.id for own in new}]
    told += [each.after(night.number, lasts=False) for each in gone]
    remembered = Night(
        night.number,
        night.name,
        night.arrival,
        compared.tonight,
        fit,
        rows.outliers_by_id(flags, baseline is not memory.baseline),
    )
    memory = memory.with_night(remembered, old + new, before_last)
    return Conclusion(tuple(findings), tuple(told), memory, night.replaced, news)


def _same_episode(earlier: Finding, now: Finding) -> bool:
    same = earlier.kind == now.kind and earlier.columns[0] == now.columns[0]
    return same and now.strength < _SAME_EPISODE * earlier.strength


def _same_row(flags: rows.Flags, news: Mask, baseline: Baseline) -> bool:
    """Where rows are known by ids that come again, tonight's worst must have been far out last night too."""
    if flags.ids is None or baseline.nights[-1].profile.in_order:
        return True
    worst = int((flags.distance * news).argmax())
    return bool(flags.distance[worst] < 4 * baseline.nights[-1].outliers.get(int(flags.ids[worst]), 0))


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
