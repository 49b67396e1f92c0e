"""Estimating a covariance from standardized rows that hold zero in their gaps. Weights have a mean of one."""

import numpy as np

from eigenline.core import Array, Indices, Mask
from eigenline.core.conditional import FullCovariance, GapLayout, LowRankCovariance, equal_rows
from eigenline.core.sampling import sample_positions

_RIDGES = np.logspace(-7, 1, 25)[:, None]
_RIDGE_SHARE = 0.4  # the best ridge for predicting shrinks the correlations of a short table; this much does not
_TOLERANCE = 0.003  # what a step may still move the fills, as a share of their conditional variance
_MOST_STEPS = 30
_WORK = 5e9  # of all steps together, in cubes of a row's number of gaps
_MOST_ROWS_WITH_GAPS, _LEAST_ROWS_OF_A_COLUMN = 5000, 300
_MOST_FACTORS, _LOW_RANK_STEPS, _LEAST_NOISE = 64, 5, 1e-8
_LARGEST_SIDE, _MOST_LOW_RANK_ROWS, _MOST_ROWS_AS_VARIABLES = 1000, 4000, 200


def fit_full(rows: Array, absent: Mask, weights: Array) -> tuple[Array, FullCovariance]:
    """The mean and covariance by EM, with a ridge that generalized cross-validation sets at each step."""
    count, width = rows.shape
    effective_rows, mean = count**2 / (weights @ weights), np.zeros(width)
    gappy = absent.any(1)
    if not gappy.any():
        return mean, _with_ridge(_scatter(rows, weights) / count, effective_rows)
    covariance, together = _pairwise(rows, absent, weights)
    whole, whole_weights = rows[~gappy], weights[~gappy]
    whole_sums, whole_scatter = whole_weights @ whole, _scatter(whole, whole_weights)
    chosen = _rows_for_em(absent, np.flatnonzero(gappy))
    rows, gaps = rows[chosen], GapLayout.of(absent[chosen])
    weights = weights[chosen] * (weights[gappy].sum() / weights[chosen].sum())
    observed, missing = ~gaps.absent, weights @ gaps.absent
    model = _with_ridge(_bridged(covariance, together, effective_rows), effective_rows)
    for _ in range(_steps(gaps)):
        fills, unseen = model.condition((rows - mean) * observed, gaps, weights)
        filled = rows + fills + mean * gaps.absent
        mean = (whole_sums + weights @ filled) / count
        previous = covariance
        covariance = (whole_scatter + _scatter(filled, weights) + unseen) / count - np.outer(mean, mean)
        model = _with_ridge(_bridged(covariance, together, effective_rows), effective_rows)
        if _settled(model, covariance - previous, missing):
            break
    return mean, model


def fit_low_rank(rows: Array, absent: Mask, weights: Array) -> tuple[Array, LowRankCovariance]:
    """The mean, and a covariance of a few factors plus noise, for a table that is too wide for ``fit_full``."""
    chosen = sample_positions(len(rows), _LARGEST_SIDE if rows.shape[1] > _LARGEST_SIDE else _MOST_LOW_RANK_ROWS)
    rows, absent, weights = rows[chosen], absent[chosen], weights[chosen] / weights[chosen].mean()
    filled = rows
    if absent.any() and len(rows) <= _MOST_ROWS_AS_VARIABLES:
        filled = rows + _from_other_rows(rows, absent)
    elif absent.any():
        for _ in range(_LOW_RANK_STEPS):
            # A factor that is too weak to tell from noise would only repeat the last step's fills.
            mean, model = _factors(filled, weights, only_clear=True)
            filled = rows + model.means((rows - mean) * ~absent, absent) + mean * absent
    return _factors(filled, weights, only_clear=len(rows) > _MOST_ROWS_AS_VARIABLES)


def _from_other_rows(rows: Array, absent: Mask) -> Array:
    """Fills by EM on the transposed table, where a row is a variable and so cannot lean on its own last fills."""
    cases, gaps = np.ascontiguousarray(rows.T), GapLayout.of(np.ascontiguousarray(absent.T))
    (count, width), weights = cases.shape, np.ones(len(cases))
    covariance, together = _pairwise(cases, gaps.absent, weights)
    centring, previous = np.eye(width) - 1 / width, np.zeros((width, width))
    for _ in range(_steps(gaps)):
        covariance = centring @ _bridged(covariance, together, count) @ centring
        model = _with_ridge(covariance + 10, count)  # a large variance in common leaves each column's mean free
        fills, unseen = model.condition(cases, gaps, weights)
        if _settled(model, covariance - previous, gaps.absent.sum(0)):
            break
        previous, covariance = covariance, (_scatter(cases + fills, weights) + unseen) / count
    return fills.T


def _factors(rows: Array, weights: Array, only_clear: bool) -> tuple[Array, LowRankCovariance]:
    """Probabilistic PCA of complete rows, through the smaller of their two square matrices."""
    count, width = rows.shape
    mean = weights @ rows / count
    root = (rows - mean) * np.sqrt(weights / count)[:, None]
    values, vectors = np.linalg.eigh(root @ root.T if count < width else root.T @ root)
    values, vectors = values[::-1][: max(count - 1, 1)], vectors[:, ::-1]
    rank = min(_MOST_FACTORS, len(values) * 3 // 4)
    if only_clear:
        edge = np.median(values) * (1 + np.sqrt(len(values) / max(count, width))) ** 2
        rank = min(rank, int(np.count_nonzero(values > 1.5 * edge)))
    vectors = vectors[:, :rank]
    loadings = root.T @ vectors if count < width else vectors * np.sqrt(np.abs(values[:rank]))
    noise = values[rank:].mean() * min(count / width, 1)
    return mean, LowRankCovariance(loadings, max(float(noise), _LEAST_NOISE))


def _scatter(rows: Array, weights: Array) -> Array:
    root = rows if (weights == 1).all() else rows * np.sqrt(weights)[:, None]
    return root.T @ root


def _pairwise(rows: Array, absent: Mask, weights: Array) -> tuple[Array, Mask]:
    """A start for EM from the rows that each two columns share, and which columns share any."""
    observed = (~absent).astype(np.float64)
    shared, squares = _scatter(observed, weights), (rows**2).T @ (observed * weights[:, None])
    own = np.maximum(np.diag(shared), 1e-300)
    # Each column's variance over the shared rows is brought to its variance over all of its rows.
    stretch = np.sqrt(np.diag(squares) / own)[:, None] / np.sqrt(np.where(squares > 0, squares, np.inf))
    # EM hardly moves a column that is seldom there, so its chance correlations are damped from the start.
    doubt = len(own) * (1 - shared / np.maximum.outer(own, own)) ** 4
    return _scatter(rows, weights) * stretch * stretch.T * shared / (shared + doubt), shared > 0


def _bridged(covariance: Array, together: Mask, count: float) -> Array:
    """Columns that were never observed together are related through the others only, in place.

    The data say nothing of such a pair, and any other value would make a component out of the gaps.
    """
    if not together.all():
        for group in equal_rows(together):
            apart, links = np.flatnonzero(~together[group[0]]), np.setdiff1d(np.flatnonzero(together[group[0]]), group)
            if len(apart):
                inverse = _with_ridge(covariance[np.ix_(links, links)], count).precision
                block = covariance[np.ix_(apart, links)] @ inverse @ covariance[np.ix_(links, group)]
                covariance[np.ix_(apart, group)], covariance[np.ix_(group, apart)] = block, block.T
    return covariance


def _with_ridge(covariance: Array, count: float) -> FullCovariance:
    """Add the ridge with which each column is best predicted from the others."""
    values, vectors = np.linalg.eigh(covariance)
    values = np.abs(values)  # pairwise estimates have negative ones, of the size of their errors
    # A category's indicators predict each other exactly, which is of no use, as they go missing together.
    judged = np.where(values < 1e-12, 1.0, values) if count > len(values) + 1 else values
    inverse, parts = 1 / (judged + _RIDGES), (vectors**2).T
    diagonal = inverse @ parts
    residual = (judged * inverse**2) @ parts / diagonal**2
    freedom = count - len(values) + _RIDGES * (inverse.sum(1, keepdims=True) - inverse**2 @ parts / diagonal)
    errors = np.where(freedom > 0.5, residual / np.maximum(freedom, 0.5) ** 2, 1e300).sum(1)
    ridge = _RIDGE_SHARE * float(_RIDGES[::-1][np.argmin(errors[::-1]), 0])
    return FullCovariance((vectors / (values + ridge)) @ vectors.T, ridge)


def _settled(model: FullCovariance, step: Array, missing: Array) -> bool:
    """Whether the last step of the covariance has hardly changed the regressions of the columns with gaps."""
    moved = model.precision @ step
    change = np.einsum("ij,ij->i", moved @ moved, model.precision) / np.diag(model.precision)
    return bool(missing @ change < _TOLERANCE * missing.sum())


def _steps(gaps: GapLayout) -> int:
    work = sum(len(columns) ** 3 * len(members) for members, columns in gaps.batches)
    return int(np.clip(_WORK / max(work, 1), 1, _MOST_STEPS))


def _rows_for_em(absent: Mask, gappy: Indices) -> Indices:
    """A sample of the rows with gaps, in which no column is rarer than it has to be."""
    if len(gappy) <= _MOST_ROWS_WITH_GAPS:
        return gappy
    chosen = gappy[sample_positions(len(gappy), _MOST_ROWS_WITH_GAPS)]
    for column in np.flatnonzero((~absent[chosen]).sum(0) < _LEAST_ROWS_OF_A_COLUMN):
        present = gappy[~absent[gappy, column]]
        chosen = np.union1d(chosen, present[sample_positions(len(present), _LEAST_ROWS_OF_A_COLUMN)])
    return chosen
