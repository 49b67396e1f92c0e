"""Missing codes: numbers such as -999 or 99 that stand for no value, told by how far they lie from all the others."""

from functools import reduce

import numpy as np

from eigenline.core import AnyArray, Array
from eigenline.core.threads import in_parallel, shares

_NINES = [10.0**digits - 1 for digits in range(2, 10)]
_LONG = [*_NINES[1:], 99.9, 999.9, 9999.9, 999.99, 9999.99, 997, 998, 9997, 9998, 777, 888, 7777, 8888]
_ANSWERS = [77, 88, 97, 98, -7, -8, -9]  # plausible values anywhere but beside a short scale
_CODES = np.array([99, -99, *_LONG, *np.negative(_LONG), -999.25, -32767, -32768, *_ANSWERS])
_FAR = 3.5  # times the largest ordinary value
_LONGEST_SCALE, _MOST_TIERS = 10, 7


@np.errstate(over="ignore")
def without_codes(values: Array, known: Array | None = None) -> tuple[Array, Array, dict[tuple[int, float], int]]:
    """The values with NaN for each code, the columns' ranges, and the count of each column's codes.

    Ranges have shape (2, columns), the least and the greatest ordinary value, and NaN where there is none. Given the
    ``known`` ranges of earlier rows, even a single row is judged as it would be among them. ``values`` is not changed.
    """
    known = np.full((2, values.shape[1]), np.nan) if known is None else known
    ranges, found = ranges_of(values), dict[tuple[int, float], int]()
    for column in np.flatnonzero(np.isin(ranges.astype(np.float32), _CODES.astype(np.float32)).any(0)).tolist():
        cells = values[:, column].astype(np.float32)  # as a file may have stored 999.9
        for code in _codes_in(cells, *known[:, column]):
            values, rows = values if found else values.copy("K"), cells == np.float32(code)
            values[rows, column], found[column, code] = np.nan, int(rows.sum())
        ranges[:, [column]] = ranges_of(values[:, [column]])
    return values, widest(ranges, known), found


def ranges_of(values: Array) -> Array:
    def of(rows: slice) -> Array:
        return np.array([np.fmin.reduce(values[rows], initial=np.nan), np.fmax.reduce(values[rows], initial=np.nan)])

    return reduce(widest, in_parallel(of, shares(*values.shape)))


def widest(first: Array, second: Array) -> Array:
    return np.array([np.fmin(first[0], second[0]), np.fmax(first[1], second[1])])


def _codes_in(cells: AnyArray, known_low: float, known_high: float) -> list[float]:
    suspect = np.isin(cells, _CODES.astype(np.float32))
    levels = np.unique(cells[~suspect & np.isfinite(cells)])
    ordinary = np.append(levels, [] if np.isnan(known_low) else [known_low, known_high])
    present = _CODES[np.isin(_CODES.astype(np.float32), cells[suspect])].tolist()
    if not len(ordinary):
        return [code for code in present if code <= -99]
    low, high, reach = ordinary.min(), ordinary.max(), _FAR * np.abs(ordinary).max()
    whole = np.isfinite(reach) and not (ordinary % 1).any()
    # Where most cells are at the top, or it is the highest of a few prices, it is a value.
    tiers = len(levels) <= _MOST_TIERS and not (whole and high - low < 2 * len(levels))
    is_a_level = low == high or (np.isnan(known_low) and (tiers or suspect.sum() > np.isfinite(cells).sum() / 2))

    def is_code(code: float) -> bool:
        if code in _ANSWERS:
            return bool(whole and 0 <= low < high <= _LONGEST_SCALE and not is_a_level)
        if code < 0:
            return bool(low >= 0 or -code > reach)
        return bool(code > reach and not is_a_level and (whole or code != 99))

    return list(filter(is_code, present))
