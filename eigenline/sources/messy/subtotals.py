"""Totals, subtotals and averages between the rows of a table."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenline.core import Array, Mask
from eigenline.sources.messy.arithmetic import SURE_DIGITS, Tally, agree
from eigenline.sources.messy.numbers import matching
from eigenline.sources.messy.totals import MAYBE_SUMMARY

_CALLED_TOTAL = re.compile(r"((sub-? ?|grand )?totals?|합계|총계|소계):?", re.IGNORECASE)
_CHECKED_ROWS, _CHECKED_COLUMNS, _SHORTEST_RUN, _LONGEST_RUN = 20, 30, 3, 2000
_TOWERING = 1.5  # a sum, against the largest of its terms


@np.errstate(invalid="ignore", over="ignore")
def named_totals(names: pa.Array, values: Array) -> Mask:
    """Return a mask of the rows whose name and numbers both suggest a total, a subtotal or an average."""
    rows = np.zeros(len(names), bool)
    hinted = matching(names, MAYBE_SUMMARY).fill_null(False).to_numpy(zero_copy_only=False)
    values = values[:, :_CHECKED_COLUMNS]
    for row in np.flatnonzero(hinted)[:_CHECKED_ROWS]:
        name, numbers = names[row].as_py().strip(), values[row]
        if _CALLED_TOTAL.fullmatch(name):
            largest = (np.abs(numbers) >= np.fmax.reduce(np.abs(values))).mean()
            rows[row] = largest >= 0.8 or name.lower().startswith(("sub", "소"))
        elif pc.sum(pc.equal(names, names[row].as_py())).as_py() > 1:  # a category, such as the rating Average
            continue
        rows[row] |= any(_sums_a_run(numbers, run) for run in _neighbours(values, row))
        rows[row] |= row >= 4 and Tally.of(values[:row]).at_the_mean(numbers).all()
    return rows


@np.errstate(all="ignore")
def unnamed_totals(values: Array) -> Mask:
    """Return a mask of the rows that their numbers alone show to be sums.

    If there are any, some are the largest in their columns.
    """
    values, rows = values[:, :_CHECKED_COLUMNS], np.zeros(len(values), bool)
    for column, row in enumerate(np.fmax(np.abs(values), 0).argmax(0)):
        for run in _neighbours(values, row):
            if agree(values[row, column], np.nancumsum(run[:, column]), 1e-5)[_SHORTEST_RUN - 1 :].any():
                rows[row] |= _surely_sums_a_run(values[row], run)
    return rows


def _neighbours(values: Array, row: int) -> tuple[Array, Array]:
    """Return the rows above this one and those below it, each nearest first."""
    return values[:row][::-1][:_LONGEST_RUN], values[row + 1 :][:_LONGEST_RUN]


def _sums_a_run(row: Array, neighbours: Array) -> bool:
    """Return whether a third of the row's cells are about the sums of the same nearest rows."""
    telling = (np.abs(row) >= 20) | (row % 1 != 0)  # small whole numbers add up by chance
    return bool(((_run_sums(row, neighbours, 1e-3) & telling).sum(1) >= max(2, len(row) / 3)).any())


def _surely_sums_a_run(row: Array, neighbours: Array) -> bool:
    """Return whether a row with no telling name sums its nearest rows: in few columns maybe, but to many digits.

    A quantity times a price has no more digits than the quantity: hence each column's grain, and columns that are in
    proportion count once.
    """
    agreeing = _run_sums(row, neighbours, 1e-5)
    for run in np.flatnonzero(agreeing.sum(1) > 1):
        columns = np.flatnonzero(agreeing[run])
        shares = np.nan_to_num(neighbours[: run + _SHORTEST_RUN, columns] / row[columns]).T
        independent = columns[~np.tril(np.abs(shares[:, None] - shares).sum(2) < 0.01, -1).any(1)]
        steps = np.diff(np.sort(neighbours[:, independent], 0), axis=0)
        grain = np.where(steps > 0, steps, np.inf).min(0, initial=np.inf)
        if np.clip(np.log10(np.abs(row[independent]) / grain) - 0.7, 0, 4).sum() >= SURE_DIGITS:
            return True
    return False


def _run_sums(row: Array, neighbours: Array, tolerance: float) -> np.ndarray:
    """Return a mask of where a run of the nearest rows adds up to the row (runs by columns)."""
    towering = np.abs(row) > _TOWERING * np.fmax.accumulate(np.abs(neighbours), 0)
    return (agree(row, np.nancumsum(neighbours, 0), tolerance) & towering)[_SHORTEST_RUN - 1 :]
