"""Every row's rank, with no process holding every row's score.

The pieces deal their scores into buckets by size, each bucket is ranked by itself, and the pieces collect their
ranks. All of it passes through the spool, so on a cluster the client sees only counts.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from eigenline.core import AnyArray, Array, Indices
from eigenline.core.ranking.ranks import ranks_of, ranks_within, widest_tie
from eigenline.sinks.parts import Numbers, Ranks, Spool
from eigenline.sources.visiting import Visitor

BUCKET_ROWS = 1_000_000
_MOST_BUCKETS = 256  # every piece exchanges a slice with each
_SAMPLED_PER_BUCKET = 256  # scores sampled for each bucket, to place the edges


class _Bucket(NamedTuple):
    ranks: Numbers  # among its own rows
    highest: float
    lowest: float
    last_rank: int


def rank_rows(scores: Sequence[dict[str, Numbers]], periods: Indices | None, spool: Spool, visitor: Visitor) -> Ranks:
    """Return, for each piece, the ranks by each kind of score, with 0 where a row has no score.

    A panel is ranked in this process.
    """
    ends = np.cumsum([0, *(len(piece["rank"]) for piece in scores)])

    def ranked(pieces: list[Numbers]) -> list[Numbers]:
        if periods is None and ends[-1] > BUCKET_ROWS:
            return _in_buckets(pieces, spool, visitor)
        every = np.concatenate(pieces)
        ranks = np.where(np.isnan(every), 0, ranks_of(every) if periods is None else ranks_within(every, periods))
        return [ranks[start:end] for start, end in pairwise(ends)]

    by_name = {name: ranked([piece[name] for piece in scores]) for name in scores[0]}
    return [dict(zip(by_name, piece, strict=True)) for piece in zip(*by_name.values(), strict=True)]


def ranks_at(ranks: Ranks, name: str, rows: Indices, visitor: Visitor) -> tuple[AnyArray, int]:
    """Return the named ranks of some ``rows``, which are in rising order, and the number of rows that have a rank."""
    starts = np.cumsum([0, *(len(piece[name]) for piece in ranks)])
    wanted = np.split(rows, np.searchsorted(rows, starts[1:-1]))
    jobs = [(piece[name], some - start) for piece, some, start in zip(ranks, wanted, starts, strict=False)]
    found, counts = zip(*visitor.map(_looked_up, jobs), strict=True)
    return np.concatenate(found).astype(np.int64), sum(counts)


def _looked_up(job: tuple[Numbers, Indices]) -> tuple[AnyArray, int]:
    ranks = np.asarray(job[0])
    return ranks[job[1]], int(np.count_nonzero(ranks))


def _in_buckets(pieces: list[Numbers], spool: Spool, visitor: Visitor) -> list[Numbers]:
    """Return each piece's ranks, by dealing the scores into buckets by size and ranking each by itself."""
    rows = sum(map(len, pieces))
    wanted = min(-(-rows // BUCKET_ROWS), _MOST_BUCKETS)
    sampled = np.sort(
        np.concatenate(visitor.map(partial(_survey, max(rows // (wanted * _SAMPLED_PER_BUCKET), 1)), pieces))
    )
    tie = widest_tie(sampled)
    edges = np.unique(sampled[:: len(sampled) // wanted + 1][1:])

    dealt, bounds = zip(*visitor.map(partial(_deal, edges, spool), pieces), strict=True)
    hands = [
        [numbers[at[n] : at[n + 1]] for numbers, at in zip(dealt, bounds, strict=True)] for n in range(len(edges) + 1)
    ]
    buckets = visitor.map(partial(_rank_bucket, tie, spool), hands)

    # Rows that tie across an edge share the rank that they have above it.
    firsts, aboves, above, lowest, last = [], [], 0, np.inf, 0
    for bucket in buckets:
        firsts.append(last if lowest - bucket.highest <= tie else above + 1)
        aboves.append(above)
        if len(bucket.ranks):
            last = firsts[-1] if bucket.last_rank == 1 else above + bucket.last_rank
            above, lowest = above + len(bucket.ranks), bucket.lowest
    places = np.cumsum(np.vstack([np.zeros(len(buckets), int), np.diff(bounds)]), axis=0)
    jobs = [
        (piece, [bucket.ranks[start:end] for bucket, start, end in zip(buckets, *span, strict=True)])
        for piece, span in zip(pieces, pairwise(places), strict=True)
    ]
    return visitor.map(partial(_collect, edges, firsts, aboves, spool), jobs)


def _survey(step: int, piece: Numbers) -> Array:
    scores = np.asarray(piece)
    return scores[~np.isnan(scores)][::step].copy()


def _by_bucket(edges: Array, scores: Array) -> tuple[Indices, Indices]:
    """Return the rows that have a score, the highest bucket's first, and where each bucket starts among them."""
    numbers = np.where(np.isnan(scores), len(edges) + 1, len(edges) - np.searchsorted(edges, scores)).astype(np.uint16)
    bounds = np.append(0, np.cumsum(np.bincount(numbers, minlength=len(edges) + 2)[:-1]))
    return np.argsort(numbers, kind="stable")[: bounds[-1]], bounds


def _deal(edges: Array, spool: Spool, piece: Numbers) -> tuple[Numbers, Indices]:
    order, bounds = _by_bucket(edges, scores := np.asarray(piece))
    return spool.put(scores[order]), bounds


def _rank_bucket(tie: float, spool: Spool, hand: list[Numbers]) -> _Bucket:
    scores = np.concatenate(hand)
    ranks = ranks_of(scores, tie)
    return _Bucket(spool.put(ranks), scores.max(initial=-np.inf), scores.min(initial=np.inf), ranks.max(initial=0))


def _collect(
    edges: Array, firsts: list[int], aboves: list[int], spool: Spool, job: tuple[Numbers, list[Numbers]]
) -> Numbers:
    """Return one piece's ranks in the whole table, from its rows' ranks within their buckets."""
    piece, slices = job
    within = (np.asarray(part, np.int64) for part in slices)
    whole = [
        np.where(part == 1, first, part + above) for part, first, above in zip(within, firsts, aboves, strict=True)
    ]
    ranks = np.zeros(len(piece), np.int64)
    ranks[_by_bucket(edges, np.asarray(piece))[0]] = np.concatenate(whole)
    return spool.put(ranks)
