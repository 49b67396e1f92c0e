"""The sample of a table's rows: the same whatever the order of the rows and the units of the columns."""

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import Factory, define, evolve

from eigenline.core import Array
from eigenline.core.sampling import row_hashes, sample_capacity, smallest
from eigenline.prepare.identity import content_order, sampling_keys, with_copies_merged
from eigenline.sources.block import Block, join

_HELD_CELLS, _HELD_ROWS = 8_000_000, 500_000


def thinned(block: Block, capacity: int) -> Block:
    """Return up to ``capacity`` rows in their order, spread evenly over the different rows.

    A row with a count is that many rows, and so may come several times.
    """
    if "count" not in block.side and len(block) <= capacity:
        return block
    counts = block.beside("count") if "count" in block.side else np.ones(len(block))
    block = evolve(block, side={role: cells for role, cells in block.side.items() if role != "count"})
    if not counts.all():
        block, counts = block.take(np.flatnonzero(counts)), counts[counts > 0]
    if counts.sum() <= capacity:
        return block if (counts == 1).all() else block.take(np.repeat(np.arange(len(block)), counts.astype(int)))
    order = content_order(block)
    points = (np.arange(capacity) + 0.5) * (counts.sum() / capacity)
    return block.take(np.sort(order[np.searchsorted(np.cumsum(counts[order]), points)]))


@define
class Shortlist:
    """The rows with the smallest keys seen so far, in table order."""

    capacity: int
    ceiling: float = np.inf
    blocks: list[Block] = Factory(list)
    keys: list[Array] = Factory(list)

    def offer(self, block: Block, keys: Array) -> None:
        """Take in those of the rows that may be among the smallest."""
        rows = np.flatnonzero(keys < self.ceiling)
        rows = rows[smallest(keys[rows], self.capacity)]
        self.blocks.append(block if len(rows) == len(block) else block.take(rows))
        self.keys.append(keys[rows])
        if sum(map(len, self.keys)) > 1.5 * self.capacity:
            self.rows()

    def rows(self) -> Block:
        """Return the rows on the list."""
        block, keys = join(self.blocks), np.concatenate(self.keys)
        if len(keys) > self.capacity:
            kept = smallest(keys, self.capacity)
            block, keys = block.take(kept), keys[kept]
            self.ceiling = float(keys.max())
        self.blocks, self.keys = [block], [keys]
        return block


def joined_lists(first: dict[str, Shortlist], second: dict[str, Shortlist]) -> dict[str, Shortlist]:
    """Return new lists that have seen the rows of both."""
    joined = {
        name: evolve(earlier, blocks=list(earlier.blocks), keys=list(earlier.keys)) for name, earlier in first.items()
    }
    for name, later in second.items():
        for block, keys in zip(later.blocks, later.keys, strict=True):
            joined[name].offer(block, keys)
    return joined


def rows_to_hold(columns: int) -> int:
    """Return how many rows of that width a `Sampler` holds whole."""
    return max(min(_HELD_CELLS // max(columns, 1), _HELD_ROWS), sample_capacity(columns, with_target=True))


@define(eq=False)
class Sampler:
    """Gathers a table's blocks for its samples: of "all" rows, and of the "labelled" ones, which have a target.

    It holds every row while they fit, with copies merged if that is what it takes, and draws at the end. Only then is
    each column's range known, which a draw needs to ignore units. Of a larger table it keeps the rows with the
    smallest hashes.
    """

    lists: dict[str, Shortlist]
    room: int  # rows
    expected: int  # about how many the table has
    every_row: list[Block] | None = Factory(list)  # None once they do not fit

    @classmethod
    def of(cls, columns: int, rows: int, counted: bool) -> "Sampler":
        """Return one for about that many ``rows``, or exactly that many if they were ``counted``."""
        capacity, labelled = sample_capacity(columns), sample_capacity(columns, with_target=True)
        # Knowing the rows, nearly all that the sample will not keep need never be copied.
        ceiling = 1.3 * capacity / rows if counted and rows else np.inf
        return cls({"all": Shortlist(capacity, ceiling), "labelled": Shortlist(labelled)}, rows_to_hold(columns), rows)

    def offer(self, block: Block, keys: Array | None = None) -> None:
        """Take in the next rows, with their `sampling_keys` if those are at hand."""
        block = evolve(block, side={"count": pa.array(np.ones(len(block)))} | block.side)
        if self.every_row is None:
            keys = (sampling_keys(block) if keys is None else keys) / np.maximum(block.beside("count"), 1e-300)
            self.lists["all"].offer(block, keys)
            if "target" in block.side:
                self.lists["labelled"].offer(block, np.where(pd.notna(block.beside("target")), keys, np.inf))
        elif not self.every_row and self.expected > 2 * self.room and _has_no_copies(block):
            self.every_row = None
            self.offer(block, keys)
        elif sum(map(len, held := [*self.every_row, block])) <= self.room:
            self.every_row = held
        elif not _has_no_copies(held[0]) and len(merged := with_copies_merged(join(held))) <= self.room / 2:
            self.every_row = [merged]
        else:
            self.every_row = held
            self._let_go()

    def joined(self, later: "Sampler") -> "Sampler":
        """Return a new one that has seen the rows of both."""
        both = evolve(self, lists=joined_lists(self.lists, {}))
        if later.every_row is None:
            both._let_go()
            return evolve(both, lists=joined_lists(both.lists, later.lists))
        for block in later.every_row:
            both.offer(block)
        return both

    def sample(self, name: str) -> Block:
        """Return the sample of "all" rows or of the "labelled" ones, in table order."""
        shortlist = self.lists[name]
        if self.every_row is None:
            rows = shortlist.rows()
            if (counts := rows.beside("count")).max(initial=1) == 1:
                return thinned(rows, len(rows))
            # A row was kept with a chance in proportion to its count, and stands for those that were not.
            stands_for = pa.array(np.maximum(counts, 1 / shortlist.ceiling).round())
            return thinned(evolve(rows, side=rows.side | {"count": stands_for}), shortlist.capacity)
        rows = join(self.every_row)
        if name == "labelled":
            rows = rows.take(np.flatnonzero(pd.notna(rows.beside("target"))))
        return thinned(rows, shortlist.capacity)

    def _let_go(self) -> None:
        held, self.every_row = self.every_row or [], None
        for block in held:
            self.offer(block)


def _has_no_copies(block: Block) -> bool:
    """Return whether rows differ so freely that merging copies would save nothing. A merged block has had some."""
    return block.beside("count").max() == 1 and len(block) > 100 and pd.Index(row_hashes(block.values)).is_unique
