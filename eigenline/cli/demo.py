"""`eigenline demo`: a real table, two that are made up, and ten nights of a simulated plant."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenline.cli import terminal
from eigenline.datasets.overview import links, standings, status_of
from eigenline.errors import Unfinished
from eigenline.report.pages import overview
from eigenline.runtime import home
from eigenline.schemas.settings import Settings

NIGHTS, STUCK_NIGHTS, SENSORS, ROWS = 10, (6, 7), 12, 480
_INDEX = """indicator,pillar,direction,weight
life_expectancy,health,higher,2
infant_mortality,health,lower,1
doctors,health,higher,1
years_of_school,education,higher,1
early_leavers,education,lower,1
income,economy,higher,2
unemployment,economy,lower,1
rent,economy,lower,1
"""


def perform(call: Callable[..., Any], define: Callable[..., Any]) -> dict[str, Any]:
    """Write the sample tables, run them, and return what `print_outcomes` needs.

    ``call`` runs a flow, and ``define`` adds a data set.
    """

    def outcome(*flow: Any) -> Any:
        if isinstance(result := call(*flow)[0], BaseException):
            raise result.cause if isinstance(result, Unfinished) else result
        return result

    folder, inbox = home.folder("demo"), home.folder("demo", "inbox")
    (index := folder / "index.csv").write_text(_INDEX)
    tables = {
        "Measurements of wines: what are they made of?": (write_wine(folder), Settings(label="cultivar")),
        "Numbers, categories and gaps: who leaves?": (write_customers(folder), Settings(target="left")),
        "A composite index: which region is first?": (write_regions(folder), Settings(index=str(index))),
    }
    runs = {heading: outcome("run", str(path), settings) for heading, (path, settings) in tables.items()}
    write_sensor_nights(inbox)
    store, _ = define("demo-sensors", str(inbox), {"time": "time"}, replace=True)
    outcome("nightly", store.name)
    (page := folder / "overview.html").write_text(overview.render(standings([store]), links()), encoding="utf-8")
    return {"runs": runs, "status": status_of(store, NIGHTS), "overview": page}


def print_outcomes(outcomes: dict[str, Any]) -> None:
    """Print each sample run's answer, the sensors' nights, and where the overview is."""
    for number, (heading, summary) in enumerate(outcomes["runs"].items(), 1):
        terminal.print_heading(f"{number}. {heading}")
        for sentence in summary["answer"]:
            terminal.say(sentence, wrap=True)
        terminal.say(f"{summary['result']}/report.html", "dim")
    terminal.print_heading("4. Ten nights of sensors: one sticks and is mended, and then another reads high")
    terminal.print_status([outcomes["status"]])
    terminal.print_heading("The morning after")
    terminal.say(f"{outcomes['overview']}\n\nRun `eigenline up` for this page, Prefect and MLflow.")


def write_wine(folder: Path) -> Path:
    """Write Forina and others' 178 Italian wines, as scikit-learn ships them, and return the file's path."""
    from sklearn.datasets import load_wine

    wine = load_wine(as_frame=True)
    table = wine.data.assign(cultivar=[f"cultivar {'ABC'[code]}" for code in wine.target])
    table.insert(0, "wine", [f"wine {number:03}" for number in range(1, len(table) + 1)])
    table.to_csv(path := folder / "wine.csv", index=False)
    return path


def write_customers(folder: Path) -> Path:
    """Write a table of made-up subscribers, and return its path. Those who are new and discontented leave."""
    rng = np.random.default_rng(0)
    loyalty, use, discontent = rng.standard_normal((3, 600))

    def about(cause: Any) -> Any:
        return cause + 0.5 * rng.standard_normal(len(cause))

    def levels(cause: Any, *names: str) -> Any:
        return pd.qcut(about(cause), len(names), labels=names)

    table = {
        "customer": [f"C{number:04}" for number in range(1, len(use) + 1)],
        "months": (24 * np.exp(0.5 * about(loyalty))).round(),
        "contract": levels(loyalty, "monthly", "one year", "two years"),
        "payment": levels(loyalty, "invoice", "direct debit"),
        "plan": levels(use, "basic", "plus", "premium"),
        "monthly_bill": (55 + 12 * about(use)).round(2),
        "gigabytes": np.where(rng.random(len(use)) < 0.05, np.nan, (40 + 9 * about(use)).round(1)),
        "support_calls": rng.poisson(np.exp(0.7 + 0.6 * discontent)),
        "satisfaction": (6.5 - 1.5 * about(discontent)).clip(0, 10).round(),
        "left": np.where(about(discontent - loyalty) > 0.9, "yes", "no"),
    }
    pd.DataFrame(table).to_csv(path := folder / "customers.csv", index=False)
    return path


def write_regions(folder: Path) -> Path:
    """Write a table of made-up regions, and return its path.

    Rent is high where all else is good, so it works against its pillar.
    """
    rng = np.random.default_rng(0)
    places = ("Coast", "Hills", "Lakes", "Plains", "Forest", "Valley", "Isles", "Moor", "Delta", "Heath")
    names = [f"{side} {place}" for place in places for side in ("North", "East", "South", "West")]
    health, education, economy = 0.75 * rng.standard_normal(len(names)) + 0.6 * rng.standard_normal((3, len(names)))
    indicators = {
        "life_expectancy": (80, 2, health),
        "infant_mortality": (4, -0.8, health),
        "doctors": (3.5, 0.6, health),
        "years_of_school": (12, 1, education),
        "early_leavers": (11, -2.5, education),
        "income": (31_000, 4_000, economy),
        "unemployment": (7, -1.5, economy),
        "rent": (850, 140, economy),
    }
    table = {
        name: (level + spread * (cause + 0.45 * rng.standard_normal(len(names)))).round(1)
        for name, (level, spread, cause) in indicators.items()
    }
    pd.DataFrame({"region": names} | table).to_csv(path := folder / "regions.csv", index=False)
    return path


def write_sensor_nights(inbox: Path) -> None:
    """Write a file for each night of sensors that follow three slow causes, read once a minute."""
    from scipy.signal import lfilter

    rng = np.random.default_rng(0)
    mixing, levels = rng.standard_normal((3, SENSORS)), rng.uniform(20, 80, SENSORS)
    for night in range(1, NIGHTS + 1):
        causes = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.standard_normal((ROWS + 100, 3)), axis=0)[100:]
        readings = levels + causes @ mixing + 0.3 * rng.standard_normal((ROWS, SENSORS))
        if night in STUCK_NIGHTS:
            readings[:, 4] = levels[4]
        if night == NIGHTS:
            readings[100:120, 8] += 4
        table = pd.DataFrame(readings.round(3), columns=[f"s{number:02}" for number in range(1, SENSORS + 1)])
        table.insert(0, "time", pd.date_range(f"2026-03-{night:02}", periods=ROWS, freq="min"))
        path = inbox / f"2026-03-{night:02}.csv"
        table.to_csv(path, index=False)
        arrived = time.time() - (NIGHTS + 1 - night) * 86400
        os.utime(path, (arrived, arrived))
