"""A robust fit is the plain one, of a table without the rows that lie outside its bulk."""

from collections.abc import Callable
from functools import partial

import numpy as np
from attrs import evolve

from eigenline.core import Array, Mask
from eigenline.core.moments import Digest, Moments, Rows, digest, moments_of
from eigenline.core.outliers.bulk import Bulk
from eigenline.prepare.stats import TableStats
from eigenline.sources.block import Block

Work = Callable[[Block], Digest]
Pass = Callable[[Work], Digest]  # digests each block of a table with the given function, and merges the digests


def bulk_only(
    encode: Callable[[Block], Array], stats: TableStats, over_all_rows: Pass | None
) -> tuple[TableStats, Pass | None]:
    """Return the statistics of the table's bulk, and a pass over its rows. Without a pass, a sample stands for them."""
    bulk = Bulk.fit(encoded := encode(stats.sample), stats.digest.count)
    inside = np.flatnonzero(bulk.holds(encoded))
    sample, holds = stats.sample.take(inside), partial(_holds, encode, bulk)
    if stats.is_complete and len(sample) == len(stats.sample):
        return stats, over_all_rows
    if over_all_rows and not stats.is_complete:
        over_the_bulk = partial(_pass_over_the_bulk, over_all_rows, holds)
        found = over_the_bulk(_digest_as_read)
        rows = round(found.count)
    else:
        over_the_bulk, found = None, digest(sample.values)
        rows = round(stats.digest.count * len(sample) / len(stats.sample))
    head = stats.head.take(np.flatnonzero(holds(stats.head)))
    if 2 * len(head) < len(stats.head):  # the table opens with its outliers
        head = sample.take(np.arange(min(len(stats.head), len(sample))))
    nights = None if stats.nights is None else stats.nights[inside]
    found = found.counting_as(rows) if isinstance(found, Moments) else found
    return evolve(stats, digest=found, sample=sample, head=head, nights=nights), over_the_bulk


def _holds(encode: Callable[[Block], Array], bulk: Bulk, block: Block) -> Mask:
    return bulk.holds(encode(block))


def _pass_over_the_bulk(over_all_rows: Pass, holds: Callable[[Block], Mask], work: Work) -> Digest:
    return over_all_rows(partial(_work_on_the_bulk, holds, work))


def _work_on_the_bulk(holds: Callable[[Block], Mask], work: Work, block: Block) -> Digest:
    inside = np.flatnonzero(holds(block))
    return work(block.take(inside)) if len(inside) else Rows(())


def _digest_as_read(block: Block) -> Digest:
    return digest(block.values) if block.counts is None else moments_of(block.values, block.counts)
