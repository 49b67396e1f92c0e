"""The files in a place where others put them, write to them and rotate them while we read."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from eigenline.errors import InputError, ServiceError
from eigenline.sources.files.batch_names import is_rotation
from eigenline.sources.files.opening import File, entries, files_in, filesystem, find, kind_of, opened

_FOOT_BYTES = 2**23  # which hold at least one whole line
_NOT_BY_LINES = (b"\x1f\x8b", b"\xff\xfe", b"\xfe\xff")  # gzip and UTF-16


def listed(inbox: str, with_rotations: bool, was_used: bool) -> Iterator[tuple[str, list[File]]]:
    """Yield each entry of an inbox with the files under it. A log can come with what it was rotated to."""
    for location, file in _entries(inbox, with_rotations, was_used):
        try:
            yield location, [file] if file else files_in(location)
        except FileNotFoundError:  # a folder that has just been renamed
            continue
        except InputError:  # a folder that is closed to us, or refused as a whole: its night says why
            yield location, [File(location, 0, 0, "closed")]


def _entries(inbox: str, with_rotations: bool, was_used: bool) -> list[tuple[str, File | None]]:
    """Return the entries of an inbox that is a folder; or for one file, that file and perhaps its rotations."""
    system, path = filesystem(inbox)
    try:
        if not system.isfile(path):
            return entries(inbox)
        folder, _, log = inbox.rpartition("/")
        beside = entries(folder or "/") if with_rotations else []
        rotated = [file for _, file in beside if file and is_rotation(file.name, log)]
        return [(file.location, file) for file in (*rotated, *find([inbox]))]
    except (FileNotFoundError, NotADirectoryError):
        if was_used and (bucket := path.partition("/")[0]) and system.exists(bucket):
            return []  # an object store's folder goes with its last file
        raise ServiceError(f"The inbox {inbox} does not exist. Is its disk mounted?") from None


def complete_lines(file: File, copy: Path) -> File | None:
    """Return a copy of a text file without a last line that may be half written. None for any other file."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    with opened(file.location, unpack=False) as stream, copy.open("w+b") as target:
        if stream.read(2) in _NOT_BY_LINES or kind_of(file) not in ("text", "json"):
            return None
        stream.seek(0)
        shutil.copyfileobj(stream, target)
        foot = target.seek(max(target.tell() - _FOOT_BYTES, 0))
        target.truncate(foot + target.read().rfind(b"\n") + 1)
    return find([str(copy)])[0]


def has_no_rows(file: File) -> bool:
    """Return whether a text file has at most a header, as a log has just after a rotation."""
    with suppress(InputError), opened(file.location) as stream:
        return len(stream.read(_FOOT_BYTES).strip().splitlines()) < 2 and kind_of(file) == "text"
    return False
