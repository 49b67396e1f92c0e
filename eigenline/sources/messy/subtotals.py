"""Totals, subtotals and averages between the rows of a table."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenline.core import Array, Mask
from eigenline.sources.messy.arithmetic import at_the_mean, grain_of, sums_a_run, sums_and_counts, surely_sums_a_run
from eigenline.sources.messy.totals import MAYBE_SUMMARY

_CALLED_TOTAL = re.compile(r"((sub-? ?|grand )?totals?|합계|총계|소계):?", re.IGNORECASE)
_CHECKED_ROWS, _CHECKED_COLUMNS, _LONGEST_RUN = 20, 30, 2000


@np.errstate(invalid="ignore", over="ignore")
def named_totals(names: pa.Array, values: Array) -> Mask:
    """The rows whose name and numbers both suggest a total, a subtotal or an average."""
    rows = np.zeros(len(names), bool)
    hinted = pc.match_substring_regex(names, MAYBE_SUMMARY).fill_null(False).to_numpy(zero_copy_only=False)
    values = values[:, :_CHECKED_COLUMNS]
    for row in np.flatnonzero(hinted)[:_CHECKED_ROWS]:
        name, own = names[row].as_py().strip(), values[row]
        if _CALLED_TOTAL.fullmatch(name):
            largest = (np.abs(own) >= np.fmax.reduce(np.abs(values))).mean()
            rows[row] = largest >= 0.8 or name.lower().startswith(("sub", "소"))
        elif pc.sum(pc.equal(names, names[row])).as_py() > 1:  # a category, such as the rating Average
            continue
        rows[row] |= any(sums_a_run(own, run) for run in _neighbours(values, row)) or _averages(own, values[:row])
    return rows


@np.errstate(all="ignore")
def unnamed_totals(values: Array) -> Mask:
    """The rows that the numbers alone show to be sums. If there are any, some are the largest in their columns."""
    values, rows = values[:_LONGEST_RUN, :_CHECKED_COLUMNS], np.zeros(len(values), bool)
    largest, grain = np.argsort(-np.abs(values), axis=0)[:5], grain_of(values)
    for row in np.flatnonzero(np.bincount(largest.ravel()) > 1)[:_CHECKED_ROWS]:
        rows[row] = any(surely_sums_a_run(values[row], run, grain) for run in _neighbours(values, row))
    return rows


def _neighbours(values: Array, row: int) -> tuple[Array, Array]:
    """Those above and those below, nearest first."""
    return values[:row][::-1][:_LONGEST_RUN], values[row + 1 :][:_LONGEST_RUN]


def _averages(row: Array, above: Array) -> bool:
    sums, counts = sums_and_counts(above)
    return len(above) >= 4 and bool(at_the_mean(row, sums / np.maximum(counts, 1), above).all())
