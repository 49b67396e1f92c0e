"""The tables of `eigenline demo`: one real, and two weeks of a simulated plant."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenline.cli import terminal
from eigenline.errors import Unfinished
from eigenline.runtime import home
from eigenline.schemas.settings import Settings

NIGHTS, FAULTY_NIGHT, SENSORS, ROWS = 14, 12, 12, 480


def perform(call: Callable[..., Any], define: Callable[..., Any]) -> list[Any]:
    wine = str(write_wine(home.folder("demo")))
    write_sensor_nights(inbox := home.folder("demo", "inbox"))
    store, _ = define("demo-sensors", str(inbox), {"time": "time"}, replace=True)
    calls: list[tuple[Any, ...]] = [
        ("run", wine, Settings(label="cultivar")),
        ("run", wine, Settings(target="cultivar")),
        ("nightly", store.name),
    ]
    outcomes = [call(*each)[0] for each in calls]
    for failure in (outcome for outcome in outcomes if isinstance(outcome, BaseException)):
        raise failure.cause if isinstance(failure, Unfinished) else failure
    return [*outcomes[:2], store.describe(NIGHTS)]


def print_outcomes(outcomes: list[Any]) -> None:
    for heading, summary in zip(("1. Without a target", "2. With the target cultivar"), outcomes, strict=False):
        terminal.print_heading(heading)
        terminal.print_summary(summary)
    terminal.print_heading("3. Two weeks of simulated sensors")
    terminal.print_status(outcomes[2:])
    alarms = [night["result"] for night in outcomes[2]["nights"] if night["status"] == "alarm"]
    terminal.print_heading("Open these reports")
    terminal.say(
        "\n".join(f"{result}/report.html" for result in [outcomes[0]["result"], outcomes[1]["result"], *alarms])
    )
    terminal.say("\nRun `eigenline up` to explore them in Prefect and MLflow.")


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
