"""The batches in an inbox that have not been handled, and whether one is overdue. Inputs are only ever read."""

import time
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

from attrs import frozen
from cronsim import CronSim
from tzlocal import get_localzone_name

from eigenline.datasets.store import Ledger, key_of
from eigenline.errors import InputError, ServiceError
from eigenline.schemas.settings import DataSet, Settings
from eigenline.sources.files import File, content_key, entries, files_in, sha256
from eigenline.words import listing

SETTLE_SECONDS = 60


@frozen
class Batch:
    location: str
    key: str


def settings_key(dataset: DataSet) -> str:
    return key_of(dataset.model_dump(include={*Settings.model_fields, "checks"}, exclude_defaults=True))


def pending(dataset: DataSet, ledger: Ledger) -> tuple[list[Batch], list[str]]:
    """The batches to handle, oldest first, and the names of those still being written. Updates the ledger's hashes."""
    try:
        listed = entries(dataset.inbox)
    except (FileNotFoundError, NotADirectoryError):
        raise ServiceError(f"The inbox {dataset.inbox} does not exist. Is its disk mounted?") from None
    found = []
    for location, file in listed:
        with suppress(FileNotFoundError):  # a folder that has just been renamed
            found.append((location, [file] if file else files_in(location)))
    settings = settings_key(dataset)
    done = {night.key for night in ledger.nights if night.status != "rejected" or night.settings == settings}
    done |= {part for night in ledger.accepted for part in night.parts}
    known, ledger.hashes = ledger.hashes, {}
    batches, waiting = [], []
    for location, files in sorted(
        filter(lambda entry: entry[1], found), key=lambda entry: max(f.modified for f in entry[1])
    ):
        if any(abs(time.time() - file.modified) < SETTLE_SECONDS for file in files):
            waiting.append(location.rpartition("/")[2])
            continue
        hashes = []
        for file in files:
            name = file.location.removeprefix(dataset.inbox)
            version, digest = known.get(name, ("", ""))
            try:
                ledger.hashes[name] = (file.version, digest if version == file.version else sha256(file))
                hashes.append(ledger.hashes[name][1])
            except InputError:  # unreadable: it is rejected once, under a key that changes when the file does
                hashes.append(key_of({name: file.version}))
        # A folder of files that were all handled, such as an archive, brings nothing new.
        if (key := content_key(hashes)) not in done and not done.issuperset(hashes):
            done |= {key, *hashes}
            batches.append(Batch(location, key))
    return batches, waiting


def missed_due_time(dataset: DataSet, ledger: Ledger) -> datetime | None:
    """The latest due time, if no batch has come for it. One handled soon after a due time counts for that one."""
    zone = ZoneInfo(dataset.timezone or get_localzone_name())
    ticks = CronSim(dataset.cron, datetime.fromtimestamp(time.time() + 15, zone), reverse=True)
    due, before = next(ticks, None), next(ticks, None)
    if due is None or before is None or due.timestamp() <= ledger.created:
        return None
    covered_from = before.timestamp() + (due.timestamp() - before.timestamp()) / 4
    return None if ledger.nights and ledger.nights[-1].handled >= covered_from else due


def check_same(files: list[File], ledger: Ledger, dataset: DataSet) -> None:
    """A batch is recorded under its hash, so the files that were read must be those that were hashed."""
    for file in files:
        if ledger.hashes.get(file.location.removeprefix(dataset.inbox), ("",))[0] != file.version:
            raise ServiceError(f"{file.location} changed after it was found. It will be handled next time.")


@frozen
class Parts:
    paths: list[str]  # to read
    hashes: list[str]  # of a folder's files that are read
    notes: list[str]


def parts_of(batch: str, title: str, ledger: Ledger, dataset: DataSet) -> Parts:
    """A folder is read without the files that another batch has brought already."""
    folder = f"{batch.removeprefix(dataset.inbox)}/"
    inside = {name: digest for name, (_, digest) in ledger.hashes.items() if name.startswith(folder)}
    elsewhere = {key for night in ledger.accepted if night.batch != title for key in (night.key, *night.parts)}
    known = [name for name, digest in inside.items() if digest in elsewhere]
    hashes = [digest for digest in inside.values() if digest not in elsewhere]
    if not known:
        return Parts([batch], hashes, [])
    paths = [file.location for file in files_in(batch) if file.location.removeprefix(dataset.inbox) not in known]
    names = listing(name.removeprefix(folder) for name in known)
    return Parts(paths, hashes, [f"Left out as handled on an earlier night: {names}."])
