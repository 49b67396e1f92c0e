"""False alarms and detection: the watch on real streams, and row limits on the Tennessee Eastman process."""

import runpy
import time

import numpy as np
import pandas as pd
from attrs import evolve

from benchmarks.measuring import best_in_turns, compare, scratch
from eigenline import Watch, choose_k
from eigenline.core.lags import with_lags
from eigenline.core.moments import digest
from eigenline.core.outliers.detector import Detector
from eigenline.core.outliers.limits import calibrate
from eigenline.core.scaling import Coding, Scaling
from eigenline.core.spectrum import decompose
from eigenline.model.reference import Reference
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.monitor.nights import Past, watch_table
from eigenline.pipeline.score.scoring import score
from eigenline.schemas.settings import Settings
from eigenline.sinks.parts import Spool
from eigenline.sources.visiting import Visitor
from eigenline.watch.judging import Options
from tests.support import REFERENCE, Cli

STREAMS = REFERENCE.parent / "streams"
TUNING = ["asd_01", "asd_05", "asd_09", "smd_1-6", "smd_3-3", "beijing", "retail", "hotels", "aisles", "covid"]
HELD_OUT = ["asd_03", "asd_07", "asd_11", "smd_2-1", "ett_h1", "flights", "house", "grocery", "routes"]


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


def time_judging():
    """The watch's step and the scoring step on one long night, in CPU time."""
    rng, watch = np.random.default_rng(0), Watch()
    mixing = rng.normal(size=(5, 50))

    def night(rows):
        return pd.DataFrame(rng.normal(size=(rows, 5)) @ mixing + rng.normal(size=(rows, 50))).add_prefix("s")

    for _ in range(8):
        watch.observe(night(20_000))
    fitted = Analysis(night(20_000), Settings())
    tonight = Analysis(night(1_000_000), Settings(), Reference(fitted.model, fitted.checked.contract))
    checked, past = tonight.checked, Past(watch._memory, None, Options())
    steps = [
        lambda: watch_table(checked, evolve(past, memory=evolve(past.memory)), Visitor()),
        lambda: score(checked, fitted.model, Spool(), Visitor(), new_rows=True),
    ]
    seconds = []
    for step in steps * 3:
        start = time.process_time()
        step()
        seconds.append(time.process_time() - start)
    compare("judging 1,000,000 x 50", min(seconds[::2]), "scoring it", min(seconds[1::2]))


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
    time_judging()
    with scratch() as folder:
        time_replay(folder)
    for name, streams in (("Tuning half", TUNING), ("Other half", HELD_OUT)):
        table = scorer()["report"](STREAMS, lambda: Watch(time="time"), only=streams)
        print(f"{name}:\n{table.round(1).T.to_string()}")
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
