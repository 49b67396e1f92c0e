"""The time column: dates in their usual spellings, clock times or plain numbers, as seconds."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from eigenline.core import Array, Mask
from eigenline.sources.messy.numbers import CLOCK

_WEEKDAY = r"^\s*(?:[^\d\s]+\s+)?"
_YEAR_LAST = _WEEKDAY + r"(?P<first>\d{1,2})(?P<mark>[-/.])(?P<second>\d{1,2})[-/.](?P<third>\d{4}|\d{2})\b"
_DATE = re.compile(r"\s*(\d{1,4}\s*[-/.년年]\s*\d{1,2}\s*[-/.월月]\s*\d{1,4}|\d{1,2}:\d{2}|\d{4}-\d{2}\s*$)")
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?")
_DURATION_NAME = re.compile(r"(?i)dur|elapsed|lap|pace|split|length|runtime|wait|hours|slept|sleep$|dauer|소요")
_MOMENT_NAME = re.compile(r"(?i)time|zeit|clock|start|begin|end|arriv|depart|open|clos|wake|rise|(\b|_)(at|in|out)$")
_HOUR, _FIRST_WORKING_HOUR, _NOON = 3600, 7, 12


def looks_like_date(text: str) -> bool:
    """Return whether the text starts like a date or a clock time."""
    return bool(_DATE.match(text))


def is_compact_date(text: str) -> bool:
    """Return whether the text is a date without separators, such as ``20260131``, perhaps with a time."""
    return bool(_COMPACT.fullmatch(text.strip()))


def are_durations(name: str, texts: Sequence[str]) -> bool:
    """Return whether a column's cells, such as 0:12:34, say how long and not when."""
    found = [match for text in texts if (match := re.match(CLOCK, text))]
    if len(found) <= 0.75 * len(texts):
        return False
    leading = max(int(clock["hours"] or clock["minutes"]) for clock in found)
    no_clock = leading > 24 or any(
        clock["days"] or (len(clock["seconds"]) > 2 and not clock["hours"]) for clock in found
    )
    if no_clock or _DURATION_NAME.search(name):
        return True
    steps = np.diff(
        [3600 * int(clock["hours"] or 0) + 60 * int(clock["minutes"]) + int(clock["seconds"][:2]) for clock in found]
    )
    # A log may begin at midnight, and a list of results is in order too.
    is_a_log = not len(steps) or (
        (steps >= 0).mean() > 0.9 and (re.match(r"0\d", found[0][0]) or len(set(steps)) <= len(steps) / 2)
    )
    return not is_a_log and leading < (_FIRST_WORKING_HOUR if _MOMENT_NAME.search(name) else _NOON)


def through_the_clock_change(times: Array, latest: float) -> Array:
    """Return local times, in the order written, with the hour that autumn repeats made to run forward.

    ``latest`` is the time of the row before them.

    The second pass is fitted between the first and the hour's end, so that no other time moves.
    """
    if len(times) > 1 and times[0] > times[-1] + _HOUR:  # newest first
        return through_the_clock_change(times[::-1], -np.inf)[::-1]
    peaks, mended = np.fmax.accumulate(np.append(latest, times))[:-1], times.copy()
    with np.errstate(invalid="ignore"):
        falls = np.flatnonzero((times < peaks) & (times // _HOUR == peaks // _HOUR))
    for hour, first in zip(*np.unique(times[falls] // _HOUR * _HOUR, return_index=True), strict=True):
        start = falls[first]
        if _may_be_repeated(hour):
            rows = start + np.flatnonzero(times[start:] // _HOUR * _HOUR == hour)
            mended[rows] = peaks[start] + (hour + _HOUR - peaks[start]) * (times[rows] - hour + 1) / (_HOUR + 1)
    return mended


def second_passes(times: Array, repeats: Mask) -> Mask:
    """Return those of the ``repeats`` that are in an hour which autumn repeats, if most of its readings come twice."""
    hours, second = times // _HOUR * _HOUR, np.zeros(len(times), bool)
    for hour in filter(_may_be_repeated, np.unique(hours[repeats & ~np.isnan(hours)])):
        rows = hours == hour
        if repeats[rows].mean() > 1 / 3:
            second |= rows & repeats
    return second


def _may_be_repeated(hour: float) -> bool:
    """Return whether some country puts its clocks back at about that hour: in spring or autumn, near Sunday."""
    clock = pd.Timestamp(hour, unit="s")
    return clock.month in (3, 4, 9, 10, 11) and (clock + pd.Timedelta(hours=1)).hour <= 4 and clock.day_of_week >= 3


def has_year_last(cells: pa.Array) -> bool:
    """Return whether any cell is shaped like 31/01/2026, so that the order of day and month matters."""
    return bool(pc.any(pc.match_substring_regex(cells, _YEAR_LAST)).as_py())


def order_shown(cells: pa.Array) -> tuple[str | None, str]:
    """Return ("day-first" or "month-first", "") if the cells prove it; else (None, any cell that reads two ways)."""
    found = pc.extract_regex(cells, _YEAR_LAST)
    shaped = cells.filter(found.is_valid())
    if not len(shaped):
        return None, ""
    *texts, mark = (found.drop_null().field(name) for name in ("first", "second", "third", "mark"))
    first, second, third = (pc.cast(text, pa.int32()).to_numpy() for text in texts)
    dotted, two_digits = mark[0].as_py() == ".", pc.min(pc.utf8_length(texts[0])).as_py() == 2
    if two_digits and second.max() <= 12 and 1 <= third.min() <= third.max() <= 31:
        # 26/01/31 may start with its year, unless that part changes more often than the last does.
        more_changes = len(set(first)) - len(set(third))
        if more_changes < 0 or (more_changes == 0 and not dotted):
            return None, shaped[0].as_py()
    if (first > 12).any() or (second > 12).any() or dotted:
        return "month-first" if (second > 12).sum() > (first > 12).sum() else "day-first", ""
    differing = np.flatnonzero(first != second)
    return None, shaped[differing[0]].as_py() if len(differing) else ""


def to_seconds(cells: pa.Array, order: str | None) -> Array:
    """Return each cell as seconds since 1970 by the local clock, or in UTC where a zone is given.

    NaN where it is no date.
    """
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return _seconds(pd.to_datetime(cells.to_pandas(), utc=True))
    text = pc.cast(cells, pa.string()).to_pandas().str.strip()
    if (
        not order
        and np.isfinite(seconds := _seconds(pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce"))).all()
    ):
        return seconds
    swapped = {"day-first": r"\3-\2-\1", "year-first": r"\1-\2-\3"}.get(order or "", r"\3-\1-\2")
    for pattern, replacement in (
        (_WEEKDAY + r"(\d+[-/.]\d+[-/.]\d+)", r"\1"),
        (r"\s*\(\D+\)", ""),  # a weekday after the date
        (r"^([A-Za-z]{3})[-/](\d\d)$", r"1 \1 \2"),  # a spreadsheet's month and year
        (r"^(\d{4})\s*[/.년年]\s*(\d{1,2})\s*[/.월月]\s*(\d{1,2})\s*[.일日]?\s*", r"\1-\2-\3 "),
        (r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d{2})\b", swapped),
        (r"^([0-6]\d-\d{1,2}-)", r"20\1"),
        (r"^([7-9]\d-\d{1,2}-)", r"19\1"),
        (r"오전\s*([\d:]+)", r"\1 AM"),
        (r"오후\s*([\d:]+)", r"\1 PM"),
        (r"^(\d{1,2}:\d{2})", r"1970-01-01 \1"),
    ):
        text = text.str.replace(pattern, replacement, regex=True)
    text = text.str.strip().where(text.str.contains(r"\d{4}|\d\d\D+\d\d|\d\W[A-Za-z]{3,}\W+\d\d", na=False))
    year_first = order == "year-first"  # only 03-Jan-26 and its like are still open
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas warns of unknown zone names, and the cell is then reported
        return _seconds(pd.to_datetime(text, format="mixed", yearfirst=year_first, utc=True, errors="coerce"))


def _seconds(times: pd.Series) -> Array:
    return ((times - pd.Timestamp(0, tz="UTC", unit="s")) / pd.Timedelta(seconds=1)).to_numpy(
        np.float64, na_value=np.nan
    )
