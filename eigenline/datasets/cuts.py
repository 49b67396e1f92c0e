"""Where a table that gains rows is cut into nights. Rows are known by their marks: the values of `since`, in order."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from eigenline.core import AnyArray, Array
from eigenline.core.watch.profile import LEAST_ROWS

Cut = tuple[int, int]  # the first row of a night, and the first after it
_NEARLY_WHOLE, _A_PART = 0.9, 0.5  # of a usual night's rows
_USUAL_NIGHTS = 7


def of_earlier_nights(marks: Array, spans: Sequence[tuple[float, float]], days: AnyArray | None) -> list[Cut]:
    """The rows that now belong to each span, given in order by its first and last mark.

    A late row between two spans goes to the one that has its day. Marks with no ``days`` go to the later span.
    """
    starts = np.searchsorted(marks, [first for first, _ in spans]).tolist()
    ends = np.searchsorted(marks, [last for _, last in spans], "right").tolist()
    for at, (start, end) in enumerate(zip(starts, ends, strict=True)):
        before = ends[at - 1] if at else 0
        if days is None:
            starts[at] = before
        elif start < end:
            starts[at] = max(before, int(np.searchsorted(days, days[start])))
            if at + 1 < len(spans):  # what follows the last span is new, and not late
                ends[at] = min(starts[at + 1], int(np.searchsorted(days, days[end - 1], "right")))
    return list(zip(starts, ends, strict=True))


def by_day(marks: Array, days: AnyArray | None, start: int, end: int) -> list[Cut]:
    """Rows with one mark stay together, and so do all the rows of a table that has only a few a day."""
    if days is None or start == end:
        return [(start, end)] * (start < end)
    edges = np.searchsorted(marks, marks[start + 1 + np.flatnonzero(np.diff(days[start:end]))])
    bounds = np.unique([start, *edges, end])
    sizes = np.diff(bounds)
    return [(start, end)] if sizes[sizes >= LEAST_ROWS].sum() < (end - start) / 2 else list(pairwise(bounds.tolist()))


def of_new_rows(
    marks: Array, days: AnyArray | None, start: int, earlier_rows: Sequence[int], last_day: int | None, today: int
) -> list[Cut]:
    """A night for each day from the row ``start`` on. A day that is not over waits while it is short.

    The rest of ``last_day``, which has had a night, joins the day after it; so does a short first day of all.
    """
    if days is None:
        return by_day(marks, days, start, len(marks))

    def without_short(cuts: list[Cut], from_day: int) -> list[Cut]:
        while cuts and days[cuts[-1][1] - 1] >= from_day:
            *before, last = [*earlier_rows, *(end - first for first, end in cuts)]
            if not before or last >= _NEARLY_WHOLE * np.median(before[-_USUAL_NIGHTS:]):
                break
            cuts = cuts[:-1]
        return cuts

    # A few rows from a clock that is years ahead must not take the watermark there.
    ahead = int(np.searchsorted(days, today, "right"))
    ahead = max(start, int(np.searchsorted(marks, marks[ahead]))) if ahead < len(marks) else ahead
    cuts = without_short([*by_day(marks, days, start, ahead), *by_day(marks, days, ahead, len(marks))], today + 1)
    if len(cuts) > 1:
        first, *others = (end - first for first, end in cuts)
        if days[start] == last_day or (not earlier_rows and first < _A_PART * np.median(others)):
            cuts = [(start, cuts[1][1]), *cuts[2:]]
    return without_short(cuts, today)
