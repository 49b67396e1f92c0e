"""Rows as their changes from the row before them in time: the transforms ``diff`` and ``return``."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
from attrs import evolve, frozen

from eigenline.core import Array, Indices
from eigenline.sources.block import Block

DIFF, RETURN = "diff", "return"
CHANGES = (DIFF, RETURN)


def change(kind: str, now: Array, before: Array) -> Array:
    """Return the difference, or the return as a fraction. A value of 0 or less has no return after it."""
    return now - before if kind == DIFF else now / np.where(before > 0, before, np.nan) - 1


@frozen(eq=False)
class Changes:
    """Where the row before each of a piece's rows is, so that the piece can be read by itself.

    In a table in time order that row is mostly a little above, and has just been read. The others are held here.
    """

    columns: Mapping[str, Indices]  # of a block, by the kind of change
    above: Indices  # how many rows above it is; 0 if it is held
    held: Array  # the rows that are not above, and last a row of gaps
    place: Indices  # where it is in `held`; -1 for a series' first row
    counts_rows: bool  # whether any row of the table is a first one, which must then count for nothing in a fit

    def of(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Yield the piece's blocks with changes in place of values. A series' first row has gaps."""
        recent, start, reach = self.held[:0], 0, self.above.max(initial=1)
        for block in blocks:
            rows = slice(start, start := start + len(block))
            above, place = self.above[rows], self.place[rows]
            recent = np.vstack([recent[max(len(recent) - reach, 0) :], block.values])
            before = recent[np.arange(len(recent) - len(block), len(recent)) - above]
            before[above == 0] = self.held[place[above == 0]]
            values, side = block.values.copy("K"), block.side
            for kind, at in self.columns.items():
                values[:, at] = change(kind, values[:, at], before[:, at])
            if self.counts_rows:
                counts = block.beside("count") if "count" in side else 1.0
                side = side | {"count": pa.array(np.where((above == 0) & (place < 0), 0, counts))}
            yield evolve(block, values=values, side=side)
