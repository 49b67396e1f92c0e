"""A data set's runs in MLflow, brought into line with its ledger after a crash or a fault of MLflow's."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from eigenline.errors import InputError, ServiceError
from eigenline.formats.ledger import Ledger, NightEntry
from eigenline.sinks.folder import read_summary
from eigenline.tracking.run import TrackedRun
from eigenline.tracking.tracker import Tracker

DATASET_TAG = "eigenline.dataset"


def catch_up(tracker: Tracker, ledger: Ledger, results: str, settings: Mapping[str, Any]) -> None:
    """Close the runs that were left open, and log each night that MLflow missed. The first fault is raised."""
    ledger.mlflow_experiment = tracker.experiment_id
    wanted = {night.mlflow_run_id: _status(night) for night in ledger.nights}
    for run_id in tracker.unfinished(DATASET_TAG, tracker.name):
        tracker.finish(run_id, wanted.get(run_id, "KILLED"))
    for night in ledger.nights[-1:]:  # an interrupt can land between the commit and the end of its run
        if tracker.status_of(night.mlflow_run_id) not in (None, _status(night)):
            tracker.finish(night.mlflow_run_id, _status(night))
    for night in (night for night in ledger.nights if not night.tracked):
        _log(tracker.name, night, results, settings)


def _status(night: NightEntry) -> str:
    return "FAILED" if night.status == "rejected" else "FINISHED"


def _log(dataset: str, night: NightEntry, results: str, settings: Mapping[str, Any]) -> None:
    """Log a night from its result, or with its verdict alone if it has none."""
    summary, folder = night.model_dump(include={"status", "verdict"}), Path(results, night.result)
    with suppress(InputError, FileNotFoundError):
        if night.result:
            summary = read_summary(f"{results}/{night.result}")
    tags = {DATASET_TAG: dataset, "night": str(night.number), "prefect.flow_run_id": night.flow_run_id}
    run = TrackedRun(dataset, night.batch, tags, {**settings, "inputs": summary.get("inputs")}, night.mlflow_run_id)
    has_files = night.result and folder.is_dir() and not night.backfilled
    run.log(summary, folder if has_files else None)
    run.finish(_status(night))
    night.mlflow_run_id, night.tracked = run.id, not run.fault
    if run.fault:
        raise ServiceError(run.fault)
