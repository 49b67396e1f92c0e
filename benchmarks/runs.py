"""Whole runs of the command against the plain script, from a small table to five million rows."""

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from sklearn.datasets import load_breast_cancer

from benchmarks.measuring import best_of, compare, ours, plain, scratch
from tests.support import Cli, Plant


def write(path, rows):
    plant = Plant(rows=min(rows, 1_000_000), columns=100)
    schema = pa.schema([(name, pa.float64()) for name in plant.names])
    with (pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter)(path, schema) as writer:
        for _ in range(rows // plant.rows):
            writer.write_table(pa.table(plant.night(), schema))
    return path


def main():
    with scratch() as folder:
        cli = Cli(folder / "home")
        load_breast_cancer(as_frame=True).frame.to_csv(small := folder / "small.csv", index=False)
        print(f"--help: {best_of(lambda: cli('--help')):.2f} s")
        own, peer = zip(*((ours(cli, small)[0], plain(folder, small)[0]) for _ in range(5)), strict=True)
        compare("small run, first on a new home", own[0], "plain script", peer[0])
        compare("small run", min(own), "plain script", min(peer))
        seconds = best_of(lambda: cli.json("compare", small, "--target", "target"), 1)
        compare("compare on breast cancer", seconds, "one plain script", min(peer))

        found = {}
        for name, rows in (("500k.parquet", 500_000), ("1m.csv", 1_000_000), ("5m.parquet", 5_000_000)):
            path = write(folder / name, rows)
            seconds, peak = found[name] = min(ours(cli, path) for _ in range(2))
            report = (folder / "result" / "report.html").stat().st_size
            print(
                f"{name}, {path.stat().st_size / 1e9:.1f} GB: {seconds:.1f} s, peak {peak / 1e9:.2f} GB, "
                f"report {report / 1e6:.1f} MB"
            )
        peer_seconds, peer_peak = min(plain(folder, path) for _ in range(2))
        compare("5M x 100", seconds, f"plain script (peak {peer_peak / 1e9:.1f} GB)", peer_seconds)
        print(
            f"ten times the rows: {seconds / found['500k.parquet'][0]:.2f} times the time, "
            f"{peak / found['500k.parquet'][1]:.2f} times the memory"
        )
