"""The textbook rules that read k off the spectrum or the correlations."""

import numpy as np

from eigenline.core.rules.evidence import Answer, Evidence

_SLACK = 1e-9  # so that rounding does not decide an exact tie
_MAP_PATIENCE = 25  # components past the best so far
PARTIAL = Answer(None, "it needs more of the spectrum than was computed")


def cumulative(evidence: Evidence, share: float = 0.8) -> Answer:
    spectrum = evidence.spectrum
    short = int((np.cumsum(spectrum.shares) < share - 1e-12).sum())
    if short >= spectrum.rank and spectrum.partial:
        return PARTIAL
    return Answer(min(short + 1, spectrum.rank), f"the fewest components that hold {100 * share:g}% of the variance")


def kaiser(evidence: Evidence) -> Answer:
    return _above(evidence, 1 + _SLACK, "components with more variance than the average column")


def jolliffe(evidence: Evidence) -> Answer:
    return _above(evidence, 0.7 - _SLACK, "components with at least 0.7 of the average column's variance")


def _above(evidence: Evidence, multiple: float, reason: str) -> Answer:
    spectrum = evidence.spectrum
    k = int((spectrum.eigenvalues > multiple * spectrum.total / evidence.columns).sum())
    return PARTIAL if spectrum.partial and k == spectrum.rank else Answer(k, reason)


def elbow(evidence: Evidence) -> Answer:
    """The elbow is the point of the scree plot farthest below the line that joins its ends."""
    values = evidence.spectrum.eigenvalues
    if len(values) < 3:
        return Answer(None, "a scree plot of fewer than three points has no elbow")
    below = np.linspace(values[0], values[-1], len(values)) - values
    if below.max() <= _SLACK * values[0]:
        return Answer(None, "the scree plot has no elbow")
    return Answer(int(below.argmax()), "the components before the scree plot's elbow")


def broken_stick(evidence: Evidence) -> Answer:
    shares, columns = evidence.spectrum.shares, evidence.columns
    pieces = np.cumsum(1 / np.arange(columns, 0, -1))[::-1] / columns
    k = int(np.cumprod(shares > pieces[: len(shares)] + _SLACK).sum())
    return Answer(k, "components with a larger share than a stick broken at random gives them")


def velicer_map(evidence: Evidence) -> Answer:
    """Velicer (1976): remove components while the mean squared partial correlation falls."""
    if evidence.correlation is None:
        return Answer(None, "it needs the correlation matrix, which is not formed for a table this wide")
    if evidence.columns < 3:
        return Answer(None, "it needs at least three columns")
    spectrum, left = evidence.standardized, evidence.correlation.copy()
    loadings = spectrum.loadings[evidence.scaling.deviation > 0]
    sums: list[float] = []
    for removed in range(min(spectrum.rank, evidence.columns - 1)):
        variances = np.diag(left)
        if variances.min() < 1e-10 or (sums and removed - np.argmin(sums) > _MAP_PATIENCE):
            break
        sums.append(float((1 / variances) @ left**2 @ (1 / variances)))
        left -= spectrum.eigenvalues[removed] * np.outer(loadings[:, removed], loadings[:, removed])
    return Answer(int(np.argmin(sums)), "removing these leaves the smallest partial correlations")
