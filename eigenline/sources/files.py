"""Finding, opening and recognizing files, on disk or behind an fsspec URL."""

import gzip
import hashlib
import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, cast

from attrs import frozen
from fsspec.core import url_to_fs

from eigenline.errors import InputError, ServiceError, SetupError

_TEMPORARY = re.compile(
    r"^[.~]|^_(SUCCESS|metadata|common_metadata|temporary)|^(thumbs\.db|desktop\.ini)$"
    r"|(~|\.(tmp|temp|part|partial|filepart|crdownload|download|swp|lock|bak|crc))$",
    re.IGNORECASE,
)
_SIGNATURES = {b"PAR1": "parquet", b"ARROW1": "feather", b"PK\x03\x04": "workbook", b"\xd0\xcf\x11\xe0": "workbook"}


@frozen
class File:
    """A file as it was when it was found."""

    location: str
    size: int
    modified: float
    version: str  # changes with the content, even if the modification time is set back

    @property
    def name(self) -> str:
        return posixpath.basename(self.location)


def filesystem(location: str) -> tuple[Any, str]:
    """The fsspec file system of a location, and the path inside it."""
    try:
        if "://" not in location:  # not through fsspec's URL syntax, which gives :: a meaning
            local = url_to_fs("/")[0]
            return local, local._strip_protocol(location)
        system, path = url_to_fs(location)
    except (ImportError, ValueError) as error:
        raise SetupError(f"{location} cannot be opened: {error}. For s3://, install the s3 extra.") from error
    system.invalidate_cache()
    return system, path


def is_remote(location: str) -> bool:
    return "://" in location and not location.startswith("file://")


def absolute(location: str) -> str:
    return location.rstrip("/") if is_remote(location) else filesystem(location)[1]


def entries(folder: str) -> list[tuple[str, File | None]]:
    """What a folder holds, hidden and temporary things aside: each location, with its file unless it is a folder."""
    system, path = filesystem(folder)
    found = []
    for info in sorted(system.ls(path, detail=True), key=lambda info: _natural(info["name"])):
        name = posixpath.basename(info["name"].rstrip("/"))
        if info["name"].rstrip("/") != path and not _TEMPORARY.search(name):
            location = f"{folder.rstrip('/')}/{name}"
            with suppress(FileNotFoundError):  # a dangling link stays, to be refused when it is read
                info = system.info(info["name"]) if info.get("islink") else info
            found.append((location, _file(location, info)))
    return found


def find(locations: Sequence[str]) -> list[File]:
    """The given files, and those in the given folders in the natural order of their names."""
    files: list[File] = []
    for location in locations:
        system, path = filesystem(location)
        try:
            file = _file(location, system.info(path))
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{location} does not exist. Check the path.") from None
        inside = [file] if file else files_in(location)
        if not inside:
            raise InputError(f"The folder {location} holds no files to read.")
        files += inside
    return list(dict.fromkeys(files))


def files_in(folder: str) -> list[File]:
    return [found for location, file in entries(folder) for found in ([file] if file else files_in(location))]


def _file(location: str, info: dict[str, Any]) -> File | None:
    if info["type"] == "directory":
        return None
    modified = info.get("mtime") or info.get("LastModified") or 0
    modified = modified.timestamp() if isinstance(modified, datetime) else float(modified)
    return File(
        location, size := info.get("size", 0), modified, f"{size} {modified} {info.get('ETag') or info.get('created')}"
    )


def _natural(name: str) -> list[str | int]:
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", name))]


@contextmanager
def opened(location: str, unpack: bool = True) -> Iterator[BinaryIO]:
    """A file's bytes, unpacked if it is gzipped."""
    system, path = filesystem(location)
    if not is_remote(location) and not Path(path).is_file():
        raise InputError(f"{location} is not a regular file. A table is read twice, so save it to a file first.")
    try:
        with io.BufferedReader(system.open(path, "rb") if is_remote(location) else io.FileIO(path)) as stream:
            packed = unpack and stream.read(2) == b"\x1f\x8b"
            stream.seek(0)
            yield cast(BinaryIO, gzip.GzipFile(fileobj=stream)) if packed else stream
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{location} is damaged or cut off ({error}). Save or copy it again.") from error
    except PermissionError as error:
        raise InputError(f"{location} cannot be read: permission denied. Check its access rights.") from error


def kind_of(file: File) -> str:
    """``parquet``, ``feather``, ``workbook``, ``json`` or ``text``, by content."""
    with opened(file.location) as stream:
        start = stream.read(64)
    for signature, kind in _SIGNATURES.items():
        if start.startswith(signature):
            return kind
    return "json" if re.match(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"', start) else "text"


def sha256(file: File) -> str:
    with opened(file.location, unpack=False) as stream:
        return hashlib.file_digest(cast(Any, stream), "sha256").hexdigest()


def content_key(hashes: Sequence[str]) -> str:
    """One file's SHA-256, or for several the hash of their sorted hashes, so that names do not count."""
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(sorted(hashes)).encode()).hexdigest()


def check_unchanged(files: Sequence[File]) -> None:
    for file in files:
        if [(now.size, now.modified) for now in find([file.location])] != [(file.size, file.modified)]:
            raise ServiceError(f"{file.location} changed while it was being read. Run again once it is complete.")
