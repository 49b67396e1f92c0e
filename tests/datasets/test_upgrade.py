"""Data sets that 0.2.0 has run go on with their next night, and lose or double no row."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest

from eigenline.datasets.store import DataSetStore
from tests.datasets.feeds import Feed, Inbox, execute, readings
from tests.support import ROOT, clean_environment, shared_prefect

ROWS = readings("2026-03-01", 12 * 48)
ROWS.loc[8 * 48 :, "c"] = 1.5  # stuck from the ninth day on
THEN, LATE = 9 * 48, [200, 401]
NIGHTS_OF_THE_RELEASE = """
import json, sys
from eigenline.cli.datasets import define
from eigenline.runtime import startup

with startup.prefect_api():
    from eigenline import flows

    flows.datasets._IN_FULL = 0
    for name, (inbox, settings) in json.loads(sys.argv[1]).items():
        define(name, inbox, settings, False)
        flows.nightly(name, return_state=True)
"""


def day(number):
    return ROWS[48 * (number - 1) : 48 * number]


@pytest.fixture(scope="module")
def released(servers, tmp_path_factory):
    """A folder with a home that 0.2.0, from this repository's history, has made, and the inputs of its data sets."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", "449b029", "eigenline"], capture_output=True)
    if archive.returncode:
        pytest.skip("the history of 0.2.0 is absent")
    folder = tmp_path_factory.mktemp("second-release")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    inbox = Inbox(folder / "in")
    for number in (1, 2):
        inbox.put(f"files/{number}.csv", day(number).drop(LATE, errors="ignore"))
        for site in (0, 1):
            inbox.put(
                f"sites/site{site}_2026-03-0{number}.csv", readings("2026-03-01", 48, first=500 * number + 50 * site)
            )
    table = str(execute(inbox.folder / "plant.db", append=ROWS[:THEN].drop(LATE)))
    datasets = {
        "table": (table, {"table": "readings", "since": "time", "to": f"sqlite:///{folder}/scores.db"}),
        "serial": (
            str(execute(inbox.folder / "serial.db", append=ROWS[:60])),
            {"table": "readings", "since": "serial"},
        ),
        "whole": (str(execute(inbox.folder / "whole.db", append=ROWS[:60])), {"table": "readings"}),
        "log": (str(inbox.put("log.csv", ROWS[:90])), {"since": "time"}),
        "growing": (str(inbox.put("growing.csv", ROWS[:60])), {}),
        "files": (f"{inbox.folder}/files", {"time": "time"}),
        "sites": (f"{inbox.folder}/sites", {}),
    }
    for _, settings in datasets.values():
        settings |= {"id": "serial", "timezone": "UTC"}
    command = [sys.executable, "-c", NIGHTS_OF_THE_RELEASE, json.dumps(datasets)]
    shutil.copytree(servers / "mlflow", (home := folder / "home") / "mlflow")  # empty, and slow to create
    environment = clean_environment(EIGENLINE_HOME=home, PYTHONPATH=folder, **shared_prefect(home))
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    shutil.rmtree(folder / "eigenline")
    return inbox


@pytest.fixture
def going_on(released, monkeypatch):
    monkeypatch.setenv("EIGENLINE_HOME", str(released.folder.parent / "home"))

    def feed(name):
        assert json.loads((DataSetStore(name).folder / "ledger.json").read_text())["format"] == 2
        return Feed(None, name)

    return feed


def serials(rows):
    return sorted(rows["serial"].astype(int))


def test_a_table_keeps_its_watermark_its_open_incident_and_its_sink(released, going_on):
    feed = going_on("table")
    status = feed.store.describe(1)
    assert (status["watermark"], [each["id"] for each in status["incidents"]]) == ("2026-03-09 23:30:00", [1])
    path = execute(released.folder / "plant.db", "DELETE FROM readings WHERE serial < 196", append=day(10))
    (tenth,) = feed.nightly()
    assert (tenth["status"], [each["id"] for each in feed.store.describe(1)["incidents"]]) == ("ok", [1])
    execute(path, append=ROWS.loc[LATE])
    assert [(each["date"][-2:], each["rows"], each["replaces"]) for each in feed.nightly()] == [
        ("05", 1, None),  # whose first rows were gone from the table before any were held
        ("09", 48, 9),
    ]
    with closing(sqlite3.connect(released.folder.parent / "scores.db")) as connection:
        assert serials(pd.read_sql("SELECT serial FROM eigenline_scores", connection)) == [*range(480)]
    assert (serials(feed.history()), feed.nightly()) == ([*range(480)], [])


@pytest.mark.parametrize("name", ["serial", "whole", "growing"])
def test_a_source_that_grows_gives_only_its_new_rows(released, going_on, name):
    feed = going_on(name)
    assert feed.nightly() == []
    for end in (100, 130):
        if name == "growing":
            released.put("growing.csv", ROWS[:end])
        else:
            execute(released.folder / f"{name}.db", "DELETE FROM readings", append=ROWS[:end])
        assert (len(feed.nightly()), serials(feed.history())) == (1, [*range(end)])


def test_a_log_that_was_rotated_meanwhile(released, going_on):
    feed = going_on("log")
    released.put("log.csv.1", ROWS[:100]), released.put("log.csv", ROWS[100:144])
    assert [(each["date"][-2:], each["replaces"]) for each in feed.nightly()] == [("02", 2), ("03", None)]
    assert serials(feed.history()) == [*range(144)]


def test_files_are_not_run_again_and_can_be_corrected_and_overlapped(released, going_on):
    feed = going_on("files")
    assert feed.nightly() == []
    released.put("files/1.csv", day(1).assign(a=day(1)["a"] + 0.01)), released.put("files/3.csv", ROWS[80:144])
    assert [(each["date"][-2:], each["replaces"]) for each in feed.nightly()] == [("01", 1), ("03", None)]
    assert serials(feed.history()) == [*range(144)]


def test_two_sites_become_two_series(released, going_on):
    feed = going_on("sites")
    for name, first in (("site1_2026-03-02_v2.csv", 1050), ("site1_2026-03-03.csv", 1550)):
        released.put(f"sites/{name}", readings("2026-03-01", 48, first=first, seed=first + 1))
    assert [each["replaces"] for each in feed.nightly()] == [4, None]
    assert [night.series for night in feed.store.ledger().standing.values()] == [0, 1, 0, 1, 1]
    assert len(feed.history()) == feed.history()["serial"].nunique() == 5 * 48
