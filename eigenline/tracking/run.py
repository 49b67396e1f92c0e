"""One MLflow run, whose faults are noted and never raised, so that none can cost a result."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from eigenline.errors import ServiceError
from eigenline.tracking import metrics
from eigenline.tracking.tracker import Tracker, run_url


class TrackedRun:
    """A run in the experiment of this name. ``id`` is empty if MLflow has none, and ``fault`` says what it missed."""

    def __init__(
        self, experiment: str, name: str, tags: Mapping[str, str], params: Mapping[str, Any], earlier_id: str = ""
    ) -> None:
        """Start a run, or go on with that of ``earlier_id`` if MLflow still has it."""
        self.id, self.url, self.fault = earlier_id, "", ""
        self._name, self._tags = name, dict(tags)
        self._tracker: Tracker | None = None
        with self._noting_faults():
            tracker = Tracker(experiment)
            if not (earlier_id and tracker.status_of(earlier_id)):
                self.id = tracker.start(name, tags, params)
            self._tracker, self.url = tracker, run_url(tracker.experiment_id, self.id)

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except ServiceError as error:
            self.fault = self.fault or str(error)

    def log(self, summary: Mapping[str, Any], folder: Path | None = None, with_model: bool = False) -> None:
        """Log as much as a summary has, and the files of the result in ``folder``."""
        if not (tracker := self._tracker):
            return
        with self._noting_faults():
            # MLflow gives every finished run a green tick, so an alarm is also in the name.
            renamed = {"mlflow.runName": f"ALARM: {self._name}"[:250]} if summary["status"] == "alarm" else {}
            tracker.log_summary(self.id, summary, **renamed)
            for method in summary.get("methods", ()):
                tags = self._tags | {"mlflow.parentRunId": self.id}
                child = tracker.start(method["name"], tags, {"method": method["name"]})
                columns = ", ".join(method["columns"])
                tracker.log(child, metrics.of_method(method), metric=method["metric"], columns=columns)
                tracker.finish(child, "FINISHED")
            if folder:
                tracker.log_files(self.id, folder)
            if folder and with_model:
                tracker.log_model(folder / "model", self.id)

    def finish(self, status: str) -> None:
        """End the run as FINISHED, FAILED or KILLED."""
        if self._tracker:
            with self._noting_faults():
                self._tracker.finish(self.id, status)
