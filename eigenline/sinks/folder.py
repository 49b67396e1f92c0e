"""A result folder: built out of sight, then put in place whole."""

import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from eigenline.errors import InputError, SetupError, option
from eigenline.formats import durable
from eigenline.formats.packing import check_format
from eigenline.sinks.writing import SUMMARY
from eigenline.sources.files.opening import filesystem, find, is_remote

STAGE_PREFIX = ".eigenline-unfinished-"
_UPLOADING = f"{STAGE_PREFIX}upload.json"


class Stage:
    """A hidden folder that becomes the result. For a URL it is local, with a hidden twin that workers can reach."""

    def __init__(self, destination: str, key: str = "") -> None:
        self.destination, self.key = destination, key or secrets.token_hex(6)
        self.name = STAGE_PREFIX + self.key
        if is_remote(destination):
            self.folder, self.shared = Path(tempfile.gettempdir(), self.name), f"{destination}/{self.name}"
        else:
            self.destination = str(Path(destination).resolve())
            self.folder = Path(self.destination).parent / self.name
            self.shared = str(self.folder)

    def check(self) -> list[str]:
        """Return the files of an earlier result at the destination. Raises SetupError if anything else is there."""
        system, path = filesystem(self.destination)
        local = not is_remote(self.destination)
        everything = _listing(self.destination) if not system.isfile(path) else [path]
        present = [name for name in everything if not name.startswith(STAGE_PREFIX)]
        ours = {".DS_Store"}
        with suppress(InputError, KeyError, TypeError):
            ours |= set(json.loads(system.cat_file(f"{path}/{_UPLOADING}")) if _UPLOADING in everything else ())
            ours |= set(read_summary(self.destination)["files"] if SUMMARY in present else ())
        foreign = [name for name in present if name not in ours]
        if local and not present:
            foreign += [entry.name for entry in Path(path).glob("*")]
        if foreign:
            raise SetupError(
                f"{self.destination} holds {foreign[0]}, which is not part of an Eigenline result, so nothing was "
                f"written. Give {option('out')} a folder that is new, empty, or an earlier result."
            )
        if local and (Path(path).is_mount() or Path(path) == Path.cwd()):
            raise SetupError(
                f"A result replaces its folder, and {path} is in use. Give {option('out')} a folder inside it."
            )
        return present

    def check_apart_from(self, inputs: Sequence[str]) -> None:
        """Refuse a destination that holds any of the inputs, since publishing would replace them."""
        if not _listing(self.destination):
            return
        with suppress(InputError):  # which is reported when they are read
            inputs = [*inputs, *(file.location for file in find(inputs))]
        for location in inputs:
            if _is_inside(location, self.destination):
                raise SetupError(
                    f"{location} is an input, and the result would replace it in {self.destination}. Choose another "
                    f"{option('out')}."
                )

    def open(self) -> None:
        """Check the destination, and create the hidden folder."""
        self.check()
        try:
            self.folder.mkdir(mode=0o700 if is_remote(self.destination) else 0o777, parents=True)
        except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
            raise SetupError(
                f"{self.destination} cannot be written: {error.strerror}. Choose another {option('out')}."
            ) from error
        if not is_remote(self.destination) and Path(self.destination).is_dir():
            shutil.copymode(self.destination, self.folder)

    def files(self) -> list[str]:
        """Return the relative paths of the files staged so far, sorted."""
        return sorted({*_listing(str(self.folder)), *_listing(self.shared)})

    def publish(self) -> None:
        """Put the hidden folder in place of whatever earlier result is there."""
        earlier = self.check()
        if is_remote(self.destination):
            self._upload(earlier)
            return
        durable.flush(self.folder)
        if earlier:
            Path(self.destination).rename(self._aside)
        self.folder.rename(self.destination)
        durable.flush_one(self.folder.parent)
        shutil.rmtree(self._aside, ignore_errors=True)

    def discard(self) -> None:
        """Remove what was staged, and leave an earlier result as it was."""
        if self._aside.exists() and not Path(self.destination).exists():  # stopped between the two renames
            self._aside.rename(self.destination)
        for leftover in (self._aside, self.folder):
            shutil.rmtree(leftover, ignore_errors=True)
        if is_remote(self.destination):
            remove(self.shared)

    @property
    def _aside(self) -> Path:
        return self.folder.with_name(self.name + "-old")

    def _upload(self, earlier: list[str]) -> None:
        """Replace the ``earlier`` files behind a URL with the staged ones.

        An object store cannot rename a folder, so the summary is deleted first and written last, to mark the result as
        whole.
        """
        system, root = filesystem(self.destination)
        for name in _listing(str(self.folder)):
            system.makedirs(f"{root}/{self.name}/{name}".rpartition("/")[0], exist_ok=True)
            system.put_file(str(self.folder / name), f"{root}/{self.name}/{name}")
        uploaded = _listing(self.shared)
        # If the rest is interrupted, this tells the next attempt that the files are ours.
        system.pipe_file(f"{root}/{_UPLOADING}", json.dumps([*earlier, *uploaded]).encode())
        for name in sorted(earlier, key=lambda name: name != SUMMARY):
            system.rm_file(f"{root}/{name}")
        for name in sorted(uploaded, key=lambda name: name == SUMMARY):
            system.cp_file(f"{root}/{self.name}/{name}", f"{root}/{name}")
        system.rm_file(f"{root}/{_UPLOADING}")
        self.discard()


def _listing(location: str) -> list[str]:
    """Return the relative paths of the files under a folder.

    A key that ends in a slash is how a console makes a folder in an object store.
    """
    system, path = filesystem(location)
    return [name[len(path.rstrip("/")) + 1 :] for name in system.find(path) if not name.endswith("/")]


def _is_inside(location: str, folder: str) -> bool:
    if is_remote(location) or is_remote(folder):
        return f"{location}/".startswith(f"{folder}/")
    path = Path(os.path.realpath(filesystem(location)[1]))
    return any(ancestor.exists() and ancestor.samefile(folder) for ancestor in (path, *path.parents))


def remove(location: str) -> None:
    """Delete a folder and nothing else, or raise OSError."""
    system, path = filesystem(location)
    if not is_remote(location):
        if system.exists(path):
            system.rm(path, recursive=True)
        return
    # One by one: a remote `rm` reads the path as a glob pattern, and that of s3fs ignores a refusal.
    for name, info in sorted(system.find(path, withdirs=True, detail=True).items(), reverse=True):
        if info["type"] != "directory" or name.endswith("/"):
            system.rm_file(name)
        else:
            with suppress(OSError):  # an object store's folder goes with its last file
                system.rmdir(name)


@contextmanager
def local_model(result: str) -> Iterator[Path]:
    """Yield the local path of a result's model folder, which is downloaded first if the result is behind a URL."""
    if not is_remote(result):
        folder = Path(filesystem(result)[1])
        yield folder if (folder / "model.json").is_file() else folder / "model"
        return
    system, path = filesystem(result)
    with tempfile.TemporaryDirectory() as scratch:
        for name in _listing(f"{result}/model"):
            system.get_file(f"{path}/model/{name}", str(Path(scratch, Path(name).name)))
        yield Path(scratch)


def read_summary(result: str) -> dict[str, Any]:
    """Return a result's summary.json. Raises InputError if it is damaged, or of a format that cannot be read."""
    system, path = filesystem(result)
    try:
        summary = dict(json.loads(system.cat_file(f"{path}/{SUMMARY}")))
    except (ValueError, TypeError) as error:
        raise InputError(f"{result}/{SUMMARY} is damaged ({error}).") from error
    check_format(summary.get("format"), f"{result}/{SUMMARY}")
    return summary
