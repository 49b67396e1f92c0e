"""Ranks with ties, and how far they would move with other rows or other columns."""

import numpy as np
from attrs import frozen

from eigenline.core import AnyArray, Array, Indices, Mask
from eigenline.core.ranking.resampling import BATCH, Resampler
from eigenline.core.sampling import evenly_spaced
from eigenline.core.spectrum import Spectrum
from eigenline.core.threads import one_blas_thread

_TIE = 1e-12  # of a usual score: rounding, not a difference


def widest_tie(scores: Array) -> float:
    """Return the widest gap between two scores that is only rounding. A few wild rows do not widen it."""
    sizes = np.abs(evenly_spaced(scores[~np.isnan(scores)], 1000))
    return _TIE * float(np.quantile(sizes, 0.6, method="lower")) if len(sizes) else 0.0


def ranks_of(scores: Array, tie: float | None = None) -> AnyArray:
    """Return each score's rank, with 1 for the highest.

    Ties share the better rank, and the next rank skips their number. A row with no score comes last. ``tie`` is the
    widest gap that counts as a tie; give it when these are only some of the scores.
    """
    if np.isnan(scores.sum()):
        known = ~np.isnan(scores)
        ranks = np.full(len(scores), known.sum() + 1)
        ranks[known] = ranks_of(scores[known], tie) if known.any() else 0
        return ranks
    order = np.argsort(scores)[::-1]
    falling = scores[order]
    places = np.arange(1, len(scores) + 1, dtype=np.int64 if len(scores) >= 2**31 else np.int32)
    places[1:][falling[:-1] - falling[1:] <= (widest_tie(scores) if tie is None else tie)] = 0
    ranks = np.empty_like(places)
    ranks[order] = np.maximum.accumulate(places, out=places)
    return ranks


def percentiles(ranks: AnyArray, rows: int | AnyArray) -> Array:
    """Return, for each rank, the percentage of the other rows that do not rank above it."""
    return np.where(np.greater(rows, 1), 100 * (rows - ranks) / np.maximum(rows - 1, 1), 100.0)


@frozen(eq=False)
class RankedRows:
    """The scaled rows that are listed, and a sample of the others that stands for all ``rows``."""

    listed: Array
    others: Array
    rows: int

    @property
    def replicates(self) -> int:
        """Return how many resamples to draw: fewer for a large table."""
        return 200 if self.listed.size + self.others.size <= 200_000 else 60

    def ranks(self, weights: Array, noise: Array | float = 0.0) -> Array:
        """Return the listed rows' ranks under each row of ``weights``; estimates if the other rows are only sampled."""
        return self.places(weights @ self.listed.T + noise, weights @ self.others.T)

    def places(self, scores: Array, others: Array) -> Array:
        """Return the listed rows' ranks, given their scores and the others', with a row for each way of scoring."""
        tie = widest_tie(scores[0])  # the rows have one scale, and finding this takes longer than ranking a few scores
        ranks, sampled = np.array([ranks_of(row, tie) for row in scores], dtype=np.float64), np.sort(others, axis=1)
        if len(self.others):
            above = [len(rest) - np.searchsorted(rest, row, "right") for rest, row in zip(sampled, scores, strict=True)]
            ranks += np.array(above) * (self.rows - len(self.listed)) / len(self.others)
        return ranks.round()


def rank_intervals(
    field: RankedRows,
    ranks: AnyArray,
    spectrum: Spectrum,
    mixture: Array,
    sample: Array,
    standardize: bool,
    units: Indices | None = None,
    doubt: Array | None = None,
) -> dict[str, AnyArray]:
    """Return 90% rank intervals (2 by listed rows) under the keys ``rows``, ``columns`` and ``both``.

    The key says what was resampled.

    The score is ``mixture`` of the components. ``sample`` holds scaled rows of the table that they were fitted to.
    ``both`` also draws each listed row's score within its ``doubt``, a standard deviation.
    """
    resampler = Resampler(spectrum, mixture, sample, standardize, units)
    intervals, rng = {}, np.random.default_rng(1)

    def noise(source: str) -> Array | float:
        if source != "both" or doubt is None or not doubt.any():
            return 0.0
        return doubt * rng.standard_normal((BATCH, len(doubt)))

    with one_blas_thread():
        for source, by_rows, by_columns in (("rows", True, False), ("columns", False, True), ("both", True, True)):
            batches = (resampler.weights(by_rows, by_columns) for _ in range(field.replicates // BATCH))
            intervals[source] = interval_of(
                np.vstack([field.ranks(weights, noise(source)) for weights in batches]), ranks
            )
    return intervals


def interval_of(places: Array, *held: AnyArray) -> AnyArray:
    """Return the middle 90% of each column of ``places`` (2 by columns), widened to include the ``held`` ranks."""
    places, tail = np.sort(places, axis=0), len(places) // 20
    return np.array([np.min([places[tail], *held], 0), np.max([places[-1 - tail], *held], 0)]).astype(np.int64)


def opposing(weights: Array, directions: Array) -> Mask:
    """Return a mask of the columns whose weight rewards the opposite of their declared direction."""
    return weights * directions < -1e-9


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
