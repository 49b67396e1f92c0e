"""`analyze` and AutoPCA against scikit-learn, prince and a bare matrix product."""

import numpy as np
import pandas as pd
import prince
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from benchmarks.measuring import best_in_turns, best_of, compare
from eigenline import AutoPCA, analyze
from tests.support import factor_table


def race(rows, columns):
    values = np.ascontiguousarray(factor_table(rows, columns, 10, noise=1) + 5)
    own = best_of(lambda: AutoPCA(10).fit_transform(values), 5)
    peer = best_of(lambda: PCA(10).fit_transform(StandardScaler().fit_transform(values)), 5)
    compare(f"fit_transform, {rows:,} x {columns:,}", own, "StandardScaler + PCA", peer)
    return values, own


def race_on_a_mixed_table(rows):
    table = factor_table(rows, 30, 5, noise=1)
    for name in table.columns[15:]:
        table[name] = pd.qcut(table[name], 5, list("abcde")).astype(str)
    works = [
        lambda: analyze(table, k=5, categories="all").scores,
        lambda: prince.FAMD(n_components=5).fit_transform(table),
    ]
    own, peer = best_in_turns(works, 3)
    compare(f"FAMD, {rows:,} rows of 15 numbers and 15 categories", own, "prince", peer)


def main():
    values, own = race(1_000_000, 100)
    compare(
        "  the same",
        own,
        "prince",
        best_of(lambda: prince.PCA(n_components=10).fit_transform(pd.DataFrame(values).add_prefix("x")), 2),
    )
    compare("  fit alone", best_of(lambda: AutoPCA(10).fit(values), 7), "XᵀX", best_of(lambda: values.T @ values, 7))
    for rows in (20_000, 200_000):
        race_on_a_mixed_table(rows)
    race(100_000, 1000)
    race(500, 50_000)
