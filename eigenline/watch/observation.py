"""A night beside its past: what the metrics' functions are given, and what they give back."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from eigenline.core import Array, Indices, Mask, quantiles
from eigenline.watch.batch import DAY, Batch
from eigenline.watch.memory import Arrival, Memory, night_of, picked
from eigenline.watch.rows import Flags, RowLimits, fit_relations, own_level
from eigenline.watch.tuning import FEW_VALUES, FLOOR, KEPT_ROWS, LEAST_ROWS, REGULAR, RELATED_ROWS
from eigenline.watch.usual import Usual, found_in


@frozen(eq=False)
class Measurement:
    """A metric's values tonight. NaN stands for one that cannot be measured."""

    subjects: Sequence[tuple[str, str]]  # each value's column and level, either of which may be empty
    values: Array
    rows: Array | float  # behind each value, which says how far chance moves it
    unit: Array | float = 1.0  # in which the metric's least change is stated
    past: Array | None = None  # nights by subjects, for a metric that measures its past afresh each night


@frozen(eq=False, slots=False)
class Observation:
    """A night's rows, and what is usual for them."""

    batch: Batch
    arrival: Arrival
    usual: Usual
    ignored: Mask  # the columns that are muted or known to be at fault, which say nothing of the others
    flags: Flags | None = None  # of all the night's rows, once they have been judged

    def of_table(self, value: float) -> Measurement:
        """Return the measurement of a metric that has one value a night."""
        return Measurement([("", "")], np.array([value], float), len(self.batch.cells))

    def by_column(self, values: Array, unit: Array | float = 1.0, past: Array | None = None) -> Measurement:
        """Return the measurement of a metric that has a value for each column. Calendars and vectors have none."""
        subjects = [(name, "") for name in self.batch.names]
        is_void = self.is_calendar | self.batch.among(self.batch.vectors)
        return Measurement(subjects, np.where(is_void, np.nan, values), self.batch.present, unit, past)

    def with_flags(self, flags: Flags) -> "Observation":
        """Return the night with its rows judged, keeping what has been worked out."""
        night = evolve(self, flags=flags)
        vars(night).update(vars(self) | vars(night))
        return night

    def text(self, value: float) -> str:
        """Return a cell as the table had it."""
        return self.batch.texts.get(value) or self.usual.texts.get(value) or f"{value:.15g}"

    @cached_property
    def days(self) -> Indices:
        """Return the day number of each remembered night and of tonight. Nights with no dates count as daily."""
        dates = [*(night.arrival.date for night in self.usual.memory.nights), self.arrival.date]
        return np.array(dates, "datetime64[D]").astype(np.intp) if all(dates) else np.arange(len(dates))

    @cached_property
    def is_calendar(self) -> Mask:
        """Return which columns only name the night: one value for each day, weekday, week, month, quarter or year."""
        values = np.vstack([self.usual.as_measured("last"), self.batch.statistics["last"]])
        found, dates = np.zeros(values.shape[1], bool), pd.DatetimeIndex(self.days * int(DAY) * 10**9)
        rows = self.batch.rows + sum(night.rows for night in self.usual.memory.nights)
        weeks = [(self.days + first_day) // 7 % 52 for first_day in range(7)]
        parts = [self.days, self.days % 7, *weeks, dates.day, dates.month, dates.quarter, dates.year]
        for column in np.flatnonzero((values % 1 == 0).all(0) & (values != values[0]).any(0)):
            if 2 * (distinct := len(set(values[:, column]))) <= rows:
                pairs = (len(set(zip(values[:, column], part, strict=True))) for part in parts)
                found[column] = any(distinct == len(set(part)) == n for part, n in zip(parts, pairs, strict=True))
        return found

    @cached_property
    def has_levels(self) -> Mask:
        """Return which columns are watched value by value: text, codes, and measures with a few values."""
        seen, columns = self.usual.seen, len(self.batch.names)
        few = np.bincount(seen.columns, minlength=columns) <= FEW_VALUES
        covered = np.bincount(seen.columns, seen.shares, columns) + quantiles.mean(self.usual["gaps"])
        few &= ~self.batch.among(self.batch.vectors)
        return (~self.batch.is_measure | (few & np.isclose(covered, 1) & self.usual.varies)) & ~self.is_calendar

    @cached_property
    def has_many_values(self) -> Mask:
        """Return `Usual.has_many_values`, which a first night tells by itself."""
        return self.usual.has_many_values if self.usual.samples else self.batch.distinct > FEW_VALUES

    @cached_property
    def deviation(self) -> Array:
        """Return each column's usual deviation, or tonight's if that is larger: a wild night's level says little."""
        return np.maximum(self.usual.deviation, np.nan_to_num(self.batch.if_enough(self.batch.statistics["deviation"])))

    @cached_property
    def among_seen(self) -> Indices:
        """Return where each of tonight's commonest values stands in `Usual.seen`, or -1."""
        return found_in(self.usual.seen.tags, self.batch.values.tags(self.batch.names))

    @cached_property
    def seen_shares(self) -> Array:
        """Return tonight's share of the rows for each value in `Usual.seen`."""
        seen, shares = self.usual.seen, np.zeros(len(self.usual.seen.tags))
        for column in np.flatnonzero(self.has_levels):
            cells, values = self.batch.ordered[:, column], seen.values[seen.columns == column]
            shares[seen.columns == column] = cells.searchsorted(values, "right") - cells.searchsorted(values)
        return shares / len(self.batch.cells)

    @property
    def gone(self) -> Mask:
        """Return which values in `Usual.seen` come on nearly every night, and are absent tonight."""
        return (self.usual.seen.nights >= REGULAR) & (self.seen_shares == 0)

    @cached_property
    def related(self) -> Batch:
        """Return enough of the rows to measure how the columns relate."""
        return self.batch.take(self.batch.some_rows(RELATED_ROWS))

    @cached_property
    def limits(self) -> RowLimits:
        """Return how tonight's rows are measured, as yet with no limits. A first night is its own past."""
        usual = self.usual
        if not usual.samples:
            alone = Memory((night_of(self.batch, self.arrival, self.kept_rows),))
            usual = evolve(usual, memory=alone, counters=())
        slots, index = _relations(usual)
        level, stretch = own_level(slots.scaled(self.related.cells, self.related.clock))
        is_vector = self.batch.among(self.batch.vectors)  # whose strange rows are to be flagged, however many
        level[is_vector], stretch[is_vector] = 0, 1
        centres = slots.centres + np.where(self.ignored | self.is_calendar, np.nan, level) * slots.scales
        return RowLimits(evolve(slots, centres=centres, scales=slots.scales * stretch), index)

    @cached_property
    def kept_rows(self) -> Indices:
        """Return the rows to remember: a few, or all of what may be a snapshot."""
        has_unique_labels = (~self.batch.is_measure & (self.batch.distinct == len(self.batch.cells))).any()
        is_snapshot = self.usual.key is not None or (has_unique_labels and len(self.usual.samples) < 2)
        return self.batch.some_rows(len(self.batch.cells) if is_snapshot else KEPT_ROWS)

    @cached_property
    def predicted(self) -> tuple[Array, Array]:
        """Return some scaled rows, and what the rest of its row and its hour or key predict for each cell."""
        limits, rows = self.limits, self.related
        scaled = limits.slots.scaled(rows.cells, rows.clock).astype(float)
        surprises = limits.index.surprises(limits.filled(scaled)) * limits.slots.of(rows.cells, rows.clock)[1]
        return rows.cells + 0 * scaled, rows.cells - surprises + 0 * scaled

    @cached_property
    def peaks(self) -> Array:
        """Return each column's furthest cell from what its row predicts, in standard errors."""
        peaks = np.abs(self.limits.errors(self.batch.cells, self.batch.clock)[1]).max(0).astype(float)
        return np.where(self.takes_part & (self.batch.present > 0), peaks, np.nan)

    @property
    def takes_part(self) -> Mask:
        """Return which columns the rows are measured by."""
        return np.isfinite(self.limits.slots.centres[-1] * self.limits.slots.scales[-1])

    @cached_property
    def by_key(self) -> tuple[Array, Array]:
        """Return, for each cell of a snapshot, its key's usual value and its distance from that in the key's scale.

        A value that the key had last night is no news, however far that was from its level.
        """
        if self.usual.key is None or len(self.batch.cells) < 2:
            return (np.full((1, len(self.batch.names)), np.nan),) * 2
        past = self.usual.by_key
        slots = found_in(past.keys, self.batch.cells[:, self.usual.key])
        level, last, scale = (picked(table.T, slots).T for table in (past.level, past.last, past.scale))
        numbers = np.where(self.usual.varies, self.batch.numbers, np.nan)
        from_last = np.abs(numbers - last) / np.maximum(scale, FLOOR * np.abs(last))
        return level, np.fmin(np.abs(numbers - level) / scale, from_last)

    @property
    def has_too_few_to_go_by(self) -> bool:
        """Return whether the rows that tonight's are measured by are too few to show how far rows may be."""
        return len(self.usual.pooled if self.usual.samples else self.batch.cells) < LEAST_ROWS

    @property
    def has_few_rows(self) -> bool:
        """Return whether the night is too short to have a shape of its own."""
        return len(self.batch.cells) < LEAST_ROWS


# One night asks for the same relations several times, as columns are set aside.
_relations = lru_cache(maxsize=1)(fit_relations)
