"""Bring everything else into line with the ledger. It is safe to repeat, so it also is the recovery from a crash."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eigenline.datasets.nights import history
from eigenline.datasets.nights.delivery import undelivered
from eigenline.datasets.nights.notifications import notify
from eigenline.datasets.references.promotion import current, registry_key
from eigenline.datasets.store import DataSetStore, key_of
from eigenline.errors import InputError, ServiceError, explain
from eigenline.formats import watch
from eigenline.formats.ledger import Ledger
from eigenline.report.sentences.remedies import with_command
from eigenline.schemas.dataset import DataSet
from eigenline.sinks.folder import Stage, remove
from eigenline.sources.files.opening import filesystem, is_remote
from eigenline.tracking.nights import catch_up
from eigenline.tracking.tracker import Tracker, run_url
from eigenline.watch.tuning import RECENT
from eigenline.words import listing

_CLOSED = {"ended": "has ended", "absorbed": "has lasted, and is now taken as normal"}
RANKED_NIGHTS = 10  # whose rankings are kept to measure moves from
_ANNOUNCE_SECONDS = 3 * 86400  # after which undelivered news is stale


def stage_for(destination: str) -> Stage:
    """Return a result's stage, always under the same name, so that what a crash left can be found."""
    return Stage(destination, key_of({"result": destination}))


def reconcile(store: DataSetStore, dataset: DataSet, announce: bool = True) -> None:
    """Take back an unfinished result, then update `latest`, MLflow, the notifications and what `keep` keeps.

    A notification block needs a Prefect server, so a caller without one does not ``announce``.
    """
    ledger = store.ledger()
    before = ledger.model_dump()
    try:
        if ledger.attempt:
            stage_for(ledger.attempt).discard()
            remove(ledger.attempt)
            ledger.attempt = ""
        with _may_wait():
            _point_at_latest(store.results(dataset), ledger)
        with _may_wait():
            history.update(store, ledger, store.results(dataset))
        _track(store, dataset, ledger)
        if announce:
            _announce(store, dataset, ledger)
        with _may_wait():
            _prune(store, dataset, ledger)
    finally:
        if ledger.model_dump() != before:
            store.write_ledger(ledger)


@contextmanager
def _may_wait() -> Iterator[None]:
    """Log a failure of housekeeping in the block as a warning, so that it holds up no night."""
    try:
        yield
    except (OSError, ServiceError, InputError) as error:
        logging.getLogger("eigenline").warning("%s It will be tried again.", explain(error))


def _point_at_latest(results: str, ledger: Ledger) -> None:
    """Make the `latest` link, or latest.txt behind a URL, name the latest night's result."""
    if not ledger.latest:
        return
    name = ledger.latest.result
    if is_remote(results):
        system, path = filesystem(results)
        system.pipe_file(f"{path}/latest.txt", f"{name}\n".encode())
        return
    link, draft = Path(results, "latest"), Path(results, ".latest")
    if Path(results, name).is_dir() and (link.readlink() != Path(name) if link.is_symlink() else not link.exists()):
        draft.unlink(missing_ok=True)
        draft.symlink_to(name)
        draft.replace(link)


def _track(store: DataSetStore, dataset: DataSet, ledger: Ledger) -> None:
    """Give MLflow the runs and the reference that it lacks, or note in the ledger why that failed."""
    try:
        catch_up(tracker := Tracker(store.name), ledger, store.results(dataset), dataset.settings().model_dump())
        if ledger.reference:
            source = ledger.nights[current(ledger).nights[0] - 1].mlflow_run_id if ledger.reference == 1 else None
            scored = [night.mlflow_run_id for night in ledger.accepted if night.reference == ledger.reference]
            tracker.register(registry_key(ledger), store.reference_folder(ledger.reference) / "model", source, scored)
        ledger.mlflow_fault = ""
    except (OSError, ServiceError) as error:
        ledger.mlflow_fault = f"{explain(error)} No result is lost, and each run tries again to log what is missing."


def drop_working_files(store: DataSetStore, ledger: Ledger) -> None:
    """Delete the rankings and watch states of older nights, which only the next few nights needed."""
    series, standing = ledger.accepted[-1].series if ledger.accepted else 0, ledger.standing.values()
    for night in [night for night in standing if night.series == series][-RANKED_NIGHTS - 2 : -RANKED_NIGHTS]:
        (store.night_folder(night.number) / "ranking.parquet").unlink(missing_ok=True)
    for night in [night for night in ledger.accepted if night.series == series][-3:-1]:
        for path in store.night_folder(night.number).glob(f"{watch.NAME}.*"):
            path.unlink()


def _prune(store: DataSetStore, dataset: DataSet, ledger: Ledger) -> None:
    """Delete the working files, results and stored nights that `keep` no longer keeps and nothing still needs."""
    drop_working_files(store, ledger)
    if not dataset.keep or not ledger.accepted:
        return
    needed = {number for reference in ledger.references for number in reference.nights}
    needed |= {
        night.number for night in (*ledger.accepted[-RECENT:], *list(ledger.standing.values())[-RECENT:])
    }  # for `promote`, and to rebuild the watch
    owed = {night.number for night in undelivered(ledger, dataset).values()}
    latest = ledger.latest
    for night in ledger.accepted[: -dataset.keep]:
        if night.number in owed or not night.in_history or night is latest:
            continue
        if night.result:
            with _may_wait():  # one that cannot be deleted stays in the ledger, and keeps no other from going
                remove(f"{store.results(dataset)}/{night.result}")
                if night.mlflow_run_id and not night.backfilled:
                    Tracker(store.name).forget_files(night.mlflow_run_id)
                night.result = ""
        if night.number not in needed:
            shutil.rmtree(store.night_folder(night.number), ignore_errors=True)


def _announce(store: DataSetStore, dataset: DataSet, ledger: Ledger) -> None:
    """Send the notifications that are still owed, for nights and for incidents that have closed.

    Of a backlog's older nights, only the rejections and the incidents that are still open are news.
    """
    still_open = {incident.night for incident in ledger.open_incidents}
    for night in (night for night in ledger.nights if not night.announced):
        result = night.result and f"{store.results(dataset)}/{night.result}"
        details = {
            "batch": night.batch,
            "result": result,
            "mlflow_url": run_url(ledger.mlflow_experiment, night.mlflow_run_id),
        }
        stale = time.time() - night.handled > _ANNOUNCE_SECONDS
        stale |= night.backfilled and night.status == "alarm" and night.number not in still_open
        opened = [incident for incident in ledger.open_incidents if incident.night == night.number]
        details["next"] = " ".join(with_command(store.name, incident.id, incident.remedy) for incident in opened)
        night.announced = (
            night.status == "ok" or stale or notify(store.name, dataset, night.status, night.verdict, **details)
        )
    closed = [incident for incident in ledger.incidents if incident.state != "open" and not incident.end_announced]
    for night in (ledger.nights[number - 1] for number in sorted({incident.last_night for incident in closed})):
        closed_then = [incident for incident in closed if incident.last_night == night.number]
        told = listing(
            f"{incident.what} (since {incident.since}) {_CLOSED[incident.state]}" for incident in closed_then
        )
        stale, ids = time.time() - night.handled > _ANNOUNCE_SECONDS, [incident.id for incident in closed_then]
        stale |= all(ledger.nights[incident.night - 1].backfilled for incident in closed_then) and night.backfilled
        if stale or notify(store.name, dataset, "ended", told, batch=night.batch, incidents=ids):
            for incident in closed_then:
                incident.end_announced = True
