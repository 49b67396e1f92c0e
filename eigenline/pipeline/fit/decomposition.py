"""From a checked table to its spectrum: standardize, then decompose."""

from collections.abc import Callable
from functools import partial, reduce
from typing import TypeVar

import numpy as np
from attrs import frozen

from eigenline.core import Array, rules
from eigenline.core.moments import Digest, merge
from eigenline.core.spectrum import Spectrum, decompose, from_root, needs_rows, triangular_root
from eigenline.prepare.preparation import Preparation
from eigenline.prepare.stats import TableStats
from eigenline.sources.block import Block
from eigenline.sources.table import Piece
from eigenline.sources.visiting import Visitor, each_block

R = TypeVar("R")


@frozen(eq=False)
class AllRows:
    """One more pass over pieces that hold rows, or over a block in memory."""

    pieces: list[Piece] | Block
    visitor: Visitor

    def fold(self, work: Callable[[Block], R], combine: Callable[[R, R], R]) -> R:
        """Return the results of ``work`` on every block, combined in order."""
        if isinstance(self.pieces, Block):
            return _over_blocks(work, combine, self.pieces)
        return self.visitor.reduce(partial(_over_blocks, work, combine), combine, self.pieces)

    def digest(self, work: Callable[[Block], Digest]) -> Digest:
        """Return the merge of the digests that ``work`` makes of every block."""
        return self.fold(work, _merged)


def _over_blocks(work: Callable[[Block], R], combine: Callable[[R, R], R], piece: Piece | Block) -> R:
    return reduce(combine, (found for _, found in each_block(work, piece.blocks())))


def _merged(first: Digest, second: Digest) -> Digest:
    return merge([first, second])


def decompose_table(
    preparation: Preparation,
    features: TableStats,
    request: rules.Request,
    rows: AllRows | None,
    most: int | None = None,
) -> Spectrum:
    """Return the table's spectrum, from its moments.

    If the components asked for are too small for the moments to resolve, it comes from an SVD in one more pass over the
    ``rows``.
    """
    spectrum = decompose(features.digest, preparation.scaling, most)
    # Weights, fills and the choice of the bulk are in the moments alone.
    if not rows or not needs_rows(spectrum, request) or features.effective_rows or preparation.robust:
        return spectrum
    root = rows.fold(partial(_root_of, preparation), _stacked_root)
    return from_root(root, preparation.scaling, features.digest.count)


def _root_of(preparation: Preparation, block: Block) -> Array:
    scaled = preparation.scaled(block)
    return triangular_root([scaled if block.counts is None else scaled * np.sqrt(block.counts)[:, None]])


def _stacked_root(first: Array, second: Array) -> Array:
    return triangular_root([first, second])
