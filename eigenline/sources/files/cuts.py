"""Where a large text file can be cut between rows, found by workers that each look at one stretch of its bytes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eigenline.sources.files.opening import opened

PART_BYTES = 64_000_000
_LEAST_LAST_PART = 65_536  # bytes, so that the foot of the table is in one part
_QUOTE, _FEED, _RETURN = b'"\n\r'


class Cut(NamedTuple):
    """A place between two rows of a text file: its byte offset, and the number of the line that starts there."""

    offset: int
    line: int  # that starts there


class Stretch(NamedTuple):
    """What `survey` found in a run of bytes.

    The pairs have one answer for a start outside quotes, and one for inside.
    """

    lines: int
    quotes: int
    is_regular: tuple[bool, ...]  # whether every quote that would open a field stands at the start of one
    first_break: tuple[Cut | None, ...]  # outside quotes, with its line counted from the stretch's start


def survey(job: tuple[str, str, range]) -> Stretch:
    """Return the lines, quotes and first row breaks in a stretch, given (location, delimiter, range of bytes)."""
    location, delimiter, span = job
    with opened(location) as stream:
        stream.seek(max(span.start - 1, 0))
        before = stream.read(1) if span.start else b"\n"
        padded = np.frombuffer(b"".join([before, stream.read(len(span)), stream.read(1) or b" "]), np.uint8)
    content = padded[1:-1]
    quotes, returns = np.flatnonzero(content == _QUOTE), np.flatnonzero(content == _RETURN)
    breaks = np.sort(np.append(np.flatnonzero(content == _FEED), returns[padded[returns + 2] != _FEED]))
    may_open = np.isin(padded[quotes], (_QUOTE, _FEED, _RETURN, ord(delimiter)))
    may_open |= (span.start + quotes == 3) & (padded[quotes] == 0xBF)  # after a byte order mark
    outside = [np.flatnonzero(np.searchsorted(quotes, breaks) % 2 == inside) for inside in (0, 1)]
    return Stretch(
        len(breaks),
        len(quotes),
        tuple(bool(may_open[inside::2].all()) for inside in (0, 1)),
        tuple(Cut(span.start + int(breaks[at[0]]) + 1, int(at[0]) + 1) if len(at) else None for at in outside),
    )


def spans(size: int) -> list[range]:
    """Return the byte ranges to survey in a file of this size; none if it is too small to cut."""
    return [range(start, start + PART_BYTES) for start in range(0, size, PART_BYTES)] if size > 2 * PART_BYTES else []


def cuts_of(stretches: Sequence[Stretch], size: int) -> list[Cut]:
    """Return a cut in each stretch but the first.

    They stop at a stray quote, as in 5" pipe, after which counting quotes proves nothing.
    """
    cuts, line, inside = [], 1, 0
    for number, stretch in enumerate(stretches):
        if not stretch.is_regular[inside]:
            break
        if number and (found := stretch.first_break[inside]) and found.offset < size - _LEAST_LAST_PART:
            cuts.append(Cut(found.offset, line + found.line))
        line, inside = line + stretch.lines, (inside + stretch.quotes) % 2
    return cuts
