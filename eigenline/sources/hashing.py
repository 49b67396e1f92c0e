"""Hashes of cells and rows as they arrive, by which two sendings of the same rows are recognized.

They are stored with a data set, so a change here makes every kept night look edited.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from eigenline.core import AnyArray
from eigenline.sources.names import folded

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_EXACT_IN_A_FLOAT = 2**53


def cell_hashes(column: pa.Array | pa.ChunkedArray) -> AnyArray:
    """Return a hash of each cell, and 0 for an empty one. A number has one hash, as text and in any type."""
    cells = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
        cells = pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())
    if pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.timestamp("us", cells.type.tz), safe=False).cast(pa.int64())
    numbers = _as_numbers(cells)
    hashes = pd.util.hash_array(numbers + 0.0)  # which makes -0.0 and 0.0 one
    is_text = ~(np.abs(numbers) < _EXACT_IN_A_FLOAT)
    if is_text.any():
        texts = cells.filter(is_text).cast(pa.string()).fill_null("").dictionary_encode()
        spellings = texts.dictionary.to_numpy(zero_copy_only=False)
        known = np.where(spellings == "", 0, pd.util.hash_array(spellings, categorize=False))
        hashes[is_text] = known[texts.indices.to_numpy()]
    return hashes


def _as_numbers(cells: pa.Array) -> AnyArray:
    try:
        numbers = cells.cast(pa.float64(), safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        texts = cells.cast(pa.string())
        numbers = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, None).cast(pa.float64())
    return np.asarray(numbers.to_numpy(zero_copy_only=False))


def row_hashes(table: pa.Table) -> AnyArray:
    """Return a hash of each row. The order of the columns does not count, and nor does an empty cell."""
    names = pd.util.hash_array(np.array([folded(name) for name in table.column_names], object))
    hashes = np.zeros(len(table), np.uint64)
    for name, column in zip(names, table.columns, strict=True):
        hashes += cell_hashes(column) * (name | np.uint64(1))
    return pd.util.hash_array(hashes)


def numbered(hashes: AnyArray) -> AnyArray:
    """Return hashes that are all distinct: the second of two equal ones differs from the first, in any array alike."""
    repeats = pd.Series(hashes).groupby(hashes, sort=False).cumcount().to_numpy(np.uint64)
    return pd.util.hash_array(hashes) + repeats


def fingerprint(hashes: AnyArray) -> int:
    """Return one number for some rows, whatever their order. That of two sets of rows is the sum, modulo 2**64."""
    return int(hashes.sum(dtype=np.uint64))
