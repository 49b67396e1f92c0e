"""A night of `Watch` against Evidently's drift check, which is no dependency: EVIDENTLY_PYTHON has it installed."""

import os
import subprocess

from benchmarks.measuring import best_of, compare, scratch
from eigenline import Watch
from tests.support import Plant, clean_environment

_PEER = """
import sys, timeit
import pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset

reference, night = map(pd.read_parquet, sys.argv[1:])
print(min(timeit.repeat(lambda: Report([DataDriftPreset()]).run(night, reference), number=1, repeat=2)))
"""


def race(python, folder, rows, columns):
    plant, watch = Plant(rows=rows, columns=columns), Watch()
    for _ in range(14):
        watch.observe(reference := plant.night())
    files, night = [folder / "reference.parquet", folder / "night.parquet"], plant.night()
    for frame, path in zip((reference, night), files, strict=True):
        frame.to_parquet(path)
    peer = subprocess.check_output([python, "-c", _PEER, *files], env=clean_environment(), cwd=folder, text=True)
    own = best_of(lambda: watch.judge(night))
    compare(f"a night of {rows:,} x {columns}, after 14", own, "Evidently against one night", float(peer.split()[-1]))


def main():
    if not (python := os.environ.get("EVIDENTLY_PYTHON")):
        print("Skipped: install evidently and pandas 2 elsewhere, and name that python in EVIDENTLY_PYTHON.")
        return
    with scratch() as folder:
        for rows, columns in ((1440, 12), (50_000, 50)):
            race(python, folder, rows, columns)
