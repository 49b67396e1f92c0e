"""One experiment's runs, and a data set's registered reference."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import httpx
from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException

from eigenline.report.pages.overview import run_page_url, runs_table_url
from eigenline.runtime import compat, environment
from eigenline.runtime.environment import mlflow_ui_url
from eigenline.tracking import database
from eigenline.tracking.faults import explained
from eigenline.tracking.runs import Runs

ON_DEMAND = "Eigenline on-demand runs (run, apply, compare)"  # no data set can have this name
ALIAS = "reference"
NOTE = "mlflow.note.content"  # the tag that MLflow shows as a run's description
_DELETE_SECONDS = 20
_MODEL_RUN = "reference "  # starts the name of the run that holds a reference on an MLflow 2 server


def run_url(experiment_id: str, run_id: str) -> str:
    """Return the address of a run's page, or nothing if there is no run. MLflow is not asked."""
    return run_id and run_page_url(mlflow_ui_url(), experiment_id, run_id)


def _delete_files(location: str, tracking_uri: str) -> None:
    """Delete a folder of artifacts. MLflow's client has no call for that, and its server's REST API has."""
    if location.startswith("mlflow-artifacts:"):
        login = os.environ.get("MLFLOW_TRACKING_USERNAME"), os.environ.get("MLFLOW_TRACKING_PASSWORD", "")
        token = os.environ.get("MLFLOW_TRACKING_TOKEN")
        httpx.delete(
            f"{tracking_uri.rstrip('/')}/api/2.0/mlflow-artifacts/artifacts{urlsplit(location).path}",
            auth=(login[0], login[1]) if login[0] else None,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=_DELETE_SECONDS,
        ).raise_for_status()
    elif own_folder := database.own_folder(location):
        shutil.rmtree(own_folder, ignore_errors=True)


class Tracker(Runs):
    """The MLflow experiment of this name, created or restored if need be. Any failure is a ServiceError."""

    @explained
    def __init__(self, experiment: str) -> None:
        theirs = os.environ.get("MLFLOW_TRACKING_URI")
        self.uri, self.name = theirs or database.embedded_uri(), experiment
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
        if environment.mlflow_view():
            compat.store_mlflow_view(self.client, found)

    @property
    def table_url(self) -> str:
        """Return the address of the experiment's table of runs, in the view that shows their verdicts."""
        return runs_table_url(mlflow_ui_url(), self.experiment_id, environment.mlflow_view())

    @explained
    def unfinished(self, tag: str, value: str) -> list[str]:
        """Return the ids of the runs with this tag that MLflow takes to be running."""
        runs = self.client.search_runs([self.experiment_id], "attributes.status = 'RUNNING'")
        return [run.info.run_id for run in runs if run.data.tags.get(tag) == value]

    @explained
    def forget_files(self, run_id: str) -> None:
        """Delete a run's artifacts, and keep its metrics."""
        if self.status_of(run_id):
            _delete_files(self.client.get_run(run_id).info.artifact_uri, self.uri)

    @explained
    def forget(self, run_ids: Iterable[str], keys: Collection[str]) -> None:
        """Delete these runs and references with their files, and the model and experiment if that empties them."""
        run_ids = list(run_ids)
        for key in keys:
            holders = self.client.search_runs([self.experiment_id], f"attributes.run_name = '{_MODEL_RUN}{key}'")
            run_ids += [run.info.run_id for run in holders]
        for version in (version for key in keys for version in self._versions(key)):
            _delete_files(version.source, self.uri)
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

    @explained
    def restore(self, key: str, folder: Path) -> None:
        """Copy the files of the reference known by ``key`` back into its folder, if it is registered."""
        for version in self._versions(key)[:1]:
            with tempfile.TemporaryDirectory() as scratch:
                copy = download_artifacts(f"{version.source}/data/model", dst_path=scratch, tracking_uri=self.uri)
                shutil.copytree(copy, folder, dirs_exist_ok=True)

    @explained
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
            location, model_id = self.log_model(folder, source, _MODEL_RUN + key)
            tags = {"eigenline_reference": key}
            # MLflow looks a model's id up through its global tracking URI, which is ours only if the user set it.
            known_id = model_id if os.environ.get("MLFLOW_TRACKING_URI") else None
            version = self.client.create_model_version(self.name, location, source, tags, model_id=known_id)
        if str(self.client.get_registered_model(self.name).aliases.get(ALIAS)) != str(version.version):
            self.client.set_registered_model_alias(self.name, ALIAS, version.version)
        self._link_to_version(scored, version.version)

    def _link_to_version(self, scored: Sequence[str], version: str) -> None:
        """Give a link to each run since the last that has one."""
        newest_first = (self.client.get_run(run_id) for run_id in filter(self.status_of, reversed(scored)))
        link = f"[Scored by version {version} of the reference](#/models/{quote(self.name)}/versions/{version})"
        for run in reversed(list(takewhile(lambda run: ALIAS not in run.data.tags, newest_first))):
            note = f"{run.data.tags.get(NOTE, '')} · {link}"
            self.log(run.info.run_id, (), 0, **{ALIAS: f"models:/{self.name}/{version}", NOTE: note})
