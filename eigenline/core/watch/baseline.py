"""What recent nights really did, without their broken data, and moved to any level that has become normal."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from attrs import Factory, frozen

from eigenline.core import Array, Indices, Mask, robust
from eigenline.core.watch.findings import SPOILS_COLUMN, SPOILS_NIGHT, Kind
from eigenline.core.watch.incidents import Incident, State
from eigenline.core.watch.profile import NightProfile
from eigenline.core.watch.relations import Relations

WEEK = 7
_USUAL_REACH = 5.0  # a column whose nightly extreme is more deviations out than this has heavy tails
_ROUNDING = 1e-9
_COARSE = 0.22  # of the rows


@frozen(eq=False)
class Night:
    """A night as the watch remembers it. ``fit`` is how it compared with the baseline of its time."""

    number: float  # its place in the order of nights
    name: str
    arrival: int  # how many batches had come by then, which stays its own whatever its place
    profile: NightProfile
    fit: dict[str, Array] = Factory(dict)
    outliers: dict[int, float] = Factory(dict)  # the distance of each flagged row, by the hash of its id


@frozen(eq=False, slots=False)
class Baseline:
    columns: Sequence[str]
    nights: Sequence[Night]
    incidents: Sequence[Incident]

    def __getitem__(self, statistic: str) -> Array:
        """Nights by columns, with NaN where the data was broken."""
        return self._statistics[statistic]

    def fit(self, measure: str, by_column: bool = False) -> Array:
        """Nights by columns, or by one: how they fitted the baselines of their time."""
        unknown = np.full(len(self.columns) if by_column else 1, np.nan)
        found = np.array([night.fit.get(measure, unknown) for night in self.nights])
        found[self._refitted] = np.nan
        for incident in self.incidents:
            if incident.is_normal_now and measure in _OUTDATES.get(incident.finding.kind, ()):
                found[
                    np.ix_(
                        self._numbers < incident.nights[0], self._columns_of(incident) if by_column else np.arange(1)
                    )
                ] = np.nan
        return np.where(self.sound if by_column else self.whole[:, None], found, np.nan)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.columns)}

    def among(self, names: Iterable[str]) -> Mask:
        found = np.zeros(len(self.columns), bool)
        found[[self.positions[name] for name in names if name in self.positions]] = True
        return found

    def week_before(self, tonight: NightProfile) -> Mask:
        """Which nights fell on tonight's weekday, one or two weeks ago. Nights with no dates count as daily."""
        ago = tonight.day - np.array([night.profile.day for night in self.nights])
        ago = np.where(np.abs(ago) > 0, ago.round(), np.arange(len(ago), 0, -1))
        return (ago == WEEK) | (ago == 2 * WEEK)

    @cached_property
    def whole(self) -> Mask:
        """The nights that arrived as they should."""
        spoilt = [each for each in self.incidents if each.is_broken_data and each.finding.kind in SPOILS_NIGHT]
        return ~np.isin(self._numbers, [number for each in spoilt for number in each.nights])

    @cached_property
    def sound(self) -> Mask:
        sound = np.tile(self.whole[:, None], len(self.columns))
        for incident in self.incidents:
            if incident.is_broken_data and incident.finding.kind in SPOILS_COLUMN:
                sound[np.ix_(np.isin(self._numbers, incident.nights), self._columns_of(incident))] = False
        return sound

    @cached_property
    def in_episode(self) -> Mask:
        """The nights that alarmed for a few rows, unless that has become normal."""
        episodes = [each for each in self.incidents if each.finding.kind == Kind.EPISODE and not each.is_normal_now]
        return np.isin(self._numbers, [number for each in episodes for number in each.nights])

    def times_ended(self, kind: Kind) -> Indices:
        """How many incidents of a kind each column has come out of."""
        ended = [each for each in self.incidents if each.finding.kind == kind and each.state == State.ENDED]
        return np.bincount([at for each in ended for at in self._columns_of(each)], minlength=len(self.columns))

    def since_accepted(self, *kinds: Kind) -> Mask:
        """The nights from the last change of these kinds that became normal."""
        starts = [each.nights[0] for each in self.incidents if each.is_normal_now and each.finding.kind in kinds]
        return self._numbers >= max(starts, default=-np.inf)

    @cached_property
    def level(self) -> Array:
        return robust.median(self["level"])

    @cached_property
    def deviation(self) -> Array:
        """The rows' standard deviation over these nights, between them as well as within."""
        within = robust.quantile(self["deviation"], 0.6)
        between = robust.spread(self["level"] - self.level)
        least = np.where(self.indicator, self.nights[-1].profile.rows ** -0.5, _ROUNDING * np.abs(self.level))
        return np.maximum(np.hypot(within, between), least)

    @cached_property
    def wandering(self) -> Array:
        """How many deviations nights may differ by, as far as one can tell from how closely rows follow each other."""
        serial = np.nan_to_num(robust.median(self["serial"])).clip(0, 0.975)
        return serial**2 / np.sqrt(1 - serial**2)

    @cached_property
    def indicator(self) -> Mask:
        return robust.quantile(self["indicator"], 0) == 1

    @cached_property
    def lively(self) -> Mask:
        """The columns that vary on most nights. The others are set points, counts of rare events and the like."""
        few_rows = max(night.profile.rows for night in self.nights) < 3
        varies = robust.median(self["deviation"]) > _ROUNDING * np.abs(self.level)
        return ~self.indicator & (varies | few_rows & (self.deviation > 2 * _ROUNDING * np.abs(self.level)))

    @cached_property
    def coarse(self) -> Mask:
        """The columns that show one value much of the time: rough gauges, small counts, ratings."""
        ordered = np.sort(self.pooled, 0)
        commonest, present = robust.longest_run(ordered)[0], robust.known(ordered)
        return commonest > _COARSE * present + 1

    @cached_property
    def relations(self) -> Relations:
        # A row that is far out every night is known by its id, and need not widen its columns' scale.
        by_id = set(self.nights[-1].outliers).intersection(*(night.outliers for night in self.nights[-2:]))
        tails = 0 if by_id else robust.quantile(self["reach"], 0.75) / _USUAL_REACH
        scale = np.maximum(self.deviation, tails)
        rare = np.fmax.reduce(self["reach"]) / _USUAL_REACH * 2
        scale = np.where(self.lively, scale, np.maximum(scale, rare))
        scale[self.indicator | ~(scale > 2 * _ROUNDING * np.abs(self.level))] = np.nan
        return Relations.fit(self.pooled, self.pooled_clock, self.level, scale)

    @cached_property
    def pooled_clock(self) -> Array:
        return np.concatenate([self.nights[at].profile.clock for at in self._pooled_nights])

    @cached_property
    def _pooled_nights(self) -> list[int]:
        return [at for at, used in enumerate(self.whole & ~self._refitted) if used]

    @cached_property
    def pooled(self) -> Array:
        """The sampled rows of these nights."""
        factor, offset = np.where(self.sound, self._moves[0], np.nan), self._moves[1]
        return np.vstack([self.nights[at].profile.sample * factor[at] + offset[at] for at in self._pooled_nights])

    @cached_property
    def _numbers(self) -> Array:
        return np.array([night.number for night in self.nights])

    @cached_property
    def _refitted(self) -> Mask:
        """The nights before an accepted change of structure, whose rows no longer say how columns relate."""
        earlier = ~self.since_accepted(Kind.SWAPPED, Kind.MISJOINED, Kind.STUCK)
        return earlier if (self.whole & ~earlier).any() else np.zeros(len(earlier), bool)

    def _columns_of(self, incident: Incident) -> Indices:
        return np.array([self.positions[name] for name in incident.finding.columns], np.intp)

    def _as_measured(self, statistic: str) -> Array:
        return np.where(self.sound, [night.profile[statistic] for night in self.nights], np.nan)

    @cached_property
    def _moves(self) -> tuple[Array, Array]:
        """The factor and the offset that take each night's columns to where they would be today."""
        level, deviation = self._as_measured("level"), self._as_measured("deviation")
        factor, offset = np.ones(level.shape), np.zeros(level.shape)
        for incident in self.incidents:
            kind = incident.finding.kind
            if not incident.is_normal_now or kind not in _MOVES:
                continue
            during = np.isin(self._numbers, incident.nights)
            before, columns = self._numbers < incident.nights[0], self._columns_of(incident)
            levels, deviations = (
                level[:, columns] * factor[:, columns] + offset[:, columns],
                deviation[:, columns] * factor[:, columns],
            )
            stretch = robust.ratio(robust.median(deviations[during]), robust.median(deviations[before]))
            stretch = np.where((stretch > 0) & (kind not in (Kind.LEVEL, Kind.RELATION)), stretch, 1)
            step = np.nan_to_num(robust.median(levels[during]) - stretch * robust.median(levels[before]))
            if kind == Kind.RELATION:  # the rest of its move is its partners' too
                step[:] = incident.finding.observed - incident.finding.usual
            cells = np.ix_(np.flatnonzero(before), columns)
            factor[cells], offset[cells] = factor[cells] * stretch, offset[cells] * stretch + step
        return factor, offset

    @cached_property
    def _statistics(self) -> dict[str, Array]:
        found = {statistic: self._as_measured(statistic) for statistic in self.nights[0].profile.statistics}
        factor, offset = self._moves
        for statistic in ("level", "low", "high"):
            found[statistic] = found[statistic] * factor + offset
        for statistic in ("deviation", "reach"):
            found[statistic] = found[statistic] * factor
        found["size"] = np.where(offset == 0, found["size"] * factor, np.fmax(abs(found["level"]), found["deviation"]))
        for incident in self.incidents:
            for outdated in set(_OUTDATES.get(incident.finding.kind, ()) if incident.is_normal_now else ()) & set(
                found
            ):
                found[outdated][np.ix_(self._numbers < incident.nights[0], self._columns_of(incident))] = np.nan
        return found


_MOVES = {Kind.LEVEL, Kind.SPREAD, Kind.RELATION, Kind.UNIT, Kind.SWAPPED}
# What earlier nights no longer say, once a change has become normal.
_OUTDATES = {
    Kind.EMPTY: ("gaps",),
    Kind.STUCK: ("run",),
    Kind.UNIT: ("last_digit",),
    Kind.UNSEEN: ("unseen",),
    Kind.LOOSENED: ("error", "follows", "cell peak", "tail", "row peak", "rows peak"),
    Kind.EPISODE: ("cell peak", "run peak", "tail", "row peak", "rows peak"),
}
