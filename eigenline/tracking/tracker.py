"""One experiment's runs, and a data set's registered reference."""

import functools
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from urllib.parse import quote

from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput, Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from eigenline.errors import ServiceError
from eigenline.report.pages.overview import MLFLOW_VIEW, runs_table_url
from eigenline.runtime import environment
from eigenline.runtime.environment import mlflow_ui_url
from eigenline.tracking import database, pyfunc
from eigenline.tracking.metrics import Point

ON_DEMAND = "Eigenline on-demand runs (run, apply, compare)"  # no data set can have this name
ALIAS = "reference"
NOTE = "mlflow.note.content"  # the tag that MLflow shows as a run's description
LARGEST_ARTIFACT, _LEAST_LINKED = 100_000_000, 500_000
_CLASSIC = "workflowType=machine_learning"  # or MLflow opens on its pages for language models
# A view of the table of runs, stored as MLflow's Share button does. On a laptop, little beyond the name is in view.
_WIDTHS = {"attributes.`Run Name`": 190, "tags.`verdict`": 520, "tags.`status`": 80, "metrics.`k`": 70}
_VIEW = {"selectedColumns": list(_WIDTHS)[1:], "columnOrder": list(_WIDTHS), "columnWidths": _WIDTHS}
_OUR_FIRST_VIEW = '{"selectedColumns": ["metrics.`k`", '  # as 0.2.0 stored it, with the verdict out of sight
P = ParamSpec("P")
R = TypeVar("R")


_SLOW_SECONDS, _REST_FACTOR = 1, 10
_resting: list[tuple[float, str]] = []  # until when MLflow is left alone, and after which fault


def try_again() -> None:
    """Ask MLflow at the next call, however the last one went."""
    _resting.clear()


def _explained(method: Callable[P, R]) -> Callable[P, R]:
    """Make any failure a ServiceError. After a slow one, calls fail at once for ten times as long as it took.

    So a server that hangs takes a tenth of a backlog's time, and not a minute of each night's.
    """

    @functools.wraps(method)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        started = time.monotonic()
        for until, fault in _resting:
            if started < until:
                raise ServiceError(fault)
        try:
            return method(*arguments, **keywords)
        except ServiceError:
            raise
        except Exception as error:  # an artifact store or a proxy may raise anything
            fault = _sentence(error)
            if (seconds := time.monotonic() - started) > _SLOW_SECONDS:
                _resting[:] = [(time.monotonic() + _REST_FACTOR * seconds, fault)]
            raise ServiceError(fault) from None

    return call


def _sentence(error: Exception) -> str:
    """Return what went wrong, without any login or web page that the error's own words hold."""
    said = environment.without_login(str(error) or type(error).__name__)
    if "/logged-models" in said and "404" in said:
        return "MLflow did not take the model, for which the server needs MLflow 3."
    cause = re.split(r"\n|Response body", said)[0][:300].rstrip(". ")
    if unanswered := re.match(r"API request to (\S+)/api/\S* failed with (timeout )?exception(?!.*too many)", said):
        cause = f"{unanswered[1]} does not answer"
    return f"MLflow cannot be reached or written to: {cause}."


def run_url(experiment_id: str, run_id: str) -> str:
    """Return the address of a run's page, or nothing if there is no run. MLflow is not asked."""
    if not run_id:
        return ""
    return f"{mlflow_ui_url()}/#/experiments/{experiment_id}/runs/{run_id}?{_CLASSIC}"


def _link(file: Path, second: Path) -> None:
    """Store a file once if both names are on one disk. It becomes read-only, since an edit would change both."""
    with suppress(OSError):
        second.parent.mkdir(parents=True, exist_ok=True)
        second.hardlink_to(file)
        file.chmod(file.stat().st_mode & ~0o222)


class Tracker:
    """The MLflow experiment of this name, created or restored if need be. Any failure is a ServiceError."""

    @_explained
    def __init__(self, experiment: str) -> None:
        own = os.environ.get("MLFLOW_TRACKING_URI")
        self.uri, self.name = own or database.embedded_uri(), experiment
        self.client = MlflowClient(self.uri, os.environ.get("MLFLOW_REGISTRY_URI") or self.uri)
        found = self.client.get_experiment_by_name(experiment)
        if found is None:
            # Without a server, artifacts would go to the working directory.
            location = None if self.uri.startswith(("http", "databricks")) else database.artifact_root()
            with suppress(MlflowException):  # another process may be first
                self.client.create_experiment(
                    experiment, location, {"mlflow.experimentKind": "custom_model_development"}
                )
            found = self.client.get_experiment_by_name(experiment)
        if found is None:
            raise MlflowException(f"the experiment {experiment} could not be created")
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        self.experiment_id: str = found.experiment_id
        view = f"mlflow.sharedViewState.{MLFLOW_VIEW}"
        if found.tags.get(view, _OUR_FIRST_VIEW).startswith(_OUR_FIRST_VIEW):  # one that the user has saved stays
            self.client.set_experiment_tag(self.experiment_id, view, json.dumps(_VIEW))

    @property
    def table_url(self) -> str:
        return runs_table_url(mlflow_ui_url(), self.experiment_id)

    @_explained
    def start(self, name: str, tags: Mapping[str, str], params: Mapping[str, Any]) -> str:
        """Create a run, and return its id."""
        run_id: str = self.client.create_run(self.experiment_id, tags=dict(tags), run_name=name[:250]).info.run_id
        texts = {
            key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for key, value in params.items()
        }
        self.client.log_batch(run_id, params=[Param(key, text[:6000]) for key, text in texts.items()])
        return run_id

    @_explained
    def log(self, run_id: str, points: Iterable[Point] = (), measured: float = 0, **tags: object) -> None:
        """Log metrics and tags. Points that are sent again, as ``measured`` at the same time, are stored once."""
        now = int(1000 * (measured or time.time()))
        metrics = [Metric(key, float(value), now, step) for key, value, step in points if value is not None]
        self.client.log_batch(run_id, metrics, tags=[RunTag(key, str(value)[:5000]) for key, value in tags.items()])

    @_explained
    def log_files(self, run_id: str, folder: Path) -> None:
        """A result's files, but for the model and for tables too large to be worth a second copy."""
        store = get_artifact_repository(self.client.get_run(run_id).info.artifact_uri, self.uri)
        for path in sorted(folder.iterdir()):
            files = [each for each in (path, *path.rglob("*")) if each.is_file()]
            if path.name != "model" and sum(file.stat().st_size for file in files) <= LARGEST_ARTIFACT:
                for file in files:
                    name = file.relative_to(folder)
                    if isinstance(store, LocalArtifactRepository) and file.stat().st_size >= _LEAST_LINKED:
                        _link(file, Path(store.artifact_dir, name))
                    store.log_artifact(str(file), "/".join(name.parts[:-1]) or None)  # which leaves a link as it is

    @_explained
    def log_model(self, folder: Path, run_id: str | None) -> str:
        model_id: str = self.client.create_logged_model(self.experiment_id, "model", run_id).model_id
        with tempfile.TemporaryDirectory() as scratch:
            pyfunc.save(folder, Path(scratch, "model"))
            self.client.log_model_artifacts(model_id, str(Path(scratch, "model")))
        self.client.finalize_logged_model(model_id, "READY")
        if run_id:
            self.client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])
        return model_id

    @_explained
    def finish(self, run_id: str, status: str) -> None:
        self.client.set_terminated(run_id, status)

    @_explained
    def status_of(self, run_id: str) -> str | None:
        """None for a run that was deleted, or that this server never had."""
        if not run_id:
            return None
        try:
            info = self.client.get_run(run_id).info
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise
        return str(info.status) if info.lifecycle_stage == "active" else None

    @_explained
    def unfinished(self, tag: str, value: str) -> list[str]:
        """The ids of the runs with this tag that MLflow takes to be running."""
        runs = self.client.search_runs([self.experiment_id], "attributes.status = 'RUNNING'")
        return [run.info.run_id for run in runs if run.data.tags.get(tag) == value]

    @_explained
    def forget_files(self, run_id: str) -> None:
        """Delete a run's artifacts, and keep its metrics."""
        if self.status_of(run_id):
            get_artifact_repository(self.client.get_run(run_id).info.artifact_uri, self.uri).delete_artifacts()

    @_explained
    def forget(self, run_ids: Iterable[str], keys: Iterable[str]) -> None:
        """Delete these runs and references with their files, and the model and experiment if that empties them."""
        for version in (version for key in keys for version in self._versions(key)):
            get_artifact_repository(version.source, self.uri).delete_artifacts()
            self.client.delete_model_version(self.name, version.version)
        named = f"name = '{self.name}'"
        if self.client.search_registered_models(named) and not self.client.search_model_versions(named):
            self.client.delete_registered_model(self.name)
        for run_id in filter(self.status_of, run_ids):
            self.forget_files(run_id)
            self.client.delete_run(run_id)
        if not self.client.search_runs([self.experiment_id], "attributes.status != 'KILLED'", max_results=1):
            # Under its old name, a later data set would bring it back with all its runs.
            self.client.rename_experiment(self.experiment_id, f"{self.name} (removed, {self.experiment_id})")
            self.client.delete_experiment(self.experiment_id)

    def _versions(self, key: str) -> list[Any]:
        return list(self.client.search_model_versions(f"name = '{self.name}' and tags.eigenline_reference = '{key}'"))

    @_explained
    def restore(self, key: str, folder: Path) -> None:
        """Copy the files of the reference known by ``key`` back into its folder, if it is registered."""
        for version in self._versions(key)[:1]:
            with tempfile.TemporaryDirectory() as scratch:
                copy = get_artifact_repository(version.source, self.uri).download_artifacts("data/model", scratch)
                shutil.copytree(copy, folder, dirs_exist_ok=True)

    @_explained
    def register(self, key: str, folder: Path, run_id: str | None, scored: Sequence[str] = ()) -> None:
        """Point the alias at the reference known by ``key``, registering it if MLflow lacks it. Safe to repeat.

        ``run_id`` is the run that fitted it, and ``scored`` are those that it scored, oldest first.
        """
        if not self.client.search_registered_models(f"name = '{self.name}'"):
            self.client.create_registered_model(self.name)
        if versions := self._versions(key):
            version = versions[0]
        else:
            source = run_id if run_id and self.status_of(run_id) else None
            model_id = self.log_model(folder, source)
            location, tags = self.client.get_logged_model(model_id).artifact_location, {"eigenline_reference": key}
            # MLflow looks a model's id up through its global tracking URI, which is ours only if the user set it.
            known_id = model_id if os.environ.get("MLFLOW_TRACKING_URI") else None
            version = self.client.create_model_version(self.name, location, source, tags, model_id=known_id)
        if str(self.client.get_registered_model(self.name).aliases.get(ALIAS)) != str(version.version):
            self.client.set_registered_model_alias(self.name, ALIAS, version.version)
        self._link_to_version(scored, version.version)

    def _link_to_version(self, scored: Sequence[str], version: str) -> None:
        """Give a link to each run since the last that has one."""
        newest_first = (self.client.get_run(each) for each in filter(self.status_of, reversed(scored)))
        link = f"[Scored by version {version} of the reference](#/models/{quote(self.name)}/versions/{version})"
        for run in reversed(list(takewhile(lambda run: ALIAS not in run.data.tags, newest_first))):
            note = f"{run.data.tags.get(NOTE, '')} · {link}"
            self.log(run.info.run_id, (), 0, **{ALIAS: f"models:/{self.name}/{version}", NOTE: note})
