"""A night's ``extent`` in a ledger of format 2, by which a file or table was seen to have grown.

It is a text file's size and SHA-256, or for any other source its number of rows and the sum of their hashes.
"""

import hashlib
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenline.schemas.settings import Settings
from eigenline.sources.excerpts import Excerpt, joined, open_file, tables_of
from eigenline.sources.files.opening import find, opened
from eigenline.sources.source import is_text

_SHA256_DIGITS = 64


def rows_of_extent(extent: tuple[int, str], location: str, rows: Excerpt, settings: Settings) -> int:
    """Return how many first rows the extent stands for, or 0 if the file at ``location``, or the rows, differ there."""
    size, digest = extent
    if len(digest) < _SHA256_DIGITS:
        return size if _sum_of_hashes(pa.concat_tables(joined([rows])).slice(0, size)) == digest else 0
    if not location:
        return 0
    with opened(location, unpack=False) as stream, tempfile.TemporaryDirectory(prefix="eigenline-") as folder:
        if hashlib.sha256(start := stream.read(size)).hexdigest() != digest:
            return 0
        (copy := Path(folder, "start")).write_bytes(start)
        return sum(map(len, tables_of(open_file(find([str(copy)])[0], settings, {}))))


def _sum_of_hashes(table: pa.Table) -> str:
    total = 0
    for at, column in enumerate(table.columns):
        if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type) or is_text(column.type):
            is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
            cells = column.cast(pa.float64(), safe=False) if is_number else column.cast(pa.string())
            hashes = pd.util.hash_array(pd.util.hash_array(cells.to_numpy()) + np.uint64(at))
            total += int(hashes[cells.is_valid().to_numpy()].sum())
    return f"{total % 2**64:016x}"
