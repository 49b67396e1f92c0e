"""No night is lost or doubled."""

import json
import resource

import pytest

from benchmarks.faults import Table, assert_each_once, kill_and_rerun
from tests.support import Plant, drop, free_port, wait_for


@pytest.fixture
def waiting(cli, command, tmp_path):
    """The installed command, with a data set for which three nights wait."""
    plant = Plant(rows=150)
    for number in range(3):
        drop(plant.night(), tmp_path / "inbox" / f"{number}.csv", 50 - number)
    assert command("add", "plant", "inbox").returncode == 0
    return cli


def test_kills_at_random_moments_leave_every_row_handled_once_and_written_once(cli):
    assert kill_and_rerun(Table(cli), kills=2, seed=1) == 2


def test_a_killed_run_is_reported_once_by_the_next_two_which_start_together(waiting, webhook):
    with (waiting.home / "datasets" / "plant.toml").open("a") as definition:
        definition.write(f'notify = "{webhook[0]}"\n')
    run = waiting.start("nightly", "plant")
    wait_for(lambda: list(waiting.home.glob("results/plant/.eigenline*")))
    run.kill()
    run.communicate()
    runs = [waiting.start("nightly", "plant", "--json") for _ in range(2)]
    assert sorted(len(json.loads(run.communicate()[0])) for run in runs) == [0, 3]
    assert [run.returncode for run in runs] == [0, 0]
    assert [sent["event"] for sent in webhook[1]] == ["crashed"]
    assert_each_once(waiting, 3)


def test_an_unreachable_mlflow_server(waiting, command):
    waiting.environment["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{free_port()}"
    done = waiting("nightly", "plant")
    assert (done.returncode, done.stdout.count("report.html"), "does not answer" in done.stdout) == (0, 3, True)
    assert command.json("nightly", "plant") == []
    assert_each_once(waiting, 3, logged_late=True)


def test_a_disk_that_takes_no_more(waiting):
    """A limit on file size fails writes as a full disk does, and needs no mount."""
    run = waiting.start("nightly", "plant")
    wait_for(lambda: list(waiting.home.glob("results/plant/0001-*")))
    resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
    errors = run.communicate()[1]
    assert (run.returncode, "Traceback" in errors) == (1, False), errors
    assert len(waiting.json("nightly", "plant")) >= 2
    assert_each_once(waiting, 3)
