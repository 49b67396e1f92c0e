"""The flow for one batch of a data set."""

import time
from functools import cache, partial
from typing import Any

from prefect import flow
from prefect.runtime import flow_run

from eigenline.core.watch.watch import Sending
from eigenline.datasets import inbox, incidents, references
from eigenline.datasets.corrections import corrected_night, first_sending
from eigenline.datasets.order import previous_ranking
from eigenline.datasets.recovery import DATASET_TAG, stage_for
from eigenline.datasets.store import DataSetStore, emptied
from eigenline.datasets.stored_nights import write_night
from eigenline.errors import Rejected
from eigenline.flows.on_demand import slug, title_of
from eigenline.flows.recording import recorded, with_verdict_as_state
from eigenline.formats import durable
from eigenline.formats.ledger import Ledger, Night
from eigenline.formats.model import write_contract
from eigenline.formats.watch import write_memory
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.moves import Previous, for_tomorrow
from eigenline.pipeline.nights import Past, for_nights
from eigenline.prepare.stats import TableStats
from eigenline.prepare.watched import WatchedColumns
from eigenline.report.summary import Summary, of_analysis
from eigenline.schemas.dataset import DataSet
from eigenline.tasks.pipeline import analysis_in_tasks
from eigenline.tasks.publishing import publish, report, track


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
    reference = references.reference_for(store, ledger, settings) if ledger.reference else None
    corrects = cache(partial(corrected_night, store, ledger, title))
    parts = inbox.parts_of(batch, title, ledger, dataset)
    which = {"dataset": name, "night": number, "batch": title}
    result = f"{number:04}-{slug(title)}-{key[:6]}"
    stage = stage_for(f"{store.results(dataset)}/{result}")
    stage.check()  # recovery removes the attempt, so it must be ours to remove
    ledger.attempt = stage.destination
    store.write_ledger(ledger)

    def previous(tonight: TableStats) -> Previous | None:
        return previous_ranking(store, ledger, title, corrects(tonight)) if reference else None

    def past(columns: WatchedColumns, tonight: TableStats) -> Past:
        name = title if all(night.batch != title for night in ledger.nights) else f"night {number}"
        sending = Sending(number, name, first_sending(ledger, title, corrects(tonight)))
        return Past(incidents.memory_of(store, ledger, dataset, columns), sending, dataset.mute)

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
        with (
            recorded(name, title, [batch], settings, stage, {DATASET_TAG: name, "night": str(number)}) as record,
            analysis_in_tasks(
                parts.paths,
                for_nights(settings) if reference else settings,
                stage,
                reference=reference,
                checks=dataset.checks,
                key=key,
                previous=previous,
                past=past,
            ) as analysis,
        ):
            with inbox.unchanged(batch, key, ledger, dataset):
                summary = of_analysis(analysis.complete())
            summary |= record.links | which | {"reference": ledger.reference or 1}
            summary["notes"] += parts.notes
            tonight = {"number": number, "batch": title, "status": summary["status"], "verdict": summary["verdict"]}
            facts = {"first_share": summary["shares"][0], "flagged": summary["monitoring"]["flagged"]}
            trend = [
                *(reference.trend if reference else ()),
                tonight | facts | {"flagged": facts["flagged"] / summary["rows"]},
            ]
            report(analysis, summary, record, trend)
            track(summary, record)
            facts |= _of_the_watch(analysis, corrects(analysis.checked.stats))
            _remember(store, ledger, number, analysis, dataset)
            publish(summary, record)
            incidents.record(ledger, number, summary["incidents"])
            commit(summary, rows=summary["rows"], k=summary["k"], reference=ledger.reference, result=result, **facts)
    except Rejected as rejection:
        rejection.summary |= which
        commit(rejection.summary)
        raise
    return summary


def _of_the_watch(analysis: Analysis, repeats: int) -> dict[str, Any]:
    """``repeats`` is the earlier night of this name whose rows came again. Where rows have dates, those decide."""
    assert analysis.night
    verdict, dated = analysis.night.verdict, analysis.night.examined.by_date
    corrects = (max(verdict.replaced.arrival, 0) if verdict.replaced else 0) if dated else repeats
    return {"corrects": corrects, "broken": any(each.is_open and each.is_broken_data for each in verdict.incidents)}


def _remember(store: DataSetStore, ledger: Ledger, number: int, analysis: Analysis, dataset: DataSet) -> None:
    """Keep what later nights and `promote` need."""
    folder = emptied(store.night_folder(number))
    write_night(analysis.checked.stats, analysis.settings, folder)
    if "id" in analysis.checked.columns.side:
        for_tomorrow(analysis.ranking).to_parquet(folder / "ranking.parquet")
    assert analysis.night
    write_memory(analysis.night.verdict.memory, folder)
    if analysis.reference:
        write_contract(analysis.checked.contract, store.reference_folder(ledger.reference))  # its checks may be new
    else:
        references.adopt(store, ledger, analysis.model, analysis.checked.contract, [number], dataset.settings())
    durable.flush(folder)
