"""Two sendings of one period side by side: which rows are copies, and which are versions of each other."""

from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import define

from eigenline.core import AnyArray, Indices, Mask
from eigenline.schemas.dataset import DataSet
from eigenline.sources.excerpts import Excerpt, joined
from eigenline.sources.hashing import cell_hashes, numbered
from eigenline.sources.names import Lookup
from eigenline.sources.profile import ColumnProfile
from eigenline.sources.source import HEAD_ROWS

_DISTINCT = 0.9  # the share of distinct names at which they tell rows apart
_VARIED = 0.7  # the share of distinct rows at which an equal row is no accident
_RUN = 16  # rows
_LEAST_OVERLAP = 5  # rows
_ALIKE = 0.45  # the share of cells, beyond chance, in which two versions of the same rows agree


@define(eq=False, slots=False)
class Comparison:
    """The rows of an earlier part beside those of a later one."""

    old: Excerpt
    new: Excerpt
    dataset: DataSet

    @cached_property
    def copies(self) -> Indices:
        """For each old row its copy among the new ones, or -1.

        Where rows often repeat, as answers on a scale do, they are copies only if a long run of them has come again.
        """
        old, new = self.old.hashes, self.new.hashes
        found = _positions(numbered(old), numbered(new))
        is_chance = not are_distinct(old, new, share=_VARIED) and not np.isin(_runs(old), _runs(new)).any()
        return np.full(len(old), -1) if is_chance else found

    @cached_property
    def _cells(self) -> pa.Table:
        """The old rows and then the new, in the columns that both have values in."""
        cells, size = pa.concat_tables(joined([self.old, self.new])), len(self.copies)
        sides = [(column[:size], column[size:]) for column in cells.columns]
        return cells.select([at for at, pair in enumerate(sides) if all(own.null_count < len(own) for own in pair)])

    @cached_property
    def _identities(self) -> tuple[AnyArray, AnyArray, list[int], bool]:
        """A hash of what names each old row and each new one, the columns in it, and whether it tells rows apart.

        That is the mark and the id and, while rows still share those, one text column after another.
        """
        dataset, cells, size = self.dataset, self._cells, len(self.copies)
        primary_key = next(self.new.pieces())[1].index if dataset.in_a_database else ()
        named = [dataset.since, dataset.time, dataset.id, dataset.names_from, *primary_key]
        found = Lookup(cells.column_names, "").find_all(list(dict.fromkeys(filter(None, named))))
        columns = [at for at in found if at is not None]
        marks = np.concatenate([self.old.marks, self.new.marks])
        cursors = Lookup(cells.column_names, "").find_all([dataset.time] if marks.any() else [])
        plain = pd.util.hash_array(marks)
        for at in (at for at in columns if at not in cursors):
            plain = pd.util.hash_array(plain) + cell_hashes(cells.column(at))
        head = cells.slice(0, HEAD_ROWS).combine_chunks()
        texts = (at for at, own in enumerate(head.columns) if ColumnProfile("", own.chunk(0)).kind == "text")
        hashes, added = plain, list[int]()
        while not are_distinct(hashes[:size], hashes[size:]):
            if (text := next(texts, None)) is None:
                return plain[:size], plain[size:], columns, False
            hashes, added = pd.util.hash_array(hashes) + cell_hashes(cells.column(text)), [*added, text]
        return hashes[:size], hashes[size:], columns + added, True

    @property
    def has_key(self) -> bool:
        """Whether their marks, ids and text tell the rows of each side apart."""
        return self._identities[3]

    @cached_property
    def versions(self) -> Indices:
        """For each old row with no copy the new row that has its name, or -1. Rows of one name pair up in order."""
        old, new = self._identities[:2]
        old_rows = np.flatnonzero(self.copies < 0)
        new_rows = np.setdiff1d(np.arange(len(new)), self.copies)
        found, versions = _positions(numbered(old[old_rows]), numbered(new[new_rows])), np.full(len(old), -1)
        versions[old_rows[found >= 0]] = new_rows[found[found >= 0]]
        return versions

    @property
    def matched(self) -> Mask:
        """The old rows that have a copy or a namesake."""
        return (self.copies >= 0) | (self.versions >= 0)

    def are_alike(self, partners: Indices) -> bool:
        """Return whether paired rows agree in many more cells than neighbouring old rows do."""
        rows, size, agreement, room = np.flatnonzero(partners >= 0), len(partners), 0.0, 0.0
        for at in range(self._cells.num_columns if len(rows) else 0):
            if at not in self._identities[2]:
                hashes = cell_hashes(self._cells.column(at))
                chance = (hashes[1:size] == hashes[: size - 1]).sum() / max(size - 1, 1)
                agreement += (hashes[rows] == hashes[size + partners[rows]]).mean() - chance
                room += 1 - chance
        return agreement > _ALIKE * room

    @cached_property
    def is_same_data(self) -> bool:
        """Whether the rows that the two share a name for are the same rows, if perhaps corrected."""
        return self.are_alike(np.maximum(self.copies, self.versions))


def overlap(earlier: AnyArray, later: AnyArray) -> int:
    """Return how many last rows of one file are the first rows of another, given their hashes."""
    ends = 1 + np.flatnonzero(later[: len(earlier)] == earlier[-1])
    long_enough = (end for end in ends[::-1] if end >= min(len(earlier), _LEAST_OVERLAP))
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
