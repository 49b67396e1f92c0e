"""A run of rows after reading: the numbers, the columns read beside them, and where each row stands."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from attrs import frozen

from eigenline.core import AnyArray, Array, Indices

FILE_SHIFT = 40  # a row's position is its file's number times 2**40, plus its number in that file


@frozen(eq=False)
class Block:
    values: Array
    position: AnyArray
    side: dict[str, pa.Array]  # by role; times are seconds

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Indices) -> "Block":
        return Block(
            self.values[rows], self.position[rows], {role: cells.take(rows) for role, cells in self.side.items()}
        )

    def with_columns(self, columns: Indices) -> "Block":
        keeps_all = np.array_equal(columns, np.arange(self.values.shape[1]))
        return self if keeps_all else Block(self.values[:, columns], self.position, self.side)

    def beside(self, role: str) -> AnyArray:
        return self.side[role].to_numpy(zero_copy_only=False)


def join(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    side = {role: pa.concat_arrays([block.side[role] for block in blocks]) for role in blocks[0].side}
    return Block(np.concatenate([b.values for b in blocks]), np.concatenate([b.position for b in blocks]), side)
