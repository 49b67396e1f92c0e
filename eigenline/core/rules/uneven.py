"""Rows that differ in noise. Left alone, each of the noisiest makes a component of its own."""

import numpy as np

from eigenline.core import Array, Mask
from eigenline.core.rules.correlations import Correlations, own_noise
from eigenline.core.rules.factors import Leftover
from eigenline.core.threads import in_parallel

_JUNK = 5.0  # times the median row's squared length
_CELLS = 2**17  # at a time, so that they stay in the processor's cache
_MOST_ROWS_PER_COLUMN, _LEAST_COLUMNS = 8, 30


def wild_rows(table: Correlations) -> Mask:
    """Return a mask of the sampled rows that are far out in most columns. It marks none if over a tenth are."""
    squares = np.square(table.sample, dtype=np.float32)
    # Leaving out a row's largest tenth spares an honest row that has a rare value in a few columns.
    usual = table.columns - table.columns // 10
    squares.partition(usual - 1, axis=1)
    lengths = squares[:, :usual].sum(1)
    # With few columns, or one dominant factor, honest rows are as uneven as a chi-square with few degrees.
    degrees = table.columns**2 / float(table.eigenvalues @ table.eigenvalues)
    wild = lengths > np.median(lengths) * max(_JUNK, 1 + 50 / degrees)
    return np.asarray(wild & (wild.mean() <= 0.1) & (len(wild) >= 20))


def evened(table: Correlations) -> Correlations:
    """Return the correlations with each row divided by its own noise, which keeps the rank of the signal.

    With the columns' uniquenesses this is biwhitening (Landa, Zhang and Kluger 2022). A row's noise is its
    leave-one-out Mahalanobis distance, as in Tyler's estimator. It takes many columns to measure, and matters only
    while the rows are few.
    """
    if table.columns < _LEAST_COLUMNS or table.rows > _MOST_ROWS_PER_COLUMN * table.columns:
        return table
    values, vectors = table.eigen
    rows = table.sample
    left = rows @ vectors / np.sqrt(values * (max(len(rows), table.rows) - 1))
    noise = own_noise(values, left, 1 / len(rows))
    noise = np.maximum(noise / np.median(noise), 0.01)
    real = 1 - _chance(rows) / max(np.log(noise).var(), 1e-300)
    if real < 0.5:
        return table
    weights = noise**-real
    root = rows - weights @ rows / weights.sum()
    root *= np.sqrt(weights)[:, None]
    root /= np.maximum(np.sqrt(np.einsum("ij,ij->j", root, root)), 1e-300)
    matrix = root if table.is_root else root.T @ root
    return Correlations(matrix, table.is_root, table.rows, lambda: root * np.sqrt(len(root) - 1))


def _chance(rows: Array) -> float:
    """Return the variance of the log of the rows' estimated noise, were all rows equally noisy."""
    squares = np.square(rows, dtype=np.float32)
    spread = max(float(np.vdot(squares, squares)) / rows.size - 1, 2)
    return spread / rows.shape[1] * (1 + min(rows.shape) / max(rows.shape))


def kurtosis(rows: Array, left: Leftover) -> float:
    """Return how many times more the correlations behind a leftover's largest eigenvalue vary than with normal rows."""
    whitened = (left.vectors / np.sqrt(left.uniqueness)[:, None]).astype(np.float32)
    pattern = (left.vectors[:, :-1].T * left.vectors[:, -1]).astype(np.float32)

    def sums_of(part: Array) -> Array:
        """Return the sum of each column's squares, and last that of the products of two columns' squares."""
        part = part.astype(np.float32)
        squares = np.square(part * whitened[:, -1] - part @ whitened[:, :-1] @ pattern)
        by_row = squares.sum(1) ** 2 - np.einsum("ij,ij->i", squares, squares)
        return np.append(squares.sum(0), by_row.sum(dtype=float))

    sums = np.sum(list(in_parallel(sums_of, np.array_split(rows, 1 + rows.size // _CELLS))), 0) / len(rows)
    means, found, fourth = sums[:-1], sums[-1], left.vectors[:, -1] ** 4
    normal = means.sum() ** 2 - means @ means + 2 * (left.largest - 1) ** 2 * (fourth.sum() ** 2 - fourth @ fourth)
    return float(found / max(normal, 1e-300))
