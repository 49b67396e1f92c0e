"""One type for a column whose files, batches or sendings disagree on it."""

from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa

from eigenline.sources.vectors import holds_numbers


def common_type(types: Iterable[pa.DataType]) -> pa.DataType:
    """Return the narrowest type that holds cells of all these: whole numbers, numbers, vectors, text or bytes."""
    kinds = set(types) - {pa.null()}
    if len(kinds) < 2:
        return next(iter(kinds), pa.null())
    if all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds):
        return pa.int64() if all(map(pa.types.is_integer, kinds)) else pa.float64()
    if all(map(holds_numbers, kinds)):
        return pa.list_(pa.float64())
    return pa.binary() if pa.binary() in kinds else pa.string()


def as_type(cells: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> pa.Array:
    """Return the cells in their own type, or in one that `common_type` gave for it."""
    if cells.type == kind:
        return cells
    return (as_text(cells) if kind in (pa.string(), pa.binary()) else cells).cast(kind, safe=False)


def as_one_column(pieces: list[pa.Array]) -> pa.ChunkedArray:
    """Return the pieces one after the other, in their common type."""
    kind = common_type(piece.type for piece in pieces)
    return pa.chunked_array([as_type(piece, kind) for piece in pieces], kind)


def as_text(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return cells of any type as text."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return cells.cast(pa.string())
    return pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())
