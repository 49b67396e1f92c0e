"""A frame with columns of lists, as the matrix that scikit-learn takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from eigenline.core import AnyArray
from eigenline.prepare.columns import Columns
from eigenline.schemas.settings import Reading
from eigenline.sources.frames import Frame
from eigenline.sources.vectors import vector_of_element, vectors_in, with_known_vectors, with_vectors_found


def unpacked(table: Any, known: Mapping[str, int] | None = None) -> tuple[AnyArray, Columns] | None:
    """Return a frame's cells with a column for each element of its vectors, and what those columns are.

    The result is None for an array, and for a frame with no vector. ``known`` has the lengths that a fit found.
    """
    is_frame = hasattr(table, "__arrow_c_stream__") and hasattr(table, "columns")
    if isinstance(table, pd.DataFrame):
        is_frame, table = any(kind.kind == "O" for kind in table.dtypes), table.reset_index(drop=True)
    if not is_frame:
        return None
    frame = Frame(table, Reading(), {})
    source = with_known_vectors(frame, known, vector_of_element(known)) if known else with_vectors_found(frame, ())
    if not source.vectors:
        return None
    positions = [element for at in range(len(frame.names)) for element in source.vectors.get(at, [at])]
    blocks = [np.array([cells.column(at) for at in positions]) for cells in source.read(0, positions, ())]
    names = [source.names[at] for at in positions]
    return np.hstack(blocks).T, Columns(names, names, vectors=vectors_in(source.read_options))
