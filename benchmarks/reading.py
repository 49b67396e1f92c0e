"""Reading and validating a clean CSV against pandas, and how soon input past a limit is refused."""

import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.measuring import best_in_turns, compare, measured, scratch
from eigenline.schemas.settings import Settings
from eigenline.sources.read_log import ReadLog
from eigenline.sources.table import open_table
from tests.support import Cli, factor_table, read


def past_the_limits(folder):
    (columns := folder / "columns.csv").write_text(("1," * 300_000 + "1\n") * 20)
    (line := folder / "line.csv").write_text("a,b\n1," + "9" * 300_000_000)
    with (
        zipfile.ZipFile(book := folder / "book.xlsx", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("xl/sharedStrings.xml", "w") as part,
    ):
        for _ in range(120):
            part.write(b" " * 10_000_000)
    return columns, line, book


def validate(path):
    findings = ReadLog()
    rows = sum(len(block) for piece in open_table([str(path)], Settings()).pieces for block in piece.blocks(findings))
    assert (rows, findings.faults.total()) == (420_000, 0)


def main():
    with scratch() as folder:
        pyarrow.csv.write_csv(pa.table(factor_table(420_000, 50).round(6)), path := folder / "clean.csv")
        peer, own, whole = best_in_turns([lambda: pd.read_csv(path), lambda: validate(path), lambda: read(path)], 9)
        compare(f"read and validate {path.stat().st_size / 1e6:.0f} MB", own, "pandas.read_csv", peer)
        compare("  with the moments and the sample", whole, "pandas.read_csv", peer)
        for path in past_the_limits(folder):
            seconds, peak = measured(process := Cli(folder / "home").start("check", path))
            assert (process.returncode, "limit" in process.stderr.read()) == (2, True)
            print(f"{path.name} refused in {seconds:.1f} s and {peak / 1e9:.2f} GB")
