"""A data set's page with 200 columns and 400 nights, against a small `run`."""

import os
import socket
from functools import partial

import httpx

from benchmarks.measuring import best_of, compare, scratch
from eigenline.runtime import home
from tests.datasets.feeds import Feed, Inbox
from tests.support import Cli, Plant, drop

NIGHTS, COLUMNS, ROWS = 400, 200, 60


def main():
    with scratch() as folder:
        os.environ["EIGENLINE_HOME"] = str(folder / "home")
        plant, inbox = Plant(rows=ROWS, columns=COLUMNS), Inbox(folder / "inbox")
        for night in range(NIGHTS):
            rows = plant.night().assign(unit=[f"unit {number}" for number in range(ROWS)])
            inbox.put(f"{night}.parquet", rows.assign(s03=1.5) if night > NIGHTS - 3 else rows)
        assert len(Feed(inbox.folder, "plant").nightly()) == NIGHTS
        cli, table = Cli(folder / "home"), drop(Plant(rows=50, columns=4).night(), folder / "small.csv")
        small_run = best_of(lambda: cli.json("run", table))

        from eigenline.flows import overview

        listener = socket.create_server(("127.0.0.1", 0))
        server = overview.start(listener, dict, str)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/datasets/plant"
        get = partial(httpx.get, url, auth=(home.USER, home.password()), timeout=60)
        page = get().text
        assert "s03 stuck" in page
        compare(f"the page ({len(page) / 1000:.0f} kB)", best_of(get), "a small run", small_run)
        compare("with one id's history", best_of(partial(get, params={"id": "unit 7"})), "a small run", small_run)
        server.should_exit = True
