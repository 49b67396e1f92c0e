"""``watch.json`` and ``watch.npz``: what the watch remembers, as it stood after one night."""

from pathlib import Path
from typing import Any

import numpy as np

from eigenline.core.watch.baseline import Night
from eigenline.core.watch.findings import Finding, Kind
from eigenline.core.watch.incidents import Incident, State
from eigenline.core.watch.memory import Memory
from eigenline.core.watch.profile import NightProfile
from eigenline.errors import InputError
from eigenline.formats import packing

NAME = "watch"


def write_memory(memory: Memory, folder: Path) -> None:
    content = {
        "columns": memory.columns,
        "nights": [_night(night) for night in memory.nights],
        "incidents": list(map(_incident, memory.incidents)),
        "incidents_before_last": list(map(_incident, memory.before_last)),
        "last_incident": memory.last_incident,
        "counters": memory.counters,
    }
    packing.save(content, folder, NAME, {})


def read_memory(folder: Path) -> Memory:
    """Raises InputError if the files are missing or damaged."""
    stored = packing.load(folder, NAME, {})
    try:
        return Memory(
            tuple(stored["columns"]),
            tuple(_read_night(*night) for night in stored["nights"]),
            tuple(map(_read_incident, stored["incidents"])),
            tuple(map(_read_incident, stored["incidents_before_last"])),
            stored["last_incident"],
            tuple(stored["counters"]),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The watch's state in {folder} is damaged ({error!r}).") from error


def _night(night: Night) -> list[Any]:
    """Its figures, then its arrays: the columns' statistics, its fit, the sampled rows, their times and the sketch."""
    profile = night.profile
    figures = {
        "place": night.number,
        "name": night.name,
        "arrival": int(night.arrival),
        "rows": int(profile.rows),
        "in_order": profile.in_order,
        "span": [None if np.isnan(end) else end for end in (profile.start, profile.end)],
        "repeated": profile.repeated,
        "statistics": list(profile.statistics),
        "fit": {measure: len(own) for measure, own in night.fit.items()},
        "outliers": list(night.outliers.items()),
    }
    statistics, fit = np.array(list(profile.statistics.values())), np.concatenate(list(night.fit.values()))
    return [figures, statistics, fit, profile.sample, profile.clock, profile.sketch]


def _read_night(figures: dict[str, Any], statistics: Any, fit: Any, sample: Any, clock: Any, sketch: Any) -> Night:
    start, end = np.array(figures["span"], float).tolist()
    named = dict(zip(figures["statistics"], statistics, strict=True))
    profile = NightProfile(
        figures["rows"], figures["in_order"], start, end, figures["repeated"], sketch, named, sample, clock
    )
    measures = dict(zip(figures["fit"], np.split(fit, np.cumsum(list(figures["fit"].values()))[:-1]), strict=True))
    return Night(figures["place"], figures["name"], figures["arrival"], profile, measures, dict(figures["outliers"]))


def _incident(incident: Incident) -> dict[str, Any]:
    finding = incident.finding
    return {
        "id": incident.id,
        "kind": finding.kind.value,
        "columns": finding.columns,
        "observed": finding.observed,
        "usual": finding.usual,
        "strength": finding.strength,
        "partners": finding.partners,
        "sigmas": finding.sigmas,
        "since": incident.since,
        "places": incident.nights,
        "length": incident.length,
        "state": incident.state.value,
    }


def _read_incident(own: dict[str, Any]) -> Incident:
    figures = (own["observed"], own["usual"], own["strength"], tuple(own["partners"]), own["sigmas"])
    finding = Finding(Kind(own["kind"]), tuple(own["columns"]), *figures)
    return Incident(own["id"], finding, own["since"], tuple(own["places"]), own["length"], State(own["state"]))
