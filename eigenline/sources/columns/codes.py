"""Missing codes: numbers such as -999 or 99 that stand for no value.

They are found once, when a model is fitted, and stored with it. Later rows lose those codes and no others.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
import pandas as pd
from scipy.special import ndtri

from eigenline.core import AnyArray, Array, Mask
from eigenline.core.sampling import evenly_spaced
from eigenline.core.threads import in_parallel, shares

Codes = Mapping[int, Sequence[float]]  # by column

_NINES = [10.0**digits - 1 for digits in range(3, 10)]
_LONG = [*_NINES, 99.9, 999.9, 9999.9, 999.99, 9999.99, 997, 998, 9997, 9998, 777, 888, 7777, 8888]
_SHORT = [77, 88, 97, 98, -7, -8, -9]  # plausible values anywhere but beside a short scale
_CODES = np.array([99, -99, *_LONG, *np.negative(_LONG), -999.25, -32767, -32768, *_SHORT])
_FAR = 3.5  # times the largest ordinary value
_LONGEST_SCALE, _MOST_TIERS = 10, 7
_WELL_USED = 0.05  # of the cells: an end of a scale has that many, and the end of a tail has fewer
_HEAP = 3  # cells
_WITNESSES = 50  # columns that are asked for a reason
_LEAST_SHIFT = 1.25  # standard deviations
_RANGES_FOR_A_SHIFT = 5  # a shift of one standard deviation accounts for a value this many ranges away


def find_codes(sample: Array, ranges: Array) -> dict[int, list[float]]:
    """Return the missing codes of each column that has any.

    ``sample`` holds some or all of the rows, and ``ranges`` the least and the greatest value of all of them, with
    shape (2, columns). A code lies far from the other values, and the rest of its rows give no reason for that.
    """
    suspects = np.flatnonzero(np.isin(_single(ranges), _single(_CODES)).any(0)).tolist()
    cells = {at: _single(np.append(sample[:, at], np.setdiff1d(ranges[:, at], sample[:, at]))) for at in suspects}
    far = {at: _far_codes(column[np.isfinite(column)]) for at, column in cells.items()}
    columns_with = Counter(code for codes in far.values() for code in codes)

    def is_code(at: int, code: float) -> bool:
        if code <= -777 or columns_with[code] > 1:  # nothing measures so, or it is the custom of this table
            return True
        ordinary = cells[at][np.isfinite(cells[at]) & ~np.isin(cells[at], _single(_CODES))]
        rows = cells[at] == np.float32(code)
        if not len(ordinary) or not np.ptp(ordinary):
            return True
        end = ordinary.max() if code > 0 else ordinary.min()
        if -99 < code <= 99 and rows.sum() == 1 and np.mean(ordinary == end) < _WELL_USED:
            return False  # one spike beyond a tail, as a count can have
        others = np.delete(without_codes(sample, far)[0], at, axis=1)
        return not _gives_a_reason(others, rows[: len(sample)], abs(code - end) / np.ptp(ordinary))

    found = {at: [code for code in codes if is_code(at, code)] for at, codes in far.items()}
    return {at: codes for at, codes in found.items() if codes}


def without_codes(values: Array, codes: Codes) -> tuple[Array, Counter[tuple[int, float]]]:
    """Return the values with NaN for each code, and the cells of each column and code. ``values`` is not changed."""
    found = Counter[tuple[int, float]]()
    lowest, highest = _single(ranges_of(values)) if codes else ([], [])
    for at, listed in codes.items():
        for code in (code for code in listed if lowest[at] <= np.float32(code) <= highest[at]):
            if (rows := _single(values[:, at]) == np.float32(code)).any():
                values = values if found else values.copy("K")
                values[rows, at], found[at, code] = np.nan, int(rows.sum())
    return values, found


def codes_beyond(low: float, high: float, whole: bool) -> list[float]:
    """Return the numbers that are far enough from ordinary values in this range to be codes."""
    reach = _FAR * max(abs(low), abs(high))

    def is_far(code: float) -> bool:
        if code in _SHORT:
            return whole and 0 <= low < high <= _LONGEST_SCALE
        if code < 0:
            return low >= 0 or -code > reach
        return code > reach and low < high and (whole or code != 99)

    return list(filter(is_far, _CODES.tolist()))


def ranges_of(values: Array) -> Array:
    """Return the least and the greatest value of each column, with shape (2, columns); NaN where there is none."""

    def of(rows: slice) -> Array:
        return np.array([np.fmin.reduce(values[rows], initial=np.nan), np.fmax.reduce(values[rows], initial=np.nan)])

    return reduce(widest, in_parallel(of, shares(*values.shape)))


def widest(first: Array, second: Array) -> Array:
    """Return the ranges that cover both."""
    return np.array([np.fmin(first[0], second[0]), np.fmax(first[1], second[1])])


@np.errstate(over="ignore")
def _single(values: Array) -> AnyArray:
    """Return the values in single precision, since a file may have stored a code such as 999.9 so."""
    return values.astype(np.float32)


def _far_codes(cells: AnyArray) -> list[float]:
    """Return the codes that a column holds, judged by its own values alone."""
    suspect = np.isin(cells, _single(_CODES))
    present, levels = _CODES[np.isin(_single(_CODES), cells[suspect])].tolist(), np.unique(cells[~suspect])
    if not len(levels):
        return [code for code in present if code <= -99]
    low, high, whole = float(levels[0]), float(levels[-1]), not (levels % 1).any()
    far = [code for code in codes_beyond(low, high, whole) if code in present]
    if -99 in far and low + 99 < (high - low) / 2 and (cells == -99).sum() < _HEAP:  # a small overdraft
        far.remove(-99)
    are_tiers = len(levels) <= _MOST_TIERS and not (whole and high - low < 2 * len(levels))  # prices of 9, 19 and 99
    if are_tiers or suspect.mean() > 0.5:
        return [code for code in far if code <= -99]
    return far


def _gives_a_reason(others: Array, rows: Mask, distance: float) -> bool:
    """Return whether the ``rows`` stand apart enough in other columns to explain a value ``distance`` ranges away."""
    if not rows.any() or not others.shape[1]:
        return False
    ranks = pd.DataFrame(evenly_spaced(others.T, _WITNESSES).T).rank()
    scores = np.nan_to_num(ndtri(((ranks - 0.5) / ranks.count()).to_numpy()))  # so that no tail makes a reason
    overall = scores @ np.linalg.eigh(scores.T @ scores)[1][:, -1]
    scores = np.column_stack([overall / (overall.std() or 1), scores])
    shifts = np.abs(scores[rows].mean(0) - scores[~rows].mean(0))
    chances = np.append(0.01, np.full(len(shifts) - 1, 0.005 / len(shifts)))
    beyond_chance = shifts * np.sqrt(rows.sum()) > -ndtri(chances)
    return bool((beyond_chance & (shifts > max(_LEAST_SHIFT, distance / _RANGES_FOR_A_SHIFT))).any())
