"""Checks for data that is broken, as against a world that has changed."""

from collections.abc import Iterator

import numpy as np

from eigenline.core import Array, Mask, robust
from eigenline.core.watch.baseline import WEEK, Baseline
from eigenline.core.watch.comparison import Comparison, novelty
from eigenline.core.watch.findings import Finding, Kind
from eigenline.core.watch.profile import LEAST_ROWS, NightProfile, shared_rows

_SAME_ROWS = 0.8
_REPEATED = 0.1  # of the rows, over the usual share
_ROW_RATIO = 1.6
_EMPTY = 0.25  # of the rows, over the usual share
_DROPOUTS = 3  # a column that came back this often in the last weeks is known to drop out for a while
_LEAST_RUN, _LEAST_RUN_SHARE = 8, 0.05
_UNIT = 7.0  # times larger or smaller. A lesser factor could be real, and is told as a new level
_MOST_SWAPPED = 12
_OUT_OF_PLACE, _IN_PLACE = 4.0, 3.0  # in the nights' own spread
_FOLLOWED, _COLLAPSE = 0.6, 3.3  # a correlation, and the standard errors by which it must fall


def in_the_batch(tonight: NightProfile, baseline: Baseline) -> Iterator[Finding]:
    """Rows that came before, rows that come twice, too few rows or too many."""
    nights, settled = baseline.nights, baseline.whole & baseline.since_accepted(Kind.STALE, Kind.REPEATED)
    shared = most_shared(tonight, baseline)
    usually = np.fmax.reduce(np.append(baseline.fit("shared")[settled], -1))
    varied = tonight["distinct"].sum() >= LEAST_ROWS and tonight["distinct"].max() >= min(tonight.rows, 2)
    if varied and ((shared == 1 and usually < 1) or (shared > _SAME_ROWS and 0 <= usually < _SAME_ROWS / 2)):
        yield Finding(Kind.STALE, (), shared, max(usually, 0))
    usually = max((night.profile.repeated for night, counts in zip(nights, settled, strict=True) if counts), default=0)
    if tonight.repeated > usually + max(_REPEATED, 3 * np.sqrt(usually / tonight.rows), 2 / tonight.rows):
        yield Finding(Kind.REPEATED, (), tonight.repeated, usually)
        return
    yield from _row_count(tonight, baseline)


def most_shared(tonight: NightProfile, baseline: Baseline) -> float:
    return max(shared_rows(tonight, night.profile) for night in baseline.nights)


def _row_count(tonight: NightProfile, baseline: Baseline) -> Iterator[Finding]:
    usable = baseline.whole & baseline.since_accepted(Kind.SHORT, Kind.LONG)
    past = np.log([night.profile.rows for night in baseline.nights])[usable, None]
    if not len(past):
        return
    now, usual = np.log(tonight.rows), float(robust.median(past)[0])
    chance = max(np.exp(-usual / 2) * 0.7 * (len(past) < 5 or np.ptp(past) > 0), 0.02)
    far = novelty(np.array([now]), past, baseline.week_before(tonight)[usable], chance, 0.2)[0] > _OUT_OF_PLACE
    if far and abs(now - usual) > np.log(_ROW_RATIO):
        yield Finding(Kind.SHORT if now < usual else Kind.LONG, (), tonight.rows, round(np.exp(usual)))


def empty_or_stuck(tonight: NightProfile, baseline: Baseline) -> Iterator[Finding]:
    gaps, usually = tonight["gaps"], np.nan_to_num(robust.quantile(baseline["gaps"], 0.9))
    chance = 3 * np.sqrt((usually + 1 / tonight.rows) / tonight.rows)
    empty = gaps > usually + np.maximum(_EMPTY, np.minimum(chance, 0.75)) * (1 - usually)
    empty &= (baseline.times_ended(Kind.EMPTY) < _DROPOUTS) | (gaps == 1)
    yield from _each(Kind.EMPTY, empty, baseline, gaps, robust.median(baseline["gaps"]))

    rows = tonight.rows * (1 - gaps)
    run, usually = tonight["run"], robust.quantile(baseline["run"], 0.9)
    margin = 1.4 * (1 + 6 / np.maximum(robust.known(baseline["run"]), 1))
    stuck = (run * rows >= _LEAST_RUN) & (run >= _LEAST_RUN_SHARE) & (_odds(run) > margin * _odds(usually))
    stuck &= ((run > 0.45) | (run > 15 * usually)) & baseline.lively
    # A column with long runs on every night moves in steps, like a disk's use.
    stuck &= robust.median(baseline["run"]) < np.clip(25 / tonight.rows, 0.15 if tonight.in_order else 0.5, 0.5)
    if stuck.any():  # a coarse gauge can rest for hours on one of its ordinary values
        value = tonight["run_value"]
        ordinary = (value >= np.fmin.reduce(baseline["low"])) & (value <= np.fmax.reduce(baseline["high"]))
        stuck &= ~(baseline.coarse & ordinary) | ((run == 1) & ((usually < 0.1) | (not tonight.in_order)))
    yield from _each(Kind.STUCK, stuck, baseline, run, robust.median(baseline["run"]))


def _odds(share: Array) -> Array:
    return share / (1.05 - share)


def _each(kind: Kind, found: Mask, baseline: Baseline, observed: Array, usual: Array) -> Iterator[Finding]:
    for at in np.flatnonzero(found)[np.argsort(-observed[found], kind="stable")].tolist():
        yield Finding(kind, (baseline.columns[at],), float(observed[at]), float(np.nan_to_num(usual[at])))


def swapped(compared: Comparison) -> Iterator[Finding]:
    """Two columns that are out of place, and would both be in place if they were exchanged."""
    baseline, level = compared.baseline, compared.tonight["level"]
    odd = np.maximum(compared.level, compared.relation)
    suspects = [at for at in np.argsort(-odd, kind="stable")[:_MOST_SWAPPED].tolist() if odd[at] > _IN_PLACE]
    taken: set[int] = set()
    for first in suspects:
        now, past = level[first] - level, baseline["level"][:, [first]] - baseline["level"]
        usual, unit = robust.median(past), np.fmin(baseline.deviation[first], baseline.deviation)
        as_it_is, exchanged = (novelty(each, past, compared.week, 0.1 * unit, unit) for each in (now, -now))
        moved = robust.ratio(level - baseline.level, usual)  # 1 for the other column, and -1 for the first
        fits = (as_it_is > 5) & (exchanged < _IN_PLACE) & (np.abs(moved - 1) < 0.5) & ~compared.ignored
        fits &= np.abs(robust.ratio(level[first] - baseline.level[first], usual) + 1) < 0.5
        second = int(np.where(fits, np.abs(moved - 1), np.inf).argmin())
        if fits.any() and not taken & {first, second} and (odd[second] > _IN_PLACE or odd[first] > 3 * _IN_PLACE):
            taken |= {first, second}
            names = (baseline.columns[first], baseline.columns[second])
            yield Finding(Kind.SWAPPED, names, float(now[second]), float(usual[second]))


def changed_unit(compared: Comparison) -> Iterator[Finding]:
    """A column that would be as usual if it were divided by a large factor."""
    tonight, baseline = compared.tonight, compared.baseline
    usual = robust.median(baseline["size"])
    factor = robust.ratio(tonight["size"], usual)
    # A column that ranges widely can hide a factor of ten, but its last digit moves.
    digits = baseline["last_digit"]
    steady = (robust.quantile(digits, 0.1) == robust.quantile(digits, 0.9)) & (robust.known(digits) >= 3)
    moved = np.where(steady, tonight["last_digit"] - robust.median(digits), 0)
    by_digit = (np.abs(moved) >= 1) & (np.abs(np.log10(np.where(factor > 0, factor, 1)) - moved) < np.abs(moved) * 0.9)
    factor = np.where(by_digit, 10.0**moved, np.where(factor > 0, factor, 1))
    odd = np.maximum(compared.level, compared.spread)
    restored = np.maximum(
        compared.level_novelty(tonight["level"] / factor), compared.spread_novelty(tonight["deviation"] / factor)
    )
    stretch = robust.ratio(tonight["deviation"], robust.median(baseline["deviation"])) / factor
    in_step = (np.abs(np.log(np.where(stretch > 0, stretch, 1e9))) < np.log(2.5)) | (tonight.rows < LEAST_ROWS)
    by_size = (np.abs(np.log(factor)) > np.log(_UNIT)) & (odd > _OUT_OF_PLACE) & in_step
    found = (by_digit | by_size) & (restored < np.maximum(_OUT_OF_PLACE, odd / 4)) & baseline.lively & ~compared.ignored
    yield from _each(Kind.UNIT, found, baseline, tonight["size"], tonight["size"] / factor)


def misjoined(compared: Comparison) -> Iterator[Finding]:
    """A column whose values are as usual, but no longer belong to their rows."""
    baseline, tonight = compared.baseline, compared.tonight
    serial = np.nan_to_num(tonight["serial"]).clip(0, 0.99)
    # As many independent rows would tell as much of a correlation.
    rows = np.maximum(tonight.rows * (1 - tonight["gaps"]) * (1 - serial**2) / (1 + serial**2), 2)

    by_chance = np.minimum(2.5 * rows**-0.5 + 0.05, 0.55)

    def collapse(now: Array, past: Array) -> Array:
        """How many standard errors a correlation is under its low nights, if it is now no more than chance."""
        low = np.arctanh(robust.quantile(past, 0.05).clip(-0.99, 0.99)) / (1 + 2 / np.maximum(robust.known(past), 1))
        fall = (low - np.arctanh(now.clip(0, 0.99))) / np.maximum(rows**-0.5, 0.1)
        return np.nan_to_num(fall) * (np.abs(now) < by_chance)

    past = baseline.fit("follows", by_column=True)
    follows, usually = compared.fit["follows"], robust.median(past)
    loose, jumbled = collapse(follows, past), collapse(tonight["serial"], baseline["serial"])
    smooth = robust.median(baseline["serial"]) > 0.5
    evidence = (loose.clip(0) + jumbled.clip(0) * smooth) * (np.abs(follows) < by_chance + 0.05) / _COLLAPSE
    evidence *= (usually > _FOLLOWED) & baseline.lively & ~compared.ignored & (compared.spread < 4)
    evidence *= (np.abs(tonight["level"] - baseline.level) < 3 * baseline.deviation) & ~baseline.coarse
    # Real columns that still move smoothly part company now and then, which only a longer past can show.
    shuffled = serial < 3 * tonight.rows**-0.5 + 0.05
    evidence *= shuffled | ((robust.known(past) > WEEK) & (robust.quantile(past, 0.05) > _FOLLOWED))
    evidence *= tonight["deviation"] > 0.5 * robust.quantile(baseline["deviation"], 0.1)
    if (found := np.flatnonzero(evidence > 1)).size:
        # A column's only partner stops following it just as much, so both are named.
        found = found[np.argsort(-evidence[found], kind="stable")]
        first = int(found[0])
        partners = tuple(baseline.columns[at] for at in baseline.relations.partners(first))
        columns = tuple(baseline.columns[at] for at in found.tolist())
        yield Finding(Kind.MISJOINED, columns, float(follows[first]), float(usually[first]), evidence[first], partners)
