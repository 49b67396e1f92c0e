"""Columns of numbers that measure nothing: ids, codes, serial numbers, ranks and dates.

The values decide. A name counts only where they could be either, as whole numbers that repeat can be.
"""

import re
from collections.abc import Iterable
from enum import StrEnum

import numpy as np

from eigenline.core import AnyArray, Array
from eigenline.sources.messy.dates import is_compact_date
from eigenline.sources.profile import Profile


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
_RUN_IN_ID = r".*(?<![aeiouqrl])(?<!ac|ip|um|ap|ov)id"  # townid, and not paid, acid or solid
_ID_NAME = re.compile(
    r"(?i:id|uuid|u?subjid|id[ _.][^(\[]*|.*[ _.-]id|아이디|학번|사번|matricule)|.*[a-z](Id|ID)"
    rf"|(?i:({_THING}|{_OTHER_THING}|user|house|family)id|uid|id(no|num|code))"
)
_GROUP_NAME = _words(rf"({_THING})({_NUMBER})?")
_THING_NAME = _words(rf"({_THING}|{_OTHER_THING})(?P<numbered>{_NUMBER})?|(?P<sku>sku|{_RUN_IN_ID})")
_COUNTER_NAME = _words(rf"(row|obs|observation|line|index|idx|seq|n|s[lr]?|{_OTHER_THING})?({_NUMBER})?|번호|순번|연번")
_KEY_NAME = _words(rf".*{_NUMBER}|.*id|n°.*|.+(nummer|번호|코드)")
_RANK_NAME = _words(r"(.*[ _.])?(rank(ing)?|rang|platz|place|position|순위)([ _.].*)?|.*rank")
_CODE_NAME = _words(r"zip|(zip|post|postal)[ _]?code|plz|fips|ean|isbn|kostenstelle|우편번호")
_PHONE_NAME = _words(r"(tele)?phone([ _](no|number))?|전화번호")
_DATE_NAME = _words(r"(?!.*to.?date).*(date|datum|timestamp|epoch|unix|날짜|일자|일시).*")
_TIME_NAME = _words(r".*(day|time|month|week|_at$).*")
_DOUBTFUL_NAME = _words(r"year|jahr|année|month|week|class|연도|년도|반")
_LEAST_WITH_A_HINT, _LEAST_BY_VALUES = 8, 20  # distinct values
_SERIAL_DAYS, _UNIX_SECONDS = (32_874, 54_789), (6e8, 2.5e9)  # both from about 1990 to 2050


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def may_name_groups(name: str) -> bool:
    """Whether rows that share a value here would be of one person or thing."""
    return is_id_name(name) or bool(_GROUP_NAME.fullmatch(name))


def needs_every_row(column: Profile, rows: int) -> bool:
    """Whether the first rows look drawn from a numbering of about that many rows, which only all of them can prove."""
    values = column.present
    if len(values) < _LEAST_BY_VALUES or (values % 0.5).any() or key_of(column, False, ()):
        return False
    span = np.ptp(values)
    spread_evenly = abs(values.mean() - values.min() - span / 2) < 0.15 * span
    return bool(_RANK_NAME.fullmatch(column.name) or (spread_evenly and rows / 3 < span < 20 * rows))


def key_of(column: Profile, first: bool, others: Iterable[Profile]) -> Key | None:
    """What a column of numbers is, if no measurement. It may be the rank of one of the ``others``."""
    name, values = column.name, column.present
    if not len(values):
        return Key.ID if is_id_name(name) else None
    if _is_date(name, values):
        return Key.DATE
    if (values % 0.5).any() or column.style.unit:
        return None
    levels, counts = np.unique(values, return_counts=True)
    whole = not (levels % 1).any()
    if whole and (is_id_name(name) or (first and column.has_leading_zeros)):
        return Key.ID
    if whole and (
        (_CODE_NAME.fullmatch(name) and levels[-1] > 999) or (_PHONE_NAME.fullmatch(name) and levels[0] > 1e6)
    ):
        return Key.CODE
    if _is_rank(column, levels, counts, others):
        return Key.RANK
    if not whole or len(levels) < 2:
        return None
    span, unrepeated = levels[-1] - levels[0] + 1, len(levels) >= 0.98 * len(values)
    # A measurement with so few possible values would have repeated about ten of them.
    by_values = unrepeated and span <= 2 * len(levels) and len(levels) ** 2 >= _LEAST_BY_VALUES * span
    counts_up = (np.diff(values) == 1).all() and (_COUNTER_NAME.fullmatch(name) or _RANK_NAME.fullmatch(name))
    if len(levels) >= _LEAST_WITH_A_HINT and _is_numbering(name, values, levels, counts):
        return Key.ID
    if by_values and 1500 < levels[0] < levels[-1] < 2100:
        return Key.DATE  # years
    return Key.SERIAL if by_values or counts_up else None


def is_doubtful(column: Profile) -> bool:
    """Whether a column that is taken for a measurement may well be none."""
    values = column.present
    if (values % 1).any() or len(levels := np.unique(values)) < 3:
        return False
    named = any(pattern.fullmatch(column.name) for pattern in (_DOUBTFUL_NAME, _KEY_NAME, _THING_NAME))
    numbered = len(values) == len(levels) >= _LEAST_WITH_A_HINT and np.ptp(values) < 1.25 * len(values)
    return bool(named or numbered or column.has_leading_zeros)


def _is_numbering(name: str, values: Array, levels: Array, counts: AnyArray) -> bool:
    """Numbers that are handed out leave few gaps, or are long and alike. The weaker the name, the more must show."""
    span, unrepeated = levels[-1] - levels[0], len(levels) >= 0.98 * len(values)
    in_runs, balanced = np.count_nonzero(np.diff(values)) < len(levels), np.ptp(counts[:-1]) == 0
    regular = span < 1.25 * len(levels) * np.diff(levels).min()
    long = levels[0] > 9999 and span < 9 * levels[0]
    if thing := _THING_NAME.fullmatch(name):  # "school" may count years, and "patient" people
        many = regular and (balanced or len(levels) > 2 * _LEAST_BY_VALUES)
        return bool(many or long or in_runs > unrepeated or (unrepeated and (thing["numbered"] or thing["sku"])))
    hinted = _KEY_NAME.fullmatch(name) or _COUNTER_NAME.fullmatch(name)
    return bool(hinted and ((regular and balanced) or (unrepeated and long and span < levels[0] / 10)))


def _is_rank(column: Profile, levels: Array, counts: AnyArray, others: Iterable[Profile]) -> bool:
    """Each tie is followed by a gap of its size, or the numbers start at 1 and put another column in order."""
    if levels[0] < 1 or len(levels) < _LEAST_WITH_A_HINT:
        return False
    last, named, rows = np.cumsum(counts), bool(_RANK_NAME.fullmatch(column.name)), counts.sum()
    is_ranking = any((levels == last - share * (counts - 1)).all() for share in (0, 0.5, 1))
    if is_ranking and (named or len(levels) < rows):
        return True
    from_one = levels[0] == 1 and levels[-1] == len(levels) > rows / 2 and not (np.diff(column.present) > 0).all()
    is_serial = len(levels) == rows >= _LEAST_BY_VALUES  # and left out as that
    return (named or (from_one and not is_serial)) and orders_another(column, others)


def orders_another(column: Profile, others: Iterable[Profile]) -> bool:
    return any(_orders(column, other) for other in others if other is not column)


def _orders(ranks: Profile, other: Profile) -> bool:
    pairs = np.array([ranks.values[: len(other.values)], other.values[: len(ranks.values)]])
    pairs = pairs[:, np.isfinite(pairs).all(0)]
    steps = np.diff(pairs[1, np.argsort(pairs[0])])
    return bool(np.count_nonzero(steps) >= 0.8 * (len(set(pairs[0])) - 1) > 0 and not steps.min() < 0 < steps.max())


def _is_date(name: str, values: Array) -> bool:
    """20260131, a spreadsheet's count of days, or seconds since 1970."""
    low, high = values.min(), values.max()
    if low < 1000 or high > 2 * low:
        return False
    if _DATE_NAME.fullmatch(name):
        return True
    levels, hinted = np.unique(values), bool(_TIME_NAME.fullmatch(name))
    enough = len(levels) >= _LEAST_WITH_A_HINT
    if (hinted or enough) and not (levels % 1).any() and all(is_compact_date(f"{day:.0f}") for day in levels):
        return True
    scale = 1000.0 ** max(np.log10(low) // 3 - 3, 0)  # of milliseconds and finer
    stamps = _UNIX_SECONDS[0] < low / scale < _UNIX_SECONDS[1]
    if not enough or not (stamps or _SERIAL_DAYS[0] < low <= high < _SERIAL_DAYS[1]):
        return False
    steps = np.diff(levels) / (86_400 * scale if stamps else 1)  # in days
    usual = np.median(steps)
    on_a_clock = usual <= 31 and (np.abs(steps - usual) <= 0.1 * usual).mean() > 0.7
    return bool(on_a_clock or (hinted and steps.sum() < 3660))
