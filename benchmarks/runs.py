"""Whole runs of the command against the plain script, on tables of every shape."""

import numpy as np
import pyarrow.parquet as pq

from benchmarks.measuring import best_of, command, compare, ours, plain, scratch, warmed
from benchmarks.tables import write
from tests.support import Cli


def one_pass(path):
    """The least that any PCA must do: read the file, and form XᵀX."""
    products = 0
    for batch in pq.ParquetFile(path).iter_batches(20_000):
        values = batch.to_tensor(row_major=False).to_numpy()
        products += values.T @ values
    return products


def race(cli, name, path, rounds=2):
    """The two take turns, so that a slow spell of the machine falls on both."""
    own, peer = zip(*((ours(cli, path), plain(path.parent, path)) for _ in range(rounds)), strict=True)
    (seconds, peak), (peer_seconds, peer_peak) = min(own), min(peer)
    compare(
        f"{name} (peak {peak / 1e9:.2f} GB)", seconds, f"plain script (peak {peer_peak / 1e9:.2f} GB)", peer_seconds
    )
    return seconds, peak


def beside_run(cli, folder, seconds):
    """``result`` holds the run of a table with the same features."""
    path = write(folder / "targets.parquet", 500_000, 100, beside=("amount", "bought"))
    applied = min(
        command(cli, "apply", "result", warmed(folder / "500k.parquet"), "--out", "applied") for _ in range(2)
    )
    compare("apply, 500k x 100", applied[0], "run", seconds)
    for target, other, kind in (("amount", "bought", "numbers"), ("bought", "amount", "classes")):
        own = min(ours(cli, path, "--target", target, "--exclude", other) for _ in range(2))
        compare(f"run --target of {kind}, 500k x 100", own[0], "run", seconds)


def main():
    with scratch() as folder:
        cli = Cli(folder / "home")
        print(f"--help: {best_of(lambda: cli('--help')):.2f} s")
        race(cli, "50 x 4, first on a new home", small := write(folder / "small.csv", 50, 4), 1)
        race(cli, "50 x 4", small)
        race(
            cli,
            "20,000 x 1,536 float32",
            write(folder / "embeddings.parquet", 20_000, 1536, factors=10, dtype=np.float32),
        )
        race(cli, "300 x 20,000", write(folder / "wide.parquet", 300, 20_000, factors=10))
        tenth_seconds, tenth_peak = race(cli, "500k x 100", write(folder / "500k.parquet", 500_000, 100))
        beside_run(cli, folder, tenth_seconds)

        seconds, peak = race(cli, "5M x 100", path := write(folder / "5m.parquet", 5_000_000, 100), 1)
        compare("  the same", seconds, "one pass that reads and forms XᵀX", best_of(lambda: one_pass(path), 2))
        report = (folder / "result" / "report.html").stat().st_size
        print(f"  {seconds / tenth_seconds:.2f} times the time of 500k, {peak / tenth_peak:.2f} times the memory")
        print(f"  a file of {path.stat().st_size / 1e9:.1f} GB, a report of {report / 1e6:.1f} MB")
        mixed, peak = ours(cli, write(path, 5_000_000, 100, categories=10, gaps=0.02), "--categories", "all")
        compare(f"5M x 100 with 10 categories and 2% gaps (peak {peak / 1e9:.2f} GB)", mixed, "without", seconds)
        seconds, peak = ours(cli, path := write(folder / "500k.csv", 500_000, 100))
        print(f"500k x 100, CSV of {path.stat().st_size / 1e9:.1f} GB: {seconds:.1f} s, peak {peak / 1e9:.2f} GB")
