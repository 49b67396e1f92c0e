"""How a nightly run ends: its state and its list of batches in Prefect, and the note of it that the overview reads.

Prefect colours a run by its state's type alone, so whatever needs a person has the type Failed, under its own name.
"""

import time
from contextlib import suppress
from typing import Any

from prefect import get_run_logger
from prefect.runtime import deployment, flow_run
from prefect.states import Completed, Failed, State

from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, NeedsAttention, Rejected, ServiceError, Unfinished
from eigenline.flows.recording import logged
from eigenline.formats.last_run import LastRun, write_last_run
from eigenline.report.pages import markdown
from eigenline.report.pages.overview import report_path
from eigenline.report.summary import Summary
from eigenline.runtime.environment import own_url
from eigenline.tasks.publishing import attach
from eigenline.tasks.step import for_prefect
from eigenline.words import about_batch, count, listing

_MOST_LOGGED = 20
_RISING = ("ok", "alarm", "rejected")


def finished(store: DataSetStore, handled: list[Summary], note: str = "", overdue: str = "") -> State[Any]:
    """Return the state of a run that finished, which is red if anything needs a person.

    ``overdue`` tells of a missing batch, and ``note`` of anything else.
    """
    tonight = {summary["night"] for summary in handled}
    unfixed = [night for night in store.ledger().unfixed if night.number not in tonight]
    still = unfixed and f"Still rejected: {listing(night.batch for night in unfixed)}. {unfixed[-1].verdict}"
    worst = max(reversed(handled), key=lambda summary: _RISING.index(summary["status"]), default={"status": "ok"})
    sentences = [sentence for sentence in (_tally(handled, worst), overdue, still, note) if sentence]
    message = " ".join([*(f"{sentence_before.rstrip('.')}." for sentence_before in sentences[:-1]), *sentences[-1:]])
    if worst["status"] == "rejected":
        return _end(store, handled, "Rejected", message, Rejected(message, worst))
    if name := "Alarm" if worst["status"] == "alarm" else "Overdue" if overdue else "Rejected" if still else "":
        return _end(store, handled, name, message, NeedsAttention(message))
    return _end(store, handled, "Completed" if handled else "NothingNew", message or "Nothing new in the inbox.")


def failed(store: DataSetStore, handled: list[Summary], error: Exception) -> State[Any]:
    """Return the state of a run that ``error`` stopped."""
    if not isinstance(error, InputError | ServiceError):  # those say all in their message
        get_run_logger().error("The run could not finish.", exc_info=error)
    return _end(store, handled, "Failed", for_prefect(error), error)


def _tally(handled: list[Summary], worst: Summary) -> str:
    if len(handled) < 2:
        return str(worst.get("verdict", ""))
    statuses = [summary["status"] for summary in handled]
    tally = listing(f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses))
    why = "" if worst["status"] == "ok" else f" {about_batch(worst['batch'], worst['verdict'])}"
    return f"{count(len(handled), 'batch', 'batches')}: {tally}.{why}"


def _end(
    store: DataSetStore, handled: list[Summary], name: str, message: str, cause: Exception | None = None
) -> State[Any]:
    if handled:
        _list_batches(store, handled)
    run = LastRun(
        state=name, message=message, ended=time.time(), flow_run_id=flow_run.id, scheduled=bool(deployment.id)
    )
    write_last_run(run, store.folder)
    if cause:
        return logged(Failed(name=name, message=message, data=Unfinished(cause, handled)))
    return Completed(name=name, message=message, data=handled)


def _list_batches(store: DataSetStore, handled: list[Summary]) -> None:
    """List the batches with their verdicts in an artifact, and in the log, on which a run's page opens."""
    reports = {summary["night"]: markdown.report_url(summary["mlflow_url"]) for summary in handled if summary["result"]}
    with suppress(InputError, OSError):  # which may be why the run failed
        for night in store.ledger().accepted:
            if night.number in reports and (night.backfilled or not reports[night.number]):  # MLflow has no copy
                reports[night.number] = own_url("overview") + report_path(store.name, night.number)
    attach(markdown.batches(store.name, handled, reports), "batches")
    for summary in handled[-_MOST_LOGGED:]:
        link = reports.get(summary["night"], summary["mlflow_url"] or "")
        get_run_logger().info("%s, %s: %s\n%s", summary["batch"], summary["status"], summary["verdict"], link)
