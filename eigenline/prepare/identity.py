"""Rows known by what they hold and not by where they stand: for samples and folds that shuffling cannot change."""

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import evolve

from eigenline.core import AnyArray, Array, Indices
from eigenline.core.cross_validation.folds import FOLDS
from eigenline.core.sampling import evenly_spaced, row_hashes, scramble
from eigenline.core.threads import chunks
from eigenline.sources.block import Block
from eigenline.sources.columns.codes import ranges_of
from eigenline.sources.hashing import text_hashes

_SAMPLED_BY = 12  # columns, which tell rows apart as well as all of them
_MOST_ALIKE = 20  # rows of a block that go into or out of a sample together
_BEYOND_CHANCE = 20  # times as many of a row as independent columns would give


def sampling_keys(block: Block) -> Array:
    """Return a seeded key in [0, 1) for each row, from what it holds.

    Many rows alike go by their position, or all would be sampled or none.
    """
    columns = evenly_spaced(np.arange(block.values.shape[1]), _SAMPLED_BY)
    hashes = row_hashes(block.values[:, columns])
    hashes = hashes if len(columns) > 1 else _with_text(hashes, block)
    codes = pd.factorize(hashes)[0]
    return scramble(np.where(np.bincount(codes)[codes] > _MOST_ALIKE, block.position.astype(np.uint64), hashes))


def canonical_order(block: Block) -> Indices:
    """Return a seeded shuffle that gives the same sequence whatever the order of the rows, and the columns' units."""
    return content_order(block)[np.random.default_rng(0).permutation(len(block))]


@np.errstate(invalid="ignore", over="ignore")  # an infinity is for the reader to report
def content_order(block: Block) -> Indices:
    """Return the rows sorted by what they hold, with each column measured in its range. Copies come together."""
    lowest, highest = ranges_of(block.values)
    spans = np.where(highest > lowest, highest - lowest, 1)
    # A sum that few different rows share, rounded so that neither the order of adding nor a unit shows.
    sizes = np.empty(len(block), np.float32)
    for rows in chunks(*block.values.shape):
        centred = block.values[rows] - lowest
        sizes[rows] = np.fmax(np.square(centred, out=centred), 0, out=centred) @ spans**-2.0
    order = np.argsort(sizes)
    same = np.diff(sizes[order]) == 0
    if len(tied := np.flatnonzero(np.append(same, False) | np.append(False, same))):
        at = np.sort(order[tied])
        alike = block.take(at)
        hashes = row_hashes(((alike.values - lowest) / spans).astype(np.float32).astype(float))
        order[tied] = at[np.lexsort((*_beside(alike), _with_text(hashes, alike), sizes[at]))]
    return order


def with_copies_merged(block: Block) -> Block:
    """Return each different row once, with the counts of its copies added up."""
    hashes = _with_text(row_hashes(np.column_stack([block.values, *_beside(block)])), block)
    codes = pd.factorize(hashes)[0]
    merged = block.take(np.unique(codes, return_index=True)[1])
    return evolve(merged, side=merged.side | {"count": pa.array(np.bincount(codes, block.beside("count")))})


def _beside(block: Block) -> list[Indices]:
    """Return, for each side column that shapes a fit, the place of each cell among that column's values."""
    roles = (role for role in ("target", "weight", "group", "time", "period") if role in block.side)
    return [pd.factorize(block.beside(role), sort=True)[0] for role in roles]


def copies(block: Block) -> Indices:
    """Return a number for each row, which its copies share.

    Rows that agree by chance, in a few coarse columns, do not.
    """
    codes = pd.factorize(_with_text(row_hashes(block.values), block))[0]
    sizes = np.bincount(codes)[codes]
    repeated = np.flatnonzero((sizes > 1) & (sizes <= len(block) / FOLDS))
    if not len(repeated):
        return np.arange(len(block))
    chance = np.full(len(repeated), float(len(sizes)))
    for column in (*block.values.T[:200], *(cells.to_numpy(zero_copy_only=False) for cells in block.text.values())):
        values = pd.factorize(column, use_na_sentinel=False)[0]
        chance *= np.bincount(values)[values[repeated]] / len(block)
    grouped = np.isin(np.arange(len(block)), repeated[sizes[repeated] > _BEYOND_CHANCE * chance])
    return pd.factorize(np.where(grouped, codes, len(block) + np.arange(len(block))))[0]


def _with_text(hashes: AnyArray, block: Block) -> AnyArray:
    for name in sorted(block.text):
        hashes = hashes * np.uint64(31) + text_hashes(block.text[name])
    return hashes
