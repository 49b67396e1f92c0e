"""Runs that `eigenline up` starts for a Prefect deployment, against the plain script served from the same server."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path

import httpx

from benchmarks.features import COLUMNS, cases
from benchmarks.measuring import compare, scratch, warmed
from benchmarks.tables import write
from tests.support import Cli, clean_environment, up, wait_for

_SERVE = "from benchmarks.plain_script import reduce_table; reduce_table.serve('plain')"


@contextmanager
def plain_deployment(folder, url, login):
    environment = clean_environment(
        PREFECT_HOME=folder / "prefect",
        PREFECT_API_URL=url,
        PREFECT_API_AUTH_STRING=":".join(login),
        PREFECT_RUNNER_POLL_FREQUENCY=2,  # as ours
    )
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-c", _SERVE], env=environment, cwd=Path(__file__).parents[1], **quiet)
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def triggered(api, name, **parameters):
    """The seconds from a runner's taking the run to its end, which leaves out the wait for the next poll."""
    deployment = wait_for(lambda: api.get(f"/deployments/name/{name}").json().get("id"))
    token = api.get("/csrf-token", params={"client": (client := str(os.getpid()))}).json()["token"]
    headers = {"Prefect-Csrf-Token": token, "Prefect-Csrf-Client": client}
    create = partial(api.post, f"/deployments/{deployment}/create_flow_run", json={"parameters": parameters})
    run = wait_for(lambda: create(headers=headers).json().get("id"))  # the server refuses while its database is busy
    while True:
        time.sleep(1)
        states = api.get("/flow_run_states/", params={"flow_run_id": run}).json()
        if states[-1]["type"] not in ("SCHEDULED", "PENDING", "RUNNING"):
            break
    assert states[-1]["type"] == "COMPLETED", states[-1]
    taken, ended = (datetime.fromisoformat(state["timestamp"]) for state in (states[1], states[-1]))
    time.sleep(8)  # for its process to end, and the next to load
    return (ended - taken).total_seconds()


def main(sizes=(30_000, 300_000)):
    with scratch() as folder, up(Cli(folder / "home")) as (urls, password, _):
        url, login = f"{urls['prefect']}/api", ("eigenline", password)
        with httpx.Client(base_url=url, auth=login, timeout=60) as api:

            def ours(path, **settings):
                settings["out"] = str(folder / "result")
                return triggered(api, "eigenline-run/run on demand", path=str(warmed(path)), settings=settings)

            def theirs(path):
                return triggered(api, "reduce-table/plain", path=str(warmed(path)), folder=str(folder))

            with plain_deployment(folder, url, login):
                for name, rows, columns in (("small.csv", 50, 4), ("500k.parquet", 500_000, 100)):
                    path = write(folder / name, rows, columns)
                    own, peer = zip(*((ours(path), theirs(path)) for _ in range(3)), strict=True)
                    compare(f"{rows:,} x {columns}", min(own), "plain script", min(peer))
            for rows in sizes:
                found = {}
                for name, (kinds, settings) in cases(folder).items():
                    found[name] = ours(write(folder / "table.parquet", rows, COLUMNS, factors=5, **kinds), **settings)
                    share = found[name] / found["plain"]
                    print(f"{rows:,} x {COLUMNS}, {name}: {found[name]:.1f} s ({share:.2f} of plain)")
