"""Columns in which each cell is a list of numbers of one length, as an embedding is.

Such a *vector* is read as one numeric column for each of its *elements*: ``embedding[0]``, ``embedding[1]`` and so on.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import evolve

from eigenline.core import AnyArray, Indices
from eigenline.errors import InputError, option
from eigenline.sources.columns import decided
from eigenline.sources.columns.names import Lookup, unique
from eigenline.sources.source import HEAD_ROWS, Cells, ReadOptions, Source
from eigenline.words import count, quoted

_USUAL = 0.9  # of its lists must have one length, for a column to be a vector by its values alone
_TILE = 256  # rows that are turned at a time, which keeps them in the processor's cache


def element_names(vector: str, length: int) -> list[str]:
    """Return the names of a vector's elements."""
    return [f"{vector}[{index}]" for index in range(length)]


def vector_of_element(vectors: Mapping[str, int]) -> dict[str, str]:
    """Return, for each element of the vectors of these lengths, the name of its vector."""
    return {element: name for name, length in vectors.items() for element in element_names(name, length)}


def with_their_elements(names: Sequence[str], vectors: Mapping[str, int]) -> list[str]:
    """Return the columns that a user named, followed by the elements of those that are vectors."""
    named = Lookup(list(vectors), "The table").find_all(names)
    return [*names, *vector_of_element({name: vectors[name] for at, name in enumerate(vectors) if at in named})]


def vectors_in(read_options: ReadOptions) -> dict[str, int]:
    """Return the length of each vector that a table was read with."""
    return {name: length for name, (length,) in decided.recalled(decided.LENGTH, read_options).items()}


def holds_numbers(kind: pa.DataType) -> bool:
    """Return whether this is a type of lists of numbers."""
    if not isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return False
    return any(test(kind.value_type) for test in (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal))


def lengths_of(lists: pa.Array) -> Indices:
    """Return the length of each list, with 0 for a null."""
    return np.asarray(pc.list_value_length(lists).fill_null(0))


def numbers_of(lists: pa.Array) -> AnyArray:
    """Return the numbers of all the lists, one after the other, with NaN for a null among them."""
    numbers = lists.flatten()
    return np.asarray(numbers if numbers.type == pa.float32() else numbers.cast(pa.float64(), safe=False))


class WithElements(Source):
    """A source with the elements of its vectors as columns after its own. A null or empty list is a gap in each."""

    def __init__(self, inner: Source, lengths: Mapping[int, int]) -> None:
        """``lengths`` has the length of each vector, by its position."""
        vars(self).update(vars(inner))
        self._inner, self.hand_made, self.has_exact_rows = inner, inner.hand_made, inner.has_exact_rows
        self.names, positions = list(inner.names), {}
        for at, length in lengths.items():
            positions[at] = range(len(self.names), len(self.names) + length)
            self.names += element_names(inner.names[at], length)
        self.names, self.vectors = unique(self.names, False, self.where), positions
        self.read_options = inner.read_options | decided.stored(
            decided.LENGTH, {self.names[at]: [lengths[at]] for at in lengths}
        )

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if not isinstance(value, Cells)
        }  # no worker needs a head

    @cached_property
    def _head_with_elements(self) -> Cells:
        return self._extended(self._inner.head(), self.vectors)

    def head(self) -> Cells:
        """Return the first rows, with every element."""
        return self._head_with_elements

    def read(self, part: int, wanted: Sequence[int], plain: Sequence[int]) -> Iterator[Cells]:
        """Yield the cells of one part, with the elements of each vector of which any is wanted."""
        # A list is asked for once for each of its elements, so that a block has as many cells as any other table's.
        list_of = {element: at for at, elements in self.vectors.items() for element in elements}
        own_wanted, own_plain = ([list_of.get(at, at) for at in positions] for positions in (wanted, plain))
        vectors = [at for at in self.vectors if at in own_wanted]
        return (self._extended(cells, vectors) for cells in self._inner.read(part, own_wanted, own_plain))

    def _extended(self, cells: Cells, vectors: Collection[int]) -> Cells:
        columns, names = cells.table.columns, cells.table.column_names
        for at in vectors:
            numbers, rows = pa.array(self._elements(cells, at).ravel()), len(cells.table)
            columns += (numbers.slice(index * rows, rows) for index in range(len(self.vectors[at])))
            names += map(str, self.vectors[at])
        return evolve(cells, table=pa.Table.from_arrays(columns, names))

    def _elements(self, cells: Cells, position: int) -> AnyArray:
        """Return a vector's numbers, with shape (length, rows)."""
        lists, length = cells.column(position), len(self.vectors[position])
        column = f"column {quoted(self.names[position])}"
        if lists.null_count == len(lists) or (_is_a_list(lists.type) and not lengths_of(lists).any()):
            return np.full((length, len(lists)), np.nan)
        if not holds_numbers(lists.type):
            raise InputError(
                f"{self.where}, {column} is of type {lists.type}, where lists of {length:,} numbers are expected. "
                "Save it as such lists, in Parquet or JSON Lines."
            )
        lengths = lengths_of(lists)
        if len(odd := np.flatnonzero((lengths != length) & (lengths > 0))):
            raise InputError(
                f"{self.where}, {cells.place(int(odd[0]))}, {column}: the list has "
                f"{count(int(lengths[odd[0]]), 'number')}, where {length:,} are expected. Give all its lists that "
                f"length, empty the odd ones, or name the column in {option('exclude')}."
            )
        rows = numbers_of(lists).reshape(-1, length)
        if len(rows) < len(lists):
            rows, present = np.full((len(lists), length), np.nan, rows.dtype), rows
            rows[lengths > 0] = present
        elements = np.empty(rows.shape[::-1], rows.dtype)
        for start in range(0, len(rows), _TILE):
            elements[:, start : start + _TILE] = rows[start : start + _TILE].T
        return elements


def _is_a_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType)


def with_vectors_found(source: Source, spoken_for: Sequence[str]) -> Source:
    """Return the source with the elements of each column that is a vector, but for those that have another role.

    Lists of many lengths, such as the items of an order, are left as they are if the table has numbers besides.
    """
    types = [] if source.hand_made else source.head().table.schema.types
    if not (lists := [at for at, kind in enumerate(types) if holds_numbers(kind)]):
        return source
    has_numbers = sum(pa.types.is_floating(kind) or pa.types.is_integer(kind) for kind in types) > 1
    taken, lengths = Lookup(source.names, source.where).find_all(spoken_for), {}
    for at in (at for at in lists if at not in taken):
        tally = np.bincount(_first_lengths(source, at), minlength=1)
        if tally.argmax() > 1 and (tally.max() >= _USUAL * tally.sum() or not has_numbers):
            lengths[at] = int(tally.argmax())
    return WithElements(source, lengths) if lengths else source


def _first_lengths(source: Source, position: int) -> Indices:
    """Return the lengths of a column's first lists that are not empty."""
    later = (source.read(part, [position] * HEAD_ROWS, ()) for part in range(len(source.first_rows)))
    for cells in chain([source.head()], chain.from_iterable(later)):
        if (lengths := lengths_of(cells.column(position))).any():
            return lengths[lengths > 0]
    return np.empty(0, np.intp)


def with_known_vectors(source: Source, vectors: Mapping[str, int], needed: Collection[str]) -> Source:
    """Return the source with the elements of the vectors that a model knows. ``needed`` is the model's columns."""
    lookup, lengths = Lookup(source.names, source.where), {}
    for name, length in vectors.items():
        if not set(element_names(name, length)).isdisjoint(needed):
            lengths[lookup.require(name, f"a list of {length:,} numbers")] = length
    return WithElements(source, lengths) if lengths else source
