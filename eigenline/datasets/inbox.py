"""The batches in an inbox that have not been handled, and whether one is overdue. Inputs are only ever read."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from zoneinfo import ZoneInfo

from attrs import frozen

from eigenline.datasets.batch import Batch
from eigenline.datasets.partitions import grouped, in_order
from eigenline.datasets.store import key_of
from eigenline.errors import InputError, ServiceError
from eigenline.formats.ledger import Ledger
from eigenline.schemas.cron import due_times_before
from eigenline.schemas.dataset import DataSet
from eigenline.schemas.settings import Settings
from eigenline.sources.files import Changed, File, Unreadable, content_key, entries, files_in, filesystem, find, sha256
from eigenline.words import listing

SETTLE_SECONDS = 60


def settings_key(dataset: DataSet) -> str:
    """A hash of the settings on which a rejection can depend."""
    return key_of(dataset.model_dump(include={*Settings.model_fields, "checks"}, exclude_defaults=True))


def handled(dataset: DataSet, ledger: Ledger) -> set[str]:
    """The hashes of the batches and files that need no further night."""
    settings = settings_key(dataset)
    done = {night.key for night in ledger.nights if night.status != "rejected" or night.settings == settings}
    done |= {part for night in ledger.accepted for part in night.parts}
    return done - {key for night in ledger.nights if night.again for key in (night.key, *night.parts)}


def pending(dataset: DataSet, ledger: Ledger) -> tuple[list[Batch], list[str]]:
    """The batches to handle, oldest first, and the names of those still being written. Updates the ledger's hashes."""
    done, known, ledger.hashes = handled(dataset, ledger), ledger.hashes, {}
    batches, waiting, present = [], [], set()
    for group in in_order(grouped(dataset.inbox, _listed(dataset.inbox, used=bool(ledger.nights)))):
        if any(abs(time.time() - file.modified) < SETTLE_SECONDS for file in group.files):
            waiting.append(group.title)
            continue
        hashes = []
        for file in group.files:
            name = file.location.removeprefix(dataset.inbox)
            version, digest = known.get(name, ("", ""))
            try:
                ledger.hashes[name] = (file.version, digest if version == file.version else sha256(file))
                hashes.append(ledger.hashes[name][1])
            except ConnectionError:
                raise
            except (InputError, OSError):  # its night says why, under a key that is not its content's
                hashes.append(key_of({name: file.version}))
        present.add(key := content_key(hashes))
        # A folder of files that were all handled, such as an archive, brings nothing new.
        if (key not in done and not done.issuperset(hashes)) or (group.date and _is_restored(ledger, group.title, key)):
            done |= {key, *hashes}
            batches.append(Batch(group.title, key, list(group.paths), group.date))
    for night in ledger.nights:
        night.withdrawn = night.status == "rejected" and night.key not in present
    return batches, waiting


def _is_restored(ledger: Ledger, title: str, key: str) -> bool:
    """Whether a day's correction has been taken back, so that its earlier content is there again."""
    keys = [night.key for night in ledger.accepted if night.batch == title]
    return key in keys and key != keys[-1]


def files_of(inbox: str) -> list[File]:
    """At any depth."""
    return [found for location, file in _entries_of(inbox, True) for found in ([file] if file else files_in(location))]


def lone_file(batch: Batch, dataset: DataSet, ledger: Ledger) -> File | None:
    """The batch's file as it was hashed, if it is one file."""
    version, digest = ledger.hashes.get(batch.paths[0].removeprefix(dataset.inbox), ("", ""))
    return File(batch.paths[0], int(version.split()[0]), 0, version) if digest == batch.key else None


def _listed(inbox: str, used: bool) -> Iterator[tuple[str, list[File]]]:
    for location, file in _entries_of(inbox, used):
        try:
            yield location, [file] if file else files_in(location)
        except FileNotFoundError:  # a folder that has just been renamed
            continue
        except InputError:  # a folder that is closed to us, or refused as a whole: its night says why
            yield location, [File(location, 0, 0, "closed")]


def _entries_of(inbox: str, used: bool) -> list[tuple[str, File | None]]:
    system, path = filesystem(inbox)
    try:
        return entries(inbox) or [(inbox, file) for file in (find([inbox]) if system.isfile(path) else ())]
    except (FileNotFoundError, NotADirectoryError):
        if used and (bucket := path.partition("/")[0]) and system.exists(bucket):
            return []  # an object store's folder goes with its last file
        raise ServiceError(f"The inbox {inbox} does not exist. Is its disk mounted?") from None


def missed_due_time(dataset: DataSet, ledger: Ledger, grace: float = 0) -> datetime | None:
    """The latest due time at least ``grace`` seconds ago, if no batch has come for it.

    One handled soon after a due time counts for that one.
    """
    if dataset.paused:
        return None
    zone = ZoneInfo(dataset.zone)
    times = due_times_before(dataset.cron, datetime.fromtimestamp(time.time() + 15 - grace, zone))
    due, before = next(times), next(times)
    if due.timestamp() <= ledger.created:
        return None
    covered_from = before.timestamp() + (due.timestamp() - before.timestamp()) / 4
    return None if ledger.nights and ledger.nights[-1].handled >= covered_from else due


@contextmanager
def unchanged(batch: Batch, ledger: Ledger, dataset: DataSet) -> Iterator[None]:
    """Around the reading of a batch: raise `Changed` unless what was read is what was hashed.

    A night is recorded under the hash, so a result or a rejection of any other content would lose the batch.
    """
    if batch.rows:  # which were set aside
        yield
        return
    hashed = {name: version for name, (version, _) in _hashes_of(batch, ledger, dataset).items()}
    changed = Changed(f"{listing(batch.paths)} changed after it was found. It will be handled next time.")

    def versions() -> dict[str, str]:
        with suppress(Unreadable):
            return {file.location.removeprefix(dataset.inbox): file.version for file in find(batch.paths)}
        return {}

    try:
        yield
    except (InputError, FileNotFoundError) as error:
        if not hashed or batch.key != content_key([ledger.hashes[path][1] for path in hashed]):
            raise  # it could not be read then either
        if isinstance(error, Unreadable | FileNotFoundError) or versions() != hashed:
            raise changed from error
        raise
    if versions() != hashed:
        raise changed


@frozen
class Parts:
    """What to read of a batch."""

    paths: list[str]  # to read
    hashes: list[str]  # of the files that are read
    notes: list[str]


def parts_of(batch: Batch, ledger: Ledger, dataset: DataSet) -> Parts:
    """A folder is read without the files that another batch has brought already."""
    if batch.rows:
        return Parts(list(batch.paths), [], [])
    inside = {name: digest for name, (_, digest) in _hashes_of(batch, ledger, dataset).items()}
    elsewhere = {key for night in ledger.accepted if night.batch != batch.title for key in (night.key, *night.parts)}
    known = [name for name, digest in inside.items() if digest in elsewhere]
    hashes = [digest for digest in inside.values() if digest not in elsewhere]
    if not known or not hashes:
        return Parts(list(batch.paths), hashes, [])
    paths = [file.location for file in find(batch.paths) if file.location.removeprefix(dataset.inbox) not in known]
    names = listing(name.removeprefix(f"/{batch.title}/") for name in known)
    return Parts(paths, hashes, [f"Left out as handled on an earlier night: {names}."])


def _hashes_of(batch: Batch, ledger: Ledger, dataset: DataSet) -> dict[str, tuple[str, str]]:
    within = tuple(f"{path.removeprefix(dataset.inbox)}/" for path in batch.paths)
    return {name: own for name, own in ledger.hashes.items() if f"{name}/".startswith(within)}
