"""The result folder, MLflow's record of it, and applying its model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

from eigenline.errors import InputError
from tests.support import factor_table, output


@pytest.fixture(scope="module")
def table():
    return factor_table().rename(columns={"x0": "온도(℃)", "x1": "yield %"}).assign(setpoint=14.62) * 10 + 3


@pytest.fixture(scope="module")
def summary(run_in_prefect, table, tmp_path_factory):
    table.to_csv(path := tmp_path_factory.mktemp("fitted") / "table.csv", index=False)
    return run_in_prefect(path)


def test_a_large_file_is_stored_once_and_outlives_its_result(run, save, tmp_path):
    from eigenline.tracking.tracker import ON_DEMAND, Tracker

    first = run(save(factor_table()), out=str(out := tmp_path / "out"))
    kept = Path(Tracker(ON_DEMAND).client.get_run(first["mlflow_run_id"]).info.artifact_uri.removeprefix("file://"))
    assert [(kept / name).samefile(out / name) for name in ("report.html", "ranking.csv")] == [True, False]
    assert not (out / "report.html").stat().st_mode & 0o222
    page = (out / "report.html").read_bytes()
    run(save(factor_table(seed=1)), out=str(out))
    assert (kept / "report.html").read_bytes() == page != (out / "report.html").read_bytes()


def test_mlflow_holds_the_run_and_a_model_that_scores_alike(summary, table):
    import hashlib

    import mlflow
    from prefect import get_client

    from eigenline.tracking.tracker import ON_DEMAND, Tracker

    tracker = Tracker(ON_DEMAND)
    run = tracker.client.get_run(summary["mlflow_run_id"])
    assert (run.info.status, run.data.metrics["k"], run.data.params["k"]) == ("FINISHED", 2, "auto")
    assert run.data.metrics["k_horn"] == summary["k_by_rule"]["horn"]
    assert run.data.tags["input_sha256"] == hashlib.sha256(Path(summary["inputs"][0]).read_bytes()).hexdigest()
    history = tracker.client.get_metric_history(run.info.run_id, "eigenvalue")
    assert sorted((point.step, point.value) for point in history) == list(enumerate(summary["eigenvalues"], 1))
    assert {"report.html", "scree.png", "biplot.png"} <= {
        file.path for file in tracker.client.list_artifacts(run.info.run_id)
    }
    assert summary["flow_run_id"] in run.data.tags["prefect.url"]
    with get_client(sync_client=True) as client:
        (artifact,) = [each for each in client.read_artifacts() if str(each.flow_run_id) == summary["flow_run_id"]]
    assert summary["mlflow_run_id"] in artifact.data
    mlflow.set_tracking_uri(tracker.uri)
    try:
        scores = mlflow.pyfunc.load_model(f"runs:/{run.info.run_id}/model").predict(table.iloc[:, ::-1])
    finally:
        mlflow.set_tracking_uri(None)
    pd.testing.assert_frame_equal(scores, output(summary, "scores.parquet")[["PC1", "PC2"]], atol=1e-12)


def test_apply_matches_columns_by_name(summary, table, apply, save):
    applied = apply(summary, save(table.iloc[:, ::-1].assign(extra=1)))
    pd.testing.assert_frame_equal(output(applied, "scores.parquet"), output(summary, "scores.parquet"), atol=1e-12)
    assert (applied["status"], applied["notes"][0]) == ("ok", "Ignored as not part of the model: extra.")
    with pytest.raises(InputError, match="is missing 'yield %'"):
        apply(summary, save(table.drop(columns="yield %")))


def test_the_reconstruction_is_in_original_units(summary, table, apply, save):
    rebuilt = output(apply(summary, save(table), reconstruct=True), "reconstruction.parquet")
    features = table.iloc[:, :8]
    peer = PCA(2).fit(scaled := (features - features.mean()) / features.std())
    wanted = peer.inverse_transform(peer.transform(scaled)) * features.std().to_numpy() + features.mean().to_numpy()
    np.testing.assert_allclose(rebuilt[list(table)], np.column_stack([wanted, table["setpoint"]]), atol=1e-9)


def test_a_constant_that_moves_is_an_alarm(summary, table, apply, save):
    applied = apply(summary, save(table.assign(setpoint=150)))
    assert (applied["status"], applied["drift"]["columns"]) == ("alarm", ["setpoint"])


def test_every_row_with_a_gap_is_kept_and_marked(run, save):
    scores = output(run(save("a,b,c\n,2,3\n1,,4\n2,3,\n,5,7\n4,,8\n5,6,")), "scores.parquet")
    assert scores["filled_cells"].tolist() == [1] * 6


@pytest.mark.parametrize("theirs", ["notes.txt", "summary.json", "deep/ranking.csv"])
def test_out_never_overwrites_what_is_not_ours(run, save, theirs, tmp_path):
    precious = save('{"mine": 1}', f"out/{theirs}")
    with pytest.raises(InputError, match="not part of an Eigenline result"):
        run(save(factor_table()), out=str(tmp_path / "out"))
    assert [path for path in (tmp_path / "out").rglob("*") if path.is_file()] == [precious]
    assert precious.read_text() == '{"mine": 1}'


def test_out_replaces_an_earlier_result_only_with_a_whole_one(run, save, tmp_path):
    out = tmp_path / "out"
    run(save(factor_table()), out=str(out), rotate="varimax")
    with pytest.raises(InputError):
        run(save("a,b\n"), out=str(out))
    assert (out / "rotated_loadings.csv").exists()
    summary = run(save(factor_table(50)), out=str(out))
    assert json.loads((out / "summary.json").read_text()) == summary
    assert sorted(str(path.relative_to(out)) for path in out.rglob("*") if path.is_file()) == summary["files"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "table.csv"]


def test_an_interrupted_upload_can_be_repeated(run, save, monkeypatch):
    from fsspec.implementations.memory import MemoryFileSystem

    path, copy = save(factor_table()), MemoryFileSystem.cp_file
    run(path, out="memory://bucket/result")
    with monkeypatch.context() as patch:
        patch.setattr(
            MemoryFileSystem, "cp_file", lambda self, old, new: 1 / ("ranking" not in new) and copy(self, old, new)
        )
        with pytest.raises(ZeroDivisionError):
            run(path, out="memory://bucket/result")
    assert not MemoryFileSystem().exists("/bucket/result/summary.json")
    summary = run(path, out="memory://bucket/result")
    assert MemoryFileSystem().find("/bucket/result") == [f"/bucket/result/{name}" for name in summary["files"]]


def test_a_passing_fault_is_retried_and_bad_data_is_not(run_in_prefect, save, monkeypatch):
    from eigenline.pipeline.validate import validation

    calls, real = [], validation.open_table

    def flaky(*arguments):
        calls.append(1)
        if len(calls) == 1:
            raise OSError(5, "Input/output error")
        return real(*arguments)

    monkeypatch.setattr(validation, "open_table", flaky)
    assert (run_in_prefect(save(factor_table()))["status"], len(calls)) == ("ok", 2)
    with pytest.raises(InputError):
        run_in_prefect(save("a,b\n"))
    assert len(calls) == 3
