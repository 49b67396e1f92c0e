"""Hashes of cells and rows as they arrive, by which two sendings of the same rows are recognized.

They are stored with a data set, so a change here makes every kept night look edited.
"""

from contextlib import suppress
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from eigenline.core import AnyArray, sampling
from eigenline.sources.block import spelled_out
from eigenline.sources.columns.names import folded
from eigenline.sources.vectors import holds_numbers, lengths_of, numbers_of
from eigenline.sources.widening import as_text

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_EXACT_IN_A_FLOAT = 2**53
_AS_TIMES = [[pa.timestamp("us", zone), pa.int64(), pa.float64()] for zone in (None, "UTC")]  # the casts to take


def cell_hashes(column: pa.Array | pa.ChunkedArray) -> AnyArray:
    """Return a hash of each cell, and 0 for an empty one. A number or time has one hash, whatever its type."""
    cells = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if holds_numbers(cells.type):
        return _list_hashes(cells)
    numbers = as_numbers(cells)
    hashes = pd.util.hash_array(numbers + 0.0) + np.uint64(1)  # -0.0 is 0.0, and neither is an empty cell
    is_text = ~(np.abs(numbers) < _EXACT_IN_A_FLOAT)
    if is_text.any():
        texts = as_text(cells.filter(is_text)).fill_null("")
        hashes[is_text] = np.where(pc.equal(texts, ""), 0, text_hashes(texts))
    return hashes


def text_hashes(text: pa.Array) -> AnyArray:
    """Return a hash of each cell's spelling, which is worked out once for each. A null is the empty text."""
    distinct = spelled_out(text).fill_null("").dictionary_encode()
    spellings = distinct.dictionary.to_numpy(zero_copy_only=False)
    return pd.util.hash_array(spellings, categorize=False)[distinct.indices.to_numpy()]


def _list_hashes(lists: pa.Array) -> AnyArray:
    """Return a hash of each list of numbers, in which their order counts."""
    lengths = lengths_of(lists)
    hashes = np.zeros(len(lists), np.uint64)
    for length in np.unique(lengths[lengths > 0]):
        numbers = numbers_of(lists.filter(lengths == length)).reshape(-1, length)
        hashes[lengths == length] = sampling.row_hashes(numbers.astype(float)) + np.uint64(length)
    return hashes


def as_numbers(cells: pa.Array | pa.ChunkedArray) -> AnyArray:
    """Return the cells that are plain numbers or ISO times as numbers, and NaN for the others."""
    is_time = pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)
    for steps in _AS_TIMES if is_time else ([pa.float64()], *_AS_TIMES):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return np.asarray(reduce(lambda array, kind: array.cast(kind, safe=False), steps, cells))
    texts = as_text(cells)
    return np.asarray(pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, None).cast(pa.float64()))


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
