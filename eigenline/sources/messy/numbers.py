"""Numbers as people write them: decimal commas, grouped thousands, brackets, signs, units, limits and durations."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import frozen

from eigenline.core import Array, Mask

MISSING = (
    *("", "NA", "N/A", "n/a", "na", "n.a.", "NaN", "nan", "-nan", "NULL", "null", "None", "nil", "missing", "<NA>"),
    *("-", "--", "---", "–", "—", ".", "..", "...", "?", "\\N"),
    *("#N/A", "#NV", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
)
_MISSING = frozenset(text.lower() for text in MISSING)
TRUE, FALSE = ("true", "yes"), ("false", "no")
YES_OR_NO = "yes or no"  # in the place of a unit, as are the next
# Durations. 1:30 is an hour and a half in the first, and 90 seconds in the others. The last has shown no hours.
DURATIONS = HOURS_AND_MINUTES, UP_TO_HOURS, MINUTES_AND_SECONDS = "h:mm", "h:mm:ss", "m:ss"
_MOST_HOURS_AFTER_MINUTES = 2  # times in minutes and seconds run on into the first hours, and do not start later
_IN_HOURS = re.compile(r"hour|hrs|sleep|slept|stunden|시간", re.IGNORECASE)
LIMITS = "<>≤≥"
_BASE = (
    "[kmcnμu]?[gm]|[mdμu]?l|[kmg]?(?:w|wh|hz|b)|[km]?(?:v|j)|mah?|[khm]?pa|m?bar|k?cal|[mμun]?mol|[mμun]?s|sec|min|h|hr"
    "|lb|oz|in|ft|mi|yd|mph|kph|mpg|rpm|bpm|pp[mb]|psi|mmhg|db|hp|cc|ha|°[cf]?|deg ?[cf]?"
    "|second|minute|hour|day|week|month|year|yr|mile|ton"
)
MEASURE = f"(?:{_BASE})[23]?(?:/(?:{_BASE})[23]?)?"  # in lower case
_MEASURED = re.compile(rf"(.*\d) ?{MEASURE}s?")
_NO_AMOUNT = re.compile(rf"(?i:{'|'.join(TRUE + FALSE)})|\d+[A-Z]")  # seat 12B, or 4G
CLOCK = r"^(?:(?P<days>\d+) days?,? )?(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>[0-5]\d(?:[.,]\d+)?)$"
# These need a space beside the number, since KR001 and AUD17 are codes.
_SPACED_CURRENCY = "(?:kr[.]?|rs[.]?|zł|kč|lei|cad|aud|nzd|sgd|hkd|cny|inr|sek|nok|dkk|pln|czk|huf|brl|mxn|zar)"
_CURRENCY = (
    f"(?:[A-Za-z]{{0,2}}[$]|[€£¥₩₹₽₺₫₪₱₴₦฿元円원]|usd|eur|gbp|krw|jpy|chf|{_SPACED_CURRENCY}\\s|\\s{_SPACED_CURRENCY}$)"
)
_UNIT = f"(?:%|{_CURRENCY})"
_ACCOUNTING_ZERO = rf"{_CURRENCY}\s*-|-\s*{_CURRENCY}"
_EXPONENT = "(?:e[-+]?[0-9]+)?"
_LOOSE = re.compile(
    rf"'?(?:[{LIMITS}]=?)?[-−–+(\s]*{_UNIT}?[-−–+(\s]*(?:\d+(?:[.,'’]\d+|\s\d{{3}})*[.,]?|[.,]\d+)(?:e[-−+]?\d+)?\s*{_UNIT}?[-)]?"
    rf"|{_ACCOUNTING_ZERO}|[-+]?inf(?:inity)?|true|false|yes|no",
    re.IGNORECASE,
)
_DOTTED_DATE = re.compile(r"\d{1,4}\.\d{1,2}\.\d{1,4}\.?")


@cache
def _pattern(decimal: str) -> str:
    mark, group = (r"\.", "[, '’]") if decimal == "." else (",", "[. '’]")
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}})"
    return f"^[-+]?(?:(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+){_EXPONENT}|inf|infinity)$"


def is_missing(text: str) -> bool:
    """Return whether a cell is blank, or one of the usual words for no value, in any letter case."""
    return text.strip().lower() in _MISSING


def looks_numeric(text: str) -> bool:
    """Return whether a cell is a number in some convention. Yes, no, true and false count."""
    return bool(_LOOSE.fullmatch(text := text.strip())) and not _DOTTED_DATE.fullmatch(text)


def looks_like_amount(text: str) -> bool:
    """Return whether a cell is a number, with or without a unit of measure. Yes and no do not count."""
    measured = _MEASURED.fullmatch(unicodedata.normalize("NFKC", text).lower())
    return looks_numeric(measured[1] if measured else text) and not _NO_AMOUNT.fullmatch(text)


def digits_if_number(text: str) -> int:
    """Return the count of digits in a well-formed number, with either decimal mark; 0 for any other cell."""
    core = re.sub(r"^\D*?(?=[.,]?\d)|\D*$", "", unicodedata.normalize("NFKC", text).lower())
    well_formed = looks_numeric(text) and any(re.match(_pattern(mark), core) for mark in ".,")
    return sum(map(str.isdigit, core)) if well_formed else 0


@frozen
class Style:
    """How one column writes its numbers."""

    decimal: str = "."
    unit: str = ""  # the sign or unit on every cell
    plain: bool = True  # whether the CSV parser can read it by itself


@frozen
class DecimalEvidence:
    """What some cells say about the decimal mark."""

    point: int = 0  # cells that can only have a decimal point
    comma: int = 0
    doubtful: str = ""  # a cell such as 1,200, which reads both ways
    beside_hundreds: bool = False  # whether a column has such cells among ones like 980, as if they were thousands

    @property
    def decimal(self) -> str | None:
        """Return the decimal mark that more cells prove, "." or ",", or None if no cell proves either."""
        return None if not self.point + self.comma else "." if self.point >= self.comma else ","

    @classmethod
    def total(cls, parts: Iterable["DecimalEvidence"]) -> "DecimalEvidence":
        """Return the evidence of several columns or blocks added up."""
        pieces = list(parts)
        doubtful = max((part.doubtful for part in pieces), key=lambda text: ("," in text, bool(text)), default="")
        point, comma = sum(part.point for part in pieces), sum(part.comma for part in pieces)
        return cls(point, comma, doubtful, any(part.beside_hundreds for part in pieces))

    @property
    def may_group_thousands(self) -> bool:
        """Return whether the mark in the doubtful cells could well be a thousands separator."""
        return "," in self.doubtful or self.beside_hundreds


def decimal_evidence_in(cells: pa.Array) -> DecimalEvidence:
    """Return what one column's cells say about the decimal mark; nothing if it is mostly text."""
    bare, _ = _bare(cells, ())
    point, comma = (_flags(pc.match_substring_regex(bare, _pattern(mark))) for mark in ".,")
    if 2 * (point | comma).sum() < len(bare) - bare.null_count:
        return DecimalEvidence()
    both = np.flatnonzero(point & comma & _flags(pc.match_substring_regex(bare, "[.,]")))
    doubts = DecimalEvidence.total(DecimalEvidence(doubtful=text) for text in bare.take(both[:50]).to_pylist())
    beside_hundreds = bool(len(both) and _flags(pc.match_substring_regex(bare, "^-?[0-9]{3}$")).any())
    return DecimalEvidence(int((point & ~comma).sum()), int((comma & ~point).sum()), doubts.doubtful, beside_hundreds)


def style_of(name: str, cells: pa.Array, decimal: str, forced: bool) -> Style:
    """Return a column's style, from its first cells.

    Unless the mark was given, a column may prove that it has the other.
    """
    if 2 * _flags(pc.match_substring(cells, ":")).sum() > len(cells) - cells.null_count:
        return Style(decimal, _duration_unit(name, cells), plain=False)
    marks = DecimalEvidence() if forced else decimal_evidence_in(cells)
    mark = marks.decimal if marks.decimal and not (marks.point and marks.comma) else decimal
    units = pc.value_counts(_bare(cells, ())[1].drop_null()).to_pylist()
    unit = max(units, key=lambda found: (found["counts"], found["values"]))["values"] if units else ""
    if not unit:  # accountants put the currency on the first row alone
        unit = next((found["values"] for found in units if re.search(_CURRENCY, f" {found['values']}")), "")
    simple = f"^ *([-+]?[0-9]*[{mark}]?[0-9]*([eE][-+]?[0-9]+)?|NA|N/A|NaN|nan|NULL|null) *$"
    return Style(mark, unit, mark == decimal and pc.all(pc.match_substring_regex(cells, simple)).as_py() is not False)


def to_numbers(cells: pa.Array, style: Style, missing: Sequence[str] = ()) -> tuple[Array, Mask]:
    """Return the cells' values (NaN where missing), and a mask of those that are no number in this style.

    ``<5`` counts as 5.
    """
    if not pa.types.is_string(cells.type) or (style.decimal == "." and not style.unit and not missing):
        try:
            return pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False), np.zeros(len(cells), bool)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            if not pa.types.is_string(cells.type):
                return np.full(len(cells), np.nan), _flags(cells.is_valid())
    bare, units = _bare(cells, missing)
    if style.unit in DURATIONS:
        values = _seconds(bare, style.unit)
        return values, _flags(bare.is_valid()) & np.isnan(values)
    readable = pc.match_substring_regex(bare, _pattern(style.decimal))
    digits = pc.replace_substring_regex(
        pc.if_else(readable, bare, None), f"[+ '’{',' if style.decimal == '.' else '.'}]", ""
    )
    values = pc.cast(pc.replace_substring(digits, ",", "."), pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    unsigned_fits = (values == 0) | (style.unit not in ("%", YES_OR_NO)) | ((values == 1) & (style.unit != "%"))
    fits = _flags(pc.equal(units, style.unit)) | (_flags(pc.equal(units, "")) & unsigned_fits)
    bad = _flags(bare.is_valid()) & ~(_flags(readable) & fits)
    values[bad] = np.nan
    return values, bad


def numbers_among(spellings: Iterable[str]) -> list[float]:
    """Return the value of each spelling that is a number, with a point or a comma for its decimal mark."""
    numeric = filter(looks_numeric, spellings)
    return [to_numbers(pa.array([text]), Style("," if "," in text else "."))[0][0] for text in numeric]


def _clock_fields(bare: pa.Array) -> tuple[Array, Mask]:
    """Return each cell's days, hours, minutes and seconds (4 by cells), and a mask of those with no hours."""
    fields = pc.extract_regex(bare, CLOCK).flatten()
    digits = (pc.replace_substring(pc.utf8_lpad(field, 1, "0"), ",", ".") for field in fields)
    return np.array([to_numbers(field, Style())[0] for field in digits]), _flags(pc.equal(fields[1], ""))


def _duration_unit(name: str, cells: pa.Array) -> str:
    """Return which of `DURATIONS` a cell such as 1:30 is in. The cells of three fields tell, or else the name."""
    (_, hours, minutes, seconds), short = _clock_fields(_bare(cells, ())[0])
    long = ~short & ~np.isnan(hours)
    if not long.any():
        return HOURS_AND_MINUTES if _IN_HOURS.search(name) else MINUTES_AND_SECONDS
    if hours[long].min() > _MOST_HOURS_AFTER_MINUTES:
        return HOURS_AND_MINUTES
    if short.any() and not seconds[long].any():  # a spreadsheet saves 1:30 as 1:30:00
        usual_hours = np.median(hours[long] + minutes[long] / 60)
        if np.median(minutes[short] + seconds[short] / 60) < np.sqrt(60) * usual_hours:
            return HOURS_AND_MINUTES
    return UP_TO_HOURS


def _seconds(bare: pa.Array, unit: str) -> Array:
    """Return durations in seconds, with NaN for any other cell."""
    fields, short = _clock_fields(bare)
    values: Array = np.dot([86_400, 3600, 60, 1], fields)
    if unit == HOURS_AND_MINUTES:
        values[short] *= 60
    if unit == MINUTES_AND_SECONDS:  # 40:03:00 may be the 40:03 of the other cells, as a spreadsheet saves it
        values[(fields[1] > _MOST_HOURS_AFTER_MINUTES) & (fields[3] == 0)] = np.nan
    return values


def count_numbers(cells: pa.Array) -> tuple[int, int]:
    """Return how many cells of a text column are plain numbers, and how many are other text."""
    numbers = matching(cells, "^ *-?[0-9][0-9.,]* *$").true_count
    return numbers, len(cells) - cells.null_count - matching(cells, "^$").true_count - numbers


def matching(cells: pa.Array, pattern: str) -> pa.BooleanArray:
    """Return whether each cell matches the pattern. In a dictionary array each spelling is tried once."""
    if pa.types.is_dictionary(cells.type):
        return matching(cells.dictionary, pattern).take(cells.indices)
    return pc.match_substring_regex(cells, pattern)


def _bare(cells: pa.Array, missing: Sequence[str]) -> tuple[pa.Array, pa.Array]:
    """Return each cell as a sign and digits (null where missing), and the unit that it carried."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFKC")))
    absent = pc.is_in(text, pa.array([*_MISSING, *(word.strip().lower() for word in missing)], text.type))
    text = pc.if_else(absent, None, text)
    if pc.all(pc.match_substring_regex(text, f"^-?[0-9.,]*[0-9]{_EXPONENT}$")).as_py():
        # Nothing is to be removed, and the patterns below take longer to compile than a small column to read.
        return text, pc.if_else(text.is_valid(), pa.scalar("", text.type), None)
    text = pc.replace_substring_regex(
        pc.replace_substring_regex(text, "[−–]", "-"), f"^'|^[{LIMITS}]=? *|\u200b|\ufeff", ""
    )
    units = pc.utf8_trim_whitespace(pc.extract_regex(text, f"(?P<unit>{_UNIT})").flatten()[0].fill_null(""))
    has_currency_or_percent = pc.any(pc.not_equal(units, "")).as_py()
    if pc.any(pc.match_substring_regex(text, "[0-9] ?[a-df-zμ°]")).as_py():
        amount, measure = pc.extract_regex(text, f"^(?P<amount>.*?[0-9]) ?(?P<unit>{MEASURE})s?$").flatten()
        text, units = pc.coalesce(amount, text), pc.coalesce(measure, units)
    units = pc.if_else(text.is_valid(), units, None)
    if has_currency_or_percent:
        text = pc.replace_substring_regex(text, f"^(?:{_ACCOUNTING_ZERO})$", "0")
        text = pc.replace_substring_regex(text, rf"\s*{_UNIT}\s*", "", max_replacements=1)
    text = pc.replace_substring_regex(text, r"^\(\s*(.*?)\s*\)$|^([0-9][0-9.,]*)-$|^-\s+(.*)$", r"-\1\2\3")
    for words, digit in ((TRUE, "1"), (FALSE, "0")):
        said = pc.is_in(text, pa.array(words, text.type))
        text, units = pc.if_else(said, digit, text), pc.if_else(said, YES_OR_NO, units)
    return pc.if_else(pc.equal(text, "-"), None, text), units


def _flags(array: pa.Array) -> Mask:
    return array.fill_null(False).to_numpy(zero_copy_only=False)
