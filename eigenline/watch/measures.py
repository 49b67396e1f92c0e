"""The functions behind `metrics.METRICS`. Each takes `Observation` and returns a `Measurement`."""

from functools import reduce

import numpy as np
import pandas as pd
from attrs import evolve

from eigenline.core import AnyArray, Array, quantiles
from eigenline.watch.batch import DAY, HOUR
from eigenline.watch.incidents import Fault
from eigenline.watch.observation import Measurement, Observation
from eigenline.watch.tuning import (
    CLIP,
    COMMON,
    FEW_VALUES,
    FLOOR,
    KEPT_ROWS,
    LEAST_PEAK_SPREAD,
    LEAST_ROWS,
    LONGEST_DAY,
    RECENT,
    RELATED_ROWS,
    RESTING,
    RUN,
    SETTLED,
    SKETCH,
    TAIL,
    TIGHTEST,
    TOGETHER,
)
from eigenline.watch.usual import SPREAD_PER_MEDIAN_ERROR

_DECIMAL_PLACES = np.arange(-3, 7)
_PRECISION = 1e-13


# The table


def row_count(night: Observation) -> Measurement:
    """Return the number of rows."""
    return night.of_table(night.batch.rows)


def sent_before(night: Observation) -> Measurement:
    """Return the largest share of rows that tonight has in common with one earlier night, whatever their times."""
    shares, sketch = [0.0], night.batch.sketch
    for earlier in night.usual.memory.nights:
        if common := set(sketch.tolist()).intersection(earlier.sketch.tolist()):
            either = np.union1d(sketch, earlier.sketch)[:SKETCH]
            shares.append(float(np.isin(either, list(common)).mean()))
    return night.of_table(max(shares) if night.batch.distinct.sum() >= LEAST_ROWS else np.nan)


def copies(night: Observation) -> Measurement:
    """Return the share of rows that have a copy, with the same time and id."""
    return night.of_table(pd.Index(night.batch.row_hashes).duplicated(keep=False).mean())


def near_copies(night: Observation) -> Measurement:
    """Return, for each column, the share of rows that repeat another in all but that column."""
    whole = night.batch.row_hashes[:, None]
    shares = (_distinct(whole) - _distinct(whole - night.batch.hashes)) / len(whole)
    if night.batch.vectors:  # most of a row is in one cell, so a gap or a default there would look like a repeat
        shares[:] = np.nan
    return Measurement([("", name) for name in night.batch.names], shares, len(whole))


def _distinct(hashes: AnyArray) -> Array:
    ordered = np.sort(hashes.T)
    return 1 + (ordered[:, 1:] != ordered[:, :-1]).sum(1)


def hours(night: Observation) -> Measurement:
    """Return the hours at which the rows begin and end, from the midnight that starts their day."""
    clock, found = night.batch.clock, np.full(2, np.nan)
    if clock is not None and not night.has_few_rows and clock[-1] - clock[0] < LONGEST_DAY * DAY:
        found = (np.quantile(clock, [TAIL, 1 - TAIL]) - np.median(clock) // DAY * DAY) / HOUR
    return Measurement([("", "begin"), ("", "end")], found, len(night.batch.cells))


def presence(night: Observation) -> Measurement:
    """Return 1 for each column that is here, and 0 for one that an earlier night had."""
    (names, past), batch = night.usual.presence, night.batch
    values = np.where(np.arange(len(names)) < len(batch.names), 1, 0 if batch.has_every_column else np.nan)
    return Measurement([(name, "") for name in names], values, np.inf, past=past)


# Every column


def gaps(night: Observation) -> Measurement:
    """Return each column's share of gaps."""
    return Measurement(
        [(name, "") for name in night.batch.names], night.batch.statistics["gaps"], len(night.batch.cells)
    )


def gaps_unless_empty(night: Observation) -> Measurement:
    """Return each column's share of gaps, if it has any values."""
    shares = night.batch.statistics["gaps"]
    return night.by_column(np.where(shares < 1, shares, np.nan))


def heap(night: Observation) -> Measurement:
    """Return the share of the rows that each column's commonest value has. Zeros do not count."""
    values, found = night.batch.values, np.zeros(len(night.batch.names))
    np.maximum.at(found, values.columns, np.where(values.values == 0, 0, values.shares))
    has_varied = night.has_many_values | ~night.batch.is_measure
    return night.by_column(np.where(has_varied & (night.batch.present >= LEAST_ROWS), found, np.nan))


def level_shares(night: Observation) -> Measurement:
    """Return the share of the rows that each common level has."""
    seen = night.usual.seen
    common = np.flatnonzero((seen.shares >= COMMON) & (seen.nights >= 1 / 2) & night.has_levels[seen.columns])
    subjects = [(night.batch.names[seen.columns[at]], night.text(seen.values[at])) for at in common]
    return Measurement(subjects, night.seen_shares[common], len(night.batch.cells))


def gone_values(night: Observation) -> Measurement:
    """Return the share of the rows that the regular values which are absent tonight would have had.

    Each counts with a share between its usual and its lowest, so one that has been nearly absent before counts little.
    """
    seen = night.usual.seen
    shares = np.bincount(seen.columns, np.sqrt(seen.lowest * seen.shares) * night.gone, len(night.batch.names))
    return night.by_column(np.where(night.has_levels & night.usual.current.any(0), shares, np.nan))


def new_values(night: Observation) -> Measurement:
    """Return the share of the rows with a value that no recent night had."""
    values = night.batch.values
    shares = np.bincount(values.columns, values.shares * (night.among_seen < 0), len(night.batch.names))
    return night.by_column(np.where(night.has_levels & night.usual.current.any(0), shares, np.nan))


# Numbers


def longest_run(night: Observation) -> Measurement:
    """Return the share of the rows in the longest run of one value, other than 0 or one that the column rests on.

    A row's copies count once. A column whose other rows mostly repeat the one before needs a longer run.
    """
    batch, seen = night.batch, night.usual.seen
    cells = batch.numbers[~pd.Index(batch.row_hashes).duplicated()]
    cells[cells == 0] = np.nan
    for at in np.flatnonzero((seen.highest > RESTING) & (batch.is_measure & night.has_many_values)[seen.columns]):
        column = cells[:, seen.columns[at]]
        column[column == seen.values[at]] = np.nan
    runs, changes = quantiles.longest_run(cells)[0], (cells[1:] != cells[:-1]).sum(0)
    in_order = batch.times is not None and len(cells) >= LEAST_ROWS
    shares = batch.if_enough(np.where(night.has_many_values & in_order, runs / len(cells), np.nan))
    return night.by_column(shares, unit=np.maximum((len(cells) - runs) / (changes + 1) / 2, 1))


def zeros(night: Observation) -> Measurement:
    """Return the share of each column's values that are 0."""
    shares = quantiles.ratio((night.batch.cells == 0).sum(0), night.batch.present)
    return night.by_column(np.where(night.batch.present >= LEAST_ROWS, shares, np.nan))


def negatives(night: Observation) -> Measurement:
    """Return the share of each column's values that are under 0."""
    return night.by_column(night.batch.if_enough(quantiles.ratio((night.batch.cells < 0).sum(0), night.batch.present)))


def fractions(night: Observation) -> Measurement:
    """Return the share of each column's values that are no whole numbers."""
    cells = night.related.numbers
    return _if_varied(night, quantiles.ratio((cells % 1 > 0).sum(0), quantiles.known(cells)))


def digits(night: Observation) -> Measurement:
    """Return the number of decimals that a column's finest values have; -1 for multiples of ten."""
    ordered = np.sort(night.related.numbers[:KEPT_ROWS], 0)
    values = np.where((np.diff(ordered, axis=0, prepend=np.nan) != 0) & (ordered != 0), ordered, np.nan)
    steps = values * 10.0 ** _DECIMAL_PLACES[:, None, None]
    is_finer = np.abs(steps - steps.round()) > _PRECISION * np.abs(steps)
    decimals = quantiles.quantile(np.where(np.isnan(values), np.nan, is_finer.sum(0)), 1 - TAIL) + _DECIMAL_PLACES[0]
    counts = quantiles.known(values)
    return evolve(night.by_column(np.where(counts > FEW_VALUES, decimals, np.nan)), rows=counts)


def level(night: Observation) -> Measurement:
    """Return the mean of the middle half of each column's values."""
    return night.by_column(night.batch.statistics["level"], night.deviation)


def jump(night: Observation) -> Measurement:
    """Return how far each column's level has moved since last night, as far as that came at once, between the two.

    Weather moves a level as far as a fault does, but it takes its time.
    """
    usual, statistics, found = night.usual, night.batch.statistics, np.full(len(night.batch.names), np.nan)
    for last in usual.memory.nights[-1:]:
        start, end = night.batch.span
        if 0 < start - last.span[1] < (end - start) / LEAST_ROWS and not last.is_holiday:
            moved = statistics["level"] - usual["level"][-1]
            found = np.abs((statistics["start"] - usual["end"][-1]).clip(np.minimum(moved, 0), np.maximum(moved, 0)))
    return night.by_column(night.batch.if_enough(np.where(night.has_many_values, found, np.nan)), usual.deviation)


def spread(night: Observation) -> Measurement:
    """Return each column's standard deviation, without its few furthest values. Next to nothing counts as a little."""
    sizes = np.fmax(night.batch.statistics["deviation"], FLOOR * night.usual.deviation)
    return _if_varied(night, np.where(sizes > 0, sizes, np.nan))


def _if_varied(night: Observation, values: Array) -> Measurement:
    """Return a measurement of the columns that take many values, both tonight and as a rule."""
    is_varied = night.has_many_values & (night.batch.distinct > FEW_VALUES)
    return night.by_column(night.batch.if_enough(np.where(is_varied, values, np.nan)))


def _if_fine(night: Observation, values: Array) -> Measurement:
    """Return the same without the columns that have few values for so many rows, and agree by their rounding alone."""
    return _if_varied(night, np.where(night.batch.distinct**2 < night.batch.present, np.nan, values))


def _rank_correlation(first: Array, second: Array) -> Array:
    """Return each column's rank correlation with its counterpart, over the rows that have both.

    Ties share the lowest of their ranks.
    """
    ranks = []
    for values in (first + 0 * second, second + 0 * first):
        columns = zip(np.sort(values.T), values.T, strict=True)
        ranks.append(np.array([ordered.searchsorted(column) for ordered, column in columns]).T + 0 * values)
    return quantiles.correlation(*ranks)


# Keys that come every night


def own_key(night: Observation) -> Measurement:
    """Return the correlation of each column with its keys' usual values."""
    if night.usual.key is None:
        return night.by_column(np.full(len(night.batch.names), np.nan))
    return _if_varied(night, _rank_correlation(night.batch.numbers, night.by_key[0]))


def worst_key(night: Observation) -> Measurement:
    """Return, for each column, the furthest that a key is from its own past."""
    return night.by_column(1 + np.fmax.reduce(night.by_key[1]))


# The PCA


def fit(night: Observation) -> Measurement:
    """Return each column's correlation with what the others predict, or with the row before if that is higher."""
    batch, found = night.batch, _rank_correlation(*night.predicted)
    if batch.times is not None:
        calm = batch.numbers.clip(batch.statistics["low"], batch.statistics["high"])
        found = np.maximum(found, np.nan_to_num(quantiles.correlation(calm[1:], calm[:-1]), nan=-1))
    return _if_fine(night, found)


def looseness(night: Observation) -> Measurement:
    """Return each column's typical distance from what the other columns predict, as a share of its own spread."""
    cells, predicted = night.predicted
    errors = cells - predicted
    typical = quantiles.spread(errors - quantiles.median(errors))
    return _if_varied(night, np.minimum(quantiles.ratio(typical, night.deviation), 1))


def twin(night: Observation) -> Measurement:
    """Return the largest share of each column's values that equal another column's in the same row."""
    cells = night.related.numbers[:KEPT_ROWS]
    found = np.full(cells.shape[1], np.nan)
    if cells.shape[1] <= RELATED_ROWS:
        cells = np.where((cells == 0) | night.ignored, np.nan, cells)
        found = np.array(
            [np.delete((cells == column[:, None]).mean(0), at).max(initial=0) for at, column in enumerate(cells.T)]
        )
    return _if_fine(night, found)


def residual(night: Observation) -> Measurement:
    """Return how far each column's level is from what the other columns' levels predict.

    Earlier nights are measured by tonight's relations too, so that a level which was once normal stays a precedent.
    """
    limits, usual = night.limits, night.usual
    scale = np.where(night.takes_part, limits.slots.scales[-1], np.nan)
    scaled = (np.vstack([usual.as_measured("level"), night.batch.statistics["level"]]) - usual.level) / scale
    found = (limits.index.surprises(limits.filled(scaled)) + 0 * scaled) * scale
    unexplained = np.clip(limits.index.diagonal**-0.5, TIGHTEST, 1)
    return night.by_column(found[-1], night.deviation * unexplained, found[:-1])


def creep(night: Observation) -> Measurement:
    """Return how many deviations the furthest column has moved since the reference was new."""
    return night.of_table(np.fmax.reduce(np.abs(moved_from_anchors(night)), initial=0))


def moved_from_anchors(night: Observation) -> Array:
    """Return by how many deviations each column has been away from its anchor on all of the last nights.

    A level that an incident has told of is an anchor too.
    """
    usual, memory = night.usual, night.usual.memory
    recent = usual["level"][-SETTLED:]
    low, high = np.fmin.reduce(recent, initial=np.nan), np.fmax.reduce(recent, initial=np.nan)
    anchor = np.array([memory.anchors.get(name, np.nan) for name in usual.names])
    moved = anchor.clip(low, high) - anchor
    for incident in memory.incidents:
        if incident.is_normal_now or incident.finding.fault == Fault.CHANGE:
            anchor = quantiles.median(usual.as_measured("level")[memory.during(incident.periods)][-SETTLED:])
            since = anchor.clip(low, high) - anchor
            moved = np.where(
                night.batch.among(incident.finding.columns) & (np.abs(since) < np.abs(moved)), since, moved
            )
    return np.where(usual.varies & ~night.ignored & ~night.is_calendar, moved / usual.deviation, np.nan)


# Rows


def worst_row(night: Observation) -> Measurement:
    """Return the distance of the furthest row."""
    assert night.flags
    return night.of_table(_beyond_the_bulk(night, night.flags.distance.max()))


def worst_run(night: Observation) -> Measurement:
    """Return the distance that several rows all reach: consecutive rows, if they have an order."""
    assert night.flags
    distance = night.flags.distance
    if len(distance) < RUN + LEAST_ROWS:
        return night.of_table(np.nan)
    if night.batch.times is None:
        distance = np.partition(distance, -RUN)[-RUN:]
    held = reduce(np.minimum, (distance[start : len(distance) - RUN + 1 + start] for start in range(RUN)))
    unit = 1 if len(night.usual.memory.nights) >= SETTLED else 2  # a few nights have not shown which runs are usual
    return evolve(night.of_table(_beyond_the_bulk(night, held.max())), unit=unit)


def _beyond_the_bulk(night: Observation, distance: float) -> float:
    """Return a squared distance as standard errors beyond the usual row's. A few of those are noise."""
    if night.has_too_few_to_go_by:
        return np.nan
    return float(np.sqrt(max(distance - night.usual.varies.sum(), 0) + CLIP**2))


def peaks_together(night: Observation) -> Measurement:
    """Return how far the worst cells of a few columns are beyond those of their usual nights, on average.

    Real columns each have their spikes, so it is their coinciding that is news.
    """
    past = np.log1p(night.usual["peak"][-RECENT:])
    usual = quantiles.median(past)
    spread = np.fmax(SPREAD_PER_MEDIAN_ERROR * quantiles.median(np.abs(past - usual)), LEAST_PEAK_SPREAD)
    usual = np.fmax(usual, past[-2:].min(0, initial=np.inf))  # what two nights running had is usual too
    beyond = np.nan_to_num((np.log1p(night.peaks) - usual) / spread).clip(0)
    return night.of_table(np.sort(beyond)[-TOGETHER:].sum() / TOGETHER)


def flagged_share(night: Observation) -> Measurement:
    """Return the share of the rows that are flagged."""
    assert night.flags
    return night.of_table(np.nan if night.has_few_rows else (night.flags.severity > 1).sum() / max(night.batch.rows, 1))
