"""No fault of MLflow's costs a result."""

from pathlib import Path

import pytest

import eigenline
from eigenline.errors import Rejected
from eigenline.tracking.run import TrackedRun
from tests.support import factor_table


@pytest.fixture(scope="module")
def summary():
    return eigenline.analyze(factor_table()).summary


def whole_run(summary, folder):
    (folder / "report.html").write_text("a report")
    run = TrackedRun("plant", "monday", {}, {"k": "auto"})
    run.log(summary, folder)
    run.finish("FINISHED")
    return run


def test_a_sound_server_gets_everything(mlflow, summary, tmp_path):
    run = whole_run(summary, tmp_path)
    assert (run.fault, mlflow.logged(run.id, "metrics")["k"], mlflow.files) == ("", 2, [f"{run.id}/report.html"])


@pytest.mark.parametrize("fault", [403, 404, 500, "garbage", "hang up"])
@pytest.mark.parametrize("call", ["get-by-name", "runs/create", "log-batch", "runs/get", "update"])
def test_any_fault_at_any_call_is_noted_and_not_raised(mlflow, summary, tmp_path, call, fault):
    mlflow.failing, mlflow.fault = call, fault
    said = whole_run(summary, tmp_path).fault
    assert said.startswith("MLflow cannot be reached or written to")
    assert mlflow.refused
    assert "<h1>" not in said


def test_a_server_that_hangs_is_waited_for_once(mlflow, summary, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    mlflow.failing, mlflow.fault = "", "hang"
    assert all(whole_run(summary, tmp_path).fault for _ in range(5))
    assert mlflow.refused == 1


@pytest.mark.parametrize("failing", ["", "mlflow-artifacts"])
def test_a_run_is_published_and_says_what_mlflow_missed(run, mlflow, save, failing):
    mlflow.failing = failing
    summary = run(save(factor_table()))
    saved = eigenline.load(summary["result"])
    assert (len(saved.scores), Path(summary["result"], "report.html").exists()) == (200, True)
    assert "403" in saved.summary["notes"][-1] == summary["notes"][-1]
    assert [each["info"]["status"] for each in mlflow.runs.values()] == ([] if failing == "" else ["FINISHED"])


def test_bad_input_is_still_rejected_for_its_own_reason(run, mlflow, save):
    mlflow.failing = ""
    with pytest.raises(Rejected, match="no rows"):
        run(save("a,b\n"))
