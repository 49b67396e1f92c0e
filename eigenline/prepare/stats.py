"""What one pass over a table leaves behind. A model is fitted from this alone, tonight or after pooling nights."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from attrs import frozen

from eigenline.core import Array, Indices
from eigenline.core.moments import Digest, Gaps, Mean, Moments, Rows, merge
from eigenline.core.sampling import sample_capacity, scramble, smallest
from eigenline.formats import packing
from eigenline.sources.block import FILE_SHIFT, Block, join

_STORED_ROWS = 5000


@frozen(eq=False)
class Labelled:
    """The rows that have a target."""

    sample: Block
    count: int
    folds: Sequence[Moments] = ()  # of all of them, with a numeric target as the last column


@frozen(eq=False)
class TableStats:
    names: list[str]
    digest: Digest
    sample: Block  # in time order if there is a time column, else in table order; every row if they fit
    head: Array  # consecutive rows
    labelled: Labelled | None = None
    nights: Indices | None = None  # where each sampled row is from, after pooling

    @property
    def is_complete(self) -> bool:
        return len(self.sample) == self.digest.count

    def select(self, names: Sequence[str]) -> "TableStats":
        if names == self.names:
            return self
        position = {name: index for index, name in enumerate(self.names)}
        at = np.array([position[name] for name in names], np.intp)
        labelled = self.labelled
        if labelled:
            folds = [fold.select(np.append(at, len(self.names))) for fold in labelled.folds]
            labelled = Labelled(labelled.sample.with_columns(at), labelled.count, folds)
        return TableStats(
            list(names), self.digest.select(at), self.sample.with_columns(at), self.head[:, at], labelled, self.nights
        )

    def save(self, folder: Path) -> None:
        """The moments, and a bounded sample."""
        sample = _thinned(self.sample, _STORED_ROWS)
        packing.save(_Stored(self.names, self.digest, sample.values, self.head), folder, "moments")
        beside = {role: cells for role, cells in sample.side.items() if role in ("target", "group", "time")}
        if "id" in sample.side:  # as text, so that the ids of any two nights can be pooled
            beside["id"] = sample.side["id"].cast(pa.string())
        if "target" in beside:  # as text, which a night with no value yet has too
            beside["target"] = pa.array(sample.beside("target"), from_pandas=True).cast(pa.string())
        pq.write_table(pa.table({"position": sample.position, **beside}), folder / "beside.parquet")

    @classmethod
    def load(cls, folder: Path) -> "TableStats":
        stored = packing.load(folder, "moments", _Stored, Moments, Rows, Mean, Gaps)
        beside = pq.ParquetFile(folder / "beside.parquet").read()
        side = {role: beside[role].combine_chunks() for role in beside.column_names[1:]}
        return cls(stored.names, stored.digest, Block(stored.sample, beside["position"].to_numpy(), side), stored.head)


@frozen(eq=False)
class _Stored:
    names: list[str]
    digest: Digest
    sample: Array
    head: Array


def pool(nights: Sequence[TableStats], with_target: bool) -> TableStats:
    """Several nights as one table, on the columns that they all have."""
    everywhere = set.intersection(*(set(night.names) for night in nights))
    names = [name for name in nights[0].names if name in everywhere]
    each = [night.select(names) for night in nights]
    sides = [dict(night.sample.side) for night in each]
    if any("target" in side for side in sides):  # a night may come before its targets are known
        for night, side in zip(each, sides, strict=True):
            side.setdefault("target", pa.nulls(len(night.sample), pa.string()))
    roles = set.intersection(*map(set, sides))
    samples = [
        Block(
            night.sample.values,
            (number << FILE_SHIFT) + np.arange(len(night.sample)),
            {role: sides[number][role] for role in roles},
        )
        for number, night in enumerate(each)
    ]
    sample = _thinned(join(samples), sample_capacity(len(names), with_target))
    head = max((night.head for night in each), key=len)
    labelled = None
    if "target" in roles:
        known = sample.take(np.flatnonzero(pd.notna(sample.beside("target"))))
        labelled = Labelled(known, len(known))
    return TableStats(
        names, merge([night.digest for night in each]), sample, head, labelled, sample.position >> FILE_SHIFT
    )


def _thinned(block: Block, capacity: int) -> Block:
    return block.take(smallest(scramble(block.position), capacity))
