"""The first pass: blocks become their moments, a sample of their rows, their levels and a list of their faults."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from attrs import Factory, define, evolve, frozen

from eigenline.core import Array
from eigenline.core.cross_validation.components import with_target
from eigenline.core.cross_validation.folds import FOLDS
from eigenline.core.moments import MOST_COLUMNS_FOR_MOMENTS, Digest, Moments, digest, merge
from eigenline.core.sampling import sample_capacity, scramble, smallest
from eigenline.prepare.identity import sampling_keys
from eigenline.prepare.stats import Labelled, TableStats, Tally, tally
from eigenline.sources.block import Block, join, spelled_out
from eigenline.sources.read_log import ReadLog
from eigenline.sources.table import Piece
from eigenline.sources.visiting import each_block

MOST_SPELLINGS = 5000  # that are counted in a text column. One with more is no category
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


@define(eq=False)
class Scan:
    """What has been gathered so far."""

    samples: dict[str, Shortlist]  # of "all" rows, and of the "labelled" ones
    findings: ReadLog
    rows: list[int]  # of each piece
    digest: Digest | None = None
    head: Block | None = None
    labelled: int = 0
    folds: Sequence[Digest | None] = (None,) * FOLDS
    tallies: dict[str, Tally] = Factory(dict)
    unique: list[pd.DataFrame] = Factory(list)
    time_edges: list[float] = Factory(list)  # two for each block, which rise throughout if all the times do

    def add(
        self, own: Digest | None, head: Block | None, folds: Sequence[Digest | None], tallies: dict[str, Tally]
    ) -> None:
        """Take in later rows. Nothing that was held is changed in place."""
        self.digest, self.head = _merged(self.digest, own), _extended(self.head, head)
        self.folds = list(map(_merged, self.folds, folds))
        self.tallies = self.tallies | {name: _summed(self.tallies.get(name), own) for name, own in tallies.items()}

    def stats(self, names: list[str]) -> TableStats:
        def in_order(block: Block) -> Block:
            return block.take(np.argsort(block.beside("time"), kind="stable")) if "time" in block.side else block

        assert self.digest is not None and self.head is not None
        sample, labelled = in_order(self.samples["all"].rows()), None
        if "target" in sample.side:
            folds = [fold for fold in self.folds if isinstance(fold, Moments)]
            labelled = Labelled(in_order(self.samples["labelled"].rows()), self.labelled, folds * (len(folds) == FOLDS))
        head = sample.take(np.arange(len(self.head))) if len(sample) == self.digest.count else self.head
        return TableStats(names, self.digest, sample, head, labelled, tallies=self.tallies)


@frozen
class Scanner:
    columns: int
    rows: int  # about
    counted: bool  # whether that number is exact
    linear_target: bool  # whether a linear regression may be scored from each fold's moments

    def __call__(self, piece: Piece) -> Scan:
        findings = ReadLog()
        return self.scan(piece.blocks(findings), findings, piece.binding.contract.unique)

    def scan(self, blocks: Iterable[Block], findings: ReadLog, unique: Sequence[str] = ()) -> Scan:
        capacity = sample_capacity(self.columns)
        # Knowing the rows, nearly all that the sample will not keep need never be copied.
        everything = Shortlist(capacity, 1.3 * capacity / self.rows if self.counted and self.rows else np.inf)
        labelled = Shortlist(sample_capacity(self.columns, with_target=True))
        scan = Scan({"all": everything, "labelled": labelled}, findings, [0])
        for block, (keys, own, folds, tallies) in each_block(self._summarize, iter(blocks)):
            scan.add(own, block, folds, tallies)
            scan.rows[0] += len(block)
            everything.offer(block, keys)
            if "target" in block.side:
                scan.labelled += int((known := pd.notna(block.beside("target"))).sum())
                labelled.offer(block, np.where(known, keys, np.inf))
            if "time" in block.side:
                times = block.beside("time")
                scan.time_edges += [np.inf, -np.inf] if (times[1:] < times[:-1]).any() else [times[0], times[-1]]
            if unique:
                scan.unique.append(pd.DataFrame({name: spelled_out(block.text[name]).to_pandas() for name in unique}))
        return scan

    def _summarize(self, block: Block) -> tuple[Array, Digest, Sequence[Digest | None], dict[str, Tally]]:
        keys, sampled = sampling_keys(block), self.rows > sample_capacity(self.columns, with_target=True) / 2
        by_fold = self.linear_target and sampled and self.columns <= MOST_COLUMNS_FOR_MOMENTS
        folds = _fold_moments(block, keys) if by_fold else [None] * FOLDS
        return keys, digest(block.values), folds, {name: tally(cells) for name, cells in block.text.items()}


def combine(first: Scan, second: Scan) -> Scan:
    """Neither scan is changed, since Dask may combine them again after losing a worker."""
    both = evolve(
        first,
        samples=joined_lists(first.samples, second.samples),
        findings=ReadLog(),
        rows=first.rows + second.rows,
        labelled=first.labelled + second.labelled,
        unique=first.unique + second.unique,
        time_edges=first.time_edges + second.time_edges,
    )
    both.add(second.digest, second.head, second.folds, second.tallies)
    both.findings.absorb(first.findings)
    both.findings.absorb(second.findings)
    return both


def _merged(first: Digest | None, second: Digest | None) -> Digest | None:
    return merge([first, second]) if first and second else first or second


def _summed(first: Tally | None, second: Tally) -> Tally:
    if first and len(first) > MOST_SPELLINGS:
        second = Counter({text: rows for text, rows in second.items() if text in first})
    return first + second if first else second


def _extended(head: Block | None, later: Block | None) -> Block | None:
    if later is None:
        return head
    room = min(_HEAD_ROWS, max(_HEAD_CELLS // (later.values.shape[1] or 1), 10)) - (len(head) if head else 0)
    return join([*([head] if head else []), later.take(np.arange(min(room, len(later))))]) if room > 0 else head


def _fold_moments(block: Block, keys: Array) -> list[Digest | None]:
    """Folds by a hash of the row or its group, so that no pass is needed to deal them out, and copies stay together."""
    target, names = block.beside("target"), keys.view(np.uint64)
    if "group" in block.side:
        names = pd.util.hash_array(block.side["group"].fill_null("").to_numpy(zero_copy_only=False))
    fold = np.where(np.isnan(target), -1, (scramble(names) * FOLDS).astype(int))
    members = [np.flatnonzero(fold == number) for number in range(FOLDS)]
    return [with_target(block.values[rows], target[rows]) if len(rows) else None for rows in members]
