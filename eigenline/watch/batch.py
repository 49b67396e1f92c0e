"""A night's rows as the watch takes them, and what they show by themselves."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np
from attrs import Factory, evolve, frozen

from eigenline.core import AnyArray, Array, Indices, Mask, quantiles
from eigenline.core.sampling import row_hashes, scramble
from eigenline.watch.tuning import COMMON, EDGE_ROWS, KEPT_VALUES, LEAST_ROWS, SKETCH, TAIL

HOUR, DAY = 3600.0, 86400.0


@frozen(eq=False)
class Values:
    """The commonest values of every column, one after the other."""

    columns: Indices  # the position of each value's column
    values: Array
    shares: Array  # of the rows

    def tags(self, names: Sequence[str]) -> AnyArray:
        """Return a hash of each value and its column's name, which is the same on every night."""
        return _mixed(self.values, _salts(names)[self.columns])


@frozen(eq=False, slots=False)
class Batch:
    """Every column of a night as numbers: a text is its hash, and a gap is NaN.

    A long night is a sample of its rows. They are in time order, if they have times.
    """

    names: tuple[str, ...]
    cells: Array  # rows by columns
    is_measure: Mask  # the other columns hold text, codes or ids
    rows: int  # of the whole night
    times: Array | None = None  # seconds since 1970 in local time if ``dated``, else any number that orders the rows
    dated: bool = False
    texts: Mapping[float, str] = Factory(dict)  # by hash
    has_every_column: bool = True  # a night that is rebuilt from a data set's store has only the model's
    as_read: Array | None = None  # the cells, where those of meters have been replaced by their increments
    # The numbers of each column that is a vector, in single precision. Its cells are 1, or the rows' strangeness.
    vectors: Mapping[str, AnyArray] = Factory(dict)

    @property
    def clock(self) -> Array | None:
        """Return the times, if they are dates."""
        return self.times if self.dated else None

    @property
    def span(self) -> tuple[float, float]:
        """Return the first and the last time, or NaN without dates."""
        return (np.nan, np.nan) if self.clock is None else (float(self.clock[0]), float(self.clock[-1]))

    def among(self, names: Collection[str]) -> Mask:
        """Return which columns have one of these names."""
        return np.array([name in names for name in self.names], bool)

    def take(self, rows: Indices) -> "Batch":
        """Return some of the rows, as a night of their own."""
        times = None if self.times is None else self.times[rows]
        count = round(len(rows) * self.rows / len(self.cells))
        return evolve(
            self, cells=self.cells[rows], times=times, rows=count, as_read=None, vectors=self.vectors_at(rows)
        )

    def vectors_at(self, rows: Indices) -> dict[str, AnyArray]:
        """Return some rows of each vector."""
        return {name: numbers[rows] for name, numbers in self.vectors.items()}

    @cached_property
    def numbers(self) -> Array:
        """Return the cells, with gaps in the columns that are no measures."""
        return np.where(self.is_measure, self.cells, np.nan)

    @cached_property
    def present(self) -> Array:
        """Return the number of cells in each column that are no gaps."""
        return quantiles.known(self.cells)

    @cached_property
    def ordered(self) -> Array:
        """Return each column sorted, with its gaps last."""
        return np.sort(self.cells, 0)

    def if_enough(self, values: Array) -> Array:
        """Return a figure for each column, with NaN where it is no measure or has too few values to have a shape."""
        return np.where(self.is_measure & (self.present >= LEAST_ROWS), values, np.nan)

    @cached_property
    def statistics(self) -> dict[str, Array]:
        """Return each column's share of gaps and, for a measure, where its values lie.

        ``last`` is the last value of a column that has only one or two.
        """
        ordered = np.where(self.is_measure, self.ordered, np.nan)
        lowest, low, high, highest = (quantiles.quantile_of_sorted(ordered, share) for share in (0, TAIL, 1 - TAIL, 1))
        rank, quarter = np.arange(len(ordered))[:, None], self.present // 4
        level = quantiles.mean(np.where((rank >= quarter) & (rank < self.present - quarter), ordered, np.nan))
        calm = ordered.clip(low, high)
        return {
            "gaps": 1 - self.present / len(ordered),
            "level": np.where(low == high, low, level),  # the mean of the middle half; a constant's is exact
            "low": low,
            "high": high,
            "deviation": np.where(low == high, 0, np.sqrt(quantiles.mean((calm - quantiles.mean(calm)) ** 2))),
            "reach": np.maximum(highest - level, level - lowest),
            "start": quantiles.median(self.numbers[:EDGE_ROWS]),
            "end": quantiles.median(self.numbers[-EDGE_ROWS:]),
            "distinct": self.distinct.astype(float),
            "last": np.where(self.distinct <= 2, (self.ordered if self.times is None else self.cells)[-1], np.nan),
        }

    @cached_property
    def hashes(self) -> AnyArray:
        """Return a hash of each cell. Their sums tell rows apart."""
        hashes = _mixed(self.cells if self.as_read is None else self.as_read, _salts(self.names))
        for name, numbers in self.vectors.items():
            hashes[:, self.names.index(name)] = row_hashes(numbers.astype(float))
        return hashes

    @cached_property
    def row_hashes(self) -> AnyArray:
        """Return a hash of each row, with its time."""
        hashes: AnyArray = self.hashes.sum(1)
        return hashes if self.times is None else hashes + _mixed(self.times, np.uint64(1))

    def some_rows(self, most: int) -> Indices:
        """Return a sample of the rows, picked by what they hold, so that shuffling a table changes nothing."""
        return np.argsort(self.row_hashes, kind="stable")[:most]

    @cached_property
    def sketch(self) -> Array:
        """Return the smallest hashes of the rows' measures. A row's copies are numbered, so that each counts."""
        hashes = np.sort(self.hashes[:, self.is_measure | ~self.is_measure.any()].sum(1))
        copy_number = np.arange(len(hashes)) - np.searchsorted(hashes, hashes)
        return np.sort(scramble(hashes + copy_number.astype(np.uint64)))[:SKETCH]

    @cached_property
    def values(self) -> Values:
        """Return the commonest values of each column. A measure's rare values say nothing, and are left out."""
        found = []
        for column, cells in enumerate(self.ordered.T):
            starts = np.flatnonzero(np.diff(cells[: self.present[column]], prepend=np.nan) != 0)
            shares = np.diff(starts, append=self.present[column]) / len(cells)
            kept = np.flatnonzero(shares >= (COMMON if self.is_measure[column] else 0))
            kept = kept[np.lexsort((_mixed(cells[starts[kept]], np.uint64(1)), -shares[kept]))[:KEPT_VALUES]]
            found.append((np.full(len(kept), column), cells[starts[kept]], shares[kept]))
        return Values(*map(np.concatenate, zip(*found, strict=True)))

    @cached_property
    def distinct(self) -> Array:
        """Return the number of different values in each column."""
        return (np.diff(self.ordered, axis=0, prepend=-np.inf) > 0).sum(0)


def _salts(names: Sequence[str]) -> AnyArray:
    return np.array([zlib.crc32(name.encode(errors="replace")) for name in names], np.uint64)


def _mixed(values: Array, salt: AnyArray | np.uint64) -> AnyArray:
    """Return a 64-bit hash of each value with its ``salt``."""
    bits = (np.fmax(values, -np.inf) + 0.0).view(np.uint64)  # every NaN alike, and no negative zero
    bits = (bits ^ (bits >> np.uint64(31)) ^ salt) * np.uint64(0x9E3779B97F4A7C15)
    return (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
