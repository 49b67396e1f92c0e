"""Ranks within the periods of a panel."""

import numpy as np
from attrs import frozen

from eigenline.core import AnyArray, Array, Indices
from eigenline.core.ranking.ranks import RankedRows, widest_tie


def ranks_within(scores: Array, periods: Indices) -> AnyArray:
    """Return each row's rank within its period, with 1 for the highest score and ties as in `ranks_of`."""
    order = np.lexsort((-scores, periods))  # a row with no score comes last in its period
    falling, places = scores[order], np.arange(len(scores))
    starts = np.diff(periods[order], prepend=-1) != 0
    tied = np.append(False, falling[:-1] - falling[1:] <= widest_tie(scores)) & ~starts
    ranks = np.empty_like(places)
    first_of_tie = np.maximum.accumulate(np.where(tied, 0, places))
    ranks[order] = first_of_tie - np.maximum.accumulate(np.where(starts, places, 0)) + 1
    return ranks


@frozen(eq=False)
class Panel(RankedRows):
    """Listed rows that make up whole periods, so they are ranked within their period and need no sampled others."""

    periods: Indices  # of each listed row

    def places(self, scores: Array, others: Array) -> Array:
        """Return the listed rows' ranks within their periods, with a row for each way of scoring."""
        return np.array([ranks_within(row, self.periods) for row in scores], dtype=np.float64)
