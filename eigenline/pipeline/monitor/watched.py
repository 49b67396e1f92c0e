"""Every column of a table, as the watch takes it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from operator import add
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from attrs import evolve, frozen

from eigenline.core import AnyArray, Array
from eigenline.core.sampling import sample_capacity
from eigenline.errors import InputError
from eigenline.pipeline.score.naming import Naming
from eigenline.pipeline.validate.validation import Checked
from eigenline.prepare.columns import Columns
from eigenline.prepare.sampling import thinned
from eigenline.prepare.stats import TableStats
from eigenline.sources.block import Block, join, spelled_out
from eigenline.sources.columns.keys import Key
from eigenline.sources.columns.names import Lookup
from eigenline.sources.cursor import has_zone, on_the_wall
from eigenline.sources.source import Source
from eigenline.sources.table import Piece
from eigenline.sources.visiting import Visitor
from eigenline.watch.batch import DAY, Batch

_MOST_NIGHTS = 20_000
_MONDAY = 4 * DAY  # the first after 1970 began, so that weeks start on one
_LARGEST = 1e15  # in a vector, so that no squared distance overflows in single precision
_WHOLE = 0.9  # of its neighbour's rows
_NUMBER = r"^-?\d{1,15}(\.\d+)?([eE][-+]?\d{1,2})?$"  # longer ones are ids, which a float would not tell apart


@frozen(eq=False)
class WatchedTable:
    """A table with all its columns to be read: the model's numbers as numbers, and the others as text."""

    checked: Checked
    pieces: list[Piece]
    zone: str  # whose clocks give the rows their hour and their day. Empty if the times have no zone

    @classmethod
    def of(cls, checked: Checked, zone: str) -> "WatchedTable":
        """Return the table with every column but its time. Of several files, those columns that they all have."""
        bindings = checked.table.bindings
        first = bindings[0]
        read = {*first.source.elements, *first.numeric.values(), *first.text.values(), first.side.get("time")}
        others = [
            name for at, name in enumerate(first.source.names) if at not in read and _is_watched(first.source, at)
        ]
        found = [Lookup(bound.source.names, bound.source.where).find_all(others) for bound in bindings]
        everywhere = [at for at in range(len(others)) if all(positions[at] is not None for positions in found)]
        bindings = [
            evolve(binding, text=binding.text | {others[at]: positions[at] or 0 for at in everywhere})
            for binding, positions in zip(bindings, found, strict=True)
        ]
        return cls(checked, evolve(checked.table, bindings=bindings).pieces, _local_zone(checked, zone))

    def sample(self, visitor: Visitor) -> Block:
        """Return the rows of the table's sample, with every column."""
        sample = self.checked.lines.sample
        if self.pieces[0].binding.text.keys() <= sample.text.keys():
            return sample
        rows = join(visitor.reduce(partial(_sampled, np.sort(sample.position)), add, self.pieces))
        return rows.take(rows.position.searchsorted(sample.position))

    def thinned(self, rows: Block) -> Block:
        """Return a bounded sample of some rows, in time order."""
        timed = rows.take(np.argsort(rows.beside("time"), kind="stable"))
        timed.side.pop("count", None)  # the watch takes each line once
        return thinned(timed, sample_capacity(rows.values.shape[1]))

    def periods(self, seconds: float, last: int = 0, whole_only: bool = False) -> Iterator[tuple[float, Block]]:
        """Yield the start and the rows of each period of that length, or of the ``last`` ones.

        ``whole_only`` leaves out a first or last period that is only partly there.
        """

        def periods_of(block: Block) -> pd.Series:
            return pd.Series(((on_the_wall(block.beside("time"), self.zone) - _MONDAY) // seconds).astype(np.intp))

        sizes: Counter[int] = Counter()
        for piece in self.checked.table.pieces:
            for block in piece.blocks():
                sizes.update(periods_of(block).value_counts().to_dict())
        order = sorted(sizes)[-last:]
        if len(order) > _MOST_NIGHTS:
            raise InputError(f"That makes {len(sizes):,} nights, and the most is {_MOST_NIGHTS:,}. Raise --every.")
        ends = [order[:2], order[::-1][:2]] if whole_only and len(order) > 2 else []
        in_part = {end for end, neighbour in ends if sizes[end] < _WHOLE * sizes[neighbour]}
        # A period is held only until all its rows and all earlier periods have come.
        waiting: dict[int, list[Block]] = {period: [] for period in order if period not in in_part}
        for block in (block for piece in self.pieces for block in piece.blocks()):
            for period, rows in (numbers := periods_of(block)).groupby(numbers).indices.items():
                if period in waiting:
                    waiting[cast(int, period)].append(block.take(np.asarray(rows)))
            while waiting and sum(map(len, waiting[first := next(iter(waiting))])) == sizes[first]:
                yield first * seconds + _MONDAY, join(waiting.pop(first))

    def batch(self, block: Block, rows: int) -> Batch:
        """Return some rows, which are in time order and stand for that many."""
        columns = self.checked.columns
        codes = {name for name, why in columns.excluded.items() if why.startswith(tuple(key.value for key in Key))}
        labels = {name for role, name in columns.side.items() if role in ("id", "label", "group", "period")}
        no_measures = {*codes, *labels, *columns.names}
        return batch_of(block, columns, rows, Naming(self.checked).dated, no_measures, self.zone)


def _local_zone(checked: Checked, asked: str) -> str:
    """Return the zone that was asked for, or else the time column's own. Times with no zone are local already."""
    binding = checked.table.bindings[0]
    if binding.side_kinds.get("time") != "date":
        return ""
    times = binding.source.head().column(binding.side["time"])
    return (asked or getattr(times.type, "tz", "")) if has_zone(times) else ""


def local_times(block: Block, zone: str) -> Array | None:
    """Return a block's times by the clocks of a zone, to the fraction of a second."""
    return block.times if block.times is None or not zone else on_the_wall(block.times, zone) + block.times % 1


def _is_watched(source: Source, position: int) -> bool:
    """Return whether a column can be watched: it is no list, record or bytes, nor a frame's row numbers."""
    name, kind = source.names[position], source.head().table.schema.types[position]
    is_bytes = pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind)
    numbers_rows = position in source.indexes and pa.types.is_integer(kind) and name.startswith(("id", "index"))
    return bool(name) and not (
        is_bytes or numbers_rows or pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)
    )


def _sampled(positions: AnyArray, piece: Piece) -> list[Block]:
    return [block.take(np.flatnonzero(np.isin(block.position, positions))) for block in piece.blocks()]


def stored_batch(stats: TableStats, like: Checked, zone: str) -> Batch:
    """Return what a data set has stored of a night, in the columns that it shares with the table ``like``."""
    inputs = [name for name in like.columns.inputs if name in stats.names]
    sample = stats.select(inputs).sample
    batch = batch_of(
        sample,
        evolve(like.columns, inputs=inputs),
        stats.digest.count,
        Naming(like).dated,
        set(sample.text),
        _local_zone(like, zone),
    )
    return evolve(batch, has_every_column=False)


def with_vectors_apart(values: Array, columns: Columns) -> tuple[Array, dict[str, AnyArray]]:
    """Return a block's numbers with one column for each vector, which is 1 or a gap, and the vectors' own numbers."""
    if not columns.vectors:
        return values[:, : len(columns.inputs)], {}
    owners = pd.Series(map(columns.column_of, columns.inputs))
    cells, vectors = values[:, owners.drop_duplicates().index], {}
    for at, name in enumerate(owners.unique()):
        if name in columns.vectors:
            numbers = values[:, np.flatnonzero(owners == name)].clip(-_LARGEST, _LARGEST)
            vectors[name] = np.ascontiguousarray(numbers, np.float32)
            cells[:, at] = np.where(np.isnan(numbers.sum(1)), np.nan, 1)
    return cells, vectors


def batch_of(block: Block, columns: Columns, rows: int, dated: bool, no_measures: set[str], zone: str = "") -> Batch:
    """Return a block as a batch. A column that was read as text is a measure if it holds numbers, and may be one."""
    inputs, (numbers, vectors) = columns.as_given(columns.inputs), with_vectors_apart(block.values, columns)
    cells, is_measure, texts = [numbers], [True] * len(inputs), dict[float, str]()
    others = [name for name in block.text if name not in inputs]
    for name in others:
        values, own_texts = _as_numbers(block.text[name])
        cells.append(values[:, None])
        is_measure.append(name not in no_measures and not own_texts)
        texts |= own_texts
    matrix = np.asfortranarray(np.hstack(cells))
    return Batch(
        (*inputs, *others), matrix, np.array(is_measure), rows, local_times(block, zone), dated, texts, vectors=vectors
    )


def _as_numbers(text: pa.Array) -> tuple[Array, Mapping[float, str]]:
    """Return each cell's number, or else its hash; and the text behind each hash. So 7 and 7.0 are one code."""
    encoded = spelled_out(text).dictionary_encode()
    spellings = encoded.dictionary.to_numpy(zero_copy_only=False)
    is_number = pc.match_substring_regex(encoded.dictionary, _NUMBER).to_numpy(zero_copy_only=False)
    values = np.full(len(spellings) + 1, np.nan)
    values[:-1][is_number] = spellings[is_number].astype(float)
    values[:-1][~is_number] = hashes = (pd.util.hash_array(spellings[~is_number], categorize=False) >> 11).astype(float)
    texts = dict(zip(hashes.tolist(), spellings[~is_number].tolist(), strict=True))
    return values[encoded.indices.fill_null(-1).to_numpy()], texts
