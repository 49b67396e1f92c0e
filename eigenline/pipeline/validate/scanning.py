"""The first pass: blocks become their moments, a sample of their rows, their levels and a list of their faults."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from attrs import Factory, define, evolve, frozen

from eigenline.core import Array
from eigenline.core.cross_validation.components import with_target
from eigenline.core.cross_validation.folds import FOLDS, by_hash
from eigenline.core.moments import MOST_COLUMNS_FOR_MOMENTS, Digest, Moments, digest, merge, moments_of
from eigenline.core.sampling import sample_capacity
from eigenline.prepare.identity import sampling_keys
from eigenline.prepare.sampling import Sampler, rows_to_hold
from eigenline.prepare.stats import Labelled, TableStats, Tally, tally
from eigenline.sources.block import Block, join, spelled_out
from eigenline.sources.hashing import text_hashes
from eigenline.sources.read_log import ReadLog
from eigenline.sources.table import Piece
from eigenline.sources.visiting import each_block

MOST_SPELLINGS = 5000  # that are counted in a text column. One with more is no category
_HEAD_ROWS, _HEAD_CELLS = 2000, 2_000_000


@define(eq=False, slots=False)
class Scan:
    """What has been gathered so far."""

    sampler: Sampler
    findings: ReadLog
    rows: list[int]  # of each piece
    digest: Digest | None = None
    head: Block | None = None
    labelled: int = 0
    folds: Sequence[Digest | None] = (None,) * FOLDS
    tallies: dict[str, Tally] = Factory(dict)
    unique: list[pd.DataFrame] = Factory(list)
    time_edges: list[float] = Factory(list)  # two for each block, which rise throughout if all the times do
    has_counts: bool = False  # whether any row stands for more or less than one

    def add(
        self, later: Digest | None, head: Block | None, folds: Sequence[Digest | None], tallies: dict[str, Tally]
    ) -> None:
        """Take in later rows. Nothing that was held is changed in place."""
        self.digest, self.head = _merged(self.digest, later), _extended(self.head, head)
        self.folds = list(map(_merged, self.folds, folds))
        self.tallies = self.tallies | {
            name: _summed(self.tallies.get(name), counts) for name, counts in tallies.items()
        }

    @cached_property
    def sample(self) -> Block:
        """Return the sample of all rows, in time order if there are times. Ask only once all have been added."""
        return _in_time_order(self.sampler.sample("all"))

    def stats(self, names: list[str]) -> TableStats:
        """Return what was gathered, with these names for a block's columns."""
        assert self.digest is not None and self.head is not None
        digest, sample, labelled = self.digest, self.sample, None
        if isinstance(digest, Moments):
            digest = evolve(digest, count=round(digest.count))
        if "target" in sample.side:
            folds = [fold for fold in self.folds if isinstance(fold, Moments)]
            rows = _in_time_order(self.sampler.sample("labelled"))
            labelled = Labelled(rows, self.labelled, folds if len(folds) == FOLDS else [])
        head = self.head
        if len(sample) == digest.count or "count" in head.side:
            head = sample.take(np.arange(min(len(sample), _head_rows(sample))))
        return TableStats(names, digest, sample, head, labelled, tallies=self.tallies)


def _in_time_order(block: Block) -> Block:
    return block.take(np.argsort(block.beside("time"), kind="stable")) if "time" in block.side else block


@frozen
class Scanner:
    """Makes a `Scan` of one piece of a table. It can be sent to a worker."""

    columns: int
    rows: int  # about
    counted: bool  # whether that number is exact
    linear_target: bool  # whether a linear regression may be scored from each fold's moments
    by_counts: bool = False  # whether a row is as many as it stands for in a fit, or each is one

    def __call__(self, piece: Piece) -> Scan:
        """Return the scan of one piece, with every cell checked."""
        findings = ReadLog()
        return self.scan(piece.blocks(findings), findings, piece.binding.contract.unique)

    def scan(self, blocks: Iterable[Block], findings: ReadLog, unique: Sequence[str] = ()) -> Scan:
        """Return what these blocks hold. The ``unique`` columns are kept whole."""
        scan = Scan(Sampler.of(self.columns, self.rows, self.counted), findings, [0])
        for block, (rows, keys, of_block, folds, tallies) in each_block(self._summarize, iter(blocks)):
            scan.add(of_block, rows, folds, tallies)
            scan.rows[0] += len(block)
            scan.sampler.offer(rows, keys)
            scan.has_counts |= block.counts is not None
            if "target" in rows.side:
                known = pd.notna(rows.beside("target"))
                scan.labelled += int(rows.beside("count")[known].sum() if "count" in rows.side else known.sum())
            if "time" in block.side:
                times = block.beside("time")
                scan.time_edges += [np.inf, -np.inf] if (times[1:] < times[:-1]).any() else [times[0], times[-1]]
            if unique:
                scan.unique.append(pd.DataFrame({name: spelled_out(block.text[name]).to_pandas() for name in unique}))
        return scan

    def _summarize(self, block: Block) -> tuple[Block, Array | None, Digest, Sequence[Digest | None], dict[str, Tally]]:
        """Return the rows as they count, and their sampling keys, digest, folds' digests and tallies."""
        if self.by_counts:
            block = block.counted()
        else:
            block = evolve(block, side={role: cells for role, cells in block.side.items() if role != "count"})
        counts = block.beside("count") if "count" in block.side else None
        sampled = self.rows > sample_capacity(self.columns, with_target=True) / 2
        by_fold = self.linear_target and sampled and not self.by_counts and self.columns <= MOST_COLUMNS_FOR_MOMENTS
        keys = sampling_keys(block) if by_fold or self.rows > rows_to_hold(self.columns) else None
        folds = _fold_moments(block, keys) if by_fold and keys is not None else [None] * FOLDS
        of_block = digest(block.values) if counts is None else moments_of(block.values, counts)
        return block, keys, of_block, folds, {name: tally(cells, counts) for name, cells in block.text.items()}


def combine(first: Scan, second: Scan) -> Scan:
    """Return the scan of both runs of rows.

    Neither scan is changed, since Dask may combine them again after losing a worker.
    """
    both = evolve(
        first,
        sampler=first.sampler.joined(second.sampler),
        has_counts=first.has_counts or second.has_counts,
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


def _head_rows(block: Block) -> int:
    return min(_HEAD_ROWS, max(_HEAD_CELLS // (block.values.shape[1] or 1), 10))


def _extended(head: Block | None, later: Block | None) -> Block | None:
    if later is None:
        return head
    room = _head_rows(later) - (len(head) if head else 0)
    return join([*([head] if head else []), later.take(np.arange(min(room, len(later))))]) if room > 0 else head


def _fold_moments(block: Block, keys: Array) -> list[Digest | None]:
    """Return each fold's moments, with the target last.

    A row's fold comes from a hash of it or its group, so that no pass is needed to deal them out, and copies stay
    together.
    """
    target, names = block.beside("target"), keys.view(np.uint64)
    if "group" in block.side:
        names = text_hashes(block.side["group"])
    fold = np.where(np.isnan(target), -1, by_hash(names))
    members = [np.flatnonzero(fold == number) for number in range(FOLDS)]
    return [with_target(block.values[rows], target[rows]) if len(rows) else None for rows in members]
