"""One batch of a data set: as a flow of its own, or as plain steps where it is one of a backlog's many."""

from contextlib import nullcontext
from typing import Any

from prefect import flow
from prefect.runtime import flow_run

from eigenline.datasets.arrivals.batch import PeriodBatch
from eigenline.datasets.nights.recovery import stage_for
from eigenline.datasets.store import DataSetStore
from eigenline.errors import Rejected, as_key
from eigenline.flows.on_demand import slug
from eigenline.flows.recording import recorded, with_verdict_as_state
from eigenline.flows.steps import analysis_in, take_steps
from eigenline.report.summary import Summary
from eigenline.tasks.publishing import publish, report, track
from eigenline.tasks.step import without_tasks
from eigenline.tasks.tonight import Tonight
from eigenline.tracking.nights import DATASET_TAG


@flow(
    name="eigenline-night",
    flow_run_name=lambda: f"{flow_run.parameters['name']}: {flow_run.parameters['title']}",
    retries=0,  # whatever Prefect's default is: an alarm has the type Failed, and its night is committed
)
@with_verdict_as_state
def night(name: str, title: str, batch: Any) -> Summary:
    """Run one batch of a data set as a night, and return its summary.

    The first becomes the reference, and the rest are held against that.
    """
    return handle(DataSetStore(name), batch)


def handle(store: DataSetStore, batch: PeriodBatch, backfilled: bool = False) -> Summary:
    """Analyze a batch, publish its result, commit it to the ledger, and return its summary.

    A night that is ``backfilled`` has no tasks in Prefect, no pictures, and no copy of its files in MLflow.
    """
    tonight, title = Tonight.of(store, batch), batch.title
    result = f"{tonight.number:04}-{slug(title)}-{batch.key[:6]}"
    stage = stage_for(f"{store.results(tonight.dataset)}/{result}")
    stage.check()  # recovery removes the attempt, so it must be ours to remove
    tonight.ledger.attempt = stage.destination
    store.write_ledger(tonight.ledger)
    inputs, tags = tonight.inputs, {DATASET_TAG: store.name, "night": str(tonight.number)}
    try:
        with (
            without_tasks() if backfilled else nullcontext(),
            recorded(store.name, title, inputs["origin"], tonight.dataset.settings(), stage, tags) as record,
            analysis_in(stage, **inputs) as analysis,
        ):
            summary = tonight.analyze(analysis, take_steps) | record.links
            report(analysis, summary, record, tonight.trend(summary), place=tonight.place, pictures=not backfilled)
            track(summary, record, with_files=not backfilled)
            if backfilled:
                stage.publish()
            else:
                publish(summary, record)
            tonight.accept(analysis, summary, result, backfilled=backfilled, tracked=not record.run.fault)
    except Rejected as rejection:
        # The verdict is kept, and read where the data set's file is the only place for a setting.
        rejection.summary |= tonight.names | {"verdict": rejection.worded(as_key).partition("\n")[0]}
        tonight.commit(rejection.summary, backfilled=backfilled, tracked=not record.run.fault)
        raise
    return summary
