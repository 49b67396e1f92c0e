"""Metrics through the rule: each measurement is given its past, and what that past counts for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eigenline.core import AnyArray
from eigenline.watch import rule
from eigenline.watch.incidents import Fault, Finding, Key, State
from eigenline.watch.metrics import DISTANCE, METRICS, Metric, Phase
from eigenline.watch.observation import Observation
from eigenline.watch.rule import Standing


class Outcome(NamedTuple):
    """One metric of one subject, after the rule. The figures are in the metric's own units."""

    value: float
    forecast: float
    low: float  # the band in which it was expected
    high: float
    strength: float  # 0 if it moved the harmless way


def hold(night: Observation, metrics: Sequence[Metric], doubt_factor: float) -> dict[Key, Outcome]:
    """Return the outcome of each of these metrics, for every subject that can be measured tonight."""
    keys: list[Key] = []
    parts = []
    for metric in metrics:
        measurement = metric.measure(night)
        known = np.flatnonzero(np.isfinite(measurement.values))
        keys += (measured := [(metric.name, *measurement.subjects[at]) for at in known.tolist()])
        past = night.usual.values_of(measured) if measurement.past is None else measurement.past[:, known]
        past = np.zeros(past.shape) if metric.scale is DISTANCE else metric.scale.forward(past)
        unit, rows = (
            np.full(len(measurement.values), figure, float)[known] for figure in (measurement.unit, measurement.rows)
        )
        values, chance = measurement.values[known], metric.scale.chance * unit / np.sqrt(np.maximum(rows, 1))
        parts.append((values, metric.scale.forward(values), past, chance, metric.least * unit))
    if not keys:
        return {}
    values, now, past, chance, least = (np.concatenate(arrays, -1) for arrays in zip(*parts, strict=True))
    counts = [len(part[0]) for part in parts]
    traits = [(row.direction, row.is_seasonal, row.fault == Fault.CHANGE, row.fault.is_broken_data) for row in metrics]
    direction, *masks = np.repeat(traits, counts, axis=0).T
    seasonal, is_change, is_broken = np.array(masks, bool)
    doubt = doubt_factor * np.repeat([metric.doubt for metric in metrics], counts)
    # A night that went further is a precedent for a change. For broken data it must have been accepted, or be open.
    memory = night.usual.memory
    known_incidents = (incident for incident in memory.incidents if incident.state in (State.OPEN, State.ACCEPTED))
    is_known = memory.during({period for incident in known_incidents for period in incident.periods})
    covers_less = is_change | (is_known[:, None] & is_broken)
    held = rule.Held(now, past, _standing(night, keys, seasonal), chance, least, doubt, covers_less, seasonal)
    strength, forecast, room = rule.surprises(held, night.days)
    strength[direction * (now - forecast) < 0] = 0
    bands = np.split(np.array([forecast, forecast - room, forecast + room]), np.cumsum(counts[:-1], dtype=int), axis=1)
    band = np.hstack([metric.scale.back(part) for metric, part in zip(metrics, bands, strict=True)])
    return dict(zip(keys, map(Outcome, values.tolist(), *band.tolist(), strength.tolist()), strict=True))


def _standing(night: Observation, keys: Sequence[Key], seasonal: AnyArray) -> AnyArray:
    """Return nights by keys of what each past value counts for, which its incidents decide."""
    memory = night.usual.memory
    standing = np.full((len(memory.nights), len(keys)), Standing.NORMAL, np.int8)
    names, columns = (np.array([key[part] for key in keys]) for part in (0, 1))
    of_rows = np.full(len(keys), METRICS[keys[0][0]].phase == Phase.ROWS)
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
    standing[np.ix_(np.array([past.is_holiday for past in memory.nights], bool), seasonal)] = Standing.NOTHING
    standing[night.usual.measured_otherwise(columns)] = Standing.NOTHING
    return standing


def _touched(finding: Finding, names: AnyArray, columns: AnyArray, of_rows: AnyArray) -> AnyArray:
    """Return which metrics a finding casts doubt on."""
    if finding.fault == Fault.NIGHT:
        return np.ones(len(names), bool)
    if METRICS[finding.key[0]].phase == Phase.ROWS:
        return of_rows
    if finding.key[1]:
        return columns == finding.key[1]
    alike = [name for name, metric in METRICS.items() if metric.measure is METRICS[finding.key[0]].measure]
    return np.isin(names, alike) & (finding.fault != Fault.REFERENCE)
