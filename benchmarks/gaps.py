"""Filling a fifth of the cells of complete tables, against scikit-learn's IterativeImputer."""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks.measuring import best_of
from eigenline.core.gaps.imputation import Imputer
from tests.support import REFERENCE, factor_table

SHARED = (
    "reference/usarrests.csv",
    "reference/heptathlon.csv",
    "reference/decathlon.csv",
    "reference/tep/normal_1.parquet",
    "reference/gasoline.csv",
    "tables/spi.csv",
    "tables/tecator.csv",
    "tables/ames.parquet",
)


def tables():
    for name in ("wine", "breast_cancer", "digits"):
        yield name, getattr(datasets, f"load_{name}")().data
    for path in (REFERENCE.parent / name for name in SHARED if REFERENCE.is_dir()):
        frame = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
        yield path.stem, frame.select_dtypes("number").dropna().to_numpy(float)[:3000]


def blanked(values, share, seed):
    return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)


def fitted(gappy):
    return Imputer.fit(gappy, np.nanmin(gappy, 0), np.nanmax(gappy, 0))


def first_share(values, unseen=0.0):
    scatter = np.cov(values.T) * (len(values) - 1) + unseen
    spread = np.sqrt(np.diag(scatter)) + 1e-12
    return 100 * np.linalg.eigvalsh(scatter / np.outer(spread, spread))[-1] / len(spread)


def trial(truth, seed):
    gappy = blanked(truth, 0.2, seed)
    started = time.perf_counter()
    peer = IterativeImputer(random_state=0).fit_transform(gappy)
    speed = (time.perf_counter() - started) / best_of(lambda: fitted(gappy).fill(gappy))
    filled, unseen = fitted(gappy).complete(gappy)
    miss = first_share(filled, unseen if len(truth) > truth.shape[1] else 0.0) - first_share(truth)
    within_range = np.clip(peer, np.nanmin(gappy, 0), np.nanmax(gappy, 0))
    return miss, abs(miss), speed, *(np.linalg.norm(fills - truth) for fills in (filled, peer, within_range))


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name, values in tables():
        values = values[:, values.std(0) > 0]
        truth = (values - values.mean(0)) / values.std(0)
        trials = [trial(truth, seed) for seed in range(100, 120 if truth.size < 3000 else 101)]
        bias, miss, speed, own, peer, peer_within_range = np.mean(trials, 0)
        print(
            f"{name}, {len(truth)} x {truth.shape[1]}: PC1's share is off by {miss:.2f} points (bias {bias:+.2f}); "
            f"RMSE {own / peer:.2f} of IterativeImputer's ({own / peer_within_range:.2f} with it kept in range); "
            f"{speed:.0f} times as fast"
        )
    values = np.ascontiguousarray(factor_table(200_000, 100, 10, noise=1).to_numpy())
    for share in (0.03, 0.2):
        gappy = blanked(values, share, 0)
        imputer = fitted(gappy[:20_000])
        seconds = best_of(lambda imputer=imputer, gappy=gappy: imputer.complete(gappy), 2)
        print(f"completing 100 columns with {share:.0%} gaps: {seconds / len(gappy) * 1e6:.1f} s for a million rows")
