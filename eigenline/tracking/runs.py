"""What is logged to the runs of an MLflow experiment, be it one of ours or a user's."""

import json
import tempfile
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput, Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from eigenline.report.sentences.predictions import with_score
from eigenline.tracking import database, metrics, pyfunc
from eigenline.tracking.faults import explained
from eigenline.tracking.metrics import Point

LARGEST_ARTIFACT, _LEAST_LINKED = 100_000_000, 500_000
_TAGS = ("status", "reason", "input_sha256", "result", "k_rule", "k_reason")


class Runs:
    """The runs of one experiment. Any failure is a ServiceError."""

    def __init__(self, client: MlflowClient, experiment_id: str) -> None:
        self.client, self.experiment_id = client, experiment_id

    @explained
    def start(self, name: str, tags: Mapping[str, str], params: Mapping[str, Any]) -> str:
        """Create a run, and return its id."""
        run_id: str = self.client.create_run(self.experiment_id, tags=dict(tags), run_name=name[:250]).info.run_id
        self.log_params(run_id, params)
        return run_id

    @explained
    def log_params(self, run_id: str, params: Mapping[str, Any]) -> None:
        """Log settings, each as its text or its JSON."""
        texts = {
            key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for key, value in params.items()
        }
        self.client.log_batch(run_id, params=[Param(key, text[:6000]) for key, text in texts.items()])

    @explained
    def log(self, run_id: str, points: Iterable[Point] = (), measured: float = 0, **tags: object) -> None:
        """Log metrics and tags. Points that are sent again, as ``measured`` at the same time, are stored once."""
        now = int(1000 * (measured or time.time()))
        batch = [Metric(key, float(value), now, step) for key, value, step in points if value is not None]
        self.client.log_batch(run_id, batch, tags=[RunTag(key, str(value)[:5000]) for key, value in tags.items()])

    def log_summary(self, run_id: str, summary: Mapping[str, Any], **more_tags: object) -> None:
        """Log as many metrics and tags as a summary has."""
        points = metrics.of_run(summary) if "shares" in summary and "methods" not in summary else ()
        measured = datetime.fromisoformat(summary["finished"]).timestamp() if "finished" in summary else 0
        tags = {name: summary[name] for name in _TAGS if summary.get(name) is not None}
        self.log(run_id, points, measured, **tags, verdict=with_score(summary), **more_tags)

    @explained
    def log_files(self, run_id: str, folder: Path) -> None:
        """Log a result's files, but for the model and for tables too large to be worth a second copy."""
        own_store = database.own_folder(self.client.get_run(run_id).info.artifact_uri)
        for path in sorted(folder.iterdir()):
            files = [entry for entry in (path, *path.rglob("*")) if entry.is_file()]
            if path.name == "model" or sum(file.stat().st_size for file in files) > LARGEST_ARTIFACT:
                continue
            for file in files:
                name = file.relative_to(folder)
                if not (own_store and file.stat().st_size >= _LEAST_LINKED and _linked(file, own_store / name)):
                    self.client.log_artifact(run_id, str(file), "/".join(name.parts[:-1]) or None)

    @explained
    def log_model(self, folder: Path, run_id: str | None, own_run: str = "") -> tuple[str, str | None]:
        """Log the model in ``folder``, and return where its files are and its id.

        An MLflow 2 server knows models only as a run's files. It gives no id, and has them in the run, or in a new
        one called ``own_run``, where they outlast the files of a night.
        """
        with tempfile.TemporaryDirectory() as scratch:
            pyfunc.save(folder, saved := Path(scratch, "model"))
            try:
                model = self.client.create_logged_model(self.experiment_id, "model", run_id)
            except MlflowException as error:
                if error.error_code != "ENDPOINT_NOT_FOUND":
                    raise
                if own_run or not run_id:
                    self.finish(run_id := self.start(own_run, {}, {}), "FINISHED")
                self.client.log_artifacts(run_id, str(saved), "model")
                return f"{self.client.get_run(run_id).info.artifact_uri}/model", None
            self.client.log_model_artifacts(model.model_id, str(saved))
        self.client.finalize_logged_model(model.model_id, "READY")
        if run_id:
            self.client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
        return model.artifact_location, model.model_id

    @explained
    def finish(self, run_id: str, status: str) -> None:
        """End a run as FINISHED, FAILED or KILLED."""
        self.client.set_terminated(run_id, status)

    @explained
    def status_of(self, run_id: str) -> str | None:
        """Return a run's status, or None if it was deleted, or this server never had it."""
        if not run_id:
            return None
        try:
            info = self.client.get_run(run_id).info
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise
        return str(info.status) if info.lifecycle_stage == "active" else None


def _linked(file: Path, second: Path) -> bool:
    """Store a file once if both names are on one disk, and return whether they are.

    It becomes read-only, since an edit would change both.
    """
    try:
        second.parent.mkdir(parents=True, exist_ok=True)
        second.unlink(missing_ok=True)
        second.hardlink_to(file)
        file.chmod(file.stat().st_mode & ~0o222)
    except OSError:
        return False
    return True
