"""One batch of a data set: as a flow of its own, or as plain steps where it is one of a backlog's many."""

import time
from contextlib import nullcontext
from functools import cache
from typing import Any

from prefect import flow
from prefect.runtime import flow_run

from eigenline.core.watch.watch import Arrival
from eigenline.datasets import corrections, history, inbox, incidents, references
from eigenline.datasets.batch import Batch
from eigenline.datasets.order import previous_ranking
from eigenline.datasets.recovery import DATASET_TAG, stage_for
from eigenline.datasets.store import DataSetStore, emptied
from eigenline.datasets.stored_nights import with_new_columns, write_new_columns, write_night
from eigenline.errors import Rejected
from eigenline.flows.on_demand import slug
from eigenline.flows.recording import recorded, with_verdict_as_state
from eigenline.formats import durable
from eigenline.formats.ledger import Ledger, Night
from eigenline.formats.marks import write_marks
from eigenline.formats.model import write_contract
from eigenline.formats.watch import write_memory
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.moves import Previous, for_tomorrow
from eigenline.pipeline.nights import Past, for_nights
from eigenline.prepare.stats import TableStats
from eigenline.prepare.watched import WatchedColumns
from eigenline.report.summary import Summary, of_analysis
from eigenline.schemas.dataset import DataSet
from eigenline.sources.excerpts import fingerprint
from eigenline.tasks.pipeline import analysis_in_tasks
from eigenline.tasks.publishing import publish, report, track
from eigenline.tasks.step import without_tasks
from eigenline.words import count

_LONGEST_NIGHT = 8 * 86400


@flow(name="eigenline-night", flow_run_name=lambda: f"{flow_run.parameters['name']}: {flow_run.parameters['title']}")
@with_verdict_as_state
def night(name: str, title: str, batch: Any) -> Summary:
    """One batch of a data set. The first becomes the reference, and the rest are held against that."""
    return handle(DataSetStore(name), batch)


def handle(store: DataSetStore, batch: Batch, backfilled: bool = False) -> Summary:
    """A night that is ``backfilled`` has no tasks in Prefect, no pictures, and no copy of its files in MLflow."""
    dataset, ledger, title = store.read(), store.ledger(), batch.title
    settings, number = dataset.settings(), len(ledger.nights) + 1
    reference = references.reference_for(store, ledger, settings) if ledger.reference else None
    parts = inbox.parts_of(batch, ledger, dataset)
    which = {"dataset": store.name, "night": number, "batch": title}
    result = f"{number:04}-{slug(title)}-{batch.key[:6]}"
    stage = stage_for(f"{store.results(dataset)}/{result}")
    stage.check()  # recovery removes the attempt, so it must be ours to remove
    ledger.attempt = stage.destination
    store.write_ledger(ledger)

    @cache
    def corrects(tonight: TableStats) -> int:
        return corrections.corrected_night(store, ledger, title, tonight) if batch.is_whole else batch.replaces

    def previous(tonight: TableStats) -> Previous | None:
        return previous_ranking(store, ledger, title, corrects(tonight)) if reference else None

    def past(columns: WatchedColumns, tonight: TableStats) -> Past:
        name = title if all(night.batch != title for night in ledger.nights) else f"night {number}"
        sending = Arrival(number, name, corrections.first_sending(ledger, batch, corrects(tonight)))
        return Past(incidents.memory_of(store, ledger, dataset, columns), sending, dataset.mute)

    def commit(summary: Summary, **facts: Any) -> None:
        facts |= {field: summary[field] for field in ("status", "verdict", "mlflow_run_id", "flow_run_id")}
        facts |= {"span": batch.span, "is_whole": batch.is_whole, "extent": batch.extent, "backfilled": backfilled}
        if batch.marks is not None:
            write_marks(batch.marks, store.marks_file(number))
        for earlier in ledger.nights:
            earlier.again &= earlier.batch != title
        key = inbox.settings_key(dataset)
        ledger.nights.append(
            Night(number=number, batch=title, parts=parts.hashes, handled=time.time(), settings=key, **facts)
        )
        ledger.attempt = ""
        store.write_ledger(ledger)

    try:
        with (
            without_tasks() if backfilled else nullcontext(),
            recorded(store.name, title, parts.paths, settings, stage, _tags(store, number)) as record,
            analysis_in_tasks(
                parts.paths,
                for_nights(settings) if reference else settings,
                stage,
                reference=reference,
                checks=dataset.checks,
                key=batch.key,
                previous=previous,
                past=past,
            ) as analysis,
        ):
            if batch.rows:
                analysis.origin = batch.rows.snapshot(analysis.spool.folder, analysis.visitor.distributed)
            with inbox.unchanged(batch, ledger, dataset):
                summary = of_analysis(analysis.complete())
                new_columns = with_new_columns(analysis)
            facts = _facts(store, ledger, batch, analysis, corrects(analysis.checked.stats))
            facts |= {"first_share": summary["shares"][0], "flagged": summary["monitoring"]["flagged"]}
            summary |= record.links | which | {"reference": ledger.reference or 1, "date": facts["date"] or None}
            summary["replaces"] = facts["place"] if facts["place"] != number else None
            summary["notes"] += [*parts.notes, *batch.notes, *_advice(store, ledger, batch, analysis, facts)]
            if new_columns:
                summary["notes"].append(f"To take in a new column: eigenline promote {store.name} --adopt COL")
            tonight = {"number": number, "batch": title, "status": summary["status"], "verdict": summary["verdict"]}
            tonight |= {"first_share": facts["first_share"], "flagged": facts["flagged"] / summary["rows"]}
            trend = [*(reference.trend if reference else ()), tonight]
            history.keep_ranks(analysis, folder := emptied(store.night_folder(number)))  # the report ends the spool
            report(analysis, summary, record, trend, place=facts["place"], pictures=not backfilled)
            track(summary, record, with_files=not backfilled)
            _remember(store, ledger, number, analysis, dataset)
            write_new_columns(new_columns, folder)
            durable.flush(folder)
            if backfilled:
                stage.publish()
            else:
                publish(summary, record)
            incidents.record(ledger, number, summary["incidents"])
            facts |= {"rows": summary["rows"], "k": summary["k"], "reference": ledger.reference, "result": result}
            commit(summary, key=batch.key, **facts)
    except Rejected as rejection:
        rejection.summary |= which
        # A span's rows may be corrected in place, which only their content shows.
        key = fingerprint(batch.rows.tables())[1] if batch.rows and batch.span else batch.key
        commit(rejection.summary, key=key, date=batch.date)
        raise
    return summary


def _tags(store: DataSetStore, number: int) -> dict[str, str]:
    return {DATASET_TAG: store.name, "night": str(number)}


def _facts(store: DataSetStore, ledger: Ledger, batch: Batch, analysis: Analysis, repeats: int) -> dict[str, Any]:
    """Which night this is. ``repeats`` is the earlier night of this name whose rows came again."""
    assert analysis.night
    verdict, examined = analysis.night.verdict, analysis.night.examined
    if examined.by_date and batch.is_whole:
        repeats = max(verdict.replaced.arrival, 0) if verdict.replaced else 0
    replaced = corrections.replaced_night(store, ledger, batch, analysis)
    return {
        "corrects": repeats or (replaced.number if replaced and batch.date else 0),
        "place": corrections.places(ledger)[replaced.number] if replaced else len(ledger.nights) + 1,
        "date": batch.date or (examined.name[:10] if examined.by_date else ""),
        "broken": any(each.is_open and each.is_broken_data for each in verdict.incidents),
    }


def _advice(store: DataSetStore, ledger: Ledger, batch: Batch, analysis: Analysis, facts: dict[str, Any]) -> list[str]:
    """On a batch that holds more than one night's rows."""
    assert analysis.night
    tonight, replaces = analysis.night.examined.compared.tonight, facts["place"] <= len(ledger.nights)
    if not batch.is_whole or replaces:
        return []
    if earlier := corrections.outgrown_night(store, ledger, batch.title, analysis.checked.stats):
        return [
            f"Most rows of night {earlier} are here again, with more, and are scored again. If {batch.title} grows, "
            "name its time or serial number in `since`, so that a night has only the new rows."
        ]
    if ledger.accepted or not tonight.end - tonight.start > _LONGEST_NIGHT:
        return []
    days = count(round((tonight.end - tonight.start) / 86400), "day")
    return [f"This one night covers {days}. A data set with --since makes a night of each."]


def _remember(store: DataSetStore, ledger: Ledger, number: int, analysis: Analysis, dataset: DataSet) -> None:
    """Keep what later nights and `promote` need."""
    folder = store.night_folder(number)
    write_night(analysis.checked.stats, analysis.settings, folder)
    if "id" in analysis.checked.columns.side:
        for_tomorrow(analysis.ranking).to_parquet(folder / "ranking.parquet")
    assert analysis.night
    write_memory(analysis.night.verdict.memory, folder)
    if analysis.reference:
        write_contract(analysis.checked.contract, store.reference_folder(ledger.reference))  # its checks may be new
    else:
        references.adopt(store, ledger, analysis.model, analysis.checked.contract, [number], dataset.settings())
