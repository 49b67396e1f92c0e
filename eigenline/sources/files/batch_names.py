"""What the names in an inbox say: which files are one batch, its day, who sent it, and whether it is a revision."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache

from attrs import Factory, define

from eigenline.sources.files.opening import File

_DATE = re.compile(r"(?<!\d)(19[89]\d|20\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?(0[1-9]|[12]\d|3[01])")
_NESTED = re.compile(r"(?:^|/)(?:\w+=)?((?:19|20)\d\d)[-/](?:\w+=)?(0?[1-9]|1[0-2])/(?:\w+=)?([0-3]?\d)(?=$|[/.])")
_EXTENSION = re.compile(r"(\.\d{1,3})?\.[a-z][a-z0-9]*[\d._-]*(\.gz)?$")  # with the number of a rotated log
_VERSION = r"(v|ver|version|rev)\d+|(corrected|fixed|final|resen[dt]|restated|revised|amended|redo)\d*"
_AMENDMENT = r"(corr|corrections?|fix|fixes|restatements?|revisions?)\d*"  # which may hold only the rows that changed
_REVISION = re.compile(rf"(?<![a-z])({_VERSION}|{_AMENDMENT})(?![a-z])")
_DOWNLOADED_AGAIN = re.compile(r"\(\d+\)")


@define
class Group:
    """The files of one batch."""

    title: str
    files: list[File] = Factory(list)


def date_in(path: str) -> str:
    """Return the day that a path gives, as ``s_20260321.csv``, ``2026/03/21`` and ``year=2026/month=3/day=21`` do."""
    found = _NESTED.search(path) or _DATE.search(path)
    with suppress(ValueError):
        return str(date(*map(int, found.groups()))) if found else ""
    return ""


@lru_cache(4096)
def _stem(title: str) -> tuple[str, ...]:
    """Return the words of a name but for its date, its extension and any mark of a revision."""
    text = _DATE.sub("", _NESTED.sub("", _EXTENSION.sub("", title.lower())))
    return tuple(re.findall(r"[^\W_]+", _DOWNLOADED_AGAIN.sub("", _REVISION.sub("", text))))


def sender_of(title: str) -> str:
    """Return what a sender's names have in common: ``north`` for ``North_2026-03-21_v2.csv`` and ``north_007.csv``."""
    is_dated = bool(date_in(title))
    return "_".join(word for word in _stem(title) if is_dated or not word.isdigit())


def common_sender(titles: Iterable[str]) -> str:
    """Return the words that the senders of all these batches have in common, or else the last one's."""
    senders = [sender_of(title).split("_") for title in titles]
    return "_".join([word for word in senders[-1] if all(word in words for words in senders)] or senders[-1])


def revision_marks(title: str) -> list[str]:
    """Return the words by which a name calls its file a revision. A browser's ``(1)`` is one only beside a date."""
    marks = [found[0] for found in _REVISION.finditer(title.lower())]
    return marks + _DOWNLOADED_AGAIN.findall(title) if date_in(title) else marks


def revises(title: str, earlier: str) -> bool:
    """Return whether a name says that it corrects another: it is that name with a mark, or a mark and no name."""
    is_marked = revision_marks(title) not in ([], revision_marks(earlier))
    return is_marked and (is_namesake(title, earlier) or all(word.isdigit() for word in _stem(title)))


def is_namesake(title: str, other: str) -> bool:
    """Return whether two names differ only in their marks of a revision and their extensions."""
    return (_stem(title), date_in(title)) == (_stem(other), date_in(other))


def is_new_version(title: str, earlier: str) -> bool:
    """Return whether a name says that its file takes the place of all of another, as ``x_v2.csv`` does of ``x.csv``."""
    is_amendment = any(re.fullmatch(_AMENDMENT, mark) for mark in revision_marks(title))
    return revises(title, earlier) and is_namesake(title, earlier) and not is_amendment


def is_rotation(name: str, log: str) -> bool:
    """Return whether a file is named as ``log.csv`` is after a rotation: log.csv.1, log.1.csv or log-20260321.csv."""
    stem, dot, extension = map(re.escape, log.rpartition("."))
    after, inside = rf"{stem}{dot}{extension}[._-]\d[\d._-]*", rf"{stem}(\.\d+|[._-]\d[\d._T-]{{7,}}){dot}{extension}"
    return bool(re.fullmatch(rf"({after}|{inside})(\.gz)?", name))


def grouped(inbox: str, entries: Iterable[tuple[str, Sequence[File]]], by_file: bool) -> list[Group]:
    """Return the batches, oldest first: each partition, at any depth, and each other entry of the inbox.

    ``entries`` are the inbox's own, each with the files under it. ``by_file`` takes apart a folder that has no date.
    """
    groups: dict[str, Group] = {}
    for location, files in entries:
        for file in files:
            path = file.location.removeprefix(f"{inbox}/") if file.location.startswith(f"{inbox}/") else file.name
            title = _partition_of(path) or (path if by_file else location.rpartition("/")[2])
            groups.setdefault(title, Group(title)).files.append(file)
    arrived = sorted(groups.values(), key=lambda group: max(file.modified for file in group.files))
    by_date = sorted(arrived, key=lambda group: (date_in(group.title), bool(revision_marks(group.title))))
    dated = (group for group in by_date if date_in(group.title))
    return [next(dated) if date_in(group.title) else group for group in arrived]


def _partition_of(path: str) -> str:
    """Return a title for the shortest start of a file's path that gives a day, if any does.

    A day's files in a sub-folder have one title, and so have a day's folders under ``region=north`` and its like.
    """
    names = path.split("/")
    for depth in range(1, len(names) + 1):
        if day := date_in("/".join(start := names[:depth])):
            *above, last = start
            kept = [
                name
                for at, name in enumerate(above)
                if "=" not in name or date_in("/".join([*start[:at], *start[at + 1 :]])) != day
            ]
            is_a_part = above and depth == len(names) and date_in(last) and not revision_marks(last)
            return "/".join([*kept, day if is_a_part else last])
    return ""
