"""The nightly flow: each pending batch of a data set once, oldest first, as a run of its own."""

import errno
import time
from contextlib import suppress
from typing import Annotated, Any

from prefect import flow
from prefect.runtime import flow_run
from prefect.states import State
from pydantic import Field

from eigenline.datasets import inbox
from eigenline.datasets.notifications import notify
from eigenline.datasets.recovery import reconcile
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, Rejected, ServiceError, explain
from eigenline.flows.crashes import crash_recorded
from eigenline.flows.night import night
from eigenline.flows.outcome import failed, finished
from eigenline.progress import progress
from eigenline.report.summary import Summary
from eigenline.schemas.dataset import DataSet
from eigenline.sources.files import Changed
from eigenline.tasks.step import step
from eigenline.words import listing

Name = Annotated[str, Field(description="The name that was given to `eigenline add`.")]


@flow(
    name="eigenline-nightly",
    flow_run_name=lambda: f"{flow_run.parameters['name']} {time.strftime('%Y-%m-%d %H:%M')}",
    retries=0,  # whatever Prefect's default is: a second try would find nothing new, and turn an Alarm green
)
def nightly(name: Name) -> State[Any]:
    """Handle every batch in a data set's inbox that has not been handled yet."""
    store = DataSetStore(name)
    handled: list[Summary] = []
    progress.begin("waiting for another run of this data set")
    try:
        store.check_exists()
        with crash_recorded(name), store.lock():
            return _handle_pending(store, store.read(), handled)
    except Exception as error:
        notify(name, store.read_schedule(), "crashed", explain(error))
        return failed(store, handled, error)


def _handle_pending(store: DataSetStore, dataset: DataSet, handled: list[Summary]) -> State[Any]:
    store.check_places(dataset)
    reconcile(store, dataset)
    batches, waiting = look_in_inbox(store, dataset)
    failures: list[Exception] = []
    for batch in batches:
        state = night(store.name, batch.location, batch.key, return_state=True)
        outcome: Any = state.result(raise_on_failure=False)
        if isinstance(outcome, Rejected | dict):
            handled.append(outcome.summary if isinstance(outcome, Rejected) else outcome)
        elif isinstance(outcome, Changed):
            waiting.append(batch.location.rpartition("/")[2])
        elif _would_stop_any_batch(outcome, failures):
            with suppress(ServiceError, OSError):
                reconcile(store, dataset)
            raise outcome  # the later batches would fare no better, and must not overtake this one
        else:
            failures.append(outcome)
        reconcile(store, dataset)
    if failures:
        raise failures[0]
    left = f"{listing(waiting)} changed within the last minute, and will be handled next time." if waiting else ""
    return finished(store, handled, left, "" if handled or left else _overdue(store, dataset))


def _would_stop_any_batch(error: Exception, earlier: list[Exception]) -> bool:
    """A server or a disk has failed, or a second batch was refused in the same words, which are then not about it."""
    return (
        isinstance(error, ServiceError | ConnectionError)
        or getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT)
        or (isinstance(error, InputError) and str(error) in map(str, earlier))
    )


@step("looking in the inbox", retry=True)
def look_in_inbox(store: DataSetStore, dataset: DataSet) -> tuple[list[inbox.Batch], list[str]]:
    ledger = store.ledger()
    found = inbox.pending(dataset, ledger)
    store.write_ledger(ledger)
    return found


def _overdue(store: DataSetStore, dataset: DataSet) -> str:
    """The sentence on a batch that has not come, which is notified once; or nothing."""
    ledger = store.ledger()
    if not (due := inbox.missed_due_time(dataset, ledger)):
        return ""
    message = f"No new batch has come to {dataset.inbox}; one was due at {due:%Y-%m-%d %H:%M}."
    if ledger.overdue < due.timestamp() and notify(store.name, dataset, "overdue", message):
        ledger.overdue = due.timestamp()
        store.write_ledger(ledger)
    return message
