"""How often the 90% rank intervals hold the true rank: that on the factor which the columns measure with noise."""

import numpy as np

from eigenline.core.moments import digest
from eigenline.core.ranking.ranks import RankedRows, rank_intervals, ranks_of
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import decompose


def coverage(rows, columns, tables):
    """For each source of uncertainty: the share of rows covered, and the mean width in places."""
    found = {"rows": [], "columns": [], "both": []}
    for seed in range(tables):
        rng = np.random.default_rng([rows, columns, seed])
        factor, size = rng.normal(size=rows), rng.uniform(0.55, 0.9, columns)
        values = np.outer(factor, size) + rng.normal(size=(rows, columns)) * np.sqrt(1 - size**2)
        scaling = Scaling.fit(summary := digest(values))
        spectrum, scaled = decompose(summary, scaling), scaling.apply(values)
        spectrum = spectrum.flipped(np.where(spectrum.loadings.sum(0) < 0, -1.0, 1.0))
        ranks, truth = ranks_of(scaled @ spectrum.loadings[:, 0]), ranks_of(factor)
        intervals = rank_intervals(RankedRows(scaled, scaled[:0], rows), ranks, spectrum, np.ones(1), scaled, True)
        for source, (low, high) in intervals.items():
            found[source].append([((low <= truth) & (truth <= high)).mean(), (high - low + 1).mean()])
    return {source: np.mean(each, axis=0) for source, each in found.items()}


def main():
    for rows, columns in ((50, 4), (50, 8), (50, 20), (200, 8), (200, 20)):
        cells = (
            f"{source} {share:.0%} ({width:.1f} places)"
            for source, (share, width) in coverage(rows, columns, 100).items()
        )
        print(f"{rows} x {columns}: {', '.join(cells)}")
