"""A result folder: built out of sight, then put in place whole."""

import json
import math
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from eigenline.errors import InputError
from eigenline.reading.files import filesystem, is_remote
from eigenline.store.packing import check_format

SUMMARY = "summary.json"
STAGE_PREFIX = ".eigenline-unfinished-"
_FORMULA = r"^(\s*[=@]|[\t\r]|\s*[-+].*[^0-9.\s])"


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

    def open(self) -> None:
        self._our_files()
        try:
            self.folder.mkdir(mode=0o700 if is_remote(self.destination) else 0o777, parents=True)
        except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
            raise InputError(
                f"{self.destination} cannot be written: {error.strerror}. Choose another --out."
            ) from error

    def files(self) -> list[str]:
        """What the result will hold."""
        return sorted({*_listing(str(self.folder)), *_listing(self.shared)})

    def flush(self) -> None:
        """Make the files outlast a power cut, before anything records them as done."""
        for path in filter(Path.is_file, self.folder.rglob("*")):
            with path.open("rb") as stream:
                os.fsync(stream.fileno())

    def publish(self) -> None:
        earlier = self._our_files()
        if is_remote(self.destination):
            self._upload(earlier)
            return
        destination, aside = Path(self.destination), self.folder.with_name(self.name + "-old")
        if earlier:
            destination.rename(aside)
        self.folder.rename(destination)
        shutil.rmtree(aside, ignore_errors=True)

    def discard(self) -> None:
        aside = self.folder.with_name(self.name + "-old")
        if aside.exists() and not Path(self.destination).exists():  # stopped between the two renames
            aside.rename(self.destination)
        for leftover in (aside, self.folder):
            shutil.rmtree(leftover, ignore_errors=True)
        if is_remote(self.destination):
            remove(self.shared)

    def _upload(self, earlier: list[str]) -> None:
        """An object store cannot rename a folder, so the summary goes first and comes back last, to mark it whole."""
        system, root = filesystem(self.destination)
        for name in sorted(earlier, key=lambda name: name != SUMMARY):
            system.rm_file(f"{root}/{name}")
        for name in _listing(self.shared):
            system.mv(f"{root}/{self.name}/{name}", f"{root}/{name}")
        for name in sorted(_listing(str(self.folder)), key=lambda name: name == SUMMARY):
            system.makedirs(f"{root}/{name}".rpartition("/")[0], exist_ok=True)
            system.put_file(str(self.folder / name), f"{root}/{name}")
        self.discard()

    def _our_files(self) -> list[str]:
        """The files of an earlier result at the destination. Anything else there is refused."""
        system, path = filesystem(self.destination)
        if system.isfile(path):
            raise InputError(
                f"{self.destination} is a file. Give --out a folder that is new, empty, or an earlier result."
            )
        present = [name for name in _listing(self.destination) if not name.startswith(STAGE_PREFIX)]
        try:
            ours = set(read_summary(self.destination)["files"]) if SUMMARY in present else set()
        except (InputError, KeyError, TypeError):
            ours = set()
        foreign = [name for name in present if name not in ours and name != ".DS_Store"]
        if foreign or (not present and not is_remote(self.destination) and any(Path(path).glob("*"))):
            raise InputError(
                f"{self.destination} holds {(foreign or ['a folder'])[0]}, "
                "which is not part of an Eigenline result, so "
                "nothing was written. Give --out a folder that is new, empty, or an earlier result."
            )
        return present


def _listing(location: str) -> list[str]:
    system, path = filesystem(location)
    return [name[len(path.rstrip("/")) + 1 :] for name in system.find(path)]


def remove(location: str) -> None:
    system, path = filesystem(location)
    if system.exists(path):
        system.rm(path, recursive=True)


@contextmanager
def local_model(result: str) -> Iterator[Path]:
    """The model folder of a result, fetched first if the result is behind a URL."""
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
    system, path = filesystem(result)
    try:
        summary = dict(json.loads(system.cat_file(f"{path}/{SUMMARY}")))
    except (ValueError, TypeError) as error:
        raise InputError(f"{result}/{SUMMARY} is damaged ({error}).") from error
    check_format(summary.get("format"), f"{result}/{SUMMARY}")
    return summary


def plain(value: Any) -> Any:
    """A value as JSON can hold it: no NumPy types, and null for NaN and infinity."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_summary(summary: dict[str, Any], folder: Path) -> None:
    (folder / SUMMARY).write_text(json.dumps(summary, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """A CSV for a spreadsheet: text cannot become a formula, and the encoding is marked if it matters."""
    names = [re.sub(_FORMULA, r"'\1", str(name)) for name in frame.columns]
    columns, ascii_only = [], "".join(names).isascii()
    for _, column in frame.items():
        if pd.api.types.is_string_dtype(column):
            column = column.str.replace(_FORMULA, r"'\1", regex=True)
            ascii_only = ascii_only and bool(column.fillna("").str.isascii().all())
        columns.append(pa.array(column))
    with path.open("wb") as stream:
        stream.write(b"" if ascii_only else b"\xef\xbb\xbf")
        header = ('"' + name.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', name) else name for name in names)
        stream.write((",".join(header) + "\n").encode())
        pyarrow.csv.write_csv(pa.table(columns, names=names), stream, pyarrow.csv.WriteOptions(include_header=False))
