"""The memory of the Dask client as the rows grow tenfold, and a CSV file in parts."""

from benchmarks.measuring import measured, scratch
from benchmarks.tables import write
from tests.support import Cli


def on_a_cluster(cli, path):
    """The client's own peak, with the local cluster's scheduler in it and its workers left out."""
    process = cli.start("run", path, "--dask", "local", "--out", "result")
    seconds, peak = measured(process, lambda own: [own])
    assert process.returncode == 0, process.stderr.read()
    parts = len(list((path.parent / "result" / "scores.parquet").iterdir()))
    print(f"{path.name} in {parts} parts: {seconds:.1f} s, client's peak {peak / 1e9:.3f} GB")
    return peak


def main():
    with scratch() as folder:
        cli = Cli(folder / "home")
        assert cli("run", write(folder / "first.csv", 50, 4)).returncode == 0  # which creates the home
        few, many = (on_a_cluster(cli, write(folder / f"{rows}M.parquet", rows * 10**6, 10)) for rows in (2, 20))
        print(
            f"ten times the rows: {many / few:.2f} times the memory, {(many - few) / 18e6:.1f} bytes for each more row"
        )
        on_a_cluster(cli, write(folder / "2M.csv", 2_000_000, 10))
