"""A robust fit against robpy's ROBPCA, which is no dependency: ROBPY_PYTHON has it installed."""

import os
import subprocess
import time
import timeit

import numpy as np
import pandas as pd
from scipy.linalg import subspace_angles
from sklearn import datasets

from benchmarks.measuring import compare, scratch
from benchmarks.tables import table
from eigenline import AutoPCA, analyze
from tests.support import REFERENCE, SHARED, clean_environment

K = 3
_CLEAN_SHAPES = ((30, 6), (100, 300), (500, 10), (5000, 40), (100_000, 12))
_PEER = f"""
import sys, time, timeit
import numpy as np
from robpy.pca import ROBPCA

rows, model = np.load(sys.argv[1]), ROBPCA(n_components={K})  # with a seed, all its directions are the same one
print(min(timeit.repeat(lambda: model.fit(rows).transform(rows), timer=time.process_time, number=1, repeat=2)))
np.save(sys.argv[1], model.components_)
"""


def contaminated(rows, columns, share=0.2):
    """Return a table in which a share of the rows is moved one way, and the components of the others."""
    values, moved = table(rows, columns, seed=5).to_pandas().to_numpy(copy=True), int(share * rows)
    values[:moved] += 5 * np.random.default_rng(5).normal(size=columns)
    return values, AutoPCA(K, standardize=False).fit(values[moved:]).components_.T


def race(python, folder, name, values, clean=None):
    """Print both sides' CPU time to fit and score unscaled rows, and how far each is from the ``clean`` components."""
    np.save(path := folder / "rows.npy", values)
    peer = float(subprocess.check_output([python, "-Wignore", "-c", _PEER, path], env=clean_environment(), cwd=folder))
    model, frame = AutoPCA(K, standardize=False, robust=True), pd.DataFrame(values).add_prefix("x")
    ways = {
        "AutoPCA": lambda: model.fit_transform(values),
        "analyze, with limits and flags": lambda: analyze(frame, k=K, standardize=False, robust=True).scores,
    }
    for way, work in ways.items():
        own = min(timeit.repeat(work, timer=time.process_time, number=1, repeat=2))
        compare(f"{name}, {len(values):,} x {values.shape[1]}, {way}", own, "robpy", peer)
    if clean is not None:
        own, peer = (np.degrees(subspace_angles(found, clean).max()) for found in (model.components_.T, np.load(path)))
        print(f"  degrees from the components of the rows that were not moved: {own:.2f}; robpy {peer:.2f}")


def on_tables_as_they_are():
    """Print how many rows are left out, and how far the kept components turn, where no outlier was put in."""
    tables = {name: getattr(datasets, f"load_{name}")().data for name in ("diabetes", "digits", "breast_cancer")}
    tables |= {f"normal, seed {seed}": table(*shape, seed).to_pandas() for seed, shape in enumerate(_CLEAN_SHAPES)}
    for name in ("body_shape", "variance_trap", "gasoline") if REFERENCE.is_dir() else ():
        tables[name] = pd.read_csv(REFERENCE / f"{name}.csv").select_dtypes("number")
    for name, values in tables.items():
        plain, robust = (analyze(values, k=K, robust=robust)._model[0].spectrum for robust in (False, True))
        cosines = np.abs((plain.loadings[:, :K] * robust.loadings[:, :K]).sum(0))
        turns = np.degrees(np.arccos(cosines.clip(0, 1))).round(1)
        print(f"{name}: {plain.rows - robust.rows} of {plain.rows:,} rows left out; PC1 to PC{K} turn {turns} degrees")


def main():
    on_tables_as_they_are()
    if not (python := os.environ.get("ROBPY_PYTHON")):
        print("Skipped: install robpy elsewhere, and name that python in ROBPY_PYTHON.")
        return
    with scratch() as folder:
        if (glass := SHARED / "tables" / "glass.parquet").exists():
            race(python, folder, "glass", pd.read_parquet(glass).to_numpy())
        for shape in ((1000, 20), (10_000, 50), (100_000, 50)):
            race(python, folder, "a fifth moved", *contaminated(*shape))
