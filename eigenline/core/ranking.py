"""Ranks with ties, and how far they would move with other rows or other columns."""

from collections.abc import Callable

import numpy as np
from attrs import frozen

from eigenline.core import AnyArray, Array, Mask
from eigenline.core.spectrum import Spectrum
from eigenline.core.threads import one_blas_thread

_TIE = 1e-12  # of the scores' standard deviation: rounding, not a difference
_RESAMPLED_ROWS = 1000
_BATCH = 20


def ranks_of(scores: Array) -> AnyArray:
    """1 for the highest score. Ties share the better rank, and the next rank skips their number."""
    order = np.argsort(scores)[::-1]
    falling = scores[order]
    places = np.arange(1, len(scores) + 1, dtype=np.int64 if len(scores) >= 2**31 else np.int32)
    places[1:][falling[:-1] - falling[1:] <= _TIE * scores.std()] = 0
    ranks = np.empty_like(places)
    ranks[order] = np.maximum.accumulate(places, out=places)
    return ranks


def percentiles(ranks: AnyArray, rows: int) -> Array:
    """The share of the other rows that do not rank above, in percent."""
    return 100 * (rows - ranks) / (rows - 1) if rows > 1 else np.full(len(ranks), 100.0)


@frozen(eq=False)
class Field:
    """The scaled rows that are listed, and a sample of the others that stands for all ``rows``."""

    listed: Array
    others: Array
    rows: int

    def ranks(self, weights: Array) -> Array:
        """The listed rows' ranks under each row of ``weights``; an estimate if some rows are only sampled."""
        scores, sampled = weights @ self.listed.T, np.sort(weights @ self.others.T, axis=1)
        ranks = np.array([ranks_of(row) for row in scores], dtype=np.float64)
        if len(self.others):
            above = [len(rest) - np.searchsorted(rest, row, "right") for rest, row in zip(sampled, scores, strict=True)]
            ranks += np.array(above) * (self.rows - len(self.listed)) / len(self.others)
        return ranks.round()


def rank_intervals(
    field: Field, ranks: AnyArray, spectrum: Spectrum, mixture: Array, sample: Array, standardize: bool
) -> dict[str, AnyArray]:
    """90% intervals (two rows each) from resampling the ``rows``, the ``columns``, and ``both``.

    The score is ``mixture`` of the components. ``sample`` holds scaled rows of the table that they were fitted to.
    """
    rng = np.random.default_rng(0)
    replicates = 200 if field.listed.size + field.others.size <= 200_000 else 60
    refit = _refitter(spectrum, mixture, sample[:: -(-len(sample) // _RESAMPLED_ROWS)], standardize, rng)
    intervals = {}
    with one_blas_thread():
        for source, by_rows, by_columns in (("rows", True, False), ("columns", False, True), ("both", True, True)):
            places = np.vstack([field.ranks(refit(by_rows, by_columns)) for _ in range(replicates // _BATCH)])
            places.sort(axis=0)
            low, high = places[replicates // 20], places[-1 - replicates // 20]
            intervals[source] = np.array([np.minimum(low, ranks), np.maximum(high, ranks)]).astype(np.int64)
    return intervals


def _refitter(
    spectrum: Spectrum, mixture: Array, sample: Array, standardize: bool, rng: np.random.Generator
) -> Callable[[bool, bool], Array]:
    """A function that refits the score's weights to a batch of resampled tables, within the leading components."""
    used = np.flatnonzero(mixture)
    depth = min(spectrum.loadings.shape[1], used[-1] + (24 if spectrum.columns <= 500 else 8))
    basis, roots = spectrum.loadings[:, :depth], np.sqrt(spectrum.eigenvalues[:depth])
    scores = sample @ basis / roots
    scores -= scores.mean(0)
    weighted, rows, columns = basis * roots, len(sample), spectrum.columns
    # A sample's resamples vary more than the whole table's would.
    shrink = np.sqrt(rows / spectrum.rows)

    def refit(by_rows: bool, by_columns: bool) -> Array:
        spread, rescale, taken = np.eye(depth)[None], np.ones((_BATCH, columns)), np.ones((_BATCH, columns))
        if by_rows:
            extra = shrink * (rng.multinomial(rows, np.full(rows, 1 / rows), _BATCH) - 1) / max(rows - 1, 1)
            centres = extra @ scores
            spread = spread + (scores.T * extra[:, None, :]) @ scores - centres[:, :, None] * centres[:, None, :]
            if standardize:
                changes = np.array([(weighted @ (each - np.eye(depth)) * weighted).sum(1) for each in spread])
                rescale = np.maximum(1 + changes, 0.05) ** -0.5
        if by_columns:
            taken = rng.multinomial(columns, np.full(columns, 1 / columns), _BATCH).astype(np.float64)
        variances, axes = np.linalg.eigh(spread)
        root = roots[:, None] * axes * np.sqrt(np.maximum(variances, 0))[:, None, :]
        weight = taken * rescale**2
        overlap = np.array([(basis.T * row) @ basis for row in weight])
        values, vectors = np.linalg.eigh(root.transpose(0, 2, 1) @ overlap @ root)
        coordinates = (root @ vectors / np.sqrt(np.maximum(values, 1e-12 * roots[0] ** 2))[:, None, :])[:, :, ::-1]
        coordinates = coordinates[:, :, used]
        # A refitted component keeps the direction of the one that it stands for.
        signs = np.where((overlap @ coordinates)[:, used, range(len(used))] < 0, -1.0, 1.0)
        return (coordinates @ (signs * mixture[used])[:, :, None])[:, :, 0] @ basis.T * weight

    return refit


def opposing(weights: Array, directions: Array) -> Mask:
    """The columns whose weight rewards the opposite of their declared direction."""
    return weights * directions < -1e-9
