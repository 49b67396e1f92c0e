"""The nightly flow: each pending batch of a data set once, oldest first, as a run of its own."""

import errno
import time
from contextlib import suppress
from functools import cache, partial
from typing import Annotated, Any

from prefect import flow, get_run_logger
from prefect.runtime import flow_run
from prefect.states import Completed, Failed, State
from pydantic import Field

from eigenline import home
from eigenline.analysis.moves import Previous, for_tomorrow
from eigenline.analysis.outcome import Outcome
from eigenline.analysis.summary import Summary
from eigenline.errors import InputError, Rejected, ServiceError, Unfinished, explain
from eigenline.flows.attendance import attended
from eigenline.flows.on_demand import slug, title_of
from eigenline.flows.pipeline import reduce_table
from eigenline.flows.recording import recorded, with_verdict_as_state
from eigenline.nights import inbox, references
from eigenline.nights.corrections import corrected_night
from eigenline.nights.order import previous_ranking
from eigenline.nights.settling import DATASET_TAG, settle, stage_for
from eigenline.notify import notify
from eigenline.progress import progress
from eigenline.schemas.settings import DataSet
from eigenline.store.dataset import DataSetStore, Ledger, Night, emptied
from eigenline.store.observed import Observed
from eigenline.tasks.publishing import publish, report, track
from eigenline.tasks.step import step
from eigenline.words import count, listing

Name = Annotated[str, Field(description="The name that was given to `eigenline add`.")]


@flow(
    name="eigenline-nightly", flow_run_name=lambda: f"{flow_run.parameters['name']} {time.strftime('%Y-%m-%d %H:%M')}"
)
def nightly(name: Name) -> State[Any]:
    """Handle every batch in a data set's inbox that has not been handled yet."""
    store = DataSetStore(name)
    dataset, handled = store.read(), list[Summary]()
    progress.begin("waiting for another run of this data set")
    try:
        with attended(name), store.lock():
            return _handle_pending(store, dataset, handled)
    except Exception as error:
        get_run_logger().exception("The run could not finish.")
        notify(name, dataset, "crashed", explain(error))
        return Failed(message=explain(error), data=Unfinished(error, handled))


def _handle_pending(store: DataSetStore, dataset: DataSet, handled: list[Summary]) -> State[Any]:
    store.check_places(dataset)
    settle(store, dataset)
    batches, waiting = look_in_inbox(store, dataset)
    crashes = []
    for batch in batches:
        state = night(store.name, batch.location, batch.key, return_state=True)
        outcome: Any = state.result(raise_on_failure=False)
        if isinstance(outcome, Rejected | dict):
            handled.append(outcome.summary if isinstance(outcome, Rejected) else outcome)
        elif isinstance(outcome, ServiceError | InputError) or getattr(outcome, "errno", 0) in (
            errno.ENOSPC,
            errno.EDQUOT,
        ):
            with suppress(ServiceError, OSError):
                settle(store, dataset)
            raise outcome  # the later batches would fare no better, and must not overtake this one
        else:
            crashes.append(outcome)
        settle(store, dataset)
    if crashes:
        raise crashes[0]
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


@flow(
    name="eigenline-night",
    flow_run_name=lambda: f"{flow_run.parameters['name']}: {title_of(flow_run.parameters['batch'])}",
)
@with_verdict_as_state
def night(name: str, batch: str, key: str) -> Summary:
    """One batch of a data set. The first becomes the reference, and the rest are held against that."""
    store = DataSetStore(name)
    dataset, ledger, title = store.read(), store.ledger(), title_of(batch)
    settings, number = dataset.settings(), len(ledger.nights) + 1
    standard = references.standard_for(store, ledger, settings) if ledger.reference else None
    corrects = cache(partial(corrected_night, store, ledger, title))
    parts = inbox.parts_of(batch, title, ledger, dataset)
    which = {"dataset": name, "night": number, "batch": title}
    result = f"{number:04}-{slug(title)}-{key[:6]}"
    stage = stage_for(f"{store.results(dataset)}/{result}")
    stage.check()  # recovery removes the attempt, so it must be ours to remove
    ledger.attempt = stage.destination
    store.write_ledger(ledger)

    def previous(tonight: Observed) -> Previous | None:
        return previous_ranking(store, ledger, title, corrects(tonight)) if standard else None

    def commit(summary: Summary, **facts: Any) -> None:
        told = {field: summary[field] for field in ("status", "verdict", "mlflow_run_id", "flow_run_id")}
        ledger.nights.append(
            Night(
                number=number,
                batch=title,
                key=key,
                parts=parts.hashes,
                handled=time.time(),
                settings=inbox.settings_key(dataset),
                **told,
                **facts,
            )
        )
        ledger.attempt = ""
        store.write_ledger(ledger)

    try:
        with recorded(name, title, [batch], settings, stage, {DATASET_TAG: name, "night": str(number)}) as record:
            outcome, summary = reduce_table(parts.paths, settings, record, standard, dataset.checks, key, previous)
            inbox.check_same(outcome.checked.table.files, ledger, dataset)
            summary |= which | {"reference": ledger.reference or 1}
            summary["notes"] += parts.notes
            tonight = {"number": number, "batch": title, "status": summary["status"], "verdict": summary["verdict"]}
            facts = {"first_share": summary["shares"][0], "flagged": summary["monitoring"]["flagged"]}
            trend = [
                *(standard.trend if standard else ()),
                tonight | facts | {"flagged": facts["flagged"] / summary["rows"]},
            ]
            report(outcome, summary, record, trend)
            track(summary, record)
            facts["corrects"] = corrects(outcome.checked.observed)
            _remember(store, ledger, number, outcome, dataset)
            publish(summary, record)
            commit(summary, rows=summary["rows"], k=summary["k"], reference=ledger.reference, result=result, **facts)
    except Rejected as rejection:
        rejection.summary |= which
        commit(rejection.summary)
        raise
    return summary


def _remember(store: DataSetStore, ledger: Ledger, number: int, outcome: Outcome, dataset: DataSet) -> None:
    """Keep what later nights and `promote` need."""
    folder = emptied(store.night_folder(number))
    outcome.checked.observed.save(folder)
    if "id" in outcome.checked.columns.side:
        for_tomorrow(outcome.ranking).to_parquet(folder / "ranking.parquet")
    if outcome.watch.measures:
        references.save_measures(store, number, ledger.reference, outcome.watch.measures)
    else:
        references.adopt(store, ledger, outcome.model, [number], dataset.settings())
    home.flush(folder)
