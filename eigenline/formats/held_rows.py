"""``rows/NAME/``: rows as they arrived, so that a night can run again when more come, whatever became of their file.

Beside the excerpt's Arrow files, ``marks.npy`` and ``hashes.npy`` have each row's cursor value and hash. Those two stay
when the rows are deleted to save space, and still tell a late row from one that was scored. ``corrects.npy`` has the
hashes of the rows of other sources that these have replaced.
"""

import secrets
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from attrs import frozen

from eigenline.core import AnyArray, Indices
from eigenline.formats import durable
from eigenline.sources.excerpts import Excerpt


@frozen
class HeldRows(Excerpt):
    """An excerpt in the store."""

    @classmethod
    def new(cls, parent: Path) -> "HeldRows":
        """Return an empty excerpt in a new, randomly named folder under ``parent``."""
        (folder := parent / secrets.token_hex(8)).mkdir(parents=True)
        return cls(folder)

    def finish(self, **arrays: AnyArray) -> None:
        """Save arrays beside the rows, and make all of it outlast a power cut."""
        for name, values in arrays.items():
            np.save(self.folder / f"{name}.npy", values)
        durable.flush(self.folder)

    def split(self, groups: Mapping[int, Indices]) -> dict[int, "HeldRows"]:
        """Return a copy of each group of rows, made in one pass. A group's row numbers are in ascending order."""
        copies, start = {label: HeldRows.new(self.folder.parent) for label in groups}, 0
        for piece, origin in self.pieces() if groups else ():
            for label, rows in groups.items():
                low, high = np.searchsorted(rows, [start, start + len(piece)])
                if low < high:
                    copies[label].add(piece.take(rows[low:high] - start), origin)
            start += len(piece)
        cursor_values, hashes = self.cursor_values, self.hashes
        for label, rows in groups.items():
            copies[label].finish(marks=cursor_values[rows], hashes=hashes[rows], corrects=self.load("corrects"))
        return copies
