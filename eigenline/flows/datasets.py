"""The nightly flow: each pending batch of a data set once, oldest first, as a run of its own."""

import errno
import time
from contextlib import suppress
from typing import Annotated, Any

from prefect import flow, get_run_logger
from prefect.runtime import flow_run
from prefect.states import Completed, Failed, State
from pydantic import Field

from eigenline.datasets import inbox
from eigenline.datasets.notifications import notify
from eigenline.datasets.recovery import reconcile
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, Rejected, ServiceError, Unfinished, explain
from eigenline.flows.crashes import crash_recorded
from eigenline.flows.night import night
from eigenline.progress import progress
from eigenline.report.summary import Summary
from eigenline.schemas.settings import DataSet
from eigenline.sources.files import Changed
from eigenline.tasks.step import step
from eigenline.words import count, listing

Name = Annotated[str, Field(description="The name that was given to `eigenline add`.")]


@flow(
    name="eigenline-nightly", flow_run_name=lambda: f"{flow_run.parameters['name']} {time.strftime('%Y-%m-%d %H:%M')}"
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
        get_run_logger().exception("The run could not finish.")
        notify(name, store.read_schedule(), "crashed", explain(error))
        return Failed(message=explain(error), data=Unfinished(error, handled))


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
    if not handled:
        return _nothing_new(store, dataset, left)
    statuses = [summary["status"] for summary in handled]
    tally = listing(f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses))
    worst = max(reversed(handled), key=lambda summary: ("ok", "alarm", "rejected").index(summary["status"]))
    message = " ".join(
        filter(
            None,
            [worst["verdict"] if len(handled) == 1 else f"{count(len(handled), 'batch', 'batches')}: {tally}.", left],
        )
    )
    if worst["status"] == "rejected":
        return Failed(name="Rejected", message=message, data=Unfinished(Rejected(message, worst), handled))
    return Completed(name="Alarm" if worst["status"] == "alarm" else "Completed", message=message, data=handled)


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


def _nothing_new(store: DataSetStore, dataset: DataSet, left: str) -> State[Any]:
    ledger = store.ledger()
    if left or not (due := inbox.missed_due_time(dataset, ledger)):
        return Completed(name="NothingNew", message=left or "Nothing new in the inbox.", data=[])
    message = f"No new batch has come to {dataset.inbox}; one was due at {due:%Y-%m-%d %H:%M}."
    if ledger.overdue < due.timestamp() and notify(store.name, dataset, "overdue", message):
        ledger.overdue = due.timestamp()
        store.write_ledger(ledger)
    return Completed(name="Overdue", message=message, data=[])
