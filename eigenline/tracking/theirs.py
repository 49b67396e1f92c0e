"""A result in a user's own MLflow run. This alone goes by MLflow's global state, as their own calls do."""

import copy
import json
import tempfile
from pathlib import Path

import mlflow

from eigenline.errors import ServiceError
from eigenline.formats.model import read_model
from eigenline.library.result import Result
from eigenline.sinks.writing import write_summary
from eigenline.tracking.faults import explained
from eigenline.tracking.runs import Runs


def log_result(result: Result, run_id: str | None) -> tuple[str | None, str]:
    """Log a result, and return the run's id and MLflow's fault, if there was one.

    The run is that of ``run_id``, or else the active one, or else a new one that is ended here.
    """
    active = mlflow.active_run()
    run_id = run_id or (active.info.run_id if active else None)
    with tempfile.TemporaryDirectory() as scratch:
        copy.copy(result).save(folder := Path(scratch, "result"))
        try:
            if run_id:
                _log(result, folder, run_id)
            else:
                run_id = _log_to_a_new_run(result, folder)
        except ServiceError as fault:
            return run_id, str(fault)
    return run_id, ""


@explained
def _log_to_a_new_run(result: Result, folder: Path) -> str:
    with mlflow.start_run() as run:
        _log(result, folder, run.info.run_id)
    return str(run.info.run_id)


@explained
def _log(result: Result, folder: Path, run_id: str) -> None:
    client = mlflow.MlflowClient()
    run = client.get_run(run_id)
    runs = Runs(client, run.info.experiment_id)
    summary = result.summary | {"mlflow_run_id": run_id}
    write_summary(json.loads((folder / "summary.json").read_bytes()) | summary, folder)
    runs.log_summary(run_id, summary)
    runs.log_files(run_id, folder)
    if (folder / "model").is_dir():
        settings = read_model(folder / "model").settings
        # MLflow refuses to change a parameter, and the user's own come first.
        runs.log_params(run_id, {name: value for name, value in settings.items() if name not in run.data.params})
        runs.log_model(folder / "model", run_id)
