"""The textbook rules that read k off the spectrum or the correlations."""

import numpy as np

from eigenline.core import Array
from eigenline.core.moments import Moments
from eigenline.core.rules.evidence import Answer, Evidence

_SLACK = 1e-9  # so that rounding does not decide an exact tie
_MAP_PATIENCE = 25  # components past the best so far
_STRIP = 32  # rows of the matrix that are updated together
PARTIAL = Answer(None, "it needs more of the spectrum than was computed")


def cumulative(evidence: Evidence, share: float = 0.8) -> Answer:
    """Return the fewest components that hold ``share`` of the variance."""
    spectrum = evidence.spectrum
    short = int((np.cumsum(spectrum.shares) < share - 1e-12).sum())
    if short >= spectrum.rank and spectrum.partial:
        return PARTIAL
    return Answer(min(short + 1, spectrum.rank), f"the fewest components that hold {100 * share:g}% of the variance")


def kaiser(evidence: Evidence) -> Answer:
    """Return the number of components with more variance than the average column (Kaiser's rule)."""
    return _above(evidence, 1 + _SLACK, "components with more variance than the average column")


def jolliffe(evidence: Evidence) -> Answer:
    """Return the number of components with at least 0.7 of the average column's variance (Jolliffe's rule)."""
    return _above(evidence, 0.7 - _SLACK, "components with at least 0.7 of the average column's variance")


def _above(evidence: Evidence, multiple: float, reason: str) -> Answer:
    spectrum = evidence.spectrum
    k = int((evidence.scree > multiple * evidence.total / evidence.dimensions).sum())
    return PARTIAL if spectrum.partial and k == spectrum.rank else Answer(k, reason)


def elbow(evidence: Evidence) -> Answer:
    """Return the number of components before the point farthest below the line that joins the scree plot's ends."""
    values = evidence.scree
    if len(values) < 3:
        return Answer(None, "a scree plot of fewer than three points has no elbow")
    below = np.linspace(values[0], values[-1], len(values)) - values
    if below.max() <= _SLACK * values[0]:
        return Answer(None, "the scree plot has no elbow")
    return Answer(int(below.argmax()), "the components before the scree plot's elbow")


def broken_stick(evidence: Evidence) -> Answer:
    """Return the number of leading components whose shares beat the pieces of a stick broken at random."""
    shares, columns = evidence.scree / evidence.total, evidence.dimensions
    pieces = np.cumsum(1 / np.arange(columns, 0, -1))[::-1] / columns
    k = int(np.cumprod(shares > pieces[: len(shares)] + _SLACK).sum())
    return Answer(k, "components with a larger share than a stick broken at random gives them")


def velicer_map(evidence: Evidence) -> Answer:
    """Return the number of components whose removal leaves the smallest partial correlations (Velicer 1976)."""
    if not isinstance(evidence.digest, Moments):
        return Answer(None, "it needs the correlation matrix, which is not formed for a table this wide")
    table = evidence.contrasts.table
    if table.columns < 3:
        return Answer(None, "it needs at least three columns")
    values, vectors = table.eigen
    loadings = vectors * np.sqrt(values)
    variances = 1 - np.cumsum(loadings**2, axis=1) + loadings**2  # before each component is removed
    most = min(int((variances.min(0) >= 1e-10).sum()), table.columns - 1)
    left, sums = table.matrix.copy(), np.empty(0)
    while len(sums) < (end := min(most, (int(sums.argmin()) if len(sums) else 0) + _MAP_PATIENCE + 1)):
        step = slice(len(sums), end)
        sums = np.append(sums, _remove(left, loadings[:, step].T.copy(), 1 / variances[:, step].T.copy()))
    return Answer(int(sums.argmin()), "removing these leaves the smallest partial correlations")


def _remove(left: Array, loadings: Array, weights: Array) -> Array:
    """Return the sum of squared partial correlations before each component is taken out of ``left``, in place.

    Only the upper triangle is updated.

    A strip of rows goes through all the steps while it is in the processor's cache.
    """
    sums = np.zeros(len(loadings))
    for start in range(0, len(left), _STRIP):
        rows = slice(start, start + _STRIP)
        strip = left[rows, start:].copy()
        mirrored = np.where(np.arange(strip.shape[1]) < _STRIP, 1.0, 2.0)
        for step, (loading, weight) in enumerate(zip(loadings, weights, strict=True)):
            sums[step] += weight[rows] @ strip**2 @ (weight[start:] * mirrored)
            strip -= np.outer(loading[rows], loading[start:])
        left[rows, start:] = strip
    return sums
