"""What is kept of a block of rows, and how two such digests merge exactly.

A tall block becomes its `Moments`. A wide one stays `Rows`, which are smaller than their own scatter matrix.
A missing cell (NaN) counts as the mean of its column over whatever has been merged, which is only known at the
end; two more matrices let the scatter follow that mean as it moves.
"""

from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np
from attrs import evolve, frozen

from eigenline.core import Array, Indices
from eigenline.core.threads import chunks, in_parallel, shares

MOST_COLUMNS_FOR_MOMENTS = 4000
_NO_WEIGHT = 1e-100  # the divisor for a column with no observed cell


@frozen(eq=False)
class Mean:
    """Column means in two terms. One float64 near 1e9 has only seven decimals, and blocks would disagree."""

    origin: Array
    offset: Array

    @property
    def value(self) -> Array:
        """Return the means as one array, rounded to float64."""
        return self.origin + self.offset

    def minus(self, other: "Mean") -> Array:
        """Return these means less the other's, term by term so that a large origin costs no precision."""
        return (self.origin - other.origin) + (self.offset - other.offset)

    def select(self, columns: Indices) -> "Mean":
        """Return the means of the given columns."""
        return Mean(self.origin[columns], self.offset[columns])

    def deviations(self, values: Array) -> Array:
        """Return the rows less the means, with missing cells at zero."""
        centred = values - self.origin
        centred -= self.offset
        if np.isnan(centred.sum()):
            centred[np.isnan(centred)] = 0
        return centred


@frozen(eq=False)
class Gaps:
    """The two matrices that let a scatter with missing cells move to another mean.

    With Z the centred rows (zero where missing) and O the 0/1 matrix of observed cells, `cross` is ZᵀO and `together`
    is OᵀO.
    """

    cross: Array
    together: Array


@frozen(eq=False)
class Moments:
    """The count, mean and centred scatter matrix of some rows."""

    count: int
    mean: Mean
    scatter: Array
    gaps: Gaps | None = None

    @property
    def observed(self) -> Array:
        """Return the number of cells that are not missing in each column."""
        return np.diag(self.gaps.together) if self.gaps else np.full(len(self.scatter), float(self.count))

    @property
    def variance(self) -> Array:
        """Return each column's variance, with the divisor n-1."""
        return np.maximum(np.diag(self.scatter), 0) / max(self.count - 1, 1)

    def select(self, columns: Indices) -> "Moments":
        """Return the moments of the given columns."""
        square = np.ix_(columns, columns)
        gaps = Gaps(self.gaps.cross[square], self.gaps.together[square]) if self.gaps else None
        return Moments(self.count, self.mean.select(columns), self.scatter[square], gaps)

    def counting_as(self, rows: int) -> "Moments":
        """Return the moments with the rows' weights rescaled to add up to ``rows``."""
        if (factor := rows / self.count) == 1:
            return evolve(self, count=rows)
        gaps = Gaps(self.gaps.cross * factor, self.gaps.together * factor) if self.gaps else None
        return Moments(rows, self.mean, self.scatter * factor, gaps)

    def scatter_about(self, mean: Mean) -> Array:
        """Return the scatter matrix around another mean, which also fills the missing cells."""
        move = self.mean.minus(mean)
        if self.gaps is None:
            return self.scatter + self.count * np.outer(move, move)
        mixed = self.gaps.cross * move
        return self.scatter + mixed + mixed.T + self.gaps.together * np.outer(move, move)

    def gaps_about(self, mean: Mean) -> Gaps:
        """Return the `Gaps` matrices around another mean, even if no cell is missing."""
        gaps = self.gaps or Gaps(np.zeros_like(self.scatter), np.full_like(self.scatter, self.count))
        return Gaps(gaps.cross + self.mean.minus(mean)[:, None] * gaps.together, gaps.together)


@frozen(eq=False)
class Rows:
    """The rows themselves, for a table with more columns than rows or than a scatter matrix should have."""

    parts: tuple[Array, ...]

    @property
    def count(self) -> int:
        """Return the number of rows in all the parts."""
        return sum(map(len, self.parts))

    @cached_property
    def values(self) -> Array:
        """Return the parts stacked into one array (rows by columns)."""
        return self.parts[0] if len(self.parts) == 1 else np.concatenate(self.parts)

    @cached_property
    def _columns(self) -> tuple[Mean, Array, Array]:
        """Return each column's mean, count of observed cells and variance, from one pass over the rows."""
        origin = _origin(self.values)
        sums, squares, missing = np.zeros((3, len(origin)))
        for rows in chunks(*self.values.shape):
            shifted = self.values[rows] - origin
            if np.isnan(shifted.sum()):
                absent = np.isnan(shifted)
                shifted[absent] = 0
                missing += absent.sum(0)
            sums += shifted.sum(0)
            squares += np.einsum("ij,ij->j", shifted, shifted)
        observed = self.count - missing
        offset = sums / np.maximum(observed, 1)
        return Mean(origin, offset), observed, np.maximum(squares - sums * offset, 0) / max(self.count - 1, 1)

    @property
    def mean(self) -> Mean:
        """Return each column's mean over its observed cells."""
        return self._columns[0]

    @property
    def observed(self) -> Array:
        """Return the number of cells that are not missing in each column."""
        return self._columns[1]

    @property
    def variance(self) -> Array:
        """Return each column's variance, with the divisor n-1 and missing cells at the mean."""
        return self._columns[2]

    def select(self, columns: Indices) -> "Rows":
        """Return the same rows with only the given columns."""
        keeps_all = np.array_equal(columns, np.arange(self.parts[0].shape[1]))
        return self if keeps_all else Rows((self.values[:, columns],))


Digest = Moments | Rows


def digest(values: Array) -> Digest:
    """Return the `Moments` of one block of rows, or its `Rows` if it is too wide for a scatter matrix."""
    return Rows((values,)) if stays_rows(*values.shape) else moments_of(values)


def merge(parts: Sequence[Digest]) -> Digest:
    """Return the digest of all the parts' rows together."""
    blocks = tuple(block for part in parts if isinstance(part, Rows) for block in part.parts)
    moments = [part for part in parts if isinstance(part, Moments)]
    if blocks:
        rows = Rows(blocks)
        if not moments and stays_rows(rows.count, blocks[0].shape[1]):
            return rows
        moments.append(moments_of(rows.values))
    return reduce(_merge_two, moments) if moments else Rows(())


def moments_of(values: Array, weights: Array | None = None) -> Moments:
    """Return the moments of a block, computed on all cores.

    With weights the count is their sum, until `counting_as` sets it.
    """

    def accumulate(rows: slice) -> Moments:
        return _accumulate(values[rows], None if weights is None else weights[rows])

    return reduce(_merge_two, in_parallel(accumulate, shares(*values.shape)))


def stays_rows(rows: int, columns: int) -> bool:
    """Return whether a table of this shape is kept as `Rows`, because its scatter matrix would be too large."""
    return rows < columns or columns > MOST_COLUMNS_FOR_MOMENTS


def _origin(values: Array) -> Array:
    """Return a typical value of each column.

    Subtracting it before multiplying is exact, and keeps large offsets harmless.
    """
    head = np.sort(values[:9], axis=0)
    origin = head[(len(head) - 1) // 2].copy()
    for column in np.flatnonzero(np.isnan(origin)):
        present = values[~np.isnan(values[:, column]), column]
        origin[column] = present[0] if len(present) else 0.0
    return origin


@np.errstate(invalid="ignore", over="ignore")  # infinite results are the caller's to report
def _accumulate(values: Array, weights: Array | None) -> Moments:
    """Return the moments of some rows, computed chunk by chunk on the calling thread."""
    width, ones = values.shape[1], np.ones(len(values)) if weights is None else weights
    count = len(values) if weights is None else weights.sum()
    origin = _origin(values)
    products, sums = np.zeros((width, width)), np.zeros(width)
    where_absent = None
    for rows in chunks(*values.shape):
        shifted = values[rows] - origin
        chunk_sums = ones[rows] @ shifted
        if np.isnan(chunk_sums).any():
            of_chunk = _zero_the_gaps(shifted, ones[rows])
            where_absent = of_chunk if where_absent is None else where_absent + of_chunk
            chunk_sums = ones[rows] @ shifted
        sums += chunk_sums
        if weights is not None:
            shifted *= np.sqrt(weights[rows, None])
        products += shifted.T @ shifted
    if where_absent is None:
        offset = sums / (count or 1)
        products -= np.outer(sums, offset)
        return Moments(count, Mean(origin, offset), products)
    with_absent, both_absent = where_absent[:, :width].T, where_absent[:, width:]
    missing = np.diag(both_absent)
    gaps = Gaps(sums[:, None] - with_absent, count - missing[:, None] - missing + both_absent)
    about_origin = Moments(count, Mean(origin, np.zeros(width)), products, gaps)
    mean = Mean(origin, sums / np.maximum(count - missing, _NO_WEIGHT))
    return Moments(count, mean, about_origin.scatter_about(mean), about_origin.gaps_about(mean))


def _zero_the_gaps(rows: Array, weights: Array) -> Array:
    """Put zero in the gaps. Return, for each column, the weighted sums of the cells and of the gaps beside its gaps."""
    from scipy.sparse import csr_array

    absent = np.isnan(rows)
    column, row = np.divmod(np.flatnonzero(absent.T), len(rows))
    rows[row, column] = 0
    starts = column.searchsorted(np.arange(rows.shape[1] + 1))
    gaps = csr_array((weights[row], row, starts), shape=absent.T.shape)
    return np.hstack([gaps @ rows, gaps @ absent])


@np.errstate(invalid="ignore", over="ignore")
def _merge_two(a: Moments, b: Moments) -> Moments:
    """Return the moments of both sets of rows together, exactly."""
    in_a = a.observed > 0
    start = Mean(np.where(in_a, a.mean.origin, b.mean.origin), np.where(in_a, a.mean.offset, b.mean.offset))
    share_of_b = b.observed / np.maximum(a.observed + b.observed, _NO_WEIGHT)
    mean = Mean(start.origin, start.offset + share_of_b * b.mean.minus(start))
    if not (a.gaps or b.gaps):
        move = b.mean.minus(a.mean) * np.sqrt(a.count * share_of_b)
        scatter = np.outer(move, move)
        scatter += a.scatter
        scatter += b.scatter
        return Moments(a.count + b.count, mean, scatter)
    first, second = a.gaps_about(mean), b.gaps_about(mean)
    gaps = Gaps(first.cross + second.cross, first.together + second.together)
    return Moments(a.count + b.count, mean, a.scatter_about(mean) + b.scatter_about(mean), gaps)
