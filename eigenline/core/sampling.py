"""A seeded sample of rows that does not depend on how the table is cut into blocks.

Each row's key is a hash. The rows with the smallest keys are the sample, so samples merge.
"""

import numpy as np

from eigenline.core import AnyArray, Array, Indices
from eigenline.core.threads import chunks

_ROWS, _ROWS_WITH_TARGET, _LEAST_ROWS, _CELLS = 20_000, 100_000, 2_000, 8_000_000


def sample_capacity(columns: int, with_target: bool = False) -> int:
    """Return how many rows a sample may hold: fewer for a wide table, and more with a target."""
    return int(np.clip(_CELLS // max(columns, 1), _LEAST_ROWS, _ROWS_WITH_TARGET if with_target else _ROWS))


def scramble(numbers: AnyArray) -> Array:
    """Return a pseudo-random value in [0, 1) for each whole number (the SplitMix64 finalizer)."""
    bits = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


def row_hashes(values: Array) -> AnyArray:
    """Return a 64-bit hash of each row. Equal rows have equal hashes."""
    odd = (scramble(np.arange(values.shape[1])) * 2.0**63).astype(np.uint64) | np.uint64(1)
    hashes = np.empty(len(values), np.uint64)
    for rows in chunks(*values.shape):
        bits = (np.fmax(values[rows], -np.inf) + 0.0).view(np.uint64)  # every NaN alike, and no negative zero
        bits ^= bits >> np.uint64(29)  # a whole number's low bits are all zero
        hashes[rows] = bits @ odd
    return hashes


def smallest(keys: Array, capacity: int) -> Indices:
    """Return the positions of the ``capacity`` smallest keys, in their original order.

    Of equal keys the earlier ones stay.
    """
    if len(keys) <= capacity:
        return np.arange(len(keys))
    edge = np.partition(keys, capacity - 1)[capacity - 1]
    below = np.flatnonzero(keys < edge)
    return np.sort(np.append(below, np.flatnonzero(keys == edge)[: capacity - len(below)]))


def evenly_spaced(rows: AnyArray, most: int) -> AnyArray:
    """Return every n-th row, with the smallest n that leaves at most ``most`` rows."""
    return rows[:: -(-len(rows) // most) or 1]


def sample_positions(rows: int, capacity: int) -> Indices:
    """Return up to ``capacity`` pseudo-random row positions, in order. They are the same on every call."""
    return smallest(scramble(np.arange(rows)), capacity)
