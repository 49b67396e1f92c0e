"""Every wait has a limit, and a run that is late or hung needs attention."""

import os
import time
from argparse import Namespace

import httpx
import pytest

from eigenline.cli import commands
from eigenline.datasets.overview import standings
from eigenline.datasets.store import DataSetStore
from eigenline.errors import explain
from eigenline.formats.last_run import LastRun, write_last_run
from eigenline.report.pages.overview import headline
from eigenline.runtime.liveness import Liveness
from eigenline.schemas.dataset import DataSet
from tests.datasets.feeds import readings
from tests.report.test_overview import data_set
from tests.sinks.test_postgresql import locked
from tests.support import drop, up, wait_for


@pytest.fixture
def own_home(monkeypatch, tmp_path):
    monkeypatch.setenv("EIGENLINE_HOME", str(tmp_path / "home"))


def status_of(store, capsys):
    commands.status(Namespace(name=store.name, html=None, json=False, last=14))
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(("still", "left", "state"), [(200, 60, "OK"), (400, 60, "Hung"), (20, -1, "Hung")])
def test_a_run_that_makes_no_progress_needs_attention(own_home, capsys, still, left, state):
    store, other, run = data_set("plant"), data_set("other"), Liveness()
    run.record(dataset="plant", flow_run="p", doing="scoring", moved=time.time() - still, deadline=time.time() + left)
    assert [each.state for each in standings([store, other])] == [state, "OK"]
    assert (headline(standings([store])) == "Nothing needs attention") == (state == "OK")
    assert ("Needs attention: A run has made no progress" in status_of(store, capsys)) == (state == "Hung")
    run.end()
    assert standings([store])[0].state == "OK"


@pytest.mark.parametrize(("minutes", "scheduled", "state"), [(10, True, "OK"), (20, True, "Late"), (20, False, "OK")])
def test_a_scheduled_run_that_has_not_started_needs_attention(own_home, capsys, minutes, scheduled, state):
    store, then = data_set("plant", cron="* * * * *"), time.time() - 60 * minutes
    os.utime(store.definition, (then, then))
    write_last_run(LastRun(state="Completed", message="", ended=then, scheduled=scheduled), store.folder)
    assert standings([store])[0].state == state
    assert ("has not started" in status_of(store, capsys)) == (state == "Late")


def test_status_tells_of_a_missing_batch_though_no_run_has_looked(own_home, capsys):
    assert "Needs attention: No batch has been handled" in status_of(data_set("plant", days_ago=3), capsys)


def test_a_command_waits_only_so_long_for_a_run(own_home, monkeypatch):
    monkeypatch.setattr("eigenline.datasets.store.LOCK_SECONDS", 0.05)
    with DataSetStore("plant").lock(), pytest.raises(TimeoutError) as waited, DataSetStore("plant").lock():
        pass
    assert "gave up waiting" in explain(waited.value)


def test_a_locked_table_stops_no_other_data_set(cli, postgres, tmp_path, monkeypatch, webhook):
    """Two data sets wait for a lock for as long as they may, which took both of the runner's slots."""
    monkeypatch.setenv("EIGENLINE_HOME", str(cli.home))
    postgres.put("readings", readings("2026-03-01", 48))
    drop(readings("2026-03-01", 48), tmp_path / "inbox" / "1.csv")
    patient = {"inbox": f"{postgres.url}?options=-c%20lock_timeout=1h", "table": "readings", "cron": "@yearly"}
    DataSetStore("waits").define(DataSet(**patient))
    DataSetStore("gives up").define(DataSet(**patient, time_limit=0.4, notify=webhook[0]))
    DataSetStore("files").define(DataSet(inbox=str(tmp_path / "inbox"), cron="@yearly"))
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"

    def states(name):
        runs = f"SELECT state_name FROM flow_run JOIN deployment d ON d.id = deployment_id WHERE d.name = '{name}'"
        return {state for (state,) in cli.query("prefect", runs)} - {"Scheduled", "Late"}

    with up(cli) as (urls, password, _), httpx.Client(auth=("eigenline", password), timeout=60) as client:

        def start(name):
            api = f"{urls['prefect']}/api"
            token = client.get(f"{api}/csrf-token?client=test").json()["token"]
            ((deployment,),) = cli.query("prefect", f"SELECT id FROM deployment WHERE name = '{name}'")
            headers = {"Prefect-Csrf-Client": "test", "Prefect-Csrf-Token": token}
            create = f"{api}/deployments/{deployment}/create_flow_run"
            wait_for(lambda: client.post(create, json={}, headers=headers).is_success, 20)  # it may be busy

        with locked(postgres, "readings"):
            start("waits"), start("gives up")
            wait_for(lambda: len(postgres.frame(waiting)) == 2)
            start("files")
            wait_for(lambda: states("files"))
            assert states("waits") == states("gives up") == {"Running"}
            wait_for(lambda: states("files") == {"Completed"} and states("gives up") == {"Crashed"})
            page = client.get(urls["overview"]).text
            assert ("1 of 3 data sets needs attention" in page, "stopped at its `time_limit`" in page) == (True, True)
            assert [sent["event"] for sent in webhook[1]] == ["crashed"]
        wait_for(lambda: states("waits") == {"Completed"})


def test_only_one_scheduled_run_waits_for_its_turn(flows, own_home, tmp_path, monkeypatch):
    from filelock import FileLock

    from eigenline.runtime import home

    (tmp_path / "inbox").mkdir()
    (store := DataSetStore("plant")).define(DataSet(inbox=str(tmp_path / "inbox"), time_limit=0.002))
    monkeypatch.setattr("eigenline.flows.limits.deployment", Namespace(id="scheduled"))
    with store.lock():
        with FileLock(home.folder("running") / "plant.queue"):
            assert (flows.nightly("plant", return_state=True).name, store.describe(1)["failed"]) == ("Skipped", None)
        assert flows.nightly("plant", return_state=True).name == "Failed"
    assert "gave up waiting" in store.describe(1)["failed"]
