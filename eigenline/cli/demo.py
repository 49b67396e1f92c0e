"""The tables of `eigenline demo`: one real, and two weeks of a simulated plant."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

NIGHTS, FAULTY_NIGHT, SENSORS, ROWS = 14, 12, 12, 480


def write_wine(folder: Path) -> Path:
    """Forina and others' 178 Italian wines, as scikit-learn ships them."""
    from sklearn.datasets import load_wine

    wine = load_wine(as_frame=True)
    table = wine.data.assign(cultivar=[f"cultivar {'ABC'[code]}" for code in wine.target])
    table.insert(0, "wine", [f"wine {number:03}" for number in range(1, len(table) + 1)])
    table.to_csv(path := folder / "wine.csv", index=False)
    return path


def write_sensor_nights(inbox: Path) -> None:
    """Sensors that follow three slow causes, once a minute. On one night s09 reads high for twenty minutes."""
    from scipy.signal import lfilter

    rng = np.random.default_rng(0)
    mixing, levels = rng.standard_normal((3, SENSORS)), rng.uniform(20, 80, SENSORS)
    for night in range(1, NIGHTS + 1):
        causes = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.standard_normal((ROWS + 100, 3)), axis=0)[100:]
        readings = levels + causes @ mixing + 0.3 * rng.standard_normal((ROWS, SENSORS))
        if night == FAULTY_NIGHT:
            readings[100:120, 8] += 4
        table = pd.DataFrame(readings.round(3), columns=[f"s{number:02}" for number in range(1, SENSORS + 1)])
        table.insert(0, "time", pd.date_range(f"2026-03-{night:02}", periods=ROWS, freq="min"))
        path = inbox / f"2026-03-{night:02}.csv"
        table.to_csv(path, index=False)
        arrived = time.time() - (NIGHTS + 1 - night) * 86400
        os.utime(path, (arrived, arrived))
