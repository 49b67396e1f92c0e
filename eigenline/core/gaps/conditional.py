"""The distribution of a row's gaps given its other cells, under two normal models.

Rows are standardized and hold zero in their gaps. The conditional means come back as one number for each gap, row
after row. The conditional covariances are summed over the rows, and only if weights are given.
"""

from collections.abc import Iterator

import numpy as np
from attrs import frozen

from eigenline.core import Array, Indices, Mask

_BATCH_CELLS, _GATHERED_CELLS = 2**17, 2**18
_PADDING_CELLS = 2**13  # about what the calls for one more batch cost
_FEW_GAPS = 4
_MOST_GAPS_SIDE_BY_SIDE = 40
_LEAST_ROWS_OF_A_PATTERN = 16


@frozen(eq=False)
class GapLayout:
    """A table's gaps, numbered row after row, and grouped so that many rows can be solved at once."""

    absent: Mask
    places: Indices  # of each gap, among the cells counted row after row
    rows: Indices
    columns: Indices
    shared: list[Indices]  # gap numbers (gaps by rows) of rows that miss the very same columns
    batches: list[Indices]  # those of the other rows, padded with the number past the last

    @classmethod
    def of(cls, absent: Mask) -> "GapLayout":
        """Return the layout of the cells that are marked ``absent``."""
        places = np.flatnonzero(absent)
        rows = places // absent.shape[1]
        columns = places - rows * absent.shape[1]
        counts, shared, batches = np.bincount(rows, minlength=len(absent)), [], []
        firsts = np.cumsum(counts) - counts
        many = np.flatnonzero(counts > _FEW_GAPS)
        if len(many) >= _LEAST_ROWS_OF_A_PATTERN:
            for members in equal_rows(absent[many], _LEAST_ROWS_OF_A_PATTERN):
                shared.append(firsts[many[members]] + np.arange(counts[many[members[0]]])[:, None])
                counts[many[members]] = 0
        observed = (absent.shape[1] - counts).astype(np.min_scalar_type(absent.shape[1]))  # short numbers sort faster
        order = np.argsort(observed, kind="stable")[: np.count_nonzero(counts)]
        while len(order):
            size = counts[order[0]]
            padding = np.cumsum(size**2 - counts[order[: max(_BATCH_CELLS // size**2, 1)]] ** 2)
            length = np.searchsorted(padding, _PADDING_CELLS)
            members, order = order[:length], order[length:]
            nth = np.arange(size)[:, None]
            batches.append(np.where(nth < counts[members], firsts[members] + nth, len(rows)))
        return cls(absent, places, rows, columns, shared, batches)

    def as_table(self, of_gaps: Array) -> Array:
        """Return an array of the table's shape with these numbers in its gaps, and zero elsewhere."""
        table = np.zeros(self.absent.shape)
        table.put(self.places, of_gaps)
        return table


@frozen(eq=False)
class FullCovariance:
    """Any covariance, given by its inverse, which includes a ridge on the diagonal."""

    precision: Array
    ridge: float

    def condition(self, rows: Array, gaps: GapLayout, weights: Array | None = None) -> tuple[Array, Array]:
        """Return each gap's conditional mean, and the weighted sum of the rows' conditional covariances."""
        width = len(self.precision) + 1  # the padding has a column of its own, which is unrelated to the others
        precision, total = np.zeros((2, width, width))
        precision[:-1, :-1] = self.precision
        pulling, all_columns = -precision[:, :-1], np.append(gaps.columns, width - 1)
        means = np.empty(len(all_columns))
        for numbers in gaps.shared:
            columns = all_columns[numbers[:, 0]]
            square = np.ix_(columns, columns)
            covariance = np.linalg.inv(precision[square])
            means[numbers] = covariance @ (pulling[columns] @ rows[gaps.rows[numbers[0]]].T)
            if weights is not None:
                total[square] += covariance * weights[gaps.rows[numbers[0]]].sum()
        for numbers in gaps.batches:
            columns = all_columns[numbers]
            pairs = columns[:, None] * width + columns
            blocks = precision.take(pairs)
            blocks.reshape(-1, numbers.shape[1])[:: len(columns) + 1] += columns == width - 1
            root = _inverse_roots(blocks)
            pulls = _picked_products(pulling, columns, rows, gaps.rows[numbers[0]])
            means[numbers] = np.einsum("abn,an->bn", root, np.einsum("abn,bn->an", root, pulls))
            if weights is not None:
                covariances = _squared(root * np.sqrt(weights[gaps.rows[numbers[0]]]))
                total += np.bincount(pairs.ravel(), covariances.ravel(), total.size).reshape(total.shape)
        total = total[:-1, :-1]
        if weights is not None:
            # The ridge steadies the regressions but is no variance of the table's: dependent columns stay so.
            total -= np.diag(self.ridge * np.bincount(gaps.columns, weights[gaps.rows], len(total)))
        return means[:-1], total

    def variances(self, absent: Mask, weights: Array) -> Array:
        """Return for each row the variance of a weighted sum of its cells, given the observed ones."""
        pulled_by_weights = np.tile(-np.linalg.solve(self.precision, weights), (len(absent), 1))
        gaps = GapLayout.of(absent)
        return gaps.as_table(self.condition(pulled_by_weights, gaps)[0]) @ weights


@frozen(eq=False)
class LowRankCovariance:
    """The covariance ``loadings @ loadings.T + noise * I``, which is never formed."""

    loadings: Array
    noise: float

    def means(self, rows: Array, absent: Mask) -> Array:
        """Return the conditional means in an array of the rows' shape, with zero in the observed cells."""
        scores = rows @ self.loadings
        for row, _, _, information in self._rows_with_gaps(absent):
            scores[row] = np.linalg.solve(information, scores[row])
        return (scores @ self.loadings.T) * absent

    def covariance(self, absent: Mask, weights: Array) -> Array:
        """Return the weighted sum of the rows' conditional covariances."""
        total = np.diag(weights @ absent)
        for row, columns, missing, information in self._rows_with_gaps(absent):
            total[np.ix_(columns, columns)] += weights[row] * missing @ np.linalg.solve(information, missing.T)
        return self.noise * total

    def variances(self, absent: Mask, weights: Array) -> Array:
        """Return for each row the variance of a weighted sum of its cells, given the observed ones."""
        found = absent @ weights**2
        for row, columns, missing, information in self._rows_with_gaps(absent):
            through_factors = weights[columns] @ missing
            found[row] += through_factors @ np.linalg.solve(information, through_factors)
        return self.noise * found

    def _rows_with_gaps(self, absent: Mask) -> Iterator[tuple[int, Indices, Array, Array]]:
        whole = self.loadings.T @ self.loadings + self.noise * np.eye(self.loadings.shape[1])
        for row in np.flatnonzero(absent.any(1)).tolist():
            columns = np.flatnonzero(absent[row])
            missing = self.loadings[columns]
            yield row, columns, missing, whole - missing.T @ missing


def equal_rows(mask: Mask, least: int = 1) -> Iterator[Indices]:
    """Yield the row numbers of each pattern that occurs at least so often."""
    packed = np.ascontiguousarray(np.packbits(mask, axis=1))
    _, pattern, sizes = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True, return_counts=True)
    return (np.flatnonzero(pattern == common) for common in np.flatnonzero(sizes >= least))


def _picked_products(matrix: Array, picked: Indices, rows: Array, members: Indices) -> Array:
    """Return ``matrix[picked[a, n]] @ rows[members[n]]`` for each a and n, and none of the other products."""
    products = np.empty(picked.shape)
    step = max(_GATHERED_CELLS // (len(picked) * rows.shape[1]), 1)
    for start in range(0, len(members), step):
        run = slice(start, start + step)
        np.vecdot(matrix.take(picked[:, run], 0), rows.take(members[run], 0), out=products[:, run])
    return products


def _inverse_roots(matrices: Array) -> Array:
    """Return the inverse of each Cholesky factor, for positive definite matrices stacked along the last axis."""
    size, _, count = matrices.shape
    if size > _MOST_GAPS_SIDE_BY_SIDE or count * size < 200:
        return np.linalg.inv(np.linalg.cholesky(matrices.T)).transpose(1, 2, 0)
    # LAPACK spends most of its time on entering and leaving a small matrix, so factor all of them at once.
    root = np.zeros_like(matrices)
    for row in range(size):
        known = root[:row, :row]
        factor = np.einsum("abn,bn->an", known, matrices[row, :row])
        root[row, row] = pivot = (matrices[row, row] - np.einsum("an,an->n", factor, factor)) ** -0.5
        np.einsum("an,abn->bn", factor * -pivot, known, out=root[row, :row])
    return root


def _squared(roots: Array) -> Array:
    """Return RᵀR for each lower triangular R of a stack along the last axis. ``roots`` is overwritten."""
    for row in range(len(roots)):
        products = np.einsum("an,abn->bn", roots[row:, row], roots[row:, : row + 1])
        roots[row, : row + 1], roots[:row, row] = products, products[:row]
    return roots
