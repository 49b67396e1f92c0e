"""A memory from a data set's stored nights and its ledger, where the watch's own state is damaged or older."""

from collections.abc import Iterable, Sequence

import numpy as np
from attrs import evolve, frozen

from eigenline.core import quantiles
from eigenline.watch.batch import Batch
from eigenline.watch.incidents import Fault, Finding, Incident, State
from eigenline.watch.judging import Options, learn
from eigenline.watch.memory import Arrival, Memory
from eigenline.watch.metrics import METRICS, Phase


@frozen
class Recorded:
    """An open or accepted incident, as a ledger has it."""

    id: int
    kind: str
    columns: Sequence[str]
    since: str
    state: State
    words: str
    periods: tuple[str, ...]


def rebuilt(
    memory: Memory, nights: Iterable[tuple[Batch, Arrival]], recorded: Sequence[Recorded], options: Options
) -> Memory:
    """Return the memory after these nights, with the recorded incidents in place of what it would have found itself."""
    # Only a sample of each night is stored, and that need not have its worst rows.
    metrics = [name for name, metric in METRICS.items() if metric.phase != Phase.ROWS]
    memory = learn(memory, nights, evolve(options, metrics=metrics))
    incidents = list(memory.incidents)
    for record in recorded:
        for column in record.columns or [""]:
            alike = [
                incident
                for incident in incidents
                if not incident.id and incident.finding.key[1] == column and set(incident.periods) & set(record.periods)
            ]
            found = [incident.finding for incident in alike if incident.finding.kind == record.kind]
            finding = evolve(found[-1] if found else _finding_of(record, column, memory), words=record.words)
            incidents = [incident for incident in incidents if incident not in alike]
            incidents.append(Incident(record.id, finding, record.since, record.periods, record.state))
    return evolve(memory, incidents=tuple(incidents))


def _finding_of(record: Recorded, column: str, memory: Memory) -> Finding:
    """Return a finding on the first metric of the recorded kind, with its values during the incident and before it."""
    of_the_kind = [metric for metric in METRICS.values() if metric.kind == record.kind and metric.name != "share"]
    measured = {key for night in memory.nights[-1:] for key in night.keys}
    metric = max(of_the_kind or [METRICS["level"]], key=lambda candidate: (candidate.name, column, "") in measured)
    key = (metric.name, "" if metric.phase == Phase.ROWS else column, "")
    values, during = memory.history(key)[:, :1], memory.during(record.periods)
    observed, usual = float(quantiles.median(values[during])[0]), float(quantiles.median(values[~during])[0])
    if np.isnan(usual) and metric.scale.is_a_share:
        usual = 0.0
    fault = metric.fault if of_the_kind else Fault.COLUMN  # a cause, such as a change of unit
    return Finding(key, record.kind, fault, (column,) if column else (), observed, usual)
