"""The share of new rows that a model's limits flag: on real tables, on simulated ones, and on series with faults."""

import numpy as np
import pandas as pd
from sklearn import datasets

from benchmarks.monitoring import monitor_for
from tests.support import REFERENCE

TABLES, STREAMS = REFERENCE.parent / "tables", REFERENCE.parent / "streams"
_NOT_MEASURES = ["rank", "year", "snum", "pw", "pf_score", "ef_score", "hf_score", "hf_rank", "water", "fat", "protein"]
SHAPES = {
    "normal": lambda normal, rng: normal,
    "lognormal": lambda normal, rng: np.exp(normal),
    "t3": lambda normal, rng: normal / np.sqrt(rng.chisquare(3, (len(normal), 1)) / 3),
    "t3 cells": lambda normal, rng: normal / np.sqrt(rng.chisquare(3, normal.shape) / 3),
}


def real_tables():
    """By name: the values, and how many of the last columns are indicators of a category's levels."""
    files = [TABLES / f"{name}.csv" for name in ("forbes2000", "gapminder", "apistrat", "hfi", "spi", "tecator", "tea")]
    files += [
        TABLES / "ames.parquet",
        TABLES / "telco.parquet",
        STREAMS / "flights.parquet",
        STREAMS / "beijing.parquet",
    ]
    for path in files:
        table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
        numbers = table.select_dtypes("number").drop(columns=_NOT_MEASURES, errors="ignore").to_numpy(float)
        if numbers.size:
            yield path.stem, numbers, 0
        if path.stem in ("ames", "telco", "tea"):
            text = table.select_dtypes(exclude="number").astype(str)
            pooled = text.apply(lambda cells: cells.where(cells.map(cells.value_counts(True)) >= 0.01, "(other)"))
            levels = pd.get_dummies(pooled).to_numpy(float)
            yield f"{path.stem} with categories", np.hstack([numbers, levels]), levels.shape[1]
    for name in ("breast_cancer", "wine", "digits"):
        yield name, getattr(datasets, f"load_{name}")().data, 0


def flagged_after_split(values, indicators=0, splits=10, rows=None):
    """The mean share flagged among the other rows, after a fit to a random half or to so many ``rows``."""
    shares = []
    for seed in range(splits):
        shuffled = np.random.default_rng(seed).permutation(values)
        reference, new = np.split(shuffled, [rows or min(len(values) // 2, 5000)])
        varying = np.nanmax(reference, 0) > np.nanmin(reference, 0)
        monitor = monitor_for(reference[:, varying], indicators=varying[len(varying) - indicators :].sum())
        shares.append(np.mean(monitor.measure(new[:5000, varying])[1] > 1))
    return np.mean(shares)


def simulated(shape, rows, columns, seed):
    """Rows with three common causes. Before they are given their ``shape``, each column has unit variance."""
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(3, columns))
    normal = rng.normal(size=(rows, 3)) @ mixing + rng.normal(size=(rows, columns))
    return SHAPES[shape](normal / np.sqrt((mixing**2).sum(0) + 1), rng)


def flagged_in_simulation(shape, rows, columns, seeds, fault=0.0):
    """The mean share flagged among new rows, whose first column is raised by ``fault``."""
    shares = []
    for seed in seeds:
        reference, new = np.split(simulated(shape, rows + 1000, columns, seed), [rows])
        new[:, 0] += fault
        shares.append(np.mean(monitor_for(reference, k=3).measure(new)[1] > 1))
    return np.mean(shares)


def skab_experiments():
    """Each experiment's rows with their times, and its labels."""
    for _, rows in pd.read_parquet(STREAMS / "rows" / "skab.parquet").groupby("experiment"):
        yield rows.drop(columns=["experiment", "anomaly"]), rows["anomaly"].to_numpy()


def flags_of_series(table, reference_rows):
    """The flags of the rows after the reference."""
    times = table["time"].to_numpy("datetime64[s]").astype(float)
    values = table.drop(columns="time").to_numpy(float)
    values = values[:, np.nanstd(values[:reference_rows], 0) > 1e-12]
    monitor = monitor_for(values[:reference_rows], times=times[:reference_rows])
    return monitor.judge(values[reference_rows:], times[reference_rows:]).flagged


def f1_and_false_alarms(flags, labels):
    flags, labels = np.concatenate(flags), np.concatenate(labels)
    return 2 * (flags & labels).sum() / (flags.sum() + labels.sum()), flags[~labels].mean()


def servers(days):
    """Each server fitted to some ``days`` and judged on the next: normal rows flagged, and events with a flag."""
    shares, events = [], []
    for path in sorted([*STREAMS.glob("asd_*.parquet"), *STREAMS.glob("smd_*.parquet")]):
        table = pd.read_parquet(path)
        labels = table.pop("anomaly").to_numpy(bool)
        rows = int(table.groupby(table["time"].dt.date).size().median())
        for start in range(days * rows, len(table) - rows + 1, rows):
            truth = labels[start : start + rows]
            if truth.any() or start // rows % 4 == 0:
                flags = flags_of_series(table[start - days * rows : start + rows], days * rows)
                shares += [] if truth.any() else [flags.mean()]
                runs = np.flatnonzero(np.diff(truth, prepend=False, append=False)).reshape(-1, 2)
                events += [flags[first:last].any() for first, last in runs]
    return np.mean(shares), np.mean(events)


def main():
    for rows, columns in ((30, 5), (60, 8), (150, 10), (1000, 10), (40, 200)):
        found = {shape: flagged_in_simulation(shape, rows, columns, range(40)) for shape in SHAPES}
        found["normal with a 5 sigma cell"] = flagged_in_simulation("normal", rows, columns, range(40), 5.0)
        print(f"{rows} x {columns}:", ", ".join(f"{shape} {share:.1%}" for shape, share in found.items()))
    if not REFERENCE.is_dir():
        print("Real tables and series: skipped, since ../shared is absent")
        return
    for name, values, indicators in real_tables():
        half = flagged_after_split(values, indicators, splits=int(np.clip(10_000 // len(values), 3, 20)))
        print(f"{name}: {half:.1%} after half the rows, {flagged_after_split(values, indicators, 20, 60):.1%} after 60")
    flags, labels = zip(*((flags_of_series(table, 400), y[400:]) for table, y in skab_experiments()), strict=True)
    for name, part in {"all": slice(None), "tuned on": slice(0, None, 2), "checked on": slice(1, None, 2)}.items():
        print(
            "SKAB, {}: F1 {:.3f}, {:.1%} of normal rows".format(name, *f1_and_false_alarms(flags[part], labels[part]))
        )
    for days in (1, 7):
        print("Servers, {} days of reference: {:.1%} of normal rows, {:.0%} of events".format(days, *servers(days)))
