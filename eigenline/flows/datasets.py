"""The nightly flow: each pending batch of a data set once, oldest first, as a run of its own."""

import errno
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

from prefect import flow
from prefect.runtime import flow_run
from prefect.states import Completed, State
from pydantic import Field

from eigenline.datasets.arrivals.batch import PeriodBatch
from eigenline.datasets.arrivals.pending import Pending, pending, tidy
from eigenline.datasets.nights.delivery import deliver
from eigenline.datasets.nights.notifications import notify
from eigenline.datasets.nights.recovery import drop_working_files, reconcile
from eigenline.datasets.overview import missed_due_time
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, Rejected, ServiceError, Unfinished, as_key, explain
from eigenline.flows.crashes import crash_recorded
from eigenline.flows.forms import nightly_run_name
from eigenline.flows.limits import AlreadyQueued, own_turn
from eigenline.flows.night import handle, night
from eigenline.flows.outcome import failed, finished
from eigenline.progress import progress
from eigenline.report.summary import Summary
from eigenline.schemas.dataset import DataSet
from eigenline.sources.files.opening import Changed
from eigenline.tasks.databases import read_secret
from eigenline.tasks.step import step
from eigenline.words import listing

_IN_FULL = 7  # the last nights of a backlog, which somebody may well look at in Prefect
_TIDY_EVERY = 10  # nights of a backlog, or fewer if `keep` is, so that it bounds the disk meanwhile
Name = Annotated[str, Field(description="The name that was given to `eigenline add`.")]


@flow(
    name="eigenline-nightly",
    flow_run_name=lambda: nightly_run_name(flow_run.parameters["name"].strip()),
    retries=0,  # whatever Prefect's default is: a second try would find nothing new, and turn an Alarm green
)
def nightly(name: Name) -> State[Any]:
    """Handle every batch in a data set's inbox that has not been handled yet."""
    store = DataSetStore(name := name.strip())
    handled: list[Summary] = []
    progress.begin("waiting for another run of this data set")
    try:
        store.check_exists()
        with crash_recorded(name) as liveness, own_turn(store, liveness, handled):
            return _handle_pending(store, store.read(), handled)
    except AlreadyQueued as queued:
        return Completed(name="Skipped", message=str(queued), data=[])
    except Exception as error:
        notify(name, store.read_schedule(), "crashed", explain(error, as_key))
        return failed(store, handled, error)


def _handle_pending(store: DataSetStore, dataset: DataSet, handled: list[Summary]) -> State[Any]:
    if dataset.paused:
        return Completed(name="Paused data set", message=_paused(store), data=[])
    progress.begin("checking the earlier nights")
    store.check_places(dataset)
    reconcile(store, dataset)
    try:
        found = look_in_inbox(store, dataset)
        waiting, failures = _handle_batches(store, dataset, found.batches, handled)
    finally:
        tidy(store, dataset, store.ledger())
    gone = write_to_database(store, dataset) if dataset.to else ""
    if dataset.to and dataset.keep:
        reconcile(store, dataset)  # `keep` has spared those results until now
    if failures:
        raise failures[0]
    waiting = [*found.waiting, *waiting]
    left = f"{listing(waiting)} changed within the last minute, and will be handled next time." if waiting else ""
    notes = [left, *found.notes, gone, store.ledger().mlflow_fault, _paused(store) if store.read().paused else ""]
    return finished(store, handled, " ".join(filter(None, notes)), "" if handled or left else _overdue(store, dataset))


def _handle_batches(
    store: DataSetStore, dataset: DataSet, batches: Sequence[PeriodBatch], handled: list[Summary]
) -> tuple[list[str], list[Exception]]:
    """Run each batch as a night, adding its summary to ``handled``.

    Return the names of those that changed meanwhile, and the failures that stopped no other.
    """
    waiting, failures, delivering = list[str](), list[Exception](), bool(dataset.to)
    backlog = len(batches) - _IN_FULL if len(batches) > 2 * _IN_FULL else 0
    for at, batch in enumerate(batches):
        if store.read().paused:
            reconcile(store, dataset)
            break
        if at < backlog:
            progress.begin(f"night {at + 1} of {len(batches)}, {batch.title}")
            if summary := _backfill(store, dataset, batch):
                handled.append(summary)
                if not (at + 1) % min(dataset.keep or _TIDY_EVERY, _TIDY_EVERY):
                    delivering = delivering and _delivered(store, dataset)
                    reconcile(store, dataset, announce=False)
                continue
        outcome: Any = night(store.name, batch.title, batch, return_state=True).result(raise_on_failure=False)
        if isinstance(outcome, Rejected | dict):
            handled.append(outcome.summary if isinstance(outcome, Rejected) else outcome)
        elif isinstance(outcome, Unfinished):  # an alarm
            handled += outcome.handled
        elif isinstance(outcome, Changed):
            waiting.append(batch.title)
        elif _would_stop_any_batch(outcome, failures):
            with suppress(ServiceError, OSError):
                reconcile(store, dataset)
            raise outcome  # the later batches would fare no better, and must not overtake this one
        else:
            failures.append(outcome)
        delivering = delivering and batch is not batches[-1] and _delivered(store, dataset)
        reconcile(store, dataset)
    return waiting, failures


def _delivered(store: DataSetStore, dataset: DataSet) -> bool:
    """Write the nights so far to the database, and return whether that worked. The run's end tells of a fault."""
    with suppress(InputError, ServiceError, OSError):
        deliver(store, dataset, read_secret)
        return True
    return False


def _backfill(store: DataSetStore, dataset: DataSet, batch: PeriodBatch) -> Summary | None:
    """Return the summary of a backlog's batch, run without Prefect; None after any failure.

    The batch then gets a flow of its own, which has the retries and tells what is wrong.
    """
    try:
        summary = handle(store, batch, backfilled=True)
    except Rejected as rejection:
        return rejection.summary
    except Exception:
        reconcile(store, dataset, announce=False)
        ledger = store.ledger()
        if ledger.nights and ledger.nights[-1].key == batch.key and ledger.nights[-1].status != "rejected":
            raise  # it was committed
        return None
    drop_working_files(store, store.ledger())
    return summary


def _paused(store: DataSetStore) -> str:
    return f"{store.name} is paused. `eigenline resume {store.name}` lets it go on."


def _would_stop_any_batch(error: Exception, earlier: list[Exception]) -> bool:
    """Return whether a failure is not this batch's own: a server or disk failed, or another was refused alike."""
    return (
        isinstance(error, ServiceError | ConnectionError)
        or getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT)
        or (isinstance(error, InputError) and str(error) in map(str, earlier))
    )


@step("looking in the inbox", retry=True)
def look_in_inbox(store: DataSetStore, dataset: DataSet) -> Pending:
    """Return the nights to run, after taking in what is new and writing that to the ledger."""
    ledger = store.ledger()
    found = pending(store, dataset, ledger, read_secret)
    store.write_ledger(ledger)
    return found


@step("writing to the database", retry=True)
def write_to_database(store: DataSetStore, dataset: DataSet) -> str:
    """Write the nights that the database lacks, and return a sentence on any whose results are gone."""
    return deliver(store, dataset, read_secret)


def _overdue(store: DataSetStore, dataset: DataSet) -> str:
    """Return the sentence on a batch that has not come, or an empty string. That is notified once."""
    ledger = store.ledger()
    if not (due := missed_due_time(dataset, ledger)):
        return ""
    message = f"No new batch has come to {dataset.inbox}; one was due at {due:%Y-%m-%d %H:%M}."
    if ledger.overdue < due.timestamp() and notify(store.name, dataset, "overdue", message):
        ledger.overdue = due.timestamp()
        store.write_ledger(ledger)
    return message
