"""A night on a table that holds a long past, against one on a small table.

Both have an index on the time, ten columns, and the same rows a day. All of each table is scored first.
Usage: python -m benchmarks.large_table [ROWS [PostgreSQL|SQLite]]
"""

import os
import sqlite3
import sys
from contextlib import closing

import numpy as np
import pandas as pd

from benchmarks.measuring import command, compare, scratch
from tests.postgres import PASSWORD, running_postgres
from tests.support import Cli, Plant

SMALL, ROWS_A_DAY = 100_000, 100_000


class Feed:
    def __init__(self, folder, name, url, append):
        self.cli, self.name, self.url, self.append = Cli(folder / name), name, url, append
        self.plant, self.days = Plant(rows=ROWS_A_DAY, columns=9), 0

    def add_a_day(self):
        seconds = 86400 * self.days + np.arange(ROWS_A_DAY) * 86400 / ROWS_A_DAY
        times = pd.Timestamp("2025-01-01") + pd.to_timedelta(seconds.round(3), "s")
        self.append(self.name, self.plant.night().assign(time=times.as_unit("us")))
        self.days += 1

    def night(self):
        self.add_a_day()
        measured = command(self.cli, "nightly", self.name)
        assert self.cli.json("status")[0]["nights"][-1]["number"] == self.days
        return measured


def measure(kind, folder, url, append, execute, rows):
    feeds = [Feed(folder, f"{kind.lower()}_{name}", url, append) for name in ("small", "large")]
    for feed, size in zip(feeds, (SMALL, rows), strict=True):
        for _ in range(size // ROWS_A_DAY):
            feed.add_a_day()
        execute(f"CREATE INDEX {feed.name}_time ON {feed.name} (time)")
        execute(f"ANALYZE {feed.name}")
        feed.cli.json("add", feed.name, url, "--table", feed.name, "--since", "time", "--keep", 2)
        seconds, peak = command(feed.cli, "nightly", feed.name)
        print(f"{kind}, backfill of {size:,} rows: {seconds:.0f} s, peak {peak / 1e9:.2f} GB")
    small, large = map(min, zip(*([feed.night() for feed in feeds] for _ in range(3)), strict=True))
    compare(f"{kind}, a night on {rows:,} rows (peak {large[1] / 1e9:.2f} GB)", large[0], "on 100,000", small[0])
    print(f"its peak is {large[1] / small[1]:.2f} times that on the small table")


def main(rows=30_000_000, kinds=("PostgreSQL", "SQLite")):
    os.environ["PGPASSWORD"] = PASSWORD
    if "PostgreSQL" in kinds:
        with scratch() as folder, running_postgres() as server:
            measure(
                "PostgreSQL", folder, server.url, lambda *own: server.put(*own, "create_append"), server.execute, rows
            )
    if "SQLite" in kinds:
        with scratch() as folder, closing(sqlite3.connect(folder / "plant.db")) as database:

            def append(name, day):
                day.to_sql(name, database, if_exists="append", index=False)

            measure("SQLite", folder, f"sqlite:///{folder}/plant.db", append, database.execute, rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *filter(None, [sys.argv[2:]]))
