"""One night's way through the watch: `examine` its columns, flag its rows, and `conclude`."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np
from attrs import Factory, evolve, frozen

from eigenline.core import Array, quantiles
from eigenline.watch import details
from eigenline.watch.batch import Batch
from eigenline.watch.counters import with_increments
from eigenline.watch.holding import Outcome, hold
from eigenline.watch.incidents import Fault, Finding, Incident, Key, State, opened
from eigenline.watch.memory import Arrival, Memory, Night, night_of
from eigenline.watch.metrics import METRICS, PLAIN, Phase
from eigenline.watch.observation import Observation
from eigenline.watch.rows import Flags, RowLimits, learned_limits
from eigenline.watch.tuning import COMMON, RIVAL, SETTLED
from eigenline.watch.usual import Usual
from eigenline.watch.vectors import familiar_rows, with_strangeness


@frozen(eq=False)
class Options:
    """What the user has said of a stream."""

    rate: float = 0.01  # the share of an ordinary night's rows that may be flagged
    muted: Collection[str] = ()
    holidays: Container[object] = ()  # of ISO days
    reference: int = 0  # the number of the data set's reference
    zone: str = ""  # the data set's, in which times that have a zone are told
    metrics: Collection[str] = Factory(lambda: tuple(METRICS))
    of_blocks: bool = False  # whether the past is blocks of one table, which has no keys or meters
    doubt_factor: float = 1.0  # on how much a short past widens the limits


@frozen(eq=False)
class Examined:
    """A night on its way through the phases."""

    night: Observation
    options: Options
    votes: Array  # on which columns are counters
    replaced: Night | None  # an earlier sending of this night
    withdrawn: Sequence[Incident]  # those that it alone had
    outcomes: Mapping[Key, Outcome] = Factory(dict)
    lasting: Sequence[Incident] = ()
    findings: Sequence[Finding] = ()

    @property
    def memory(self) -> Memory:
        """Return what the night is held against."""
        return self.night.usual.memory

    @property
    def is_holiday(self) -> bool:
        """Return whether a quiet or a busy night is no alarm."""
        return bool(self.night.arrival.date) and self.night.arrival.date in self.options.holidays

    @property
    def limits(self) -> RowLimits:
        """Return what flags the night's rows."""
        distance, cells = learned_limits(self.night.usual, self.options.rate)
        return evolve(self.night.limits, distance=distance, cells=cells)


@frozen(eq=False)
class Conclusion:
    """The watch's verdict on a night."""

    findings: tuple[Finding, ...]  # what began tonight, the gravest first
    incidents: tuple[Incident, ...]  # those that this night has, and those that it closed
    memory: Memory  # with tonight in it

    @property
    def status(self) -> str:
        """Return "alarm" if something new began, and otherwise "ok"."""
        return "alarm" if self.findings else "ok"

    @property
    def columns(self) -> list[str]:
        """Return the columns to blame, the most first."""
        return list(dict.fromkeys(column for finding in self.findings for column in finding.columns))


# `Watch.judge` holds any number of nights against one memory.
_usual = lru_cache(maxsize=1)(Usual)


def examine(memory: Memory, batch: Batch, arrival: Arrival, options: Options) -> Examined:
    """Return the night with its columns and their relations judged. Its rows are next, by `Examined.limits`."""
    replaced = next((night for night in memory.nights if night.arrival.period == arrival.period), None)
    memory = memory.without(arrival.period)
    if withdrawn := [incident for incident in memory.incidents if not incident.periods]:
        memory = evolve(memory, incidents=tuple(incident for incident in memory.incidents if incident.periods))
    if options.reference != memory.reference:
        memory = evolve(memory, reference=options.reference, anchors={})
    batch, counters, votes = (batch, (), np.empty(0)) if options.of_blocks else with_increments(batch, memory)
    usual = _usual(memory, batch.names, tuple(batch.is_measure.tolist()), counters, not options.of_blocks)
    cells = with_strangeness(batch.cells, batch.names, batch.vectors, familiar_rows(batch, usual))
    batch = evolve(batch, cells=cells) if batch.vectors else batch
    examined = Examined(
        Observation(batch, arrival, usual, batch.among(options.muted)), options, votes, replaced, withdrawn
    )
    return _through(_through(examined, Phase.COLUMNS), Phase.RELATIONS)


def _through(examined: Examined, phase: Phase) -> Examined:
    """Return the night after one phase, with the columns that it found at fault set aside."""
    night, options = examined.night, examined.options
    metrics = [metric for metric in METRICS.values() if metric.phase == phase and metric.name in options.metrics]
    outcomes = hold(night, metrics, options.doubt_factor)
    lasting = [*examined.lasting]
    for incident in examined.memory.incidents:
        applies = night.arrival.period in incident.periods or (
            incident.is_open and incident.periods[0] < night.arrival.period
        )
        if applies and METRICS[incident.finding.key[0]].phase == phase and _lasts(incident.finding, examined, outcomes):
            lasting.append(incident)

    known = [*examined.findings, *(incident.finding for incident in lasting)]
    news = {
        key: outcome for key, outcome in outcomes.items() if outcome.strength > 1 and _is_news(key, known, examined)
    }
    findings = [*examined.findings, *_findings(night, news)]

    known = [*findings, *(incident.finding for incident in lasting)]
    # In a night of a few rows, a column's change is those rows' own.
    at_fault = {
        finding.key[1]
        for finding in known
        if finding.fault.is_broken_data or (finding.fault == Fault.CHANGE and not night.has_few_rows)
        if finding.kind != "unfamiliar"  # the flags show which rows those are
    }
    if (night.batch.among(at_fault) & ~night.ignored).any():
        night = evolve(night, ignored=night.ignored | night.batch.among(at_fault))
    return evolve(examined, night=night, outcomes={**examined.outcomes, **outcomes}, lasting=lasting, findings=findings)


def _lasts(finding: Finding, examined: Examined, outcomes: Mapping[Key, Outcome]) -> bool:
    """Return whether tonight is nearer to what was found than to what was usual. Odd rows never last."""
    night, metric = examined.night, METRICS[finding.key[0]]
    if metric.phase == Phase.ROWS or set(finding.columns).intersection(examined.options.muted):
        return False
    if finding.kind == "key":
        if night.usual.key is None or finding.key[1] not in night.batch.names:
            return False
        is_named = [night.text(key) in finding.names for key in night.batch.cells[:, night.usual.key].tolist()]
        cells = night.batch.cells[is_named, night.batch.names.index(finding.key[1])]
        return bool((np.abs(cells - finding.figures[0]) < np.abs(cells - finding.figures[1])).any())
    if finding.key not in outcomes:  # it cannot be measured tonight, which is no sign that it is over
        return finding.fault.is_broken_data and finding.key[1] in ("", *night.batch.names)
    now, found, usual = metric.scale.forward(np.array([outcomes[finding.key].value, finding.observed, finding.usual]))
    return bool(abs(now - found) < abs(now - usual))


def _is_news(key: Key, known: Sequence[Finding], examined: Examined) -> bool:
    """Return whether a metric may alarm. What is muted may not, nor what follows from a known finding."""
    metric, night = METRICS[key[0]], examined.night
    is_excused = examined.is_holiday and (metric.is_seasonal or metric.fault == Fault.ROWS)
    relations_are_unsure = night.usual.is_relearning or (bool(known) and night.has_few_rows)
    if key[1] in examined.options.muted or is_excused or (metric.phase != Phase.COLUMNS and relations_are_unsure):
        return False
    return not any(_follows_from(finding, key) for finding in known)


def _follows_from(finding: Finding, key: Key) -> bool:
    """Return whether a metric would only tell of a known finding again."""
    metric, cause = METRICS[key[0]], METRICS[finding.key[0]]
    comes_later = list(METRICS).index(metric.name) >= list(METRICS).index(cause.name)
    breaks_a_column = metric.fault == Fault.COLUMN
    # A broken night explains all but a column that is broken by itself.
    stands_alone = breaks_a_column and metric.phase == Phase.COLUMNS and not metric.seasonal
    by_the_night = finding.fault == Fault.NIGHT and comes_later and not stands_alone
    by_the_column = finding.fault == Fault.COLUMN and key[1] == finding.key[1] and (comes_later or not breaks_a_column)
    by_odd_rows = finding.kind in ("key", "unfamiliar") and metric.kind in ("episode", "spread")
    # One relation that changes moves the others.
    is_graver = metric.fault.is_broken_data and not cause.fault.is_broken_data
    by_a_relation = (
        cause.phase == metric.phase == Phase.RELATIONS
        and not is_graver
        and (metric is cause or finding.fault != Fault.REFERENCE)
    )
    return by_the_night or by_the_column or by_odd_rows or by_a_relation


def _findings(night: Observation, news: Mapping[Key, Outcome]) -> list[Finding]:
    """Return what breaks the rule: for each column, or for the table, the first such metric in the table's order."""
    found: dict[str, Finding] = {}
    strongest: dict[str, float] = {}
    for key in sorted(news, key=lambda key: (list(METRICS).index(key[0]), -news[key].strength, key)):
        metric, strength = METRICS[key[0]], news[key].strength
        # One column that is out of line takes its partners with it.
        rivals = (outcome.strength for other, outcome in news.items() if other[0] == metric.name)
        if metric.phase != Phase.RELATIONS or strength >= RIVAL * max(rivals):
            subject = key[1] or (metric.fault if metric.fault != Fault.CHANGE else metric.name)
            strongest[subject] = max(strongest.get(subject, 0), strength)
            found.setdefault(subject, _finding_of(night, key, news[key]))
    findings = details.with_causes(night, [evolve(finding, strength=strongest[at]) for at, finding in found.items()])
    return [finding for finding in findings if finding.columns or METRICS[finding.key[0]].phase != Phase.ROWS]


def _finding_of(night: Observation, key: Key, outcome: Outcome) -> Finding:
    """Return the finding that a metric would be, with what its sentence names."""
    metric, columns = METRICS[key[0]], (key[1],) if key[1] else ()
    finding = Finding(key, metric.kind, metric.fault, columns, outcome.value, outcome.forecast)
    its_deviation = night.usual.deviation[night.batch.among(columns) & night.usual.varies]
    if metric.scale is PLAIN and len(its_deviation):
        finding = evolve(finding, sigmas=float((outcome.value - outcome.forecast) / its_deviation[0]))
    return metric.detail(night, finding)


def conclude(examined: Examined, flags: Flags, distances: Array) -> Conclusion:
    """Return the verdict. ``flags`` are of all the night's rows, and ``distances`` of those in its batch."""
    examined = _through(evolve(examined, night=examined.night.with_flags(flags)), Phase.ROWS)
    memory, arrival, lasting = examined.memory, examined.night.arrival, set(examined.lasting)
    findings = _gravest_first(examined)
    new = opened(findings, memory.last_incident, arrival.name, arrival.period, examined.withdrawn)
    if all(night.arrival.period < arrival.period for night in memory.nights):
        old = [incident.after(arrival.period, incident in lasting) for incident in memory.incidents]
        told = [now for now, then in zip(old, memory.incidents, strict=True) if then.is_open]
    else:  # a late night says nothing of how things stand now
        old = [incident.covering(arrival.period) if incident in lasting else incident for incident in memory.incidents]
        told = [incident for incident in old if incident.is_open and arrival.period in incident.periods]
        new = [incident.after(arrival.period, lasts=False) for incident in new]
    kept_ids = {incident.id for incident in new}
    mended = [earlier for earlier in examined.withdrawn if earlier.is_open and earlier.id not in kept_ids]
    told += [*new, *(evolve(earlier, state=State.ENDED, periods=(arrival.period,)) for earlier in mended)]
    memory = evolve(memory, anchors=_anchors(examined)).with_night(_remembered(examined, distances), old + new)
    return Conclusion(tuple(findings), tuple(told), memory)


def judged(memory: Memory, batch: Batch, arrival: Arrival, options: Options) -> tuple[Examined, Conclusion]:
    """Return a night that is held whole in its batch, and the verdict on it."""
    examined = examine(memory, batch, arrival, options)
    flags = examined.limits.flags(examined.night.batch.cells, batch.clock)
    return examined, conclude(examined, flags, flags.distance)


def learn(memory: Memory, nights: Iterable[tuple[Batch, Arrival]], options: Options) -> Memory:
    """Return the memory after nights of which nobody is told. What they broke teaches nothing, and has no id."""
    last_incident = memory.last_incident
    for batch, arrival in nights:
        memory = judged(memory, batch, arrival, options)[1].memory
    incidents = (
        evolve(incident, id=0, state=State.ENDED if incident.is_open else incident.state)
        if incident.id > last_incident
        else incident
        for incident in memory.incidents
    )
    return evolve(memory, incidents=tuple(incidents), last_incident=last_incident)


def _gravest_first(examined: Examined) -> list[Finding]:
    """Return tonight's findings, without those that only follow from another."""
    findings = sorted(
        examined.findings, key=lambda found: (found.fault != Fault.NIGHT, METRICS[found.key[0]].phase, -found.strength)
    )
    causes = [finding for finding in findings if finding.fault == Fault.NIGHT or finding.kind == "key"]
    of_the_night = [finding for finding in findings if finding.fault == Fault.NIGHT]
    return of_the_night + [
        found for found in findings if found.fault != Fault.NIGHT and _is_news(found.key, causes, examined)
    ]


def _anchors(examined: Examined) -> dict[str, float]:
    """Return the level from which each column's creep is measured. It is set once, by its first week."""
    usual, memory = examined.night.usual, examined.memory
    levels = usual["level"][-SETTLED:]
    has_a_week = np.flatnonzero(quantiles.known(levels) == SETTLED)
    anchors = {
        usual.names[at]: level
        for at, level in zip(has_a_week, quantiles.median(levels)[has_a_week].tolist(), strict=True)
    }
    return anchors | dict(memory.anchors)


def _remembered(examined: Examined, distances: Array) -> Night:
    """Return the night as the memory keeps it: its statistics, its metrics and a sample of its rows."""
    night, batch = examined.night, examined.night.batch
    remembered = night_of(batch, night.arrival, night.kept_rows)
    assert remembered.sample
    peaks = night.peaks
    if night.has_too_few_to_go_by:
        distances = np.full(len(distances), np.nan)
    if night.has_too_few_to_go_by or "peaks together" not in examined.options.metrics:
        peaks = np.full(len(peaks), np.nan)
    may_be_named = (night.among_seen >= 0) | (batch.values.shares >= COMMON) | (not night.usual.samples)
    texts = {value: batch.texts[value] for value in batch.values.values[may_be_named].tolist() if value in batch.texts}
    return evolve(
        remembered,
        statistics={**batch.statistics, "peak": peaks, "rising": examined.votes},
        sample=evolve(remembered.sample, distances=distances[night.kept_rows], texts=texts),
        keys=list(examined.outcomes),
        readings=np.array(
            [(outcome.value, outcome.low, outcome.high) for outcome in examined.outcomes.values()]
        ).reshape(-1, 3),
        counters=night.usual.counters,
        is_holiday=examined.is_holiday,
    )
