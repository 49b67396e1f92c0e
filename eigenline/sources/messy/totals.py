"""Rows at the head or foot of a table that sum up the others, told by their names and by their arithmetic."""

import re
from collections.abc import Callable, Sequence
from itertools import takewhile

import numpy as np
import pyarrow.compute as pc

from eigenline.core import Array
from eigenline.errors import InputError, option
from eigenline.sources.messy.arithmetic import ROUNDING, Tally, agree
from eigenline.sources.messy.numbers import looks_numeric
from eigenline.sources.source import Cells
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
_LEAST_ROWS, _MOST_RATINGS = 3, 12

Row = Sequence[object]


def summary_label(row: Row) -> str:
    """Return the row's first text if that calls it a total or a statistic, or else an empty string."""
    first = _first_text(row)
    return first if _SUMMARY.fullmatch(first) or _OTHER_STATISTIC.fullmatch(first) else ""


@np.errstate(all="ignore")
def rows_at_the_head(cells: Cells, values: Array, later: Callable[[], Tally]) -> int:
    """Return how many of the first rows sum up the others, as a nation does its regions.

    ``later`` tallies the rest of the file, and is called only if the first row's name or size gives cause.
    """
    head = _rows(cells, 0)[: len(values)]
    # Rows of both signs may add up to nearly nothing, so it must top the largest of them too.
    rest = np.fmax(np.abs(np.nansum(values[1:], 0)), np.fmax.reduce(np.abs(values[1:]), initial=0))
    towers = (np.abs(values[0]) > rest).sum() >= 2 and len(values) > _LEAST_ROWS
    if not cells.last and not towers and not _has_hint(head[0]):
        return 0
    return _proven_rows(cells, head[::-1], values[::-1], later())


@np.errstate(all="ignore")
def rows_at_the_foot(cells: Cells, values: Array, earlier: Tally, where: str) -> int:
    """Return how many of the last rows sum up the others. ``earlier`` tallies the file's rows before ``values``."""
    foot = _rows(cells, max(len(values) - MOST_SUMMARY_ROWS, 0))
    if proven := _proven_rows(cells, foot, values, earlier):
        return proven
    labels = list(takewhile(bool, (_own_label(cells, row) for row in reversed(foot))))
    if not any(map(_SUMMARY.fullmatch, labels)):  # Max may be a person
        return 0
    called = f"{where}, {cells.place(len(values) - 1)} is called {quoted(labels[0])}"
    if agree(2 * values[-1], (earlier + Tally.of(values[:-1])).total, 1e-4).sum() >= 2:
        raise InputError(
            f"{called}, and is half the sum of the rows above, so those hold subtotals. Save the table without them."
        )
    raise InputError(
        f"{called}, but its numbers are not the sums or means of the rows above. Use {option('totals_row', 'drop')} "
        f"or {option('totals_row', 'keep')}."
    )


def _proven_rows(cells: Cells, foot: Sequence[Row], values: Array, earlier: Tally) -> int:
    """Return the most last rows that can each be worked out from those above. Only the uppermost may lack a hint."""
    hinted = len(list(takewhile(_has_hint, reversed(foot))))
    for size in range(min(hinted + 1, len(foot)), 0, -1):
        above, under_a_total = earlier + Tally.of(values[:-size]), False
        for texts, row in zip(foot[-size:], values[-size:], strict=True):
            label = _own_label(cells, texts)
            if _SUMMARY.fullmatch(label):
                fitting = agree(row, above.total, ROUNDING) | agree(row, above.mean, ROUNDING)
                follows = under_a_total = above.rows > 0 and 2 * fitting.sum() >= (~np.isnan(row)).sum()
            else:
                follows = bool(label and under_a_total) or (
                    above.rows >= _LEAST_ROWS and _follows_from(texts, row, above)
                )
            if not follows:
                break
        else:
            return size
    return 0


def _has_hint(cells: Row) -> bool:
    name = _first_text(cells)
    return bool(summary_label(cells) or _FULL_MARKS.fullmatch(name) or re.search(MAYBE_SUMMARY, name))


def _follows_from(cells: Row, row: Array, others: Tally) -> bool:
    """Return whether a row that is not called a total sums up the others.

    Either its name hints at that and its numbers agree, or its numbers prove it.
    """
    name, present = _first_text(cells), ~np.isnan(row)
    if found := _OTHER_STATISTIC.fullmatch(name):
        if name.lower() in ("max", "min") and np.ptp(others.ranges) < _MOST_RATINGS and not (row % 1).any():
            return False  # people of those names give top marks too
        return others.is_statistic(next(statistic for statistic, text in found.groupdict().items() if text), row)
    if _FULL_MARKS.fullmatch(name):
        return bool((row < others.ranges[1]).mean() <= 0.2)  # some earn extra credit
    total = np.where(others.total == 0, np.nan, others.total)
    agreeing = agree(row, total, ROUNDING) | others.at_the_mean(row)
    if re.search(MAYBE_SUMMARY, name) and agreeing.sum() >= max(2, present.sum() / 2):
        return True
    named = any(isinstance(cell, str) and cell.strip() and not looks_numeric(cell) for cell in cells)
    # In a table of numbers alone, a row at the mean may be the centre point of an experiment.
    if (named or None in cells) and others.is_surely_the_mean(row):
        return True
    # It is the sum of every column, or of several in which no row comes near the sum.
    if others.rows >= (10 if named else 4) and present.sum() >= 2 and agree(row, total, 1e-6)[present].all():
        return True
    towering = np.abs(total) > 3 * np.abs(others.ranges).max(0)
    return bool((agree(row, total, 1e-3) & towering).sum() >= max(2, present.sum() / 4))


def _rows(cells: Cells, start: int) -> list[Row]:
    return [list(row.values()) for row in cells.table.slice(start, MOST_SUMMARY_ROWS).to_pylist()]


def _first_text(row: Row) -> str:
    return next((cell.strip() for cell in row if isinstance(cell, str) and cell.strip()), "")


def _own_label(cells: Cells, row: Row) -> str:
    """Return the row's `summary_label`, unless other rows have that word too, as with the rating Average."""
    if not (label := summary_label(row)):
        return ""
    column = next(candidate for candidate, cell in zip(cells.table.columns, row, strict=True) if _first_text([cell]))
    return label if pc.sum(pc.equal(pc.utf8_trim_whitespace(column), label)).as_py() == 1 else ""
