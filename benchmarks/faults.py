"""Kill `eigenline nightly` at random moments, run it again, and check that nothing is lost or doubled."""

import json
import sqlite3
import time
from contextlib import closing

import numpy as np
import pandas as pd

from benchmarks.measuring import scratch
from tests.support import Cli, Plant, drop, wait_for

NO_RESULTS = ("latest", "history.parquet")


def assert_each_once(cli, batches, logged_late=False):
    results = [path for path in (cli.home / "results" / "plant").iterdir() if path.name not in NO_RESULTS]
    summaries = [json.loads((result / "summary.json").read_text()) for result in results]
    assert len({summary["batch"] for summary in summaries}) == len(results) == batches
    assert all(
        (result / name).is_file()
        for result, summary in zip(results, summaries, strict=True)
        for name in summary["files"]
    )
    runs = cli.query(
        "mlflow", "SELECT run_uuid, status FROM runs JOIN experiments e USING (experiment_id) WHERE e.name = 'plant'"
    )
    nights = json.loads((cli.home / "datasets" / "plant" / "ledger.json").read_text())["nights"]
    logged = {night["number"]: night["mlflow_run_id"] for night in nights}
    assert {run for run, status in runs if status == "FINISHED"} == {logged[each["night"]] for each in summaries}
    assert all(each["mlflow_run_id"] == (None if logged_late else logged[each["night"]]) for each in summaries)
    assert "RUNNING" not in dict(runs).values()
    for table in ("flow_run", "task_run"):
        assert cli.query("prefect", f"SELECT name FROM {table} WHERE state_type IN ('RUNNING', 'PENDING')") == []
    assert cli.query("mlflow", "SELECT version FROM registered_model_aliases") == [(1,)]
    assert cli.processes() == []
    history = pd.read_parquet(cli.home / "results" / "plant" / "history.parquet")
    assert history.groupby("night").size().to_dict() == {summary["night"]: summary["rows"] for summary in summaries}


class Files:
    """A file a night."""

    def __init__(self, cli):
        self.cli, self.plant, self.nights = cli, Plant(rows=200), 0

    def add(self):
        assert self.cli("add", "plant", "inbox").returncode == 0

    def deliver(self):
        drop(self.plant.night(), self.cli.home.parent / "inbox" / f"{self.nights}.csv", 500 - self.nights)
        self.nights += 1

    def check(self):
        assert_each_once(self.cli, self.nights)


class Table(Files):
    """A table that gains a day at a time, and whose scores go to a database."""

    def connected(self, name):
        return closing(sqlite3.connect(self.cli.home.parent / name))

    def add(self):
        options = "--table", "readings", "--since", "time", "--id", "id", "--to", "sqlite:///scores.db"
        assert self.cli("add", "plant", "sqlite:///plant.db", *options).returncode == 0

    def deliver(self):
        ids = 200 * self.nights + np.arange(200)
        rows = self.plant.night().assign(id=ids, time=pd.Timestamp("2026-01-01") + pd.to_timedelta(432 * ids, "s"))
        with self.connected("plant.db") as connection:
            rows.to_sql("readings", connection, if_exists="append", index=False)
        self.nights += 1

    def check(self):
        super().check()
        with self.connected("scores.db") as connection:
            written = pd.read_sql("SELECT id, night FROM eigenline_scores", connection)
        wanted = [[row, row // 200 + 1] for row in range(200 * self.nights)]
        for rows in (written, pd.read_parquet(self.cli.home / "results" / "plant" / "history.parquet")):
            assert rows[["id", "night"]].sort_values("id").to_numpy().tolist() == wanted


def kill_and_rerun(feed, kills, seed, within=2.4):
    """Two new nights for each kill. Returns how many kills met a live process."""
    rng, cli, landed = np.random.default_rng(seed), feed.cli, 0
    for kill in range(kills):
        feed.deliver()
        feed.deliver()
        if not kill:
            feed.add()
        run = cli.start("nightly", "plant")
        if kill % 5 != 4:  # most moments fall inside the flow, and every fifth anywhere from the start
            wait_for(lambda: list(cli.home.glob("running/*.json")))
        time.sleep(rng.uniform(0, within))
        landed += run.poll() is None
        run.kill()
        run.communicate()
        wait_for(lambda: not cli.processes(), 10)
        done = cli("nightly", "plant")
        assert done.returncode == 0, done.stderr
        feed.check()
    return landed


def twenty_runs(cli):
    table = drop(Plant().night(), cli.home.parent / "table.csv")
    for _ in range(20):
        assert (cli("run", table).returncode, cli.processes()) == (0, [])
    return cli.query("prefect", "SELECT state_type, count(*) FROM task_run GROUP BY 1")


def main():
    with scratch() as folder:
        print("tasks recorded in 20 runs:", twenty_runs(Cli(folder / "home")))
    for feed, kills in ((Files, 30), (Table, 10)):
        with scratch() as folder:
            landed = kill_and_rerun(feed(Cli(folder / "home")), kills, seed=0)
            print(f"{feed.__name__}: {landed} of {kills} kills met a live process; nothing was lost or doubled")
