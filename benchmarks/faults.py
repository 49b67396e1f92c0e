"""Kill `eigenline nightly` at random moments, run it again, and check that nothing is lost or doubled."""

import json
import time

import numpy as np

from benchmarks.measuring import scratch
from tests.support import Cli, Plant, drop, wait_for


def assert_each_once(cli, batches):
    results = [path for path in (cli.home / "results" / "plant").iterdir() if path.name != "latest"]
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
    assert {run for run, status in runs if status == "FINISHED"} == {summary["mlflow_run_id"] for summary in summaries}
    assert "RUNNING" not in dict(runs).values()
    for table in ("flow_run", "task_run"):
        assert cli.query("prefect", f"SELECT name FROM {table} WHERE state_type IN ('RUNNING', 'PENDING')") == []
    assert cli.query("mlflow", "SELECT version FROM registered_model_aliases") == [(1,)]
    assert cli.processes() == []


def kill_and_rerun(cli, kills, seed):
    """Two new batches for each kill. Returns how many kills met a live process."""
    rng, plant, inbox, landed = np.random.default_rng(seed), Plant(rows=200), cli.home.parent / "inbox", 0
    inbox.mkdir()
    assert cli("add", "plant", inbox).returncode == 0
    for kill in range(kills):
        for number in (2 * kill, 2 * kill + 1):
            drop(plant.night(), inbox / f"{number}.csv", 500 - number)
        run = cli.start("nightly", "plant")
        if kill % 5 != 4:  # most moments fall inside the flow, and every fifth anywhere from the start
            wait_for(lambda: list(cli.home.glob("running/*.json")))
        time.sleep(rng.uniform(0, 2.4))
        landed += run.poll() is None
        run.kill()
        run.communicate()
        wait_for(lambda: not cli.processes(), 10)
        done = cli("nightly", "plant")
        assert done.returncode == 0, done.stderr
        assert_each_once(cli, 2 * kill + 2)
    return landed


def twenty_runs(cli):
    table = drop(Plant().night(), cli.home.parent / "table.csv")
    for _ in range(20):
        assert (cli("run", table).returncode, cli.processes()) == (0, [])
    return cli.query("prefect", "SELECT state_type, count(*) FROM task_run GROUP BY 1")


def main():
    with scratch() as folder:
        print("tasks recorded in 20 runs:", twenty_runs(Cli(folder / "home")))
    with scratch() as folder:
        print(
            f"{kill_and_rerun(Cli(folder / 'home'), 30, seed=0)} of 30 kills met a live process; "
            "nothing was lost or doubled"
        )
