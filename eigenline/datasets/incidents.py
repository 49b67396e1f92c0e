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
from eigenline.datasets.corrections import uncorrected
from eigenline.datasets.store import DataSetStore, emptied
from eigenline.datasets.stored_nights import stats_or_none
from eigenline.errors import InputError
from eigenline.formats import durable
from eigenline.formats.ledger import Incident, Ledger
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


def memory_of(store: DataSetStore, ledger: Ledger, dataset: DataSet, columns: WatchedColumns) -> Memory:
    """The watch after the last accepted night. One that is damaged, or that 0.1.0 never wrote, is rebuilt."""
    accepted = [each.id for each in ledger.incidents if each.state == "accepted"]
    for night in ledger.accepted[-1:]:
        with suppress(InputError, OSError):
            return read_memory(store.night_folder(night.number)).accepting(accepted)
    return _rebuilt(store, ledger, dataset, columns).accepting(accepted)


def _rebuilt(store: DataSetStore, ledger: Ledger, dataset: DataSet, columns: WatchedColumns) -> Memory:
    memory, nights = Memory(()), uncorrected(ledger)
    if len(nights) <= NIGHTS:
        with suppress(InputError, OSError):
            memory = read_memory(_history_folder(store))
    memory = evolve(memory, last_incident=max([memory.last_incident, *(each.id for each in ledger.incidents)]))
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


def record(ledger: Ledger, number: int, told: Sequence[dict[str, Any]]) -> None:
    """Bring the ledger's incidents up to a night's, which are given as summary.json has them."""
    earlier = {each.id: each for each in ledger.incidents}
    for old in ledger.open_incidents:  # one that the watch no longer knows is on a column that has been excluded
        old.state, old.last_night = "ended", number
    for each in told:
        first = earlier[each["id"]].night if each["id"] in earlier else number
        facts = {key: each[key] for key in ("id", "kind", "columns", "since", "state", "what")}
        earlier[each["id"]] = Incident(**facts, night=first, last_night=number)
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
