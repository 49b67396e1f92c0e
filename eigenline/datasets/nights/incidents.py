"""A data set's watch and its incidents. The watch's state lies in the last night's folder, and is committed with it.

The ledger has the last word on which incidents were accepted, so the state can always be rebuilt from stored nights.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import evolve

from eigenline.datasets.references import promotion
from eigenline.datasets.references.stored_nights import stats_or_none
from eigenline.datasets.store import DataSetStore, emptied
from eigenline.errors import InputError
from eigenline.formats import durable
from eigenline.formats.ledger import IncidentEntry, Ledger, Period
from eigenline.formats.watch import read_history, read_memory, recorded_incidents, write_memory
from eigenline.pipeline.monitor.nights import known_columns
from eigenline.pipeline.monitor.watched import stored_batch
from eigenline.pipeline.validate.validation import Checked
from eigenline.watch.judging import Options
from eigenline.watch.memory import Arrival, Memory
from eigenline.watch.rebuilding import rebuilt
from eigenline.watch.tuning import HISTORY, RECENT
from eigenline.words import listing, quoted


def _history_folder(store: DataSetStore) -> Path:
    """Return the folder where `add --history` leaves the watch that the first night starts from."""
    return store.folder / "history"


def start_from(store: DataSetStore, memory: Memory) -> None:
    """Store the watch's memory of a history, for the data set's first night to start from."""
    write_memory(memory, folder := emptied(_history_folder(store)))
    durable.flush(folder)


def memory_of(store: DataSetStore, ledger: Ledger, series: int, tonight: Checked, options: Options) -> Memory:
    """Return a series' watch after its last accepted night. A damaged one, or one of an older format, is rebuilt."""
    memory = None
    for night in [night for night in ledger.accepted if night.series == series][-1:]:
        with suppress(InputError, OSError):
            memory = read_memory(store.night_folder(night.number))
    memory = memory or _rebuilt(store, ledger, series, tonight, options)
    last_incident = max([memory.last_incident, *(incident.id for incident in ledger.incidents)])  # of every series
    accepted = [incident.id for incident in ledger.incidents if incident.state == "accepted"]
    return evolve(memory, last_incident=last_incident).accepting(accepted)


def _rebuilt(store: DataSetStore, ledger: Ledger, series: int, tonight: Checked, options: Options) -> Memory:
    nights = [night for night in ledger.standing.values() if night.series == series and not night.period.endswith("+")]
    stored = (
        (stored_batch(stats, tonight, options.zone), Arrival(night.period, night.date or night.batch, night.date))
        for night in nights[-HISTORY:]
        if (stats := stats_or_none(store, night))
    )
    history = read_history(_history_folder(store), tonight.columns.inputs, options) if len(nights) <= RECENT else None
    return rebuilt(history or Memory(), stored, recorded_incidents(ledger, series), options)


def record(ledger: Ledger, number: int, period: Period, sender: str, told: Sequence[dict[str, Any]]) -> None:
    """Bring a series' incidents in the ledger up to a night's, which are given as summary.json has them."""
    earlier, ids = {incident.id: incident for incident in ledger.incidents}, {incident["id"] for incident in told}
    is_late = any(night.series == period.series and night.period > period.name for night in ledger.accepted)
    for old in ledger.open_incidents:  # the watch tells of all that are still open
        if old.series == period.series and old.id not in ids and not is_late:
            old.state, old.last_night = "ended", number
    for incident in told:
        known = earlier.get(incident["id"])
        if not (is_late and known and known.state == incident["state"]):
            facts = {key: incident[key] for key in ("id", "kind", "columns", "since", "state", "remedy")}
            words = incident["what"].removeprefix(f"{sender}: ")
            facts |= {"what": f"{sender}: {words}" if sender else incident["what"], "series": period.series}
            earlier[incident["id"]] = IncidentEntry(**facts, night=known.night if known else number, last_night=number)
    ledger.incidents = list(earlier.values())


def accept(name: str, ledger: Ledger, number: int | None) -> list[IncidentEntry]:
    """Accept one open incident, or all, as the new normal, and return them. It counts once the ledger is written."""
    chosen = [incident for incident in ledger.open_incidents if number in (None, incident.id)]
    if not chosen:
        others = listing(f"{incident.id} ({incident.what})" for incident in ledger.open_incidents)
        which = "no open incident" + ("" if number is None else f" {number}")
        raise InputError(f"{quoted(name)} has {which}." + (f" Open: {others}." if others else ""))
    for incident in chosen:
        incident.state, incident.end_announced = "accepted", True
    return chosen


def mute(store: DataSetStore, ledger: Ledger, names: Sequence[str]) -> list[str]:
    """Add to the muted columns in the data set's file, and return them all. Their open incidents are accepted."""
    dataset = store.read()
    columns = promotion.load(store, ledger, dataset.settings()).columns
    known = [
        *columns.names,
        *columns.vectors,
        *columns.excluded,
        *(name for incident in ledger.incidents for name in incident.columns),
    ]
    muted = list(dict.fromkeys(known_columns([*dataset.mute, *names], [*known, *dataset.mute])))
    store.edit("mute", muted)
    for incident in ledger.open_incidents:
        if incident.columns and set(incident.columns) <= set(muted):
            accept(store.name, ledger, incident.id)
    return muted
