"""Two sendings of one period side by side: which rows are copies, and which are versions of each other."""

from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import define

from eigenline.core import AnyArray, Indices, Mask
from eigenline.schemas.dataset import DataSet
from eigenline.sources.columns.names import Lookup, folded
from eigenline.sources.columns.profile import ColumnProfile
from eigenline.sources.excerpts import Excerpt, joined
from eigenline.sources.hashing import as_numbers, cell_hashes, numbered
from eigenline.sources.source import HEAD_ROWS

_DISTINCT = 0.9  # the share of distinct names at which they tell rows apart
_VARIED = 0.7  # the share of distinct rows at which an equal row is no accident
_RUN = 16  # rows
_LEAST_ROWS = 5  # that show more than an accident
_IN_LINE = 0.999  # the correlation of a column with its rescaled and rounded self


@define(eq=False, slots=False)
class Comparison:
    """The rows of an earlier part beside those of a later one."""

    old: Excerpt
    new: Excerpt
    dataset: DataSet

    @cached_property
    def copies(self) -> Indices:
        """Return, for each old row, the position of its copy among the new ones, or -1.

        Where rows repeat, as a group's bookings do, a few equal ones are an accident. Where most do, as answers on a
        scale do, it takes a long run of them.
        """
        old, new = self.old.hashes, self.new.hashes
        found = _positions(numbered(old), numbered(new))
        share = _VARIED if (found >= 0).sum() >= _RUN else _DISTINCT
        is_chance = not are_distinct(old, new, share=share) and not np.isin(_runs(old), _runs(new)).any()
        return np.full(len(old), -1) if is_chance else found

    @cached_property
    def _cells(self) -> pa.Table:
        """Return the old rows and then the new, in the columns that both have values in."""
        cells, size = pa.concat_tables(joined([self.old, self.new])), len(self.copies)
        sides = [(column[:size], column[size:]) for column in cells.columns]
        return cells.select([at for at, pair in enumerate(sides) if all(side.null_count < len(side) for side in pair)])

    @cached_property
    def _naming_columns(self) -> list[int]:
        """Return the positions of the columns that say which row this is.

        A time of last change in `since` does not, unlike a serial number.
        """
        dataset, cells, origin = self.dataset, self._cells, next(self.new.pieces())[1]
        lookup = Lookup(cells.column_names, origin.where)
        ids = [dataset.id, *(origin.index if dataset.in_a_database else ())]
        since = lookup.find(dataset.since)
        if not any(ids) and since is not None and _kind(cells.column(since)) != "date":
            ids.append(dataset.since)
        found = (lookup.find(name) for name in (*ids, dataset.time, dataset.names_from, *origin.codes) if name)
        return list(dict.fromkeys(at for at in found if at is not None))

    @cached_property
    def _identities(self) -> tuple[AnyArray, AnyArray, list[int], bool]:
        """Return hashes of what names the old rows and the new, the columns used, and whether they tell rows apart.

        That is the cursor value, the naming columns and, while rows still share those, one text column after another.
        """
        cells, size = self._cells, len(self.copies)
        cursor_values = np.concatenate([self.old.cursor_values, self.new.cursor_values])
        plain = pd.util.hash_array(cursor_values)
        for at in self._naming_columns:
            if not (
                cursor_values.any() and folded(cells.column_names[at]) == folded(self.dataset.time)
            ):  # however it is spelt
                plain = pd.util.hash_array(plain) + cell_hashes(cells.column(at))
        texts = (at for at, column in enumerate(cells.columns) if _kind(column) == "text")
        hashes, added = plain, list[int]()
        while not are_distinct(hashes[:size], hashes[size:]):
            if (text := next(texts, None)) is None:
                return plain[:size], plain[size:], self._naming_columns, False
            hashes, added = pd.util.hash_array(hashes) + cell_hashes(cells.column(text)), [*added, text]
        return hashes[:size], hashes[size:], self._naming_columns + added, True

    @property
    def has_key(self) -> bool:
        """Return whether their cursor values, ids and text tell the rows of each side apart."""
        return self._identities[3]

    @cached_property
    def versions(self) -> Indices:
        """Return, for each old row with no copy, the position of the new row that has its name, or -1.

        Rows of one name pair up in order.
        """
        old, new = self._identities[:2]
        old_rows = np.flatnonzero(self.copies < 0)
        new_rows = np.setdiff1d(np.arange(len(new)), self.copies)
        found, versions = _positions(numbered(old[old_rows]), numbered(new[new_rows])), np.full(len(old), -1)
        versions[old_rows[found >= 0]] = new_rows[found[found >= 0]]
        return versions

    @property
    def matched(self) -> Mask:
        """Return a mask of the old rows that have a copy or a new version."""
        return (self.copies >= 0) | (self.versions >= 0)

    @cached_property
    def likeness(self) -> float:
        """Return how far the matched rows agree, from 0 for unrelated rows to 1."""
        return self.agreement(np.maximum(self.copies, self.versions))

    def agreement(self, partners: Indices) -> float:
        """Return the share of cells in which paired rows agree, beyond that in which neighbouring old rows do.

        A column that has been shifted or rescaled agrees in full.
        """
        rows, size, agreeing, room = np.flatnonzero(partners >= 0), len(partners), 0.0, 0.0
        for at, column in enumerate(self._cells.columns if len(rows) else ()):
            if at not in self._identities[2] and folded(self._cells.column_names[at]) != folded(self.dataset.since):
                hashes, numbers = cell_hashes(column), as_numbers(column)
                chance = (hashes[1:size] == hashes[: size - 1]).sum() / max(size - 1, 1)
                equal = (hashes[rows] == hashes[size + partners[rows]]).mean()
                agreeing += (1 if _are_in_line(numbers[rows], numbers[size + partners[rows]]) else equal) - chance
                room += 1 - chance
        return float(agreeing / room) if room else 0.0


def _kind(column: pa.ChunkedArray) -> str:
    return ColumnProfile("", column[:HEAD_ROWS].combine_chunks()).kind


def _are_in_line(first: AnyArray, second: AnyArray) -> bool:
    both = np.isfinite(first) & np.isfinite(second)
    if len(np.unique(first[both])) < _LEAST_ROWS:
        return False
    # By rank too, since one giant in both would put any two columns in line.
    pairs = pd.DataFrame({"first": first[both], "second": second[both]})
    return all(abs(pairs.corr(method).iloc[0, 1]) > _IN_LINE for method in ("pearson", "spearman"))


def overlap(earlier: AnyArray, later: AnyArray) -> int:
    """Return how many last rows of one file are the first rows of another, given their hashes."""
    ends = 1 + np.flatnonzero(later[: len(earlier)] == earlier[-1])
    long_enough = (end for end in ends[::-1] if end >= min(len(earlier), _LEAST_ROWS))
    return next((int(end) for end in long_enough if np.array_equal(later[:end], earlier[-end:])), 0)


def _positions(wanted: AnyArray, among: AnyArray) -> Indices:
    return np.asarray(pd.Index(among).get_indexer(wanted))


def _runs(hashes: AnyArray) -> AnyArray:
    """Return a hash of each run of rows."""
    runs = np.zeros(max(len(hashes) - _RUN + 1, 0), np.uint64)
    for start in range(_RUN):
        runs = pd.util.hash_array(runs) + hashes[start : start + len(runs)]
    return runs


def are_distinct(*sides: AnyArray, share: float = _DISTINCT) -> bool:
    """Return whether each array's values are nearly all different, or that share of them."""
    return all(len(pd.unique(hashes)) > share * len(hashes) for hashes in sides)
