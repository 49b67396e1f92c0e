"""The flow for one batch of a data set."""

import time
from functools import cache, partial
from typing import Any

from prefect import flow
from prefect.runtime import flow_run

from eigenline.datasets import inbox, references
from eigenline.datasets.corrections import corrected_night
from eigenline.datasets.order import previous_ranking
from eigenline.datasets.recovery import DATASET_TAG, stage_for
from eigenline.datasets.store import DataSetStore, Ledger, Night, emptied
from eigenline.errors import Rejected
from eigenline.flows.on_demand import slug, title_of
from eigenline.flows.pipeline import reduce_table
from eigenline.flows.recording import recorded, with_verdict_as_state
from eigenline.formats import durable
from eigenline.pipeline.moves import Previous, for_tomorrow
from eigenline.pipeline.outcome import Outcome
from eigenline.prepare.stats import TableStats
from eigenline.report.summary import Summary
from eigenline.schemas.settings import DataSet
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
    standard = references.standard_for(store, ledger, settings) if ledger.reference else None
    corrects = cache(partial(corrected_night, store, ledger, title))
    parts = inbox.parts_of(batch, title, ledger, dataset)
    which = {"dataset": name, "night": number, "batch": title}
    result = f"{number:04}-{slug(title)}-{key[:6]}"
    stage = stage_for(f"{store.results(dataset)}/{result}")
    stage.check()  # recovery removes the attempt, so it must be ours to remove
    ledger.attempt = stage.destination
    store.write_ledger(ledger)

    def previous(tonight: TableStats) -> Previous | None:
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
    durable.flush(folder)
