"""The nights that a data set has to run: each period whose rows have changed, once they can be complete."""

import shutil
import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from attrs import Factory, frozen

from eigenline.datasets.arrivals.batch import PeriodBatch
from eigenline.datasets.arrivals.inbox import Inbox
from eigenline.datasets.arrivals.merging import Merger
from eigenline.datasets.arrivals.periods import Filing
from eigenline.datasets.arrivals.sendings import Front
from eigenline.datasets.arrivals.table import DatabaseTable
from eigenline.datasets.store import DataSetStore, settings_key
from eigenline.errors import InputError, SetupError
from eigenline.formats.held_rows import HeldRows
from eigenline.formats.ledger import Ledger, SourceEntry
from eigenline.formats.periods_upgrade import give_periods
from eigenline.schemas.dataset import DataSet
from eigenline.sources.cursor import CursorScale
from eigenline.sources.files.batch_names import sender_of
from eigenline.sources.files.opening import Changed
from eigenline.sources.sql.database import Secrets
from eigenline.watch.tuning import RECENT
from eigenline.words import count, quoted

_NEARLY_WHOLE, _A_PART = 0.9, 0.5  # of a usual night's rows
_USUAL_NIGHTS = 7  # the last ones, whose median size is the usual one
_HELD_BYTES = 2_000_000_000


@frozen(eq=False)
class Pending:
    """What a data set has to run now, and what must wait."""

    batches: list[PeriodBatch] = Factory(list)  # in the order to handle them
    waiting: list[str] = Factory(list)  # the names of files that are still being written
    notes: list[str] = Factory(list)  # on rows that no night takes now


def pending(store: DataSetStore, dataset: DataSet, ledger: Ledger, secrets: Secrets) -> Pending:
    """Return the nights to run. New rows are copied into the store, and count once the caller writes the ledger."""
    shutil.rmtree(store.scratch, ignore_errors=True)
    give_periods(ledger, store.folder, store.results(dataset), dataset.time)
    if dataset.since and ledger.accepted and not dataset.after and not ledger.is_cut:
        raise SetupError(
            f"{quoted(store.name)} has nights that were not cut by {quoted(dataset.since)}, and their rows would be "
            f"handled again. Set `after` in {store.definition} to the last value that they had."
        )
    front = (
        DatabaseTable(store, dataset, ledger, secrets=secrets)
        if dataset.in_a_database
        else Inbox(store, dataset, ledger)
    )
    today = int(CursorScale(True, dataset.zone).days(np.array([time.time()]))[0])
    filing = Filing(Merger(store, dataset), ledger, today)
    _take_in(front, filing)
    found = Pending(waiting=front.waiting, notes=filing.notes)
    found.batches.extend(_ready(list(_changed(filing)), ledger, filing.date, found.notes))
    without_cursor = front.without_cursor + sum(source.without_cursor for source in ledger.sources.values())
    column = quoted(dataset.time or dataset.since)
    ledger.unscored = (
        [f"In no night until {column} has a value: {count(without_cursor, 'row')}."] if without_cursor else []
    )
    found.notes.extend(ledger.unscored)
    return found


def _take_in(front: Front, filing: Filing) -> None:
    """Read each source that has changed, and file its rows under their periods."""
    ledger, keys = filing.ledger, front.keys()
    _withdraw(front, filing, keys)
    ledger.sources = {
        name: source_state for name, source_state in ledger.sources.items() if name in keys or name in front.waiting
    }
    changed = [name for name, key in keys.items() if name not in ledger.sources or ledger.sources[name].key != key]
    if front.dataset.time or front.dataset.since:  # a new sender must find the known ones in their series
        known = {sender_of(name) for period in ledger.periods for name in period.seen}
        changed.sort(key=lambda name: not front.dataset.in_a_database and sender_of(name) not in known)
    for name in changed:
        try:
            sending = front.read(name)
        except Changed:
            front.waiting.append(name)
            continue
        ledger.sources[name] = SourceEntry(key=keys[name])
        if sending:
            ledger.sources[name].without_cursor = filing.take_in(sending)
            ledger.taken |= dict.fromkeys(sending.part.digests, name)
    # A night that must run again may have lost its rows to `keep`, while their source still has them.
    due = [
        candidate for candidate in ledger.periods if candidate.again or not all(part.scored for part in candidate.parts)
    ]
    wanting = [
        candidate
        for candidate in due
        if candidate.again or not all(filing.merger.is_held(part) for part in candidate.parts)
    ]
    sources = {part.source for period in wanting for part in period.parts if part.scored}
    for name in (name for name in reversed(keys) if name in sources and name not in changed):
        with suppress(Changed):
            if sending := front.read(name):
                filing.take_in(sending, restoring={period.key for period in wanting})


def _withdraw(front: Front, filing: Filing, keys: dict[str, str]) -> None:
    """Take back rejected or future rows once their source no longer has them, or the settings have changed."""
    ledger, settings = filing.ledger, settings_key(front.dataset)
    rejected = {night.period_key: night for night in ledger.unfixed}
    for period in ledger.periods:
        night, is_future = rejected.get(period.key), period.column and period.date > filing.date
        for part in [part for part in period.parts if not part.scored and (night or is_future)]:
            known = ledger.sources.get(part.source)
            is_stale = not known or keys.get(part.source) != known.key or (night and night.settings != settings)
            if is_stale and part.source not in front.waiting:
                period.parts.remove(part)
                period.seen[part.source].pop()
                ledger.sources.pop(part.source, None)
                ledger.taken = {digest: name for digest, name in ledger.taken.items() if digest not in part.digests}
    ledger.periods = [period for period in ledger.periods if period.parts]


def _changed(filing: Filing) -> Iterator[PeriodBatch]:
    """Yield a batch for each period whose rows are neither those of its night, nor some that were rejected."""
    ledger, dataset = filing.ledger, filing.merger.dataset
    standing = {night.period_key: night for night in ledger.standing.values()}
    rejected, settings = ledger.unfixed, settings_key(dataset)
    for night in rejected:
        night.withdrawn = True
    for period in sorted(ledger.periods, key=lambda known: known.key):
        if not period.again and all(part.scored for part in period.parts):
            continue
        batch = PeriodBatch.of(period, filing.merger, ledger, standing)
        if not batch.to_score or (batch.is_scored and not period.again):
            if batch.replaces and period.again:
                filing.notes.append(f"Night {batch.replaces.number} cannot be run again: its rows are no longer there.")
            elif batch.replaces and batch.is_scored:
                batch.replaces.fingerprint = batch.fingerprint
            batch.settle(ledger)
        elif same := [night for night in rejected if night.settings == settings and batch.is_that_of(night)]:
            same[-1].withdrawn, same[-1].period, same[-1].series = False, period.name, period.series
        else:
            yield batch


def _ready(batches: list[PeriodBatch], ledger: Ledger, today: str, notes: list[str]) -> list[PeriodBatch]:
    """Return the batches that can run now. A day in the future waits, and so does today while it is short."""
    sizes = {period.key: sum(part.rows for part in period.parts) for period in ledger.periods if period.date < today}
    sizes |= {batch.period.key: batch.rows for batch in batches if batch.period.date < today}
    ready, later = list[PeriodBatch](), list[PeriodBatch]()
    for batch in batches:
        usual = [rows for (_, series), rows in sorted(sizes.items()) if series == batch.period.series]
        is_over = not batch.period.column or batch.period.date < today
        is_whole = batch.period.date == today and batch.rows >= _NEARLY_WHOLE * np.median(usual[-_USUAL_NIGHTS:] or 0)
        (ready if is_over or is_whole else later).append(batch)
    if later:
        rows = count(sum(batch.rows for batch in later), "row")
        notes.append(f"Left until their day is over: {rows}, from {later[0].period.shown[0]} on.")
    if ready and ready[0].period.column and not ledger.accepted:
        # The first night becomes the reference, so it must be more than the last hour of a day.
        enough = _A_PART * np.median([batch.rows for batch in ready])
        ready.insert(0, ready.pop(next(at for at, batch in enumerate(ready) if batch.rows >= enough)))
    return ready


def ask_again(store: DataSetStore, ledger: Ledger, number: int) -> None:
    """Mark a night's period to be run again, on its rows as they are then."""
    dataset = store.read()
    give_periods(ledger, store.folder, store.results(dataset), dataset.time)
    night = next((night for night in ledger.accepted if night.number == number), None)
    period = next((known for known in ledger.periods if night and known.key == night.period_key), None)
    if not period:
        raise InputError(f"{quoted(store.name)} has no accepted night {number}. `eigenline status` lists the nights.")
    period.again = True


def tidy(store: DataSetStore, dataset: DataSet, ledger: Ledger) -> None:
    """Delete a run's working files, the rows that no period names, and the oldest beyond `keep` or the space."""
    shutil.rmtree(store.scratch, ignore_errors=True)
    named = {part.folder for period in ledger.periods for part in period.parts}
    for folder in (folder for folder in store.rows.glob("*") if folder.name not in named):
        shutil.rmtree(folder, ignore_errors=True)
    held = 0
    for age, period in enumerate(sorted(ledger.periods, key=lambda known: known.key, reverse=True)):
        files = [file for part in period.parts if part.folder for file in HeldRows(store.rows / part.folder).files]
        is_old = held > _HELD_BYTES or (dataset.keep > 0 and age >= max(dataset.keep, RECENT))
        held += sum(file.stat().st_size for file in files)
        for file in files if is_old and all(part.scored for part in period.parts) else ():
            file.unlink()
