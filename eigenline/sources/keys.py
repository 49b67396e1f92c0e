"""Columns of numbers that measure nothing: ids, codes, row counters and dates. Being unique or rising is no sign."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenline.core import Array
from eigenline.sources.messy.dates import is_compact_date
from eigenline.sources.source import is_text

_ID_NAME = re.compile(r"(?i:id|uuid|u?subjid|id[ _][^(\[]*|.*[ _.-]id|아이디|학번|사번|matricule)|.*[a-z](Id|ID)")
_PERSON_NAME = re.compile(
    r"(patient|subject|participant|respondent|student|employee|customer)([ _.]?(no|nr|number|code|#)\.?)?", re.I
)
_LOT_NAME = re.compile(r"(lot|batch|wafer|specimen|animal)([ _.]?(no|nr|number|code|#)\.?)?", re.I)
_KEY_NAME = re.compile(r".*[ _.]([Nn]o|(?i:nr|code|key))\.?|(?i:.*#|sku|n°.*|.+nummer|.+(번호|코드))")  # NO is a gas
_FIRST_KEY_NAME = re.compile(r"(?i:.*[ _.](no|number)\.?)|[A-Z]{3,}ID")  # further right: Reynolds number, LIPID
_CODE_NAME = re.compile(r"zip|(zip|post|postal)[ _]?code|plz|fips|ean|isbn|kostenstelle|우편번호", re.IGNORECASE)
_PHONE_NAME = re.compile(r"(tele)?phone([ _](no|number))?|전화번호", re.IGNORECASE)
_COUNTER_NAME = re.compile(
    r"(row|record|sample|obs|observation|case|serial|line|index)?[ _.]?(no|nr|num|number|n|#|idx|seq)?\.?"
    r"|s[lr]?[ _.]*no\.?|rank|rang|platz|번호|순번|연번|순위",
    re.I,
)
_DATE_NAME = re.compile(r".*(date|day|time|날짜|일자|일시).*", re.IGNORECASE)
_DOUBTFUL_NAME = re.compile(r"year|jahr|année|month|week|class|연도|년도|반|번호", re.IGNORECASE)
_LEAST_COUNTER_ROWS, _LEAST_KEY_ROWS = 20, 8


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def may_name_groups(name: str) -> bool:
    """Whether rows that share a value here would be of one person or thing."""
    return any(pattern.fullmatch(name) for pattern in (_ID_NAME, _PERSON_NAME, _LOT_NAME))


def why_no_measurement(name: str, numbers: Array, cells: pa.Array, first: bool) -> str:
    """Why a column of whole numbers is no feature; empty if it is one."""
    if (_CODE_NAME.fullmatch(name) and numbers.max() > 999) or (_PHONE_NAME.fullmatch(name) and numbers.min() > 1e6):
        return "a code"
    if len(numbers) > 1 and (np.diff(numbers) == 1).all():
        from_start = first and numbers[0] in (0, 1) and len(numbers) >= _LEAST_COUNTER_ROWS
        if from_start or _COUNTER_NAME.fullmatch(name):
            return "a row counter"
    distinct = len(np.unique(numbers))
    unrepeated = distinct == len(numbers) >= _LEAST_KEY_ROWS
    if unrepeated and _COUNTER_NAME.fullmatch(name) and np.ptp(numbers) < 1.25 * len(numbers):
        return "a row counter"  # since sorted, or with rows deleted
    if first and (_has_leading_zeros(cells) or (unrepeated and _is_key_name(name, _FIRST_KEY_NAME))):
        return "an id"
    # Seed no. and Employee may be counts. Serial numbers leave few gaps, or are long and alike in length.
    serial = np.ptp(numbers) < 1.25 * distinct or (numbers.min() > 9999 and numbers.max() < 10 * numbers.min())
    once_or_leading = unrepeated or (first and distinct >= _LEAST_KEY_ROWS and _PERSON_NAME.fullmatch(name))
    if serial and once_or_leading and _is_key_name(name):
        return "an id"
    compact = _DATE_NAME.fullmatch(name) and all(is_compact_date(f"{number:.0f}") for number in numbers)
    stamps = bool(re.search("timestamp|epoch|unix", name, re.IGNORECASE)) and numbers.min() > 1e8
    return "a date or time" if stamps or compact else ""


def is_doubtful(name: str, numbers: Array, cells: pa.Array) -> bool:
    """Whether a column of whole numbers that is taken for a measurement may well be none."""
    named = _is_key_name(name, _DOUBTFUL_NAME, _FIRST_KEY_NAME, _LOT_NAME) and len(set(numbers)) > 2
    counts_up = len(numbers) >= _LEAST_KEY_ROWS and (np.diff(numbers) > 0).all() and np.ptp(numbers) < 2 * len(numbers)
    return bool(named or counts_up or _has_leading_zeros(cells))


def _is_key_name(name: str, *more: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(name) for pattern in (_KEY_NAME, _PERSON_NAME, *more))


def _has_leading_zeros(cells: pa.Array) -> bool:
    return is_text(cells.type) and bool(pc.any(pc.match_substring_regex(cells, r"^0\d")).as_py())
