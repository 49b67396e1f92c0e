"""The default rule: of the detectable factors, keep those that stand out or are worth more than one column."""

import numpy as np
from attrs import evolve

from eigenline.core import Array, Indices
from eigenline.core.moments import digest
from eigenline.core.rules.correlations import Correlations
from eigenline.core.rules.evidence import Answer, Evidence
from eigenline.core.rules.factors import Leftover, detects, eased, freedom, leftovers, noise_edge
from eigenline.core.rules.uneven import evened, kurtosis, wild_rows
from eigenline.core.sampling import evenly_spaced
from eigenline.words import count

_STAND_OUT = 5.0  # on the Tracy-Widom law's scale, where 2 is the upper 1% point
_GAP, _CLIFF, _LEAST_WORTH = 2.0, 4.0, 1.15  # times the next factor's strength; and the least worth, in columns
_WIDE_MARGIN = 1.5  # in a very wide table, loadings below this are over two thirds noise
_TWIN_DISTANCE, _TWIN_RATIO, _MOST_TWINS = 0.05, 20.0, 4  # 1 - |r| between twins; how much further the rest are
_PARTIAL_SIDE = 2000  # rows that stand for a table whose spectrum is partial


def choose(evidence: Evidence) -> Answer:
    """Return the default rule's answer, counted without wild rows and near-duplicate columns."""
    table, junk = _without_wild_rows(evidence)
    if table.columns < 2:
        return Answer(0, "a single column shares nothing")
    aside = [count(junk, "wild row")] if junk else []
    distinct = _distinct_columns(table)
    k = 0
    if 2 <= len(distinct) < table.columns:
        k, reason = _decide(evened(table.select(distinct)))
        aside += [count(table.columns - len(distinct), "near-duplicate column")] if k else []
    if not k:  # with nothing else in the table, what the twins share is its structure
        k, reason = _decide(evened(table))
    return Answer(k, reason + (f" (counted without {' and '.join(aside)})" if aside else ""))


def _without_wild_rows(evidence: Evidence) -> tuple[Correlations, int]:
    """Return the correlations without the wild rows, and the number of those.

    Each wild row would make a component of its own, which is no structure among the columns.
    """

    def table_of(rows: Array) -> Correlations:
        worth = max(round(len(rows) * evidence.rows / evidence.digest.count), 2)
        return evidence.contrasts_of(digest(rows), rows, worth).structure()

    partial = evidence.spectrum.partial
    sample = evenly_spaced(evidence.sample, _PARTIAL_SIDE) if partial else evidence.sample
    # A copy, so that the standardized sample does not stay with the evidence.
    table = table_of(sample) if partial else evolve(evidence.structure, solved=evidence.structure.eigen)
    wild = wild_rows(table)
    return table_of(sample[~wild]) if wild.any() else table, int(wild.sum())


def _distinct_columns(table: Correlations) -> Indices:
    """Return the columns with only one of each set of twins.

    Twins are far closer to each other than to the rest, because they share their noise.
    """
    everything = np.arange(table.columns)
    if table.is_root or table.columns < 3:
        return everything
    close = np.flatnonzero((np.abs(table.matrix) > 1 - _TWIN_DISTANCE).sum(1) > 1)
    # Of each set of twins, the one that shares most with the table stays.
    close = close[np.argsort(-(table.matrix[close] ** 2).sum(1))]
    distance = 1 - np.abs(table.matrix[close])
    distance[np.arange(len(close)), close] = np.inf
    nearest = np.sort(distance, axis=1)[:, : min(_MOST_TWINS + 1, table.columns - 1)]
    before_gap = (nearest[:, :-1] < _TWIN_DISTANCE) & (nearest[:, 1:] > _TWIN_RATIO * nearest[:, :-1] + 1e-12)
    reach = np.where(before_gap, nearest[:, :-1] + 1e-12, -1.0).max(1)  # the matrix is symmetric up to rounding
    twins = (distance[:, close] <= reach[:, None]) & (distance[:, close] <= reach)
    if twins.any(1).sum() > table.columns / 2:  # the table is made of close groups: they are its factors
        return everything
    return np.delete(everything, close[np.tril(twins).any(1)])


def _decide(table: Correlations) -> tuple[int, str]:
    """Return the largest k whose last factor is detectable and worth keeping, and the reason in words."""
    rows, columns = table.rows, table.columns
    if columns == 2:  # too few for a factor model, but one correlation can be tested
        related = rows > 3 and np.arctanh(min(table.eigenvalues[0] - 1, 1 - 1e-12)) * np.sqrt(rows - 3) > 2.81
        return (1, "the two columns are correlated") if related else (0, "the two columns are not correlated")
    left = leftovers(table)
    detectable = len(left) - 1
    for k in range(detectable, 0, -1):
        if k < detectable and not _why_keep(table, left, k, detectable, 1.0):
            continue  # heavy tails could only weaken its case, so they need not be measured
        tails = max(kurtosis(table.sample, left[k - 1]) - 2 / np.sqrt(rows), 1.0)  # less its own sampling error
        if not detects(table, k - 1, left[k - 1].largest, tails):
            detectable = k - 1 if k == detectable else detectable
        elif reason := _why_keep(table, left, k, detectable, tails):
            weaker = count(detectable - k, "weaker pattern is", "weaker patterns are")
            return k, f"{reason}, and {weaker} left out" if k < detectable else reason
    return 0, "no component stands out from noise"


def _why_keep(table: Correlations, left: list[Leftover], k: int, detectable: int, tails: float) -> str | None:
    """Return the reason to keep the k-th factor, or None if there is none."""
    rows, columns = table.rows, table.columns
    this, after = left[k - 1].largest - 1, max(left[k].largest, noise_edge(rows - k, columns, k - 1, 0)) - 1
    # The row count at which chance alone would explain the other correlations that are left.
    effective = min((rows - k) / tails, freedom(columns, k - 1) / max(left[k - 1].excess - this**2, 1e-9))
    if 1 + this > noise_edge(max(effective, 1), columns, k - 1, eased(table, k - 1, _STAND_OUT)):
        # A spectrum that fades smoothly also ends in noise, but late; and skewed columns echo their factors weakly.
        if k == detectable and (k == 1 or (3 * k <= min(rows, columns) and this > 2 * (tails - 1))):
            return "what is left looks like noise"
        # Nor is a gap rare in such a spectrum, so a factor with less variance than a single row needs a cliff.
        if this > after * (_GAP if k == detectable or table.eigenvalues[k - 1] > columns / rows else _CLIFF):
            return "the next is under half as strong"
    if table.eigenvalues[k - 1] > _one_column(table, k, tails):
        return "each explains more than a single column does"
    return None


def _one_column(table: Correlations, k: int, tails: float) -> float:
    """Return the k-th eigenvalue that a factor shows when it is just worth more than one column.

    The threshold is Fan, Guo and Zheng's (2022), and the sampling bias that of a spike over even noise.
    """
    ratio = table.columns / (table.rows - 1)
    trust = min(1, 1 / ratio)  # few rows can measure neither the noise nor its tails, and then move the bar little
    noise, ratio = min(table.eigenvalues[k:].mean(), 1) ** trust, ratio * tails**trust
    spike = max(1 + np.sqrt(ratio), _LEAST_WORTH)
    shown = spike * (1 + ratio * (1 - k / table.columns) * noise / (spike - noise))
    return float(shown * _WIDE_MARGIN ** (1 - trust))
