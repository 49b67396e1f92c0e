"""Flagged rows as runs, each with the column most to blame."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from attrs import frozen

from eigenline.core import AnyArray, Array
from eigenline.prepare.columns import Feature

_MOST_EPISODES = 20
_GRAVE = 3.0  # times the limit


class Blame(NamedTuple):
    column: str
    level: str
    high: bool


@frozen
class Episode:
    """A run of flagged rows. Its ends are times, or with no time column the numbers of the rows."""

    rows: int
    start: float
    end: float
    blame: Blame
    severity: float
    id: str = ""  # of its worst row


@frozen(eq=False)
class FlaggedRows:
    blamed: Counter[Blame]  # the flagged rows of each
    worst: Episode | None  # by its highest severity
    episodes: list[Episode]  # the gravest, if there are times
    severity: AnyArray  # of every row, in time order
    news: AnyArray  # the same, with 0 for the rows that are known to be far out
    times: Array | None


def flagged_rows(
    origins: Sequence[Feature], severity: AnyArray, news: AnyArray, codes: AnyArray, times: Array | None
) -> FlaggedRows:
    """A row's code is -1, or twice the index of the column to blame, plus one if that is high."""

    def blame(code: int) -> Blame:
        return Blame(origins[code // 2].column, origins[code // 2].level, bool(code % 2))

    if times is not None and (np.diff(times) < 0).any():
        order = np.argsort(times, kind="stable")
        severity, news, times, codes = severity[order], news[order], times[order], codes[order]
    blamed: Counter[Blame] = Counter()
    for code, rows in zip(*np.unique(codes[codes >= 0], return_counts=True), strict=True):
        blamed[blame(code)] += int(rows)
    starts, ends = np.flatnonzero(np.diff(news > 1, prepend=False, append=False)).reshape(-1, 2).T

    def episode(at: int) -> Episode:
        run = slice(starts[at], ends[at])
        start, end = (starts[at] + 1, ends[at]) if times is None else times[[starts[at], ends[at] - 1]]
        code = int(np.bincount(codes[run], np.log(news[run])).argmax())
        return Episode(int(ends[at] - starts[at]), float(start), float(end), blame(code), float(news[run].max()))

    worst = episode(int(np.searchsorted(ends, news.argmax(), "right"))) if len(starts) else None
    gravity = np.append(0, np.cumsum(np.log(np.maximum(news, 1)) + 0.1))
    gravest = np.argsort(gravity[starts] - gravity[ends], kind="stable")[: _MOST_EPISODES * (times is not None)]
    return FlaggedRows(blamed, worst, list(map(episode, gravest)), severity, news, times)


def stories(rows: FlaggedRows, columns: Sequence[str]) -> list[Episode]:
    """The run of rows behind an alarm on these columns, and a second if that is grave and has another cause."""
    runs = [each for each in [*rows.episodes[:3], rows.worst] if each]
    # Flags that are scattered over the whole night make no story.
    told = [each for each in runs if each.rows >= rows.blamed.total() / 5 or each.severity > _GRAVE]
    first = next((each for each in told if each.blame.column in columns), None)
    if first is None:
        return []
    others = [each for each in told if each.blame.column != first.blame.column and each.severity > _GRAVE]
    return [first, *(each for each in others if each.rows > 2 or each.severity >= first.severity)][:2]
