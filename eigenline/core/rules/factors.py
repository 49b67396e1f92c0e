"""Count the factors that are detectable once each column's own noise is divided out.

Standardizing gives every column a different noise level, and a dominant factor shrinks the rest. Fitting a factor
model and whitening by its uniquenesses undoes both, after which noise has a known largest eigenvalue.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from attrs import frozen

from eigenline.core import Array
from eigenline.core.rules.correlations import Correlations, falling_eigh, own_noise
from eigenline.core.threads import one_blas_thread

_FIRST, _LATER, _LENIENT = 2.0234, 0.9793, 0.0  # the Tracy-Widom law's upper 1%, 5% and 17% points
_LEAST_UNIQUENESS = 0.005
_MOST_COLUMNS_ONE_BY_ONE = 120
_MOST_ROUNDS = 4
_SETTLED, _ROUGH = 2e-3, 0.2  # the change in a uniqueness at which a fit ends
_OBVIOUS = 10.0  # a fit that leaves an eigenvalue this large lacks a factor, and may be rough
_SMALL, _LARGE = 60, 200  # the longer side of a table whose tests are fully eased, and not at all
_SPARE_VECTORS, _KRYLOV_STEPS = 12, 5


@frozen(eq=False)
class Leftover:
    """The whitened spectrum that is left after some factors. Noise has eigenvalues about 1."""

    largest: float
    excess: float  # the sum of the squared distances of its eigenvalues from 1
    uniqueness: Array
    vectors: Array  # of those factors, and last of the largest that is left


def freedom(columns: int, factors: int) -> int:
    """Return twice the degrees of freedom that a factor model leaves."""
    return (columns - factors) ** 2 - columns - factors


def noise_edge(rows: float, columns: int, factors: int, quantile: float) -> float:
    """Return how large noise can make the next whitened eigenvalue, at a ``quantile`` of the Tracy-Widom law.

    The fitted uniquenesses cost about one column.
    """
    left = columns - factors
    a, b = np.sqrt(max(rows - 0.5, 0.5)), np.sqrt(max(left - columns / left - 0.5, 0.5))
    return float(((a + b) ** 2 + quantile * (a + b) * (1 / a + 1 / b) ** (1 / 3)) / max(rows, 1))


def eased(table: Correlations, factors: int, strict: float) -> float:
    """Return the Tracy-Widom quantile that the next factor must beat.

    A small table's tests mostly miss, so they ease once it has shown a factor.

    The first factor always meets the 1% level, which keeps structure from being found in pure noise.
    """
    levels = [_LENIENT, strict] if factors else [_FIRST, max(strict, _FIRST)]
    return float(np.interp(max(table.rows, table.columns), [_SMALL, _LARGE], levels))


def leftovers(table: Correlations) -> list[Leftover]:
    """Return what is left after 0, 1, 2... factors, up to the first leftover that holds nothing detectable."""
    values, vectors = table.eigenvalues, table.eigen[1]
    first = Leftover(values[0], float(((values - 1) ** 2).sum()), np.ones(table.columns), vectors[:, :1])
    if not detects(table, 0, first.largest):
        return [first]
    if table.columns > _MOST_COLUMNS_ONE_BY_ONE:
        return _in_strides(table)
    with one_blas_thread():
        return _one_by_one(table, first)


def detects(table: Correlations, factors: int, largest: float, tails: float = 1.0) -> bool:
    """Return whether a further factor beats chance, if correlations vary ``tails`` times more than normal rows'."""
    if freedom(table.columns, factors) <= 0 or factors >= table.rows - 2:
        return False
    rows = (table.rows - 1 - factors) / tails
    return largest > noise_edge(rows, table.columns, factors, eased(table, factors, _LATER))


def _refit(uniqueness: Array, values: Array, vectors: Array, level: float = 1.0) -> Array:
    """Return the variance that these whitened factors leave in each column, if noise has eigenvalues near ``level``."""
    return np.maximum(1 - uniqueness * (vectors**2 @ np.maximum(values - level, 0)), _LEAST_UNIQUENESS)


def _one_by_one(table: Correlations, first: Leftover) -> list[Leftover]:
    """Return the leftovers of a table with few columns, fitting a factor model for each count in turn."""
    found, matrix = [first], table.between(np.arange(table.columns))
    fitted = first.uniqueness
    while detects(table, len(found) - 1, found[-1].largest):
        factors = len(found)
        for _ in range(60 if factors <= 30 else 6):
            uniqueness = fitted
            values, vectors = falling_eigh(matrix / np.sqrt(np.outer(uniqueness, uniqueness)))
            fitted = _refit(uniqueness, values[:factors], vectors[:, :factors])
            if np.abs(np.log(fitted / uniqueness)).max() < (_ROUGH if values[factors] > _OBVIOUS else _SETTLED):
                break
        excess = float(((values[factors:] - 1) ** 2).sum())
        found.append(Leftover(values[factors], excess, uniqueness, vectors[:, : factors + 1]))
    return found


def _in_strides(table: Correlations) -> list[Leftover]:
    """Return the leftovers of a table with many columns.

    One factor more then hardly changes the noise's pattern, so one fit serves all the counts.
    """
    uniqueness = own_noise(*table.eigen)
    uniqueness = np.maximum(uniqueness / uniqueness.max(), _LEAST_UNIQUENESS)
    before = 0
    for found in islice((_wide_fits if table.is_root else _tall_fits)(table, uniqueness), _MOST_ROUNDS):
        if len(found) == before:
            break
        before = len(found)
    return found


def _tall_fits(table: Correlations, uniqueness: Array) -> Iterator[list[Leftover]]:
    """Yield the leftovers of ever better fits, each from the leading eigenvectors alone."""
    vectors, tried = table.eigen[1], 2 * _SPARE_VECTORS
    while True:
        square = table.matrix / np.sqrt(uniqueness)
        square /= np.sqrt(uniqueness)[:, None]
        while True:
            values, vectors = _leading(square, vectors[:, :tried])
            rests, clear, level = _peel(table, values, square)
            if len(rests) < tried or len(values) == len(square):
                break
            tried = 2 * len(rests)
        yield [Leftover(*rest, uniqueness, vectors[:, : j + 1]) for j, rest in enumerate(rests)]
        uniqueness = _refit(uniqueness, values[:clear], vectors[:, :clear], level)


def _wide_fits(table: Correlations, uniqueness: Array) -> Iterator[list[Leftover]]:
    """Yield the leftovers of ever better fits of the noise of columns and rows, through the rows-by-rows matrix."""
    by_row, scaled = np.ones(len(table.matrix)), np.empty_like(table.matrix)
    while True:
        np.divide(table.matrix, np.sqrt(uniqueness), out=scaled)
        square = (scaled @ scaled.T) * np.outer(by_row, by_row)
        values, left = falling_eigh(square)
        rests, clear, _ = _peel(table, values, square)
        loadings = ((left[:, : len(rests)].T * by_row) @ scaled).T
        vectors = loadings / np.sqrt(np.maximum(values[: len(rests)], 1e-300))
        yield [Leftover(*rest, uniqueness, vectors[:, : j + 1]) for j, rest in enumerate(rests)]
        whole = by_row**2 @ np.square(scaled, out=scaled)
        uniqueness = uniqueness * np.maximum(whole - (loadings[:, :clear] ** 2).sum(1), _LEAST_UNIQUENESS * whole)
        taken = left[:, :clear] ** 2
        free = np.maximum(1 - taken.sum(1) - left[:, -1] ** 2, 1e-3)  # the last vector is that of the centring
        noise = np.maximum(np.diag(square) - taken @ values[:clear], 1e-9 * values[0]) / free
        by_row = by_row / np.sqrt(noise / noise.mean())


def _leading(square: Array, start: Array) -> tuple[Array, Array]:
    """Return the leading eigenvalues and eigenvectors, from the block Krylov space of a good guess at them."""
    if 2 * _KRYLOV_STEPS * start.shape[1] > len(square):
        return falling_eigh(square)
    basis = np.linalg.qr(start)[0]
    images = [square @ basis]
    for _ in range(_KRYLOV_STEPS - 1):
        block = images[-1]
        for _ in range(2):  # once is not enough for vectors that have converged
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
        basis = np.hstack([basis, block])
        images.append(square @ block)
    values, rotation = falling_eigh(basis.T @ np.hstack(images))
    return values, basis @ rotation


def _peel(table: Correlations, values: Array, square: Array) -> tuple[list[tuple[float, float]], int, float]:
    """Return each leftover's (largest eigenvalue, excess), the number of factors beyond doubt, and the noise level.

    ``values`` are the leading eigenvalues of ``square``. A doubtful factor would confirm itself if the noise were
    fitted around it.
    """
    rests, total, squares = [], float(np.trace(square)), float(np.vdot(square, square))
    for factors, value in enumerate(values):
        left = table.columns - factors
        level = max(total, 1e-6 * values[0]) / left
        rests.append((value / level, max(squares / level**2 - left, 0)))
        if not detects(table, factors, value / level):
            break
        total, squares = total - value, squares - value**2
    return rests, int((values[:factors] - level > 1.25 * (value - level)).sum()), level
