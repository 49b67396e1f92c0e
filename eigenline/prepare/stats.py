"""What one pass over a table leaves behind. A model is fitted from this, tonight or after pooling nights."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from attrs import Factory, evolve, frozen

from eigenline.core import Array, Indices
from eigenline.core.moments import Digest, Moments, merge
from eigenline.core.sampling import sample_capacity
from eigenline.prepare.identity import canonical_order
from eigenline.prepare.sampling import thinned
from eigenline.sources.block import FILE_SHIFT, Block, join, spelled_out

Tally = Counter[str | None]  # the rows of each spelling in a text column; None for those with no value


@frozen(eq=False)
class Labelled:
    """The rows that have a target."""

    sample: Block
    count: int
    folds: Sequence[Moments] = ()  # of all of them, with a numeric target as the last column


@frozen(eq=False)
class TableStats:
    """The rows that shape a fit. One with a count is here that many times, and one of weight 0 is not here."""

    names: list[str]
    digest: Digest
    sample: Block  # in time order if there is a time column; every row if they fit
    head: Block  # consecutive rows
    labelled: Labelled | None = None
    nights: Indices | None = None  # where each sampled row is from, after pooling
    tallies: Mapping[str, Tally] = Factory(dict)  # by text column
    effective_rows: float | None = None  # what weighted or filled rows are worth; None for columns as they were read
    observed: Array | None = None  # the share of each feature's cells that the imputer did not fill

    @property
    def is_complete(self) -> bool:
        """Return whether the sample holds every row."""
        return len(self.sample) == self.digest.count

    @property
    def has_gaps(self) -> bool:
        """Return whether any numeric cell is missing."""
        return bool((self.digest.observed < self.digest.count).any())

    def select(self, names: Sequence[str], text: Sequence[str] | None = None) -> "TableStats":
        """Return the statistics of these numeric columns, with the named ``text`` columns or else all of those."""
        position = {name: index for index, name in enumerate(self.names)}
        at = np.array([position[name] for name in names], np.intp)
        kept = list(self.sample.text if text is None else text)

        def part(block: Block) -> Block:
            return evolve(block.with_columns(at), text={name: block.text[name] for name in kept})

        labelled = self.labelled
        if labelled:
            folds = [fold.select(np.append(at, len(self.names))) for fold in labelled.folds]
            labelled = Labelled(part(labelled.sample), labelled.count, folds)
        digest = self.digest if names == self.names else self.digest.select(at)
        tallies = {name: self.tallies[name] for name in kept}
        return TableStats(list(names), digest, part(self.sample), part(self.head), labelled, self.nights, tallies)

    def in_canonical_order(self) -> "TableStats":
        """Return the statistics with the sample in an order set by its content, unless there is a time column.

        Without one the order of the rows means nothing, so nothing may depend on it.
        """
        if "time" in self.sample.side:
            return self
        order = canonical_order(self.sample)
        sample = self.sample.take(order)
        head = sample.take(np.arange(min(len(self.head), len(sample))))
        return evolve(self, sample=sample, head=head, nights=None if self.nights is None else self.nights[order])


def tally(text: pa.Array, counts: Array | None = None) -> Tally:
    """Return the rows of each spelling, where each cell stands for its number in ``counts``."""
    if counts is not None:
        distinct = spelled_out(text).dictionary_encode(null_encoding="encode")
        sums = np.bincount(distinct.indices.to_numpy(), counts).astype(np.int64).tolist()
        return +Counter(dict(zip(distinct.dictionary.to_pylist(), sums, strict=True)))
    found = pc.value_counts(text)
    return Counter(dict(zip(found.field("values").to_pylist(), found.field("counts").to_pylist(), strict=True)))


def pool(nights: Sequence[TableStats], with_target: bool) -> TableStats:
    """Return the statistics of several nights as one table, on the columns that they all have."""
    everywhere = set.intersection(*(set(night.names) for night in nights))
    names = [name for name in nights[0].names if name in everywhere]
    aligned = [night.select(names) for night in nights]
    sides = [dict(night.sample.side) for night in aligned]
    if any("target" in side for side in sides):  # a night may come before its targets are known
        for night, side in zip(aligned, sides, strict=True):
            side.setdefault("target", pa.nulls(len(night.sample), pa.string()))
    roles = set.intersection(*map(set, sides))
    texts = [name for name in aligned[0].sample.text if all(name in night.sample.text for night in aligned)]
    samples = [
        Block(
            night.sample.values,
            (number << FILE_SHIFT) + np.arange(len(night.sample)),
            {role: sides[number][role] for role in roles},
            {name: night.sample.text[name] for name in texts},
        )
        for number, night in enumerate(aligned)
    ]
    sample = thinned(join(samples), sample_capacity(len(names), with_target))
    labelled = None
    if "target" in roles:
        known = sample.take(np.flatnonzero(pd.notna(sample.beside("target"))))
        labelled = Labelled(known, len(known))
    return TableStats(
        names,
        merge([night.digest for night in aligned]),
        sample,
        max((night.select(names, texts).head for night in aligned), key=len),
        labelled,
        sample.position >> FILE_SHIFT,
        {name: tally(cells) for name, cells in sample.text.items()},
    )
