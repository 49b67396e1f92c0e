"""Whole runs from PostgreSQL, against the plain script on pandas.read_sql. Usage: python -m benchmarks.sql [ROWS]"""

import os
import sys

from benchmarks.measuring import compare, ours, plain, scratch
from tests.postgres import PASSWORD, running_postgres
from tests.support import Cli, Plant

STEP = 20_000


def main(rows=2_000_000):
    os.environ["PGPASSWORD"] = PASSWORD
    plant = Plant(rows=STEP, columns=50)
    with scratch() as folder, running_postgres() as server:
        cli, url = Cli(folder / "home"), server.url
        for table, size in (("tenth", rows // 10), ("readings", rows)):
            for _ in range(size // STEP):
                server.put(table, plant.night(), "create_append")
            server.execute(f"VACUUM ANALYZE {table}")
        small_peak = min(ours(cli, url, "--table", "tenth")[1] for _ in range(2))
        plain(folder, url, "tenth")  # both sides' first run creates their databases
        seconds, peak = min(ours(cli, url, "--table", "readings") for _ in range(2))
        print(f"{rows:,} x 50: peak {peak / 1e9:.2f} GB, {peak / small_peak:.2f} times that of a tenth of the rows")
        for driver in ("SQLAlchemy", "ADBC"):
            peer_seconds, peer_peak = plain(folder, url, "readings", driver)
            compare("from PostgreSQL", seconds, f"read_sql on {driver} (peak {peer_peak / 1e9:.1f} GB)", peer_seconds)
        seconds, peak = ours(cli, url, "--table", "readings", "--to", url)
        print(f"with the scores written back: {seconds:.1f} s, peak {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
