"""How new tonight's statistics are: their distance from the nearest ordinary explanation, in a stream's own spread."""

from functools import cached_property

import numpy as np
from attrs import frozen

from eigenline.core import Array, Mask, robust
from eigenline.core.sampling import evenly_spaced
from eigenline.core.watch.baseline import WEEK, Baseline
from eigenline.core.watch.profile import LEAST_ROWS, Batch, NightProfile

# However steady a stream has been, its nights are taken to vary by this much: in the rows' deviations, then in logs.
_LEAST_LEVEL, _LEAST_OFFSET, _LEAST_SPREAD, _LEAST_ERROR = 0.15, 0.1, 0.12, 0.15
_LEAST_SHARE = 0.01  # the same for an indicator
_FEW_NIGHTS = 8  # whose spread counts double
_RHYTHM = 0.4  # of the nights' spread, that a weekly rhythm may leave
_WILD = 8.0  # of a column's scale
_RECENT = 1.3  # one night is a noisier yardstick than the median of many
_OUTSIDE, _OUTSIDE_NIGHTS, _OUTSIDE_WEIGHT = 1.2, 12, 1.7
_MEASURED_CELLS, _LEAST_MEASURED_ROWS = 200_000, 200


def departures(past: Array) -> Array:
    """Each night's distance from the usual or, in a column with a clear weekly rhythm, from a week before."""
    plain = past - robust.median(past)
    if len(past) < 2 * WEEK:
        return plain
    weekly = np.vstack([np.full((WEEK, past.shape[1]), np.nan), past[WEEK:] - past[:-WEEK]])
    return np.where(robust.spread(weekly) < _RHYTHM * robust.spread(plain), weekly, plain)


def novelty(
    now: Array, past: Array, week: Mask, least: Array | float, at_first: Array | float, chance: Array | float = 0
) -> Array:
    """Tonight's distance from the usual, from last night or from the same weekday, whichever is least.

    The unit is the spread of the past nights, or their tail on tonight's side, and at least ``least``. A few nights
    understate what it has beyond ``chance``, so that is widened, and is no less than ``at_first`` shared among them.
    """
    usual, nights = robust.median(past), np.maximum(robust.known(past), 1)
    errors = departures(past)
    spread = robust.spread(errors)
    spread += np.maximum(spread - chance, 0) * (_FEW_NIGHTS / nights) ** 2
    tail = robust.quantile(np.sign(now - usual) * errors, 0.95) / 2.5
    unit = np.fmax(np.fmax(spread, tail), np.maximum(least, at_first / nights))
    recent = np.fmin.reduce(np.abs(now - np.vstack([past[-1], past[week]])))
    return np.nan_to_num(np.fmin(np.abs(now - usual), _RECENT * recent) / np.maximum(unit, 1e-150))


@frozen(eq=False, slots=False)
class Comparison:
    """Tonight beside the baseline. Every array has one number for each column."""

    batch: Batch
    tonight: NightProfile
    baseline: Baseline
    ignored: Mask  # muted, or known to be broken

    @cached_property
    def week(self) -> Mask:
        return self.baseline.week_before(self.tonight)

    @cached_property
    def _chance(self) -> Array:
        """What sampling alone does to a level, in the rows' deviations."""
        return 1.2 / np.sqrt(np.maximum(self.tonight.rows * (1 - self.tonight["gaps"]), 1))

    @cached_property
    def _at_first(self) -> Array:
        """How many deviations nights are taken to differ by, when only one is known."""
        return 0.4 + 1.2 * self.baseline.wandering + 3 * self._chance

    @cached_property
    def _restlessness(self) -> float:
        """Most of how much a typical column's nights differ, which the quieter columns are granted too."""
        baseline = self.baseline
        between = robust.ratio(robust.spread(departures(baseline["level"])), baseline.deviation)
        return 0.7 * float(np.nan_to_num(robust.median(between[baseline.lively])))

    def _soaring(self, level: Array) -> Array:
        """A column whose highs soar on some nights, as wind or delays do, can stay up there for a whole night."""
        ends = np.where(level > self.baseline.level, self.baseline["high"], -self.baseline["low"])
        return robust.quantile(departures(ends), 0.95) / 3

    def level_novelty(self, level: Array) -> Array:
        baseline = self.baseline
        least = np.maximum(max(_LEAST_LEVEL, self._restlessness), self._chance) * baseline.deviation
        least = np.where(baseline.lively, least, np.fmax(least, baseline.relations.scale))
        least = np.fmax(least, self._soaring(level))
        of_share = np.maximum(np.maximum(_LEAST_LEVEL / 2, self._chance) * baseline.deviation, _LEAST_SHARE)
        least = np.where(baseline.indicator, of_share, least)
        return novelty(
            level,
            baseline["level"],
            self.week,
            least,
            self._at_first * baseline.deviation,
            self._chance * baseline.deviation,
        )

    @cached_property
    def level(self) -> Array:
        level, past = self.tonight["level"], self.baseline["level"]
        nights = robust.known(past)
        # Where nights differ as much as rows do, as in weather, a level well outside all of theirs is new sooner.
        outside = np.fmax(level - np.fmax.reduce(past), np.fmin.reduce(past) - level)
        unheard_of = (outside > _OUTSIDE * self.baseline.deviation) & (nights >= _OUTSIDE_NIGHTS)
        measurable = (nights * self.tonight.rows >= LEAST_ROWS / 2) & ~self.ignored
        return self.level_novelty(level) * measurable * np.where(unheard_of, _OUTSIDE_WEIGHT, 1)

    def spread_novelty(self, deviation: Array) -> Array:
        baseline = self.baseline
        soft = np.where(baseline.lively & (self.tonight.rows >= LEAST_ROWS), 0.3 * baseline.deviation, np.nan)
        least = np.maximum(max(_LEAST_SPREAD, self._restlessness / 2), self._chance)
        now, past = np.log(deviation + soft), np.log(baseline["deviation"] + soft)
        return novelty(now, past, self.week, least, self._at_first / 2)

    @cached_property
    def spread(self) -> Array:
        return self.spread_novelty(self.tonight["deviation"]) * ~self.ignored

    @cached_property
    def _level_surprises(self) -> Array:
        """How far each level is from what the other levels predict, on the past nights and then tonight."""
        relations = self.baseline.relations
        levels = np.vstack([self.baseline["level"], self.tonight["level"]])
        return relations.surprises(relations.scaled(np.where(self.ignored, np.nan, levels), None))

    @cached_property
    def offsets(self) -> Array:
        """Tonight's levels less what the other columns predict, in their own units."""
        return (self._level_surprises[-1] - robust.median(self._level_surprises[:-1])) * self.baseline.relations.scale

    @cached_property
    def relation(self) -> Array:
        surprises, relations = self._level_surprises, self.baseline.relations
        chance = self._chance * np.fmin(1, relations.index.diagonal**-0.5)
        least = np.maximum(max(_LEAST_OFFSET, self._restlessness / 2), chance)
        least = np.fmax(least, 0.3 * self._soaring(self.tonight["level"]) / relations.scale)
        found = novelty(surprises[-1], surprises[:-1], self.week, least, self._at_first)
        return found * self.baseline.lively * (len(surprises) * self.tonight.rows > LEAST_ROWS)

    @cached_property
    def _some_rows(self) -> tuple[Array, Array | None]:
        most, clock = max(_MEASURED_CELLS // len(self.ignored), _LEAST_MEASURED_ROWS), self.batch.clock
        values = np.where(self.ignored, np.nan, evenly_spaced(self.batch.values, most))
        return values, None if clock is None else evenly_spaced(clock, most)

    @cached_property
    def scaled(self) -> Array:
        """Some of tonight's rows, as distances from what is usual at their hour."""
        return self.baseline.relations.scaled(*self._some_rows)

    @cached_property
    def fit(self) -> dict[str, Array]:
        """How closely each column follows what its hour and the rest of its row predict, within the night."""
        relations = self.baseline.relations
        surprises, actual = relations.surprises(self.scaled), self.scaled + relations.usual_at(self._some_rows[1])
        # A few wild rows are an episode, and say nothing of how the columns go together.
        wild = (np.abs(self.scaled - robust.median(self.scaled)) > _WILD).any(1)
        if wild.mean() < 0.25:
            surprises, actual = surprises[~wild], actual[~wild]
        enough = np.where(robust.known(actual) >= LEAST_ROWS, 1, np.nan)
        follows = robust.correlation(robust.winsorized(actual, 0.05), robust.winsorized(actual - surprises, 0.05))
        error = robust.quantile(np.abs(surprises - robust.median(surprises)), 0.7)
        return {"follows": follows * enough, "error": error * enough}

    @cached_property
    def looseness(self) -> Array:
        now, past = np.log(self.fit["error"] + 0.05), np.log(self.baseline.fit("error", by_column=True) + 0.05)
        found = novelty(now, past, self.week, np.maximum(_LEAST_ERROR, self._chance), self._at_first / 2)
        return found * (now > robust.median(past)) * self.baseline.lively
