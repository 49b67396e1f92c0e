"""False alarms and detection: the watch on real streams, and row limits on the Tennessee Eastman process."""

import runpy
import time

import numpy as np
import pandas as pd

from benchmarks.measuring import best_in_turns, compare, scratch
from eigenline import Watch, choose_k
from eigenline.core.lags import with_lags
from eigenline.core.moments import digest
from eigenline.core.monitoring.detector import Detector
from eigenline.core.monitoring.limits import calibrate
from eigenline.core.scaling import Coding, Scaling
from eigenline.core.spectrum import decompose
from tests.support import REFERENCE, Cli

STREAMS = REFERENCE.parent / "streams"


def monitor_for(values, k=None, times=None, indicators=0):
    """As a run with default settings makes it. The last ``indicators`` columns are the levels of categories."""
    summary, columns = digest(values), values.shape[1]
    scaling = Scaling.fit(summary, True, Coding(np.arange(columns - indicators, columns)))
    spectrum = decompose(summary, scaling)
    detector = Detector(scaling, spectrum, min(k or choose_k(values) or columns, spectrum.rank))
    return calibrate(detector, values, values[:2000], 0.01, times=times)


def scorer():
    """The functions of the streams' own scoring script."""
    return runpy.run_path(str(STREAMS / "score.py"))


def write_variants(folder):
    """Each stream backwards in time, and a wide one with two thirds of its columns and every other row."""
    for path in STREAMS.glob("*.parquet"):
        table = pd.read_parquet(path)
        columns = table.columns.drop(["time", "anomaly"], errors="ignore")
        if len(columns) > 10:
            table = table.drop(columns=np.random.default_rng(1).choice(columns, len(columns) // 3, replace=False))
        table["time"] = pd.Timestamp("2030-01-01") - (table["time"] - pd.Timestamp("2000-01-01")) - pd.Timedelta("1s")
        table.iloc[:: -2 if len(table) > 20_000 else -1].reset_index(drop=True).to_parquet(folder / path.name)


def time_replay(folder):
    cli, stream = Cli(folder / "home"), STREAMS / "ett_h1.parquet"
    pd.read_parquet(stream).head(24).to_csv(night := folder / "night.csv", index=False)
    commands = (("replay", stream), ("run", night))
    replay, run = best_in_turns([lambda each=each: cli.json(*each, "--time", "time") for each in commands], 3)
    compare("replay of 120 nights", replay, "a run of one", run)


def main():
    if not REFERENCE.is_dir():
        print("Skipped, since ../shared is absent")
        return
    with scratch() as variants:
        time_replay(variants)
        write_variants(variants)
        for name, folder, seed in (("The streams", STREAMS, 0), ("Variants", variants, 2)):
            start = time.process_time()
            table = scorer()["report"](folder, lambda: Watch(time="time"), seed)
            print(f"{name}, in {time.process_time() - start:.0f} s of CPU:\n{table.round(1).to_string()}")
    for lags in (0, 2, 4):
        files = {
            path.stem: with_lags(pd.read_parquet(path).to_numpy(), lags) for path in REFERENCE.glob("tep/*.parquet")
        }
        monitor = monitor_for(np.vstack([files.pop("normal_1"), files.pop("normal_2")]))
        flags = np.array([monitor.judge(values).flagged for values in files.values()])
        print(
            f"Tennessee Eastman, {lags} lags, k = {monitor.detector.k}: {flags[:, :160].mean():.2%} before, "
            f"{flags[:, 160:].mean():.1%} after"
        )
