"""The one rule: a metric alarms when it is far from its forecast, has no precedent, and the change is large enough."""

from enum import IntEnum

import numpy as np
from attrs import frozen

from eigenline.core import AnyArray, Array, Indices, Mask, quantiles
from eigenline.watch.tuning import CHANCE, ERROR_QUANTILE, LIMIT, RECENT, WEEKLY

WEEK = 7


class Standing(IntEnum):
    """What a past value counts for."""

    NOTHING = 0  # broken data
    ONCE = 1  # it alarmed and passed. Two such are a precedent: what comes back again and again is normal
    KNOWN = 2  # its incident is open, so it is no news, but it is not what is expected either
    NORMAL = 3


@frozen(eq=False)
class Held:
    """Metrics that are held against their past, all on scales where equal steps matter equally."""

    now: Array
    past: Array  # nights by metrics, oldest first
    standing: AnyArray  # of each past value
    chance: Array  # how far chance alone moves each metric
    least: Array  # the least change that matters
    doubt: Array  # the number of nights with which a change must be twice as large
    covers_less: Mask  # whether a past value is also a precedent for all that falls short of it
    is_seasonal: Mask  # whether a metric may follow the calendar


def surprises(held: Held, days: Indices) -> tuple[Array, Array, Array]:
    """Return each metric's strength, which is over 1 for an alarm, its forecast, and the room around that.

    ``days`` has the day number of each past night, and then tonight's.
    """
    normal = np.where(held.standing == Standing.NORMAL, held.past, np.nan)
    same_weekday = ((days[-1] - days[:-1]) % WEEK == 0)[:, None]
    forecast, error, is_weekly = _forecast(normal, days)
    room = LIMIT * np.fmax(error, CHANCE * held.chance)

    # A quiet Sunday is no precedent for a quiet Tuesday, nor a month's busy end for its middle.
    same_place, at_a_months_end = _places_in_the_month(days)
    is_comparable = same_place | ((same_weekday | ~is_weekly) & ~(at_a_months_end & held.is_seasonal))
    in_rhythm = (same_weekday | same_place) & held.is_seasonal
    short_of = ((held.now - held.past) * np.sign(held.now - forecast)).clip(0)
    away = np.where(held.covers_less, short_of, np.abs(held.past - held.now))
    once = np.where(held.standing == Standing.ONCE, away, np.nan)
    is_precedent = (held.standing == Standing.KNOWN) | ((held.standing == Standing.NORMAL) & is_comparable)
    is_precedent |= (held.standing == Standing.ONCE) & in_rhythm
    second_nearest = np.sort(np.vstack([once[~np.isnan(once).all(1)], np.full((2, len(forecast)), np.nan)]), 0)[1]
    nearest = np.fmin(np.fmin.reduce(np.where(is_precedent, away, np.nan), initial=np.inf), second_nearest)

    widening = 1 + held.doubt / np.maximum(quantiles.known(normal), 1)
    distance = np.abs(held.now - forecast)
    strength = np.fmin(quantiles.ratio(distance, room), np.minimum(nearest, distance) / held.least) / widening
    return np.nan_to_num(strength), forecast, np.maximum(room, held.least) * widening


def _forecast(normal: Array, days: Indices) -> tuple[Array, Array, Mask]:
    """Return the forecast that has erred least, its usual error, and whether the metric has a weekly rhythm.

    The candidates are the usual night, last night, and the same weekday. Each metric uses its last known values.
    """
    newer = np.cumsum(~np.isnan(normal[::-1]), 0)[::-1]
    recent = np.where(newer <= RECENT, normal, np.nan)
    usual = quantiles.median(recent)
    last = np.fmax.reduce(np.where(newer == 1, normal, np.nan), initial=np.nan)
    same_weekday = (days[-1] - days[:-1]) % WEEK == 0
    weekday = quantiles.median(recent[same_weekday])
    later, earlier = np.nonzero(days[:-1, None] - days[:-1] == WEEK)
    errors = [np.abs(recent - usual), np.abs(np.diff(recent, axis=0)), np.abs(recent[later] - recent[earlier])]
    has_weeks = (quantiles.known(recent[same_weekday]) >= 2) & ~same_weekday.all()
    errors[2][:, ~has_weeks] = np.nan
    errors = [table[~np.isnan(table).all(1)] for table in errors]  # most nights are not recent, and sorting is slow
    sizes = np.array([quantiles.quantile(of_candidate, ERROR_QUANTILE) for of_candidate in errors])
    best = np.nan_to_num(sizes, nan=np.inf).argmin(0)
    is_weekly = quantiles.mean(errors[2]) < WEEKLY * quantiles.mean(errors[1])
    return np.choose(best, [usual, last, weekday]), np.choose(best, sizes), is_weekly


def _places_in_the_month(days: Indices) -> tuple[Mask, Mask]:
    """Return which past nights were at tonight's place in their month, and which were a month's last or first day."""
    dates = days.astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    since_start, until_end = (dates - months).astype(int), (months + 1 - dates).astype(int)
    same_place = (since_start == since_start[-1]) | (until_end == until_end[-1])
    return same_place[:-1, None], (until_end == 1)[:-1, None]
