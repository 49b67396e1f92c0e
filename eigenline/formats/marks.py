"""``marks/NIGHT.npy``: a night's values of `since`, in order, by which a row that comes late is told from its own."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from eigenline.core import Array
from eigenline.formats import durable


def write_marks(marks: Array, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    np.save(path, marks)
    durable.flush_one(path)


def read_marks(path: Path) -> Array | None:
    """None if the file is missing or damaged."""
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(path), float)
    return None
