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
    values: Array
    position: AnyArray
    side: dict[str, pa.Array] = Factory(dict)  # by role; times are seconds
    # By column: categories, and what the contract checks as text. Dictionaries as read, and strings once rows are kept.
    text: dict[str, pa.Array] = Factory(dict)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Indices) -> "Block":
        side = {role: cells.take(rows) for role, cells in self.side.items()}
        text = {name: spelled_out(cells.take(rows)) for name, cells in self.text.items()}
        values = self.values.T.take(rows, 1).T if self.values.flags.f_contiguous else self.values[rows]
        return Block(values, self.position[rows], side, text)

    def with_columns(self, columns: Indices) -> "Block":
        keeps_all = np.array_equal(columns, np.arange(self.values.shape[1]))
        return self if keeps_all else evolve(self, values=self.values[:, columns])

    def blocks(self) -> Iterator["Block"]:
        """Its numbers in runs of rows, as a file's come."""
        step = max(BLOCK_CELLS // max(self.values.shape[1], 1), 2 * self.values.shape[1])
        for start in range(0, len(self), step):
            rows = slice(start, start + step)
            yield Block(
                self.values[rows], self.position[rows], {role: cells[rows] for role, cells in self.side.items()}
            )

    @property
    def weights(self) -> Array | None:
        return self.beside("weight") if "weight" in self.side else None

    @property
    def weights_or_ones(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def counts(self) -> Array | None:
        """How many rows each stands for in a fit, which is none at the weight 0. None if each is one."""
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
        return self.beside("time") if "time" in self.side else None

    def beside(self, role: str) -> AnyArray:
        return self.side[role].to_numpy(zero_copy_only=False)


def spelled_out(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def join(blocks: Sequence[Block]) -> Block:
    text = {name: pa.concat_arrays([spelled_out(block.text[name]) for block in blocks]) for name in blocks[0].text}
    if len(blocks) == 1:
        return evolve(blocks[0], text=text)
    return Block(
        np.concatenate([block.values for block in blocks]),
        np.concatenate([block.position for block in blocks]),
        {role: pa.concat_arrays([block.side[role] for block in blocks]) for role in blocks[0].side},
        text,
    )
