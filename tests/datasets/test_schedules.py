"""Cron expressions, and the deployments that `up` keeps for them."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest

from eigenline.cli.datasets import define
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, ServiceError
from eigenline.schemas.building import build
from eigenline.schemas.cron import due_times_before
from eigenline.schemas.dataset import DataSet, Schedule
from tests.support import free_port


def in_a_loop(coroutine):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


@pytest.mark.parametrize("cron", ["0 2 LW * *", "0 2 * * 5L", "0 0 2 * * *", "0 0 30 2 *", "R 2 * * *", "@reboot", ""])
def test_a_schedule_that_prefect_would_not_run_as_meant_is_refused(cron):
    with pytest.raises(InputError, match=r"cron=: .*02:00 every day"):
        build(Schedule, {"cron": cron})


@pytest.mark.parametrize("cron", ["0 2 */2 * 1", "@daily", "30 2 * * *", "0 2 L * *", "0 6,18 * * mon-fri"])
def test_a_batch_is_due_when_prefect_runs(flows, cron):
    from prefect.server.schemas.schedules import CronSchedule

    end = datetime(2026, 4, 2, 12, tzinfo=ZoneInfo("Europe/Rome"))  # four days after the clocks went forward
    theirs = CronSchedule(cron=cron, timezone="Europe/Rome").get_dates(start=end - timedelta(200), end=end)
    ours = islice(due_times_before(Schedule(cron=cron).cron, end), 6)
    assert [due.timestamp() for due in ours] == [run.timestamp() for run in in_a_loop(theirs)[:-7:-1]]


class Home:
    """A home whose `up` shares the session's Prefect server."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch, self.states = folder, monkeypatch, None

    def store(self, name):
        self.monkeypatch.setenv("EIGENLINE_HOME", str(self.folder))
        return DataSetStore(name)

    def define(self, name, **settings):
        self.store(name).define(DataSet(inbox="/inbox", timezone="UTC", **settings), replace=True)

    def poll(self, restart=False, forms=False):
        """The deployments that its runner has been given, by name."""
        from prefect import get_client

        from eigenline.flows.serving import deploy_forms, follow_definitions, own_deployments

        given = []

        class Runner:
            async def add_deployment(self, deployment):
                from prefect.runner import Runner

                given.append(await Runner().aadd_deployment(deployment))

        self.store("any")
        present = in_a_loop(own_deployments())
        if forms:
            in_a_loop(deploy_forms(Runner(), present))
        self.states = in_a_loop(follow_definitions(Runner(), None if restart else self.states, present))
        with get_client(sync_client=True) as client:
            return {found.name: found for found in map(client.read_deployment, given)}


@pytest.fixture
def client(flows):
    from prefect import get_client

    with get_client(sync_client=True) as client:
        yield client


def schedules(deployment):
    return [(each.schedule.cron, each.active) for each in deployment.schedules]


def test_a_pause_and_an_edit_in_prefect_are_kept(client, tmp_path, monkeypatch):
    from prefect.client.schemas.schedules import CronSchedule

    home = Home(tmp_path, monkeypatch)
    home.define("paused")
    first = home.poll()["paused"]
    assert (schedules(first), first.paused, home.poll()) == ([("0 2 * * *", True)], False, {})
    assert "TOML file" in first.description
    client.update_deployment_schedule(first.id, first.schedules[0].id, False, CronSchedule(cron="0 5 * * *"))
    client.pause_deployment(first.id)
    restarted = home.poll(restart=True)["paused"]
    assert (schedules(restarted), restarted.paused) == ([("0 5 * * *", False)], True)
    home.store("paused").edit("cron", "@daily")
    edited = home.poll()["paused"]
    assert (schedules(edited), edited.paused) == ([("@daily", False)], True)


def test_a_pause_is_one_state_wherever_it_is_set(client, tmp_path, monkeypatch):
    (home := Home(tmp_path, monkeypatch)).define("one state")
    store, identifier = home.store("one state"), home.poll()["one state"].id

    def switch_schedule(active):
        client.update_deployment_schedule(identifier, client.read_deployment(identifier).schedules[0].id, active)

    def resume_before_the_runner_sees_the_pause():
        client.pause_deployment(identifier)
        time.sleep(0.02)  # a file's clock is coarse
        store.edit("paused", False)

    (tmp_path / "inbox").mkdir()
    steps = [
        (lambda: client.pause_deployment(identifier), True),
        (lambda: store.edit("paused", False), False),
        (lambda: store.edit("paused", True), True),
        (lambda: client.resume_deployment(identifier), False),
        (lambda: switch_schedule(False), True),
        (lambda: switch_schedule(True), False),
        (resume_before_the_runner_sees_the_pause, False),
        (lambda: store.edit("paused", True), True),
        (lambda: define("one state", str(tmp_path / "inbox"), {}, replace=True), True),  # as `add --replace`
        (lambda: home.define("one state"), False),  # the line is gone
    ]
    for number, (act, paused) in enumerate(steps):
        act()
        found = home.poll(restart=number % 2)["one state"]
        assert (store.read().paused, found.paused, found.schedules[0].active) == (paused, paused, not paused), number
        assert home.poll() == {}


def test_what_is_deleted_in_prefect_is_put_back(client, tmp_path, monkeypatch):
    home = Home(tmp_path, monkeypatch)
    home.define("deleted", paused=True)
    home.define("unscheduled", cron="0 4 * * *")
    first = home.poll(forms=True)
    client.delete_deployment(first["deleted"].id)
    client.delete_deployment(first["apply on demand"].id)
    client.delete_deployment_schedule(first["unscheduled"].id, first["unscheduled"].schedules[0].id)
    assert {name: schedules(found) for name, found in home.poll(forms=True).items()} == {
        "apply on demand": [],
        "deleted": [("0 2 * * *", False)],
        "unscheduled": [("0 4 * * *", True)],
    }
    assert home.poll(forms=True) == {}


def test_an_invalid_definition_keeps_running_and_stops_no_other(flows, tmp_path, monkeypatch):
    home = Home(tmp_path, monkeypatch)
    home.define("broken", cron="0 4 * * *")
    home.poll()
    home.store("broken").definition.write_text('inbox = "/inbox"\ncron = "0 2 LW * *"\n')
    home.store("born broken").definition.write_text('cron = "0 6 * * *"\n[[[')
    home.define("sound")
    assert {name: schedules(found)[0][0] for name, found in home.poll(restart=True).items()} == {
        "broken": "0 4 * * *",
        "born broken": "0 6 * * *",
        "sound": "0 2 * * *",
    }


def test_a_deployment_of_the_first_release_is_taken_over_with_its_pause(flows, client, tmp_path, monkeypatch):
    from prefect.schedules import Cron

    untagged = flows.nightly.to_deployment("old", schedule=Cron("0 1 * * *", active=False, slug="named")).apply()
    (home := Home(tmp_path, monkeypatch)).define("old")
    deployment = home.poll()["old"]
    assert (deployment.id, schedules(deployment)) == (untagged, [("0 2 * * *", False)])


def test_two_homes_on_one_server_touch_only_their_own(client, tmp_path, monkeypatch):
    from prefect.client.orchestration import PrefectClient

    one, other = (Home(tmp_path / name, monkeypatch) for name in "ab")
    for name in ("shared", "first"):
        one.define(name)
    ones = one.poll()
    for name in ("shared", "second", "third"):
        other.define(name, cron="0 9 * * *")
    others = other.poll()
    assert not {found.id for found in ones.values()} & {found.id for found in others.values()}
    assert [found.parameters["name"] for found in others.values()] == ["second", "shared", "third"]

    read = PrefectClient.read_deployments  # as a server whose pages are short
    monkeypatch.setattr(PrefectClient, "read_deployments", lambda self, **options: read(self, limit=1, **options))
    for name in ("shared", "second", "third"):
        other.store(name).definition.unlink()
    other.poll()
    left = {found.id: schedules(found) for found in client.read_deployments()}
    assert not left.keys() & {found.id for found in others.values()}
    assert [left[found.id] for found in ones.values()] == [[("0 2 * * *", True)]] * 2


def test_a_run_is_started_now(client, tmp_path, monkeypatch):
    from prefect.settings import PREFECT_API_URL, PREFECT_CLIENT_MAX_RETRIES, temporary_settings

    from eigenline.flows.serving import run_now

    (home := Home(tmp_path, monkeypatch)).define("at once")
    with pytest.raises(ServiceError, match="Prefect has no deployment of"):
        run_now("at once")
    deployment = home.poll()["at once"]
    run = client.read_flow_run(run_now("at once"))
    assert (run.deployment_id, run.parameters, run.state_name) == (deployment.id, {"name": "at once"}, "Scheduled")
    stopped = {PREFECT_API_URL: f"http://127.0.0.1:{free_port()}/api", PREFECT_CLIENT_MAX_RETRIES: 0}
    with temporary_settings(stopped), pytest.raises(ServiceError, match="eigenline nightly 'at once'"):
        run_now("at once")
