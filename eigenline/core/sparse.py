"""PCA of a sparse table, which is centred inside each product and so never made dense."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from eigenline.core import EPSILON, Array
from eigenline.core.moments import Mean, Moments, Rows
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import LARGEST_EXACT_SIDE, Spectrum, decompose

Sparse = Any  # a scipy.sparse.csr_array of float64, with each cell stored once
QUICK_SIDE = 1000  # up to here the whole spectrum costs no more than a few components


class SparseRows(Rows):
    """The digest of a sparse table: its one part is the table. A stored NaN counts as its column's mean."""

    @property
    def count(self) -> int:
        """Return the number of rows of the sparse table."""
        return int(self.parts[0].shape[0])

    @cached_property
    def _shifted(self) -> tuple[Sparse, Array, Array]:
        """Return the table less an origin, that origin, and each column's count of observed cells.

        Centring after a product is exact enough unless a column is mostly filled, and then it can be shifted first.
        """
        table: Sparse = self.parts[0]
        absent, width = np.isnan(table.data), table.shape[1]
        observed = self.count - np.bincount(table.indices[absent], minlength=width).astype(np.float64)
        mean = np.bincount(table.indices, np.where(absent, 0, table.data), width) / np.maximum(observed, 1)
        table = filled(table, mean)
        origin = np.zeros(width)
        if len(full := np.flatnonzero(np.bincount(table.indices, minlength=width) > self.count / 2)):
            origin[full] = mean[full]
            table = table - sparse.csr_array(np.ones((self.count, 1))) @ sparse.csr_array(origin[None])
        return table, origin, observed

    @cached_property
    def _columns(self) -> tuple[Mean, Array, Array]:
        table, origin, observed = self._shifted
        sums, squares = (np.bincount(table.indices, table.data**power, len(origin)) for power in (1, 2))
        variance = np.maximum(squares - sums**2 / self.count, 0) / max(self.count - 1, 1)
        return Mean(origin, sums / self.count), observed, variance

    @cached_property
    def moments(self) -> Moments:
        """Return the table's moments, with a dense scatter matrix."""
        table, offset = self._shifted[0], self.mean.offset
        return Moments(self.count, self.mean, (table.T @ table).toarray() - self.count * np.outer(offset, offset))

    def scaled(self, scaling: Scaling) -> tuple[Sparse, Array]:
        """Return the scaled sparse table, and the centre to subtract from each row to get what PCA decomposes."""
        factor = np.where(scaling.deviation > 0, 1 / scaling.scale, 0)
        return self._shifted[0] @ sparse.diags_array(factor), self.mean.offset * factor


def filled(table: Sparse, mean: Array) -> Sparse:
    """Return the table with each stored NaN replaced by its column's ``mean``."""
    if not (absent := np.isnan(table.data)).any():
        return table
    return sparse.csr_array(
        (np.where(absent, mean[table.indices], table.data), table.indices, table.indptr), table.shape
    )


def project(table: Sparse, scaling: Scaling, weights: Array) -> Array:
    """Return the scaled rows of a sparse table times ``weights``, as `Scaling.project` does for a dense one."""
    per_unit = weights / scaling.scale[:, None]
    return np.asarray(filled(table, scaling.mean.value) @ per_unit - scaling.mean.value @ per_unit)


def decompose_sparse(
    rows: SparseRows, scaling: Scaling, most: int, whole: bool = False, tolerance: float = 1e-8
) -> Spectrum:
    """Return a spectrum with loadings for ``most`` components or more, as far as the rank allows.

    It has every eigenvalue if that is quick, or if it is possible and ``whole`` asks for it.
    """
    count, width = rows.count, len(scaling.scale)
    exact = LARGEST_EXACT_SIDE if whole else max(QUICK_SIDE, 3 * most)
    if width <= exact and width <= max(count, QUICK_SIDE):
        return decompose(rows.moments, scaling)
    table, centre = rows.scaled(scaling)
    total = float((scaling.spread**2).sum())
    if count <= exact:
        along = table @ centre
        squares, left = np.linalg.eigh((table @ table.T).toarray() - along - along[:, None] + centre @ centre)
        squares, left, solver = squares[:0:-1], left[:, ::-1][:, :most], "gram"
        vectors = table.T @ left - np.outer(centre, left.sum(0))
    else:
        (squares, vectors), solver = leading(table, centre, most if total else 0, tolerance), "randomized"
    squares = np.where(squares > squares.max(initial=0) * count * EPSILON, squares, 0)
    vectors = vectors[:, : np.count_nonzero(squares)]
    return Spectrum(squares / (count - 1), vectors / np.linalg.norm(vectors, axis=0), total, count, solver)


def leading(table: Sparse, centre: Array, most: int, tolerance: float) -> tuple[Array, Array]:
    """Return the ``most`` largest squared singular values of ``table - centre``, and their right vectors (Lanczos)."""
    width, transposed = table.shape[1], table.T
    if not most:
        return np.zeros(1), np.zeros((width, 0))

    def scatter_times(vector: Array) -> Array:
        scores = table @ vector - centre @ vector
        return np.asarray(transposed @ scores - centre * scores.sum())

    start = scatter_times(np.random.default_rng(0).standard_normal(width))
    scatter = LinearOperator((width, width), scatter_times, dtype=np.float64)
    values, vectors = eigsh(scatter, most, v0=start, ncv=min(2 * most + 20, width), tol=tolerance)
    return values[::-1], vectors[:, ::-1]
