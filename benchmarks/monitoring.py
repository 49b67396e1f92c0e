"""False alarms and detection, on simulated nights and on the Tennessee Eastman process."""

from collections import defaultdict

import numpy as np
import pandas as pd

from eigenline import choose_k
from eigenline.core.lags import with_lags
from eigenline.core.moments import digest
from eigenline.core.monitoring import alarms, drift
from eigenline.core.monitoring.detector import Detector
from eigenline.core.monitoring.limits import calibrate
from eigenline.core.scaling import Coding, Scaling
from eigenline.core.spectrum import decompose
from tests.support import REFERENCE, Plant


def monitor_for(values, k=None, times=None, indicators=0):
    """As a run with default settings makes it. The last ``indicators`` columns are the levels of categories."""
    summary, columns = digest(values), values.shape[1]
    scaling = Scaling.fit(summary, True, Coding(np.arange(columns - indicators, columns)))
    spectrum = decompose(summary, scaling)
    detector = Detector(scaling, spectrum, min(k or choose_k(values) or columns, spectrum.rank))
    return calibrate(detector, values, values[:2000], 0.01, times=times)


def judge(monitor, values, history):
    """A night's measures, whether it alarms, the columns named, and its share of flagged rows."""
    severity = monitor.measure(values)[1]
    measures = drift.measure(monitor, values, severity)
    changes = alarms.compare(measures, history, monitor)
    named = [*changes.stuck, *changes.mean, *changes.relation, *changes.turned, *changes.scale]
    return measures, bool(named) or changes.rows, named, (severity > 1).mean()


def simulate(serial, seeds, rows=1440, columns=12, rare=0.0):
    """A reference night and nine more of history; then ten unchanged nights and five with each fault."""
    found = defaultdict(list)
    for seed in seeds:
        plant = Plant(seed, serial, rows, columns, rare)
        monitor, history = monitor_for(plant.values(), times=np.arange(float(rows))), []
        for _ in range(9):
            measures, alarm, _, _ = judge(monitor, plant.values(), history)
            history += [] if alarm else [measures]
        for _ in range(10):
            _, alarm, _, flagged = judge(monitor, plant.values(), history)
            found["false alarms"].append(alarm)
            found["flagged rows"].append(flagged)
        for fault in ("rewired", "stuck", "shifted"):
            for column in plant.rng.integers(columns - 1, size=5):
                found[fault].append(judge(monitor, plant.with_fault(fault, column), history)[2][:1] == [column])
    return {name: np.mean(each) for name, each in found.items()}


def main():
    for rows in (1440, 288, 96):
        for serial in (0, 0.9):
            found = simulate(serial, range(1000, 1060), rows)
            print(
                f"{rows} rows, lag-1 correlation {serial}:",
                ", ".join(f"{name} {share:.1%}" for name, share in found.items()),
            )
    if not REFERENCE.is_dir():
        print("Tennessee Eastman: skipped, since ../shared is absent")
        return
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
