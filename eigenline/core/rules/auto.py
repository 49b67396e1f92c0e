"""The default rule: of the detectable factors, keep those that stand out or are worth more than one column."""

import numpy as np

from eigenline.core import Array, Indices
from eigenline.core.moments import Digest, Moments, digest
from eigenline.core.rules.evidence import Answer, Evidence
from eigenline.core.rules.factors import Correlations, freedom, leftovers, noise_edge
from eigenline.core.sampling import evenly_spaced
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import correlation_of
from eigenline.words import count

_STAND_OUT = 3.2722  # the Tracy-Widom law's upper 0.1% point
_GAP, _CLIFF = 2.0, 4.0
_JUNK = 5.0  # times the median row's squared length
_TWIN_DISTANCE, _TWIN_RATIO, _MOST_TWINS = 0.05, 20.0, 4
_PARTIAL_SIDE = 2000


def choose(evidence: Evidence) -> Answer:
    source, junk = _without_junk(evidence)
    table = _correlations(source)
    if table.columns < 2:
        return Answer(0, "a single column shares nothing")
    aside = [count(junk, "wild row")] if junk else []
    distinct = _distinct_columns(table)
    k = 0
    if 2 <= len(distinct) < table.columns:
        k, reason = _decide(Correlations(table.matrix[np.ix_(distinct, distinct)], False, table.rows))
        aside += [count(table.columns - len(distinct), "near-duplicate column")] if k else []
    if not k:  # with nothing else in the table, what the twins share is its structure
        k, reason = _decide(table)
    return Answer(k, reason + (f" (counted without {' and '.join(aside)})" if aside else ""))


def _without_junk(evidence: Evidence) -> tuple[Digest, int]:
    """A few wild rows make a component each. They are rows, not structure among the columns."""
    sample = evidence.sample
    if evidence.spectrum.partial:
        sample = evenly_spaced(sample, _PARTIAL_SIDE)
    squares = Scaling.fit(evidence.digest).apply(sample) ** 2
    # Leaving out a row's largest tenth spares an honest row that has a rare value in a few columns.
    usual = squares.shape[1] - squares.shape[1] // 10
    lengths = np.partition(squares, usual - 1, axis=1)[:, :usual].sum(1)
    # With few columns, or one dominant factor, honest rows are as uneven as a chi-square with few degrees.
    shares = evidence.standardized.shares
    degrees = 1 / float(shares @ shares)
    junk = lengths > np.median(lengths) * max(_JUNK, 1 + 50 / degrees)
    if not junk.any() or junk.mean() > 0.1 or len(sample) < 20:
        return digest(sample) if evidence.spectrum.partial else evidence.digest, 0
    return digest(sample[~junk]), int(junk.sum())


def _correlations(source: Digest) -> Correlations:
    scaling = Scaling.fit(source)
    varying = np.flatnonzero(scaling.deviation)
    if isinstance(source, Moments):
        return Correlations(correlation_of(source, scaling)[np.ix_(varying, varying)], False, source.count)
    root = scaling.apply(source.values)[:, varying] / np.sqrt(source.count - 1)
    return Correlations(root, True, source.count)


def _distinct_columns(table: Correlations) -> Indices:
    """All columns but the twins: those far closer to a few others than to the rest, because they share noise."""
    if table.is_root or table.columns < 3:
        return np.arange(table.columns)
    distance = 1 - np.abs(table.matrix)
    np.fill_diagonal(distance, np.inf)
    nearest = np.sort(distance, axis=1)[:, : min(_MOST_TWINS + 1, table.columns - 1)]
    before_gap = (nearest[:, :-1] < _TWIN_DISTANCE) & (nearest[:, 1:] > _TWIN_RATIO * nearest[:, :-1] + 1e-12)
    reach = np.where(before_gap, nearest[:, :-1], -1.0).max(1)
    twins = (distance <= reach[:, None]) & (distance <= reach)
    if twins.any(1).mean() > 0.5:  # the table is made of close groups: they are its factors
        return np.arange(table.columns)
    return np.flatnonzero(~np.tril(twins).any(1))


def _decide(table: Correlations) -> tuple[int, str]:
    rows, columns = table.rows, table.columns
    plain, _ = table.whitened(np.ones(columns), 0)
    if columns == 2:  # too few for a factor model, but one correlation can be tested
        related = rows > 3 and np.arctanh(min(plain[0] - 1, 1 - 1e-12)) * np.sqrt(rows - 3) > 2.81
        return (1, "the two columns are correlated") if related else (0, "the two columns are not correlated")
    left = leftovers(table, plain)
    detectable = len(left) - 1
    for k in range(detectable, 0, -1):
        rest, counts = left[k - 1], f"{k} kept, {detectable} detectable"
        # The row count at which chance alone would explain all the correlations that are left.
        effective = max(1.0, min(rows - k, freedom(columns, k - 1) / max(((rest - 1) ** 2).sum(), 1e-300)))
        # Among few columns a strong factor is itself most of those correlations, so a cliff after it counts too.
        after = max(left[k][0], noise_edge(rows - k, columns, k - 1, _STAND_OUT))
        cliff = freedom(columns, k) > 0 and rest[0] - 1 > _CLIFF * (after - 1)
        if cliff or rest[0] > noise_edge(effective, columns, k - 1, table.quantile(k - 1, _STAND_OUT)):
            if k == detectable:
                return k, f"{counts}; what is left looks like noise"
            if rest[0] - 1 > _GAP * (left[k][0] - 1):
                return k, f"{counts}; the next is less than half as strong"
        if _debiased(plain, k, rows) > 1 + np.sqrt(columns / (rows - 1)):
            return k, f"{counts}; each is worth more than one column"
    return 0, "no component stands out from noise"


def _debiased(values: Array, k: int, rows: int) -> float:
    """The k-th eigenvalue without its sampling bias (Fan, Guo and Zheng 2022)."""
    value, below = max(values[k - 1], 1e-12), values[k:]
    gaps = np.maximum(value - below, 1e-12)
    return float(1 / ((1 - len(below) / (rows - 1)) / value + ((1 / gaps).sum() + 4 / gaps[0]) / (rows - 1)))
