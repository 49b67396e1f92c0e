"""Rows at the head or foot of a table that sum up the others, told by their names and by their arithmetic."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pyarrow.compute as pc

from eigenline.core import Array
from eigenline.errors import InputError
from eigenline.schemas.settings import Reading
from eigenline.sources.messy.arithmetic import (
    ROUNDING,
    agree,
    at_the_mean,
    is_statistic,
    is_surely_the_mean,
    sums_and_counts,
)
from eigenline.sources.messy.numbers import looks_numeric
from eigenline.sources.source import Cells, is_text
from eigenline.words import quoted

MOST_SUMMARY_ROWS = 8
_SUMMARY = re.compile(
    r"((grand|overall) )?(totals?|sum|summe|gesamt|gesamtsumme|somme|totale|totaal|average|avg|mean|"
    r"durchschnitt|mittelwert|moyenne|promedio|합 ?계|총 ?계|총합|계|평균|合計|合计|总计)"
    r"( ?\(.*\))?:?",
    re.IGNORECASE,
)
_OTHER_STATISTIC = re.compile(
    r"((?P<spread>s\.?d\.?|(std?|standard)\.? ?(dev(iation)?|err(or)?)?\.?|sem?|variance|range|표준편차|"
    r"% ?(rsd|cv)|(rsd|cv) ?\(?%?\)?)|(?P<median>median|중앙값)|(?P<count>(\w+ )?count|n|number of \w+|anzahl)|"
    r"(?P<least>min(imum)?|lowest( \w+)?|최[저소][점값]?)|(?P<most>max(imum)?|highest( \w+)?|최[고대][점값]?)):?",
    re.IGNORECASE,
)
_FULL_MARKS = re.compile(
    r"(max(imum)?\.?|full) (marks?|points|score|punkte)|points possible|out of|만점|배점", re.IGNORECASE
)
# A name such as "East Total" or "All stores" may also be a firm's, so only the numbers can confirm it.
MAYBE_SUMMARY = (
    r"(?i)total|\b(all|overall|sum|mean|average|avg|moyenne)\b|gesamt|summe|ergebnis|schnitt|"
    r"합계|총계|소계|전체|평균|計|计"
)
_CHECKED_COLUMNS, _LEAST_ROWS, _MOST_RATINGS = 200, 3, 12

Row = Sequence[object]


def summary_label(row: Row) -> str:
    """The cell that calls a row a total or a statistic, if its first text does."""
    first = _first_text(row)
    return first if _SUMMARY.fullmatch(first) or _OTHER_STATISTIC.fullmatch(first) else ""


def rows_at_the_head(cells: Cells, values: Array) -> int:
    """How many of the first rows sum up the others, as a nation does its regions. ``values`` is the whole file."""
    return _proven_rows(_rows(cells, 0)[::-1], values[::-1])


@np.errstate(invalid="ignore")  # an infinite cell is reported by itself
def rows_at_the_foot(cells: Cells, values: Array, sums: Array, counts: Array, settings: Reading, where: str) -> int:
    """How many of the last rows sum up the others. ``sums`` and ``counts`` cover every row of the file."""
    if settings.totals_row != "auto":
        return int(settings.totals_row == "drop")
    foot = _rows(cells, max(len(values) - MOST_SUMMARY_ROWS, 0))
    proven = _proven_rows(foot, values) if counts.max() <= len(values) else 0
    labels = list(
        takewhile(lambda label: label and _occurrences(cells, label) == 1, map(summary_label, reversed(foot)))
    )
    if not labels:
        return proven or int(_sums_up(foot[-1], values[-1], values[:-1], *_above(values[-1:], sums, counts)))
    checkable = np.array([bool(_SUMMARY.fullmatch(label)) for label in reversed(labels)])
    if not checkable.any():  # Max may be a person
        return proven
    # SE above a total may be a statistic or a region: the total's numbers say whether they include it.
    sizes = (len(labels), len(labels) - int(checkable.argmax()))
    misfits = {size: _misfits(values[-size:], sums, counts)[checkable[-size:]] for size in sizes}
    size = min(sizes, key=lambda size: np.minimum(np.nan_to_num(misfits[size]), 1).mean())
    if (2 * (misfits[size] <= ROUNDING).sum(1) >= (~np.isnan(misfits[size])).sum(1)).all():
        return max(size, proven)
    if proven:
        return proven
    called = f"{where}, {cells.place(len(values) - 1)} is called {quoted(labels[0])}"
    if agree(2 * values[-1], _above(values[-1:], sums, counts)[0], 1e-4).sum() >= 2:
        raise InputError(
            f"{called}, and is half the sum of the rows above, so those hold subtotals. Save the table without them."
        )
    raise InputError(
        f"{called}, but its numbers are not the sums or means of the rows above. "
        "Pass --totals-row drop or --totals-row keep."
    )


@np.errstate(invalid="ignore", over="ignore")
def _proven_rows(foot: Sequence[Row], values: Array) -> int:
    """The most last rows that can each be worked out from the rows above them. Only the uppermost may lack a hint."""
    hinted = len(list(takewhile(_has_hint, reversed(foot))))
    values = values[:, :_CHECKED_COLUMNS]
    for size in range(min(hinted + 1, len(foot), len(values) - _LEAST_ROWS), 0, -1):
        pairs = zip(foot[-size:], values[-size:], strict=True)
        if all(_follows_from(cells, row, values[:-size]) for cells, row in pairs):
            return size
    return 0


def _has_hint(cells: Row) -> bool:
    name = _first_text(cells)
    return bool(summary_label(cells) or _FULL_MARKS.fullmatch(name) or re.search(MAYBE_SUMMARY, name))


def _follows_from(cells: Row, row: Array, others: Array) -> bool:
    if found := _OTHER_STATISTIC.fullmatch(name := _first_text(cells)):
        if name.lower() in ("max", "min") and len(np.unique(others)) <= _MOST_RATINGS:
            return False  # people of those names give top marks too
        return is_statistic(next(statistic for statistic, text in found.groupdict().items() if text), row, others)
    if _FULL_MARKS.fullmatch(name):
        return bool((row < np.fmax.reduce(others)).mean() <= 0.2)  # some earn extra credit
    sums, counts = sums_and_counts(others)
    return _sums_up(cells, row, others, sums, sums / np.maximum(counts, 1), len(others))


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


def _sums_up(cells: Row, row: Array, others: Array, total: Array, means: Array, rows: float) -> bool:
    """A row that is not called a total outright: its name hints at one and its numbers agree, or they prove it."""
    if rows >= _LEAST_ROWS and re.search(MAYBE_SUMMARY, _first_text(cells)):
        agreeing = (agree(row, total, ROUNDING) & (total != 0)) | at_the_mean(row, means, others)
        if agreeing.sum() >= max(2, (~np.isnan(row)).sum() / 2):
            return True
    named = any(isinstance(cell, str) and cell.strip() and not looks_numeric(cell) for cell in cells)
    # In a table of numbers alone, a row at the mean may be the centre point of an experiment.
    if (named or None in cells) and is_surely_the_mean(row, means, others):
        return True
    return _adds_up(row, others, total, enough_rows=rows >= (10 if named else 4))


def _adds_up(row: Array, others: Array, total: Array, enough_rows: bool) -> bool:
    """It is the sum of every column, or of several in which no row comes near the sum."""
    present, exact = ~np.isnan(row), agree(row, total, 1e-6) & (total != 0)
    if enough_rows and exact.sum() >= 2 and exact[present].all():
        return True
    towering = np.abs(total) > 3 * np.fmax.reduce(np.abs(others), initial=0)
    return bool((agree(row, total, 1e-3) & towering).sum() >= max(2, present.sum() / 4))


def _rows(cells: Cells, start: int) -> list[Row]:
    return [list(row.values()) for row in cells.table.slice(start, MOST_SUMMARY_ROWS).to_pylist()]


def _first_text(row: Row) -> str:
    return next((cell.strip() for cell in row if isinstance(cell, str) and cell.strip()), "")


def _occurrences(cells: Cells, label: str) -> int:
    """A word that other rows have too, such as the rating Average, is a value and no heading."""
    texts = (column for column in cells.table.columns[:50] if is_text(column.type))
    return sum(pc.sum(pc.equal(pc.utf8_trim_whitespace(column), label)).as_py() or 0 for column in texts)
