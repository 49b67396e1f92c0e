"""What has arrived for a data set, in the form that a night takes it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date

from attrs import Factory, frozen

from eigenline.core import Array
from eigenline.formats.ledger import Span
from eigenline.sources.excerpts import Excerpt

_DATE = re.compile(r"(?<!\d)(19[89]\d|20\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?(0[1-9]|[12]\d|3[01])")
_NESTED = re.compile(r"(?:^|/)(?:\w+=)?((?:19|20)\d\d)[-/](?:\w+=)?(0?[1-9]|1[0-2])/(?:\w+=)?([0-3]?\d)(?=$|[/.])")


@frozen(eq=False)
class Batch:
    """Whole files, or with ``rows`` some rows of files or of a table."""

    title: str
    key: str  # of its content
    paths: Sequence[str]  # its files or folders, or the database
    date: str = ""  # the day that it is about, if that is known
    rows: Excerpt | None = None
    is_whole: bool = True  # False for rows that follow those of other nights
    extent: tuple[int, str] | None = None  # by which its file or table will be seen to have grown
    span: Span | None = None
    marks: Array | None = None  # the span's values, in order
    replaces: int = 0  # the number of the night that it is known to do again
    notes: Sequence[str] = ()


@frozen(eq=False)
class Pending:
    batches: list[Batch] = Factory(list)  # in the order to handle them
    waiting: list[str] = Factory(list)  # the names of files that are still being written
    notes: list[str] = Factory(list)  # on rows that no night takes


def date_in(path: str) -> str:
    """The day that a name or a path gives, as in ``s_20260321.csv``, ``2026/03/21`` or ``year=2026/month=3/day=21``."""
    found = _NESTED.search(path) or _DATE.search(path)
    with suppress(ValueError):
        return str(date(*map(int, found.groups()))) if found else ""
    return ""
