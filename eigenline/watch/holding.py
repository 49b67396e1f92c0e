"""Metrics through the rule: each reading is given its past, and what that past counts for."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from eigenline.core import AnyArray
from eigenline.watch import rule
from eigenline.watch.incidents import Fault, Finding, Key, State
from eigenline.watch.metrics import DISTANCE, METRICS, Metric, Stage
from eigenline.watch.rule import Standing
from eigenline.watch.tonight import Tonight
from eigenline.watch.tuning import RECENT, RESTLESS_MARGIN, RESTLESS_QUANTILE


@frozen
class Outcome:
    """One metric of one subject, after the rule. The figures are in the metric's own units."""

    value: float
    forecast: float
    low: float  # the band in which it was expected
    high: float
    strength: float  # 0 if it moved the harmless way


def hold(night: Tonight, metrics: Sequence[Metric], doubt_factor: float) -> dict[Key, Outcome]:
    """Return the outcome of each of these metrics, for every subject that can be measured tonight."""
    keys: list[Key] = []
    parts = []
    for metric in metrics:
        reading = metric.measure(night)
        known = np.flatnonzero(np.isfinite(reading.values)).tolist()
        own: list[Key] = [(metric.name, *reading.subjects[at]) for at in known]
        past = night.usual.values_of(own) if reading.past is None else reading.past[:, known]
        if metric.scale is DISTANCE:
            past = np.zeros(past.shape)
        unit, rows = (np.broadcast_to(each, len(reading.values))[known] for each in (reading.unit, reading.rows))
        chance = metric.scale.chance * unit / np.sqrt(np.maximum(rows, 1))
        values = reading.values[known]
        parts.append((values, metric.scale.forward(values), metric.scale.forward(past), chance, metric.least * unit))
        keys += own
    if not keys:
        return {}
    values, now, past, chance, least = (np.concatenate(each, -1) for each in zip(*parts, strict=True))
    of_key = [METRICS[name] for name, _, _ in keys]
    doubt = doubt_factor * np.array([metric.doubt for metric in of_key])
    # A night that went further is a precedent for a change. For broken data it must have been accepted, or be open.
    memory = night.usual.memory
    is_known = memory.during(
        {at for each in memory.incidents if each.is_open or each.state == State.ACCEPTED for at in each.periods}
    )
    faults = [metric.fault for metric in of_key]
    covers_less = np.array([fault == Fault.CHANGE for fault in faults]) | (
        is_known[:, None] & [fault.is_broken_data for fault in faults]
    )
    seasonal = np.array([metric.is_seasonal for metric in of_key])
    held = rule.Held(now, past, _standing(night, keys, seasonal), chance, least, doubt, covers_less, seasonal)
    strength, forecast, room = rule.surprises(held, night.days)
    strength[np.array([metric.direction for metric in of_key]) * (now - forecast) < 0] = 0
    band = np.array([forecast, forecast - room, forecast + room])
    for metric, end, part in zip(metrics, np.cumsum([len(part[0]) for part in parts]), parts, strict=True):
        band[:, end - len(part[0]) : end] = metric.scale.back(band[:, end - len(part[0]) : end])
    return dict(zip(keys, map(Outcome, values.tolist(), *band.tolist(), strength.tolist()), strict=True))


def _standing(night: Tonight, keys: Sequence[Key], seasonal: AnyArray) -> AnyArray:
    """Return nights by keys of what each past value counts for, which its incidents decide."""
    memory = night.usual.memory
    standing = np.full((len(memory.nights), len(keys)), Standing.NORMAL, np.int8)
    names, columns = (np.array([key[part] for key in keys]) for part in (0, 1))
    of_rows = np.array([METRICS[name].stage == Stage.ROWS for name in names.tolist()])
    for incident in memory.incidents:
        finding = incident.finding
        if incident.state == State.ACCEPTED or (incident.is_normal_now and finding.fault != Fault.ROWS):
            continue
        nights = memory.during(incident.periods)
        worth = np.full(len(nights), Standing.ONCE, np.int8)
        if incident.is_open and finding.fault != Fault.ROWS and incident.periods[0] < night.arrival.period:
            worth[:] = Standing.KNOWN
        elif finding.fault.is_broken_data:  # however long it lasted, it came once
            worth[~memory.during(incident.periods[:1])] = Standing.NOTHING
        cells = np.ix_(nights, _touched(finding, names, columns, of_rows))
        standing[cells] = np.minimum(standing[cells], worth[nights, None])
    standing[np.ix_(np.array([each.is_holiday for each in memory.nights], bool), seasonal)] = Standing.NOTHING
    for at, earlier in enumerate(memory.nights):
        if other_way := set(earlier.counters) ^ set(night.usual.counters):
            standing[at, np.isin(columns, list(other_way))] = Standing.NOTHING
    return standing


def _touched(finding: Finding, names: AnyArray, columns: AnyArray, of_rows: AnyArray) -> AnyArray:
    """Return which metrics a finding casts doubt on."""
    if finding.fault == Fault.NIGHT:
        return np.ones(len(names), bool)
    if METRICS[finding.key[0]].stage == Stage.ROWS:
        return of_rows
    if finding.key[1]:
        return columns == finding.key[1]
    is_alike = [METRICS[name].measure is METRICS[finding.key[0]].measure for name in names.tolist()]
    return np.array(is_alike) & (finding.fault != Fault.REFERENCE)


def restlessness(night: Tonight, metric: Metric) -> float:
    """Return the strength that a metric must pass: 1, or more if it often surprises on this stream.

    With many columns one of them is always a little surprising, and this is what allows for it.
    """
    recent = night.usual.memory.nights[-RECENT:]
    past = [each.surprises[metric.name] for each in recent if metric.name in each.surprises]
    if metric.scale is DISTANCE or len(past) <= 2:
        return 1.0
    return max(1.0, RESTLESS_MARGIN * float(np.quantile(past, RESTLESS_QUANTILE, method="lower")))
