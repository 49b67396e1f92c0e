"""Flagged rows as runs, each with the column most to blame."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from attrs import frozen

from eigenline.core import AnyArray, Array, Indices
from eigenline.prepare.columns import Feature

_MOST_EPISODES, _STRETCHES = 20, 1500
_GRAVE = 3.0  # times the limit


class Blame(NamedTuple):
    """The column, or level of a category, that is most to blame for a flagged row, and whether it is high."""

    column: str
    level: str
    high: bool | None  # None for a vector, which is neither high nor low


@frozen
class Episode:
    """A run of flagged rows. Its ends are times, or with no time column the numbers of the rows."""

    rows: int
    start: float
    end: float
    blame: Blame
    severity: float
    id: str = ""  # of its worst row


class Notable(NamedTuple):
    """Some rows of a table, from which its runs of flagged rows and its chart come out as they would from all."""

    rows: Indices
    severity: AnyArray
    times: Array | None

    @classmethod
    def of(cls, rows: Indices, severity: Array, times: Array | None, table_rows: int) -> "Notable":
        """Return a block's notable rows: its ends, its flagged rows and the next after each, and its peaks.

        With no ``table_rows`` every row stays, as in a table that has yet to be put in time order.
        """
        # Half the bytes, rounded so that a flagged row stays above 1.
        short = np.where(severity > 1, severity.clip(1.000001, 1e38), severity).astype(np.float32)
        if not table_rows:
            return cls(rows, short, times)
        kept = short > 1
        kept[1:] |= short[:-1] > 1
        kept[[0, -1, *peaks_of(rows, short, table_rows)]] = True
        return cls(rows[kept], short[kept], None if times is None else times[kept])


def peaks_of(rows: Indices, severity: AnyArray, table_rows: int) -> list[int]:
    """Return the position of the most severe of these rows in each equal stretch of the table that they reach."""
    edges = np.linspace(0, table_rows, min(table_rows, _STRETCHES) + 1).astype(int)
    return [start + int(severity[start:end].argmax()) for start, end in pairwise(np.unique(rows.searchsorted(edges)))]


@frozen(eq=False)
class FlaggedRows:
    """A table's flagged rows: how many each column is blamed for, their runs, and the severities to chart."""

    blamed: Counter[Blame]  # the flagged rows of each
    worst: Episode | None  # by its highest severity
    episodes: list[Episode]  # the gravest, if there are times
    count: int  # of all rows
    places: Indices  # in time order, of every row or of the `Notable` ones
    severity: AnyArray  # of those
    news: AnyArray  # the same, with 0 for the rows that are known to be far out
    times: Array | None


def flagged_rows(
    origins: Sequence[Feature],
    severity: AnyArray,
    news: AnyArray,
    codes: AnyArray,
    times: Array | None,
    places: Indices | None = None,
) -> FlaggedRows:
    """Return the flagged rows, counted by blame and gathered into runs.

    A row's code is -1, or twice the index of the column to blame, plus one if that is high.
    """

    def blame(code: int) -> Blame:
        origin = origins[code // 2]
        return Blame(origin.column, origin.level, None if origin.is_element else bool(code % 2))

    places = np.arange(len(severity)) if places is None else places
    if times is not None and (np.diff(times) < 0).any():
        order = np.argsort(times, kind="stable")
        severity, news, times, codes = severity[order], news[order], times[order], codes[order]
    blamed: Counter[Blame] = Counter()
    for code, rows in zip(*np.unique(codes[codes >= 0], return_counts=True), strict=True):
        blamed[blame(code)] += int(rows)
    starts, ends = np.flatnonzero(np.diff(news > 1, prepend=False, append=False)).reshape(-1, 2).T

    def episode(at: int) -> Episode:
        run, ends_of = slice(starts[at], ends[at]), [starts[at], ends[at] - 1]
        start, end = places[ends_of] + 1 if times is None else times[ends_of]
        code = int(np.bincount(codes[run], np.log(news[run])).argmax())
        return Episode(int(ends[at] - starts[at]), float(start), float(end), blame(code), float(news[run].max()))

    worst = episode(int(np.searchsorted(ends, news.argmax(), "right"))) if len(starts) else None
    gravity = np.append(0, np.cumsum(np.log(np.maximum(news, 1)) + 0.1, dtype=np.float64))
    gravest = np.argsort(gravity[starts] - gravity[ends], kind="stable")[: 0 if times is None else _MOST_EPISODES]
    return FlaggedRows(blamed, worst, list(map(episode, gravest)), int(places[-1]) + 1, places, severity, news, times)


def stories(rows: FlaggedRows, columns: Sequence[str]) -> list[Episode]:
    """Return the run of rows behind an alarm on these columns, and a second if that is grave and has another cause."""
    runs = [run for run in [*rows.episodes[:3], rows.worst] if run]
    # Flags that are scattered over the whole night make no story.
    told = [run for run in runs if run.rows >= rows.blamed.total() / 5 or run.severity > _GRAVE]
    first = next((run for run in told if run.blame.column in columns), None)
    if first is None:
        return []
    others = [run for run in told if run.blame.column != first.blame.column and run.severity > _GRAVE]
    return [first, *(run for run in others if run.rows > 2 or run.severity >= first.severity)][:2]
