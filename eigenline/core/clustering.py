"""Hierarchical clustering on components as in FactoMineR's HCPC, and whether the clusters are really apart."""

from itertools import combinations

import numpy as np

from eigenline.core import Array, Indices

TREE_ROWS = 5000  # the most rows given to Ward's tree, which holds the distance of every pair
_FEWEST, _MOST = 3, 10  # clusters, when their number is chosen: HCPC's defaults
_ROUNDS = 300  # of k-means, at most
_WINDOW = 1 / 6  # of the distance between two centres: how far on each side of a place rows are counted
_DIP, _CHANCE = 0.7, 0.08  # a valley has under this share of the lower peak's rows, with a p-value below this
_LEAST_MEMBERS = 8
_BINS, _GAP, _GAP_BY_CHANCE = 15, 0.25, 0.001  # a gap has under that share of the rows of the peaks beside it


def nearest(points: Array, centres: Array) -> Indices:
    """Return the index of the nearest centre for each point."""
    return ((centres**2).sum(1) - 2 * points @ centres.T).argmin(1)


def hcpc(points: Array, clusters: int = 0, weights: Array | None = None) -> Array:
    """Return cluster centres (clusters by dimensions), sorted by their first coordinate.

    Ward's tree is cut, and k-means consolidates its clusters.

    With no number of ``clusters``, the cut is the one that takes the largest share off the inertia within them.
    The tree is grown on the first rows, so many ``points`` must come in random order.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    first = points[:TREE_ROWS]
    tree = linkage(first, "ward")
    labels = fcluster(tree, clusters or _best_cut(tree[:, 2] ** 2), "maxclust") - 1
    centres = _k_means(points, _centres(first, labels, np.ones(len(first))), weights)
    return centres[np.argsort(centres[:, 0], kind="stable")]


def _best_cut(gains: Array) -> int:
    """Return the number of clusters that lowers the inertia by the largest share, given the cost of each merge."""
    within = np.cumsum(gains)[::-1]  # with one cluster, two, three...
    most = min(_MOST, round((len(gains) + 1) / 2))
    if most < _FEWEST:
        return 2
    ratios = within[_FEWEST - 1 : most] / np.maximum(within[_FEWEST - 2 : most - 1], 1e-300)
    return _FEWEST + int(ratios.argmin())


def _centres(points: Array, labels: Indices, weights: Array) -> Array:
    members = (labels == np.unique(labels)[:, None]) * weights
    return members @ points / members.sum(1, keepdims=True)


def _k_means(points: Array, centres: Array, weights: Array | None) -> Array:
    """Return the centres after k-means from the given ones.

    Where Lloyd's steps stall, the one row whose transfer gains most is moved, as R's Hartigan-Wong would do.
    """
    weights = np.ones(len(points)) if weights is None else np.maximum(weights, 1e-9 * weights.max())
    labels, rows, lengths = nearest(points, centres), np.arange(len(points)), (points**2).sum(1, keepdims=True)
    for _ in range(_ROUNDS):
        labels = np.unique(labels, return_inverse=True)[1]
        centres = _centres(points, labels, weights)
        squares = lengths + (centres**2).sum(1) - 2 * points @ centres.T
        if not np.array_equal(closest := squares.argmin(1), labels):
            labels = closest
            continue
        sizes = np.bincount(labels, weights)
        left = sizes[labels] - weights
        saved = squares[rows, labels] * sizes[labels] / np.where(left > 0, left, np.inf)
        gains = saved[:, None] - squares * sizes / (sizes + weights[:, None])
        gains[rows, labels] = 0
        if gains.max() <= 1e-9 * lengths.mean():
            break
        row, cluster = np.unravel_index(gains.argmax(), gains.shape)
        labels[row] = cluster
    return centres


def islands(points: Array, centres: Array) -> Indices:
    """Return a label for each cluster, shared by clusters that run into each other; -1 if it has too few rows to tell.

    k-means cuts any cloud into tidy parts, and a skewed or flat one into parts with a good silhouette. What marks
    real clusters is that the rows thin out between them.
    """
    from scipy.sparse.csgraph import connected_components

    labels = nearest(points, centres)
    large = np.flatnonzero(np.bincount(labels, minlength=len(centres)) >= _LEAST_MEMBERS)
    joined = np.eye(len(centres), dtype=bool)
    for one, other in combinations(large, 2):
        joined[one, other] = not _thins_out(points, centres[one], centres[other], np.isin(labels, (one, other)))
    found = np.full(len(centres), -1)
    found[large] = connected_components(joined[np.ix_(large, large)], directed=False)[1]
    return found


def _thins_out(points: Array, start: Array, end: Array, members: np.ndarray) -> bool:
    """Return whether a tube from one centre to the other has fewer points somewhere between than at both ends."""
    from scipy.special import bdtr

    line, offsets = end - start, points - start
    along = offsets @ line / (line @ line)
    across = (offsets**2).sum(1) - along**2 * (line @ line)
    along = along[across <= np.quantile(across[members], 0.9) + 1e-9 * (line @ line)]
    first, *between, last = (int((np.abs(along - at) < _WINDOW).sum()) for at in (0, 1 / 3, 1 / 2, 2 / 3, 1))
    valley, peak = min(between), min(first, last)
    return bool(valley < _DIP * peak and bdtr(valley, valley + peak, 0.5) < _CHANCE)


def most_parted(values: Array) -> int | None:
    """Return the column whose values most clearly fall into groups with a gap between, if any does.

    A column of a few distinct values has gaps by its nature, and is passed over.
    """
    from scipy.special import bdtr

    chances = np.ones(values.shape[1])
    for at, column in enumerate(values[:TREE_ROWS].T):
        column = column[~np.isnan(column)]
        if len(np.unique(column)) > 2 * _BINS:
            rows = np.histogram(column, _BINS, tuple(np.quantile(column, [0.01, 0.99])))[0]
            peaks = np.minimum(np.maximum.accumulate(rows), np.maximum.accumulate(rows[::-1])[::-1])
            chances[at] = bdtr(rows, rows + peaks, 0.5).min(initial=1, where=rows < _GAP * peaks)
    return int(chances.argmin()) if chances.min() * len(chances) < _GAP_BY_CHANCE else None


def v_tests(values: Array, members: np.ndarray, weights: Array) -> tuple[Array, Array, Array]:
    """Return each column's mean in the cluster, its overall mean, and their distance in standard errors.

    Gaps are skipped.
    """
    counted = ~np.isnan(values) * (weights / weights.mean())[:, None]
    values, everyone, in_cluster = np.nan_to_num(values), counted.sum(0), counted[members].sum(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        overall = (counted * values).sum(0) / everyone
        inside = (counted * values)[members].sum(0) / in_cluster
        variance = (counted * (values - overall) ** 2).sum(0) / everyone
        error = np.sqrt(variance / in_cluster * (everyone - in_cluster) / (everyone - 1))
        return inside, overall, np.where(error > 1e-12 * np.abs(overall), (inside - overall) / error, 0)


def matched_labels(overlap: Array, earlier: Indices) -> Indices:
    """Return a label for each new cluster: that of the earlier cluster that shares most rows, or else a new one.

    `overlap` counts the shared rows, new clusters by earlier ones.
    """
    from scipy.optimize import linear_sum_assignment

    labels = np.zeros(len(overlap), np.intp)
    new, old = linear_sum_assignment(overlap, maximize=True)
    labels[new] = np.where(overlap[new, old] > 0, earlier[old], 0)
    labels[labels == 0] = earlier.max() + 1 + np.arange((labels == 0).sum())
    return labels
