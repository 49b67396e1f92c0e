"""Finding, opening and recognizing files, on disk or behind an fsspec URL."""

import errno
import gzip
import hashlib
import inspect
import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO, cast

from attrs import frozen
from dateutil.parser import parse as parse_date
from fsspec.core import url_to_fs

from eigenline.errors import InputError, ServiceError, SetupError, option

_TEMPORARY = re.compile(
    r"^[._~]|^(thumbs\.db|desktop\.ini|lost\+found)$"
    r"|(~|\.(tmp|temp|part|partial|filepart|crdownload|download|swp|lock|bak|crc))$",
    re.IGNORECASE,
)
_SIGNATURES = {
    "parquet": rb"PAR1",
    "feather": rb"ARROW1",
    "npy": rb"\x93NUMPY",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "json": rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"',
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "SPSS": rb"\$FL[23]@",
    "SAS": rb"\x00{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
}
_GZIP = b"\x1f\x8b"
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
# Their errors are no OSErrors, and fsspec lets them through.
_CLIENT_LIBRARIES = {"botocore", "aiobotocore", "aiohttp", "ftplib", "paramiko"}


class Unreadable(InputError):
    """A file or folder is absent or closed to us, which says nothing about its content."""


class Changed(ServiceError):
    """A file is no longer as it was when it was found."""


@frozen
class File:
    """A file as it was when it was found."""

    location: str
    size: int
    modified: float
    version: str  # changes with the content, even if the modification time is set back

    @property
    def name(self) -> str:
        """Return the file's name without its folder."""
        return posixpath.basename(self.location)


def filesystem(location: str) -> tuple[Any, str]:
    """Return the fsspec file system of a location, and the path inside it."""
    try:
        if "://" not in location:  # not through fsspec's URL syntax, which gives :: a meaning
            local = url_to_fs("/")[0]
            return local, local._strip_protocol(location)
        with as_os_errors(location):
            system, path = url_to_fs(location)
    except (ImportError, ValueError) as error:
        raise SetupError(f"{location} cannot be opened: {error}. For s3://, install the s3 extra.") from error
    system.invalidate_cache()
    return _RemoteSystem(system, location) if is_remote(location) else system, path


class _RemoteSystem:
    """An fsspec file system whose methods fail as a disk's do, and name the location."""

    def __init__(self, system: Any, location: str) -> None:
        self._system, self._location = system, location

    def __getattribute__(self, name: str) -> Any:  # __class__ too, so that pandas and Arrow take it for the real one
        state = object.__getattribute__(self, "__dict__")
        found = getattr(state["_system"], name)
        return as_os_errors(state["_location"])(found) if inspect.isroutine(found) else found


@contextmanager
def as_os_errors(location: str) -> Iterator[None]:
    """Turn a store's refusal into a PermissionError, and its client's other failures into a ConnectionError."""
    try:
        yield
    except PermissionError as error:
        reason = error.strerror or f"Access was denied ({error}). Check the credentials and their rights"
        raise PermissionError(errno.EACCES, reason, location) from error
    except Exception as error:
        if type(error).__module__.partition(".")[0] not in _CLIENT_LIBRARIES and not (
            isinstance(error, ConnectionError) and not error.filename
        ):
            raise
        keys = "credentials" in str(error).lower()
        remedy = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY" if keys else "Check the address and the network"
        raise ConnectionError(errno.EIO, f"{error}. {remedy}", location) from error


def is_remote(location: str) -> bool:
    """Return whether a location is a URL other than file://."""
    return "://" in location and not location.startswith("file://")


def absolute(location: str) -> str:
    """Return a local location as an absolute path, or a URL without its trailing slash."""
    return location.rstrip("/") if is_remote(location) else filesystem(location)[1]


def entries(folder: str) -> list[tuple[str, File | None]]:
    """Return (location, file) for each entry of a folder but hidden and temporary ones. A folder's file is None."""
    system, path = filesystem(folder)
    try:
        listed = system.ls(path, detail=True)
    except PermissionError as error:
        raise error if is_remote(folder) else _denied(folder) from None
    found = []
    for info in sorted(listed, key=lambda info: natural(info["name"])):
        name = posixpath.basename(info["name"].rstrip("/"))
        if name in _TABLE_LOGS:
            raise InputError(
                f"{folder} is a {_TABLE_LOGS[name]} table, whose files hold deleted and replaced rows too. "
                "Export it as plain Parquet."
            )
        if info["name"].rstrip("/") == path or _TEMPORARY.search(name):
            continue
        if info.get("islink"):
            with suppress(OSError):  # a link that leads nowhere stays, to be refused when it is read
                info = system.info(info["name"])
            if info["type"] == "directory" and _leads_back(Path(info["name"])):
                continue
        location = f"{folder.rstrip('/')}/{name}"
        found.append((location, _file(location, info)))
    return found


def _leads_back(link: Path) -> bool:
    """Return whether a link points at a folder through which it was reached, so that following it never ends."""
    return any(folder.resolve().is_relative_to(link.resolve()) for folder in link.parents)


def _denied(location: str) -> Unreadable:
    return Unreadable(f"{location} cannot be read: permission denied. Check its access rights.")


def find(locations: Sequence[str]) -> list[File]:
    """Return the given files, and those under the given folders in the natural order of their names."""
    files: list[File] = []
    for location in locations:
        system, path = filesystem(location)
        try:
            file = _file(location, system.info(path))
        except (FileNotFoundError, NotADirectoryError):
            raise Unreadable(f"{location} does not exist. Check the path.") from None
        except OSError as error:
            if is_remote(location) or error.errno not in (errno.ELOOP, errno.EACCES):
                raise
            raise Unreadable(f"{location} cannot be read: {error.strerror}. Check the path.") from None
        inside = [file] if file else files_in(location)
        if not inside:
            raise Unreadable(f"The folder {location} holds no files to read.")
        files += inside
    return list(dict.fromkeys(files))


def files_in(folder: str) -> list[File]:
    """Return the files under a folder, at any depth, without hidden and temporary ones."""
    return [found for location, file in entries(folder) for found in ([file] if file else files_in(location))]


def _file(location: str, info: dict[str, Any]) -> File | None:
    if info["type"] == "directory":
        return None
    size = info.get("size") or 0
    modified = _seconds(next(filter(None, map(info.get, ("mtime", "LastModified", "last_modified", "modify"))), 0))
    # A store may give one file's time to the millisecond in a listing and to the second by itself.
    tag = info.get("ETag") or info.get("etag")
    version = str(tag).strip('"') if tag else f"{modified} {_seconds(info.get('created') or 0)}"
    return File(location, size, modified, f"{size} {version}")


def _seconds(moment: datetime | str | float) -> float:
    """Return a file system's time as seconds since 1970. FTP gives text, in UTC."""
    if isinstance(moment, str):
        moment = parse_date(moment.partition(".")[0])
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if isinstance(moment, datetime) else float(moment)


def natural(name: str) -> list[str | int]:
    """Return a sort key that orders the numbers in a name by value, so that part2 comes before part10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", name))]


@contextmanager
def opened(location: str, unpack: bool = True) -> Iterator[BinaryIO]:
    """Yield a file as a binary stream, unpacked if it is gzipped.

    Raises InputError if it is damaged or closed to us.
    """
    system, path = filesystem(location)
    if not is_remote(location) and not Path(path).is_file():
        raise Unreadable(f"{location} is not a regular file. A table is read twice, so save it to a file first.")
    try:
        with (
            as_os_errors(location),
            io.BufferedReader(system.open(path, "rb") if is_remote(location) else io.FileIO(path)) as stream,
        ):
            packed = unpack and stream.read(2) == _GZIP
            stream.seek(0)
            yield cast(BinaryIO, gzip.GzipFile(fileobj=stream)) if packed else stream
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{location} is damaged or cut off ({error}). Save or copy it again.") from error
    except PermissionError as error:
        raise _denied(location) from error


def is_packed(location: str) -> bool:
    """Return whether a file is gzipped, by its first bytes."""
    with opened(location, unpack=False) as stream:
        return stream.read(2) == _GZIP


def kind_of(file: File) -> str:
    """Return a file's format, by its first bytes: a key of `table.SOURCES`, and ``text`` if it has no signature."""
    with opened(file.location) as stream:
        start = stream.read(64)
    if start.startswith(b"SQLite format 3"):
        raise InputError(
            f"{file.location} is an SQLite database. Say what to read with {option('table')} or {option('query')}."
        )
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, start)), "text")


def sha256(file: File) -> str:
    """Return the SHA-256 of a file's bytes as stored, in hex."""
    with opened(file.location, unpack=False) as stream:
        return hashlib.file_digest(cast(Any, stream), "sha256").hexdigest()


def content_key(hashes: Sequence[str]) -> str:
    """Return one file's SHA-256, or for several the hash of their sorted hashes, so that names do not count."""
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(sorted(hashes)).encode()).hexdigest()


def check_unchanged(files: Sequence[File]) -> None:
    """Raise `Changed` if any of the files has been rewritten or removed since it was found."""
    for file in files:
        with suppress(Unreadable):
            if [now.version for now in find([file.location])] == [file.version]:
                continue
        raise Changed(f"{file.location} changed while it was being read. Run again once it is complete.")
