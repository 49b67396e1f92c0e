"""A data set on a real MLflow 2 server. `.ci/oldest` runs this file, with that version's command in MLFLOW_2."""

import os

import numpy as np

from eigenline import load
from eigenline.datasets.store import DataSetStore
from tests.support import Plant, drop, free_port, wait_for
from tests.team.conftest import has_port, mlflow_server


def test_runs_files_and_references_reach_it_even_after_it_was_down(command, tmp_path, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{(port := free_port())}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("EIGENLINE_HOME", str(command.home))
    plant, client = Plant(rows=150), mlflow.MlflowClient()

    def night(number):
        drop(plant.night(), tmp_path / "inbox" / f"{number}.csv", 50 - number)
        return command.json("nightly", "plant")[0]

    (tmp_path / "inbox").mkdir()
    assert command("add", "plant", "inbox", "--keep", 2).returncode == 0
    assert "does not answer" in night(1)["notes"][-1]
    with mlflow_server(os.environ["MLFLOW_2"], tmp_path, port) as server:
        wait_for(lambda: has_port(server, port), 300)
        second = night(2)
        runs = [client.get_run(each.mlflow_run_id) for each in DataSetStore("plant").ledger().nights]
        assert [(run.info.status, run.data.metrics["rows"]) for run in runs] == [("FINISHED", 150)] * 2
        assert "report.html" in [file.path for file in client.list_artifacts(runs[0].info.run_id)]
        assert not any("MLflow" in note for note in second["notes"])

        night(3)  # after which `keep` deletes the first night's files
        assert "report.html" not in [file.path for file in client.list_artifacts(runs[0].info.run_id)]
        rows = plant.night()
        scores = mlflow.pyfunc.load_model("models:/plant@reference").predict(rows)
        np.testing.assert_allclose(scores["PC1"], load(second["result"]).apply(rows).scores["PC1"])
        assert command("promote", "plant").returncode == 0
        assert client.get_model_version_by_alias("plant", "reference").version == "2"
        assert command("remove", "plant", "--yes").returncode == 0
        assert not client.search_registered_models()
        assert client.get_experiment_by_name("plant") is None
