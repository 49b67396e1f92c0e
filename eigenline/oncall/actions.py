"""Accepting, muting and promoting. Each takes the data set's lock, and returns what it did."""

import shlex
from collections.abc import Sequence
from typing import Any

from attrs import frozen

from eigenline.datasets.nights import incidents
from eigenline.datasets.nights.recovery import reconcile
from eigenline.datasets.references import promotion
from eigenline.datasets.store import LOCK_SECONDS, DataSetStore
from eigenline.errors import InputError
from eigenline.sources.columns.names import folded
from eigenline.words import count, listing, quoted


@frozen
class Done:
    """What an action did, for a person and for a program."""

    sentences: list[str]
    facts: dict[str, Any]


def ack(
    store: DataSetStore,
    incident: int | None = None,
    mute: Sequence[str] = (),
    unmute: Sequence[str] = (),
    patience: float = LOCK_SECONDS,
) -> Done:
    """Return what was accepted and muted. With no incident and no column, every open incident is accepted."""
    store.check_exists()
    with store.lock().acquire(patience):
        ledger = store.ledger()
        were_open = ledger.open_incidents
        if mute and not ledger.reference:
            raise InputError(f"{store.name} has no night yet. Put mute = [...] in {store.definition}.")
        if unmute:
            _unmute(store, unmute)
        if incident is not None or not (mute or unmute):
            incidents.accept(store.name, ledger, incident)
        if mute:
            incidents.mute(store, ledger, mute)
        store.write_ledger(ledger)
    accepted, muted = [item for item in were_open if item.state == "accepted"], store.read().mute
    sentences = [f"Accepted as normal: incident {item.id}, {item.what} (since {item.since})." for item in accepted]
    if mute:
        sentences.append(f"Muted: {listing(muted, 20)}.")
    if unmute:
        sentences.append(f"Unmuted: {listing(unmute)}.")
    return Done(sentences, {"accepted": [item.id for item in accepted], "muted": muted})


def _unmute(store: DataSetStore, names: Sequence[str]) -> None:
    muted = store.read().mute
    if unknown := [name for name in names if folded(name) not in map(folded, muted)]:
        others = listing(map(quoted, muted)) or "none"
        raise InputError(f"{listing(map(quoted, unknown))} is not muted in {quoted(store.name)}. Muted: {others}.")
    store.edit("mute", [name for name in muted if folded(name) not in map(folded, names)])


def promote(
    store: DataSetStore,
    nights: Sequence[int] = (),
    last: int = 0,
    back: bool = False,
    adopt: Sequence[str] = (),
    drop: Sequence[str] = (),
    patience: float = LOCK_SECONDS,
) -> Done:
    """Return what the reference has become. By default it is fitted to the last normal nights."""
    dataset = store.read()
    excluded = dataset.exclude
    if back and (adopt or drop):
        raise InputError("--back returns to a reference as it was. Leave out --adopt and --drop.")
    with store.lock().acquire(patience):
        ledger = store.ledger()
        if not ledger.reference:
            raise InputError(f"{store.name} has no accepted night yet. Run `eigenline nightly {store.name}` first.")
        if back:
            dataset.exclude = [name for name in excluded if name not in promotion.current(ledger).dropped]
            promotion.go_back(ledger)
        else:
            dataset.exclude = list(dict.fromkeys([*excluded, *drop]))
            chosen = promotion.nights_to_promote(ledger, nights, last)
            promotion.promote(store, ledger, chosen, dataset.settings(), adopt)
            promotion.current(ledger).dropped = [name for name in drop if name not in excluded]
        for night in ledger.unfixed:
            night.settings = ""  # so it is tried again, as this reference may need other columns
        if dataset.exclude != excluded:
            store.edit("exclude", dataset.exclude)
        store.write_ledger(ledger)
        reconcile(store, dataset, announce=False)
    model, fitted_to = promotion.load(store, ledger, dataset.settings()), promotion.current(ledger).nights
    sentences = [
        f"The reference of {store.name} is now version {ledger.reference}: night{'s' if len(fitted_to) > 1 else ''} "
        f"{listing(map(str, fitted_to), 12)}, {count(model.spectrum.rows, 'row')}, k = {model.k}."
    ]
    if adopt:
        sentences.append(f"It now has {listing(adopt)}.")
    if drop:
        sentences.append(f"It no longer has {listing(drop)}.")
    if not back and (latest := ledger.latest) and latest.status == "alarm" and latest.number not in fitted_to:
        sentences.append(
            f"Night {latest.number} raised an alarm and is not in it. If that is the new normal, run "
            f"`{shlex.join(['eigenline', 'promote', store.name])} --last 1`, or name nights with --night."
        )
    return Done(
        sentences, {"reference": ledger.reference, "nights": fitted_to, "rows": model.spectrum.rows, "k": model.k}
    )
