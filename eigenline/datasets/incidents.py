"""A data set's watch and its incidents. The watch's state lies in the last night's folder, and is committed with it.

The ledger has the last word on which incidents were accepted, so the state can always be rebuilt from stored nights.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import evolve

from eigenline.core.watch.memory import NIGHTS, Memory
from eigenline.core.watch.watch import Arrival
from eigenline.datasets import references
from eigenline.datasets.store import DataSetStore, emptied
from eigenline.datasets.stored_nights import stats_or_none
from eigenline.errors import InputError
from eigenline.formats import durable
from eigenline.formats.ledger import Incident, Ledger, Period
from eigenline.formats.watch import read_memory, write_memory
from eigenline.pipeline.nights import Past, known_columns, watch_night
from eigenline.prepare.watched import WatchedColumns
from eigenline.schemas.dataset import DataSet
from eigenline.words import listing, quoted


def _history_folder(store: DataSetStore) -> Path:
    """Where `add --history` leaves the watch that the first night starts from."""
    return store.folder / "history"


def start_from(store: DataSetStore, memory: Memory) -> None:
    write_memory(memory, folder := emptied(_history_folder(store)))
    durable.flush(folder)


def memory_of(store: DataSetStore, ledger: Ledger, dataset: DataSet, columns: WatchedColumns, series: int) -> Memory:
    """Return a series' watch after its last accepted night. One that is damaged, or was never written, is rebuilt."""
    accepted, memory = [each.id for each in ledger.incidents if each.state == "accepted"], None
    for night in [night for night in ledger.accepted if night.series == series][-1:]:
        with suppress(InputError, OSError):
            memory = read_memory(store.night_folder(night.number))
    memory = memory or _rebuilt(store, ledger, dataset, columns, series)
    return _numbering_on(memory, ledger).accepting(accepted)


def _numbering_on(memory: Memory, ledger: Ledger) -> Memory:
    """Return the memory, with its next incident numbered after those of every series."""
    return evolve(memory, last_incident=max([memory.last_incident, *(each.id for each in ledger.incidents)]))


def _rebuilt(store: DataSetStore, ledger: Ledger, dataset: DataSet, columns: WatchedColumns, series: int) -> Memory:
    memory, nights = Memory(()), [night for night in ledger.standing.values() if night.series == series]
    if len(nights) <= NIGHTS:
        with suppress(InputError, OSError):
            memory = read_memory(_history_folder(store))
    memory = _numbering_on(memory, ledger)
    for night in nights[-NIGHTS:]:
        if stats := stats_or_none(store, night):
            past, last = Past(memory, Arrival(night.number, night.batch), dataset.mute), memory.last_incident
            memory = watch_night(columns, stats, past, dataset.false_alarm_rate).verdict.memory
            known = {each.kind: each.id for each in ledger.incidents if each.night == night.number}
            as_recorded = (
                evolve(each, id=known.get(each.finding.kind, each.id)) if each.id > last else each
                for each in memory.incidents
            )
            accepted = [
                each.id for each in ledger.incidents if each.state == "accepted" and each.last_night <= night.number
            ]
            memory = evolve(memory, incidents=tuple(as_recorded)).accepting(accepted)
    return memory


def record(ledger: Ledger, number: int, period: Period, sender: str, told: Sequence[dict[str, Any]]) -> None:
    """Bring a series' incidents in the ledger up to a night's, which are given as summary.json has them."""
    earlier, ids = {each.id: each for each in ledger.incidents}, {each["id"] for each in told}
    is_late = any(night.series == period.series and night.period > period.name for night in ledger.accepted)
    for old in ledger.open_incidents:  # one that the watch no longer knows is on a column that has been excluded
        if old.series == period.series and old.id not in ids and not is_late:
            old.state, old.last_night = "ended", number
    for each in told:
        known = earlier.get(each["id"])
        if not (is_late and known and known.state == each["state"]):
            facts = {key: each[key] for key in ("id", "kind", "columns", "since", "state")}
            facts |= {"what": f"{sender}: {each['what']}" if sender else each["what"], "series": period.series}
            earlier[each["id"]] = Incident(**facts, night=known.night if known else number, last_night=number)
    ledger.incidents = list(earlier.values())


def accept(name: str, ledger: Ledger, number: int | None) -> list[Incident]:
    """Accept one open incident, or all of them, as the new normal. It counts once the ledger is written."""
    chosen = [each for each in ledger.open_incidents if number in (None, each.id)]
    if not chosen:
        others = listing(f"{each.id} ({each.what})" for each in ledger.open_incidents)
        which = "no open incident" + ("" if number is None else f" {number}")
        raise InputError(f"{quoted(name)} has {which}." + f" Open: {others}." * bool(others))
    for each in chosen:
        each.state, each.end_announced = "accepted", True
    return chosen


def mute(store: DataSetStore, ledger: Ledger, names: Sequence[str]) -> list[str]:
    """Add to the muted columns in the data set's file, and give them all. Their open incidents are accepted."""
    dataset = store.read()
    columns = WatchedColumns(references.load(store, ledger, dataset.settings()).columns, dated=False)
    muted = list(dict.fromkeys(known_columns([*dataset.mute, *names], columns)))
    store.edit("mute", muted)
    for each in ledger.open_incidents:
        if each.columns and set(each.columns) <= set(muted):
            accept(store.name, ledger, each.id)
    return muted
