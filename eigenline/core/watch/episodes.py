"""Checks for a few rows that went much further than the worst rows of other nights."""

from collections.abc import Iterator

import numpy as np

from eigenline.core import AnyArray, Array, Mask, robust
from eigenline.core.watch.baseline import Baseline
from eigenline.core.watch.comparison import Comparison
from eigenline.core.watch.findings import Finding, Kind
from eigenline.core.watch.profile import LEAST_ROWS
from eigenline.core.watch.rows import Flags, RowLimits, are_news

_RUN = 6  # rows
_RUN_WEIGHT = 1.4  # a column that stays out says more than one cell
_WIDE, _FAR = 3.0, 6.0  # limits, in the spread of the nights' peaks
_TOGETHER, _TOGETHER_SHARE = 3, 1 / 12  # of the columns
_MOST_NAMED = 3
_MOST_ROWS = 0.5


def column_peaks(compared: Comparison, limits: RowLimits) -> dict[str, Array]:
    """For each column, its worst cell against the rest of the row, and the furthest that it stayed for a while."""
    batch = compared.batch
    _, distance, cells = limits.measure(batch.values, batch.clock)
    news = are_news(distance, batch.ids, compared.baseline)
    scaled = limits.relations.scaled(batch.values[news], None if batch.clock is None else batch.clock[news])
    held = np.fmax(*(_held(side * scaled, batch.times is not None, _RUN) for side in (1, -1)))
    watched = np.where(limits.ignored | ~(limits.relations.scale > 0), np.nan, 1)
    return {"cell peak": cells[news].max(0, initial=0) * watched, "run peak": held.clip(0) * watched}


def row_peaks(distance: AnyArray, in_order: bool) -> dict[str, Array]:
    return {"row peak": distance.max(keepdims=True), "rows peak": _held(distance[:, None], in_order, _RUN)}


def _held(values: AnyArray, in_order: bool, run: int) -> Array:
    """The highest value that ``run`` rows all reach: consecutive rows, if they have an order."""
    if len(values) < 4 * run:
        return np.full(values.shape[1], np.nan)
    values = values if in_order else np.sort(values, 0)
    return np.fmax.reduce(np.minimum.reduce([values[start : len(values) - run + 1 + start] for start in range(run)]))


def episode(
    peaks: dict[str, Array], flags: Flags, news: Mask, limits: RowLimits, baseline: Baseline
) -> Iterator[Finding]:
    """Many columns past their own nightly extremes at once, or rows far past any usual distance, or most rows."""
    # Real columns each have their spikes, so it is their coinciding that is news.
    cell, run = _past_own_peaks(peaks, "cell peak", 1, baseline), _past_own_peaks(peaks, "run peak", 0.7, baseline)
    each = np.maximum(cell, _RUN_WEIGHT * run).clip(0)
    together = max(_TOGETHER, int(len(each) * _TOGETHER_SHARE))
    wide = np.sort(each)[-together:].sum() / together / _WIDE

    severity = flags.severity * news
    far = max(_past_row_peaks(peaks, peak, limits.distance / 4, baseline) for peak in ("row peak", "rows peak")) / _FAR
    far *= severity.max() > 2
    many = (severity > 1).mean() / (_MOST_ROWS + 0.4 / len(baseline.nights)) * (len(severity) >= 5 * LEAST_ROWS)
    if max(wide, far, many) <= 1:
        return
    if max(far, many) > 1:
        grave = severity > (1 if many > 1 else max(1, severity.max() / 4))
        each = np.bincount(flags.blamed[grave], severity[grave], len(each))
    named = [int(at) for at in np.argsort(-each, kind="stable")[:_MOST_NAMED] if each[at] > each.max() / 2]
    yield Finding(Kind.EPISODE, tuple(baseline.columns[at] for at in named), severity.max(), 1, max(wide, far, many))


def _past_own_peaks(peaks: dict[str, Array], measure: str, soft: float, baseline: Baseline) -> Array:
    """Earlier episodes must not hide the next, so only the calmer half of the nights sets the spread."""
    past = np.log(baseline.fit(measure, by_column=True) + soft)
    usual, nights = robust.median(past), np.maximum(robust.known(past), 1)
    unit = np.fmax(1.48 * robust.median(np.abs(past - usual)), 0.3) * (1 + 15 / nights)
    return np.nan_to_num((np.log(peaks[measure] + soft) - usual) / unit)


def _past_row_peaks(peaks: dict[str, Array], measure: str, soft: float, baseline: Baseline) -> float:
    past = np.log(baseline.fit(measure) + soft)
    past[baseline.in_episode] = np.nan
    usual, nights = robust.median(past), np.maximum(robust.known(past), 1)
    unit = np.fmax(robust.spread(past - usual), 0.15) * (1 + 6 / nights)
    return float(np.nan_to_num((np.log(peaks[measure] + soft) - usual) / unit)[0])
