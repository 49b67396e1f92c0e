"""Rows that sum or average other rows, told by their names and by their arithmetic."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenline.core import Array, Mask
from eigenline.errors import InputError
from eigenline.reading.numbers import looks_numeric
from eigenline.reading.source import Cells, is_text
from eigenline.schemas.settings import Reading
from eigenline.words import quoted

MOST_SUMMARY_ROWS = 8
_SUMMARY = re.compile(
    r"((grand|overall) )?(totals?|sum|summe|gesamt|gesamtsumme|somme|totale|totaal|average|avg|mean|"
    r"합 ?계|총 ?계|총합|계|평균|合計|合计|总计)"
    r"( ?\(.*\))?:?",
    re.IGNORECASE,
)
_OTHER_STATISTIC = re.compile(
    r"(s\.?d\.?|(std?|standard)\.? ?(dev(iation)?|err(or)?)?\.?|sem?|variance|% ?(rsd|cv)|(rsd|cv) ?\(?%?\)?|"
    r"median|min(imum)?|max(imum)?|range|count|n|표준편차):?",
    re.IGNORECASE,
)
# A name such as "East Total" or "All stores" may also be a firm's, so only the numbers can confirm it.
_MAYBE_SUMMARY = (
    r"(?i)total|\b(all|overall|sum|mean|average|avg)\b|gesamt|summe|ergebnis|합계|총계|소계|전체|평균|計|计"
)
_CALLED_TOTAL = re.compile(r"((sub-? ?|grand )?totals?|합계|총계|소계):?", re.IGNORECASE)
_ROUNDING = 5e-3
_CHECKED_ROWS, _CHECKED_COLUMNS, _LONGEST_RUN = 20, 30, 2000


def summary_label(row: Sequence[object]) -> str:
    """The cell that calls a row a total or an average, if its first text does."""
    first = _first_text(row)
    return first if _SUMMARY.fullmatch(first) or _OTHER_STATISTIC.fullmatch(first) else ""


@np.errstate(invalid="ignore")  # an infinite cell is reported by itself
def summary_rows(cells: Cells, values: Array, sums: Array, counts: Array, settings: Reading, where: str) -> int:
    """How many rows at the foot are totals or averages. ``sums`` and ``counts`` cover every row of the file."""
    if settings.totals_row != "auto":
        return int(settings.totals_row == "drop")
    foot = [list(row.values()) for row in cells.table.slice(max(len(values) - MOST_SUMMARY_ROWS, 0)).to_pylist()]
    labels = list(
        takewhile(lambda label: label and _occurrences(cells, label) == 1, map(summary_label, reversed(foot)))
    )
    if not labels:
        return int(_last_row_sums_up(foot[-1], values, sums, counts))
    checkable = np.array([bool(_SUMMARY.fullmatch(label)) for label in reversed(labels)])
    if not checkable.any():  # Max may be a person
        return 0
    # SE above a total may be a statistic or a region: the total's numbers say whether they include it.
    sizes = (len(labels), len(labels) - int(checkable.argmax()))
    misfits = {size: _misfits(values[-size:], sums, counts)[checkable[-size:]] for size in sizes}
    size = min(sizes, key=lambda size: np.minimum(np.nan_to_num(misfits[size]), 1).mean())
    if (2 * (misfits[size] <= _ROUNDING).sum(1) >= (~np.isnan(misfits[size])).sum(1)).all():
        return size
    raise InputError(
        f"{where}, {cells.place(len(values) - 1)} is called {quoted(labels[0])}, but its numbers are not the sums or "
        "means of the rows above. Pass --totals-row drop or --totals-row keep."
    )


def _above(tail: Array, sums: Array, counts: Array) -> tuple[Array, Array, float]:
    """The sums and means of the rows above the ``tail``, and how many those are."""
    total, rows = sums - np.nansum(tail, 0), counts - (~np.isnan(tail)).sum(0)
    return total, total / np.maximum(rows, 1), rows.max()


@np.errstate(over="ignore")
def _misfits(tail: Array, sums: Array, counts: Array) -> Array:
    """How far each cell is from its column's sum or mean, whichever is nearer, as a share of that."""
    total, means, _ = _above(tail, sums, counts)
    misfits = np.minimum(*(np.abs(tail - each) / np.maximum(np.abs(each), 1e-300) for each in (total, means)))
    return np.where(np.isnan(misfits) & ~np.isnan(tail), np.inf, misfits)


def _last_row_sums_up(cells: Sequence[object], values: Array, sums: Array, counts: Array) -> bool:
    """A row that is not called a total outright: its name hints at one and its numbers agree, or they add up."""
    last, (total, means, rows) = values[-1], _above(values[-1:], sums, counts)
    if rows >= 3 and re.search(_MAYBE_SUMMARY, _first_text(cells)):
        agreeing = (_agree(last, total, _ROUNDING) & (total != 0)) | _at_the_mean(last, means, values[:-1])
        if agreeing.sum() >= max(2, (~np.isnan(last)).sum() / 2):
            return True
    return _last_row_adds_up(cells, values, total, rows)


def _last_row_adds_up(cells: Sequence[object], values: Array, total: Array, rows: float) -> bool:
    """Whatever it is called: it is the sum of every column, or of several in which no row comes near the sum."""
    last, present = values[-1], ~np.isnan(values[-1])
    has_name = any(isinstance(cell, str) and cell.strip() and not looks_numeric(cell) for cell in cells)
    exact = _agree(last, total, 1e-6) & (total != 0)
    if rows >= (10 if has_name else 4) and exact.sum() >= 2 and exact[present].all():
        return True
    towering = np.abs(total) > 3 * np.fmax.reduce(np.abs(values[:-1]), initial=0)
    return bool((_agree(last, total, 1e-3) & towering).sum() >= max(2, present.sum() / 4))


@np.errstate(invalid="ignore", over="ignore")
def inner_totals(names: pa.Array, values: Array) -> Mask:
    """The rows above the foot whose name and numbers both suggest a total, a subtotal or an average."""
    rows = np.zeros(len(names), bool)
    hinted = pc.match_substring_regex(names, _MAYBE_SUMMARY).fill_null(False).to_numpy(zero_copy_only=False)
    values = values[:, :_CHECKED_COLUMNS]
    for row in np.flatnonzero(hinted)[:_CHECKED_ROWS]:
        name, own = names[row].as_py().strip(), values[row]
        if _CALLED_TOTAL.fullmatch(name):
            largest = (np.abs(own) >= np.fmax.reduce(np.abs(values))).mean()
            rows[row] = largest >= 0.8 or name.lower().startswith(("sub", "소"))
        elif pc.sum(pc.equal(names, names[row])).as_py() > 1:  # a category, such as the rating Average
            continue
        above, below = values[:row][::-1][:_LONGEST_RUN], values[row + 1 :][:_LONGEST_RUN]
        rows[row] |= _sums_a_run(own, above) or _sums_a_run(own, below) or _averages(own, values[:row])
    return rows


def _sums_a_run(row: Array, neighbours: Array) -> bool:
    telling = (np.abs(row) >= 20) | (row % 1 != 0)  # small whole numbers add up by chance
    towering = np.abs(row) > 1.5 * np.fmax.accumulate(np.abs(neighbours), 0)
    agreeing = (_agree(row, np.nancumsum(neighbours, 0), 1e-3) & towering & telling)[2:]
    return bool((agreeing.sum(1) >= max(2, len(row) / 3)).any())


def _averages(row: Array, above: Array) -> bool:
    means = np.nansum(above, 0) / np.maximum((~np.isnan(above)).sum(0), 1)
    return len(above) >= 4 and bool(_at_the_mean(row, means, above).all())


def _at_the_mean(row: Array, means: Array, others: Array) -> Mask:
    """Where rows differ little, any of them is near the mean, so their spread bounds the rounding too."""
    spread = np.fmax.reduce(np.abs(others - means), initial=0)
    return _agree(row, means, _ROUNDING) & (np.abs(row - means) < spread / 100)


def _first_text(row: Sequence[object]) -> str:
    return next((cell.strip() for cell in row if isinstance(cell, str) and cell.strip()), "")


def _occurrences(cells: Cells, label: str) -> int:
    """A word that other rows have too, such as the rating Average, is a value and no heading."""
    texts = (column for column in cells.table.columns[:50] if is_text(column.type))
    return sum(pc.sum(pc.equal(pc.utf8_trim_whitespace(column), label)).as_py() or 0 for column in texts)


def _agree(found: Array, expected: Array, tolerance: float) -> np.ndarray:
    return np.abs(found - expected) <= tolerance * np.abs(expected)
