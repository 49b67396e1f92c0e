"""Estimating a covariance from standardized rows that hold zero in their gaps. Weights have a mean of one."""

import numpy as np

from eigenline.core import Array, Indices, Mask
from eigenline.core.gaps.conditional import FullCovariance, GapLayout, LowRankCovariance, equal_rows
from eigenline.core.sampling import sample_positions

_RIDGES = np.logspace(-7, 1, 25)[:, None]
_RIDGE_SHARE = 0.4  # the best ridge for predicting shrinks the correlations of a short table; this much does not
_AS_GOOD, _NULL = 1.01, 1e-12  # times the least error, within which ridges tie; an eigenvalue that counts as 0
_TOLERANCE = 0.015  # what a step may still move the fills, as a share of their conditional variance
_MOST_STEPS, _MOST_BRIDGES = 30, 24
_WORK = 1.2e10  # of all steps together, in cubes of a row's number of gaps
_MOST_ROWS_WITH_GAPS, _LEAST_ROWS_OF_A_COLUMN = 5000, 300
MOST_FACTORS, _LOW_RANK_STEPS, _LEAST_NOISE = 64, 5, 1e-8
_LARGEST_SIDE, _MOST_LOW_RANK_ROWS, _MOST_ROWS_AS_VARIABLES = 1000, 4000, 200


def fit_full(rows: Array, absent: Mask, weights: Array) -> tuple[Array, FullCovariance]:
    """Return the mean and covariance by EM, with a ridge that generalized cross-validation sets at each step."""
    count, width = rows.shape
    effective_rows, mean = count**2 / (weights @ weights), np.zeros(width)
    gappy = absent.any(1)
    if not gappy.any():
        return mean, with_ridge(_scatter(rows, weights) / count, effective_rows)
    covariance, together = _pairwise(rows, absent, weights)
    whole, whole_weights = rows[~gappy], weights[~gappy]
    whole_sums, whole_scatter = whole_weights @ whole, _scatter(whole, whole_weights)
    chosen = representative_rows(absent, np.flatnonzero(gappy), _MOST_ROWS_WITH_GAPS)
    rows, gaps = rows[chosen], GapLayout.of(absent[chosen])
    weights = weights[chosen] * (weights[gappy].sum() / weights[chosen].sum())
    observed, missing = ~gaps.absent, weights @ gaps.absent
    covariance = _bridged(covariance, together, effective_rows)
    model = with_ridge(covariance, effective_rows)
    for _ in range(_steps(gaps)):
        fills, unseen = model.condition((rows - mean) * observed, gaps, weights)
        filled = rows + gaps.as_table(fills) + mean * gaps.absent
        previous, previous_mean = covariance, mean
        mean = (whole_sums + weights @ filled) / count
        covariance = (whole_scatter + _scatter(filled, weights) + unseen) / count - np.outer(mean, mean)
        covariance = _bridged(covariance, together, effective_rows)
        model = with_ridge(covariance, effective_rows)
        if _has_converged(model, covariance - previous, mean - previous_mean, missing / count, effective_rows):
            break
    return mean, model


def fit_low_rank(rows: Array, absent: Mask, weights: Array) -> tuple[Array, LowRankCovariance]:
    """Return the mean, and a covariance of a few factors plus noise, for a table too wide for `fit_full`."""
    most = _LARGEST_SIDE if rows.shape[1] > _LARGEST_SIDE else _MOST_LOW_RANK_ROWS
    chosen = sample_positions(len(rows), most) if len(rows) > most else slice(None)
    rows, absent, weights = rows[chosen], absent[chosen], weights[chosen] / weights[chosen].mean()
    few_rows = len(rows) <= _MOST_ROWS_AS_VARIABLES
    if absent.any():
        rows = rows + (_from_other_rows(rows, absent) if few_rows else _from_factors(rows, absent, weights))
    return _factors(rows, weights)


def _from_factors(rows: Array, absent: Mask, weights: Array) -> Array:
    """Return fills from regressing each column's observed cells on the rows' scores, which are then renewed."""
    missing = absent.sum(0)
    # Scores from columns with a block of gaps would have a factor for the block, and keep it.
    basis = rows[:, missing <= np.quantile(missing, 0.2)]
    for step in range(_LOW_RANK_STEPS):
        # Few factors at first, as the errors of the first fills would pass for more.
        mean, model = _factors(basis, weights, only_clear=True, most=MOST_FACTORS >> (_LOW_RANK_STEPS - 1 - step))
        scores = (basis - mean) @ model.loadings / np.linalg.norm(model.loadings, axis=0) / np.sqrt(len(mean))
        by_column = LowRankCovariance(np.column_stack([scores, np.ones(len(rows))]), model.noise)
        fills = by_column.means(rows.T, absent.T).T
        basis = rows + fills
    return fills


def _from_other_rows(rows: Array, absent: Mask) -> Array:
    """Return fills by EM on the transposed table, where a row is a variable and cannot lean on its own last fills."""
    cases, gaps = np.ascontiguousarray(rows.T), GapLayout.of(np.ascontiguousarray(absent.T))
    (count, width), weights = cases.shape, np.ones(len(cases))
    covariance, together = _pairwise(cases, gaps.absent, weights)
    centring, previous = np.eye(width) - 1 / width, np.zeros((width, width))
    for _ in range(_steps(gaps)):
        covariance = centring @ _bridged(covariance, together, count) @ centring
        model = with_ridge(covariance + 10, count)  # a large variance in common leaves each column's mean free
        means, unseen = model.condition(cases, gaps, weights)
        fills = gaps.as_table(means)
        if _has_converged(model, covariance - previous, np.zeros(width), gaps.absent.mean(0), count):
            break
        previous, covariance = covariance, (_scatter(cases + fills, weights) + unseen) / count
    return fills.T


def _factors(
    rows: Array, weights: Array, only_clear: bool = False, most: int = MOST_FACTORS
) -> tuple[Array, LowRankCovariance]:
    """Return the mean and probabilistic PCA of complete rows, through the smaller of their two square matrices."""
    count, width = rows.shape
    mean = weights @ rows / count
    root = rows - mean
    root *= np.sqrt(weights / count)[:, None]
    values, vectors = np.linalg.eigh(root @ root.T if count < width else root.T @ root)
    values, vectors = values[::-1][: max(count - 1, 1)], vectors[:, ::-1]
    rank, noise = clear_factors(values, count, width, most, only_clear)
    vectors = vectors[:, :rank]
    loadings = root.T @ vectors if count < width else vectors * np.sqrt(np.abs(values[:rank]))
    return mean, LowRankCovariance(loadings, noise)


def clear_factors(values: Array, count: int, width: int, most: int, only_clear: bool = False) -> tuple[int, float]:
    """Return how many of a table's eigenvalues to take for factors, and the noise variance.

    With few rows the unclear ones help too, unless ``only_clear``.
    """
    rank = min(most, MOST_FACTORS, len(values) * 3 // 4)
    if only_clear or count > _MOST_ROWS_AS_VARIABLES:
        edge = np.median(values) * (1 + np.sqrt(len(values) / max(count, width))) ** 2
        rank = min(rank, int(np.count_nonzero(values > 1.5 * edge)))
    return rank, max(float(values[rank:].mean() * min(count / width, 1)), _LEAST_NOISE)


def _scatter(rows: Array, weights: Array) -> Array:
    root = rows if (weights == 1).all() else rows * np.sqrt(weights)[:, None]
    return root.T @ root


def _pairwise(rows: Array, absent: Mask, weights: Array) -> tuple[Array, Mask]:
    """Return a first covariance for EM, from the rows that each two columns share; and which pairs share any."""
    observed = (~absent).astype(np.float64)
    shared, squares = _scatter(observed, weights), (rows**2).T @ (observed * weights[:, None])
    counts = np.maximum(np.diag(shared), 1e-300)
    # Each column's variance over the shared rows is brought to its variance over all of its rows.
    stretch = np.sqrt(np.diag(squares) / counts)[:, None] / np.sqrt(np.where(squares > 0, squares, np.inf))
    scatter = _scatter(rows, weights)
    covariance = scatter * stretch * stretch.T
    # EM hardly moves a column that is seldom there, so it starts with little more than the clear factors.
    values, vectors = np.linalg.eigh(covariance)
    clear = values > values.mean() * (1 + np.sqrt(len(counts) / len(rows))) ** 2
    common = (vectors[:, clear] * values[clear]) @ vectors[:, clear].T
    doubt = len(counts) * (1 - shared / np.maximum.outer(counts, counts)) ** 4
    covariance = common + (covariance - common) * shared / (shared + doubt)
    if len(rows) > len(counts) + 1:  # columns that are exactly dependent, like a category's indicators, stay so
        values, vectors = np.linalg.eigh(scatter)
        varying = vectors[:, values > _NULL * len(rows)]
        covariance = varying @ (varying.T @ covariance @ varying) @ varying.T
    return covariance, shared > 0


def _bridged(covariance: Array, together: Mask, count: float) -> Array:
    """Return the covariance with columns that were never observed together related through the others' factors.

    The data say nothing of such a pair, and any other value would make a component out of the gaps.
    """
    if together.all() or len(groups := list(equal_rows(together))) > _MOST_BRIDGES:
        return covariance
    bridged = covariance.copy()
    for group in groups:
        apart, links = np.flatnonzero(~together[group[0]]), np.setdiff1d(np.flatnonzero(together[group[0]]), group)
        if len(apart) and len(links) and together[group[0], group[0]]:
            bridged[np.ix_(apart, group)] = _bridge(covariance, apart, links, group, count)
    return (bridged + bridged.T) / 2


def _bridge(covariance: Array, left: Indices, links: Indices, right: Indices, count: float) -> Array:
    """Return the covariance of the left columns with the right ones, from that of each with the linking columns."""

    def block(first: Indices, second: Indices) -> Array:
        return covariance[np.ix_(first, second)]

    seen = np.concatenate([links, right])
    with_right = with_ridge(block(seen, seen), count)
    own_noise = 1 / np.diag(with_right.precision)[: len(links)] - with_right.ridge
    common, axes = np.linalg.eigh(block(links, links) - np.diag(own_noise))
    chance = 2 * np.sqrt(len(links) / count)
    through_factors = (axes * np.maximum(common, 0) / (common**2 + chance**2)) @ axes.T
    through_columns = with_ridge(block(links, links), count).precision
    # What the factors add to a plain regression is a partial correlation, which cannot exceed one.
    roots = []
    for side in (left, right):
        values, vectors = np.linalg.eigh(block(side, side) - block(side, links) @ through_columns @ block(links, side))
        roots.append(vectors * np.sqrt(np.maximum(values, _LEAST_NOISE)))
    extra = block(left, links) @ (through_factors - through_columns) @ block(links, right)
    first, partial, second = np.linalg.svd(np.linalg.solve(roots[1], np.linalg.solve(roots[0], extra).T).T, False)
    extra = roots[0] @ (first * np.minimum(partial, 1)) @ second @ roots[1].T
    return block(left, links) @ through_columns @ block(links, right) + extra


def with_ridge(covariance: Array, count: float) -> FullCovariance:
    """Return the covariance, as its inverse, with the ridge added that best predicts each column from the others."""
    values, vectors = np.linalg.eigh(covariance)
    values = np.abs(values)  # pairwise estimates have negative ones, of the size of their errors
    # A category's indicators predict each other exactly, which is of no use, as they go missing together.
    judged = np.where(values < _NULL, 1.0, values) if count > len(values) + 1 else values
    inverse, parts = 1 / (judged + _RIDGES), (vectors**2).T
    diagonal = inverse @ parts
    residual = (judged * inverse**2) @ parts / diagonal**2
    freedom = count - len(values) + _RIDGES * (inverse.sum(1, keepdims=True) - inverse**2 @ parts / diagonal)
    errors = np.where(freedom > 0.5, residual / np.maximum(freedom, 0.5) ** 2, 1e300).sum(1)
    # Of the ridges that are as good, a larger one is steadier. Past the sampling error, any shrinks the components.
    best = _RIDGES[::-1][np.argmin(errors[::-1]), 0]
    steady = min(_RIDGES[errors <= errors.min() * _AS_GOOD].max(), len(values) / count)
    ridge = float(min(_RIDGE_SHARE * max(best, steady), len(values) / count))
    return FullCovariance((vectors / (values + ridge)) @ vectors.T, ridge)


def _has_converged(model: FullCovariance, step: Array, mean_step: Array, missing: Array, count: float) -> bool:
    """Return whether the last step has hardly changed the regressions of the columns with gaps.

    ``missing`` is each column's share of gaps.
    """
    moved = model.precision @ step
    change = np.einsum("ij,ij->i", moved @ moved, model.precision)
    # Where another column decides what is missing, the mean creeps a long way in small steps.
    change = (change + 100 * (model.precision @ mean_step) ** 2) / np.diag(model.precision)
    # EM covers only a column's observed share of the way in a step.
    present = np.maximum(1 - missing, 0.01)
    chance = (len(missing) + 200) / (count * present) * missing**4  # going on would fit a rare column's noise
    return bool(missing @ np.maximum(change / present**2 - chance, 0) < _TOLERANCE * missing.sum())


def _steps(gaps: GapLayout) -> int:
    work = sum(len(numbers) ** 2 * numbers.size for numbers in gaps.batches)
    return int(np.clip(_WORK / max(work, 1), 1, _MOST_STEPS))


def representative_rows(absent: Mask, among: Indices, about: int) -> Indices:
    """Return about that many of the rows ``among``, with more where a column would be seldom observed."""
    if len(among) <= about:
        return among
    chosen = among[sample_positions(len(among), about)]
    for column in np.flatnonzero((~absent[chosen]).sum(0) < _LEAST_ROWS_OF_A_COLUMN):
        present = among[~absent[among, column]]
        chosen = np.union1d(chosen, present[sample_positions(len(present), _LEAST_ROWS_OF_A_COLUMN)])
    return chosen
