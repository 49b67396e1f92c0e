"""``watch.json`` and ``watch.npz``: what the watch remembers, as it stood after one night.

Formats 1 and 2 measured other things. A data set rebuilds their watch from its stored nights, and that of a history
from the rows that they kept of it.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from attrs import astuple

from eigenline.errors import InputError
from eigenline.formats import packing
from eigenline.formats.ledger import Ledger
from eigenline.watch.batch import Batch, Values
from eigenline.watch.incidents import Fault, Finding, Incident, Key, State
from eigenline.watch.judging import Options
from eigenline.watch.memory import Arrival, Memory, Night, Sample
from eigenline.watch.rebuilding import Recorded, rebuilt

NAME = "watch"


def write_memory(memory: Memory, folder: Path) -> None:
    """Write the memory. The names of metrics and columns stand once, and each night has their positions."""
    nights = [*memory.nights, *([memory.uncut] if memory.uncut else [])]
    keys = {key: at for at, key in enumerate(dict.fromkeys(key for night in nights for key in night.keys))}
    layouts = list(dict.fromkeys(night.names for night in nights))
    content = {
        "metrics": list(keys),
        "layouts": layouts,
        "nights": [_night(night, keys, layouts) for night in nights],
        "has_uncut": bool(memory.uncut),
        "history_period": memory.history_period,
        "incidents": list(map(_incident, memory.incidents)),
        "last_incident": memory.last_incident,
        "reference": memory.reference,
        "anchors": list(memory.anchors.items()),
    }
    packing.save(content, folder, NAME, {})


def read_memory(folder: Path) -> Memory:
    """Return the memory. Raises InputError if the files are missing, damaged or of an earlier format."""
    stored = packing.load(folder, NAME, {})
    try:
        keys, layouts = list(map(tuple, stored["metrics"])), list(map(tuple, stored["layouts"]))
        nights = [_read_night(keys, layouts, *night) for night in stored["nights"]]
        uncut = nights.pop() if stored["has_uncut"] else None
        incidents = tuple(map(_read_incident, stored["incidents"]))
        facts = (stored["last_incident"], stored["reference"], dict(stored["anchors"]), stored["history_period"])
        return Memory(tuple(nights), incidents, *facts, uncut)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The watch's state in {folder} is damaged ({error!r}).") from error


def _night(night: Night, keys: dict[Key, int], layouts: list[tuple[str, ...]]) -> list[Any]:
    """Return a night as stored: its figures, then the arrays of its statistics, sketch, metrics and sample."""
    figures = {
        "period": night.arrival.period,
        "name": night.arrival.name,
        "date": night.arrival.date,
        "rows": int(night.rows),
        "span": night.span,
        "layout": layouts.index(night.names),
        "statistics": list(night.statistics),
        "counters": night.counters,
        "holiday": night.is_holiday,
        "every_column": night.has_every_column,
        "texts": list(night.sample.texts.items()) if night.sample else [],
        "vectors": list(night.sample.vectors) if night.sample else [],
    }
    readings = np.column_stack([[keys[key] for key in night.keys], night.readings])
    arrays = [np.array(list(night.statistics.values())), night.sketch, readings]
    if sample := night.sample:
        arrays += [np.column_stack([sample.clock, sample.distances, sample.cells]), np.array(astuple(sample.values))]
        arrays += sample.vectors.values()
    return [figures, *arrays]


def _read_night(keys: list[Any], layouts: list[Any], figures: dict[str, Any], *arrays: Any) -> Night:
    statistics, sketch, readings, *kept = arrays
    sample = None
    if kept:
        rows, (columns, values, shares), *numbers = kept
        vectors = dict(zip(figures.get("vectors", ()), numbers, strict=True))
        commonest = Values(columns.astype(np.intp), values, shares)
        sample = Sample(rows[:, 2:], rows[:, 0], rows[:, 1], commonest, dict(figures["texts"]), vectors)
    return Night(
        Arrival(figures["period"], figures["name"], figures["date"]),
        figures["rows"],
        tuple(figures["span"]),
        layouts[figures["layout"]],
        dict(zip(figures["statistics"], statistics, strict=True)),
        sketch,
        sample,
        [keys[int(at)] for at in readings[:, 0]],
        readings[:, 1:],
        tuple(figures["counters"]),
        figures["holiday"],
        figures["every_column"],
    )


def _incident(incident: Incident) -> dict[str, Any]:
    finding = incident.finding
    return {
        "id": incident.id,
        "metric": finding.key,
        "kind": finding.kind,
        "fault": finding.fault.value,
        "columns": finding.columns,
        "figures": list(map(float, (finding.observed, finding.usual, finding.strength, finding.sigmas))),
        "names": finding.names,
        "named_figures": list(map(float, finding.figures)),
        "words": finding.words,
        "since": incident.since,
        "periods": incident.periods,
        "state": incident.state.value,
        "closed_on": incident.closed_on,
    }


def _read_incident(stored: dict[str, Any]) -> Incident:
    observed, usual, strength, sigmas = stored["figures"]
    what = (tuple(stored["metric"]), stored["kind"], Fault(stored["fault"]), tuple(stored["columns"]))
    named = (tuple(stored["names"]), tuple(stored["named_figures"]), stored["words"])
    finding = Finding(*what, observed, usual, strength, sigmas, *named)
    return Incident(
        stored["id"], finding, stored["since"], tuple(stored["periods"]), State(stored["state"]), stored["closed_on"]
    )


def recorded_incidents(ledger: Ledger, series: int) -> list[Recorded]:
    """Return a series' open and accepted incidents as the ledger has them, for a watch that is to be rebuilt."""
    found = []
    for entry in ledger.incidents:
        during = (night for night in ledger.accepted if entry.night <= night.number <= entry.last_night)
        periods = {night.period for night in during if night.series == series}
        # An older night that was sent again meanwhile is none of its own.
        its_periods = tuple(sorted(period for period in periods if period >= ledger.nights[entry.night - 1].period))
        if entry.series == series and entry.state in ("open", "accepted") and its_periods:
            found.append(
                Recorded(entry.id, entry.kind, entry.columns, entry.since, State(entry.state), entry.what, its_periods)
            )
    return found


def read_history(folder: Path, numeric: list[str], options: Options) -> Memory | None:
    """Return the watch that `add --history` left, in this format or the one before. None if there is none."""
    with suppress(InputError, OSError):
        if packing.read_json(folder / f"{NAME}.json")["format"] == 2:
            return rebuilt(Memory(), _nights_of_format_2(folder, numeric), (), options)
        return read_memory(folder)
    return None


def _nights_of_format_2(folder: Path, numeric: list[str]) -> Iterator[tuple[Batch, Arrival]]:
    """Yield the rows that format 2 kept of each night, in those of its columns that are ``numeric``."""
    stored = packing.load(folder, NAME, {})
    at = [at for at, name in enumerate(stored["columns"]) if name in numeric and name not in stored["counters"]]
    names = tuple(stored["columns"][column] for column in at)
    for number, (figures, _, _, cells, clock, _) in enumerate(stored["nights"] if at else ()):
        dated, name = bool(np.isfinite(clock).all()), figures["name"]
        batch = Batch(
            names, cells[:, at], np.ones(len(at), bool), figures["rows"], clock if dated else None, dated, {}, False
        )
        yield batch, Arrival(name, name, name[:10]) if dated else Arrival(f"!{number:06}", name)
