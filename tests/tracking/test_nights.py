"""A data set logs at its next run what MLflow missed."""

import pytest

from tests.datasets.test_datasets import Site
from tests.support import factor_table


@pytest.mark.parametrize("failing", ["", "runs/create", "mlflow-artifacts"])
def test_nights_go_on_and_are_logged_once_mlflow_is_back(flows, mlflow, tmp_path, webhook, failing):
    site, mlflow.failing = Site(flows, tmp_path), failing
    site.define(notify=webhook[0])
    accepted, rejected = site.nightly(factor_table(60, 4), "x0,x1\n1,2\n")
    assert (accepted["status"], rejected["status"], site.state.name) == ("ok", "rejected", "Rejected")
    assert "403" in accepted["notes"][-1]
    assert "403" in site.store.describe(1)["mlflow_fault"] in site.state.message
    assert [sent["event"] for sent in webhook[1]] == ["rejected"]

    mlflow.failing = None
    assert site.nightly() == []
    first, second = (night.mlflow_run_id for night in site.store.ledger().nights)
    nights = {key: run for key, run in mlflow.runs.items() if "night" in mlflow.logged(key, "tags")}
    assert {key: run["info"]["status"] for key, run in nights.items()} == {first: "FINISHED", second: "FAILED"}
    assert (mlflow.logged(first, "metrics")["rows"], mlflow.logged(second, "tags")["status"]) == (60, "rejected")
    assert mlflow.files.count(f"{first}/report.html") == 1
    assert any(name.endswith("/MLmodel") for name in mlflow.files)
