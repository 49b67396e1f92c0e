"""A run of rows after reading: the numbers, the columns read beside them, and where each row stands."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from attrs import Factory, evolve, frozen

from eigenline.core import AnyArray, Array, Indices

BLOCK_CELLS = 900_000  # under 8 MB: a larger block takes fresh pages from the system each time
FILE_SHIFT = 40  # a row's position is its file's number times 2**40, plus its number in that file


@frozen(eq=False)
class Block:
    """Some rows of a table: their numbers (rows by columns), positions, side columns and text columns."""

    values: Array
    position: AnyArray
    side: dict[str, pa.Array] = Factory(dict)  # by role; times are seconds
    # By column: categories, and what the contract checks as text. Dictionaries as read, and strings once rows are kept.
    text: dict[str, pa.Array] = Factory(dict)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Indices) -> "Block":
        """Return the rows at these positions, with their text as plain strings."""
        side = {role: cells.take(rows) for role, cells in self.side.items()}
        text = {name: spelled_out(cells.take(rows)) for name, cells in self.text.items()}
        values = self.values.T.take(rows, 1).T if self.values.flags.f_contiguous else self.values[rows]
        return Block(values, self.position[rows], side, text)

    def with_columns(self, columns: Indices) -> "Block":
        """Return the block with only the numeric columns at these positions."""
        keeps_all = np.array_equal(columns, np.arange(self.values.shape[1]))
        return self if keeps_all else evolve(self, values=self.values[:, columns])

    def blocks(self) -> Iterator["Block"]:
        """Yield the block in runs of rows of the size that a file's come in, without the text columns."""
        step = max(BLOCK_CELLS // max(self.values.shape[1], 1), 2 * self.values.shape[1])
        for start in range(0, len(self), step):
            rows = slice(start, start + step)
            yield Block(
                self.values[rows], self.position[rows], {role: cells[rows] for role, cells in self.side.items()}
            )

    @property
    def weights(self) -> Array | None:
        """Return each row's weight, or None if the table has no weight column."""
        return self.beside("weight") if "weight" in self.side else None

    @property
    def weights_or_ones(self) -> Array:
        """Return each row's weight, which is 1 if the table has no weight column."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def counts(self) -> Array | None:
        """Return how many rows each stands for in a fit (0 at the weight 0), or None if each stands for one."""
        counts, weights = self.beside("count") if "count" in self.side else None, self.weights
        if weights is None or weights.all():
            return counts
        return np.where(weights > 0, 1.0 if counts is None else counts, 0)

    def counted(self) -> "Block":
        """Return the rows that shape a fit, with `counts` beside them. If none does, one stays with the count 0."""
        counts = np.ones(len(self)) if self.counts is None else self.counts
        block = evolve(self, side=self.side | {"count": pa.array(counts)})
        return block if counts.all() else block.take(np.flatnonzero(counts) if counts.any() else np.zeros(1, np.intp))

    @property
    def times(self) -> Array | None:
        """Return each row's time in seconds, or None if the table has no time column."""
        return self.beside("time") if "time" in self.side else None

    def beside(self, role: str) -> AnyArray:
        """Return the side column with this role, such as "id" or "target", as a NumPy array."""
        return self.side[role].to_numpy(zero_copy_only=False)


def spelled_out(cells: pa.Array) -> pa.Array:
    """Return a dictionary-encoded array as plain values, and any other as it is."""
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def join(blocks: Sequence[Block]) -> Block:
    """Return the blocks' rows as one block, with its text as plain strings."""
    text = {name: pa.concat_arrays([spelled_out(block.text[name]) for block in blocks]) for name in blocks[0].text}
    if len(blocks) == 1:
        return evolve(blocks[0], text=text)
    return Block(
        np.concatenate([block.values for block in blocks]),
        np.concatenate([block.position for block in blocks]),
        {role: pa.concat_arrays([block.side[role] for block in blocks]) for role in blocks[0].side},
        text,
    )
