"""Which of an inbox's files are one batch: a partition at any depth, or else an entry of the inbox itself."""

from collections.abc import Iterable, Sequence

from attrs import Factory, define

from eigenline.datasets.batch import date_in
from eigenline.sources.files import File


@define
class Group:
    title: str
    date: str
    paths: dict[str, None] = Factory(dict)  # the folders and files that make it up
    files: list[File] = Factory(list)


def grouped(inbox: str, entries: Iterable[tuple[str, Sequence[File]]]) -> list[Group]:
    """``entries`` are the inbox's own, each with the files under it."""
    groups: dict[str, Group] = {}
    for location, files in entries:
        found = [_partition_of(file.location.removeprefix(inbox).strip("/")) for file in files]
        for file, partition in zip(files, found, strict=True):
            title, path = location.rpartition("/")[2], file.location if any(found) else location
            if partition:
                title, path = partition[0], f"{inbox.rstrip('/')}/{partition[1]}"
            group = groups.setdefault(title, Group(title, date_in(title) if partition else ""))
            group.paths[path] = None
            group.files.append(file)
    return list(groups.values())


def in_order(groups: Iterable[Group]) -> list[Group]:
    """By arrival, but those with a date by that among themselves."""
    arrived = sorted(groups, key=lambda group: max(file.modified for file in group.files))
    dated = iter(sorted((group for group in arrived if group.date), key=lambda group: group.date))
    return [next(dated) if group.date else group for group in arrived]


def _partition_of(path: str) -> tuple[str, str] | None:
    """The title and the path of the shortest start of a file's path that gives a day.

    A day's files in a sub-folder have one title, and so have a day's folders under ``region=north`` and its like.
    """
    names = path.split("/")
    for depth in range(1, len(names) + 1):
        if date := date_in("/".join(start := names[:depth])):
            *above, last = start
            kept = [
                name
                for at, name in enumerate(above)
                if "=" not in name or date_in("/".join([*start[:at], *start[at + 1 :]])) != date
            ]
            is_a_part = above and depth == len(names) and date_in(last)
            return "/".join([*kept, date if is_a_part else last]), "/".join(start)
    return None
