"""Columns of numbers that measure nothing: ids, codes, serial numbers, ranks and dates.

The values decide. A name counts only where they could be either, as whole numbers that repeat can be.
"""

import re
from collections.abc import Collection, Iterable
from enum import StrEnum

import numpy as np

from eigenline.core import AnyArray, Array
from eigenline.sources.columns.profile import ColumnProfile
from eigenline.sources.messy.dates import is_compact_date


class Key(StrEnum):
    """The kinds of column that are no feature, those that would best name the rows first."""

    ID = "an id"
    TEXT = "text"
    SERIAL = "a serial number"
    INDEX = "a saved index"
    DATE = "a date or time"
    RANK = "a rank"
    CODE = "a code"


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_THING = "patient|subject|subj|participant|respondent|student|employee|customer|person|lot|batch|wafer|specimen|animal"
_OTHER_THING = "order|account|invoice|case|record|sample|serial|roll|item|product|store|school|firm|state|county|site"
_NUMBER = r"[ _.]?(no|nr|num|number|code|key|#)\.?"
_RUN_IN_ID = r".*(?<![aeioubklmr])(?<!ac|ip|ap|ov)id"  # townid, and not paid, bid or acid
_ID_NAME = re.compile(
    r"(?i:id|uuid|u?subjid|seqn|id[ _.][^(\[]*|.*[ _.-]id|아이디|학번|사번|matricule)|.*[a-z](Id|ID)"
    rf"|(?i:({_THING}|{_OTHER_THING}|user|house|family)id|uid|id(no|num|code))"
)
_GROUP_NAME = _words(rf"({_THING})({_NUMBER})?")
_THING_NAME = _words(
    rf"({_THING}|{_OTHER_THING})(?P<numbered>{_NUMBER})?|(?P<sku>sku|fips?|[a-z](num|code)|{_RUN_IN_ID})"
)
_COUNTER_NAME = _words(rf"(row|obs|observation|line|index|idx|seq|n|s[lr]?|{_OTHER_THING})?({_NUMBER})?|번호|순번|연번")
_KEY_NAME = re.compile(
    r"(?i:.*[ _.](no|nr|num|number|code|key)\.?|.*#|n°.*|.+(nummer|번호|코드))|.*[a-z](No|N[Rr]|Code)"
)
_RANK_NAME = _words(r"(.*[ _.])?(rank(ing)?|rang|platz|place|position|순위)([ _.].*)?|.*rank")
_CODE_NAME = _words(r"zip|(zip|post|postal)[ _]?code|plz|fips|ean|isbn|kostenstelle|우편번호")
_PHONE_NAME = _words(r"(tele)?phone([ _](no|number))?|전화번호")
_DATE_NAME = re.compile(
    r"(?i:(.*(?<!to)[ _.])?(date|datum|timestamp|unixtime)([ _.].*|time)?|.*(날짜|일자|일시))|.*[a-z](?<!To)Date"
)
_TIME_NAME = _words(r"day|month|week|time|epoch|.*[ _](day|at|on)")
_DOUBTFUL_NAME = _words(
    r"year|jahr|année|month|week|class|연도|년도|반|(.*[ _.])?(region|zone|district|branch|type|category|group|channel)"
)
_LEAST_WITH_A_HINT, _LEAST_AT_THE_LEFT, _LEAST_BY_VALUES = 8, 10, 20  # distinct values
_SERIAL_DAYS, _UNIX_SECONDS = (32_874, 54_789), (6e8, 2.5e9)  # both from about 1990 to 2050


def is_id_name(name: str) -> bool:
    """Return whether a column's name says that it holds ids, as id, customer_id and userID do."""
    return bool(_ID_NAME.fullmatch(name))


def may_name_groups(name: str) -> bool:
    """Return whether a column's name suggests that rows which share a value are of one person or thing."""
    return is_id_name(name) or bool(_GROUP_NAME.fullmatch(name))


def needs_every_row(column: ColumnProfile, rows: int) -> bool:
    """Return whether a column's first rows look like part of a numbering, which only all its rows can prove."""
    values = column.present
    if len(values) < _LEAST_BY_VALUES or _off_the_grid(values, 0.5):
        return False
    low, span = values.min(), np.ptp(values)
    drawn_evenly = rows / 3 < span < 20 * rows and abs(values.mean() - low - span / 2) < 0.15 * span
    could_be = low <= span / 10 or len(set(values)) > 0.9 * len(values)  # a rank, or a serial number
    return bool((drawn_evenly and could_be) or _RANK_NAME.fullmatch(column.name)) and not key_of(column, False, ())


def key_of(column: ColumnProfile, first: bool, others: Collection[ColumnProfile]) -> Key | None:
    """Return what kind of key a column of numbers is, or None if it is a measurement.

    It may be the rank of one of the ``others``.
    """
    name, values = column.name, column.present
    if not len(values):
        return Key.ID if is_id_name(name) else None
    if _is_date(name, values):
        return Key.DATE
    if _off_the_grid(values, 0.5) or column.style.unit:
        return None
    levels, counts = np.unique(values, return_counts=True)
    whole = not (levels % 1).any()
    if whole and (is_id_name(name) or (first and column.has_leading_zeros)):
        return Key.ID
    is_code = (_CODE_NAME.fullmatch(name) and levels[-1] > 999) or (_PHONE_NAME.fullmatch(name) and levels[0] > 1e6)
    if whole and is_code:
        return Key.CODE
    if _is_rank(column, levels, counts, others):
        return Key.RANK
    if not whole or len(levels) < 2:
        return None
    span, unrepeated = levels[-1] - levels[0] + 1, len(levels) >= 0.98 * len(values)
    # A measurement with so few possible values would have repeated about ten of them.
    by_values = unrepeated and span <= 2 * len(levels) and len(levels) ** 2 >= _LEAST_BY_VALUES * span
    counts_up = (_COUNTER_NAME.fullmatch(name) or _RANK_NAME.fullmatch(name)) and (np.diff(values) == 1).all()
    # The leftmost of several columns needs fewer rows, if it is exactly 1 to n in any order.
    by_values |= first and len(others) > 3 and levels[-1] == span == len(levels) == len(values) >= _LEAST_AT_THE_LEFT
    if len(levels) >= _LEAST_WITH_A_HINT and _is_numbering(name, values, levels, counts):
        return Key.ID
    if by_values and 1500 < levels[0] < levels[-1] < 2100:
        return Key.DATE  # years
    return Key.SERIAL if by_values or counts_up else None


def is_doubtful(column: ColumnProfile) -> bool:
    """Return whether a column that is taken for a measurement may well be a code or a date."""
    values = column.present
    if column.style.unit or _off_the_grid(values, 1) or len(levels := np.unique(values)) < 3:
        return False
    named = any(pattern.fullmatch(column.name) for pattern in (_DOUBTFUL_NAME, _KEY_NAME, _THING_NAME))
    numbered = len(values) == len(levels) >= _LEAST_WITH_A_HINT and np.ptp(values) < 1.25 * len(values)
    return bool(named or numbered or column.has_leading_zeros)


def _off_the_grid(values: Array, step: float) -> bool:
    """Return whether any value is no multiple of ``step``. The first mostly tells, which is quick in a wide table."""
    return bool(len(values) and (values[0] % step or (values % step).any()))


def _is_numbering(name: str, values: Array, levels: Array, counts: AnyArray) -> bool:
    """Return whether a column's name and values show numbers that were handed out, such as order numbers.

    Numbers that are handed out leave few gaps, or are long and alike. The weaker the name, the more must show.
    """
    thing = _THING_NAME.fullmatch(name)
    if not (thing or _KEY_NAME.fullmatch(name) or _COUNTER_NAME.fullmatch(name)):
        return False
    span, unrepeated = levels[-1] - levels[0], len(levels) >= 0.98 * len(values)
    dense, balanced = span < 1.25 * len(levels), np.ptp(counts[:-1]) == 0
    same_prefix = levels[0] > max(9999, 100 * span)
    if not thing:
        return bool((dense and balanced) or (unrepeated and same_prefix))
    # A bare noun may count something: years of school, or patients.
    in_runs = not unrepeated and np.count_nonzero(np.diff(values)) < len(levels)
    many = (dense and (balanced or len(levels) > 2 * _LEAST_BY_VALUES)) or (unrepeated and span < 4 * len(levels))
    numbered = (thing["numbered"] or thing["sku"]) and (unrepeated or levels[0] > 9999)
    return bool(many or in_runs or numbered or same_prefix or levels[0] > 1e6)


def _is_rank(column: ColumnProfile, levels: Array, counts: AnyArray, others: Iterable[ColumnProfile]) -> bool:
    """Return whether a column holds ranks.

    Each tie is followed by a gap of its size, or the numbers start at 1 and put another column in order.
    """
    rows, named = len(column.present), bool(_RANK_NAME.fullmatch(column.name))
    if levels[0] < 1 or len(levels) < _LEAST_WITH_A_HINT or not (named or levels[0] <= counts[0]):
        return False
    last = np.cumsum(counts)
    is_ranking = any((levels == last - share * (counts - 1)).all() for share in (0, 0.5, 1))
    if is_ranking and (named or rows >= _LEAST_BY_VALUES):
        return named or len(levels) < rows  # without ties, it is a serial number
    from_one = levels[-1] == len(levels) > rows / 2 and not (np.diff(column.present) > 0).all()
    return (named or from_one) and orders_another(column, others)


def orders_another(column: ColumnProfile, others: Iterable[ColumnProfile]) -> bool:
    """Return whether sorting the rows by this column also sorts one of the others, as its rank would."""
    return any(_orders(column, other) for other in others if other is not column)


def _orders(ranks: ColumnProfile, other: ColumnProfile) -> bool:
    pairs = np.array([ranks.values[: len(other.values)], other.values[: len(ranks.values)]])
    pairs = pairs[:, np.isfinite(pairs).all(0)]
    steps = np.diff(pairs[1, np.argsort(pairs[0])])
    return bool(np.count_nonzero(steps) >= 0.8 * (len(set(pairs[0])) - 1) > 0 and not steps.min() < 0 < steps.max())


def _is_date(name: str, values: Array) -> bool:
    """Return whether numbers are dates: 20260131, a spreadsheet's count of days, or seconds since 1970."""
    low, high = values.min(), values.max()
    if low < 1000 or high > 2 * low:
        return False
    if _DATE_NAME.fullmatch(name):
        return True
    (levels, counts), hinted = np.unique(values, return_counts=True), bool(_TIME_NAME.fullmatch(name))
    enough = len(levels) >= _LEAST_WITH_A_HINT
    if (hinted or enough) and all(is_compact_date(f"{day:.15g}") for day in levels):
        return True
    scale = 1000.0 ** max(np.log10(low) // 3 - 3, 0)  # of milliseconds and finer
    stamps = _UNIX_SECONDS[0] < low / scale < _UNIX_SECONDS[1]
    if not enough or not (stamps or _SERIAL_DAYS[0] < low <= high < _SERIAL_DAYS[1]):
        return False
    steps = np.diff(levels) * (1 / scale if stamps else 86_400)  # in seconds
    usual, evenly_filled = np.median(steps), len(levels) >= _LEAST_BY_VALUES and not np.ptp(counts[1:-1])
    on_a_clock = 0.99 < usual < 32 * 86_400 and (np.abs(steps - usual) <= 0.05 * usual).mean() > 0.7
    return bool((on_a_clock and evenly_filled) or (hinted and (stamps or high - low < 3660)))
