"""The first pass: each piece becomes its moments, a sample of its rows and a list of its faults."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from attrs import Factory, define, evolve, frozen

from eigenline.core import Array
from eigenline.core.moments import Digest, Moments, digest, merge
from eigenline.core.sampling import sample_capacity, scramble, smallest
from eigenline.core.validation.components import with_target
from eigenline.core.validation.folds import FOLDS
from eigenline.sources.block import Block, join
from eigenline.sources.findings import Findings
from eigenline.sources.table import Piece
from eigenline.sources.visiting import each_block

_HEAD_ROWS, _HEAD_CELLS = 2000, 2_000_000


@define
class Shortlist:
    """The rows with the smallest keys seen so far, in table order."""

    capacity: int
    ceiling: float = np.inf
    blocks: list[Block] = Factory(list)
    keys: list[Array] = Factory(list)

    def offer(self, block: Block, keys: Array) -> None:
        rows = np.flatnonzero(keys < self.ceiling)
        rows = rows[smallest(keys[rows], self.capacity)]
        self.blocks.append(block if len(rows) == len(block) else block.take(rows))
        self.keys.append(keys[rows])
        if sum(map(len, self.keys)) > 1.5 * self.capacity:
            self.rows()

    def rows(self) -> Block:
        block, keys = join(self.blocks), np.concatenate(self.keys)
        if len(keys) > self.capacity:
            kept = smallest(keys, self.capacity)
            block, keys = block.take(kept), keys[kept]
            self.ceiling = float(keys.max())
        self.blocks, self.keys = [block], [keys]
        return block


def joined_lists(first: dict[str, Shortlist], second: dict[str, Shortlist]) -> dict[str, Shortlist]:
    """New lists that have seen the rows of both."""
    joined = {name: evolve(own, blocks=list(own.blocks), keys=list(own.keys)) for name, own in first.items()}
    for name, later in second.items():
        for block, keys in zip(later.blocks, later.keys, strict=True):
            joined[name].offer(block, keys)
    return joined


@frozen(eq=False)
class Scan:
    digest: Digest | None  # None while there is no row
    samples: dict[str, Shortlist]  # of "all" rows, and of the "labelled" ones
    labelled: int
    head: Array | None
    folds: list[Moments | None]
    findings: Findings
    rows: list[int]  # of each piece
    unique: list[pd.DataFrame]


@frozen
class Scanner:
    columns: int
    counted_rows: int  # if the files say; else 0
    by_fold: bool

    def __call__(self, piece: Piece) -> Scan:
        capacity, findings, unique = sample_capacity(self.columns), Findings(), []
        # Knowing the rows, nearly all that the sample will not keep need never be copied.
        samples = {"all": Shortlist(capacity, 1.3 * capacity / self.counted_rows if self.counted_rows else np.inf)}
        samples["labelled"] = Shortlist(sample_capacity(self.columns, with_target=True))
        summary, head, rows, labelled = None, None, 0, 0
        folds: list[Moments | None] = [None] * FOLDS
        for block, (own, own_folds) in each_block(self._digest, piece.blocks(findings)):
            summary, rows = _merged([summary, own]), rows + len(block)
            head = _extended(head, block.values)
            samples["all"].offer(block, keys := scramble(block.position))
            if "target" in block.side:
                labelled += int((known := pd.notna(block.beside("target"))).sum())
                samples["labelled"].offer(block, np.where(known, keys, np.inf))
            folds = _merged_folds(folds, own_folds)
            if names := piece.binding.contract.unique:
                unique.append(pd.DataFrame({name: block.text[name].to_pandas() for name in names}))
        return Scan(summary, samples, labelled, head, folds, findings, [rows], unique)

    def _digest(self, block: Block) -> tuple[Digest, list[Moments | None]]:
        return digest(block.values), _fold_moments(block) if self.by_fold else [None] * FOLDS


def combine(first: Scan, second: Scan) -> Scan:
    """Neither scan is changed, since Dask may combine them again after losing a worker."""
    samples, findings = joined_lists(first.samples, second.samples), Findings()
    findings.absorb(first.findings)
    findings.absorb(second.findings)
    head = first.head if second.head is None else _extended(first.head, second.head)
    summary, folds = _merged([first.digest, second.digest]), _merged_folds(first.folds, second.folds)
    return Scan(
        summary,
        samples,
        first.labelled + second.labelled,
        head,
        folds,
        findings,
        first.rows + second.rows,
        first.unique + second.unique,
    )


def _merged(parts: Sequence[Digest | None]) -> Digest | None:
    present = [part for part in parts if part is not None]
    return merge(present) if len(present) > 1 else next(iter(present), None)


def _merged_folds(first: Sequence[Moments | None], second: Sequence[Moments | None]) -> list[Moments | None]:
    merged = [_merged(pair) for pair in zip(first, second, strict=True)]
    return [fold if isinstance(fold, Moments) else None for fold in merged]


def _extended(head: Array | None, values: Array) -> Array:
    room = min(_HEAD_ROWS, max(_HEAD_CELLS // values.shape[1], 10)) - (0 if head is None else len(head))
    return values[:room].copy() if head is None else np.vstack([head, values[:room]]) if room > 0 else head


def _fold_moments(block: Block) -> list[Moments | None]:
    """Folds by a hash of the row's position or group, so that no pass is needed to deal them out."""
    target, names = block.beside("target"), ~block.position
    if "group" in block.side:
        names = pd.util.hash_array(block.side["group"].fill_null("").to_numpy(zero_copy_only=False))
    fold = np.where(np.isnan(target), -1, (scramble(names) * FOLDS).astype(int))
    members = [np.flatnonzero(fold == number) for number in range(FOLDS)]
    return [with_target(block.values[rows], target[rows]) if len(rows) else None for rows in members]
