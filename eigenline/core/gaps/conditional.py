"""The distribution of a row's gaps given its other cells, under two normal models.

Rows are standardized and hold zero in their gaps. The conditional means come back in an array of their shape, with
zero in the observed cells. The conditional covariances are summed over the rows, and only if weights are given.
"""

from collections.abc import Iterator

import numpy as np
from attrs import frozen

from eigenline.core import Array, Indices, Mask

_BATCH_CELLS = 2**17
_PADDING_CELLS = 2**13  # about what the calls for one more batch cost
_FEW_GAPS = 4
_MOST_GAPS_SIDE_BY_SIDE = 40
_LEAST_ROWS_OF_A_PATTERN = 16


@frozen(eq=False)
class GapLayout:
    """Rows sorted by their gaps, as pairs of row numbers and missing columns."""

    absent: Mask
    shared: list[tuple[Indices, Indices]]  # rows with the very same gaps
    batches: list[tuple[Indices, Indices]]  # the columns are gaps by rows, padded with the one past the last

    @classmethod
    def of(cls, absent: Mask) -> "GapLayout":
        gap_rows, gap_columns = np.divmod(np.flatnonzero(absent), absent.shape[1])
        counts, shared, batches = np.bincount(gap_rows, minlength=len(absent)), [], []
        firsts = np.cumsum(counts) - counts
        many = np.flatnonzero(counts > _FEW_GAPS)
        if len(many) >= _LEAST_ROWS_OF_A_PATTERN:
            for members in equal_rows(absent[many], _LEAST_ROWS_OF_A_PATTERN):
                shared.append((many[members], np.flatnonzero(absent[many[members[0]]])))
                counts[many[members]] = 0
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        while len(order):
            size = counts[order[0]]
            padding = np.cumsum(size**2 - counts[order[: max(_BATCH_CELLS // size**2, 1)]] ** 2)
            length = np.searchsorted(padding, _PADDING_CELLS)
            members, order = order[:length], order[length:]
            nth = np.arange(size)[:, None]
            columns = gap_columns.take(firsts[members] + nth, mode="clip")
            batches.append((members, np.where(nth < counts[members], columns, absent.shape[1])))
        return cls(absent, shared, batches)


@frozen(eq=False)
class FullCovariance:
    """Any covariance, given by its inverse, which includes a ridge on the diagonal."""

    precision: Array
    ridge: float

    def condition(self, rows: Array, gaps: GapLayout, weights: Array | None = None) -> tuple[Array, Array]:
        width = len(self.precision) + 1
        precision, total = np.zeros((2, width, width))
        precision[:-1, :-1] = self.precision
        pull, means = rows @ -precision[:-1], np.zeros((len(rows), width))
        for members, columns in gaps.shared:
            square, cells = np.ix_(columns, columns), np.ix_(members, columns)
            covariance = np.linalg.inv(precision[square])
            means[cells] = pull[cells] @ covariance
            if weights is not None:
                total[square] += covariance * weights[members].sum()
        for members, columns in gaps.batches:
            pairs, places = columns[:, None] * width + columns, members * width + columns
            blocks = precision.take(pairs)
            blocks.reshape(-1, len(members))[:: len(columns) + 1] += columns == width - 1
            covariances = _inverses(blocks)
            means.put(places, np.einsum("abn,bn->an", covariances, pull.take(places)))
            if weights is not None:
                covariances *= weights[members]
                total += np.bincount(pairs.ravel(), covariances.ravel(), total.size).reshape(total.shape)
        total = total[:-1, :-1]
        if weights is not None:
            # The ridge steadies the regressions but is no variance of the table's: dependent columns stay so.
            total -= np.diag(self.ridge * (weights @ gaps.absent))
        return means[:, :-1], total

    def variances(self, absent: Mask, weights: Array) -> Array:
        """For each row, that of a weighted sum of its cells, given the observed ones."""
        pulled_by_weights = np.tile(-np.linalg.solve(self.precision, weights), (len(absent), 1))
        return self.condition(pulled_by_weights, GapLayout.of(absent))[0] @ weights


@frozen(eq=False)
class LowRankCovariance:
    """The covariance ``loadings @ loadings.T + noise * I``, which is never formed."""

    loadings: Array
    noise: float

    def means(self, rows: Array, absent: Mask) -> Array:
        scores = rows @ self.loadings
        for row, _, _, information in self._rows_with_gaps(absent):
            scores[row] = np.linalg.solve(information, scores[row])
        return (scores @ self.loadings.T) * absent

    def covariance(self, absent: Mask, weights: Array) -> Array:
        total = np.diag(weights @ absent)
        for row, columns, missing, information in self._rows_with_gaps(absent):
            total[np.ix_(columns, columns)] += weights[row] * missing @ np.linalg.solve(information, missing.T)
        return self.noise * total

    def variances(self, absent: Mask, weights: Array) -> Array:
        """For each row, that of a weighted sum of its cells, given the observed ones."""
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


def equal_rows(marks: Mask, least: int = 1) -> Iterator[Indices]:
    """The row numbers of each pattern that occurs at least so often."""
    packed = np.ascontiguousarray(np.packbits(marks, axis=1))
    _, pattern, sizes = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True, return_counts=True)
    return (np.flatnonzero(pattern == common) for common in np.flatnonzero(sizes >= least))


def _inverses(matrices: Array) -> Array:
    """Invert positive definite matrices that are stacked along the last axis."""
    size, _, count = matrices.shape
    if size > _MOST_GAPS_SIDE_BY_SIDE or count * size < 200:
        return np.asarray(np.linalg.inv(matrices.T).T, np.float64)
    # LAPACK spends most of its time on entering and leaving a small matrix, so factor all of them at once.
    root = np.zeros_like(matrices)  # the inverse of the Cholesky factor
    for row in range(size):
        known = root[:row, :row]
        factor = np.einsum("abn,bn->an", known, matrices[row, :row])
        root[row, row] = pivot = (matrices[row, row] - np.einsum("an,an->n", factor, factor)) ** -0.5
        np.einsum("an,abn->bn", factor * -pivot, known, out=root[row, :row])
    for row in range(size):
        np.einsum("an,abn->bn", root[row:, row], root[row:, : row + 1], out=matrices[row, : row + 1])
        matrices[:row, row] = matrices[row, :row]
    return matrices
