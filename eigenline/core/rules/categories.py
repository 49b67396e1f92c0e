"""Take out the structure that one-hot coding makes.

The indicators of one category exclude each other, which looks like correlation. So a category of L levels becomes
L - 1 uncorrelated contrasts, and only what it shares with other variables is left, as in MCA and FAMD.
"""

from collections.abc import Sequence

import numpy as np
from attrs import frozen
from scipy.special import gammaln

from eigenline.core import Array, Indices, Mask
from eigenline.core.moments import MOST_COLUMNS_FOR_MOMENTS, Digest, Moments, moments_of
from eigenline.core.rules.correlations import Correlations, falling_eigh
from eigenline.core.sampling import evenly_spaced

_BEYOND_CHANCE = np.log(1000)
_RIDGE = 1e-3  # lets the correlations of indicators that add up to 1 be inverted
_MOST_ROWS = 20_000


def find_dummies(digest: Digest, sample: Array, among: Indices) -> list[Indices]:
    """Return the groups of columns that look one-hot coded: two-valued, and never high together beyond chance."""
    among = among[_two_valued(evenly_spaced(sample, 200)[:, among], least=0.3)]
    if not 2 <= len(among) <= MOST_COLUMNS_FOR_MOMENTS:
        return []
    values = evenly_spaced(sample, _MOST_ROWS)[:, among]
    two_valued = _two_valued(values, least=0.6)
    among, values = among[two_valued], values[:, two_valued]
    if len(among) < 2:
        return []
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    span = np.where(high > low, high - low, 1.0)  # a rare level may be missing from the sample
    ones = ((values == high) & (high > low)).astype(np.float32)
    moments = part if isinstance(part := digest.select(among), Moments) else moments_of(part.values)
    above = moments.mean.value - low
    apart = (ones.T @ ones == 0) & (moments.scatter / moments.count < -0.25 * np.outer(above, above))
    shares = np.clip(above / span, 0, 1)
    return [among[group] for group in _exclusive_sets(apart, moments.scatter, shares, digest.count)]


def _two_valued(values: Array, least: float) -> Mask:
    """Return a mask of the columns whose cells at the maximum make up at least ``least`` of the sum.

    The others may be filled gaps.
    """
    above = values - np.fmin.reduce(values)
    top = np.fmax.reduce(above)
    return np.asarray((above == top).sum(0) * top >= least * np.nansum(above, axis=0))


def _exclusive_sets(apart: Mask, scatter: Array, shares: Array, rows: int) -> list[Indices]:
    """Return the sets of columns that exclude each other.

    Each set grows by the column that its members so far do most to determine.

    Rare levels of different categories often never meet either, but only a category's own add up to a constant.
    """
    found: list[Indices] = []
    if not (free := np.asarray(apart.any(1))).any():
        return found
    deviation = np.sqrt(np.diag(scatter))
    precision = np.linalg.inv(scatter / np.outer(deviation, deviation) + _RIDGE * np.eye(len(scatter)))
    precision /= np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
    while free.any():
        members = [np.where(free, shares, -1).argmax()]
        open_, pull = free & apart[members[0]], precision[members[0]]
        while open_.any():
            members.append(np.where(open_, pull, -np.inf).argmax())
            open_, pull = open_ & apart[members[-1]], pull + precision[members[-1]]
        free[members] = False
        if _surprise(shares[members] * rows, rows) > _BEYOND_CHANCE + _log_choose(len(shares), len(members)):
            found.append(np.sort(members))
    return found


def _surprise(counts: Array, rows: int) -> float:
    """Return minus the log of the chance that independent columns with these counts of ones never meet."""
    orders = gammaln(rows + 1) - gammaln(np.maximum(rows - np.append(counts, counts.sum()), 0) + 1)
    return float(orders[:-1].sum() - orders[-1])


def _log_choose(of: int, some: int) -> float:
    return float(gammaln(of + 1) - gammaln(some + 1) - gammaln(of - some + 1))


@frozen(eq=False)
class Contrasts:
    """A table with each category as contrasts, the one that shares most with other variables first."""

    table: Correlations
    blocks: list[Indices]
    observed: Array | None

    @classmethod
    def of(cls, table: Correlations, ranked: Sequence[tuple[Indices, int]], observed: Array | None) -> "Contrasts":
        """Return the table with its categories recoded.

        ``ranked`` has each one's columns and the most dimensions that they span.
        """
        if not (groups := [group for group, _ in ranked]):
            return cls(table, [], observed)
        numbers = np.setdiff1d(np.arange(table.columns), np.concatenate(groups))
        bases = []
        for group, most in ranked:
            values, vectors = falling_eigh(table.between(group, group))
            rank = min(most, int((values > 1e-9).sum()))
            bases.append(vectors[:, :rank] / np.sqrt(values[:rank]))

        def recoded(bases: list[Array]) -> Correlations:
            pairs = list(zip(groups, bases, strict=True))
            return table.recoded(lambda rows: np.hstack([rows[:, numbers], *(rows[:, g] @ b for g, b in pairs)]))

        ends = np.cumsum([len(numbers), *(basis.shape[1] for basis in bases)])
        blocks, arbitrary = list(map(np.arange, ends[:-1], ends[1:])), recoded(bases)
        # Along these axes the contrasts' noise is uncorrelated too, as a factor model assumes.
        axes = [falling_eigh((shared := arbitrary.between(block)) @ shared.T)[1] for block in blocks]
        if observed is not None:
            of_groups = np.repeat([observed[group].mean() for group in groups], np.diff(ends))
            observed = np.append(observed[numbers], of_groups)
        return cls(recoded(list(map(np.matmul, bases, axes))), blocks, observed)

    def structure(self) -> Correlations:
        """Return the correlations in which to look for factors, without what filled gaps and coding add."""
        return self._without_arches(self.table if self.observed is None else self.table.damped(self.observed))

    def _without_arches(self, table: Correlations) -> Correlations:
        """Return the correlations without the contrasts that only echo a category's first.

        Cutting one normal factor into levels also relates its squares and cubes (Guttman's arch), by at most the
        square of the first contrasts' correlation (Lancaster 1957). A second factor relates them by more.
        """
        blocks = [block for block in self.blocks if len(block) > 1]
        chance = (table.columns + 4 * np.sqrt(2 * table.columns)) / table.rows
        keep = np.ones(table.columns, bool)
        for block in blocks:
            squares = table.between(block) ** 2
            squares[:, block] = 0
            arch = sum(max(squares[0, other].sum() - 3 * len(other) / table.rows, 0) ** 2 for other in blocks)
            if arch > 1 / table.rows:
                keep[block[1:]] = squares[1:].sum(1) > arch + chance
        return table.select(np.flatnonzero(keep))
